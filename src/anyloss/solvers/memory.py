"""L-BFGS: what recent steps have shown of the curvature, on top of a first guess."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Memory(NamedTuple):
    """The last `size` steps, each with its change of the gradient and the product of the two."""

    pairs: tuple[tuple[np.ndarray, np.ndarray, float], ...] = ()
    size: int = 20

    def plus(self, step: np.ndarray, change: np.ndarray) -> "Memory":
        if not (curvature := float(np.dot(step, change))) > 0:
            return self
        return Memory((*self.pairs, (step, change, curvature))[-self.size :], self.size)

    def solve(self, gradient: np.ndarray, guess: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The inverse Hessian times `gradient`, where `guess` applies a rougher inverse."""
        shares = []
        for step, change, curvature in reversed(self.pairs):
            shares.append(np.dot(step, gradient) / curvature)
            gradient = gradient - shares[-1] * change
        result = guess(gradient)
        for step, change, curvature in self.pairs:
            result = result + (shares.pop() - np.dot(change, result) / curvature) * step
        return result
