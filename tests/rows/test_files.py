import io
import json
import signal
import subprocess
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

import oracles
from anyloss import InputError, Regressor
from anyloss.tables import delimited
from cli.running import COMMAND, fitted, run
from rows.partitioned import FEATURES, OPTIONS, assert_same_fit, sorted_table

TABLE = sorted_table(600)
QUERY = pl.from_pandas(TABLE).lazy()


@pytest.fixture(autouse=True)
def beyond_memory(small_pieces, monkeypatch):
    monkeypatch.setattr("anyloss.tables.text.PIECE", 9000)
    monkeypatch.setattr("anyloss.tables.sources.BATCH_CELLS", 900)
    monkeypatch.setattr("anyloss.rows.query.BATCH_CELLS", 900)
    monkeypatch.setattr("anyloss.problem.geometry.SMALL", 0)


@pytest.fixture
def folder(tmp_path):
    TABLE.to_csv(tmp_path / "whole.csv", index=False)
    TABLE.to_parquet(tmp_path / "whole.parquet")
    (tmp_path / "parts").mkdir()
    TABLE[:100].to_csv(tmp_path / "parts" / "1.csv", index=False)
    TABLE[:0].to_csv(tmp_path / "parts" / "2.csv", index=False)
    TABLE[100:].iloc[:, ::-1].to_parquet(tmp_path / "parts" / "3.parquet")
    return tmp_path


@pytest.mark.parametrize("path", ["whole.csv", "whole.parquet", "parts", "parts/*"])
@pytest.mark.parametrize("loss", ["huber", "max(cost*r, -r)"])
def test_files_on_disk_get_the_fit_and_the_predictions_in_memory(folder, path, loss):
    options = "--target", "y", "--loss", loss, "--weights", "w", "--ignore", "cost"
    found = fitted(folder / path, *options, "--save", folder / "model.json")
    model = Regressor(loss).fit(TABLE[FEATURES], TABLE["y"], TABLE["w"], TABLE)
    assert found["metrics"]["loss"] == pytest.approx(model.history_.objective[-1], rel=1e-9)
    assert found["coef"] == pytest.approx(dict(zip(model.coef_names_, model.coef_, strict=True)))
    written = pd.read_csv(io.StringIO(run("predict", folder / "model.json", folder / path).out))
    np.testing.assert_allclose(written["prediction"], model.predict(TABLE[FEATURES]), atol=1e-6)


def test_summaries_and_cross_validation_work_on_disk(folder):
    words = folder / "whole.csv", "--target", "y", "--ignore", "w", "--ignore", "cost"
    X, y = TABLE[FEATURES], TABLE["y"]
    stderr = fitted(*words, "--summary")["stderr"]
    expected = Regressor().fit(X, y).summary(X, y).stderr
    assert sorted(stderr.values()) == pytest.approx(sorted(expected))
    coef = fitted(*words, "--l1", "cv")["coef"]
    assert list(coef.values()) == pytest.approx(Regressor(l1="cv").fit(X, y).coef_)


def test_text_is_parsed_once_however_many_passes_follow(folder, monkeypatch):
    parsed, original = [], pl.read_csv
    spy = lambda text, **options: parsed.append(len(text)) or original(text, **options)  # noqa: E731
    monkeypatch.setattr(delimited.pl, "read_csv", spy)
    assert fitted(folder / "whole.csv", "--target", "y", "--loss", "huber")["iterations"] > 1
    assert sum(parsed) == pytest.approx((folder / "whole.csv").stat().st_size, abs=100)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_no_file(tmp_path, monkeypatch, number):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    words = [*COMMAND, "fit", "-", "--target", "y", "--save", tmp_path / "model.json"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b"x,y\n" + b"1,2\n" * 500_000)  # returns once most has been read
        process.send_signal(number)
        assert (process.communicate()[1].strip(), process.returncode) == (b"", 128 + number)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_lazy_frame_gets_the_fit_in_memory(options):
    found = Regressor(**options).fit(QUERY.select(FEATURES), QUERY.select("y"), TABLE["w"], QUERY)
    expected = Regressor(**options).fit(TABLE[FEATURES], TABLE["y"], TABLE["w"], TABLE)
    assert_same_fit(found, expected)


def test_a_scanned_file_is_predicted_and_scored(folder):
    query = pl.scan_csv(folder / "whole.csv")
    X, y = query.select(FEATURES), query.select("y")
    model = Regressor("huber", features=[".", "a * city"]).fit(X, y)
    np.testing.assert_allclose(model.predict(X), model.predict(TABLE[FEATURES]))
    assert model.score(X, y) == pytest.approx(model.score(TABLE[FEATURES], TABLE["y"]))
    model.save(folder / "model.json")
    assert json.loads((folder / "model.json").read_text())["target"] == "y"


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (QUERY.select("a"), QUERY.select("y", "w"), "y must have one column"),
        (QUERY.select("a"), TABLE["y"][1:], "lengths differ"),
        (QUERY.select("a"), QUERY.select("y").head(500), "lengths differ|NaN .* in row 500"),
        (QUERY.select("a").head(0), [], "no rows"),
        (QUERY.select(pl.col("a").shift(-3)), TABLE["y"], 'column "a", row 597'),
    ],
)
def test_a_lazy_frame_that_cannot_be_fitted_is_refused(X, y, message):
    with pytest.raises(InputError, match=message):
        Regressor().fit(X, y)


@pytest.mark.parametrize("loss", ["huber", "quantile(0.9)"])
def test_a_memory_map_is_never_copied(tmp_path, loss):
    X, y = oracles.table(400_000, 40)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = Regressor(loss).fit(np.array(mapped), y)
    tracemalloc.start()
    found = Regressor(loss, n_jobs=2).fit(mapped, y)
    found.predict(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 2
    assert_same_fit(found, expected)
