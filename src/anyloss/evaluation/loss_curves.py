"""What some losses charge one row, over a range of its residuals or predictions."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyloss.errors import InputError
from anyloss.formula.cost import Curve
from anyloss.problem.links import IDENTITY
from anyloss.problem.losses import Loss, LossLike, resolve
from anyloss.problem.typical import Typical
from anyloss.rows import from_arrays
from anyloss.spelling import option

USUAL = "squared", "absolute", "huber(1)", "logcosh"
_POINTS = 801
_UNITLESS = "quantile", "expectile"


@dataclass(frozen=True)
class LossCurves:
    """From `low` to `high` run the predictions for an `actual` value, or else the residuals."""

    losses: list[Loss]
    actual: float | None
    low: float
    high: float
    data: dict[str, float]

    @classmethod
    def of(
        cls, given: Sequence[LossLike], actual: Any, span: Any, data: Mapping[str, Any]
    ) -> "LossCurves":
        """Without a `span`, the range is one that shows every threshold."""
        losses = [resolve(loss).with_link(IDENTITY) for loss in given]
        if actual is not None and not _is_number(actual):
            raise InputError(f"The actual value must be a finite number, not {actual!r}.")
        for loss in losses:
            if actual is None and (loss.cost.uses_y or loss.has_own_scale):
                raise InputError(
                    f"The loss {loss} depends on the actual value, so give one as "
                    f"{option('actual')}."
                )
            if loss.domain:
                loss.domain.check(f"{loss:g}", np.array([actual]), None, lambda _: "the row shown")
            if missing := [name for name in loss.columns if not _is_number(data.get(name))]:
                raise InputError(f'The loss {loss} needs a number for "{missing[0]}" as loss data.')
        used = {name: np.float64(data[name]) for loss in losses for name in loss.columns}
        if span is None:
            span = _usual_span(losses, actual or 0, used)
        elif np.shape(span) != (2,) or not all(map(_is_number, span)) or span[0] >= span[1]:
            raise InputError(f"The range must be two finite numbers, the lower first, not {span}.")
        return cls(losses, actual, span[0], span[1], dict(used))

    @property
    def notes(self) -> list[str]:
        automatic = any(loss.tuning for loss in self.losses)
        return (
            ["A threshold that was left out is the one for residuals of scale 1."]
            if automatic
            else []
        )

    def at(self, loss: Loss, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss, and its slope along x. Both are NaN where it is undefined or overflows."""
        with np.errstate(all="ignore"):
            value, slope = self._curve(loss).value_and_slope(self._turned(loss, x))
        slope = slope if self.actual is None else -slope
        value = np.where(abs(value) < 1e300, value, np.nan)
        return value, np.where(abs(slope) + 0 * value < 1e300, slope, np.nan)

    def grid(self, loss: Loss) -> np.ndarray:
        """With a point either side of each kink, so that a jump in the slope stands upright."""
        with np.errstate(all="ignore"):
            joins = [self._turned(loss, float(at)) for at, _ in self._curve(loss).joins()]
        nudge = (self.high - self.low) * 1e-9
        sides = [at + side for at in joins if self.low < at < self.high for side in (-nudge, nudge)]
        return np.union1d(np.linspace(self.low, self.high, _POINTS), sides)

    def _curve(self, loss: Loss) -> Curve:
        return loss.curve(np.float64(self.actual or 0), self.data)

    def _turned(self, loss: Loss, x: Any) -> Any:
        """Predictions to residuals, or back."""
        if loss.has_own_scale:
            return -x
        return x if self.actual is None else self.actual - x


def _usual_span(losses: list[Loss], actual: float, data: dict[str, Any]) -> tuple[float, float]:
    """Around the best prediction. A loss on its own scale may grow exponentially, so stay near."""
    sizes = [each.tuning or each.setting or 1 for each in losses if each.name not in _UNITLESS]
    middle, reach = actual, abs(actual)
    if all(loss.has_own_scale for loss in losses):
        row = from_arrays(np.zeros((1, 0)), [actual], data={name: [v] for name, v in data.items()})
        with np.errstate(all="ignore"):
            middle = float(f"{Typical.of(losses[0], row.sample(1)).constant:.2g}")
        reach = abs(middle) / 10
    reach = max(reach, 3 * max(sizes, default=1))
    if any(loss.domain for loss in losses):
        return within_range(losses, middle + reach)
    return middle - reach, middle + reach


def within_range(losses: list[Loss], high: float) -> tuple[float, float]:
    """Predictions for a deviance, clear of the ends at which it is infinitely steep."""
    return (0.05, 0.95) if any(loss.is_logistic for loss in losses) else (high / 10, high)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and abs(float(value)) < 1e100
