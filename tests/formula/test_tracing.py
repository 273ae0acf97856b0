import numpy as np
import pytest

from anyloss.formula.operations import symbol
from anyloss.formula.printing import as_text
from anyloss.formula.tracing import Untraceable, trace

R, A, B = map(symbol, "rab")


def overwriting(r):
    np.maximum(r, 0, out=r)
    return r**2


@pytest.mark.parametrize("function", [overwriting, lambda r: np.square(r, where=r > 0)])
def test_an_argument_that_a_formula_cannot_honour_is_refused(function):
    with pytest.raises(Untraceable, match="named arguments"):
        trace(function, R)


def test_augmented_assignment_is_traced():
    def of_number(r):
        total = r
        total *= 3
        total **= 2
        total -= r
        return total

    def of_array(v):
        same = v
        v -= v[0]
        return same[1] ** 2

    assert trace(of_number, R) == 9 * R**2 - R
    assert trace(of_array, [A, B]) == (B - A) ** 2


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda r: np.clip(r, -1, 1), "clip(r, -1, 1)"),
        (lambda r: np.clip(r, None, 1), "min(r, 1)"),
        (lambda r: np.clip(2, r, None), "max(2, r)"),
        (lambda r: r.clip(0, None), "max(r, 0)"),
    ],
)
def test_clip_may_leave_a_side_open(function, text):
    assert as_text(trace(function, R)) == text


def test_asking_for_floats_changes_nothing():
    assert trace(lambda r: np.square(r, dtype=float), R) == R**2
