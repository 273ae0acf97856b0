import numpy as np
import pytest
from sklearn import metrics as theirs

from anyloss import InputError, Notice, Regressor, metrics
from oracles import FIVE_X, FIVE_Y

FIVE_P = 0.6 * FIVE_X[:, 0] + 2.2


def test_the_five_points():
    assert metrics.r2(FIVE_Y, FIVE_P) == pytest.approx(0.6)
    assert metrics.adjusted_r2(FIVE_Y, FIVE_P, 1) == pytest.approx(0.46666667)
    assert metrics.mse(FIVE_Y, FIVE_P) == pytest.approx(0.48)
    assert metrics.mae(FIVE_Y, FIVE_P) == pytest.approx(0.64)


@pytest.mark.parametrize("n", [7, 600_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_they_match_scikit_learn(n, weighted):
    y, p, weights = np.random.default_rng(0).lognormal(size=(3, n))
    weights = weights if weighted else None
    for ours, other in [
        (metrics.mse, theirs.mean_squared_error),
        (metrics.rmse, theirs.root_mean_squared_error),
        (metrics.mae, theirs.mean_absolute_error),
        (metrics.mape, theirs.mean_absolute_percentage_error),
        (metrics.r2, theirs.r2_score),
    ]:
        assert ours(y, p, weights) == pytest.approx(other(y, p, sample_weight=weights), 1e-12)


def test_unsigned_integers_do_not_wrap():
    assert metrics.mse(np.uint8([0, 200]), np.uint8([100, 170])) == 5450


def test_a_column_is_a_vector_and_is_never_broadcast():
    assert metrics.mse(FIVE_Y, FIVE_P[:, None]) == metrics.mse(FIVE_Y, FIVE_P)


@pytest.mark.parametrize(
    ("metric", "arguments", "reason"),
    [
        (metrics.r2, ([0.1] * 7, range(7)), "y is constant"),
        (metrics.r2, ([5, 1, 1], [1, 2, 3], [0, 1, 1]), "y is constant"),
        (metrics.adjusted_r2, ([1, 2, 4], [1, 2, 3], 2), "no degrees of freedom"),
        (metrics.mape, ([0, 1], [0, 1]), "y has a zero"),
    ],
)
def test_an_undefined_metric_is_nan_with_the_reason(metric, arguments, reason):
    with pytest.warns(Notice, match=reason):
        assert np.isnan(metric(*arguments))


def test_r2_stays_centred_without_an_intercept():
    X, y = FIVE_X[:4], [10, 11, 10, 11]
    model = Regressor(fit_intercept=False).fit(X, y)
    assert model.score(X, y) == pytest.approx(-66.4667, abs=5e-5)
    assert metrics.r2(y, model.predict(X)) == pytest.approx(-66.4667, abs=5e-5)
    assert metrics.uncentred_r2(y, model.predict(X)) == pytest.approx(0.8474, abs=5e-5)


@pytest.mark.parametrize(
    ("p", "message"), [([1, np.nan, 3], "p has NaN .* in row 1"), ([1, 2], "lengths differ")]
)
def test_bad_input_is_named(p, message):
    for metric in metrics.mse, metrics.mape, metrics.r2:
        with pytest.raises(InputError, match=message):
            metric([1, 2, 4], p)
