"""What the text of a cell means to a regression: a number, yes or no, a date, or a gap."""

import re

import numpy as np
import polars as pl

from anyloss import zones
from anyloss.columns import Labels, Meaning, loose, quoted
from anyloss.errors import InputError
from anyloss.tables import dates, gaps

# "None" and "-" are fair answers in a column of text, and gaps only among numbers or dates.
TEXT_GAP = (
    r"^(|n\.?/?a\.?|#n/a|<na>|-?nan|null|\\n|\?+|\*{3,}|#[a-z/0]+[!?]|__hive_default_partition__)$"
)
GAP = TEXT_GAP + r"|^(none|nil|nat|missing|n\.?/?d\.?|[-–—.*…]+|[$€£] *-)$"

_YES, _NO = ("yes", "y", "true", "t", "1", "1.0"), ("no", "n", "false", "f", "0", "0.0")
_FLAGS = dict.fromkeys(_YES, 1.0) | dict.fromkeys(_NO, 0.0)
_SPACE = " \u00a0\u202f\u2009"


def tidy(cells: pl.Expr) -> pl.Expr:
    return cells.str.strip_chars().str.to_lowercase()


def is_gap(cell: str, pattern: str = GAP) -> bool:
    return re.match(pattern, loose(cell)) is not None


def is_number(cells: pl.Expr, decimal: str) -> pl.Expr:
    """Whether tidy cells are numbers, with or without thousands, currency and percent signs."""
    mark, group = f"[{decimal}]", f"[{',' if decimal == '.' else '.'}'’{_SPACE}]"
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}})"
    digits = f"({whole}({mark}[0-9]*)?|{mark}[0-9]+)(e[-+]?[0-9]+)?"
    sign, before, after = "[-+−–]", rf"\p{{Sc}}[{_SPACE}]*", rf"([{_SPACE}]*[\p{{Sc}}%])?"
    signed = f"({sign}?({before})?|{before}{sign}){digits}{after}"
    in_accounts = rf"({before})?\(({before})?{digits}{after}\)"
    return cells.str.contains(f"^({signed}|{in_accounts})$")


def _written_numbers(cells: pl.Expr, decimal: str) -> pl.Expr:
    bare = cells.str.replace("[(−–]", "-").str.replace_all(f"[^-0-9e{decimal}]", "")
    return pl.when(is_number(cells, decimal)).then(_plain_numbers(bare, decimal))


def _plain_numbers(cells: pl.Expr, decimal: str) -> pl.Expr:
    if decimal == ",":
        cells = cells.str.replace_many([",", "."], [".", "?"])
    return cells.cast(pl.Float64, strict=False)


def read_numbers(frame: pl.DataFrame, decimal: str) -> list[tuple[pl.Series, int | None]]:
    """Each column of text as numbers, with the first row that is neither a number nor a gap."""
    results = []
    for cells, values in zip(frame, frame.select(_plain_numbers(pl.all(), decimal)), strict=True):
        stray = None
        if values.null_count() > cells.null_count():
            # Patterns are slow, so only the cells that are not plain numbers meet them.
            rows = (values.is_null() & cells.is_not_null()).arg_true()
            written, stray = _read(cells[rows], Meaning("number", decimal))
            values, stray = values.scatter(rows, written), None if stray is None else rows[stray]
        results.append((values, stray))
    return results


def read(cells: pl.Series, meaning: Meaning) -> tuple[np.ndarray, int | None]:
    """Text as numbers, flags or days, with the first row that is neither that nor a gap."""
    cells = gaps.blanked(cells, meaning.na)
    if meaning.kind == "number":
        values, stray = read_numbers(cells.to_frame(), meaning.decimal or ".")[0]
        values = gaps.blanked(values, meaning.na)  # such as -999,0 or -9,999
    else:
        values, stray = _read(cells, meaning)
    return values.to_numpy(), stray


def _read(cells: pl.Series, meaning: Meaning) -> tuple[pl.Series, int | None]:
    frame, cell = cells.to_frame("cell").select(tidy(pl.col("cell"))), pl.col("cell")
    if meaning.kind == "date":
        values = dates.days(frame["cell"], meaning.date_order, meaning.zone)
    elif meaning.kind == "flag":
        values = frame["cell"].replace_strict(_FLAGS, default=None, return_dtype=pl.Float64)
    else:
        values = frame.select(_written_numbers(cell, meaning.decimal or ".")).to_series()
    strays = (values.is_null() & ~frame["cell"].str.contains(GAP)).arg_true()
    return values, strays[0] if len(strays) else None


def read_labels(name: str, labels: Labels, meaning: Meaning) -> np.ndarray:
    """A data frame's text, for a model that was fitted on a file and knows it as numbers."""
    texts = pl.Series("cell", [*labels.texts, None], dtype=pl.String)
    if meaning.kind == "date" and meaning.zone is None:
        off_utc = dates.parts(texts.to_frame().select(tidy(pl.col("cell"))).to_series())["off_utc"]
        zones.check_match(name, "an offset" if off_utc.any() else None, None)
    cells = texts[labels.codes]
    values, stray = read(cells, meaning)
    if stray is not None:
        raise InputError(
            f'Column "{name}" has text in row {stray} ({quoted(cells[stray])}), but the model '
            f"expects {meaning.kind}s."
        )
    return values
