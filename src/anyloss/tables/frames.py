"""Data frames in Python -> the model's matrix. Nothing is dropped or guessed at here."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from anyloss import zones
from anyloss.columns import Column, Labels, Meaning, Names, quoted
from anyloss.errors import InputError
from anyloss.rows.arrays import numeric
from anyloss.tables.typed import from_array, from_instants, from_pandas, from_polars
from anyloss.terms.defaults import Entries
from anyloss.terms.encoding import Encoding
from anyloss.terms.features import Feature
from anyloss.terms.learning import Tally, learned, notices, tallied_columns, tally

FILL = 'missing="fill"'
Features = Sequence[str | Feature] | None


def encode_frame(
    X: Any,
    features: Features = None,
    intercept: bool = True,
    fill: bool = False,
    weights: Any = None,
) -> tuple[Encoding, Any, list[str]]:
    """Learn the encoding of a data frame or array. Returns it with the matrix and any notices."""
    frame = _Frame(X)
    if features is None and not fill and (block := frame.block()) is not None:
        return Encoding.of_numbers(frame.names), block, []
    draft = _draft(frame, features, intercept, fill)
    columns = frame.columns(draft)
    labels = draft.labels(columns)
    encoding = learned(draft, [tally(draft, columns, labels, weights)])
    return encoding, _matrix(encoding, columns, labels, frame.n), notices(encoding, frame.n)


def apply_encoding(
    encoding: Encoding, X: Any, names: Sequence[str] | None = None, sources: bool = False
) -> Any:
    """The matrix of new rows. A missing column, missing text or an unseen level is an error.

    `names`, if given, stand in for those of X's columns. With `sources`, it can be drawn.
    """
    frame = _Frame(X, names)
    if encoding.is_as_given and frame.names == encoding.inputs:
        block = frame.block()
        if block is not None and all(m.kind != "date" for m in encoding.meanings.values()):
            return block
    columns = frame.columns(encoding)
    return _matrix(encoding, columns, encoding.labels(columns), frame.n, sources)


def encoding_of_parts(
    example: Any,
    features: Features,
    each: Callable[[Any], Iterable[Tally]],
    n: int,
    intercept: bool = True,
    fill: bool = False,
) -> tuple[Encoding, list[str]]:
    """Learn the encoding of n rows that come in parts, with any notices. `example` has the table's
    columns, and `each` applies a function to every part and its weights."""
    draft = _draft(_Frame(example), features, intercept, fill)
    encoding = learned(draft, each(partial(_tally, draft)) if tallied_columns(draft) else [])
    return encoding, notices(encoding, n)


def _tally(draft: Encoding, X: Any, weights: Any = None) -> Tally:
    columns = _Frame(X).columns(draft, tallied_columns(draft))
    weights = None if weights is None else numeric(weights, "sample_weight", X.shape[0])
    return tally(draft, columns, draft.labels(columns), weights)


def chosen_features(
    features: Features, names: Sequence[str], aside: Collection[str] = ()
) -> list[Feature]:
    """With the columns in place of ".", but for those set `aside` and those that are displaced."""
    texts = ["."] if features is None else [features] if isinstance(features, str) else features
    entries = Entries(texts, Names(names))
    left_out = entries.displaced.union(aside)
    return entries.with_defaults([name for name in names if name not in left_out])


def _draft(frame: "_Frame", features: Features, intercept: bool, fill: bool) -> Encoding:
    chosen = chosen_features(features, frame.names)
    used = {name for feature in chosen for name in feature.inputs}
    meanings = {name: frame.column(name)[0] for name in frame.names if name in used}
    return Encoding.draft(meanings, chosen, intercept, fill)


def _matrix(
    encoding: Encoding,
    columns: dict[str, Column],
    labels: dict[str, Labels],
    n: int,
    sources: bool = False,
) -> Any:
    codes = encoding.codes(labels)
    for name, code in codes.items():
        if code.min(initial=0) < 0:
            row = int(code.argmin())
            if (at := labels[name].codes[row]) < 0:
                raise InputError(
                    f'Column "{name}" has a missing value in row {row}. Drop the row, or fit with '
                    f"{FILL}."
                )
            raise InputError(
                f'Column "{name}" has the level {quoted(labels[name].texts[at])} in row {row}, '
                f"which the model was not fitted on. Fit with {FILL} to give such rows the average."
            )
    X = encoding.with_offset(encoding.matrix(columns, codes, n), columns)
    return encoding.with_sources(X, columns, codes) if sources else X


class _Frame:
    """An array, a pandas frame, or by way of Polars any other.

    The first two are read directly: for a few rows, a layer in between would cost more than the
    prediction.
    """

    def __init__(self, X: Any, names: Sequence[str] | None = None) -> None:
        self._is_array = isinstance(X, np.ndarray)
        self._is_pandas = _is_frame_of("pandas", X)
        self._offsets: dict[int, str] = {}
        if not (self._is_array or self._is_pandas or _is_frame_of("polars", X)):
            import narwhals

            X, self._offsets = _without_offsets(X)
            orders = _orders(X)
            try:
                X = narwhals.from_native(X, eager_only=True).to_polars().cast(orders)
            except narwhals.exceptions.DuplicateError as error:
                raise InputError(f"Give each column its own name. {error}") from None
        self._native = X
        self._read: dict[str, tuple[Meaning, Column]] = {}
        self.n: int = X.shape[0]
        self._keys = [] if self._is_array else X.columns.tolist() if self._is_pandas else X.columns
        if names is None and all(isinstance(key, str) for key in self._keys):
            names = self._keys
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
            meaning = encoding.meanings[name]
            columns[name] = _conformed(name, *self.column(names.find(name), meaning), meaning)
        return columns

    def column(self, name: str, known: Meaning | None = None) -> tuple[Meaning, Column]:
        if name not in self._read:
            X, place = self._native, self._places[name]
            if self._is_array:
                self._read[name] = from_array(name, X[:, place], known)
            elif self._is_pandas:
                self._read[name] = from_pandas(name, X[self._keys[place]], known)
            else:
                self._read[name] = self._from_polars(place, known)
        return self._read[name]

    def _from_polars(self, place: int, known: Meaning | None) -> tuple[Meaning, Column]:
        series = self._native.to_series(place)
        if place in self._offsets:
            return from_instants(series.to_numpy(), self._offsets[place], known)
        return from_polars(series, known)


def _without_offsets(X: Any) -> tuple[Any, dict[int, str]]:
    """Polars refuses a time zone such as +05:30. An Arrow table's are set aside, by place."""
    arrow, offsets = sys.modules.get("pyarrow"), {}
    for place, field in enumerate(X.schema if arrow and isinstance(X, arrow.Table) else ()):
        if arrow and (getattr(field.type, "tz", None) or "").startswith(("+", "-")):
            offsets[place] = field.type.tz
            X = X.set_column(place, field.name, X[place].cast(arrow.timestamp(field.type.unit)))
    return X, offsets


