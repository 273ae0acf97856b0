import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import rosen, rosen_der

from anyloss import InputError, minimize


@pytest.mark.parametrize(
    ("f", "start", "minimum"),
    [
        ("x - 2*log(x)", 60, [2]),
        ("abs(x - 0.3)", 5, [0.3]),
        ("1e-8 * (x - 3)^2", 0, [3]),
        ("1e12 + (x - 3)^2", 0, [3]),
        ("(1 - x)^2 + 100*(y - x^2)^2", (-1.2, 1), [1, 1]),
        ("(x - 3)^4", 1e12, [3]),
        ("cosh(x - 1e9)", 1e9 + 5, [1e9]),
        ("sqrt(abs(x))", 1.3, [0]),
        ("hypot(x - 1, y - 2)", [5, 5], [1, 2]),
        ("abs(x - y) + (x + y - 1)^2", [3, -7], [0.5, 0.5]),
        ("abs(1 - x) + 10abs(y - x^2)", [-1.2, 1], [1, 1]),
        ("max(abs(x), abs(y - 1), abs(z + 2))", [1, 2, 3], [0, 1, -2]),
        ("x^3 - 3x^2 + y^2", [0, 1], [2, 0]),  # one side of its saddle falls without end
        ("(x10 - 10)^2 + (x2 - 2)^2", [0, 0], [2, 10]),
        ("(x - 1)^2 + (y - 2)^2", {"y": 0, "x": 0}, [2, 1]),
        (lambda x: x - 2 * math.log(x), 60, [2]),
        (lambda x: math.fabs(x - 0.3), 5, [0.3]),
        (lambda x: (x[0] - 4) ** 2, 0, [4]),
        (lambda x, y: (x - 1) ** 2 + np.cosh(y - 2), [0, 0], [1, 2]),
        (lambda x, y: (x - 1) ** 2 + (y - 2) ** 2, {"y": 0, "x": 0}, [2, 1]),
        (rosen, [-1.2, 1], [1, 1]),
        (lambda v: np.abs(v - np.arange(40)).sum(), np.zeros(40), np.arange(40)),
    ],
)
def test_the_default_finds_the_minimum(f, start, minimum):
    result = minimize(f, start)
    assert result.success
    np.testing.assert_allclose(result.x, minimum, rtol=1e-13, atol=1e-7)
    assert result.fun == result.function(result.x) == result.history.objective[-1]


@pytest.mark.parametrize(
    ("f", "start", "words"),
    [
        ("x^2 - y^2", (1, 0), "saddle"),
        ("x^3 - 3x^2 + 7", 0, "maximum"),
        ("x*y*z", (0, 0, 0), "saddle"),
        ("-abs(x)", 0, "maximum"),
        ("x^3", 0, "not a minimum"),
        (lambda v: math.pow(v[0], 2) - math.pow(v[1], 2), (1, 0), "saddle"),
        ("x^3 - 3x^2 + 7", -1, "no minimum"),
        ("x", 0, "no minimum"),
        ("1/x", 1, "no minimum"),
        ("1 + exp(-x)", 0, "no minimum"),
        ("log(x)", 1, "edge"),
        ("-exp(-x^2)", 40, "flat"),
    ],
)
def test_what_is_not_a_minimum_is_a_failure_that_says_so(f, start, words):
    result = minimize(f, start)
    assert not result.success
    assert words in result.message


@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize(
    ("f", "start", "least"),
    [
        (lambda v: v[0] ** 2 + (v[1] ** 2 - 1) ** 2, [1, 0], 0),
        (lambda v: v[0] ** 4 + v[1] ** 4 - 4 * v[0] * v[1], [1, -1], -2),
        (lambda v: v[0] ** 2 + np.cos(v[1]), [1, 0], -1),
        (lambda v: v[0] ** 3 + v[0] ** 4, [1], -27 / 256),
    ],
)
def test_a_descent_that_comes_to_a_saddle_goes_on_to_the_valley_beside_it(f, start, least, opaque):
    result = minimize((lambda v: f(v.astype(float))) if opaque else f, start)
    assert result.success
    assert result.fun == pytest.approx(least, abs=1e-12)
    assert abs(result.x).max() < 4


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(-9, 9))
def test_a_least_squares_function_of_any_size_matches_lstsq(seed, n, exponent):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(n + 3, n)), rng.normal(size=n + 3)
    result = minimize(
        lambda x: 10.0**exponent * np.sum((A @ x.astype(float) - b) ** 2), np.zeros(n)
    )
    assert result.success
    np.testing.assert_allclose(result.x, np.linalg.lstsq(A, b)[0], atol=1e-6)


