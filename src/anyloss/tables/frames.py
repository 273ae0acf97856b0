"""Data frames in Python -> the model's matrix. Nothing is dropped or guessed at here."""

import datetime
import numbers
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from anyloss.errors import InputError
from anyloss.tables.columns import Column, Kind, Labels, Meaning, Names, quoted, spell
from anyloss.tables.encoding import Encoding, Tally
from anyloss.tables.features import Feature

_DAY = np.timedelta64(1, "D")


def encode_frame(X: Any, features: Sequence[str] | None = None) -> tuple[Encoding, Any, list[str]]:
    """Learn the encoding of a data frame or array. Returns it with the matrix and any notices."""
    frame = _Frame(X)
    if features is None and (block := frame.block()) is not None:
        return Encoding.plain(frame.names), block, []
    draft = _draft(frame, features)
    columns = frame.columns(draft)
    encoding = draft.with_levels([draft.tally(columns)])
    return encoding, _matrix(encoding, columns, frame.n), level_notices(encoding, frame.n)


def apply_encoding(encoding: Encoding, X: Any, names: Sequence[str] | None = None) -> Any:
    """The matrix of new rows. A missing column, missing text or an unseen level is an error.

    `names`, if given, stand in for those of X's columns.
    """
    frame = _Frame(X, names)
    if encoding.is_plain and frame.names == encoding.inputs:
        block = frame.block()
        if block is not None and all(m.kind != "date" for m in encoding.meanings.values()):
            return block
    return _matrix(encoding, frame.columns(encoding), frame.n)


def encoding_of_parts(
    example: Any, features: Sequence[str] | None, each: Callable[[Any], Iterable[Tally]], n: int
) -> tuple[Encoding, list[str]]:
    """Learn the encoding of n rows that come in parts, with any notices. `example` has the table's
    columns, and `each` applies a function to every part."""
    draft = _draft(_Frame(example), features)
    encoding = draft.with_levels(each(partial(_tally, draft)) if draft.categories else [])
    return encoding, level_notices(encoding, n)


def _tally(draft: Encoding, X: Any) -> Tally:
    needed = {name for factor in draft.categories.values() for name in factor.inputs}
    return draft.tally(_Frame(X).columns(draft, needed))


def level_notices(encoding: Encoding, n: int) -> list[str]:
    notices = []
    for label, levels in encoding.levels.items():
        if len(levels) == 1:
            notices.append(f'"{label}" is always {quoted(levels[0])}, so it adds nothing.')
        elif len(levels) > max(n / 2, 20):
            notices.append(
                f'"{label}" has {len(levels):,} levels in {n:,} rows, so the model can memorise '
                "those rows. If it names them, leave it out."
            )
    return notices


def _draft(frame: "_Frame", features: Sequence[str] | None) -> Encoding:
    texts = ["."] if features is None else [features] if isinstance(features, str) else features
    names = Names(frame.names)
    chosen = [
        Feature.read(str(text), names)
        for entry in texts
        for text in (frame.names if entry == "." else [entry])
    ]
    used = {name for feature in chosen for name in feature.inputs}
    meanings = {name: Meaning(frame.column(name)[0]) for name in frame.names if name in used}
    return Encoding.draft(meanings, chosen)


def _matrix(encoding: Encoding, columns: dict[str, Column], n: int) -> Any:
    matrix, codes = encoding.encode(columns, n)
    for label, code in codes.items():
        if code.min(initial=0) < 0:
            row = int(code.argmin())
            labels = Labels.of(encoding.categories[label].values(columns))
            if labels.codes[row] < 0:
                raise InputError(
                    f'Column "{label}" has a missing value in row {row}. Fill or drop it.'
                )
            raise InputError(
                f'Column "{label}" has the level {quoted(labels.texts[labels.codes[row]])} in row '
                f"{row}, which the model was not fitted on."
            )
    return matrix


class _Frame:
    """An array, a pandas frame, or by way of Polars any other.

    The first two are read directly: for a few rows, a layer in between would cost more than the
    prediction.
    """

    def __init__(self, X: Any, names: Sequence[str] | None = None) -> None:
        self._is_array = isinstance(X, np.ndarray)
        self._is_pandas = _is_frame_of("pandas", X)
        if not (self._is_array or self._is_pandas or _is_frame_of("polars", X)):
            import narwhals

            try:
                X = narwhals.from_native(X, eager_only=True).to_polars()
            except narwhals.exceptions.DuplicateError as error:
                raise InputError(f"Give each column its own name. {error}") from None
        self._native = X
        self._read: dict[str, tuple[Kind, Column]] = {}
        self.n: int = X.shape[0]
        labels = [] if self._is_array else list(X.columns)
        if names is None and labels and all(isinstance(label, str) for label in labels):
            names = labels
        self.names = tuple(names or Encoding.numbered(X.shape[1]).inputs)
        self._places = {name: j for j, name in enumerate(self.names)}
        if len(self._places) < len(self.names):
            name, count = Counter(self.names).most_common(1)[0]
            raise InputError(f'{count} columns are named "{name}". Give each its own name.')

    def block(self) -> np.ndarray | None:
        """The whole frame as floats, not copied if it need not be; None unless all is numeric."""
        X = self._native
        if self._is_array or self._is_pandas:
            dtypes = {X.dtype} if self._is_array else set(X.dtypes.tolist())
            if not all(isinstance(d, np.dtype) and d.kind in "fiub" for d in dtypes):
                return None
            dtype = np.float32 if dtypes == {np.dtype(np.float32)} else np.float64
            return np.asarray(X, dtype) if self._is_array else X.to_numpy(dtype)
        import polars as pl

        dtypes = set(X.dtypes)
        if not all(dtype.is_numeric() for dtype in dtypes):
            return None
        return (X if dtypes in ({pl.Float32}, {pl.Float64}) else X.cast(pl.Float64)).to_numpy()

    def columns(self, encoding: Encoding, only: Iterable[str] | None = None) -> dict[str, Column]:
        """The columns that the encoding needs, read with the meanings that it gives them."""
        names = Names(self.names)
        columns = {}
        for name in encoding.inputs if only is None else only:
            kind, column = self.column(names.find(name))
            columns[name] = _conformed(name, column, kind, encoding.meanings[name])
        return columns

    def column(self, name: str) -> tuple[Kind, Column]:
        if name not in self._read:
            X, place = self._native, self._places[name]
            if self._is_array:
                self._read[name] = _from_array(name, X[:, place])
            elif self._is_pandas:
                self._read[name] = _from_pandas(name, X[X.columns[place]])
            else:
                self._read[name] = from_polars(X.to_series(place))
        return self._read[name]


