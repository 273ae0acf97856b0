"""What a caller passes to a picture -> cases and landscapes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from anyloss import inputs
from anyloss.columns import Names
from anyloss.errors import FitError, InputError
from anyloss.evaluation import Comparison, landscape
from anyloss.evaluation.case import Case, Column, position
from anyloss.evaluation.comparison import Contender
from anyloss.evaluation.framing import best_in_view
from anyloss.evaluation.landscape import Landscape
from anyloss.minimizing import Minimum
from anyloss.problem.links import IDENTITY
from anyloss.solvers.history import History


def case_of(
    model: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    loss_data: Any = None,
    sources: bool = False,
) -> Case:
    """`model` is a fitted Regressor, the FitError that its fit raised, or part of a comparison.
    The rows carry their source columns if `sources` says so, or if the model has a smooth."""
    if isinstance(model, Case):
        case = model
    elif isinstance(model, FitError) and model.model is not None:
        case = Case(model.model, model.history, failed=True)
    elif isinstance(model, Contender) and model.model is not None:
        case = Case(model.model, model.history, failed=model.failed)
    elif hasattr(model, "_fitted"):
        case = Case(model._fitted(), getattr(model, "history_", None))
    else:
        kind = type(model).__name__
        raise InputError(f"This picture needs a fitted Regressor or its FitError, not {kind}.")
    if X is None or y is None:
        return case
    beside = inputs.Beside(y, sample_weight, loss_data)
    sources = sources or bool(case.model.encoding.smooths)
    return case.on(inputs.to_judge(case.model, X, beside, case.loss, sources))


def run_of(model: Any) -> tuple[History, bool]:
    """The history of a fit or of a result of `minimize`, and whether it ran away."""
    if isinstance(model, Minimum):
        return model.history, model.outcome.failed
    case = case_of(model)
    return case.descent, case.failed


def listed(given: Any) -> list[Any]:
    """None, one thing or several, as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


def labelled(models: Any) -> dict[str, Any]:
    """One model, a list or dict of them, or a comparison, by the label that each is to carry."""
    if isinstance(models, Comparison):
        return {each.label: each for each in models.contenders}
    if not isinstance(models, Mapping):
        labels = [_label(model) for model in listed(models)]
        if len(set(labels)) < len(labels):
            labels = [f"{at}: {label}" for at, label in enumerate(labels, 1)]
        models = dict(zip(labels, listed(models), strict=True))
    if not models:
        raise InputError("There is nothing to draw: pass at least one model.")
    return {str(label): model for label, model in models.items()}


def cases_of(models: Any, *data: Any) -> dict[str, Case]:
    cases = {label: case_of(model, *data) for label, model in labelled(models).items()}
    if len({tuple(case.names) for case in cases.values()}) > 1:
        raise InputError("Models that share a picture must have the same columns.")
    return cases


def foremost(cases: Iterable[Case]) -> Case:
    """The one whose rows and columns a shared picture shows."""
    return min(cases, key=lambda case: (case.failed, case.model.has_own_scale))


def along_the_bottom(case: Case, columns: Sequence[Column]) -> Column | None:
    """The first of the chosen columns that is not the intercept."""
    smoothed = Names(case.model.encoding.smoothed)
    usable = (c for c in columns if smoothed.get(str(c)) or position(c, case.names) < case.table.p)
    return next(usable, None)


def landscape_of(model: Any, count: int, columns: Any, *data: Any) -> Landscape:
    """Of a fit with its `data`, or of a result of `minimize`."""
    chosen = listed(columns)
    if not isinstance(model, Minimum):
        return landscape.of_fit(case_of(model, *data), count, chosen)
    if any(part is not None for part in data):
        raise InputError("A result of minimize is drawn from its function, so leave the data out.")
    return landscape.of_function(model, count, chosen)


def caveats(case: Case) -> list[str]:
    """What a reader must know of a picture of one model on its rows."""
    return [*failure_notes(case), *row_notes(case)]


def failure_notes(case: Case) -> list[str]:
    if not case.failed:
        return []
    best = case.descent.iteration[best_in_view(case.descent)]
    return [f"The fit failed; this is its best iteration, {best:,}."]


def row_notes(case: Case) -> list[str]:
    notes = []
    if case.model.has_own_scale:
        notes.append("A row stands at its own best prediction, or at the edge.")
    if np.ptp(case.weights):
        notes.append("Larger dots weigh more.")
    if len(case.sample) < case.table.n:
        notes.append(f"A sample of {len(case.sample):,} of the {case.table.n:,} rows.")
    return notes


def target_name(case: Case) -> str:
    return str(case.model.target) + (", on the model's scale" if case.model.has_own_scale else "")


def _label(model: Any) -> str:
    if isinstance(model, Minimum):
        return model.function.text or "f"
    case = case_of(model)
    options = case.model.options
    parts = [f"{case.loss:.6g}", options.get("optimizer", "")]
    if case.model.link != IDENTITY:
        parts.insert(1, f"{case.model.link} link")
    shown = (name for name in ("learning_rate", "l1", "l2") if name in options)
    parts += [f"{name}={options[name]}" for name in shown if not isinstance(options[name], list)]
    return ", ".join(filter(None, parts))
