"""The pictures that a slider steps through, and the numbers that go with each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from anyloss.evaluation.framing import spaced
from anyloss.plots import style
from anyloss.plots.stages import Stage, Track, rows_at
from anyloss.report import svg
from anyloss.solvers.history import History

MAX_FRAMES = 1001
_UNITS = 720  # to the inch, in which whole numbers are exact enough

Reading = tuple[str, History, np.ndarray]  # a label, and a number for each row of the history


class Scene(NamedTuple):
    """`window` is the x, y, width and height of the plotted area, within the whole `size`."""

    svg: Markup
    size: list[int]
    window: list[int]
    tracks: list[dict[str, Any]]


@dataclass(frozen=True)
class Player:
    """`readings` has under each label a text for each frame."""

    scenes: list[Scene]
    caption: str
    iterations: list[int]
    readings: list[tuple[str, list[str]]]

    @classmethod
    def of(cls, stages: Sequence[Stage], readings: Sequence[Reading], caption: str) -> "Player":
        histories = dict.fromkeys(history for _, history, _ in readings)
        recorded = np.unique(np.concatenate([history.iteration for history in histories]))
        iterations = recorded[spaced(len(recorded), max(MAX_FRAMES // len(histories), 10))]
        texts = [
            (label, [style.number(value, 6) for value in values[rows_at(history, iterations)]])
            for label, history, values in readings
        ]
        scenes = [_scene(stage, iterations, f"scene {at}") for at, stage in enumerate(stages)]
        return cls(scenes, caption, iterations.tolist(), texts)

    @property
    def data(self) -> dict[str, Any]:
        """What the page's script needs."""
        return {
            "iterations": self.iterations,
            "readings": [texts for _, texts in self.readings],
            "tracks": [track["frames"] for scene in self.scenes for track in scene.tracks],
        }


def _scene(stage: Stage, iterations: np.ndarray, name: str) -> Scene:
    ax = style.offscreen(svg.SIZE)
    tracks = stage(ax, iterations)
    picture = svg.inline(ax, name)  # drawing settles where the axes are
    size = np.multiply(svg.SIZE, _UNITS)
    left, bottom, width, height = ax.get_position().bounds
    window = np.array([left, 1 - bottom - height, width, height]) * np.tile(size, 2)
    place = _placing(ax, size)
    return Scene(picture, _whole(size), _whole(window), [_track(each, place) for each in tracks])


def _placing(ax: Axes, size: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From the data's coordinates to the page's, which run downwards."""
    to_figure = ax.transData + ax.figure.transFigure.inverted()
    return lambda points: (to_figure.transform(points) * [1, -1] + [0, 1]) * size


def _track(track: Track, place: Callable[[np.ndarray], np.ndarray]) -> dict[str, Any]:
    """Each frame is points as SVG lists them, or empty if the run has overflowed."""
    with np.errstate(all="ignore"):
        shapes = place(track.shapes.reshape(-1, 2)).reshape(len(track.shapes), -1, 2)
    frames = [
        " ".join(f"{x},{y}" for x, y in _whole(shape)) if np.isfinite(shape).all() else ""
        for shape in shapes
    ]
    return {"frames": frames, "colour": track.colour, "is_point": track.is_point}


def _whole(values: np.ndarray) -> Any:
    return values.round().astype(int).tolist()
