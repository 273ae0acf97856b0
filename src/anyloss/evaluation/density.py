"""The curvature that a loss has on average, where its own is a kink or nearly one.

A kink adds its jump in slope times the residuals' density there. The slope's difference across a
window about each residual measures just that, and any smooth curvature along with it (Powell's
estimate). The window follows each row's noise, which need not be the same for all.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from anyloss.evaluation.design import Design, Withheld
from anyloss.problem.dependencies import EPSILON
from anyloss.problem.links import IDENTITY
from anyloss.problem.losses import Loss
from anyloss.problem.medians import quantile, robust_scale
from anyloss.problem.passes import mean_curvature
from anyloss.problem.typical import best_arguments
from anyloss.rows import Block, Matrix, Rows

_SAMPLE = 2**17
_WIDTHS = np.geomspace(1, 1000, 121)
_LEAST_ROWS_EACH = 2.5  # with fewer for each parameter, the fit passes through too many of them
_POOLED_ROWS = 4  # with this many like it in the window, a row trusts them and the table alike
_LEAST_NOISE = 1.5  # times the root of the leverage, which is about the error of a row's noise


def _no_density(cause: str) -> Withheld:
    return Withheld(f"{cause}, so the residuals have no density to work from")


@dataclass(frozen=True, eq=False)
class Window:
    """A row's noise is its columns times `noise_coef`, kept from 1/4 to 16 times `scale`. The
    window reaches `width` of that to each side, and in effect holds a `share` of the rows. Their
    mean curvature is `level` times the typical, and the true one is `correction` times theirs.

    `tail` is the share of the rows on the emptier side of the fit. `freedom` is the density's.
    """

    loss: Loss
    theta: np.ndarray
    noise_coef: np.ndarray
    scale: float
    width: float = 0.0
    share: float = 1.0
    level: float = 0.0
    correction: float = 1.0
    tail: float = 0.5
    freedom: float = math.inf

    @property
    def lopsidedness(self) -> float:
        """How much noisier than normal a sum of squared slopes is: half their kurtosis less one."""
        return max(1 / (2 * self.tail * (1 - self.tail)) - 2, 1.0)

    def located(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """The residuals, and the size of each row's noise."""
        noise = np.clip(block.times(self.noise_coef), self.scale / 4, 16 * self.scale)
        return self.loss.argument(block, self.theta), noise

    def slope(self, block: Block) -> np.ndarray:
        """Zero for a row that the fit holds on a kink: rounding alone picks its side."""
        r, noise = self.located(block)
        on_kink = _on_kink(self.loss, block, r, noise)
        return np.where(on_kink, 0.0, self.loss.on(block).value_and_slope(r)[1])

    def typical(self, block: Block) -> np.ndarray:
        """In proportion to the curvature that each row would have with the usual noise."""
        return _typical(self.loss, block, np.full(len(block), self.scale))

    def curvature(self, block: Block, leverage: np.ndarray) -> np.ndarray:
        """A row of high leverage has few like it in the window, so it leans on the whole table."""
        r, noise = self.located(block)
        # The fit passes close to such a row, which makes its noise sample smaller than it is.
        noise = np.maximum(noise, self.scale * np.minimum(_LEAST_NOISE * np.sqrt(leverage), 1))
        own = mean_curvature(self.loss.on(block), r, self.width * noise)
        pooled = self.level * _typical(self.loss, block, noise)
        trust = 1 / (1 + (_POOLED_ROWS * leverage / self.share) ** 2) if self.level else 1.0
        return self.correction * (pooled + trust * (own - pooled))


def window_for(design: Design, loss: Loss, theta: np.ndarray) -> Window | None:
    """None if the loss's own curvature will do."""
    if loss.cost.is_parabolic or not (
        loss.is_in_residual or loss.cost.joins or loss.with_link(IDENTITY).is_residual_only
    ):
        return None
    rows, n = design.rows, design.effective_n
    window = _with_noise(design, loss, theta)
    sample, (r, noise) = _sampled(rows, window.located)
    curve, count = loss.on(sample), design.rank
    total = sample.census()[1]

    def averaged(width: float) -> np.ndarray:
        return mean_curvature(curve, r, width * noise)

    usual = 3 * n ** (-1 / 3)
    if not loss.kinks(sample):
        own = _effective_share(sample, curve.curvature(r))
        if own > _effective_share(sample, averaged(usual)) / 2:
            return None
    if n < _LEAST_ROWS_EACH * count:
        raise _no_density(f"the evidence is worth only {n:.3g} rows, for {count:,.0f} parameters")
    on_kink = _on_kink(loss, sample, r, noise)
    tied = sample.total(on_kink) / total
    if on_kink.all() or (tied > 0.05 and on_kink.sum() > 10 * count):
        raise _no_density(f"{tied:.0%} of the rows lie exactly on the fit")

    slope = curve.value_and_slope(r)[1]
    under, over = (sample.total(side & ~on_kink) / total for side in (slope > 0, slope < 0))
    if not (under and over):
        raise _no_density("the loss has no slope on one side of the fit")

    # The fit draws one row for each parameter to the kink, and those say nothing of the density.
    drawn = count / n
    wanted = min(_share_to_use(min(under, over), n) + 2 * drawn, 0.8)
    shares = {}
    for width in usual / 4 * _WIDTHS:
        shares[width] = _effective_share(sample, averaged(width) * noise)
        if shares[width] >= wanted:
            break
    else:  # rows of very unequal cost never share the curvature that evenly
        width = next(w for w, share in shares.items() if share >= max(shares.values()) / 2)
    if not (share := shares[width]):
        raise _no_density("no row lies where the loss curves")
    typical = sample.total(_typical(loss, sample, noise))
    tail = min(under, over) + tied / 2
    return replace(
        window,
        width=width,
        share=share,
        level=sample.total(averaged(width)) / typical if typical > 0 else 0.0,
        correction=(1 - min(drawn / share, 0.5)) * _sharpening(tail, width, drawn),
        tail=tail,
        # A density found from m rows is as uncertain as a deviation found from m / 2.
        freedom=max((share * n - count) / 2, 1.0),
    )


