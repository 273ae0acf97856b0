"""The pictures of one result by the name of their kind, for the command line and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from anyloss import plots
from anyloss.atomic import replacing
from anyloss.evaluation import Summary
from anyloss.evaluation.case import Case
from anyloss.evaluation.loss_curves import within_range
from anyloss.minimizing import Minimum
from anyloss.plots import style
from anyloss.plots.animation import SIZE as WIDE
from anyloss.plots.subjects import along_the_bottom, cases_of, foremost
from anyloss.problem.links import IDENTITY

_DPI = 150


@dataclass(frozen=True, eq=False)
class Album:
    """`subject` is one fit, several by label, or a result of `minimize`. A picture over one
    coordinate takes the first of the `columns`."""

    subject: Case | dict[str, Case] | Minimum
    columns: Sequence[str] = ()
    candidates: Sequence[Sequence[float]] | None = None
    summary: Summary | None = None

    @property
    def most_fitting(self) -> str:
        if isinstance(self.subject, Minimum):
            return "path" if len(self.subject.names) <= 2 or self.columns else "convergence"
        cases = list(cases_of(self.subject).values())
        if self.columns or self.candidates:
            return "lines" if self.candidates else "fit"
        if any(case.failed for case in cases) or is_race(cases):
            return "convergence"
        if len(cases) == 1 and cases[0].loss.is_logistic:
            return "calibration"
        encoding = cases[0].model.encoding
        if len(encoding.names) == 1 or (len(encoding.inputs) == 1 and not encoding.categories):
            return "fit"
        if encoding.shrunk and len(cases) == 1:
            return "effects"
        return "predictions" if len(cases) == 1 else "coefficients"

    def draw(self, kind: str, ax: Axes) -> Any:
        subject: Any = self.subject
        match kind:
            case "path":
                return plots.path(subject, ax, variables=self.columns)
            case "fit":
                return plots.fit(subject, ax=ax, column=self.along)
            case "lines":
                return plots.lines(subject, ax=ax, column=self.along, candidates=self.candidates)
            case "cost":
                return plots.cost(subject, ax=ax, column=next(iter(self.columns), None))
            case "contours" | "surface" | "animation":
                return getattr(plots, kind)(subject, ax=ax, columns=self.columns)
            case "coefficients":
                return plots.coefficients(subject, ax=ax, summary=self.summary)
            case "effects":
                return plots.effects(subject, ax=ax, terms=self.columns, summary=self.summary)
            case "losses":
                return _losses(list(cases_of(subject).values()), ax)
        return getattr(plots, kind)(subject, ax=ax)

    def save(self, kind: str, path: str) -> None:
        if kind == "animation":
            self.draw(kind, style.offscreen(WIDE)).save(path)
        else:
            save(self.draw(kind, style.offscreen()), path)

    @property
    def along(self) -> str | int | None:
        return along_the_bottom(foremost(cases_of(self.subject).values()), self.columns)


def is_race(cases: Sequence[Case]) -> bool:
    """Whether these are several descents to one minimum."""
    options = [case.model.options for case in cases]
    problems = {str([each.get(name) for name in ("loss", "link", "l1", "l2")]) for each in options}
    return len(problems) == 1 < len(cases)


def save(ax: Axes, path: str) -> None:
    """Write the figure that `ax` is in, in the format that the name ends with."""
    with replacing(path) as file:
        cast(Figure, ax.figure).savefig(file, format=Path(path).suffix[1:].lower(), dpi=_DPI)


def _losses(cases: list[Case], ax: Axes) -> Axes:
    """Over the residuals that the fit has, and for a typical row if the loss differs by row."""
    case = foremost(cases)
    sample = case.sample
    reach = np.quantile(abs(case.targets - case.predictions), 0.98)
    # A loss is a function of the prediction, whatever link a model reaches that by.
    losses = list(dict.fromkeys(each.loss.with_link(IDENTITY) for each in cases))
    data = {name: float(np.median(column)) for name, column in sample.data.items()}
    actual = float(np.median(sample.y)) if any(loss.cost.uses_y for loss in losses) else None
    middle = 0 if actual is None else np.median(case.targets)
    visible = 1e-9 * abs(case.targets).max() < reach < 1e99
    span = (middle - reach, middle + reach) if visible else None
    if any(loss.domain for loss in losses):  # a typical y may be on the edge, as a count of 0 is
        positive = sample.y[sample.y > 0]
        actual = float(np.median(positive)) if len(positive) else 1.0
        span = within_range(losses, 3 * actual)
    return plots.losses(losses, ax=ax, actual=actual, range=span, loss_data=data)
