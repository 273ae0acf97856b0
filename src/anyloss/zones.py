"""Time zones. A model reads every instant off one clock: that of the column it was fitted on.

A zone is a name such as Asia/Tokyo, or a fixed offset such as +05:30.
"""

import datetime
import re

import numpy as np

from anyloss.errors import InputError

UTC = "UTC"
OWN = "own"  # in a model of format 1, which reads a typed time off its own clock and text in UTC

_NAME = re.compile(r"[A-Za-z][\w/+-]*")
_OFFSET = re.compile(r"([-+])([01][0-9]|2[0-3]):([0-5][0-9])")


def named(zone: datetime.tzinfo) -> str:
    if (offset := zone.utcoffset(None)) is None:
        # dateutil knows a zone only by its file.
        name = re.sub(r"^tzfile\('(.*zoneinfo/)?(.*)'\)$", r"\2", str(zone))
        if not is_zone(name):
            raise InputError(
                f"The time zone {zone} has no name. Convert to one such as Asia/Tokyo."
            )
        return name
    minutes = offset // datetime.timedelta(minutes=1)
    hours, rest = divmod(abs(minutes), 60)
    return f"{'-' if minutes < 0 else '+'}{hours:02}:{rest:02}" if minutes else UTC


def is_zone(text: object) -> bool:
    return isinstance(text, str) and bool(_NAME.fullmatch(text) or _OFFSET.fullmatch(text))


def wall_clock(utc: np.ndarray, zone: str) -> np.ndarray:
    """What a clock in the zone shows at these instants."""
    if zone == UTC:
        return utc
    if offset := _OFFSET.fullmatch(zone):
        sign, hours, minutes = offset.groups()
        return utc + np.timedelta64(int(f"{sign}1") * (60 * int(hours) + int(minutes)), "m")
    import polars as pl

    instants = pl.Series(utc.astype("datetime64[us]")).dt.replace_time_zone(UTC)
    try:
        return instants.dt.convert_time_zone(zone).dt.replace_time_zone(None).to_numpy()
    except pl.exceptions.ComputeError:
        raise InputError(f'The time zone "{zone}" is not known.') from None


def check_match(name: str, found: str | None, fitted: str | None) -> None:
    """Times with no zone are on a clock that nobody has named. Only UTC is taken to be that one."""
    if fitted is None and found not in (None, UTC, "Etc/UTC", "GMT", "+00:00"):
        raise InputError(
            f'The times in "{name}" have a time zone, but those that the model was fitted on had '
            "none. Convert them to the clock of the fitted times and drop the zone, or fit on "
            "times that have one."
        )