@pytest.mark.parametrize("power", [4, 6])
def test_a_minimum_with_a_singular_hessian_is_a_success(power):
    powell = f"(a + 10b)^2 + 5(c - d)^2 + (b - 2c)^{power} + 10(a - d)^{power}"
    result = minimize(powell, [3, -1, 0, 1])
    assert result.success
    assert result.fun < 1e-20


def test_a_formula_of_hundreds_of_variables():
    result = minimize(" + ".join(f"(x{i} - {i})^2" for i in range(300)), np.zeros(300))
    assert result.success
    np.testing.assert_allclose(result.x, np.arange(300), atol=1e-8)


def test_a_large_start_with_a_gradient():
    result = minimize(
        lambda v: np.cosh(v - 1).sum(), np.zeros(20_000), grad=lambda v: np.sinh(v - 1)
    )
    assert result.success
    np.testing.assert_allclose(result.x, 1)


def test_a_function_whose_formula_would_be_endless_is_called_instead():
    def iterated(x):
        for _ in range(60):
            x = x / 2 + np.sin(x) / 2.01
        return x**2

    assert minimize(iterated, 1.0).x[0] == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("optimizer", ["auto", "gd"])
@pytest.mark.parametrize("n", [2, 2000])
@pytest.mark.parametrize(
    "grad",
    [
        lambda v: -2 * (v - 1),
        lambda v: 2 * (v - 2),
        lambda v: np.r_[0, 2 * (v[1:] - 1)],
        lambda v: 2 * (v - 1) + v / 100,  # right at the start
        np.zeros_like,
    ],
)
def test_a_wrong_gradient_is_an_error(grad, n, optimizer):
    with pytest.raises(InputError, match="Check grad"):
        minimize(lambda v: np.sum((v - 1) ** 2), np.zeros(n), grad=grad, optimizer=optimizer)


@pytest.mark.parametrize(
    ("f", "grad"),
    [
        (rosen, rosen_der),
        (lambda v: rosen(v.astype("f4")), lambda v: rosen_der(v.astype("f4"))),
        (lambda v: 1e9 + rosen(v), rosen_der),
        (lambda v: abs(v - 1).sum(), lambda v: np.where(v >= 1, 1, -1)),
    ],
)
def test_a_right_gradient_is_not_blamed_for_kinks_or_rounding(f, grad):
    result = minimize(f, [-1.2, 1], grad=grad)
    assert result.success
    np.testing.assert_allclose(result.x, 1, atol=1e-5)


def test_the_result_can_be_drawn():
    function = minimize("x^2 + log(y)^2", [1, 2]).function
    assert (function.names, function.text) == (("x", "y"), "x^2 + log(y)^2")
    np.testing.assert_equal(function([[[2, 1], [0, -1]]]), [[4, np.nan]])


@pytest.mark.parametrize(
    ("f", "start", "options", "complaint"),
    [
        ("x^2 + y^2", 1, {}, r"\(x, y\), but has 1"),
        ("x^2 + y^2", {"x": 1}, {}, 'no value for "y"'),
        ("x^2", {"x": 1, "z": 1}, {}, '"z"'),
        ("x y", [1, 1], {}, '"x" and "y" stand side by side'),
        ("f(x) = x^2", 1, {}, "right-hand side"),
        ("3", 1, {}, "any variable"),
        ("log(x)", -1, {}, "undefined"),
        ("x^2", np.nan, {}, "finite"),
        ("x^2", "one", {}, "finite"),
        ("x^2", 1, {"grad": abs}, "leave grad out"),
        ("x^2", 1, {"xtol": 0}, "xtol"),
        ("x^2", 1, {"tol": -1}, "tol"),
        ("x^2", 1, {"max_iter": 1.5}, "max_iter"),
        (lambda v: v, [1, 2], {}, "one real number"),
        (lambda x, y: x + y, [1, 2, 3], {}, "takes 2"),
        (rosen, [1, 2], {"grad": sum}, "2 real numbers"),
        (3, 1, {}, "formula or a function"),
    ],
)
def test_bad_input_is_refused(f, start, options, complaint):
    with pytest.raises(InputError, match=complaint):
        minimize(f, start, **options)
