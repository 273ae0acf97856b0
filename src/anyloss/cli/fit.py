"""anyloss fit"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from anyloss.cli.judging import JudgingOptions
from anyloss.cli.loading import PendingLoss
from anyloss.cli.options import ClusterOptions, ColumnOptions, EstimatorOptions, FileOptions, text
from anyloss.cli.pictures import FitPictures
from anyloss.cli.printing import as_flags, number, print_json, printable, tell, tell_notices
from anyloss.cli.trace import print_fit_trace
from anyloss.errors import FitError

if TYPE_CHECKING:
    from anyloss.cli.judging import Judgement
    from anyloss.fitting import Fit, Settings
    from anyloss.rows import Rows
    from anyloss.tables.training import Table

MAX_TERMS = 100


def fit(
    files: FileOptions,
    columns: ColumnOptions,
    *,
    loss: Annotated[
        str, Option(metavar="LOSS", help="A name such as huber, or a formula in r, y and p.")
    ] = "squared",
    save: Annotated[str | None, text("FILE", "Save the model, as JSON.")] = None,
    json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
    trace: Annotated[bool, Option("--trace", help="Print the gradient and every step.")] = False,
    pictures: FitPictures,
    judging: JudgingOptions,
    estimator: EstimatorOptions,
    cluster: ClusterOptions,
) -> None:
    """Fit a linear model to a table, under any loss."""
    from anyloss.model import Model

    pending = PendingLoss(loss, lambda resolved: judging.check(resolved, estimator))
    if save is not None:
        files.check_output(save, "--save")
    pictures.check(files, save)
    keep = cluster.keeper()
    table = columns.read(files, pending.columns, judging.order_by, judging.groups, pending.poll)
    resolved = pending.loss
    resolved.require([*resolved.columns, *table.encoding.inputs])
    tell_notices(table.notices)
    names = table.encoding.names
    settings = estimator.settings(resolved, names)
    pictures.check_fit(names, settings)
    rows, held_out, ordered = judging.split(keep(table.pieces, names), settings)
    try:
        result = watched_fit(rows, ordered, estimator.verbose)
    except FitError as error:
        if trace and error.fit is not None:
            print_fit_trace(error.fit, names, json)
        if pictures and error.fit is not None:
            pictures.write(error.fit, table, rows, settings)
        raise
    tell_notices(result.notices)
    judged = judging.judge(rows, held_out, result)
    accepted = result.converged or result.n_iter == estimator.max_iter
    if save is not None and accepted:
        options = settings.as_options() | ({"features": columns.feature} if columns.feature else {})
        Model.from_fit(result, rows, table.encoding, table.target, options).save(save)
    if pictures:
        pictures.write(result, table, rows, settings, judged)

    if trace:
        print_fit_trace(result, names, json)
    if json:
        print_json(_as_json(table, result, judged))
    else:
        blocks = [_equation(table.target, names, result), _account(table, result, judged)]
        print(*blocks, *[as_flags(result.message)] * accepted, sep="\n\n")
    if not accepted:
        raise FitError(_refusal(result, saving=save is not None))
    if json and not result.converged:
        tell_notices([as_flags(result.message)])


def _refusal(result: "Fit", saving: bool) -> str:
    from anyloss.descent import Outcome

    sentences = [result.message, *["The model was not saved."] * saving]
    if result.outcome in (Outcome.OUT_OF_ITERATIONS, Outcome.OSCILLATING):
        sentences.append(f"To accept this fit as it stands, pass --max-iter {result.n_iter}.")
    return " ".join(sentences)


def watched_fit(rows: "Rows", settings: "Settings", verbose: bool) -> "Fit":
    """Fit, reporting every iteration if `verbose`, and otherwise progress on a terminal."""
    from anyloss import fitting
    from anyloss.cli.progress import progress

    with progress() as show:

        def watch(iteration: int, objective: float, gap: float) -> None:
            state = f"Iteration {iteration}: objective {number(objective)}, gap {number(gap, 2)}"
            (tell if verbose else show)(state)

        return fitting.fit(rows, settings, watch=watch)


def _as_json(table: "Table", result: "Fit", judged: "Judgement") -> dict[str, Any]:
    return {
        "rows": table.used - judged.held_out,
        "rows_dropped": table.dropped,
        "coef": dict(zip(table.encoding.names, result.coef.tolist(), strict=True)),
        "intercept": result.intercept,
        **judged.as_json(),
        "converged": result.converged,
        "gap": result.gap,
        "iterations": result.n_iter,
        "notices": [*table.notices, *result.notices],
    }


def _equation(target: str, names: Sequence[str], result: "Fit") -> str:
    target = printable(target)
    terms = list(zip(result.coef.tolist(), names, strict=True))
    shown = terms if len(terms) <= MAX_TERMS else [term for term in terms if term[0]][:MAX_TERMS]
    lines = [f"{target} = {number(result.intercept)}"]
    indent = " " * min(len(target) + 1, 24)
    for coef, name in shown:
        lines.append(f"{indent}{'-' if coef < 0 else '+'} {number(abs(coef))} * {printable(name)}")
    if len(shown) < len(terms):
        zeros = sum(not coef for coef, _ in terms)
        rest = f"{len(terms) - len(shown):,} more terms" + f", {zeros:,} of them zero" * (zeros > 0)
        lines.append(f"{indent}+ {rest} (--json lists all)")
    return "\n".join(lines)


def _account(table: "Table", result: "Fit", judged: "Judgement") -> str:
    held_out = f"{judged.held_out:,} held out, " * (judged.held_out > 0)
    rows = f"{table.used - judged.held_out:,} used, {held_out}{table.dropped:,} dropped"
    if table.gaps:
        costliest = sorted(table.gaps.items(), key=lambda gap: -gap[1])
        causes = [f"{name}: {count:,}" for name, count in costliest[:8]]
        rows += f" (missing {', '.join(causes)}{', ...' * (len(costliest) > 8)})"
    facts = [["Loss", f"{result.loss:.8g}"], ["Rows", rows]]
    return judged.as_text(facts)
