"""anyloss minimize"""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from anyloss.cli.options import numbers, text
from anyloss.cli.pictures import MinimizePictures
from anyloss.cli.printing import as_flags, number, print_json, printable, tell_notices
from anyloss.errors import FitError, InputError

if TYPE_CHECKING:
    from anyloss.minimizing import Minimum


def minimize(
    formula: Annotated[
        str, Argument(metavar="FORMULA", help='Such as "x^3 - 3x^2 + 7", in any variables.')
    ],
    *,
    start: Annotated[
        str, text("X,Y,...", "Where to start: in alphabetical order, or by name as in x=1,y=2.")
    ],
    optimizer: Annotated[
        str, text("NAME", "auto, gd, normalized, momentum, nesterov, adagrad, rmsprop or adam.")
    ] = "auto",
    learning_rate: Annotated[
        str, text("RATE", "auto, a number, or a formula in the step count t.")
    ] = "auto",
    xtol: Annotated[float | None, text("X", "Stop when a step is shorter than this.")] = None,
    tol: Annotated[float, Option(metavar="X", help="The gap that counts as converged.")] = 1e-14,
    max_iter: Annotated[int | None, text("N", "Stop after this many steps.")] = None,
    json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
    trace: Annotated[bool, Option("--trace", help="Print the gradient and every step.")] = False,
    pictures: MinimizePictures,
) -> None:
    """Find a minimum of a formula, by gradient descent."""
    from anyloss import minimizing
    from anyloss.cli.progress import progress
    from anyloss.cli.trace import print_minimize_trace
    from anyloss.descent import Outcome

    first = _start(start)
    pictures.check()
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
    as_asked = result.nit == max_iter and result.outcome in (
        Outcome.OUT_OF_ITERATIONS,
        Outcome.OSCILLATING,
    )
    accepted = result.success or as_asked
    if pictures:
        pictures.write(result)
    if trace:
        print_minimize_trace(result, json)
    if json:
        print_json(_as_json(result))
    else:
        print(_account(result) + f"\n\n{as_flags(result.message)}" * accepted)
    if not accepted:
        raise FitError(result.message)
    if json and not result.success:
        tell_notices([as_flags(result.message)])


def _start(typed: str) -> list[float] | dict[str, float]:
    if "=" not in typed:
        return numbers(typed, "--start")
    pairs = [entry.rpartition("=") for entry in typed.split(",")]
    start = {name.strip(): numbers(value, "--start")[0] for name, _, value in pairs}
    if "" in start or len(start) < len(pairs):
        raise InputError(f'--start must name each variable once, as in x=1,y=2, not "{typed}".')
    return start


def _as_json(result: "Minimum") -> dict[str, Any]:
    keys = ("names", "x", "fun", "nit", "success", "outcome", "message", "path")
    return {key: result[key] for key in keys}


def _account(result: "Minimum") -> str:
    names = [printable(name) for name in result.names]
    values = "\n".join(f"{name} = {x!r}" for name, x in zip(names, result.x.tolist(), strict=True))
    label = f"f({', '.join(names) if len(names) <= 3 else '...'})"
    plural = "s" * (result.nit != 1)
    steps = f"{result.nit:,} step{plural} ({result.nit + 1:,} point{'s' * (result.nit > 0)})"
    return f"{values}\n{label} = {result.fun!r}\n{steps}"
