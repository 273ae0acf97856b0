"""A logistic target of two labels."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import cross_val_score

from anyloss import InputError, Regressor, compare, load
from cli.running import fitted, refusal, run

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.normal(size=200)})
FLAGS = (X.x + RNG.logistic(size=200) > 0).to_numpy()
LABELS = np.where(FLAGS, "stayed", "left")
KNOWN = Regressor("logistic").fit(X, FLAGS)
TABLE = X.assign(y=LABELS)
LAZY, QUERY = dd.from_pandas(TABLE, 50), pl.from_pandas(TABLE).lazy()
ARGUMENTS = {
    "array": (X, LABELS),
    "list": (X, LABELS.tolist()),
    "series": (X, TABLE.y),
    "categorical": (X, TABLE.y.astype(pd.CategoricalDtype(["stayed", "unused", "left"]))),
    "polars": (X, pl.Series(LABELS)),
    "name": (TABLE, "y"),
    "arrow": (pa.Table.from_pandas(TABLE), "y"),
    "dask, by name": (LAZY, "y"),
    "dask, apart": (LAZY[["x"]], LAZY.y),
    "dask, in memory": (LAZY[["x"]], LABELS),
    "query, by name": (QUERY, "y"),
    "query, apart": (QUERY.select("x"), QUERY.select("y")),
    "query, in memory": (QUERY.select("x"), LABELS),
}


@pytest.mark.parametrize("kind", ARGUMENTS)
def test_the_later_label_counts_as_one(kind):
    model = Regressor("logistic").fit(*ARGUMENTS[kind])
    assert model.classes_.tolist() == ["left", "stayed"]
    assert model.coef_ == pytest.approx(KNOWN.coef_)
    assert model.score(*ARGUMENTS[kind]) == pytest.approx(KNOWN.score(X, FLAGS))


@pytest.mark.parametrize("pair", [("no", "Yes"), ("9", "10"), ("F", "T")])
def test_the_order_ignores_case_and_goes_by_value(pair):
    assert tuple(Regressor("logistic").fit(X, np.array(pair)[1 * FLAGS]).classes_) == pair


def test_a_saved_model_knows_its_labels(tmp_path):
    Regressor("log_loss").fit(TABLE, "y").save(path := tmp_path / "model.json")
    model, stayed = load(path), TABLE[FLAGS]
    assert '"stayed" counts as 1 and "left" as 0' in str(model.summary(TABLE, "y"))
    assert model.summary(stayed, "y").metrics["log_loss"] == pytest.approx(
        -np.log(KNOWN.predict(stayed)).mean()
    )
    assert not hasattr(model.fit(X, FLAGS), "classes_")


def test_labels_serve_comparisons_and_scikit_learn():
    found = compare(TABLE, "y", ["logistic", "squared"], score="squared")
    assert found["logistic"].coef == pytest.approx(KNOWN.coef_)
    assert found["logistic"].cost == pytest.approx(found["logistic"].cv_metrics["brier"])
    scores = (cross_val_score(Regressor("logistic"), X, y) for y in (LABELS, FLAGS))
    assert next(scores) == pytest.approx(next(scores))


def test_labels_that_are_not_two_are_refused():
    other, gap = TABLE.y.mask(X.index == 7, "moved"), TABLE.y.mask(X.index == 7)
    with pytest.raises(InputError, match='has 3: "left", "moved" and "stayed"'):
        Regressor("logistic").fit(X, other)
    with pytest.raises(InputError, match='has only "left"'):
        Regressor("logistic").fit(X, ["left"] * 200)
    with pytest.raises(InputError, match=r"missing value\) in row 7"):
        Regressor("logistic").fit(X, gap)
    with pytest.raises(InputError, match='the label "moved" in row 7'):
        Regressor("logistic").fit(X, LABELS).score(X, other)


@pytest.mark.parametrize(
    ("zeros", "ones"),
    [(["left"], ["stayed"]), (["No"], ["Yes"]), (["a", "a", " A"], ["b", "b", "B "])],
)
def test_the_command_line_says_which_counts_as_one(tmp_path, small_pieces, zeros, ones):
    y = np.where(FLAGS, np.resize(ones, 200), np.resize(zeros, 200))
    pd.concat([X.assign(y=y), X[:1].assign(y="")]).to_csv(path := tmp_path / "t.csv", index=False)
    found = fitted(path, "-t", "y", "--loss", "logistic")
    assert (found["classes"], found["rows_dropped"]) == ([zeros[0], ones[0]], 1)
    assert found["coef"]["x"] == pytest.approx(KNOWN.coef_[0])
    printed = run("fit", path, "-t", "y", "--loss", "logistic").out
    assert printed.startswith(f"P(y = {ones[0]}) = sigmoid(")
    assert f'"{ones[0]}" counts as 1' in printed


def test_the_command_line_points_two_labels_to_logistic_loss(tmp_path):
    TABLE.to_csv(path := tmp_path / "t.csv", index=False)
    assert "pass --loss logistic" in refusal(run("fit", path, "-t", "y"))


def test_an_ordered_target_keeps_its_order_wherever_it_is_kept(tmp_path):
    order = ["stayed", "left"]
    frame = TABLE.astype({"y": pd.CategoricalDtype(order, ordered=True)})
    lazy, query = dd.from_pandas(frame, 3), QUERY.cast({"y": pl.Enum(order)})
    given = [(table, "y") for table in (frame, lazy, query, pa.Table.from_pandas(frame))]
    given += [(X, frame.y), (lazy[["x"]], lazy.y), (query.select("x"), query.select("y"))]
    for arguments in given:
        assert Regressor("logistic").fit(*arguments).coef_ == pytest.approx(-KNOWN.coef_)
    query.collect().write_parquet(path := tmp_path / "t.parquet")
    assert fitted(path, "-t", "y", "--loss", "logistic")["classes"] == order
