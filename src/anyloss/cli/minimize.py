"""anyloss minimize"""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from anyloss.cli.options import (
    Json,
    LearningRate,
    Optimizer,
    Tolerance,
    Trace,
    option,
    values_of,
)
from anyloss.cli.outputs import check_outputs
from anyloss.cli.pictures import MinimizePictures
from anyloss.cli.printing import print_json, tell_notices
from anyloss.cli.progress import progress
from anyloss.cli.trace import print_minimize_trace
from anyloss.errors import FitError
from anyloss.formatting import number, printable

if TYPE_CHECKING:
    from anyloss.minimizing import Minimum


def minimize(
    formula: Annotated[
        str, Argument(metavar="FORMULA", help='Such as "x^3 - 3x^2 + 7", in any variables.')
    ],
    *,
    start: Annotated[
        str, option("X,Y,...", "Where to start: in alphabetical order, or by name as in x=1,y=2.")
    ],
    optimizer: Optimizer = "auto",
    learning_rate: LearningRate = "auto",
    xtol: Annotated[float | None, option("X", "Stop when a step is shorter than this.")] = None,
    tol: Tolerance = 1e-14,
    max_iter: Annotated[int | None, option("N", "Stop after this many steps.")] = None,
    json: Json = False,
    trace: Trace = False,
    pictures: MinimizePictures,
) -> None:
    """Find a minimum of a formula, by gradient descent."""
    from anyloss import minimizing
    from anyloss.solvers.loop import Outcome

    first = values_of(start, "--start")
    pictures.check()
    check_outputs(pictures.outputs)
    pictures.check_unknowns(len(first))
    with progress() as show:
        result = minimizing.minimize(
            formula,
            first,
            optimizer=optimizer,
            learning_rate=learning_rate,
            xtol=xtol,
            tol=tol,
            max_iter=max_iter,
            watch=lambda step, value, gap: show(f"Step {step:,}: f = {number(value)}"),
        )
    unfinished = result.outcome in (Outcome.OUT_OF_ITERATIONS, Outcome.OSCILLATING)
    accepted = result.success or (unfinished and result.nit == max_iter)
    if pictures:
        pictures.write(result)
    if trace:
        print_minimize_trace(result, json)
    if json:
        print_json(_as_json(result))
    else:
        print(_account(result) + f"\n\n{result.message}" * accepted)
    if not accepted:
        raise FitError(result.message)
    if json and not result.success:
        tell_notices([result.message])


def _as_json(result: "Minimum") -> dict[str, Any]:
    keys = ("names", "x", "fun", "nit", "success", "outcome", "message", "path")
    return {key: result[key] for key in keys}


def _account(result: "Minimum") -> str:
    names = [printable(name) for name in result.names]
    values = "\n".join(f"{name} = {x!r}" for name, x in zip(names, result.x.tolist(), strict=True))
    label = f"f({', '.join(names) if len(names) <= 3 else '...'})"
    plural = "" if result.nit == 1 else "s"
    steps = f"{result.nit:,} step{plural} ({result.nit + 1:,} point{'s' * (result.nit > 0)})"
    return f"{values}\n{label} = {result.fun!r}\n{steps}"
