import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from anyloss import InputError, Regressor, compare, load
from cli.running import fitted

RNG = np.random.default_rng(0)
X = pd.DataFrame({"area": RNG.normal(size=90), "age": RNG.normal(size=90), "g": list("abc") * 30})
Y = 3 * X["area"] + X["age"] + RNG.normal(size=90)


@pytest.mark.parametrize(
    ("named", "listed"),
    [
        ({"bounds": {"Age": (None, 0)}}, {"bounds": (None, [None, 0, None, None])}),
        ({"bounds": ({"g=c": 1}, {"area": 2})}, {"bounds": ([None] * 3 + [1], [2] + [None] * 3)}),
        ({"l1": {"age": 5}}, {"l1": [0, 5, 0, 0]}),
        ({"l2": pd.Series({"age": 1.0, "area": 2.0})}, {"l2": [2, 1, 0, 0]}),
    ],
)
def test_options_by_name_are_those_by_position(named, listed, tmp_path):
    model, known = (Regressor(**options).fit(X, Y) for options in (named, listed))
    assert_allclose(model.coef_, known.coef_)
    model.save(tmp_path / "model.json")
    opened = load(tmp_path / "model.json")
    assert opened.summary(X, Y).withheld == known.summary(X, Y).withheld
    assert_allclose(opened.fit(X, Y).coef_, known.coef_)


def test_a_labelled_series_is_one_penalty_in_a_comparison():
    (only,) = compare(X, Y, "squared", l1=pd.Series({"age": 9.0, "area": 0.0})).contenders
    assert_allclose(only.coef, Regressor(l1={"age": 9}).fit(X, Y).coef_)


def test_the_command_line_takes_names(tmp_path):
    X.assign(y=Y).to_csv(path := tmp_path / "table.csv", index=False)
    found = fitted(path, "--target", "y", "--l1", "age=9", "--start", "g=c=1,intercept=2")
    assert_allclose(list(found["coef"].values()), Regressor(l1={"age": 9}).fit(X, Y).coef_)


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_a_start_by_name_is_zero_for_the_rest(kind):
    model = Regressor(start=kind({"intercept": 5, "age": 2, "g=c": -1})).fit(X, Y)
    assert_allclose(model.history_.coefficients[0], [0, 2, 0, -1, 5], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"aera": (0, 1)}}, 'Did you mean "area"'),
        ({"bounds": {"area": 0}}, "pairs by name"),
        ({"bounds": {"area": (2, 1)}}, '"area" leave no room'),
        ({"bounds": {"intercept": (0, 1)}}, "never penalised or bounded"),
        ({"start": {"intercept": 1}, "fit_intercept": False}, "the model has none"),
        ({"l1": None}, "must be finite"),
        ({"l2": [1, None, 0, 0]}, "must be finite"),
        ({"start": {"area": "big"}}, "finite numbers"),
    ],
)
def test_a_wrong_name_or_value_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Regressor(**options).fit(X, Y)
