import copy
import gzip
import io
import json
import os
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import polars as pl
import pytest

from cli.running import fitted, refusal, run, run_process

TABLE = b"x,city,y\n" + b"".join(b"%d,c%d,%d\n" % (i * 7 % 11, i % 3, i * i) for i in range(300))
FIT = "fit", "table.csv", "--target", "y"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("table.csv").write_bytes(TABLE)
    fitted(*FIT[1:], "--feature", ".", "--feature", "x^2", "--save", "model.json")
    before = Path("model.json").read_bytes()
    yield
    assert Path("model.json").read_bytes() == before
    assert set(os.listdir()) <= {"table.csv", "model.json", "other.json"}


def saved_as(method):
    file = io.BytesIO()
    getattr(pl.read_csv(TABLE), method)(file)
    return file.getvalue()


BAD_FILES = {
    "empty": (b"", "is empty"),
    "header only": (b"x,y\n", "no rows of data"),
    "binary": (bytes(range(256)) * 9, "binary"),
    "half a gzip": (gzip.compress(TABLE)[:400], "cut short"),
    "half a parquet": (saved_as("write_parquet")[:900], "cut short"),
    "half a workbook": (saved_as("write_excel")[:3000], "cut short"),
    "half a row": (TABLE + b"4,c", "Row 302 has 2 cells"),
    "long row": (TABLE + b"4,c1,5,6\n", "Row 302 has 4 cells"),
    "stray word": (TABLE + b"12o,c1,5\n", 'text in row 302 ("12o")'),
    "text target": (b"x,y\n1,low\n2,high\n3,low\n", "must hold numbers"),
    "no such target": (b"x,yy\n1,2\n3,4\n", 'Did you mean "yy"'),
    "two targets": (b"x,y,y\n1,2,3\n3,4,5\n", '2 columns are named "y"'),
    "no complete row": (b"a,b,y\n1,,2\n,2,3\n", "No row is complete"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_is_refused_and_the_old_model_is_left_whole(kind):
    content, cause = BAD_FILES[kind]
    Path("table.csv").write_bytes(content)
    assert cause in refusal(run(*FIT, "--save", "model.json"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--loss", "hubr"], 'Did you mean "huber"'),
        (["--loss", "margin * r^2"], 'The loss uses "margin"'),
        (["--loss", "__import__('os').getcwd()"], "cannot contain"),
        (["--feature", "y + x"], "cannot also be in a feature"),
        (["--weights", "city"], "must hold numbers"),
        (["--l1", "some"], "--l1 takes numbers"),
        (["--bounds", "0"], "LOW,HIGH"),
        (["--sheet", "1"], "is for Excel"),
        (["--save", "table.csv"], "would overwrite an input"),
        (["--save", "nowhere/model.json"], "no folder nowhere"),
        (["tabel.csv"], 'Did you mean "table.csv"'),
    ],
)
def test_a_bad_option_is_refused_by_name(words, cause):
    assert cause in refusal(run(*FIT, *words))


def test_a_column_named_like_a_constant_of_the_loss_is_refused():
    Path("table.csv").write_bytes(TABLE.replace(b"x", b"e"))
    assert '"e" is the constant' in refusal(run(*FIT, "--loss", "e * r^2"))


@pytest.mark.parametrize("option", ["--loss", "--feature"])
@pytest.mark.parametrize(
    "formula",
    ["{} + 9^9^9^9", "1e999 * {}", "{} + " * 9000 + "1", "abs(" * 99 + "{}" + ")" * 99],
    ids=["tower", "constant", "length", "nesting"],
)
def test_a_formula_past_a_limit_is_refused(option, formula):
    formula = formula.replace("{}", "r" if option == "--loss" else "x")
    assert "limit" in refusal(run(*FIT, option, formula))


def test_a_workbook_that_unpacks_past_the_limit_is_refused_unopened(monkeypatch):
    monkeypatch.setattr("anyloss.tables.xlsx.MAX_UNPACKED", 2**24)
    with zipfile.ZipFile("table.csv", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/worksheets/sheet1.xml", b" " * 2**25)
    tracemalloc.start()
    line = refusal(run(*FIT))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ("unpacks to 32 MB" in line, peak < 2**22) == (True, True)


def test_a_table_that_expands_past_the_limit_is_refused():
    feature = "category(y2) * category(y2 + 1) * category(y2 + 2)"
    Path("table.csv").write_bytes(b"y2,y\n" + b"".join(b"%d,1\n" % i for i in range(999)))
    assert "past the limit" in refusal(run(*FIT, "--feature", feature))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: "", "not JSON"),
        (lambda text: text[:200], "not JSON"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: '{"a": 1}', "not a model"),
        (lambda text: text.replace('"version": 2', '"version": 99'), "newer anyloss"),
        (lambda text: text.replace("x^2", "open(x)"), "damaged"),
        (lambda text: text.replace("x^2", "x.real"), "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(change, cause):
    Path("other.json").write_text(change(Path("model.json").read_text()))
    assert cause in refusal(run("predict", "other.json", "table.csv", "--output", "out.csv"))


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("wrong", [None, "x", -1, [[]], {}], ids=repr)
def test_no_wrong_value_anywhere_in_a_model_ends_in_a_traceback(wrong):
    saved = json.loads(Path("model.json").read_text())
    Path("table.csv").write_bytes(b"x,city\n1,c1\n")
    for *parents, key in (path for path in places(saved) if path[0] != "options"):
        holder = damaged = copy.deepcopy(saved)
        for parent in parents:
            holder = holder[parent]
        holder[key] = wrong
        Path("other.json").write_text(json.dumps(damaged))
        ending = run("predict", "other.json", "table.csv")
        assert ending.out.startswith("x,city,prediction") or refusal(ending)


@pytest.mark.parametrize(
    "words",
    [(*FIT, "--save", "model.json"), ("predict", "model.json", "table.csv", "-o", "out.parquet")],
    ids=["fit", "predict"],
)
def test_a_disk_that_fills_leaves_no_partial_file(words):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        ending = run(*words)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert f"{words[-1]}: File too large" in refusal(ending)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_under_standard_output_is_one_line():
    with open("/dev/full", "wb") as full:
        ending = run_process("predict", "model.json", "table.csv", stdout=full)
    assert "No space left" in refusal(ending)


@pytest.mark.parametrize("words", [FIT, ("predict", "model.json", "table.csv")], ids=lambda w: w[0])
def test_a_closed_pipe_ends_the_command_quietly(words):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        status, _, err = run_process(*words, stdout=pipe)
    assert (status, [line for line in err.splitlines() if line[:5] != "Note:"]) == (0, [])


@pytest.mark.parametrize(
    "words",
    [
        FIT,
        ("predict", "model.json", "table.csv"),
        ("compare", *FIT[1:], "--loss", "squared", "--loss", "huber"),
        ("minimize", "(x - 1)^2", "--start", "0"),
        ("losses",),
        ("--help",),
        ("--version",),
    ],
    ids=lambda words: words[0],
)
def test_a_closed_standard_output_is_quiet(words):
    status, _, err = run_process(*words, preexec_fn=lambda: os.close(1))
    assert (status, [line for line in err.splitlines() if line[:5] != "Note:"]) == (0, [])


def test_with_standard_error_closed_a_refusal_stays_out_of_the_results():
    assert run_process(*FIT, "--loss", "hubr", preexec_fn=lambda: os.close(2))[:2] == (2, "")


def test_a_closed_standard_input_is_an_empty_table():
    assert "empty" in refusal(run_process("fit", "-", "-t", "y", preexec_fn=lambda: os.close(0)))


@pytest.mark.parametrize("module", ["signal", "typer", "anyloss.cli.fit", "numpy", "polars"])
def test_ctrl_c_during_any_import_is_quiet(module):
    script = (
        "import os, sys\n"
        "def press(event, details):\n"
        f"    if event == 'import' and details[0] == {module!r}: os.kill(os.getpid(), 2)\n"
        "sys.addaudithook(press)\n"
        "from anyloss.cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", script, *FIT], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ((*FIT, "--loss", "huber", "--loss=absolute"), "anyloss compare"),
        ((*FIT, "--l2", "1", "--l2", "2"), "anyloss compare"),
        ((*FIT, "-t", "x"), "Give it once"),
        ((*FIT, "--standardize", "--no-standardize"), "Give it once"),
        (("compare", *FIT[1:], "--cv", "3", "--cv", "4"), "Give it once"),
        (("predict", "model.json", "table.csv", "-o", "a.csv", "-o", "b.csv"), "Give it once"),
        (("minimize", "x^2", "--optimizer", "gd", "--optimizer", "adam"), "Give it once"),
    ],
)
def test_an_option_with_one_value_is_refused_when_given_twice(words, advice):
    line = refusal(run(*words))
    assert ("is given 2 times" in line, advice in line) == (True, True)


def test_a_mistyped_loss_is_refused_without_reading_to_the_end(small_pieces):
    Path("table.csv").write_bytes(TABLE + TABLE[9:] * 200 + b"ragged\n")
    assert refusal(run(*FIT, "--loss", "hubr")).startswith('Error: Unknown loss "hubr"')
