"""A dict of columns, a record, a list of records or a structured array -> a data frame."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from anyloss.errors import InputError
from anyloss.rows.arrays import unmasked
from anyloss.rows.compressed import is_sparse
from anyloss.rows.pairing import check_indexes, has_index

_NUMPY = np.number, np.bool_, np.ndarray


def has_fields(X: Any) -> bool:
    if isinstance(X, np.ndarray | np.void):
        return X.dtype.names is not None
    if isinstance(X, list | tuple):
        return bool(X) and isinstance(X[0], Mapping)
    return isinstance(X, Mapping) and not is_sparse(X)  # SciPy's DOK format is a dict


def frame_of(X: Any) -> Any:
    """In a dict of columns, a single value stands for every row."""
    columns = {str(name): values for name, values in _columns(X).items()}
    if not columns:
        raise InputError("X has no columns.")
    lengths = {name: len(values) for name, values in columns.items() if _is_column(values)}
    first, n = next(iter(lengths.items()), ("", 1))
    for name, length in lengths.items():
        if isinstance(values := columns[name], Mapping | Set) or getattr(values, "ndim", 1) > 1:
            raise InputError(f'Column "{name}" must be a list, with one value for each row.')
        if length != n:
            raise InputError(
                f'The lengths differ: column "{name}" has {length:,} rows, and "{first}" has {n:,}.'
            )
    columns = {name: v if name in lengths else [v] * n for name, v in columns.items()}
    if any(map(has_index, columns.values())):
        return _pandas_frame(columns)
    import polars as pl

    return pl.DataFrame([_series(name, values) for name, values in columns.items()])


def _columns(X: Any) -> Mapping[Any, Any]:
    if isinstance(X, Mapping):
        return X
    if not isinstance(X, Sequence):
        return {name: np.atleast_1d(X[name]) for name in X.dtype.names}
    for row, record in enumerate(X):
        if not isinstance(record, Mapping):
            raise InputError(f"X is a list of records, but row {row} is not a dict.")
    names = dict.fromkeys(name for record in X for name in record)
    return {name: [record.get(name) for record in X] for name in names}


def _is_column(values: Any) -> bool:
    is_sized = hasattr(values, "__len__") and getattr(values, "ndim", 1) > 0
    return is_sized and not isinstance(values, str | bytes)


def _pandas_frame(columns: dict[str, Any]) -> Any:
    """With the index of its first series, against which y's is then checked."""
    import pandas as pd

    check_indexes({f'X["{name}"]': values for name, values in columns.items()})
    index = next(filter(has_index, columns.values())).index
    by_position = {name: v.set_axis(index) if has_index(v) else v for name, v in columns.items()}
    return pd.DataFrame(by_position, index)


def _series(name: str, values: Any) -> Any:
    import polars as pl

    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        # Polars reads neither a foreign byte order nor every unit of time.
        kind = values.dtype.kind
        dtype = f"{kind}8[us]" if kind in "mM" else values.dtype.newbyteorder("=")
        return pl.Series(name, unmasked(values.astype(dtype, copy=False)))
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return pl.Series(name, values)
    cells = [cell.tolist() if isinstance(cell, _NUMPY) else cell for cell in values]
    if any(getattr(cell, "tzinfo", None) for cell in cells):  # Polars would forget an offset
        return pl.Series(name, cells, pl.Object)
    series = pl.Series(name, cells, strict=False)
    if series.dtype == pl.String:  # which Polars makes of any mixture
        for row, cell in enumerate(cells):
            if not isinstance(cell, str | None):
                raise InputError(f'Column "{name}" mixes text with {cell!r}, in row {row}.')
    return series