def _orders(X: Any) -> dict[Any, Any]:
    """The types for an Arrow table's ordered columns of text, whose order Polars would lose."""
    import polars as pl

    arrow, types = sys.modules.get("pyarrow"), {}
    for field in X.schema if arrow and isinstance(X, arrow.Table) else ():
        if getattr(field.type, "ordered", False) and "string" in str(field.type.value_type):
            types[field.name] = pl.Enum(X[field.name].combine_chunks().dictionary.to_pylist())
    return types


def _is_frame_of(library: str, X: Any) -> bool:
    return library in sys.modules and isinstance(X, sys.modules[library].DataFrame)


def _conformed(name: str, found: Meaning, column: Column, meaning: Meaning) -> Column:
    """A column as the model knows it, which a model fitted on a file may know better."""
    if meaning.kind == "category":
        return column
    if isinstance(column, Labels):
        from anyloss.tables.cells import read_labels

        return read_labels(name, column, meaning)
    if (found.kind == "date") != (meaning.kind == "date") and not np.isnan(column).all():
        raise InputError(
            f'Column "{name}" holds {found.kind}s, but the model expects {meaning.kind}s.'
        )
    zones.check_match(name, found.zone, meaning.zone)
    if meaning.na and meaning.kind == "number":
        import polars as pl

        from anyloss.tables.gaps import blanked

        return blanked(pl.Series(column), meaning.na).cast(pl.Float64).to_numpy()
    return column
