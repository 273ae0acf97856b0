import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from anyloss import InputError, Regressor, load
from cli.running import refusal, run

FEATURES = ["when", "hour(when)", "weekday(when)"]
INSTANTS = pd.date_range("2024-03-01", periods=24 * 21, freq="h", tz="UTC")  # clocks change
INDIA = dt.timezone(dt.timedelta(minutes=330))


def table(zone):
    frame = pd.DataFrame({"when": INSTANTS.tz_convert(zone)})
    return frame, np.sin(frame["when"].dt.hour) + frame["when"].dt.day_of_week


def predicted(path, model):
    status, out, err = run("predict", model, path)
    assert status == 0, err
    return [float(line.rpartition(",")[2]) for line in out.splitlines()[1:]]


KINDS = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "arrow-backed": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "dict": lambda frame: {"when": list(frame["when"])},
    "text": lambda frame: frame.astype(str),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York", "UTC", INDIA])
def test_the_same_instants_get_the_same_predictions(zone, kind, tmp_path):
    X, y = table(zone)
    Regressor(features=FEATURES).fit(X, y).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    for other in "UTC", "Asia/Tokyo", "Europe/Oslo":
        assert_allclose(model.predict(KINDS[kind](table(other)[0])), y, atol=1e-7)
    assert_allclose(model.predict(X["when"].dt.tz_localize(None)), y, atol=1e-7)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "text"])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", INDIA])
def test_hours_are_those_of_the_fitted_clock(kind, zone):
    if (kind, zone) == ("polars", INDIA):
        pytest.skip("Polars has no such zone")
    X, y = table(zone)
    model = Regressor(features=FEATURES).fit(KINDS[kind](X), y)
    assert_allclose(model.predict(table("UTC")[0]), y, atol=1e-7)


def test_a_zone_from_dateutil_is_known_by_its_name():
    X, y = table("Asia/Tokyo")
    model = Regressor(features=FEATURES).fit(X["when"].dt.tz_convert("dateutil/Asia/Tokyo"), y)
    assert_allclose(model.predict(X["when"].dt.tz_localize(None)), y, atol=1e-7)


@pytest.mark.parametrize("fitted_on", ["parquet", "csv"])
def test_files_in_any_zone_agree_with_frames(fitted_on, tmp_path):
    X, y = table("Asia/Tokyo")
    y = y if fitted_on == "parquet" else table("UTC")[1]  # text with offsets counts in UTC
    path, model = tmp_path / f"fit.{fitted_on}", tmp_path / "model.json"
    getattr(X.assign(y=y), f"to_{fitted_on}")(path, index=False)
    options = [word for feature in FEATURES for word in ("--feature", feature)]
    assert run("fit", path, "--target", "y", "--save", model, *options).status == 0
    for zone in "UTC", "Asia/Tokyo", "America/New_York":
        rows = table(zone)[0]
        rows.to_csv(tmp_path / "new.csv", index=False)
        rows.to_parquet(tmp_path / "new.parquet")
        assert_allclose(predicted(tmp_path / "new.csv", model), y, atol=1e-7)
        assert_allclose(predicted(tmp_path / "new.parquet", model), y, atol=1e-7)
        assert_allclose(load(model).predict(rows), y, atol=1e-7)


def test_times_with_a_zone_are_refused_by_a_model_of_times_with_none(tmp_path):
    X, y = table("UTC")
    model = Regressor(features=FEATURES).fit(X["when"].dt.tz_localize(None), y)
    assert_allclose(model.predict(X), y, atol=1e-7)
    assert_allclose(model.predict(X.astype(str)), y, atol=1e-7)
    for kind in KINDS.values():
        with pytest.raises(InputError, match="have a time zone"):
            model.predict(kind(table("Asia/Tokyo")[0]))
    model.save(tmp_path / "model.json")
    table("Asia/Tokyo")[0].to_csv(tmp_path / "new.csv", index=False)
    assert "time zone" in refusal(run("predict", tmp_path / "model.json", tmp_path / "new.csv"))


HOURS = np.array([1, 6, 12, 30, 48])
SPANS = [dt.timedelta(hours=int(hours)) for hours in HOURS]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"t": SPANS}),
        pd.DataFrame({"t": pd.Series(SPANS, dtype=object)}),
        pd.DataFrame({"t": pd.Series(SPANS, dtype=pd.ArrowDtype(pa.duration("s")))}),
        pa.table({"t": SPANS}),
        pl.DataFrame({"t": SPANS}),
        {"t": SPANS},
        [[span] for span in SPANS],
        np.array([[np.timedelta64(hours, "h")] for hours in HOURS], object),
        HOURS.astype("timedelta64[h]")[:, None],
    ],
)
def test_durations_are_days(X):
    assert Regressor().fit(X, HOURS).coef_ == pytest.approx([24])


def test_a_model_that_knows_durations_as_levels_still_finds_them():
    """As one of format 1 does, if they came as objects."""
    model = Regressor().fit(pd.DataFrame({"t": list(map(str, SPANS))}), HOURS)
    assert_allclose(model.predict(pd.DataFrame({"t": pd.Series(SPANS, dtype=object)})), HOURS)


def test_a_time_of_day_is_the_share_of_a_day():
    X = pd.DataFrame({"t": [dt.time(hour) for hour in HOURS[:3]]})
    assert Regressor().fit(X, HOURS[:3]).coef_ == pytest.approx([24])
