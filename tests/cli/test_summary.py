import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from anyloss import Regressor, metrics
from cli.running import fitted, refusal, run


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, days = rng.normal(size=200), rng.permutation(200) // 4
    dates = (np.datetime64("2024-01-01") + days).astype("datetime64[s]")
    return pd.DataFrame(
        {
            "x": x,
            "day": pd.Series(dates).dt.strftime("%d/%m/%Y"),
            "shop": [f"shop {i}" for i in rng.integers(0, 30, 200)],
            "y": 2 * x + days / 20 + rng.normal(size=200),
        }
    )


@pytest.fixture
def on(tmp_path):
    def words(frame, *features):
        frame.to_csv(tmp_path / "table.csv", index=False)
        return tmp_path / "table.csv", "-t", "y", *(f"--feature={name}" for name in features)

    return words


def test_the_five_points_print_their_errors_and_a_reading(on):
    words = on(pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}))
    expected = {"intercept": 0.93808315, "x": 0.28284271}
    assert fitted(*words, "--summary")["stderr"] == pytest.approx(expected)
    assert "stderr" not in fitted(*words)
    out = run("fit", *words, "--summary").out
    assert "0.28284" in out
    assert "a moderate fit" in out


@pytest.mark.parametrize("numbered", [False, True])
def test_clustered_errors_agree_with_statsmodels_across_pieces(on, frame, small_pieces, numbered):
    groups = pd.factorize(frame.shop)[0]
    known = sm.OLS(frame.y, sm.add_constant(frame.x)).fit(
        cov_type="cluster", cov_kwds={"groups": groups}, use_t=True
    )
    frame = frame.assign(shop=groups + 10**12) if numbered else frame
    found = fitted(*on(frame, "x"), "--groups", "shop", "--alpha", 0.2)
    assert list(found["stderr"].values()) == pytest.approx(known.bse.tolist())
    assert found["conf_int"]["x"] == pytest.approx(known.conf_int(0.2).loc["x"].tolist())


def test_group_numbers_that_rounding_would_merge_are_refused(on, frame):
    words = on(frame.assign(shop=np.arange(200) + 10**17), "x")
    assert "too long" in refusal(run("fit", *words, "--groups", "shop"))


@pytest.mark.parametrize("loss", ["squared", "huber", "quantile(0.9)"])
def test_a_file_in_pieces_gets_the_errors_that_arrays_do(on, frame, small_pieces, loss):
    X, y = frame[["x"]], frame.y
    known = Regressor(loss).fit(X, y).summary(X, y, cov="robust").stderr
    found = fitted(*on(frame, "x"), "--loss", loss, "--cov", "robust")["stderr"]
    assert list(found.values()) == pytest.approx(known, rel=1e-5)


def test_withheld_errors_are_null_with_their_reason(on, frame):
    found = fitted(*on(frame, "x"), "--summary", "--l1", 0.1)
    assert found["stderr"] is None
    assert "penalty" in found["remarks"][0]


def test_an_undefined_metric_prints_its_reason(on, frame):
    words = on(frame.assign(y=1), "x")
    assert "undefined: y is constant" in run("fit", *words).out
    assert fitted(*words)["undefined"]["r2"] == "y is constant"


def test_an_ordered_holdout_is_the_latest_rows_with_ties_together(on, frame):
    late = pd.to_datetime(frame.day, dayfirst=True).rank(method="dense") > 40
    known = Regressor("huber").fit(frame[~late][["x"]], frame.y[~late])
    found = fitted(*on(frame, "x"), "--loss", "huber", "--holdout", 0.205, "--order-by", "day")
    assert (found["rows"], found["holdout"]["rows"]) == (160, 40)
    assert found["coef"] == pytest.approx({"x": known.coef_[0]})
    error = metrics.mae(frame.y[late], known.predict(frame[late][["x"]]))
    assert found["holdout"]["metrics"]["mae"] == pytest.approx(error)


@pytest.mark.parametrize("order", [(), ("--order-by", "day")])
def test_nothing_about_a_held_out_row_reaches_the_fit(on, frame, order):
    options = "--loss", "huber", "--l2", "cv", "--holdout", 0.5, *order
    before = fitted(*on(frame, "x"), *options)
    held_out = 0
    for row in range(6):
        spoiled = frame.copy()
        spoiled.loc[row, ["x", "y"]] = 1e4, -1e6
        after = fitted(*on(spoiled, "x"), *options)
        if after["holdout"]["metrics"]["mae"] > 5000:
            held_out += 1
            assert (after["coef"], after["metrics"]) == (before["coef"], before["metrics"])
    assert held_out


def test_the_order_chooses_a_penalty_on_later_rows(on, frame):
    from sklearn.model_selection import TimeSeriesSplit

    rising = frame.iloc[pd.to_datetime(frame.day, dayfirst=True).argsort()]
    known = Regressor(l2="cv", cv=TimeSeriesSplit(4)).fit(rising[["x"]], rising.y)
    found = fitted(*on(frame, "x"), "--l2", "cv", "--cv", 4, "--order-by", "day")
    assert found["coef"]["x"] == pytest.approx(known.coef_[0])


def test_ordering_by_a_column_has_no_bearing_on_whether_it_is_a_feature(on, frame):
    words = *on(frame.drop(columns="shop")), "--holdout", 0.2, "--order-by", "day"
    assert list(fitted(*words)["coef"]) == ["x", "day"]
    assert list(fitted(*words, "--ignore", "day")["coef"]) == ["x"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--holdout", 20], "between 0 and 1"),
        (["--holdout", 0.001], "leaves none to test on"),
        (["--order-by", "day"], "Add --holdout"),
        (["--holdout", 0.2, "--order-by", "shop"], "must hold numbers or dates"),
        (["--groups", "shp"], 'Did you mean "shop"'),
        (["--loss", "huber", "--cov", "classical"], "need squared loss"),
        (["--alpha", 2], "alpha must lie"),
    ],
)
def test_bad_options_are_refused_by_name(on, frame, options, message):
    assert message in refusal(run("fit", *on(frame, "x"), *options))


def test_weights_are_relative_unless_they_are_counts(tmp_path):
    (path := tmp_path / "five.csv").write_text("x,y,w\n1,2,3\n2,4,3\n3,5,3\n4,4,3\n5,5,3\n")
    options = path, "--target", "y", "--weights", "w"
    relative, counted = fitted(*options, "--summary"), fitted(*options, "--weights-are", "counts")
    assert relative["stderr"]["x"] == pytest.approx(0.28284271)
    assert relative["metrics"]["adjusted_r2"] == pytest.approx(0.46666667)
    assert counted["stderr"]["x"] == pytest.approx(0.28284271 * (3 / 13) ** 0.5)
    assert "--weights" in refusal(run("fit", path, "--target", "y", "--weights-are", "counts"))


def test_an_error_that_cannot_be_trusted_is_null_with_its_reason(tmp_path):
    lines = (f"{x},{x % 7},{'b' if x == 9 else 'a'}" for x in range(60))
    (path := tmp_path / "rare.csv").write_text("x,y,g\n" + "\n".join(lines))
    found = fitted(path, "--target", "y", "--cov", "robust")
    assert found["stderr"]["g=b"] is None
    assert found["stderr"]["x"] > 0
    assert "too few rows" in found["untrusted"]["g=b"]
