"""What a file's columns hold, judged from all of their cells and not from the first few."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from anyloss.columns import Kind
from anyloss.tables import dates
from anyloss.tables.cells import GAP, TEXT_GAP, is_number, tidy
from anyloss.tables.gaps import run_of_nines
from anyloss.terms.levels import MAX_INDICATORS

_FEW_WORDS = 2
_FLAG_SETS = ({"yes", "no", "y", "n"}, {"true", "false"})


@dataclass
class Survey:
    """Counts of one column's cells.

    `texts` counts the distinct cells, until there are too many for a category. `sorts` counts
    cells under each of these that they suit, and `examples` has one cell of each:

        number, date, word, flag    what the cell is
        level, other                of a categorical type; a list or the like
        .  ,  dmy  mdy              can have only that decimal mark, or that order
        1.234  1,234  3/4           can be read two ways
        007  2019-20  CODE  NA      padded with zeros; a season; a few capitals; just "NA"
        %  Z  +09                   a percentage; a time with an offset; one other than UTC's
        -99                         may be a run of nines (of typed numbers, a batch counts once)

    `words` has the first few different cells that are neither numbers nor dates. `zone` is that of
    the first typed times that have one.
    """

    sorts: Counter[str] = field(default_factory=Counter)
    texts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    words: set[str] = field(default_factory=set)
    zone: str | None = None

    def kind(self) -> Kind | None:
        """None for a column that is empty, or of a type with no meaning here."""
        sorts = self.sorts
        numbers, days, words = sorts["number"], sorts["date"], sorts["word"]
        # Seasons such as 2019-20 are a category, though 2011-12 looks like a month.
        if sorts["level"] or (sorts["2019-20"] and not numbers):
            return "category"
        if sorts["flag"] or (words and self._holds_flags()):
            return "flag"
        if not numbers + days + words:
            return None
        if numbers + days >= words or self._words_are_stand_ins():
            return "number" if numbers >= days else "date"
        return "category"

    def is_mostly_distinct(self) -> bool:
        distinct = len(self.texts)
        return distinct > MAX_INDICATORS or 2 * distinct > self.texts.total()

    def is_mixed(self) -> bool:
        """Whether there are too many different words among the numbers to be slips."""
        return self.sorts["word"] > 0.1 * self.sorts["number"] and self._count_words() > 20

    def is_codes(self) -> bool:
        """Whether these are digits padded with zeros to one width, as postal codes are."""
        if not self.sorts["007"] or self.sorts["word"]:
            return False
        return len(set(map(len, self.texts))) == 1 and all(map(str.isdigit, self.texts))

    def _holds_flags(self) -> bool:
        # A lone "t" or "f" may as well be a size or a sex.
        texts = self.texts.keys()
        return texts == {"t", "f"} or any(texts <= words for words in _FLAG_SETS)

    def _words_are_stand_ins(self) -> bool:
        """Even in most rows, one or two words among many different numbers are not a category."""
        if len(self.words) == 1 and not any(map(str.isdigit, *self.words)):
            return len(self.texts) > 6  # such as "MM", and unlike "5+"
        return len(self.words) <= _FEW_WORDS and len(self.texts) > 20

    def _count_words(self) -> int:
        return sum(any(map(str.isalpha, text)) for text in self.texts)


def favoured(surveys: Collection[Survey], options: tuple[str, str]) -> str | None:
    """Which of two conventions more cells show, if any do."""
    votes = {option: sum(survey.sorts[option] for survey in surveys) for option in options}
    return max(options, key=votes.__getitem__) if any(votes.values()) else None


def take_in(surveys: Mapping[str, Survey], frame: pl.DataFrame, weight: int = 1) -> None:
    """Count a batch's cells; with a weight of -1, take them out again."""
    texts = []
    for cells in frame:
        sort = _sort_of(cells.dtype)
        if sort is None:
            texts.append(cells.name)
        else:
            filled = cells.count()
            if cells.dtype.is_numeric() and filled:
                least = (np.float32 if cells.dtype == pl.Float32 else np.float64)(cells.min())  # type: ignore[arg-type]
                filled = 0 if np.isnan(least) else filled
                surveys[cells.name].sorts["-99"] += run_of_nines(least) is not None
            if isinstance(cells.dtype, pl.Datetime):
                surveys[cells.name].zone = surveys[cells.name].zone or cells.dtype.time_zone
            surveys[cells.name].sorts[sort] += weight * filled
    if texts and frame.height:
        _take_in_text([surveys[name] for name in texts], frame[texts], weight)


