"""Dates as people write them -> days since 1970."""

import polars as pl

from anyloss import zones
from anyloss.columns import DateOrder

_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_NAME = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_DAY, _YEAR = "[0-9]{1,2}", "[0-9]{4}|[0-9]{2}"
# Each spelling of the day, and how to rewrite it with the year first. In 03/04/2020 the order of
# the other two is open, which the slash records.
_SPELLINGS = {
    f"([0-9]{{4}})[-/.]({_DAY})[-/.]({_DAY})": "$1-$2-$3",
    f"({_DAY})[-/]({_DAY})[-/]({_YEAR})": "$3-$1/$2",
    rf"({_DAY})\.({_DAY})\.([0-9]{{4}})": "$3-$2-$1",
    r"([0-9]{2})\.([0-9]{2})\.([0-9]{2})": "$3-$2-$1",
    f"({_DAY})(?:st|nd|rd|th)?[-. ]*({_NAME})[-., ]*({_YEAR})": "$3-$2-$1",
    f"({_NAME})[-. ]+({_DAY})(?:st|nd|rd|th)?[-, ]+({_YEAR})": "$3-$1-$2",
    f"({_NAME})[-. ]+([0-9]{{4}})": "$2-$1-1",
    "((?:19|20)[0-9]{2})-([0-9]{2})": "$1-$2-1",
}
_PARTS = (
    "^(?<year>[0-9]+)-(?<first>[0-9a-z]{1,3})[a-z]*(?<open>[-/])(?<second>[0-9]+);"
    r"(?:[t, ]+(?<hour>[012]?[0-9]):(?<minute>[0-5][0-9])(?::(?<seconds>[0-6][0-9](?:\.[0-9]+)?))?"
    " ?(?<half>[ap]m)? ?(?<utc>z|utc|gmt)?"
    "(?:(?<sign>[-+])(?<ahead>[0-9]{2}):?(?<extra>[0-9]{2})?)?)?$"
)


def parts(cells: pl.Series) -> pl.DataFrame:
    """Tidy cells taken apart. `open` marks dates whose `first` may be the day or the month,
    `zoned` those that say how they stand to UTC, and `off_utc` those that differ from it."""
    cell = pl.col("cell")
    frame = cells.to_frame("cell").with_columns(rewritten=pl.lit(None, pl.String))
    for spelling, order in _SPELLINGS.items():
        pattern = f"^{spelling}(?<time>[t, ].*)?$"
        if cells.str.contains(pattern).any():
            found = cell.str.replace(pattern, order + ";$time")
            found = pl.when(cell.str.contains(pattern)).then(found)
            frame = frame.with_columns(pl.coalesce("rewritten", found))
            if frame["rewritten"].null_count() == cells.null_count():
                break
    months = {name: str(number) for number, name in enumerate(_MONTHS, 1)}
    year = pl.col("year").cast(pl.Int32)
    century = pl.when(year < 69).then(2000).otherwise(1900)
    return (
        frame["rewritten"]
        .str.extract_groups(_PARTS)
        .struct.unnest()
        .with_columns(
            year + pl.when(pl.col("year").str.len_bytes() == 2).then(century).otherwise(0),
            pl.col("first").replace(months).cast(pl.Int32),
            pl.col("second").cast(pl.Int32),
            pl.col("open") == "/",
            pl.col("hour", "minute", "seconds", "ahead", "extra").cast(pl.Float64).fill_null(0),
            zoned=pl.col("utc").is_not_null() | pl.col("sign").is_not_null(),
        )
        .with_columns(off_utc=pl.col("ahead") + pl.col("extra") > 0)
    )


def days(cells: pl.Series, order: DateOrder | None, zone: str | None = None) -> pl.Series:
    """Tidy cells as days, null where they are not dates.

    A time with an offset is read off the clock of `zone`, which by default is UTC.
    """
    first, second, hour = pl.col("first"), pl.col("second"), pl.col("hour")
    day_first = pl.col("open") & (pl.lit(order == "dmy") if order else first > 12)
    month = pl.when(day_first).then(second).otherwise(first)
    day = pl.when(day_first).then(first).otherwise(second)
    # Not pl.format, which can panic here in Polars 1.35.
    date = pl.concat_str("year", month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    ahead = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    minutes = (hour - ahead * pl.col("ahead")) * 60 + pl.col("minute") - ahead * pl.col("extra")
    frame = parts(cells).with_columns(date=date, minutes=minutes)
    if zone is not None and zone not in (zones.UTC, zones.OWN):
        instants = pl.col("date").cast(pl.Datetime("us")) + pl.duration(minutes="minutes")
        utc = frame.select(instants).to_series().to_numpy()
        offsets = pl.Series(zones.wall_clock(utc, zone) - utc).dt.total_minutes()
        frame = frame.with_columns(pl.col("minutes") + pl.col("zoned") * offsets)
    time = (pl.col("minutes") * 60 + pl.col("seconds")) / 86_400
    return frame.select(pl.col("date").cast(pl.Float64) + time).to_series()
