import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of public data with known answers, which is kept outside the project."""
    default = Path(__file__).resolve().parents[2] / "shared" / "reference"
    folder = Path(os.environ.get("ANYLOSS_REFERENCE", default))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no reference data in {folder}")
    return folder


@pytest.fixture
def small_pieces(monkeypatch):
    """Make a few kilobytes take the road of a file beyond memory."""
    monkeypatch.setattr("anyloss.tables.text.FIRST_PIECE", 200)
    monkeypatch.setattr("anyloss.tables.text.PIECE", 700)
    monkeypatch.setattr("anyloss.tables.sources.BATCH_CELLS", 200)
    monkeypatch.setattr("anyloss.spill.MEMORY", 500)
