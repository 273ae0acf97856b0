import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anyloss import InputError
from anyloss.problem.losses import resolve
from oracles import BY_HAND

R = np.array([-9.3, -2.2, -0.6, -0.01, 0.02, 0.4, 1.1, 4.2, 30.0])


def value(loss, r, y=0.0):
    return resolve(loss).curve(y).value(np.asarray(r, float))


@pytest.mark.parametrize("loss", BY_HAND)
def test_values_and_derivatives_match_the_definition(loss):
    curve, by_hand, h = resolve(loss).curve(), BY_HAND[loss], 1e-4
    found, slope = curve.value_and_slope(R)
    assert found == pytest.approx(by_hand(R), 1e-9)
    assert slope == pytest.approx((by_hand(R + h) - by_hand(R - h)) / (2 * h), abs=1e-7)
    second = (by_hand(R + h) - 2 * by_hand(R) + by_hand(R - h)) / h**2
    assert curve.curvature(R) == pytest.approx(second, abs=1e-4)


@pytest.mark.parametrize(
    "loss", ["logcosh", "Log-Cosh", "log(cosh(r))", "ln(cosh(y - p))", lambda r: np.log(np.cosh(r))]
)
def test_log_cosh_neither_overflows_nor_cancels(loss):
    expected = [799.30685282, 799.30685282, 5e-19]
    assert value(loss, [800, -800, 1e-9]) == pytest.approx(expected, rel=1e-11, abs=0)


def test_softplus_does_not_overflow():
    assert value("log(1 + exp(r))", [800]) == [800]


@pytest.mark.parametrize(
    "spelling",
    [
        "where(r > 0, 3r^2, r^2)",
        "3*max(r, 0)**2 + min(r, 0)²",
        "3r^2 if y > p else (p - y)^2",
        "r^2 + 2*r*|r|*(r > 0)",
        lambda r: 3 * r**2 if r > 0 else r**2,
        lambda y, p: np.mean(np.where(y > p, 3, 1) * np.square(y - p)),
        lambda p, y: np.where(y > p, 3, 1) * (y - p) ** 2,
        lambda a, b: np.where(a > b, 3, 1) * (a - b) ** 2,
        lambda y_pred, y_true: np.where(y_true > y_pred, 3, 1) * (y_true - y_pred) ** 2,
        lambda y_hat, y: np.where(y > y_hat, 3, 1) * (y - y_hat) ** 2,
        lambda guess, y_true: np.where(y_true > guess, 3, 1) * (y_true - guess) ** 2,
        lambda t, y: np.where(t > y, 3, 1) * (t - y) ** 2,
        lambda desired, actual: np.where(desired > actual, 3, 1) * (desired - actual) ** 2,
        lambda obs, res: np.where(obs > res, 3, 1) * (obs - res) ** 2,
        lambda forecast, actual: np.where(actual > forecast, 3, 1) * (actual - forecast) ** 2,
        lambda preds, labels: np.where(labels > preds, 3, 1) * (labels - preds) ** 2,
        lambda y, target: np.where(target > y, 3, 1) * (target - y) ** 2,
        lambda yPred, price: np.where(price > yPred, 3, 1) * (price - yPred) ** 2,
        lambda r: np.sum(np.where(r > 0, 3, 1) * r**2),
        lambda y, p: np.sum(np.where(y > p, 3, 1) * (y - p) ** 2) / len(y),
        lambda r: 1 / r.shape[0] * (r**2).sum() + np.mean(2 * np.maximum(r, 0) ** 2),
        lambda r: np.sum(3 * np.where(r > 0, 3, 1) * r**2) / (3 * r.size),
    ],
)
def test_one_loss_written_in_many_ways(spelling):
    loss = resolve(spelling)
    assert value(loss, R, y=5.0) == pytest.approx(np.where(R > 0, 3, 1) * R**2)
    assert loss.kinks() == []
    assert resolve(str(loss)) == loss


@pytest.mark.parametrize(
    ("function", "columns"),
    [
        (lambda x, y: abs(x - y), ()),
        (lambda r, margin: margin * r**2, ("margin",)),
        (lambda y_pred, y_true, margin: margin * (y_true - y_pred) ** 2, ("margin",)),
        (lambda r, target, margin: margin * (r - target) ** 2, ("margin", "target")),
    ],
)
def test_other_arguments_are_columns(function, columns):
    assert resolve(function).columns == columns


@pytest.mark.parametrize(
    ("text", "name"),
    [("MSE", "squared"), ("l1", "absolute"), (" huber( delta = 1/4 )", "huber(delta=0.25)")],
)
def test_names_are_normalised(text, name):
    assert str(resolve(text)) == name


@given(
    st.lists(st.integers(-20, 20), min_size=1, max_size=4, unique=True),
    st.lists(st.integers(1, 9), min_size=4, max_size=4),
)
def test_kinks_are_found_with_their_sizes(places, sizes):
    terms = [f"max({size}*(r - {at}/7), 0)" for at, size in zip(places, sizes, strict=False)]
    kinks = resolve(" + ".join([*terms, "r^2"])).kinks()
    found = sorted((float(kink.at) * 7, float(kink.size) * 2) for kink in kinks)
    assert np.array(found) == pytest.approx(np.array(sorted(zip(places, sizes, strict=False))))


@pytest.mark.parametrize(
    ("loss", "convex"),
    [("huber", True), ("pseudo_huber", True), ("r^4", True), ("tukey", False), ("cauchy", False)],
)
def test_convexity_is_measured(loss, convex):
    assert resolve(loss).is_convex() == convex


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("hubr", 'Unknown loss "hubr". Did you mean "huber"'),
        ("log(cossh(r))", 'Unknown function "cossh". Did you mean "cosh"'),
        ("quantile", "needs its q"),
        ("quantile(90)", "between 0 and 1"),
        ("huber(-1)", "must be positive"),
        ("huber(epsilon=1)", "one setting, delta"),
        ("squared(2)", "no settings"),
        ("huber(1) + r", "cannot be part of a formula"),
        ("x^2", "does not depend on the residual"),
        ("r^2 + (r > 0)", "jumps in value"),
        ("min(r^2, 1)", "concave kink"),
        ("sqrt(abs(r))", "cusp"),
        (lambda r: math.exp(r), "use NumPy's"),
        (lambda y, p: np.sqrt(np.mean((y - p) ** 2)), "combines rows"),
        (lambda y, p: np.max(abs(y - p)), "combines rows"),
        (lambda r: abs(r).max(), "combines rows"),
        (lambda r: r**2 + np.max(r, 0), "combines rows"),
        (lambda r: (r - np.amin(r)) ** 2, "combines rows"),
        (lambda r: np.sum(r**2) + np.mean(abs(r)), "combines rows"),
        (lambda r: np.sum(r**2) + np.sum(abs(r)) / len(r), "combines rows"),
        (lambda r: r**2 + abs(r) / len(r), "combines rows"),
        (lambda r: np.median(abs(r)), "median"),
        (lambda pred, y_hat: np.exp(pred - y_hat) - pred, "which is which"),
        (lambda a, y: np.maximum(a - y, 0) ** 2, "which is which"),
        (3, "a name, a formula or a function"),
    ],
)
def test_a_loss_that_cannot_be_used_is_refused_with_the_cause(loss, message):
    with pytest.raises(InputError, match=message):
        resolve(loss)
