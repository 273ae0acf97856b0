"""What every part of the default optimizer offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from anyloss.problem.geometry import Geometry
from anyloss.problem.losses import Loss
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.solvers.loop import Iterate
from anyloss.solvers.separation import separated

_POLISHED = 1e-18  # the gap to aim for where steps cost next to nothing


class Solver(ABC):
    """Models are the coefficients and then any intercept, in the columns' own units. `loss` has
    its threshold filled in as that is found."""

    loss: Loss

    @abstractmethod
    def steps(self, penalty: Penalty, tol: float, polish: bool = True) -> Iterator[Iterate]:
        """The way to the minimum. With `polish`, a small table goes on until rounding stops it.

        Called again, with another penalty of the same form, it goes on from where it was.
        """

    @abstractmethod
    def slopes(self) -> np.ndarray:
        """Each row's weight times the rate at which its loss falls with eta, at the minimum."""

    def notices(self) -> list[str]:
        return []

    def separated(self, penalty: Penalty) -> np.ndarray | None:
        """Which entries of the model have no finite best value, if any has none."""
        return None


SolverFor = Callable[[Problem], Solver]


class Surveyed(Solver):
    """One that works on a geometry's columns, in which `theta` is its model."""

    def __init__(self, problem: Problem, geometry: Geometry) -> None:
        self.problem, self.geometry, self.loss = problem, geometry, problem.loss
        self.theta, self._is_new = geometry.flat, True
        if problem.start is not None:
            self.theta = geometry.scaling.from_user(problem.start)
            if not problem.penalty.is_nonsmooth:
                self.theta = geometry.dependencies.smallest(self.theta)

    def steps(self, penalty: Penalty, tol: float, polish: bool = True) -> Iterator[Iterate]:
        polish_tol = min(tol, _POLISHED) if polish and self.geometry.is_small else tol
        self.theta = penalty.feasible(self.theta)
        for reached in self.descent(penalty, tol, polish_tol):
            self.theta = reached.x
            yield Iterate(self.geometry.scaling.to_user(reached.x), reached.objective, reached.gap)
        self._is_new = False

    @abstractmethod
    def descent(self, penalty: Penalty, tol: float, polish_tol: float) -> Iterator[Iterate]:
        """The points from `theta` on, in the geometry's coordinates. It must reach `tol`, and may
        go on to `polish_tol`."""

    def slopes(self) -> np.ndarray:
        loss, theta = self.loss, self.theta
        return self.geometry.rows.vector(
            lambda block: block.weighted(loss.at(block, theta).slope())
        )

    def notices(self) -> list[str]:
        problem = self.problem
        is_smallest = not problem.penalty.is_nonsmooth
        return self.geometry.dependencies.notices(problem.rows, problem.intercept, is_smallest)

    def separated(self, penalty: Penalty) -> np.ndarray | None:
        found = separated(self.geometry, self.loss, self.theta, self._held(penalty))
        return found if found.any() else None

    def _held(self, penalty: Penalty) -> np.ndarray:
        return (penalty.l1 > 0) | (penalty.diagonal > 0) | penalty.at_breakpoint(self.theta)
