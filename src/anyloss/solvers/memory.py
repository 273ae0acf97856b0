"""L-BFGS: what recent steps have shown of the curvature, on top of a first guess."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Memory(NamedTuple):
    """The last `size` steps, each with its change of the gradient and the product of the two.

    If it `rescales`, the guess is right only up to a factor, which a step supplies: the first
    while none is forgotten, which is BFGS itself and copes with kinks, and then the latest.
    """

    pairs: tuple[tuple[np.ndarray, np.ndarray, float], ...] = ()
    size: int = 20
    rescales: bool = False

    def plus(self, step: np.ndarray, change: np.ndarray) -> "Memory":
        if not (curvature := float(np.dot(step, change))) > 0:
            return self
        return self._replace(pairs=(*self.pairs, (step, change, curvature))[-self.size :])

    def solve(self, gradient: np.ndarray, guess: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The inverse Hessian times `gradient`, where `guess` applies a rougher inverse."""
        shares = []
        for step, change, curvature in reversed(self.pairs):
            shares.append(np.dot(step, gradient) / curvature)
            gradient = gradient - shares[-1] * change
        result = guess(gradient)
        if self.rescales and self.pairs:
            _, change, curvature = self.pairs[0 if len(self.pairs) < self.size else -1]
            result = result * (curvature / np.dot(change, guess(change)))
        for step, change, curvature in self.pairs:
            result = result + (shares.pop() - np.dot(change, result) / curvature) * step
        return result
