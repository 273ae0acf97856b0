"""Files -> the rows of a fit."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from anyloss.columns import Classes, Column, Labels, Meaning, Target, missing, unshielded
from anyloss.errors import InputError
from anyloss.keys import GROUPS
from anyloss.rows import Matrix
from anyloss.rows.beside import data_of
from anyloss.spill import Spill
from anyloss.tables import outcomes
from anyloss.tables.batches import Batch, Origin
from anyloss.tables.bookkeeping import drop_totals
from anyloss.tables.choosing import Choice, Roles
from anyloss.tables.conversion import read_columns
from anyloss.tables.nines import with_nines
from anyloss.tables.scan import Scan
from anyloss.tables.sources import Source
from anyloss.terms.encoding import Encoding
from anyloss.terms.learning import learned, notices, tally

PIECE_CELLS = 2**22


class Piece(NamedTuple):
    """Consecutive complete rows."""

    matrix: Matrix
    y: np.ndarray
    weights: np.ndarray | None
    data: dict[str, np.ndarray]

    @property
    def size(self) -> int:
        """In bytes."""
        return 8 * self.matrix.size + self.y.nbytes * (2 + len(self.data))


@dataclass(frozen=True)
class Table:
    """The complete rows of a table, and an account of the others: `gaps` counts them by column."""

    pieces: Spill[Piece]
    encoding: Encoding
    target: Target
    used: int
    dropped: int
    gaps: dict[str, int]
    notices: list[str]
    origins: Spill[Origin]

    def where(self, number: int) -> str:
        """Where in its file a row stood, by its number among the complete rows."""
        for origin in self.origins:
            if number < len(origin):
                return origin.where(number)
            number -= len(origin)
        raise IndexError(number)


def read_table(source: Source, roles: Roles) -> Table:
    choice = Choice(roles)
    scan = Scan(
        source, [roles.target, *roles.features, *roles.ignore], choice.columns, _leave_out_totals
    )
    draft, meanings = choice.settle(scan)
    if not source.keep_nines:
        meanings = with_nines(scan, meanings)
        draft = replace(draft, meanings={name: meanings[name] for name in draft.meanings})
    reader = _Reader(scan, choice, meanings, draft)
    batches = (columns for _, columns in reader.complete(scan.batches))
    tallies = (tally(draft, b, draft.labels(b), b.get(choice.weights or "")) for b in batches)
    encoding = learned(draft, tallies, fold=True)
    classes = _classes(scan, reader, choice.target) if choice.has_labels else None

    step = PIECE_CELLS // (len(encoding.features) + 1) + 1
    pieces: Spill[Piece] = Spill()
    origins: Spill[Origin] = Spill()
    for origin, columns in reader.complete(scan.batches.drain()):
        origins.append(origin, origin.numbers.nbytes)
        columns[choice.target] = outcomes.as_flags(classes, choice.target, columns[choice.target])
        for start in range(0, len(origin), step):
            rows = slice(start, start + step)
            piece = _piece(origin[rows], {n: c[rows] for n, c in columns.items()}, encoding, choice)
            pieces.append(piece, piece.size)
    if not reader.used:
        raise InputError(f"No row is complete. {reader.costliest_gap()}")
    if 2 * max(reader.gaps.values()) > reader.used + reader.dropped:
        scan.notices.append(reader.costliest_gap())
    elif reader.fillable:
        scan.notices.append(
            f"Rows left out for a gap in a feature: {reader.fillable:,}. To keep them, pass "
            "--missing fill."
        )
    told = scan.notices + notices(encoding, reader.used)
    gaps = dict(+reader.gaps)
    target = Target(unshielded(choice.target), classes)
    return Table(pieces, encoding, target, reader.used, reader.dropped, gaps, told, origins)


def _classes(scan: Scan, reader: "_Reader", target: str) -> Classes | None:
    label, tallies, order = f'The target "{target}"', [], list[str]()
    for _, columns in reader.complete(scan.batches):
        tallies.append(outcomes.tally(label, columns[target]))
        order = list(outcomes.declared_order(columns[target]))
    return outcomes.classes_of(label, tallies, order, fold=True)


def _leave_out_totals(scan: Scan) -> None:
    if totals := drop_totals(scan):
        scan.notices.append(f"Left out {totals}, which holds the column totals.")


class _Reader:
    """Reads the complete rows of batches, and counts what its latest pass left out."""

    def __init__(
        self, scan: Scan, choice: Choice, meanings: dict[str, Meaning], draft: Encoding
    ) -> None:
        self._meanings = meanings
        self._never_filled = choice.never_filled | draft.offset_inputs
        self._required = self._never_filled | draft.required
        self._advice = partial(choice.advice, scan)
        self._levels = {}
        for name, meaning in meanings.items():
            if meaning.kind == "category" and _is_abbreviations(scan, name):
                self._levels[name] = ["NA"]
                scan.notices.append(f'Among the codes in "{name}", NA is a level and not a gap.')

    def complete(self, batches: Iterable[Batch]) -> Iterator[tuple[Origin, dict[str, Column]]]:
        self.used = self.dropped = self.fillable = 0
        self.gaps = Counter({name: 0 for name in self._meanings if name in self._required})
        for batch in batches:
            columns = read_columns(batch, self._meanings, self._levels, self._advice)
            gaps = {name: missing(columns[name]) for name in self.gaps}
            self.gaps.update({name: np.count_nonzero(gap) for name, gap in gaps.items()})
            keep = ~reduce(np.logical_or, gaps.values())
            origin = batch.origin
            if not keep.all():
                lost = reduce(np.logical_or, (gaps[name] for name in self._never_filled))
                self.fillable += int(np.count_nonzero(~(keep | lost)))
                origin, columns = origin[keep], {n: column[keep] for n, column in columns.items()}
            self.used += len(origin)
            self.dropped += len(keep) - len(origin)
            yield origin, columns

    def costliest_gap(self) -> str:
        name, count = self.gaps.most_common(1)[0]
        advice = " To keep them, pass --missing fill, or leave the column out with --ignore."
        if name in self._never_filled:
            advice = ""
        return f'"{name}" is missing in {count:,} of {self.used + self.dropped:,} rows.{advice}'


def _is_abbreviations(scan: Scan, name: str) -> bool:
    """Whether "NA" stands among codes such as EU and APAC, in a file whose numbers never use it."""
    survey = scan.surveys[name]
    if not survey.sorts["NA"] or not all(re.fullmatch("[a-z]{2,5}", t) for t in survey.texts):
        return False
    others = (s for s in scan.surveys.values() if s.kind() != "category")
    return survey.sorts["CODE"] == survey.texts.total() and not any(s.sorts["NA"] for s in others)


def _piece(origin: Origin, columns: dict[str, Column], encoding: Encoding, choice: Choice) -> Piece:
    codes = encoding.codes(encoding.labels(columns))
    X = encoding.matrix(columns, codes, len(origin))
    undefined = [(int(c.argmin()), name) for name, c in codes.items() if c.min() < 0]
    if not encoding.is_as_given:
        undefined += [(int(row), encoding.names[column]) for row, column, _ in X.undefined()]
    if undefined:
        row, name = min(undefined)
        raise InputError(
            f'The feature "{name}" has no finite value in {origin.where(row)}. Change the formula, '
            "or remove the row."
        )

    def numbers(name: str) -> np.ndarray:
        return np.array(columns[name], float)

    weights = numbers(choice.weights) if choice.weights else None
    if weights is not None and weights.min() < 0:
        row = int((weights < 0).argmax())
        raise InputError(
            f'Column "{choice.weights}" has a negative weight in {origin.where(row)} '
            f"({weights[row]:g})."
        )
    data = {typed: numbers(name) for typed, name in choice.data.items()}
    data |= {key: _as_numbers(columns[name]) for key, name in choice.keys.items()}
    if GROUPS in data and data[GROUPS].dtype == float and abs(data[GROUPS]).max() >= 2**53:
        raise InputError(
            f'Column "{choice.keys[GROUPS]}" has numbers too long to tell groups apart by. Put a '
            "letter before each, to have them read as text."
        )
    y = numbers(choice.target)
    for loss, domain in choice.domains.items():
        domain.check(loss, y, weights, origin.where)
    whole = encoding.with_offset(X, columns)
    whole = encoding.with_sources(whole, columns, codes) if choice.keeps_sources else whole
    return Piece(X, y, weights, data | data_of(whole, weights, origin.where))


def _as_numbers(column: Column) -> np.ndarray:
    """A text becomes its hash, which is the same in every piece."""
    if not isinstance(column, Labels):
        return np.array(column, float)
    digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in column.texts)
    return np.frombuffer(digests, "<i8")[column.codes]
