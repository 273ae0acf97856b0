"""What all the pictures share. Nothing here changes matplotlib's own settings."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.ticker import (
    FixedLocator,
    Formatter,
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    ScalarFormatter,
)

from anyloss.formatting import printable

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE, GREEN = COLOURS[:3]
INK, MUTED, FAINT, DOTS = "#1F2933", "#616E7C", "#E4E7EB", "#7B8794"
_DASHES = ("-", "--", "-.", ":")
SIZE = (7.0, 4.8)
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # a $ in a name is a dollar sign


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """The caller's axes, or a new figure's, which pyplot and notebooks will show."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def offscreen(size: tuple[float, float] = SIZE) -> Axes:
    """The axes of a figure that is only to be saved."""
    return Figure(figsize=size, layout="constrained").add_subplot()


def split(ax: Axes, share: float, *, beside: bool = False, **options: Any) -> Axes:
    """Give `share` of the room of `ax` to a new panel below it, or beside it."""
    shares = {"width_ratios" if beside else "height_ratios": [1 - share, share]}
    parts = _room(ax).subgridspec(1 + (not beside), 1 + beside, **shares)
    ax.set_subplotspec(parts[0])
    return ax.figure.add_subplot(parts[1], **options)


def grid(ax: Axes, shape: tuple[int, int], count: int) -> list[Axes]:
    """Share the room of `ax` among so many panels, of which it is the first."""
    cells = _room(ax).subgridspec(*shape)
    ax.set_subplotspec(cells[0])
    return [ax, *(ax.figure.add_subplot(cells[at]) for at in range(1, count))]


def _room(ax: Axes) -> SubplotSpec:
    if (room := ax.get_subplotspec()) is not None:
        return room
    left, bottom, right, top = ax.get_position().extents
    return ax.figure.add_gridspec(left=left, bottom=bottom, right=right, top=top)[0]


def as_dates(ax: Axes) -> None:
    """For days since 1970 along the bottom."""
    locator = AutoDateLocator(minticks=3, maxticks=6)
    ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))


def plain_ticks(bar: Axes) -> None:
    """For a colour bar."""
    bar.tick_params(color=DOTS, labelcolor=MUTED, labelsize=9)
    bar.yaxis.set_major_formatter(_FullTicks())


def series(index: int) -> dict[str, Any]:
    """The style of one line among several, told from its neighbours by more than its colour."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def scatter(
    ax: Axes, x: np.ndarray, y: np.ndarray, weights: np.ndarray, colour: str = DOTS
) -> None:
    """A dot's area follows its row's weight, as far as it stays a dot."""
    size, alpha = (np.interp(np.log10(len(x)), [1, 3.3], ends) for ends in ([36, 7], [1, 0.45]))
    areas = size * weights.clip(0.3, 12)
    ax.scatter(x, y, areas, color=colour, alpha=alpha, lw=0, zorder=2, rasterized=len(x) > 300)


def frame(ax: Axes, x: Any = None, y: Any = None, margin: float = 0.06) -> None:
    """Fix the limits around these values, so that nothing drawn later can stretch them."""
    for given, limit in (x, ax.set_xlim), (y, ax.set_ylim):
        if given is not None and (finite := np.asarray(given)[np.isfinite(given)]).size:
            low, high = finite.min(), finite.max()
            room = margin * (high - low) if high - low > 1e-13 * abs(high) else abs(high) / 10 or 1
            limit(low - room, high + room)


def clipped(ax: Axes, x: Any, y: Any) -> np.ndarray:
    """Points as rows, with any far outside the frame drawn in along the same bearing."""
    limits = np.array([ax.get_xlim(), ax.get_ylim()])
    centre, size = limits.mean(axis=1), np.ptp(limits, axis=1)
    points = np.stack(np.broadcast_arrays(x, y), axis=-1).astype(float)
    with np.errstate(all="ignore"):
        away = abs((points - centre) / size).max(axis=-1, keepdims=True)
        return np.where(away > 1e3, centre + (points - centre) / (away / 1e3), points)


def clipped_lines(ax: Axes, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A line's points as rows, or several lines'. A straight line that is far too steep to see is
    made less so. A curve keeps its shape, and is cut off far outside the frame."""
    centre, size = np.mean(ax.get_ylim()), np.ptp(ax.get_ylim())
    with np.errstate(all="ignore"):
        far = abs(y - centre) if len(x) > 2 else abs(y - centre).max(axis=-1, keepdims=True)
        excess = np.maximum(far / size / 1e3, 1)
        y = np.where(excess > 1, centre + (y - centre) / excess, y)
    return np.stack(np.broadcast_arrays(x, y), axis=-1)


