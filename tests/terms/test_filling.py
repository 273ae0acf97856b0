"""Gaps, and levels that were never seen."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from anyloss import InputError, Regressor, compare, load
from cli.running import fitted, refusal, run
from terms.additive import FEATURES, curved, with_gaps

X, ETA, NOISE = curved(800)
Y, GAPPY = ETA + NOISE / 4, with_gaps(X)


def test_a_missing_number_is_the_median_and_a_flag():
    model = Regressor(features=["c", "log(b)"], missing="fill").fit(GAPPY, Y + 3 * GAPPY.c.isna())
    assert model.coef_names_ == ("c", "log(b)", "missing(b)", "missing(c)")
    filled = GAPPY[["b", "c"]].fillna(GAPPY[["b", "c"]].median())
    by_hand = np.c_[filled.c, np.log(filled.b), GAPPY[["b", "c"]].isna()]
    assert_allclose(model.predict(GAPPY), by_hand @ model.coef_ + model.intercept_)
    assert model.coef_[-1] == pytest.approx(3, abs=0.2)
    assert model.edf_["missing(b)"] < 0.9 < model.edf_["missing(c)"]


def test_with_no_gaps_filling_changes_nothing_and_a_later_gap_is_the_median():
    plain, model = Regressor().fit(X, Y), Regressor(missing="fill").fit(X, Y)
    assert_allclose(model.coef_, plain.coef_)
    assert_allclose(model.predict(X.assign(b=np.nan)), plain.predict(X.assign(b=X.b.median())))


def test_a_missing_level_is_a_level():
    model = Regressor(features=["g", "category(z)"], missing="fill").fit(GAPPY, Y)
    by_hand = GAPPY.fillna({"g": "zz", "z": 99})
    known = Regressor(features=["g", "category(z)"]).fit(by_hand, Y)
    assert {"g=(missing)", "z=(missing)"} < set(model.coef_names_)
    assert_allclose(model.coef_, known.coef_)


@pytest.mark.parametrize("features", [["g"], ["g", "c", "g * c"], ["smooth(a) * g"]])
@pytest.mark.parametrize("level", ["new", None])
def test_an_unseen_level_is_the_average_of_the_rows_levels(features, level):
    model = Regressor(features=features, missing="fill").fit(X, Y)
    shares = X.g.value_counts(normalize=True)
    average = sum(share * model.predict(X.assign(g=name)) for name, share in shares.items())
    assert_allclose(model.predict(X.assign(g=level)), average)
    assert model.score(X.assign(g=level), Y) == pytest.approx(
        1 - np.mean((Y - average) ** 2) / Y.var()
    )


def test_an_unseen_pooled_level_is_the_average_even_without_filling():
    model = Regressor(features=["pooled(z)"]).fit(X, Y)
    assert model.predict({"z": [1000]}) == pytest.approx(model.predict({"z": range(40)}).mean())
    with pytest.raises(InputError, match=r'missing value in row 0.*missing="fill"'):
        model.predict({"z": [np.nan]})


def test_arrays_and_empty_columns_are_filled():
    array = np.c_[GAPPY[["a", "c"]], np.full(len(Y), np.nan)]
    with pytest.warns(UserWarning, match='"x2" is constant'):
        model = Regressor("huber", missing="fill").fit(array, Y)
    assert np.isfinite(model.predict([[np.nan] * 3, [1, 2, 3]])).all()


def test_offsets_weights_and_targets_are_never_filled():
    frame = X.assign(b=GAPPY.b, y=np.exp(Y))
    model = Regressor("poisson", features=["b", "offset(log(b))"], missing="fill")
    with pytest.raises(InputError, match="offset"):
        model.fit(frame, "y")
    for arguments in ("b",), ("y", "b"):
        with pytest.raises(InputError, match='"b" has NaN'):
            Regressor(missing="fill").fit(frame, *arguments)


def test_compare_fills_and_shows_a_line_for_each_term():
    found = compare(GAPPY, Y, ["squared", "huber"], features=FEATURES, missing="fill")
    assert all(each.cv_metrics["r2"] > 0.6 for each in found.contenders)
    assert "pooled(z)" in str(found)
    assert "[1]" not in str(found)


ALL_KINDS = [*FEATURES, "smooth(a, c)", "smooth(c, period=5) * g"]


def test_a_saved_model_predicts_to_the_last_bit(tmp_path):
    model = Regressor("huber", features=ALL_KINDS, missing="fill").fit(GAPPY, Y)
    model.save(tmp_path / "model.json")
    loaded, new = load(tmp_path / "model.json"), with_gaps(X.assign(z=X.z + 5, a=3 * X.a), 1)
    assert_array_equal(loaded.predict(new), model.predict(new))
    assert (loaded.edf_, loaded.get_params()) == (model.edf_, model.get_params())
    assert_allclose(loaded.summary(GAPPY, Y).stderr, model.summary(GAPPY, Y).stderr)


@pytest.mark.parametrize(
    "damage",
    [
        lambda table: table["smooths"].popitem(),
        lambda table: table["smooths"]["smooth(a)"][0]["knots"].reverse(),
        lambda table: table["smooths"]["smooth(a)"][0]["values"].pop(),
        lambda table: table["smooths"]["smooth(a)"][0].update(period=-1),
        lambda table: table["smooths"]["smooth(a, c)"].pop(),
        lambda table: table["fills"]["medians"].update(a=None),
        lambda table: table["fills"]["counts"]["g"].pop(),
        lambda table: table["fills"]["flagged"].append("nothing"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, damage):
    Regressor(features=ALL_KINDS, missing="fill").fit(GAPPY, Y).save(path := tmp_path / "m.json")
    saved = json.loads(path.read_text())
    damage(saved["table"])
    path.write_text(json.dumps(saved))
    with pytest.raises(InputError, match="damaged"):
        load(path)


@pytest.fixture
def gappy_file(tmp_path):
    GAPPY.assign(y=np.append(Y[:-1], np.nan)).to_csv(tmp_path / "gappy.csv", index=False)
    return tmp_path / "gappy.csv"


@pytest.mark.usefixtures("small_pieces")
def test_a_file_in_pieces_fits_as_the_frame_does(gappy_file, tmp_path):
    words = [word for feature in ALL_KINDS for word in ("--feature", feature)]
    saved = tmp_path / "model.json"
    found = fitted(gappy_file, "-t", "y", *words, "--missing", "fill", "--save", saved)
    model = Regressor(features=ALL_KINDS, missing="fill").fit(GAPPY[:-1], Y[:-1])
    assert (found["rows"], found["rows_dropped"]) == (799, 1)
    assert found["edf"] == pytest.approx(model.edf_, abs=1e-6)
    ending = run("predict", saved, gappy_file)
    assert_allclose(pl.read_csv(ending.out.encode())["prediction"], model.predict(GAPPY), atol=1e-7)
    assert not ending.err


def test_rows_that_are_lost_point_to_filling(gappy_file, tmp_path):
    saved = tmp_path / "model.json"
    assert "--missing fill" in run("fit", gappy_file, "-t", "y", "--save", saved).err
    assert "--missing fill" in run("predict", saved, gappy_file).err
    pd.DataFrame({"a": [1, None], "b": [None, 2], "y": [1, 5]}).to_csv(gappy_file, index=False)
    assert "--missing fill" in refusal(run("fit", gappy_file, "-t", "y"))


def test_a_missing_target_does_not_point_to_filling(tmp_path):
    X.assign(y=np.append(np.nan, Y[1:])).to_csv(tmp_path / "table.csv", index=False)
    assert "fill" not in run("fit", tmp_path / "table.csv", "-t", "y").err


def test_the_printed_fit_has_a_line_for_each_term(gappy_file):
    out = run("fit", gappy_file, "-t", "y", "--feature", "smooth(.)", "--missing", "fill").out
    terms = [line.split()[1] for line in out.splitlines() if line.endswith("degrees of freedom")]
    assert terms[:5] == ["smooth(a)", "smooth(b)", "smooth(c)", "pooled(g)", "smooth(z)"]
    assert "[1]" not in out
    assert "g=p" not in out


@pytest.mark.parametrize(
    "kind", [pd.DataFrame, pl.LazyFrame, lambda f: dd.from_pandas(f, 3), "file"]
)
def test_rows_of_no_weight_place_no_knot_and_count_towards_no_fill(kind, tmp_path):
    frame = GAPPY.assign(y=Y, w=1.0 * (X.a < 0.3))
    options = {"features": ["smooth(a)", "b", "g"], "missing": "fill"}
    if kind == "file":
        frame.to_csv(path := tmp_path / "table.csv", index=False)
        words = [word for feature in options["features"] for word in ("--feature", feature)]
        fitted(
            path, "-t", "y", "--weights", "w", *words, "--missing", "fill", "--save", tmp_path / "m"
        )
        model = load(tmp_path / "m")
    else:
        model = Regressor(**options).fit(kind(frame), "y", "w")
    new = GAPPY.assign(g="new")
    assert_allclose(
        model.predict(new), Regressor(**options).fit(frame[frame.w > 0], "y").predict(new)
    )


def test_a_list_of_penalties_need_not_know_of_the_flags():
    model = Regressor(features=["c", "smooth(a)", "b"], l1=[0.1, 0.2], missing="fill").fit(GAPPY, Y)
    assert {n: l1 for n, l1 in zip(model.coef_names_, model.l1_, strict=True) if l1} == {
        "c": 0.1,
        "b": 0.2,
    }
