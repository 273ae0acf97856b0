"""The inverse of a Hessian or of X'X, and the coefficients that it leaves undetermined."""

from dataclasses import dataclass

import numpy as np

from anyloss.problem.curvature import Factored
from anyloss.rows import Gram

_SINGULAR = 1e13  # past this condition number, an inverse has under three digits
_MAX_STRAY = 1e-6  # what rounding adds to a null vector's entries is far less


@dataclass(frozen=True, eq=False)
class Inverse:
    """`matrix` is a generalised inverse. The columns of `null` are orthonormal, and span the
    directions with no positive curvature, in coordinates multiplied by `scale`."""

    matrix: np.ndarray
    null: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Inverse":
        curved = matrix.diagonal() > 0
        inner = np.ix_(curved, curved)
        dense, inverse, scale = (
            Factored(Gram.of(matrix[inner])),
            np.zeros_like(matrix),
            np.ones(len(matrix)),
        )
        scale[curved] = dense.scale
        root, null = dense.root, np.eye(len(matrix))[:, ~curved]
        if root is None or dense.inflation > _SINGULAR:
            values, vectors = np.linalg.eigh(dense.complement)
            flat = values < len(values) / _SINGULAR
            root = (vectors[:, ~flat] / np.sqrt(values[~flat])).T
            null = np.hstack([null, np.eye(len(matrix))[:, curved] @ vectors[:, flat]])
        root = root / dense.scale
        inverse[inner] = root.T @ root
        return cls(inverse, null, scale)

    def undetermined(self, transform: np.ndarray) -> np.ndarray:
        """Which entries of `transform @ theta` change along a direction with no curvature."""
        scaled = transform / self.scale
        return abs(scaled @ self.null).max(axis=1, initial=0) > _MAX_STRAY * abs(scaled).max(axis=1)
