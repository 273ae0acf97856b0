import pytest

from anyloss.cli import main


@pytest.mark.parametrize(("rate", "status"), [("0.01", 0), ("1", 1)])
def test_a_trace_gives_the_gradient_and_every_step(tmp_path, capsys, rate, status):
    (tmp_path / "line.csv").write_text("x,y\n1,5\n2,7\n3,9\n4,11\n5,13\n")
    words = ["--target", "y", "--learning-rate", rate, "--max-iter", "3", "--trace"]
    with pytest.raises(SystemExit) as ending:
        main(["fit", str(tmp_path / "line.csv"), *words])
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert ending.value.code == status
    assert "d cost/d intercept = mean(-2*r)" in lines
    first = lines.index("step x intercept cost") + 1
    assert lines[first] == "0 0 0 89"
    assert [float(word) for word in lines[first + 1].split()[1:3]] == [
        62 * float(rate),
        18 * float(rate),
    ]
