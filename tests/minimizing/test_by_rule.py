import re

import numpy as np
import pytest

from anyloss import minimize
from anyloss.solvers.textbook.rules import RULES

CUBIC = "x^3 - 3x^2 + 7"


def test_the_worked_cubic():
    result = minimize(CUBIC, 0.5, optimizer="gd", learning_rate=0.05, xtol=0.001)
    assert result.x[0] == pytest.approx(1.9980265135950486, rel=1e-14)
    assert (result.nit, len(result.path), result.success) == (24, 25, True)
    assert "gradient that is left" in result.message


@pytest.mark.parametrize("max_iter", [None, 60, 30_000])
def test_bouncing_is_reported_with_the_rate_that_would_settle(max_iter):
    result = minimize(CUBIC, 0.5, optimizer="gd", learning_rate=0.35, max_iter=max_iter)
    assert (result.success, result.outcome) == (False, "oscillating")
    assert "between 1.647 and 2.257" in result.message
    assert "below 0.333" in result.message
    assert len(result.path) <= 10_001


def test_a_fall_without_end_keeps_its_path():
    result = minimize(CUBIC, -1, optimizer="gd", learning_rate=0.05)
    assert (result.success, result.outcome) == (False, "no minimum")
    assert np.isfinite(result.path).all()
    assert (np.diff(result.path[:, 0]) < 0).all()


def test_overshooting_a_minimum_blames_the_rate():
    assert "below 0.333" in minimize(CUBIC, 0.5, learning_rate=2).message


@pytest.mark.parametrize("optimizer", ["gd", "momentum", "momentum(0.5)", "nesterov"])
def test_the_largest_stable_rate_is_the_true_edge(optimizer):
    def at(rate):
        return minimize("x^2 + x*y + 3y^2", [1, 2], optimizer=optimizer, learning_rate=rate)

    wild = at(5.0)
    assert wild.outcome == "diverged"
    assert wild.nit < 20
    limit = float(re.search(r"largest stable rate is ([\d.]+)\.", wild.message)[1])
    assert at(0.98 * limit).success
    assert at(1.02 * limit).outcome == "diverged"


@pytest.mark.parametrize("optimizer", ["gd", "momentum"])
def test_the_advice_on_a_low_rate_comes_true(optimizer):
    def at(rate, **options):
        return minimize(
            "1 + x^2 + 9y^2", [3, 2], optimizer=optimizer, learning_rate=rate, **options
        )

    message = at(0.0008, max_iter=50).message
    numbers = re.search(
        r"about (\S+) iterations; a rate of (\S+) would take about (\S+)\.", message
    )
    slow, rate, quick = (float(word.replace(",", "")) for word in numbers.groups())
    assert at(0.0008, max_iter=20_000).nit == pytest.approx(slow, rel=0.3)
    assert at(rate).nit == pytest.approx(quick, rel=0.3)


def test_fixed_steps_circle_the_minimum_and_shrinking_steps_reach_it():
    circling = minimize(CUBIC, 0.5, optimizer="normalized", learning_rate=0.2)
    assert "between 1.9 and 2.1" in circling.message
    reaching = minimize(CUBIC, 0.5, optimizer="normalized", learning_rate="0.5 / (1 + t)")
    assert reaching.x[0] == pytest.approx(2, abs=1e-4)


@pytest.mark.parametrize("optimizer", RULES)
@pytest.mark.parametrize(
    ("formula", "start", "minimum"),
    [
        (CUBIC, 0.5, [2]),
        ("x - 2*log(x)", 60, [2]),
        ("abs(x - 0.3)", 5, [0.3]),
        ("1e-8 * (x - 3)^2", 0, [3]),
        ("x^2 + 20y^2", [3, 1], [0, 0]),
    ],
)
def test_every_rule_finds_its_own_rate(optimizer, formula, start, minimum):
    result = minimize(formula, start, optimizer=optimizer)
    assert result.success
    np.testing.assert_allclose(result.x, minimum, atol=1e-6)


@pytest.mark.parametrize("xtol", [None, 1e-3])
@pytest.mark.parametrize(
    ("formula", "start", "kind"), [(CUBIC, 0, "maximum"), ("x^2 - y^2", [1, 0], "saddle")]
)
def test_a_rule_does_not_call_a_peak_a_minimum(formula, start, kind, xtol):
    result = minimize(formula, start, learning_rate=0.1, xtol=xtol)
    assert not result.success
    assert kind in result.message


@pytest.mark.parametrize(
    ("formula", "start"), [("x^4", 3), ("x^4 + y^2", [3, 1]), ("exp(x) + exp(-x)", 5)]
)
@pytest.mark.parametrize("rate", [0.5, 2])
def test_a_steep_start_is_advised_a_rate_that_is_stable_there(formula, start, rate):
    message = minimize(formula, start, learning_rate=rate).message
    limit = float(re.search(r"stable rate at the start is ([\d.]+)\.", message)[1])
    calm = minimize(formula, start, learning_rate=0.98 * limit, max_iter=50)
    assert (np.diff(calm.history.objective) < 0).all()


@pytest.mark.parametrize(("formula", "start"), [("x^4", 3), ("x^4 + y^2", [3, 1])])
def test_no_constant_rate_is_advised_for_a_flat_minimum(formula, start):
    message = minimize(formula, start, learning_rate=0.01, max_iter=2000).message
    assert "a rate of" not in message
    assert "default optimizer" in message
