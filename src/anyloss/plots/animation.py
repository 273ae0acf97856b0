"""The line settling on the data, beside the point descending the cost."""

import os
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from anyloss.atomic import replacing
from anyloss.evaluation.case import Column
from anyloss.evaluation.framing import in_view, spaced
from anyloss.minimizing import Minimum
from anyloss.plots import style
from anyloss.plots.stages import Stage, stages
from anyloss.plots.subjects import case_of, listed, run_of
from anyloss.solvers.history import History

SIZE = (10.0, 4.2)
_MAX_FRAMES = 50
_PAUSE = 1500  # milliseconds on the last frame
_TRAIL: dict[str, Any] = {"lw": 1.5, "marker": "o", "ms": 8, "mec": "white", "markevery": [-1]}
_LINE: dict[str, Any] = {"lw": 2.4}


def animation(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Axes | None = None,
    *,
    columns: Sequence[Column] | None = None,
    sample_weight: Any = None,
    loss_data: Any = None,
) -> "Film":
    """A matplotlib animation of a fit, or of a result of `minimize`. `ax` is split in two.

    Call `.save("descent.gif")` on it, or let a notebook show it.
    """
    is_fit = not isinstance(model, Minimum)
    subject = case_of(model, X, y, sample_weight, loss_data) if is_fit else model
    history, failed = run_of(subject)
    frames = spaced(min(in_view(history, failed) + 3, len(history)), _MAX_FRAMES)
    return Film(stages(subject, listed(columns)), history, frames, style.axes(ax, SIZE))


class Film(FuncAnimation):
    """`frames` are the rows of the history to show."""

    def __init__(self, views: list[Stage], history: History, frames: np.ndarray, ax: Axes) -> None:
        self.figure = ax.figure.figure
        self._count, self._delay = len(frames), int(np.clip(5000 / len(frames), 100, 700))
        self._moving = []
        for view, panel in zip(views, [ax, style.split(ax, 0.5, beside=True)], strict=True):
            for track in view(panel, history.iteration[frames]):
                options = _TRAIL if track.is_point else _LINE
                (line,) = panel.plot([], [], color=track.colour, zorder=6, **options)
                self._moving.append((line, track))
        self._captions = [
            f"iteration {history.iteration[at]:,}: {style.number(history.objective[at])}"
            for at in frames
        ]
        box = {"fc": "white", "ec": style.FAINT, "alpha": 0.9, "boxstyle": "round"}
        where: dict[str, Any] = {"transform": ax.transAxes, "va": "top", "in_layout": False}
        self._caption = ax.text(0.03, 0.96, "", color=style.INK, bbox=box, zorder=7, **where)
        super().__init__(self.figure, self._show, self._count, interval=self._delay)

    def save(self, filename: Any, *more: Any, **options: Any) -> None:
        """As matplotlib's. A GIF with no other options is written several times faster."""
        if more or options or not os.fspath(filename).lower().endswith(".gif"):
            return super().save(filename, *more, **options)
        with replacing(filename) as file:
            return self._write_gif(file)

    def _repr_html_(self) -> str:
        return self.to_jshtml()

    def _show(self, frame: int) -> list[Artist]:
        for line, track in self._moving:
            line.set_data(*track.shapes[slice(frame + 1) if track.is_point else frame].T)
        self._caption.set_text(self._captions[frame])
        return [*(line for line, _ in self._moving), self._caption]

    def _write_gif(self, file: BinaryIO) -> None:
        """What stands still is drawn once."""
        self._init_draw()  # type: ignore[attr-defined]
        shown, moving = self.figure.canvas, self._show(0)
        canvas, images = FigureCanvasAgg(self.figure), []
        try:
            for artist in moving:
                artist.set_animated(True)
            canvas.draw()
            background = canvas.copy_from_bbox(self.figure.bbox)
            for frame in range(self._count):
                canvas.restore_region(background)
                for artist in self._show(frame):
                    self.figure.draw_artist(artist)
                images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
        finally:
            self.figure.set_canvas(shown)
            for artist in moving:
                artist.set_animated(False)
        first, *rest = _in_one_palette(images)
        delays = [self._delay] * len(rest) + [_PAUSE]
        first.save(file, "GIF", save_all=True, append_images=rest, duration=delays, loop=0)


def _in_one_palette(images: list[Image.Image]) -> list[Image.Image]:
    """What stands still then neither flickers nor is stored twice."""
    palette = images[-1].quantize(255)
    colours = np.reshape(palette.getpalette() or [], (-1, 3))
    colours[colours.min(axis=1) >= 248] = 255  # or the paper turns grey
    palette.putpalette(colours.ravel().tolist())
    return [image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images]
