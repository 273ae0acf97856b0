"""anyloss fit"""

from itertools import compress
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from anyloss.cli.files import FileOptions
from anyloss.cli.judging import JudgingOptions
from anyloss.cli.loading import PendingLoss
from anyloss.cli.options import (
    ClusterOptions,
    ColumnOptions,
    EstimatorOptions,
    Json,
    Trace,
    option,
)
from anyloss.cli.outputs import check_outputs
from anyloss.cli.pictures import FitPictures
from anyloss.cli.printing import print_json, tell, tell_notices
from anyloss.cli.progress import progress
from anyloss.cli.trace import print_fit_trace
from anyloss.errors import FitError
from anyloss.formatting import number, printable

if TYPE_CHECKING:
    from anyloss.cli.judging import Judgement
    from anyloss.problem.settings import Settings
    from anyloss.rows import Rows
    from anyloss.solvers.result import Fit
    from anyloss.tables.training import Table

MAX_TERMS = 100


def fit(
    files: FileOptions,
    columns: ColumnOptions,
    *,
    loss: Annotated[
        str, Option(metavar="LOSS", help="A name such as huber, or a formula in r, y and p.")
    ] = "squared",
    save: Annotated[str | None, option("FILE", "Save the model, as JSON.")] = None,
    json: Json = False,
    trace: Trace = False,
    pictures: FitPictures,
    judging: JudgingOptions,
    estimator: EstimatorOptions,
    cluster: ClusterOptions,
) -> None:
    """Fit a model to a table, under any loss."""
    from anyloss.model import Model

    weighted = columns.weights is not None
    pending = PendingLoss(loss, lambda resolved: judging.check(resolved, estimator, weighted))
    pictures.check()
    check_outputs([("--save", save), *pictures.outputs], files.found())
    keep = cluster.keeper()
    with files.reading(meanwhile=pending.poll) as source:
        table = columns.read(
            source,
            pending.columns,
            lambda: [pending.loss],
            not estimator.no_intercept,
            judging.order_by,
            judging.groups,
            bool(pictures),
        )
    resolved = pending.loss
    resolved.require([*resolved.columns, *table.encoding.inputs])
    tell_notices(table.notices)
    names = table.encoding.names
    settings = estimator.settings(resolved, names).on(table.encoding)
    pictures.check_fit(table.encoding, settings)
    rows, held_out, ordered = judging.split(keep(table.pieces, names), settings)
    try:
        result = watched_fit(rows, ordered, estimator.verbose).explained(table.encoding)
    except FitError as error:
        if error.fit is not None:
            if trace:
                print_fit_trace(error.fit, names, json)
            if pictures:
                pictures.write(error.fit, table, rows, settings)
            if json:
                print_json(_as_json(table, held_out, error.fit, None))
        raise
    tell_notices(result.notices)
    judged = judging.judge(table, rows, held_out, result)
    accepted = result.converged or result.n_iter == estimator.max_iter
    if save is not None and accepted:
        options = settings.as_options() | columns.as_options
        Model.from_fit(result, rows, table.encoding, table.target, options).save(save)
    if pictures:
        pictures.write(result, table, rows, settings, judged)

    if trace:
        print_fit_trace(result, names, json)
    if json:
        print_json(_as_json(table, held_out, result, judged))
    else:
        blocks = [_equation(table, result), _account(table, result, judged)]
        print(*blocks, *[result.message] * accepted, sep="\n\n")
    if not accepted:
        raise FitError(_refusal(result, saving=save is not None))
    if json and not result.converged:
        tell_notices([result.message])


def _refusal(result: "Fit", saving: bool) -> str:
    from anyloss.solvers.loop import Outcome

    sentences = [result.message, *["The model was not saved."] * saving]
    if result.outcome in (Outcome.OUT_OF_ITERATIONS, Outcome.OSCILLATING):
        sentences.append(f"To accept this fit as it stands, pass --max-iter {result.n_iter}.")
    return " ".join(sentences)


