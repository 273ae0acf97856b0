"""A target of two labels -> 0 and 1."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from anyloss.columns import Classes, Labels, listed, loose, quoted, spell
from anyloss.errors import InputError
from anyloss.rows.arrays import one_a_row
from anyloss.rows.lazy import is_query
from anyloss.tables.typed import from_array, from_pandas, from_polars
from anyloss.terms.levels import Positions, in_order, merged_spellings


def tally(label: str, values: Any) -> Counter[str]:
    """How often each label occurs in a part of the target. Numbers have none."""
    labels = _labels(label, values)
    return Counter() if labels is None else labels.counts()


def classes_of(
    label: str, tallies: Iterable[Counter[str]], order: Sequence[str], fold: bool = False
) -> Classes | None:
    """None if the target is of numbers. The labels are sorted, by `order` if its type declares one.
    With `fold`, spellings of a label count as one."""
    if not (counts := sum(tallies, Counter())):
        return None
    texts = in_order(merged_spellings(counts) if fold else counts, key=loose)
    if len(texts) == 1:
        raise InputError(
            f"{label} must have two labels for logistic loss, but it has only {listed(texts)}. If "
            "the other comes in a later batch, pass 0 and 1 in their place."
        )
    if len(texts) > 2:
        found = f"{len(texts):,}: {listed(texts, most=6)}"
        raise InputError(f"{label} must have two labels for logistic loss, but it has {found}.")
    zero, one = sorted(texts, key=order.index) if set(texts) <= set(order) else texts
    return zero, one


def declared_order(values: Any) -> Sequence[str]:
    """That of an ordered categorical or an Enum, which may be lazy."""
    if isinstance(values, Labels):
        return values.texts if values.is_ordered else ()
    if getattr(getattr(values, "type", None), "ordered", False):
        return values.combine_chunks().dictionary.to_pylist()
    dtype: Any
    dtype = values.collect_schema().dtypes()[0] if is_query(values) else getattr(values, "dtype", 0)
    if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":
        return list(map(spell, dtype.categories.to_list()))
    return ()


def as_flags(classes: Classes | None, label: str, values: Any) -> Any:
    """Numbers stay as they are, and a missing label becomes NaN."""
    if classes is None or (labels := _labels(label, values)) is None:
        return values
    flags = np.array([*map(Positions(classes).__getitem__, labels.texts), np.nan])[labels.codes]
    for row in np.flatnonzero(flags < 0)[:1]:
        raise InputError(
            f"{label} has the label {quoted(labels.texts[labels.codes[row]])} in row {row}, but "
            f"the model was fitted on {listed(classes)}."
        )
    return flags


def _labels(label: str, values: Any) -> Labels | None:
    if isinstance(values, Labels):
        return values
    library = type(values).__module__.partition(".")[0] if type(values).__name__ == "Series" else ""
    if library == "pandas":
        column = from_pandas(label, values)[1]
    elif library == "polars":
        column = from_polars(values)[1]
    else:
        column = from_array(label, one_a_row(values, label))[1]
    return column if isinstance(column, Labels) else None