def _sort_of(dtype: pl.DataType) -> str | None:
    if dtype == pl.String:
        return None
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Time, pl.Null):
        return "number"
    if dtype.is_temporal():
        return "date"
    if dtype == pl.Boolean:
        return "flag"
    return "level" if dtype in (pl.Categorical, pl.Enum) else "other"


def _take_in_text(surveys: list[Survey], frame: pl.DataFrame, weight: int) -> None:
    # All columns go through the patterns together, and each distinct cell only once.
    cell, rows = pl.col("cell"), pl.col("len").cast(pl.Int64) * weight
    column = pl.int_range(frame.height * frame.width, eager=True) // frame.height
    distinct = (
        pl.DataFrame({"column": column, "cell": pl.concat(frame.get_columns())})
        .group_by("column", "cell", maintain_order=True)
        .len()
        .with_columns(tidy(cell), written=cell.str.strip_chars())
    )
    capitals = distinct.filter(pl.col("written").str.contains("^[A-Z]{2,5}$"))
    capitals = capitals.with_columns(
        sort=pl.when(cell == "na").then(pl.lit("NA")).otherwise(pl.lit("CODE"))
    )
    distinct = distinct.filter(~cell.str.contains(TEXT_GAP))
    open_columns = [at for at, s in enumerate(surveys) if len(s.texts) <= MAX_INDICATORS]
    texts = distinct.filter(pl.col("column").is_in(open_columns)).select("column", cell, rows)
    for at, text, count in texts.iter_rows():
        counts = surveys[at].texts
        counts[text] += count
        if counts[text] <= 0:
            del counts[text]
    sorted_cells = _sorted_cells(distinct.filter(~cell.str.contains(GAP)))
    sorted_cells = pl.concat([sorted_cells, capitals])
    summary = sorted_cells.group_by("column", "sort").agg(
        rows.sum(), pl.first("written"), cell.unique().head(_FEW_WORDS + 1)
    )
    for at, sort, count, example, few in summary.iter_rows():
        surveys[at].sorts[sort] += count
        surveys[at].examples.setdefault(sort, example)
        if sort == "word":
            surveys[at].words.update(few)


def _sorted_cells(cells: pl.DataFrame) -> pl.DataFrame:
    """The cells again, once under each sort that they count as."""
    cell, point, comma = pl.col("cell"), pl.col("point"), pl.col("comma")
    cells = cells.with_columns(point=is_number(cell, "."), comma=is_number(cell, ","))
    in_dollars = cell.str.contains("[$£]")
    tests = {
        "number": point | comma,
        ".": point & (~comma | (in_dollars & cell.str.contains(",", literal=True))),
        ",": comma & ~point,
        "1.234": point & comma & cell.str.contains(".", literal=True),
        "1,234": point & comma & cell.str.contains(",", literal=True),
        "-99": cell.str.contains("^[-−–]9[9.,]*0*$"),
        "%": (point | comma) & cell.str.ends_with("%"),
        "007": cell.str.contains("^0[0-9]{2,}$"),
    }
    found = [cells.filter(test).with_columns(sort=pl.lit(sort)) for sort, test in tests.items()]
    others = cells.filter(~point & ~comma)
    tests = {"word": pl.lit(True)}
    if others["cell"].str.contains("[0-9]{2}").any():
        others = others.hstack(dates.parts(others["cell"]).drop("year"))
        first, second, is_open = pl.col("first"), pl.col("second"), pl.col("open")
        lower, upper = pl.min_horizontal(first, second), pl.max_horizontal(first, second)
        month = pl.when(is_open).then(lower).otherwise(first)
        is_date = ((lower >= 1) & (month <= 12) & (upper <= 31)).fill_null(False)
        tests = {
            "word": ~is_date,
            "date": is_date,
            "2019-20": cell.str.contains("^[0-9]{4}-(00|1[3-9]|[2-9][0-9])$"),
            "dmy": is_date & is_open & (first > 12),
            "mdy": is_date & is_open & (second > 12),
            "Z": is_date & pl.col("zoned"),
            "+09": is_date & pl.col("off_utc"),
            "3/4": is_date & is_open & (upper <= 12) & (first != second),
        }
    found += [others.filter(test).with_columns(sort=pl.lit(sort)) for sort, test in tests.items()]
    return pl.concat(frame.select("column", "cell", "len", "written", "sort") for frame in found)
