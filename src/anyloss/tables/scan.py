"""The one pass over a table's files: parse, survey, and keep the columns that are wanted."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import cast

import numpy as np
import polars as pl

from anyloss import zones
from anyloss.columns import DateOrder, Form, Kind, Meaning, Names, quoted
from anyloss.errors import InputError
from anyloss.spill import Spill
from anyloss.tables import cells, gaps
from anyloss.tables.batches import Batch, Origin
from anyloss.tables.layout import Layout
from anyloss.tables.sources import Source, opened
from anyloss.tables.survey import Survey, favoured, take_in


class Scan:
    """A table that has been read. Its `batches` hold numbers where that much is certain, and text
    where the meaning depends on the rest of the file.

    `expected` are names that help to find the header, and `choose` picks the wanted columns from
    it. `finish` is called at the end of each file, whose batches are then those from `first_batch`
    on. Given `written`, every cell is also kept there as it stands, and so are empty rows. `known`
    are the meanings that a model has for its columns.
    """

    layout: Layout
    last_row: tuple[object, ...]

    def __init__(
        self,
        source: Source,
        expected: Collection[str],
        choose: Callable[[Layout], list[str]],
        finish: Callable[["Scan"], None] = lambda scan: None,
        written: Spill[pl.DataFrame] | None = None,
        known: Mapping[str, Meaning] | None = None,
    ) -> None:
        self.source = source
        self._expected, self._choose = expected, choose
        self._known = known or {}
        self._before: dict[str, Meaning] = {}  # the same, under the names that this table uses
        self.batches: Spill[Batch] = Spill()
        self.surveys: dict[str, Survey] = defaultdict(Survey)
        self.notices: list[str] = []
        self.wanted: list[str] = []
        self.separator: str | None = None
        self._numeric: dict[str, str] = {}  # the decimal mark of columns that are surely numbers
        self._parsed_by_reader: set[str] = set()
        self._keeps_text = written is not None
        self._usual: dict[tuple[str, str], str | None] = {}  # the whole file's conventions
        files = source.files()
        for done, file in enumerate(files):
            self.first_batch = len(self.batches)
            for batch, share in self._rows(file, is_first=not done, is_only=len(files) == 1):
                if written is not None:
                    written.append(batch.frame, batch.size)
                batch = Batch(self._parsed(batch.frame[self.wanted]), batch.origin)
                self.batches.append(batch, batch.size)
                if source.watch:
                    source.watch((done + share) / len(files))
            if len(self.batches) > self.first_batch:
                finish(self)
        if not len(self.batches):
            raise InputError(f"{_shown(files[0])}: The file has no rows of data.")

    def meaning(self, name: str, kind: Kind) -> Meaning:
        """The conventions of a column: the user's, its own, its file's, or those known before."""
        survey, known, na = self.surveys[name], self._before.get(name), self._na(name)
        if kind == "date":
            order = self._convention(name, ("dmy", "mdy"), self.source.date_order)
            order = order or (known.date_order if known else None)
            if not order and survey.sorts["3/4"]:
                raise InputError(
                    f'In column "{name}", {quoted(survey.examples["3/4"])} could have the day or '
                    "the month first. Pass --date-order dmy or --date-order mdy."
                )
            return Meaning(kind, None, cast(DateOrder | None, order), na, self._zone(name))
        if kind != "number":
            return Meaning(kind, na=na)
        decimal = self.decimal(name) or (known.decimal if known else None)
        doubts = ["1,234", "1.234"] if self.separator == ";" else ["1,234"]
        example = next((survey.examples[sort] for sort in doubts if survey.sorts[sort]), None)
        if not decimal and example:
            doubt = f'In column "{name}", {quoted(example)} could have thousands or decimals.'
            if self.separator != ",":
                raise InputError(f'{doubt} Name the decimal mark: --decimal "." or --decimal ",".')
            self.notices.append(f'{doubt} Read as thousands; otherwise pass --decimal ",".')
            decimal = "."
        return Meaning(kind, decimal, na=na, form=self._form(name))

    def decimal(self, name: str) -> str | None:
        return self._convention(name, (".", ","), self.source.decimal)

    def _zone(self, name: str) -> str | None:
        survey, known = self.surveys[name], self._before.get(name)
        if known is None:
            return survey.zone or (zones.UTC if survey.sorts["Z"] else None)
        zones.check_match(name, "an offset" if survey.sorts["+09"] else survey.zone, known.zone)
        return known.zone

    def _form(self, name: str) -> Form | None:
        known = self._before.get(name)
        form: Form | None = "typed" if self.separator is None else None
        if self.surveys[name].sorts["%"]:
            form = "percent"
        if known and form and known.form not in (None, form):
            where = "here but not in the fit" if form == "percent" else "in the fit but not here"
            raise InputError(
                f'Column "{name}" has % signs {where}. In text 24% is 24, and a workbook stores it '
                "as 0.24. Fit and predict on the same kind of file."
            )
        return form

    def _na(self, name: str) -> tuple[str, ...]:
        remembered = self._before[name].na if name in self._before else ()
        return tuple(dict.fromkeys([*remembered, *self.source.na]))

    def _convention(self, name: str, options: tuple[str, str], given: str | None) -> str | None:
        if found := given or favoured([self.surveys[name]], options):
            return found
        if options not in self._usual:
            self._usual[options] = favoured(self.surveys.values(), options)
        return self._usual[options]

    def _rows(self, file: str, is_first: bool, is_only: bool) -> Iterator[tuple[Batch, float]]:
        """Each batch of a file, with the share of it that has then been read."""
        remembered = (code for meaning in self._known.values() for code in meaning.na)
        spellings = gaps.spellings({*self.source.na, *remembered})
        try:
            with opened(file, self.source.sheet, self._expected, spellings) as (part, share_read):
                theirs = Names(part.layout.names)
                if is_first:
                    self.layout, self.separator = part.layout, part.separator
                    self.notices += part.layout.notices
                    self.wanted = self._choose(part.layout)
                    self._before = {theirs.find(name): m for name, m in self._known.items()}
                needed = self.layout.names if self._keeps_text else self.wanted
                names = {theirs.find(name): name for name in needed}
                known = {theirs.find(name): meaning for name, meaning in self._before.items()}
                batches = part.batches(names, self._parsed_by_reader, known)
                for batch in _without_empty_rows(batches, keep_inner=self._keeps_text):
                    self.last_row = batch.frame.row(-1)
                    frame = pl.DataFrame({new: batch.frame[old] for old, new in names.items()})
                    origin = Origin(batch.origin.numbers, "" if is_only else file)
                    yield Batch(frame, origin), share_read()
                self.notices += [text if is_only else f"{file}: {text}" for text in part.notices]
        except InputError as error:
            raise InputError(f"{_shown(file)}: {error}") from None

    def _parsed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Survey a batch, and turn its text into numbers where nothing later can change them."""
        frame = frame.with_columns(gaps.blanked(c, na) for c in frame if (na := self._na(c.name)))
        frame = self._with_numbers(frame)
        take_in(self.surveys, frame)
        self._usual.clear()
        for name in (column.name for column in frame if column.dtype == pl.String):
            self._numeric.pop(name, None)
            sorts = self.surveys[name].sorts
            if name in self._before and self._before[name].kind == "category":
                continue  # however much its cells look like numbers
            if sorts["number"] and not sorts["word"] + sorts["date"] + sorts["007"]:
                decimal = self.decimal(name)
                if decimal or not (self.separator == ";" or sorts["1,234"]):
                    self._numeric[name] = decimal or "."
        return self._with_numbers(frame)

    def _with_numbers(self, frame: pl.DataFrame) -> pl.DataFrame:
        texts = [column.name for column in frame if column.dtype == pl.String]
        self._parsed_by_reader.difference_update(texts)
        for decimal in ".,":
            part = pl.DataFrame([frame[n] for n in texts if self._numeric.get(n) == decimal])
            if part.width:
                read = cells.read_numbers(part, decimal)
                frame = frame.with_columns(values for values, stray in read if stray is None)
                if decimal == "." and not self._keeps_text:
                    gaps = part.cast(pl.Float64, strict=False).null_count().row(0)
                    same = zip(part, gaps, strict=True)
                    self._parsed_by_reader.update(
                        c.name for c, count in same if c.null_count() == count
                    )
        return frame


def _without_empty_rows(batches: Iterator[Batch], keep_inner: bool) -> Iterator[Batch]:
    """Drop the empty rows, or only those that no data follows."""
    waiting: list[Batch] = []
    for batch in batches:
        empty = batch.empty_rows()
        if keep_inner:
            empty = np.logical_and.accumulate(empty[::-1])[::-1]
        if not empty.all():
            yield from waiting
            waiting.clear()
            yield batch.take(~empty) if empty.any() else batch
        if keep_inner and empty.any():
            waiting.append(batch.take(empty))


def _shown(file: str) -> str:
    return "Standard input" if file == "-" else file
