import json
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anyloss import InputError, Regressor, load
from anyloss.model import VERSION
from oracles import table


def fitted(**options):
    X, y = table(60, 2)
    frame = pd.DataFrame({"a": X[:, 0], "unused": 0, "b": X[:, 1], "city": list("xyz") * 20})
    return Regressor(features=["a", "b^2", "city"], **options).fit(frame, y), frame, y


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "huber"},
        {"loss": lambda r: np.where(r > 0, 3 * r, -r), "l1": "cv", "cv": 3},
        {"l2": np.array([0.1, 0, 1, 2, 3]), "bounds": (-1, np.inf), "fit_intercept": False},
    ],
)
def test_a_saved_model_opens_whole(tmp_path, options):
    model, X, y = fitted(**options)
    model.save(tmp_path / "model.json")
    opened = load(tmp_path / "model.json")
    assert opened.predict(X).tolist() == model.predict(X).tolist()
    assert opened.score(X, y) == model.score(X, y)
    for name in "loss_", "gap_", "n_iter_", "converged_", "l1_", "l2_", "feature_names_in_":
        assert np.array_equal(getattr(opened, name), getattr(model, name))
    if model.path_:
        assert opened.path_.scores.tolist() == model.path_.scores.tolist()
    assert opened.fit(X, y).coef_.tolist() == model.coef_.tolist()


def test_a_model_of_format_1_opens():
    """The file was written by the first release, and must never be regenerated."""
    model = load(os.path.join(os.path.dirname(__file__), "models", "format_1.json"))
    rows = pd.DataFrame({"x": [3.0, 1.0], "city": ["b", "a"]})
    assert model.predict(rows) == pytest.approx([2 * 9 + 5 + 1, 2 + 1])
    assert model.loss_ == "huber(delta=2)"


def test_a_model_of_format_1_with_no_intercept_predicts_as_it_did():
    """Its first level has no column, and its times are read off their own clocks."""
    model = load(os.path.join(os.path.dirname(__file__), "models", "format_1_no_intercept.json"))
    for zone in "Asia/Tokyo", "UTC":
        when = pd.date_range("2025-03-01 01:00", periods=3, freq="h", tz=zone)
        rows = pd.DataFrame({"city": list("abc"), "when": when})
        assert model.predict(rows) == pytest.approx([2, 14, 26])


def test_a_failed_save_leaves_the_old_model(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    fitted()[0].save(path := tmp_path / "model.json")
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        fitted(loss="huber")[0].save(path)
    assert path.read_bytes() == before
    assert os.listdir(tmp_path) == ["model.json"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.json"
    fitted(loss="huber", l2="cv")[0].save(path)
    return path, path.read_text()


@given(st.data(), st.sampled_from([None, True, -1, 1e999, "", "__import__('os')", [], [[]], {}]))
def test_a_damaged_model_is_refused_or_still_predicts(saved, data, damage):
    path, text = saved
    holder = whole = json.loads(text)
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else [0]))
        if not (isinstance(holder[key], dict | list) and holder[key] and data.draw(st.booleans())):
            break
        holder = holder[key]
    holder[key] = damage
    path.write_text(json.dumps(whole))
    try:
        predictions = load(path).predict(fitted()[1])
    except InputError:
        return
    assert np.isfinite(predictions).all()


def test_a_newer_format_asks_for_an_upgrade(saved):
    path, text = saved
    path.write_text(text.replace(f'"version": {VERSION}', f'"version": {VERSION + 1}'))
    with pytest.raises(InputError, match="newer anyloss"):
        load(path)
