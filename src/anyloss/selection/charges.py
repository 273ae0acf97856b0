"""The penalties whose strengths are to be chosen, and the Fellner-Schall update that does it.

That update (Wood and Fasiolo, 2017) climbs the restricted likelihood of a mixed model. At its top,
each charge comes to the dispersion times the degrees of freedom that it leaves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from anyloss.problem.penalty import Penalty
from anyloss.terms.term import Shrunk

_GONE = 1e-3  # degrees of freedom; a charge that leaves fewer is as good as infinite
_MAX_STEP = 2.5  # of a strength's logarithm


class Uncertainty(NamedTuple):
    """Under the penalised Hessian's inverse, the variance of each coefficient, and that of its
    difference from the next."""

    own: np.ndarray
    of_differences: np.ndarray


class Update(NamedTuple):
    """For each charge: Fellner and Schall's `step` in its strength's logarithm, the `most` that it
    may be multiplied by, and how much is still `to_change`, of its degrees of freedom or of twice
    the log-likelihood."""

    step: np.ndarray
    most: np.ndarray
    to_change: np.ndarray

    def applied(self, strengths: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return strengths * np.exp((gains * self.step).clip(-_MAX_STEP, _MAX_STEP))


class Ledger(NamedTuple):
    """For each charge: twice what it has `charged`, and the degrees of `freedom` that it leaves. It
    acts as if on several like directions, each of which has `kept` this share of its freedom."""

    charged: np.ndarray
    freedom: np.ndarray
    kept: np.ndarray

    @property
    def active(self) -> float:
        """How many strengths are in play."""
        return float(np.minimum(self.freedom, 1).sum())

    def update(self, dispersion: float) -> Update:
        charged, freedom, kept = self
        directions = freedom / kept
        # Among many levels, chance alone would leave a few degrees of freedom. So a charge that
        # leaves next to none is eased only by evidence some standard deviations beyond chance:
        # as many as keep a useless category to half a degree of freedom, whatever its size.
        deviations = np.sqrt(0.8 * np.log1p(directions / 3))
        caution = 1 + deviations * np.sqrt(2 / directions) * (1 - kept) ** 2
        ratio = (charged / (caution * dispersion * freedom)).clip(1e-10, 1e10)
        step, to_gain = -np.log(ratio), freedom * (ratio - 1 - np.log(ratio))
        step[(step > 0) & (freedom < _GONE)] = 0
        # The share that such directions would keep at the top, where the ratio is one.
        at_top = np.maximum(1 - (1 - kept) / ratio, 0)
        return Update(step, 1 / kept, np.maximum(directions * abs(at_top - kept), to_gain))


@dataclass(frozen=True, eq=False)
class Charges:
    """Each entry charges for the square of the coefficient at its `place`, or if it `is_fused`, of
    the step to the next. It costs its `weight` times the strength of its `owner`, a charge.
    """

    owner: np.ndarray
    place: np.ndarray
    weight: np.ndarray
    is_fused: np.ndarray

    @classmethod
    def of(cls, terms: Sequence[Shrunk]) -> "Charges":
        entries = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros(0, bool))]
        for term in terms:
            for weights, is_fused in term.charges:
                at, owner = np.flatnonzero(weights), len(entries) - 1
                alike = np.full(len(at), owner), np.full(len(at), is_fused)
                entries.append((alike[0], term.span.start + at, weights[at], alike[1]))
        return cls(*map(np.concatenate, zip(*entries, strict=True)))

    def halving(self, diagonal: np.ndarray) -> np.ndarray:
        """Strengths that leave about half the degrees of freedom, for a Hessian's diagonal."""
        ratios = diagonal[self.place] / (2 * self.weight)
        logs = np.log(ratios, where=ratios > 0, out=np.zeros(len(ratios)))
        return np.exp(self._summed(logs) / np.maximum(self._summed(1.0 * (ratios > 0)), 1))

    def added_to(self, penalty: Penalty, strengths: np.ndarray) -> Penalty:
        costs, size = strengths[self.owner] * self.weight, len(penalty.l2)
        l2 = penalty.l2 + np.bincount(self.place, costs * ~self.is_fused, size)
        fusion = np.bincount(self.place, costs * self.is_fused, size)
        return replace(penalty, l2=l2, fusion=fusion if self.is_fused.any() else None)

    def ledger(
        self, strengths: np.ndarray, penalty: Penalty, theta: np.ndarray, uncertainty: Uncertainty
    ) -> Ledger:
        place, is_fused, costs = self.place, self.is_fused, strengths[self.owner] * self.weight
        values = np.where(is_fused, np.diff(theta, append=0)[place], theta[place])
        variances = np.where(is_fused, uncertainty.of_differences[place], uncertainty.own[place])
        shares = np.where(is_fused, 1.0, costs / penalty.l2[place])
        left = np.maximum(shares - 2 * costs * variances, 1e-12 * shares)
        freedom = self._summed(left)
        kept = self._summed(left * left / shares) / freedom
        return Ledger(self._summed(2 * costs * values**2), freedom, kept)

    def _summed(self, entries: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, entries).astype(float)
