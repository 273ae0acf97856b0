"""A picture as SVG inside a page, where its words stay text."""

import io
import re
import warnings
from typing import NamedTuple, cast

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

SIZE = (5.0, 3.9)  # inches: small, so that the labels can still be read on a phone
_MAX_BYTES = 120_000


class Picture(NamedTuple):
    svg: Markup
    caption: str


def inline(ax: Axes, name: str) -> Markup:
    """The figure that `ax` is in. `name` keeps its identifiers apart from other pictures'."""
    figure = cast(Figure, ax.figure)
    for dpi in 170, 130, 90, 50:
        if len(svg := _rendered(figure, name, dpi)) <= _MAX_BYTES:
            break
        for panel in figure.axes:  # too intricate to keep as curves
            for artist in [*panel.collections, *panel.lines]:
                artist.set_rasterized(True)
    return Markup(svg)


def _rendered(figure: Figure, name: str, dpi: int) -> str:
    file = io.StringIO()
    settings = {"svg.fonttype": "none", "svg.hashsalt": name, "svg.image_inline": True}
    with rc_context(settings | {"savefig.bbox": None}), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
        metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(file, format="svg", dpi=dpi, metadata=metadata)
    svg = re.sub(
        r".*?<svg [^>]*(viewBox=\"[^\"]*\")[^>]*>",
        r"<svg \1>",
        file.getvalue(),
        count=1,
        flags=re.DOTALL,
    )
    return re.sub(r'<g id="[^"]*"', "<g", svg)