def _with_noise(design: Design, loss: Loss, theta: np.ndarray) -> Window:
    """Regress the size of the residuals on the columns, with outliers capped."""
    rows = design.rows

    def miss(block: Block) -> np.ndarray:
        r = loss.argument(block, theta)
        return r - _best(loss, block, r)

    sample, (misses,) = _sampled(rows, lambda block: [miss(block)])
    total = sample.census()[1]
    centre = quantile(misses, total / 2, sample.weights)
    sizes = abs(misses - centre)
    scale = robust_scale(sizes, sample.weights)
    mean = sample.total(sizes) / total
    if scale <= 1e-6 * min(mean, design.geometry.typical.unit):  # over half the rows lie on the fit
        scale = mean

    def capped(block: Block) -> tuple[np.ndarray]:
        size = np.minimum(abs(miss(block) - centre), 4 * scale)
        return (block.transposed(block.weighted(size)),)

    noise_coef = design.inverse.times(rows.mean(capped)[0]) * math.sqrt(math.pi / 2)
    return Window(loss, theta, noise_coef, scale or 1e-100)


def _sampled(
    rows: Rows, vectors: Callable[[Block], Sequence[np.ndarray]]
) -> tuple[Block, np.ndarray]:
    """Some of the rows, and the `vectors` for them. Their columns are not gathered."""
    narrow = rows.view(lambda block: block.with_matrix(Matrix(np.column_stack(vectors(block)))))
    sample = narrow.sample(_SAMPLE)
    return sample, sample.matrix.to_array().T


def _typical(loss: Loss, block: Block, noise: np.ndarray) -> np.ndarray:
    """In proportion to the curvature to expect of each row, whatever its residual came to be."""
    return mean_curvature(loss.on(block), _best(loss, block, np.zeros(len(block))), 3 * noise)


def _best(loss: Loss, block: Block, otherwise: np.ndarray) -> np.ndarray:
    """The argument at which each row's loss is least, if it is anywhere."""
    if loss.is_in_residual:
        return np.zeros(len(block))
    best = best_arguments(loss, block)
    return np.where(np.isfinite(best), best, otherwise)


def _on_kink(loss: Loss, block: Block, r: np.ndarray, noise: np.ndarray) -> np.ndarray:
    blur = 1e-5 * noise + 64 * EPSILON * abs(block.y if loss.is_in_residual else r)
    found = np.zeros(len(block), bool)
    for kink in loss.kinks(block):
        found |= (abs(r - kink.at) <= blur) & (kink.size > 0)
    return found


def _effective_share(block: Block, curvature: np.ndarray) -> float:
    """The share of the rows that would carry the curvature, if each carried as much."""
    size = abs(curvature) / abs(curvature).max()
    share = block.total(size) ** 2 / (block.total(size * size) or 1) / block.census()[1]
    return share if math.isfinite(share) else 0.0


def _sharpening(q: float, width: float, drawn: float) -> float:
    """The window and the fit's own error blur the density. Undo that, as for normal noise."""
    normal = NormalDist()
    z = normal.inv_cdf(max(q, 0.005))
    blur = width**2 / 3 + drawn * q * (1 - q) / normal.pdf(z) ** 2
    return normal.pdf(z) / NormalDist(0, math.sqrt(1 + blur)).pdf(z)


def _share_to_use(q: float, n: float) -> float:
    """The share of the rows from which to find the density at the quantile q.

    It is 0.8 of Hall and Sheather's for a 95% interval, which is too wide for heavy tails. Past
    1,000 rows it narrows more slowly, to steady the estimate where its bias is already slight.
    """
    normal = NormalDist()
    z = normal.inv_cdf(max(q, 0.005))
    narrowing = n ** (-1 / 3) * max(n / 1000, 1) ** (1 / 3 - 1 / 5)
    return 1.6 * (1.5 * (1.96 * normal.pdf(z)) ** 2 / (2 * z * z + 1)) ** (1 / 3) * narrowing
