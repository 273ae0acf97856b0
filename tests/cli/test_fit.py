import json
import subprocess
import sys

import numpy as np
import pytest

from anyloss import load
from cli.running import fitted, refusal, run, run_process

FIVE = "x,y,w,cost\n1,2,1,1\n2,4,2,1\n3,5,3,9\n4,4,0,1\n5,5,1,9\n"
PLAIN = "--target", "y", "--feature", "x"


@pytest.fixture
def five(tmp_path):
    (tmp_path / "five.csv").write_text(FIVE)
    return tmp_path / "five.csv"


@pytest.fixture
def housing(reference):
    return reference / "housing" / "housing.csv", "--target", "Median_House_Value "


def test_json_holds_the_fit_of_the_five_points(five):
    result = fitted(five, *PLAIN)
    assert (result["rows"], result["rows_dropped"], result["notices"]) == (5, 0, [])
    assert (result["coef"]["x"], result["intercept"]) == pytest.approx((0.6, 2.2))
    assert (result["converged"], result["gap"] <= 1e-10) == (True, True)
    assert result["metrics"] == pytest.approx(
        {"loss": 0.48, "score": 0.6, "share_under": 0.4, "r2": 0.6, "adjusted_r2": 7 / 15}
        | {"mse": 0.48, "rmse": 0.48**0.5, "mae": 0.64}
    )


def test_the_fit_is_printed_as_an_equation_and_an_account(five):
    status, out, err = run("fit", five, *PLAIN)
    assert (status, err) == (0, "")
    assert out.startswith("y = 2.2\n  + 0.6 * x\n")
    assert "5 used, 0 dropped" in out
    assert "Converged" in out


def test_housing_under_squared_loss(housing):
    result = fitted(*housing)
    assert (result["rows"], result["rows_dropped"]) == (20_433, 207)
    assert result["coef"]["median_income"] == pytest.approx(39259.573, rel=1e-7)
    assert "ocean_proximity=INLAND" in result["coef"]
    found = [result["metrics"][name] for name in ("r2", "adjusted_r2", "rmse")]
    assert found == pytest.approx([0.64646383, 0.64625607, 68635.107], rel=1e-7)


def test_housing_under_huber_finds_its_own_threshold(housing, tmp_path):
    result = fitted(*housing, "--loss", "huber", "--save", tmp_path / "model.json")
    assert result["coef"]["median_income"] == pytest.approx(40870, abs=1)
    assert load(tmp_path / "model.json").loss_.startswith("huber(delta=7013")


@pytest.mark.parametrize(
    ("loss", "least"),
    [("absolute", 48478.45347), ("quantile(0.9)", 14097.42454), ("logcosh", 48477.76064)],
)
def test_housing_reaches_the_least_mean_loss(housing, loss, least):
    assert fitted(*housing, "--loss", loss)["metrics"]["loss"] == pytest.approx(least, rel=1e-9)


@pytest.mark.parametrize(
    ("options", "line"),
    [
        (["--weights", "W"], (0.6969697, 2.39393939)),
        (["--l1", "0.4"], (0.5, 2.5)),
        (["--l2", "1"], (0.4, 2.8)),
        (["--no-intercept"], (66 / 55, 0)),
        (["--bounds", "X=,0.5"], (0.5, 2.5)),
        (["--loss", "w * r^2"], (0.6969697, 2.39393939)),
    ],
)
def test_each_option_reaches_the_fit(five, options, line):
    result = fitted(five, *PLAIN, *options)
    assert (result["coef"]["x"], result["intercept"]) == pytest.approx(line)


def test_the_columns_of_the_loss_and_the_weights_are_not_features(five):
    result = fitted(five, "--target", "y", "--loss", "cost * r^2", "--weights", "w")
    line = np.polyfit([1, 2, 3, 4, 5], [2, 4, 5, 4, 5], 1, w=np.sqrt([1, 2, 27, 0, 9]))
    assert [*result["coef"].values(), result["intercept"]] == pytest.approx(line)


def test_an_x_that_counts_from_one_is_not_taken_for_a_row_number(tmp_path):
    (tmp_path / "line.csv").write_text("x,y\n1,5\n2,7\n3,9\n4,11\n5,13\n")
    result = fitted(tmp_path / "line.csv", "--target", "y")
    assert (result["coef"]["x"], result["intercept"]) == pytest.approx((2, 3))


def test_an_undefined_metric_is_null(tmp_path):
    (tmp_path / "flat.csv").write_text("x,y\n1,4\n2,4\n7,4\n")
    assert fitted(tmp_path / "flat.csv", "--target", "y")["metrics"]["r2"] is None


