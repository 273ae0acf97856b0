"""Whether a point is a minimum: by its curvature, by the gradients around it, and by looking."""

import math

import numpy as np

from anyloss.minimizing.function import Function
from anyloss.solvers.loop import Outcome, Stop
from anyloss.solvers.textbook.stepping import ROUNDING

NEGLIGIBLE = 1e-12


class FallsAway(Stop):
    """The gradient is zero at `x`, but the function is lower along each of the `ways`."""

    def __init__(self, kind: str, x: np.ndarray, ways: list[np.ndarray]) -> None:
        super().__init__(
            Outcome.NOT_A_MINIMUM,
            f"Stopped at {kind}, not a minimum: the gradient is zero, but the function is lower "
            "nearby. Start a little to one side.",
        )
        self.x, self.ways = x, ways


class Curvature:
    """A Hessian with its eigenvalues made positive, so that Newton's step always goes downhill."""

    def __init__(self, hessian: np.ndarray, gradient: np.ndarray, scale: np.ndarray) -> None:
        hessian = np.nan_to_num(hessian, nan=0.0, posinf=0.0, neginf=0.0)
        # A variable with no curvature of its own moves by about its size.
        diagonal = np.where(hessian.diagonal(), abs(hessian.diagonal()), abs(gradient) / scale)
        units = 1 / np.sqrt(np.where(diagonal > 1e-300, diagonal, 1.0))
        values, vectors = np.linalg.eigh(np.nan_to_num(hessian * units * units[:, None]))
        self.axes = units[:, None] * vectors  # the most downward-curving first
        self.curved = bool(values.any())
        self.singular = bool(abs(values).min() < 1e-13 * abs(values).max())
        self.falling = values < -1e-6 * abs(values).max()
        self._values = np.maximum(abs(values), 1e-15 * abs(values).max()) if self.curved else 1.0

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return self.axes @ (gradient @ self.axes / self._values)


