"""Parts of a table that are not data: a last row of totals, and a column that counts the rows."""

import re
from collections.abc import Iterator

import numpy as np

from anyloss.columns import NUMBER, Meaning, loose
from anyloss.tables.conversion import read_values
from anyloss.tables.scan import Scan
from anyloss.tables.survey import take_in

_STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
# What pandas and R call the index that they wrote with no heading, when they read it back.
_ROW_NAMES = re.compile(r"(?i)unnamed: 0(\.\d+)?|\.\.\.1|row[ _.]?names?")
_INDEX = re.compile(
    r"(?i:(.*[ _.])?id|index|idx|row[ _.]?(id|num|number|no)?|no\.?|#|unnamed: \d+)|.*[a-z]I[dD]"
)
_TOTAL = re.compile(r"\b(total[es]?|totaal|sum|sums|summe|suma?|gesamt|all|overall)\b")
# Numbers further apart than this, on average, are likelier to be measurements than an index.
_MAX_SPACING = 10


def is_saved_index(name: str) -> bool:
    return bool(_STORED_INDEX.fullmatch(name))


def counts_rows(scan: Scan, name: str) -> bool:
    """Whether a column with no name, or an index's, gives each row its own number, in any order.

    A data frame's own index need not be consecutive, since the frame may have been filtered. It
    then starts near zero and has uneven steps, unlike years or doses.
    """
    unnamed = name in scan.layout.unnamed
    of_frame = bool(_ROW_NAMES.fullmatch(name)) or (unnamed and name == scan.layout.names[0])
    if scan.surveys[name].kind() != "number" or not (of_frame or unnamed or _INDEX.fullmatch(name)):
        return False
    n, step, first, least, most = 0, 0, None, np.inf, -np.inf
    for values in _numbers(scan, name):
        if not (abs(values) < 2**53).all() or (values % 1).any():
            return False
        n += len(values)
        first = values[0] if first is None else first
        least, most = values.min(initial=least), values.max(initial=most)
        if step != 1:
            step = np.gcd.reduce((values - first).astype(int), initial=step)
    span = most - least + 1
    starts_early = 0 <= least * n < _MAX_SPACING * span
    is_filtered = of_frame and starts_early and step == 1 and span < _MAX_SPACING * n
    if span != n and not is_filtered:
        return False
    seen = np.zeros(int(span), bool)
    for values in _numbers(scan, name):
        seen[(values - least).astype(int)] = True
    return np.count_nonzero(seen) == n


def _numbers(scan: Scan, name: str) -> Iterator[np.ndarray]:
    columns = (batch.frame[name] for batch in scan.batches)
    return (read_values(column, NUMBER)[0] for column in columns if len(column))


def drop_totals(scan: Scan, unlabelled: bool = True) -> str | None:
    """Leave out the latest file's last row if it holds the others' sums, and say where it was."""
    labelled = any(_TOTAL.search(loose(cell)) for cell in scan.last_row if isinstance(cell, str))
    if not (labelled or unlabelled):
        return None
    batch = scan.batches[-1]
    last = batch.frame[-1:]
    numeric = [name for name in scan.wanted if scan.surveys[name].kind() == "number"]
    meanings = {name: Meaning("number", scan.decimal(name)) for name in numeric}
    claimed = np.array([read_values(last[name], meanings[name])[0][0] for name in numeric])
    sums, terms = -claimed, -np.ones(len(numeric))
    for at in range(scan.first_batch, len(scan.batches)):
        earlier = scan.batches[at]
        for j, name in enumerate(numeric):
            values, _ = read_values(earlier.frame[name], meanings[name])
            with np.errstate(all="ignore"):
                total = values.sum()
                sums[j] += np.nansum(values) if np.isnan(total) else total
            terms[j] += np.count_nonzero(values[:1000])

    with np.errstate(all="ignore"):
        # Cells are often shown rounded, and then add up only roughly.
        slack = np.where((sums % 1 == 0) & (not labelled), 0, 1e-3 * np.abs(sums))
        matches = np.sum((np.abs(claimed - sums) <= slack) & (claimed != 0) & (terms >= 2))
    present = np.sum(~np.isnan(claimed) & (claimed != 0))
    # With no label it takes more to rule out chance: 3 is the sum of 1 and 2.
    convincing = terms.max(initial=0) >= 4 and 2 * matches > present
    convincing &= matches >= 2 or None in scan.last_row
    if not (matches and (labelled or convincing)):
        return None
    scan.batches.pop()
    rest = batch.take(np.arange(batch.frame.height) < batch.frame.height - 1)
    scan.batches.append(rest, rest.size)
    take_in(scan.surveys, last, weight=-1)
    return batch.origin.where(-1)
