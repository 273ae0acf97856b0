import json
import subprocess
import sys
from pathlib import Path

import pytest

from cli.running import refusal, run

FIT = ["fit", "five.csv", "--target", "y"]
COMPARE = ["compare", "five.csv", "--target", "y"]
MINIMIZE = ["minimize", "x^3 - 3x^2 + 7", "--start", "0.5"]
TOO_FAST = ["--optimizer", "gd", "--learning-rate", "0.9"]
SIGNATURES = {".png": b"\x89PNG", ".svg": b"<?xml", ".pdf": b"%PDF", ".gif": b"GIF8"}


@pytest.fixture(autouse=True)
def five_points(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("five.csv").write_text("x,y\n1,2\n2,4\n3,5\n4,4\n5,5\n")


@pytest.mark.parametrize(
    ("command", "pictures"),
    [
        (FIT, "fit.png lines.svg cost.pdf surface.svg contours.svg predictions.svg animation.gif"),
        ([*FIT, "--l2", "cv"], "residuals.svg coefficients.svg penalty_path.svg losses.svg"),
        (COMPARE, "fit.svg coefficients.svg convergence.svg losses.svg"),
        (["minimize", "x^2 + 3y^2", "--start", "1,1"], "path.svg surface.svg animation.gif"),
    ],
)
def test_every_kind_is_written_and_the_output_is_unchanged(command, pictures):
    files = [Path(name) for name in pictures.split()]
    options = [word for file in files for word in ("--plot", f"{file.stem}={file}")]
    status, out, _ = run(*command, "--json", *options)
    assert (status, json.loads(out)) == (0, json.loads(run(*command, "--json")[1]))
    for file in files:
        assert file.read_bytes().startswith(SIGNATURES[file.suffix])


@pytest.mark.parametrize(
    ("command", "status", "title"),
    [
        (FIT, 0, "y against x"),
        ([*FIT, "--line", "1,1"], 0, "cost 0.8"),
        ([*FIT, "--feature", "x", "--feature", "category(x > 2)"], 0, "Actual against predicted"),
        ([*FIT, *TOO_FAST], 1, "The objective by iteration"),
        ([*COMPARE, *TOO_FAST, "--learning-rate", "0.05"], 0, "The objective by iteration"),
        (MINIMIZE, 0, "Minimising x^3"),
        ([*MINIMIZE, *TOO_FAST], 1, "Minimising x^3"),
    ],
)
def test_a_bare_plot_suits_the_run_and_keeps_its_status(command, status, title):
    assert run(*command, "--plot", "picture.svg")[0] == status
    assert title in Path("picture.svg").read_text()


def test_plot_column_chooses_the_axis():
    run(*FIT, "--plot", "cost=cost.svg", "--plot-column", "intercept")
    assert "<!-- intercept -->" in Path("cost.svg").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*FIT, "--plot", "contour=a.png"], 'Did you mean "contours"?'),
        ([*FIT, "--plot", "path=a.png"], "Choose from fit, lines"),
        ([*FIT, "--plot", "a.bmp"], "must end in .png, .svg or .pdf"),
        ([*FIT, "--plot", "fit=a.gif"], "must end in .png, .svg or .pdf"),
        ([*FIT, "--plot", "animation=a.png"], "must end in .gif"),
        ([*FIT, "--plot", "nowhere/a.png"], "no folder nowhere"),
        ([*FIT, "--plot", "a.png", "--plot", "cost=./a.png"], "two outputs"),
        ([*FIT, "--report", "a.html", "--save", "a.html"], "two outputs"),
        ([*FIT, "--report", "five.csv"], "must end in .html"),
        ([*FIT, "--plot", "penalty_path=a.png"], "needs --l1 cv"),
        ([*FIT, "--plot", "surface=a.png", "--no-intercept"], "two unknowns"),
        ([*FIT, "--plot", "a.png", "--plot-column", "z"], 'no column "z"'),
        ([*FIT, "--plot", "residuals=a.png", "--plot-column", "x"], "--plot-column needs"),
        ([*FIT, "--plot", "a.png", "--line", "1"], "2 finite numbers"),
        ([*FIT, "--line", "1,1"], "--line needs"),
        ([*COMPARE, "--plot", "a.gif"], "must end in .png"),
        ([*MINIMIZE, "--plot", "contours=a.png"], "two unknowns"),
        (["losses", "abs(r) / y"], "depends on the actual value"),
        (["losses", "k * r^2"], 'needs a number for "k"'),
        (["losses", "squared", "--loss-data", "k=1"], "none of the losses uses"),
        (["losses", "squared", "--range", "3", "-3"], "the lower first"),
        (["losses", "squared", "--plot", "fit=a.png"], "Choose from losses"),
    ],
)
def test_mistakes_are_refused_before_any_work(monkeypatch, words, message):
    monkeypatch.delattr("anyloss.cli.fit.watched_fit")
    assert message in refusal(run(*words))
    assert [path.name for path in Path().iterdir()] == ["five.csv"]


def test_letters_that_the_font_lacks_make_one_note():
    Path("five.csv").write_text("面积,y\n1,2\n2,4\n3,5\n", encoding="utf-8")
    status, _, err = run(*FIT, "--plot", "a.png")
    assert (status, err.count("lacks some letters")) == (0, 1)


def test_losses_alone_lists_the_formulas():
    status, out, _ = run("losses")
    assert status == 0
    assert ["quantile(q)", "max(q*r, (q - 1)*r)"] in [
        [*map(str.strip, line.split("  ", 1))] for line in out.splitlines()
    ]


def test_losses_tabulates_and_draws_against_the_prediction():
    words = ["squared", "max(k*r, -r)", "--loss-data", "k=3", "--plot", "a.png"]
    status, out, _ = run("losses", *words, "--actual", "100", "--range", "-10000", "10000")
    assert status == 0
    assert out.splitlines()[1].split() == ["-10000", str(10100**2), str(3 * 10100)]
    assert Path("a.png").read_bytes().startswith(SIGNATURES[".png"])


def test_drawing_imports_neither_scikit_learn_nor_pyplot():
    script = (
        "import atexit, sys; from anyloss.cli import main;"
        "atexit.register(lambda: print({'sklearn', 'matplotlib.pyplot'} & set(sys.modules)));"
        "main(sys.argv[1:])"
    )
    words = [*FIT, "--plot", "a.gif", "--plot", "surface=a.png", "--report", "a.html"]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.splitlines()[-1]) == (0, "", "set()")


@pytest.mark.parametrize(
    "command", [FIT, [*COMPARE, "--learning-rate", "1"], ["minimize", "x^2", "--start", "3"]]
)
def test_a_reports_outcome_spells_options_as_they_are_typed(command):
    run(*command, "--optimizer", "normalized", "--learning-rate", "10^t", "--report", "page.html")
    assert "or use --learning-rate auto." in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("option", ["--save", "--plot"])
def test_a_closed_folder_is_refused_before_the_file_is_read(monkeypatch, option):
    Path("five.csv").write_text("")
    monkeypatch.setattr("os.access", lambda path, mode: False)  # root could write anywhere
    assert "its folder is closed" in refusal(run(*FIT, option, "out.svg"))
