"""Several fits of one table, side by side."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from anyloss.columns import Target
from anyloss.errors import did_you_mean
from anyloss.evaluation.display import Displayed, Part
from anyloss.evaluation.measures import why_undefined
from anyloss.evaluation.parameters import is_plain
from anyloss.evaluation.reading import of_classes, of_link
from anyloss.formatting import number
from anyloss.model import Model
from anyloss.problem.losses import resolve
from anyloss.problem.settings import Settings
from anyloss.solvers.history import History
from anyloss.solvers.loop import Outcome
from anyloss.solvers.result import Fit

_HEADINGS = {
    "loss": "Own loss",
    "score": "Removed",
    "auc": "AUC",
    "brier": "Brier",
    "share_under": "Under",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
}


@dataclass(frozen=True, eq=False)
class Contender:
    """`fit` is on all the rows, and has its history even if it failed. `metrics` are on those rows.

    `cv_metrics` are of the predictions for rows that each fold did not see, and `cost` is their
    mean under the comparison's `score`. Each is None where it was not or could not be measured.
    `model` is the fit with its columns, for drawing.
    """

    label: str
    settings: Settings
    fit: Fit
    metrics: dict[str, float] | None = None
    cv_metrics: dict[str, float] | None = None
    cost: float | None = None
    rank: int | None = None
    notices: Sequence[str] = ()
    model: Model | None = None

    @property
    def failed(self) -> bool:
        return self.fit.outcome.failed

    @property
    def coef(self) -> np.ndarray:
        return self.fit.coef

    @property
    def intercept(self) -> float:
        return self.fit.intercept

    @property
    def history(self) -> History:
        return self.fit.history

    def as_dict(self, names: Sequence[str]) -> dict[str, Any]:
        fit, coef = self.fit, dict(zip(names, self.coef.tolist(), strict=True))
        return {
            "label": self.label,
            "loss": str(fit.loss),
            "rank": self.rank,
            "cost": self.cost,
            "cv_metrics": self.cv_metrics,
            "metrics": self.metrics,
            "coef": None if self.failed else coef,
            "intercept": None if self.failed else self.intercept,
            "iterations": fit.n_iter,
            "objective": fit.objective,
            "gap": fit.gap,
            "converged": fit.converged,
            "message": fit.message,
            "outcome": str(fit.outcome),
            "notices": list(self.notices),
        }


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """The contenders, cheapest first if there is a `score` to rank by, and otherwise as given.

    `names` are the columns'. `folds` is 0 if only the descents were compared.
    """

    contenders: list[Contender]
    names: Sequence[str]
    target: Target
    score: str | None
    folds: int
    in_order: bool

    def __getitem__(self, key: int | str) -> Contender:
        """A contender, by its place or its label."""
        if not isinstance(key, str):
            return self.contenders[key]
        labelled = {each.label: each for each in self.contenders}
        if key not in labelled:
            raise KeyError(f'No contender is labelled "{key}".{did_you_mean(key, labelled)}')
        return labelled[key]

    def __len__(self) -> int:
        return len(self.contenders)

    @property
    def best(self) -> Contender | None:
        return next((each for each in self.contenders if each.rank == 1), None)

    @property
    def notices(self) -> list[str]:
        """What the fits noticed about the columns."""
        return list(dict.fromkeys(said for each in self.contenders for said in each.fit.notices))

    def with_models(self, make: Callable[[Fit, dict[str, Any]], Model]) -> "Comparison":
        """`make` takes a fit and its options."""
        models = (replace(c, model=make(c.fit, c.settings.as_options())) for c in self.contenders)
        return replace(self, contenders=list(models))

    def parts(self) -> list[Part]:
        eventful = any(
            each.settings.is_textbook or not each.fit.converged for each in self.contenders
        )
        return [
            *([self._validation()] if self.folds else []),
            *([self._descents()] if eventful or not self.folds else []),
            self._coefficients(),
        ]

    def as_dict(self) -> dict[str, Any]:
        contenders = [each.as_dict(self.names) for each in self.contenders]
        return {"score": self.score, "folds": self.folds, "contenders": contenders}

    def _validation(self) -> Part:
        keys = self._metrics()
        cells = [["", *(["Rank", "Cost"] if self.score else []), *map(_HEADINGS.__getitem__, keys)]]
        rows = "later rows than each" if self.in_order else "rows left out of each"
        said = [f"Cross-validated in {self.folds} folds, on {rows} fit."]
        under = ", and Under the share of rows under-predicted" if "share_under" in keys else ""
        said.append(f"Removed is the share of its own loss{under}.")
        if self.score:
            said.append(
                f"The cost is the mean loss under {resolve(self.score):.8g}, for all alike."
            )
        else:
            said.append("Each has its own loss, so there is no ranking. Name a score to get one.")
        for each in self.contenders:
            ranking = [str(each.rank or "-"), _cell(each.cost, 6)] if self.score else []
            found = each.cv_metrics or {}
            cells.append([each.label, *ranking, *(_cell(found.get(key), 6) for key in keys)])
            said += _undefined(found)
        for notice in dict.fromkeys(one for each in self.contenders for one in each.notices):
            labels = [each.label for each in self.contenders if notice in each.notices]
            said.append(notice if len(labels) == len(self) else f"{' and '.join(labels)}: {notice}")
        return Part("On rows held out", cells, list(dict.fromkeys(said)))

    def _metrics(self) -> list[str]:
        """Those that apply to any contender."""
        found = {key for each in self.contenders for key in each.cv_metrics or ()}
        return [key for key in _HEADINGS if key in found]

    def _descents(self) -> Part:
        cells, said = [["", "Outcome", "Iterations", "Objective", "Gap"]], []
        for each in self.contenders:
            fit = each.fit
            reached = ["-", "-"] if each.failed else [number(fit.objective), number(fit.gap, 2)]
            cells.append([each.label, str(fit.outcome), f"{fit.n_iter:,}", *reached])
            if fit.outcome not in (Outcome.CONVERGED, Outcome.OUT_OF_ITERATIONS):
                said.append(f"{each.label}: {fit.message}")
        return Part("Descents", cells, said)

    def _coefficients(self) -> Part:
        intercept = self[0].fit.has_intercept
        listed, shrunk = (
            np.append(np.ones(int(intercept), bool), is_plain(self[0].fit)),
            self[0].fit.freedom,
        )
        names = compress([*(["intercept"] if intercept else []), *self.names], listed)
        columns = [["", *names, *shrunk]]
        for each in self.contenders:
            values = np.roll(each.fit.x, intercept)[listed].tolist()
            cells = [_cell(None if each.failed else value, 8) for value in values]
            columns.append(
                [each.label, *cells, *(f"{edf:,.1f} edf" for edf in each.fit.freedom.values())]
            )
        link, *others = links = dict.fromkeys(each.fit.loss.link for each in self.contenders)
        said = [] if others else of_link(link)
        for link in links if others else ():
            labels = " and ".join(c.label for c in self.contenders if c.fit.loss.link == link)
            said += [f"{labels}: {sentence}" for sentence in of_link(link)]
        said += of_classes(self.target)
        if shrunk:
            said.append("A smooth or pooled term shows its effective degrees of freedom (edf).")
        return Part("Coefficients", list(zip(*columns, strict=True)), said)


def _undefined(metrics: dict[str, float]) -> Iterator[str]:
    """A sentence for each reason."""
    reasons = why_undefined(metrics)
    for reason in dict.fromkeys(reasons.values()):
        labels = [_HEADINGS[key] for key in _HEADINGS if reasons.get(key) == reason]
        if len(labels) > 1:
            yield f"{', '.join(labels[:-1])} and {labels[-1]} are undefined: {reason}."
        elif labels:
            yield f"{labels[0]} is undefined: {reason}."


def _cell(value: float | None, digits: int) -> str:
    return "-" if value is None else number(value, digits)
