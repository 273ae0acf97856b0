"""L-BFGS: what recent steps have shown of the curvature, on top of a first guess."""

from collections import deque
from collections.abc import Callable

import numpy as np


class Memory:
    def __init__(self, size: int = 20) -> None:
        self._pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=size)

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        """Note that `step` changed the gradient by `change`."""
        bend = float(np.dot(step, change))
        if bend > 0:
            self._pairs.append((step, change, bend))

    def solve(self, gradient: np.ndarray, guess: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The inverse Hessian times `gradient`, where `guess` applies a rougher inverse."""
        shares = []
        for step, change, bend in reversed(self._pairs):
            shares.append(np.dot(step, gradient) / bend)
            gradient = gradient - shares[-1] * change
        result = guess(gradient)
        for step, change, bend in self._pairs:
            result = result + (shares.pop() - np.dot(change, result) / bend) * step
        return result