class Judge:
    """Measures the gap along one descent, and refuses to pass a point that is not a minimum."""

    def __init__(self, function: Function, start: np.ndarray, tol: float) -> None:
        self.function, self.tol = function, tol
        self._first = function.value(start)
        self._size = 0.0

    def scale(self, x: np.ndarray) -> np.ndarray:
        """The size of each variable. One near zero takes it from the path, up to 1."""
        if self._size < 1:
            self._size = min(max(self._size, abs(x).max()), 1.0)
        return np.maximum(abs(x), self._size or 1.0)

    def curvature(self, x: np.ndarray, gradient: np.ndarray) -> Curvature:
        return Curvature(self.function.hessian(x), gradient, self.scale(x))

    def gap(self, x: np.ndarray, objective: float, gradient: np.ndarray, step: np.ndarray) -> float:
        """The decrease that Newton's `step` promises, as a share of the objective.

        A constant added to the function must not pass for progress, so the share is of the whole
        decrease where that is smaller.
        """
        left = abs(float(gradient @ step)) / 2
        fallen = abs(self._first - objective) + left
        size = abs(step)
        if (size <= ROUNDING * abs(x)).all():
            return 0.0
        if (size <= max(NEGLIGIBLE, self.tol) * self.scale(x)).all() and left <= 1e-10 * fallen:
            return 0.0
        whole = min(abs(objective), fallen)
        return left / whole if whole > left else 1.0

    def way_down(self, x: np.ndarray, gradient: np.ndarray, radius: float) -> np.ndarray | None:
        """A step that goes downhill by all the gradients near x, or None if they surround zero.

        That is what stationary means at a kink. The shortest vector in the gradients' convex hull
        is the best direction; where it fails, the gradient that it meets joins the hull.
        """
        from scipy.optimize import nnls

        scale, bundle = self.scale(x), [gradient]
        for _ in range(min(30 + 4 * len(x), 400, 10 + 400_000 // len(x))):
            gradients = np.array(bundle)
            units = abs(gradients).max(axis=0)
            units[units == 0] = 1.0
            system = np.vstack([(gradients / units).T, np.ones(len(bundle))])
            shares = nnls(system, np.r_[np.zeros(len(x)), 1.0], maxiter=100 * len(bundle))[0]
            shortest = shares @ gradients / shares.sum()
            if abs(shortest / units).max() <= 1e-10:
                break
            step = -shortest / units / (units / units.max())
            step *= radius / abs(step / scale).max()
            met = self.function.evaluate(x + step)[1]
            if not met @ step >= 0.3 * (shortest @ step):
                return step
            bundle.append(met)
        return None

    def check_minimum(
        self, x: np.ndarray, objective: float, gradient: np.ndarray, radius: float
    ) -> None:
        """Stop if the function falls away from a point that is stationary to within `radius`."""
        function, scale = self.function, self.scale(x)
        axes, left, curved = np.empty((0, len(x))), 0.0, True
        if function.has_hessian:
            curvature = self.curvature(x, gradient)
            axes = curvature.axes.T[np.unique(np.r_[: min(len(x), 4), len(x) - 1])]
            left = abs(float(gradient @ curvature.solve(gradient))) * function.smooth
            curved = curvature.curved
            # Rounding hides the last of the way along a valley that is flat to second order.
            left += 1e-22 * abs(self._first - objective) * curvature.singular
        # Where the curvature is zero, the way down may lie between its axes.
        others = np.random.default_rng(0).normal(size=(8 * (len(x) > 1), len(x))) * scale
        unclear = 2 * ROUNDING * abs(objective) + 100 * left
        ways = [s * axis / abs(axis / scale).max() for axis in (*axes, *others) for s in (1, -1)]
        trends = [self._trend(x, objective, way, unclear, radius / 8) for way in ways]
        if -1 in trends:
            kind = "a saddle point" if len(x) > 1 else "a flat point on a slope"
            falling = [way for way, trend in zip(ways, trends, strict=True) if trend == -1]
            raise FallsAway(kind if 1 in trends else "a maximum", x, falling)
        if not curved and not any(trends):
            message = "The function is flat here, so there is no slope to follow. Start elsewhere."
            raise Stop(Outcome.NOT_A_MINIMUM, message)
        # A smooth function that rises behind and is level ahead is still falling, unseen.
        behind = 1e-6 * (self._first - objective) + unclear
        level = (way for way, trend in zip(ways, trends, strict=True) if not trend)
        if function.smooth and any(function.value(x - way) > objective + behind for way in level):
            message = "There is no minimum that way: the function only levels off."
            raise Stop(Outcome.NO_MINIMUM, message)

    def valley_along(self, x: np.ndarray, ways: list[np.ndarray]) -> np.ndarray | None:
        """The first low point along one of the ways, unless each of them falls for good."""
        objective = self.function.value(x)
        lower = objective - NEGLIGIBLE * (abs(objective) + abs(self._first - objective))
        for way in ways:
            points = x + np.outer(np.geomspace(1e-6, 100, 40), way)
            values = self.function(points)
            if len(turns := np.flatnonzero((values[:-1] < lower) & (values[1:] > values[:-1]))):
                return points[turns[0]]
        return None

    def peak_beside(self, x: np.ndarray, gradient: np.ndarray) -> str | None:
        """What x is next to, if that is a maximum or a saddle."""
        if not (self.function.has_hessian and self.function.smooth):
            return None
        curvature = self.curvature(x, gradient)
        is_near = (abs(curvature.solve(gradient)) <= 0.1 * (1 + abs(x))).all()
        if not (is_near and curvature.falling.any()):
            return None
        return "a maximum" if curvature.falling.all() else "a saddle point"

    def _trend(
        self, x: np.ndarray, objective: float, way: np.ndarray, unclear: float, distance: float
    ) -> int:
        """1 if the function first rises that way, -1 if it falls, and 0 if that cannot be told."""
        fall, falls = 0.0, 0
        while distance < 4:
            change = self.function.value(x + distance * way) - objective
            if change > unclear or math.isnan(change):
                return 1
            # Rounding makes dips too, but they do not deepen with distance.
            falls = falls + 1 if change < min(1.5 * fall, -unclear) else 0
            if falls == 4:
                return -1
            fall, distance = change, 4 * distance
        return 0