def test_notices_go_to_standard_error_and_into_the_json(tmp_path):
    (tmp_path / "named.csv").write_text("id,x,y\n1,3,2\n2,1,4\n3,4,5\n")
    _, out, err = run("fit", tmp_path / "named.csv", "--target", "y", "--json")
    (notice,) = json.loads(out)["notices"]
    assert '"id"' in notice
    assert err == f"Note: {notice}\n"


def test_a_name_cannot_move_the_terminals_cursor(tmp_path):
    (tmp_path / "odd.csv").write_text("a\x1b[2Jb,y\n3,2\n1,4\n4,5\n")
    assert "* a\\x1b[2Jb\n" in run("fit", tmp_path / "odd.csv", "--target", "y").out


def test_the_users_own_limit_is_success_and_a_failed_fit_is_not(five, tmp_path):
    descent = "fit", five, *PLAIN, "--optimizer", "gd", "--save", tmp_path / "model.json"
    status, _, err = run(*descent, "--learning-rate", "0.1")
    assert (status, "0.0845" in err, (tmp_path / "model.json").exists()) == (1, True, False)
    status, out, _ = run(*descent, "--learning-rate", "0.01", "--max-iter", "5")
    assert (status, "Not converged" in out, (tmp_path / "model.json").exists()) == (0, True, True)


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        (["--optimizer", "gd", "--learning-rate", "0.1", "--trace"], "diverged"),
        (["--loss", "r"], "no minimum"),
    ],
)
def test_a_failed_fit_prints_one_object_that_says_why(five, options, outcome):
    status, out, err = run("fit", five, *PLAIN, *options, "--json")
    result = json.loads(out)
    assert (status, result["converged"], result["outcome"]) == (1, False, outcome)
    assert err.endswith(f"Error: {result['message']}\n")
    assert [result[key] for key in ("coef", "intercept", "metrics", "gap")] == [None] * 4
    assert result.keys() == fitted(five, *PLAIN).keys()


def test_standard_input_is_fitted_without_scikit_learn(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    status, out, imports = run_process("fit", "-", *PLAIN, "--json", input=FIVE)
    assert (status, json.loads(out)["intercept"]) == (0, pytest.approx(2.2))
    assert not {"sklearn", "pandas", "matplotlib", "numba", "rich"} & set(imports.split())


@pytest.mark.parametrize("words", [["--help"], ["fit", "--help"]])
def test_help_does_not_import_numpy(monkeypatch, words):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    status, out, imports = run_process(*words)
    assert (status, out[:6], "numpy" in imports.split()) == (0, "Usage:", False)


def test_progress_shows_on_a_terminal(five):
    pty = pytest.importorskip("pty")
    script = "from anyloss.cli import main, progress; progress.DELAY = 0; main()"
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as screen, open(theirs, "wb") as terminal:
        words = [sys.executable, "-c", script, "fit", five, *PLAIN]
        subprocess.run(words, stdout=subprocess.DEVNULL, stderr=terminal, env={"TERM": "xterm"})
        terminal.write(b"end")
        terminal.flush()
        assert b"Reading: 100%" in screen.read(2**16)


def test_batches_that_run_out_say_how_to_keep_the_fit(five, tmp_path):
    words = "fit", five, *PLAIN, "--batch-size", 2, "--learning-rate", 0.01
    words += "--save", tmp_path / "m.json"
    status, out, err = run(*words)
    assert (status, "Not converged" in out) == (1, False)
    assert err.endswith("To accept this fit as it stands, pass --max-iter 1000.\n")
    assert run(*words, "--max-iter", 1000).out.startswith(out)
    assert load(tmp_path / "m.json").n_iter_ == 1000


def test_advice_names_options_as_they_are_typed(five):
    out = run("fit", five, *PLAIN, "--batch-size", 2, "--max-iter", 3).out
    assert "after 3 epochs" in out
    assert "raise --max-iter, loosen --tol, or leave out --batch-size." in out


def test_folds_that_nothing_would_use_are_refused(five):
    assert "--l1 cv" in refusal(run("fit", five, *PLAIN, "--cv", 3))


def test_a_column_called_intercept_keeps_its_own_standard_error(tmp_path):
    (tmp_path / "t.csv").write_text(FIVE.replace("x,", "intercept,"))
    found = fitted(tmp_path / "t.csv", "-t", "y", "--feature", "intercept", "--summary")
    assert found["stderr"] == pytest.approx({"(intercept)": 0.93808315, "intercept": 0.28284271})


def test_under_a_link_the_equation_does_not_claim_to_give_the_target(five):
    assert run("fit", five, *PLAIN).out.startswith("y = ")
    assert run("fit", five, *PLAIN, "--loss", "exp(p) - y*p").out.startswith("p = ")
