"""Files -> the same rows with a prediction for each."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from anyloss.columns import Column, Labels, Names, listed, loose, missing
from anyloss.spill import Spill
from anyloss.tables.bookkeeping import drop_totals
from anyloss.tables.choosing import check_unique
from anyloss.tables.conversion import read_columns
from anyloss.tables.layout import Layout
from anyloss.tables.scan import Scan
from anyloss.tables.sources import Source
from anyloss.terms.encoding import Codes, Encoding

_LAST = " prediction"  # no column of a file has a name that starts with a space


@dataclass(frozen=True)
class Predicted:
    """Every row of the input as it was written, and its prediction, NaN if it has none."""

    header: list[str]
    cells: Spill[pl.DataFrame]
    predictions: Spill[np.ndarray]
    notices: list[str]

    def frames(self) -> Iterator[pl.DataFrame]:
        for frame, predictions in zip(self.cells, self.predictions, strict=True):
            yield frame.with_columns(pl.Series(_LAST, predictions, nan_to_null=True))


def predict_table(
    source: Source, encoding: Encoding, predict: Callable[[Any], np.ndarray]
) -> Predicted:
    """Read and predict every row first, so that a bad cell stops the run before any is written."""
    found: dict[str, str] = {}

    def choose(layout: Layout) -> list[str]:
        names = Names(layout.names)
        found.update({name: names.find(name) for name in encoding.inputs})
        check_unique(layout, found.values())
        return list(dict.fromkeys(found.values()))

    cells: Spill[pl.DataFrame] = Spill()
    with_totals: set[int] = set()  # the batches that have lost their last row

    def pass_over_totals(scan: Scan) -> None:
        if totals := drop_totals(scan, unlabelled=False):
            with_totals.add(len(scan.batches) - 1)
            scan.notices.append(f"The column totals in {totals} got no prediction.")

    scan = Scan(source, encoding.inputs, choose, pass_over_totals, cells, encoding.meanings)
    meanings = {found[n]: scan.meaning(found[n], m.kind) for n, m in encoding.meanings.items()}
    levels = {found[name]: set(encoding.levels.get(name, ())) for name in encoding.inputs}
    predictions: Spill[np.ndarray] = Spill()
    account = _Account(encoding)
    for at, batch in enumerate(scan.batches.drain()):
        read = read_columns(batch, meanings, levels, lambda name: "Fix the cell, or empty it.")
        columns = {name: read[found[name]] for name in encoding.inputs}
        with np.errstate(all="ignore"):
            labels = encoding.labels(columns)
            codes = encoding.codes(labels)
            matrix = encoding.matrix(columns, codes, len(batch.origin))
            values = predict(encoding.with_offset(matrix, columns))
        values = account.blanked(values, columns, labels, codes)
        if at in with_totals:
            values = np.append(values, np.nan)
        predictions.append(values, values.nbytes)
    header, renamed = _header(scan.layout)
    return Predicted(header, cells, predictions, scan.notices + renamed + account.notices())


class _Account:
    """Counts the rows that get no prediction, by cause."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._rows = self._blank = 0
        self._is_fillable = False
        self._causes: Counter[str] = Counter()
        self._unseen: dict[str, dict[str, None]] = {}

    def blanked(
        self,
        values: np.ndarray,
        columns: dict[str, Column],
        labels: dict[str, Labels],
        codes: Codes,
    ) -> np.ndarray:
        blank = np.zeros(len(values), bool)
        for name in filter(self._encoding.required.__contains__, columns):
            gap = missing(columns[name])
            self._causes[f'a missing "{name}"'] += int(gap.sum())
            blank |= gap
        undefined = ~np.isfinite(values)
        for name, code in codes.items():
            unseen = (code < 0) & ~missing(labels[name])
            if unseen.any():
                self._causes[f'an unseen level of "{name}"'] += int(unseen.sum())
                examples = self._unseen.setdefault(name, {})
                texts = list(labels[name][unseen].counts())
                examples.update(dict.fromkeys(texts[: 3 - len(examples)]))
            blank |= unseen
            undefined |= code < 0
        if not self._encoding.filling:
            lost = [missing(columns[name]) for name in self._encoding.offset_inputs]
            self._is_fillable |= bool((blank & ~np.any(lost, axis=0)).any())
        self._causes["a feature that has no finite value"] += int((undefined & ~blank).sum())
        blank |= undefined
        self._rows += len(values)
        self._blank += int(blank.sum())
        return np.where(blank, np.nan, values)

    def notices(self) -> list[str]:
        if not self._blank:
            return []
        causes = ", ".join(f"{n:,} with {cause}" for cause, n in (+self._causes).most_common(8))
        advice = (
            " A model fitted with --missing fill would predict them." if self._is_fillable else ""
        )
        return [
            f"{self._blank:,} of {self._rows:,} rows got no prediction: {causes}.{advice}",
            *(
                f'The model has not seen "{label}" be {listed(list(examples), "or")}.'
                for label, examples in self._unseen.items()
            ),
        ]


def _header(layout: Layout) -> tuple[list[str], list[str]]:
    """The output's header, with a notice if an earlier prediction had to give up its name."""
    header = list(layout.header or layout.names)
    notices = []
    for at, heading in enumerate(header):
        if loose(heading) == "prediction":
            while loose(header[at]) in map(loose, ["prediction", *header[:at], *header[at + 1 :]]):
                header[at] = f"previous_{header[at].strip()}"
            notices.append(f'The input\'s own "{heading}" is written as "{header[at]}".')
    return [*header, "prediction"], notices
