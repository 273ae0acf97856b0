import json

import pytest

from anyloss.cli import main
from cli.running import run

CUBIC = ["x^3 - 3x^2 + 7", "--start", "0.5", "--optimizer", "gd"]
WORKED = [*CUBIC, "--learning-rate", "0.05", "--xtol", "0.001"]


@pytest.fixture
def minimize(capsys):
    def run(*words):
        with pytest.raises(SystemExit) as ending:
            main(["minimize", *words])
        return ending.value.code, *capsys.readouterr()

    return run


def test_the_worked_example_counts_steps_and_points(minimize):
    status, out, err = minimize(*WORKED)
    assert (status, err) == (0, "")
    assert "x = 1.9980265135950486" in out
    assert "24 steps (25 points)" in out


def test_json_stays_one_object_beside_a_trace(minimize):
    _, out, err = minimize(*WORKED, "--json", "--trace")
    result = json.loads(out)
    assert (result["nit"], result["success"], result["path"][0]) == (24, True, [0.5])
    assert result["x"] == result["path"][-1]
    assert "df/dx = 3*x^2 - 6*x" in err
    assert "0.6125" in err


def test_a_formula_may_begin_with_a_minus(minimize):
    _, out, _ = minimize("-x^2 + x^4/2 + cosh(y)", "--start", "x=-2,y=1", "--json")
    assert json.loads(out)["x"] == pytest.approx([-1, 0])


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ([*CUBIC, "--learning-rate", "0.35"], 1, "below 0.333"),
        ([*CUBIC, "--learning-rate", "0.001", "--max-iter", "5"], 0, "Not converged"),
        (["x^2 - y^2", "--start", "1,0"], 1, "saddle"),
        (["x^2 + y^2", "--start", "1"], 2, "one value for each"),
        (["x^2", "--start", "x=1,x=2"], 2, "each name once"),
    ],
)
def test_the_exit_status_tells_failure_from_bad_input(minimize, words, status, said):
    code, out, err = minimize(*words)
    assert code == status
    assert said in (err if status else out)


def test_a_loss_may_begin_with_a_minus_and_so_may_a_value(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, _ = run("losses", "-r", "-log(cosh(r))", "--range", -3, -1, "--plot", "-a.svg")
    assert status == 0
    assert out.splitlines()[1].split()[:2] == ["-3", "3"]
    assert [path.name for path in tmp_path.iterdir()] == ["-a.svg"]