def _is_frame_of(library: str, X: Any) -> bool:
    return library in sys.modules and isinstance(X, sys.modules[library].DataFrame)


def _conformed(name: str, column: Column, kind: Kind, meaning: Meaning) -> Column:
    """A column as the model knows it, which a model fitted on a file may know better."""
    if meaning.kind == "category":
        return column
    if isinstance(column, Labels):
        from anyloss.tables.cells import read_labels

        return read_labels(name, column, meaning)
    if (kind == "date") != (meaning.kind == "date") and not np.isnan(column).all():
        raise InputError(f'Column "{name}" holds {kind}s, but the model expects {meaning.kind}s.')
    return column


def from_polars(series: Any) -> tuple[Kind, Column]:
    import polars as pl

    name, dtype, series = series.name, series.dtype, series.alias("")  # a name may be a pattern
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return "flag" if dtype == pl.Boolean else "number", series.cast(pl.Float64).to_numpy()
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        series = series.cast(pl.String)
        texts = series.drop_nulls().unique(maintain_order=True)
        codes = series.cast(pl.Enum(texts)).to_physical().cast(pl.Int32).fill_null(-1)
        return "category", Labels(codes.to_numpy(), texts.to_list())
    if dtype == pl.Time:
        series = series.cast(pl.Duration)
    elif dtype == pl.Datetime:
        series = series.dt.replace_time_zone(None)
    elif not dtype.is_temporal():
        raise _unusable(name, dtype)
    return _from_array(name, series.to_numpy())


def _from_pandas(name: str, series: Any) -> tuple[Kind, Column]:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_array(name, series.to_numpy())
    if dtype.kind in "fiub":
        return "flag" if dtype.kind == "b" else "number", series.to_numpy(float, na_value=np.nan)
    if getattr(dtype, "tz", None):
        return _from_array(name, series.dt.tz_localize(None).to_numpy())
    try:
        codes, values = series.array.factorize()
    except (TypeError, NotImplementedError):
        raise _unusable(name, "lists or other collections") from None
    if dtype.name == "category" or "str" in dtype.name:
        return "category", Labels(codes, [spell(value) for value in values.tolist()])
    return _from_objects(name, codes, values.tolist())


def _from_array(name: str, values: np.ndarray) -> tuple[Kind, Column]:
    match values.dtype.kind:
        case "f" | "i" | "u":
            return "number", values
        case "b":
            return "flag", values.astype(float)
        case "M":
            return "date", (values - np.datetime64(0, "D")) / _DAY
        case "m":
            return "number", values / _DAY
        case "O" | "U" | "T":
            seen: dict[Any, int] = {}
            try:
                codes = [
                    -1 if value is None or value != value else seen.setdefault(value, len(seen))
                    for value in values.tolist()
                ]
            except (TypeError, ValueError):
                raise _unusable(name, "values that are neither numbers nor text") from None
            return _from_objects(name, np.array(codes, int), list(seen))
    raise _unusable(name, values.dtype)


def _from_objects(name: str, codes: np.ndarray, values: list[Any]) -> tuple[Kind, Column]:
    """A column of Python objects, given as its distinct values and their codes."""
    is_number = [isinstance(value, numbers.Real | Decimal | np.bool_) for value in values]
    if all(is_number):
        return "number", np.array([*values, np.nan], float)[codes]
    if all(isinstance(value, datetime.date) for value in values):
        local = [v.replace(tzinfo=None) if isinstance(v, datetime.datetime) else v for v in values]
        return _from_array(name, np.array([*local, None], "datetime64[us]")[codes])
    if any(is_number):
        row = int(np.argmax(codes == is_number.index(False)))
        raise InputError(
            f'Column "{name}" mixes numbers with text, such as {quoted(str(values[codes[row]]))} '
            f"in row {row}. Fix the cell, or make the column a category with astype(str)."
        )
    return "category", Labels(codes, [str(value) for value in values])


def _unusable(name: str, what: object) -> InputError:
    return InputError(f'Column "{name}" holds {what}, which a model cannot use. Leave it out.')
