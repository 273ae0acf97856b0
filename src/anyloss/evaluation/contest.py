"""Running a comparison: every combination of the choices, on the same rows and the same folds."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from anyloss import fitting
from anyloss.columns import Target
from anyloss.errors import FitError, InputError
from anyloss.evaluation.comparison import Comparison, Contender
from anyloss.evaluation.measures import measure, pooled
from anyloss.keys import GROUPS, ORDER
from anyloss.problem.losses import Loss, LossLike, resolve
from anyloss.problem.passes import mean_loss
from anyloss.problem.settings import Settings
from anyloss.rows import Block, Rows
from anyloss.selection.folds import Fold
from anyloss.selection.penalties import with_pilot_threshold
from anyloss.selection.splitting import Splitter
from anyloss.solvers.result import Fit
from anyloss.terms.encoding import Encoding

USUAL_LOSSES = "squared", "absolute", "huber"
_MODEL = "loss", "l1", "l2"

Fitter = Callable[[Rows, Settings], Fit]


@dataclass(frozen=True)
class Contest:
    """`choices` has the alternatives for each of loss, l1, l2, optimizer and learning_rate."""

    choices: Mapping[str, Sequence[Any]]
    score: Loss | None

    @classmethod
    def of(cls, choices: Mapping[str, Sequence[Any] | None], score: LossLike | None) -> "Contest":
        """A choice that is None has its default. With nothing to compare, the usual losses are."""
        given = {name: values for name, values in choices.items() if values is not None}
        for name, values in given.items():
            if not values:
                raise InputError(f"{name} is an empty list, which leaves nothing to compare.")
        varied = any(len(values) > 1 for values in given.values())
        given = {"loss": ["squared"] if varied else USUAL_LOSSES} | given
        return cls(given, None if score is None else resolve(score))

    @property
    def losses(self) -> list[Loss]:
        return [*map(resolve, self.choices["loss"]), *filter(None, [self.score])]

    @property
    def columns(self) -> tuple[str, ...]:
        """The per-row values that any of the losses reads."""
        return tuple(dict.fromkeys(name for loss in self.losses for name in loss.columns))

    def entries(self) -> dict[str, dict[str, Any]]:
        """Each combination, under a label that gives what sets it apart."""
        choices, entries = self.choices, {}
        varied = [name for name in choices if len(choices[name]) > 1] or ["loss"]
        for values in product(*choices.values()):
            entry = dict(zip(choices, values, strict=True))
            if "optimizer" in varied and entry["optimizer"] == "auto":
                entry.pop("learning_rate", None)  # the rates are for the named ones
            words = (_word(name, entry[name], choices[name]) for name in varied if name in entry)
            entries[", ".join(words)] = entry
        return entries

    def run(
        self,
        rows: Rows,
        target: Target,
        encoding: Encoding,
        settings: Callable[..., Settings],
        fitter: Fitter = fitting.fit,
    ) -> Comparison:
        """`settings` takes the choices of one combination by name, and adds what all share."""
        entries = {label: settings(**entry).on(encoding) for label, entry in self.entries().items()}
        first = next(iter(entries.values()))
        for each in entries.values():  # a mistake in the last should not wait for the others
            each.penalty(rows.names)
        rows = replace(rows, threads=first.n_jobs)
        splitter = Splitter.of(rows)
        folds, score = [], None
        if self._validates(first, rows):
            folds, score = splitter.folds(rows, first), self._common_score(rows, first)
        judge = _Judge(rows, encoding, splitter, folds, score, fitter)
        contenders = [judge.contender(label, each) for label, each in entries.items()]
        scored = str(score) if score else None
        in_order = splitter.order is not None
        return Comparison(_ranked(contenders), rows.names, target, scored, len(folds), in_order)

    def _validates(self, settings: Settings, rows: Rows) -> bool:
        """Ways down to one minimum differ only in their descents, unless more is asked for."""
        varied = {name for name, values in self.choices.items() if len(values) > 1}
        asked = self.score or {ORDER, GROUPS} & set(rows.columns) or settings.cv is not Settings.cv
        return bool(asked or not varied or varied.intersection(_MODEL))

    def _common_score(self, rows: Rows, settings: Settings) -> Loss | None:
        score = self.score or (self.losses[0] if len(set(self.losses)) == 1 else None)
        if score is None:
            return None
        linked = score.with_link(settings.linked_loss.link)
        with np.errstate(all="ignore"):
            return with_pilot_threshold(rows, linked, bool(settings.fit_intercept))


@dataclass(frozen=True)
class _Judge:
    rows: Rows
    encoding: Encoding
    splitter: Splitter
    folds: list[Fold]
    score: Loss | None
    fitter: Fitter

    def contender(self, label: str, settings: Settings) -> Contender:
        try:
            fit = self.fitter(self.rows, self.splitter.settings(self.rows, settings))
        except FitError as error:
            if error.fit is None:  # the rows were lost, which is no fault of this contender
                raise
            return Contender(label, settings, error.fit)
        found = Contender(label, settings, fit.explained(self.encoding), measure(self.rows, fit))
        return self._validated(found) if self.folds else found

    def _validated(self, found: Contender) -> Contender:
        rows, folds, loss = self.rows, self.folds, found.fit.loss
        settings, parts = replace(found.settings, loss=loss), []  # one threshold for all folds
        for fold in folds:
            training = fold.training(rows)
            try:
                fit = self.fitter(training, self.splitter.nested(training, settings))
            except FitError as error:
                return replace(found, notices=[f"The fit failed in a fold. {error}"])
            parts.append((fold.testing(rows), fit))

        def as_often_as_tested(block: Block) -> Block:
            times = np.sum([fold.test(block.places) for fold in folds], axis=0, dtype=float)
            return block.with_weights(block.weighted(times))

        tested = rows.view(as_often_as_tested).keeping(lambda numbers: numbers >= 0)  # recounts
        cost = _pooled_cost(self.score, parts) if self.score else None
        notices = []
        if unconverged := sum(not fit.converged for _, fit in parts):
            notices.append(f"{unconverged} of the {len(parts)} folds did not converge.")
        if self.score and self.score.has_own_scale != loss.has_own_scale:
            cost = None
            notices.append("No cost: its predictions are not on the scale that the score takes.")
        return replace(found, cv_metrics=pooled(tested, loss, parts), cost=cost, notices=notices)


def _pooled_cost(score: Loss, parts: list[tuple[Rows, Fit]]) -> float:
    means = [
        mean_loss(part.with_ones(fit.has_intercept), score.with_link(fit.loss.link), fit.x)
        for part, fit in parts
    ]
    return float(np.average(means, weights=[part.weight for part, _ in parts]))


def _ranked(contenders: list[Contender]) -> list[Contender]:
    def cost(each: Contender) -> float:
        return each.cost if each.cost is not None and math.isfinite(each.cost) else math.inf

    ordered = enumerate(sorted(contenders, key=cost), 1)
    return [replace(each, rank=rank) if cost(each) < math.inf else each for rank, each in ordered]


def _word(name: str, value: Any, alternatives: Sequence[Any]) -> str:
    if name == "loss":
        return value if isinstance(value, str) else str(resolve(value))
    if not np.isscalar(value):  # a function, or a number for each column
        value = f"#{[each is value for each in alternatives].index(True) + 1}"
    prefix = {"optimizer": "", "learning_rate": "rate "}.get(name, f"{name}=")
    return f"{prefix}{value}"
