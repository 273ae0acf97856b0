"""A target of two labels -> 0 and 1."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from anyloss.columns import Classes, Labels, listed, loose, quoted
from anyloss.errors import InputError
from anyloss.rows.arrays import one_a_row
from anyloss.tables.typed import from_array, from_pandas, from_polars
from anyloss.terms.levels import Positions, in_order, merged_spellings


def tally(label: str, values: Any) -> Counter[str]:
    """How often each label occurs in a part of the target. Numbers have none."""
    labels = _labels(label, values)
    return Counter() if labels is None else labels.counts()


def classes_of(label: str, tallies: Iterable[Counter[str]], fold: bool = False) -> Classes | None:
    """None if the target is of numbers. With `fold`, spellings of a label count as one."""
    if not (counts := sum(tallies, Counter())):
        return None
    texts = in_order(merged_spellings(counts) if fold else counts, key=loose)
    if len(texts) != 2:
        found = f"{len(texts):,}: {listed(texts, most=6)}" if texts[1:] else f"only {listed(texts)}"
        raise InputError(f"{label} must have two labels for logistic loss, but it has {found}.")
    return texts[0], texts[1]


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