def watched_fit(rows: "Rows", settings: "Settings", verbose: bool) -> "Fit":
    """Fit, reporting every iteration if `verbose`, and otherwise progress on a terminal."""
    from anyloss import fitting

    with progress() as show:

        def watch(iteration: int, objective: float, gap: float) -> None:
            state = f"Iteration {iteration}: objective {number(objective)}, gap {number(gap, 2)}"
            (tell if verbose else show)(state)

        return fitting.fit(rows, settings, watch=watch)


def _as_json(
    table: "Table", held_out: "Rows | None", result: "Fit", judged: "Judgement | None"
) -> dict[str, Any]:
    """A fit that failed has not been `judged`, and has no numbers that a script should use."""
    numbers: dict[str, Any] = dict.fromkeys(["coef", "intercept", "metrics"])
    if judged is not None:
        coef = dict(zip(table.encoding.names, result.coef.tolist(), strict=True))
        numbers = {"coef": coef, "intercept": result.intercept, **judged.as_json()}
        numbers |= {"edf": result.freedom} if result.freedom else {}
    return {
        "rows": table.used - (held_out.n if held_out else 0),
        "rows_dropped": table.dropped,
        **numbers,
        "link": result.loss.link,
        "classes": table.target.classes,
        "converged": result.converged,
        "outcome": result.outcome,
        "message": result.message,
        "gap": None if judged is None else result.gap,
        "iterations": result.n_iter,
        "notices": [*table.notices, *result.notices],
    }


def _equation(table: "Table", result: "Fit") -> str:
    from anyloss.evaluation.parameters import is_plain
    from anyloss.problem.links import LINKS

    # With a scale of its own, the line gives the loss's p, such as a logarithm, and not the target.
    target = "p" if result.loss.has_own_scale else printable(str(table.target))
    opening, closing = LINKS[result.loss.link].formula.split("eta")
    terms = list(
        compress(zip(result.coef.tolist(), table.encoding.names, strict=True), is_plain(result))
    )
    shown = terms if len(terms) <= MAX_TERMS else [term for term in terms if term[0]][:MAX_TERMS]
    lines = [f"{target} = {opening}{number(result.intercept)}"]
    indent = " " * min(len(target) + 1 + len(opening), 24)
    for coef, name in shown:
        lines.append(f"{indent}{'-' if coef < 0 else '+'} {number(abs(coef))} * {printable(name)}")
    if len(shown) < len(terms):
        zeros = sum(not coef for coef, _ in terms)
        rest = f"{len(terms) - len(shown):,} more terms" + f", {zeros:,} of them zero" * (zeros > 0)
        lines.append(f"{indent}+ {rest} (--json lists all)")
    lines += [f"{indent}+ {printable(offset.label)}" for offset in table.encoding.offsets]
    shrunk = [f"{indent}+ {printable(name)}" for name in result.freedom]
    (shrunk or lines)[-1] += closing
    width = max(map(len, shrunk), default=0)
    for line, freedom in zip(shrunk, result.freedom.values(), strict=True):
        lines.append(f"{line:{width}}  {freedom:6,.1f} degrees of freedom")
    return "\n".join(lines)


def _account(table: "Table", result: "Fit", judged: "Judgement") -> str:
    from anyloss.columns import quoted

    held_out = f"{judged.held_out:,} held out, " * (judged.held_out > 0)
    rows = f"{table.used - judged.held_out:,} used, {held_out}{table.dropped:,} dropped"
    if table.gaps:
        costliest = sorted(table.gaps.items(), key=lambda gap: -gap[1])
        causes = [f"{name}: {count:,}" for name, count in costliest[:8]]
        rows += f" (missing {', '.join(causes)}{', ...' * (len(costliest) > 8)})"
    facts = [["Loss", f"{result.loss:.8g}"], ["Rows", rows]]
    if classes := table.target.classes:
        facts.append(["Target", f"{quoted(classes[1])} counts as 1, and {quoted(classes[0])} as 0"])
    return judged.as_text(facts)
