import json

import polars as pl
import pytest

from anyloss.tables.conversion import read_values
from anyloss.tables.scan import Scan
from anyloss.tables.sources import Source
from tables.reading import read

FILES = [
    *("auto-mpg-bom.csv", "auto-mpg.data", "divorce.csv", "energy-cr.csv", "energy.xlsx"),
    *("energy-decimal-comma.csv", "gistemp.csv", "nfl-fandom.csv", "pulitzer-circulation.csv"),
    *("seoul-bike-cp1252.csv", "special-elections.csv", "winequality-red.csv"),
]


@pytest.mark.parametrize("file", FILES)
def test_a_real_file_is_read_as_its_description_says(reference, file):
    expected = json.loads((reference / "files" / "expected.json").read_text("utf-8"))[file]
    path = reference / "files" / file
    scan = Scan(Source([str(path)]), [], lambda layout: layout.names)
    names = [name for name in scan.wanted if scan.surveys[name].kind()]
    if expected["has_header"]:
        assert list(scan.layout.header[: len(names)]) == expected["columns"]
    theirs = dict(zip(names, expected["columns"], strict=True))
    numeric = [name for name in names if scan.surveys[name].kind() == "number"]
    assert [theirs[name] for name in numeric] == expected["numeric"]

    frame = pl.concat([batch.frame for batch in scan.batches], how="vertical_relaxed")
    assert frame.height == expected["rows"]
    values = {theirs[n]: read_values(frame[n], scan.meaning(n, "number"))[0] for n in numeric}
    gaps = {name: int((column != column).sum()) for name, column in values.items()}
    assert {name: count for name, count in gaps.items() if count} == expected["missing_by_column"]
    target = values[expected["target"]]
    assert target[target == target].sum() == pytest.approx(expected["target_sum"], rel=1e-12)

    table, _ = read(path, expected["target"] if expected["has_header"] else "column1")
    assert table.used + table.dropped == expected["rows"]


def test_housing_drops_its_incomplete_rows_and_expands_its_text_column(reference):
    table, columns = read(reference / "housing" / "housing.csv", "median_house_value")
    assert (table.used, table.dropped, table.gaps) == (20433, 207, {"total_bedrooms": 207})
    assert "ocean_proximity=INLAND" in columns
    assert "ocean_proximity=<1H OCEAN" not in columns