def finish(ax: Axes, title: str = "", x: str = "", y: str = "", notes: Iterable[str] = ()) -> Axes:
    """Label the picture. `notes` go under the title."""
    width = ax.get_position().width * ax.figure.figure.get_figwidth()
    if isinstance(ax.yaxis.get_major_locator(), FixedLocator):  # names down the side take room
        width -= 0.075 * max((len(name.get_text()) for name in ax.get_yticklabels()), default=0)
    lines = textwrap.wrap(" ".join(filter(None, notes)), max(int(width * 15), 20))
    if title:
        heading = textwrap.fill(
            shown(title, 110), max(int(width * 10.5), 20), break_long_words=False
        )
        pad = 8 + 11.5 * len(lines)
        ax.set_title(heading, loc="left", size=11.5, weight="bold", color=INK, pad=pad, **LITERAL)
    if lines:
        where: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        note = "\n".join(lines)
        ax.annotate(note, (0, 1), (0, 5), va="bottom", size=8.5, color=MUTED, **where, **LITERAL)
    ax.set_xlabel(shown(x, int(np.clip(width * 12.5, 36, 70))), color=INK, **LITERAL)
    ax.set_ylabel(shown(y), color=INK, **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(DOTS)
    ax.tick_params(which="both", color=DOTS, labelcolor=MUTED, labelsize=9)
    ax.grid(color=FAINT, lw=0.7)
    ax.set_axisbelow(True)
    _set_ticks(ax.xaxis, int(np.clip(1.2 * width, 2, 7)))
    _set_ticks(ax.yaxis, 6)
    if hasattr(ax, "zaxis"):
        _set_ticks(ax.zaxis, 4)
    return ax


def _set_ticks(axis: Any, most: int) -> None:
    if axis.get_scale() != "linear":
        axis.set_major_formatter(FuncFormatter(_FullTicks()))
        axis.set_minor_formatter(NullFormatter())
        low, high = axis.get_view_interval()
        if axis.get_scale() == "log" and high < 300 * low:  # too few powers of ten to read it by
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    elif type(axis.get_major_formatter()) is ScalarFormatter:
        axis.set_major_formatter(_FullTicks())
        if isinstance(locator := axis.get_major_locator(), MaxNLocator):
            locator.set_params(nbins=most, steps=[1, 2, 5, 10], min_n_ticks=min(most, 3))


def legend(ax: Axes, handles: Sequence[Artist], labels: Iterable[str], loc: Any = "best") -> None:
    options: dict[str, Any] = {"fontsize": 8.5, "edgecolor": FAINT, "framealpha": 0.92}
    # The texts are set afterwards, as matplotlib would hide a name that starts with "_".
    box = ax.legend(handles, ["-"] * len(handles), loc=loc, labelcolor=INK, **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=shown(label, 56), **LITERAL)
    box.set_in_layout(False)


def nothing_to_show(ax: Axes, reason: str) -> None:
    ax.text(0.5, 0.5, reason, ha="center", color=MUTED, transform=ax.transAxes)


def shown(text: str, most: int = 44) -> str:
    """A user's text on one line of limited length.

    >>> shown("the price that was paid", 13)
    'the pr…s paid'
    """
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def number(value: float, digits: int = 4) -> str:
    """
    >>> number(46479.59), number(6.2e9), number(2 / 3), number(float("nan"))
    ('46,480', '6.2e9', '0.6667', 'undefined')
    """
    if np.isnan(value):
        return "undefined"
    if 10**digits <= abs(value) < 1e7:
        return f"{value:,.0f}"
    text = f"{value + 0.0:.{digits}g}"
    return _power(value, digits) if "e" in text else text


def digits_apart(values: Any) -> int:
    """Enough digits to tell each of some ascending values from the next."""
    with np.errstate(all="ignore"):
        ratio = np.median(np.abs(values)) / np.median(np.diff(values)) if len(values) > 1 else 1
    return int(np.clip(2.5 + np.log10(max(np.nan_to_num(abs(ratio)), 1)), 3, 15))


class _FullTicks(Formatter):
    """Each tick in full, with no factor or offset tucked into a corner."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return number(x).replace("-", "−")

    def format_ticks(self, values: list[float]) -> list[str]:
        ticks = np.array(values, float)
        size, digits = abs(ticks).max(initial=0), digits_apart(ticks)
        ticks[abs(ticks) < 1e-12 * size] = 0
        if 1e4 <= size < 1e7:
            texts = [f"{tick:,.{max(digits, 7)}g}" for tick in ticks]
        else:
            texts = [
                number(tick, max(digits, 4)) if size < 1e4 else _power(tick, digits)
                for tick in ticks
            ]
        return [text.replace("-", "−") for text in texts]


def _power(value: float, digits: int) -> str:
    mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}" if value else "0"
