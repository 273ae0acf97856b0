import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from anyloss import InputError, Regressor, load

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
Y = 1 + X @ [2, -1, 0] + RNG.normal(size=300)


def fitted(X=X, y=Y, weights=None, **options):
    with warnings.catch_warnings(action="ignore"):
        return Regressor(**options).fit(X, y, weights)


def summary(X=X, y=Y, weights=None, **options):
    return fitted(X, y, weights, **options).summary(X, y, weights)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"l1": 0.1}, "penalty"),
        ({"l2": "cv"}, "penalty"),
        ({"bounds": (0, None)}, 'a bound holds "x1"'),
        ({"optimizer": "gd", "learning_rate": 0.01, "max_iter": 5}, "not converged"),
        ({"X": X[:3], "y": Y[:3]}, "more parameters than rows"),
        ({"X": X[:4], "y": Y[:4]}, "as many parameters as rows"),
        ({"y": 1.0 * (Y > 3.5), "loss": "absolute"}, "exactly on the fit"),
        ({"loss": "epsilon_insensitive(100)"}, "no slope on one side"),
    ],
)
def test_errors_that_would_not_be_valid_are_withheld_with_the_reason(options, reason):
    found = summary(**options)
    assert found.stderr is found.p_values is found.conf_int is found.covariance is None
    assert reason in found.withheld
    assert "No standard errors" in str(found)
    assert "Std. error" not in str(found)


def test_a_bound_that_is_not_reached_changes_nothing():
    assert_allclose(summary(bounds=(-5, 5)).stderr, summary().stderr)


def test_a_named_optimizer_that_converged_gets_the_same_errors():
    assert_allclose(summary(optimizer="momentum").stderr, summary().stderr, rtol=1e-6)


@pytest.mark.parametrize("loss", ["squared", "huber", "quantile(0.9)", "tukey"])
def test_only_the_fitted_rows_get_errors_in_whatever_order(loss):
    model, order = fitted(loss=loss), np.random.default_rng(1).permutation(300)
    assert_allclose(model.summary(X[order], Y[order]).stderr, model.summary(X, Y).stderr)
    for other in (X[:200], Y[:200]), (X[order], Y), (X * [1, 1.05, 1], Y), (X, Y, np.full(300, 2)):
        found = model.summary(*other)
        assert found.stderr is None
        assert "not the rows" in found.withheld
        assert found.metrics["score"] == model.score(*other)


@pytest.mark.parametrize(
    "options", [{"loss": "huber"}, {"fit_intercept": False}, {"bounds": (0, None)}]
)
def test_a_loaded_model_has_the_same_summary(options, tmp_path):
    fitted(**options).save(tmp_path / "model.json")
    assert str(load(tmp_path / "model.json").summary(X, Y)) == str(summary(**options))


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute", "logcosh"])
def test_an_exact_fit_has_errors_of_zero_or_none(loss):
    found = summary(y=X @ [1, 2, 3], loss=loss)
    assert "not the rows" not in str(found)
    assert found.stderr is None or found.stderr.max() < 1e-12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "HC9"}, "cov must be"),
        ({"cov": "classical"}, "need squared loss"),
        ({"cov": "classical", "groups": np.arange(300)}, "take no groups"),
        ({"weights_are": "frequencies"}, "weights_are must be"),
        ({"alpha": 95}, "alpha must lie between"),
        ({"groups": [1, 2]}, "each of the 300 rows"),
        ({"groups": pd.array(["a"] * 299 + [None])}, "missing value in row 299"),
        ({"groups": np.array([1, "a"] * 150, object)}, "mixes kinds"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        fitted(loss="huber").summary(X, Y, **options)


def test_one_group_or_too_small_a_count_gives_no_errors():
    assert "one group" in fitted().summary(X, Y, groups=np.zeros(300)).withheld
    weights = np.full(300, 1 / 300)
    found = fitted(weights=weights).summary(X, Y, weights, weights_are="counts")
    assert "add up to only 1" in found.withheld


@pytest.mark.parametrize(
    ("noise", "grade"), [(0.5, "strong"), (1.9, "moderate"), (2.8, "weak"), (9, "very weak")]
)
def test_the_reading_grades_r2(noise, grade):
    found = summary(y=X @ [2, -1, 0] + noise * np.random.default_rng(1).normal(size=300))
    assert f"a {grade} fit" in found.reading[2]
    assert "does not make a model right" in found.reading[3]
    assert "Adjusted R²" in found.reading[4]


def test_the_reading_is_led_by_the_users_loss():
    found = summary(loss="quantile(0.9)")
    assert found.reading[0].startswith("The mean quantile(q=0.9) loss is")
    assert "aims at 10%" in found.reading[1]
    assert "strong" not in str(found)


def test_a_negative_r2_is_explained():
    found = summary([[1], [2], [3], [4]], [10, 11, 10, 11], fit_intercept=False)
    assert found.metrics["r2"] == pytest.approx(-66.4667, abs=1e-4)
    assert found.metrics["uncentred_r2"] == pytest.approx(0.8474, abs=1e-4)
    assert "no intercept" in found.reading[-1]
    assert "overfitted" in fitted().summary(-X, Y).reading[-1]


def test_a_notebook_shows_a_table_in_which_names_stay_text():
    page = summary(pd.DataFrame(X, columns=["<b>$x_1$</b>", "intercept", "c"]))._repr_html_()
    assert "&lt;b&gt;$x_1$&lt;/b&gt;" in page
    assert "<b>" not in page
    assert "<th>Std. error</th>" in page
    assert "(intercept)" in page


def test_an_exact_fit_says_that_its_errors_are_rounding():
    assert "only rounding" in summary(y=X @ [1.1, 0, 3.3] + 4).cautions[0]
    assert not summary(y=X @ [1.1, 0, 3.3] + 1e-9 * np.sin(np.arange(300))).cautions
