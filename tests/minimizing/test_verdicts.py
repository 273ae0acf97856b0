"""Success is reported at a minimum, and nowhere else."""

import numpy as np
import pytest
from scipy.optimize import rosen

from anyloss import minimize

YEARS = np.arange(2014.0, 2022)
SALES = np.array([120, 151, 178, 231, 270, 344, 410, 515.0])
UNEVEN = np.array([3800, 1800, 5e-16])


def untraceable(f):
    return lambda v: f(v.astype(float))


either_way = pytest.mark.parametrize("given", [lambda f: f, untraceable], ids=["traced", "opaque"])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def growth(v, years=YEARS):
    return np.sum((np.exp(years * v[1]) * v[0] - SALES) ** 2)


GROWTH = " + ".join(f"(a*exp(b*{t:g}) - {y:g})^2" for t, y in zip(YEARS, SALES, strict=True))


def test_growth_by_calendar_year_is_no_success_short_of_its_minimum():
    result = minimize(GROWTH, [1, 0])
    assert not result.success or result.fun == pytest.approx(182.49, abs=0.01)


@pytest.mark.parametrize(
    "f", [GROWTH, growth, untraceable(growth)], ids=["text", "traced", "opaque"]
)
def test_growth_by_calendar_year_is_solved_where_its_hessian_overflows(f):
    result = minimize(f, [1e-178, 0.205])
    assert result.success
    assert result.fun == pytest.approx(182.49, abs=0.01)
    assert result.x[1] == pytest.approx(0.2065, abs=1e-4)


@either_way
def test_growth_since_the_first_year_is_solved(given):
    result = minimize(given(lambda v: growth(v, YEARS - 2014)), [1, 0])
    assert result.success
    assert result.fun == pytest.approx(182.49, abs=0.01)
    assert result.x[1] == pytest.approx(0.2065, abs=1e-4)


@pytest.mark.parametrize(
    "rest",
    [
        lambda v: (v[0] ** 2 - 1) ** 2 + (v[1] - 1) ** 2,
        lambda v: (v[0] ** 4 - 1) ** 2 + (v[1] - 1) ** 2,
        lambda v: (v[0] * v[1] - 1) ** 2,
        lambda v: (v[0] + v[1] - 2) ** 2 + ((v[0] - v[1]) ** 2 - 1) ** 2,
    ],
)
def test_a_saddle_among_many_variables_is_left(rest):
    result = minimize(lambda v: np.sum((v[2:] - 1) ** 2) + rest(v), np.zeros(51))
    assert result.success
    assert result.fun < 1e-15


@pytest.mark.parametrize("steepest", [1, 1000])
def test_a_saddle_among_hundreds_of_variables_is_left(steepest):
    weights = np.geomspace(1, steepest, 500)
    result = minimize(
        lambda v: weights @ (v[1:] - 1) ** 2 + (v[0] ** 2 - 1) ** 2,
        np.zeros(501),
        grad=lambda v: np.r_[4 * v[0] * (v[0] ** 2 - 1), 2 * weights * (v[1:] - 1)],
    )
    assert result.success
    assert result.fun < 1e-15


def test_a_rule_reports_a_saddle_among_many_variables():
    result = minimize(
        lambda v: np.sum((v[1:] - 1) ** 2) + (v[0] ** 2 - 1) ** 2, np.zeros(51), optimizer="gd"
    )
    assert "saddle" in result.message


def test_a_formula_that_levels_off_beside_a_kink_has_no_minimum():
    assert minimize("sigmoid(x) + abs(y - 1)", [0, 0]).outcome == "no minimum"


@either_way
@pytest.mark.parametrize(
    "f",
    [
        lambda v: sigmoid(v[0]) + abs(v[1] - 1),
        lambda v: np.tanh(v[0]) + abs(v[1]),
        lambda v: 5 + np.exp(-v[0]) + (v[1] - 1) ** 2,
        lambda v: sigmoid(v[0] + v[1]) + abs(v[0] - v[1]),
        lambda v: 1 + np.exp(-(v[0] ** 2)) + abs(v[1]),
    ],
)
def test_a_function_that_only_levels_off_is_a_failure(given, f):
    assert not minimize(given(f), [1, 0]).success


@either_way
@pytest.mark.parametrize(
    ("f", "least"),
    [
        (lambda v: np.maximum(v[0], 0) + abs(v[1] - 1), 0),
        (lambda v: np.maximum(v[0], 0) ** 3 + v[1] ** 2 + 1, 1),
        (lambda v: np.maximum(np.exp(v[0]), 1) + v[1] ** 2, 1),
        (lambda v: v[0] ** 2 * (1 + v[1] ** 2), 0),
    ],
)
def test_a_minimum_that_is_truly_flat_is_a_success(given, f, least):
    result = minimize(given(f), [3, 1])
    assert result.success
    assert result.fun == pytest.approx(least, abs=1e-9)


@pytest.mark.parametrize("start", [[3000, 2000, 1e-15], [1, 1, 1e-17], [1, 1, 1]])
@pytest.mark.parametrize(
    "f", [lambda v: np.sum((v / UNEVEN - 1) ** 2), lambda v: 1 + np.sum(np.log(v / UNEVEN) ** 2)]
)
def test_parameters_of_very_different_sizes_are_found_from_values_alone(f, start):
    result = minimize(untraceable(f), start)
    assert result.success
    np.testing.assert_allclose(result.x, UNEVEN, rtol=1e-6)


@either_way
@pytest.mark.parametrize(
    ("f", "start", "minimum"),
    [
        (lambda v: (v[0] * 1e-20 - 1) ** 2 + (v[1] - 1) ** 2, [0, 0], [1e20, 1]),
        (lambda v: (v[0] * 1e16 - 5) ** 2 + 1, [1], [5e-16]),
        (lambda v: (v[0] - 1) ** 2, [1e-14], [1]),
        (lambda v: rosen(v * [1e8, 1e-8]), [-1.2e-8, 1e8], [1e-8, 1e8]),
        (lambda v: 8 * abs(v[0] ** 2 - v[1]) + (1 - v[0]) ** 2, [-1.2, 1], [1, 1]),
    ],
)
def test_neither_scale_nor_a_curved_kink_ends_the_descent_early(given, f, start, minimum):
    result = minimize(given(f), start)
    assert result.success
    np.testing.assert_allclose(result.x, minimum, rtol=1e-5)


@either_way
def test_a_narrow_kinked_valley_is_followed_to_its_end(given):
    result = minimize(given(lambda v: np.sum(abs(YEARS * v[1] + v[0] - SALES))), [0, 0])
    assert result.success
    assert result.fun == pytest.approx(173, rel=1e-5)
