"""anyloss losses"""

from typing import Annotated

from typer import Argument

from anyloss.cli.options import numbers, option
from anyloss.cli.outputs import check_outputs
from anyloss.cli.pictures import missing_letters_noted, request
from anyloss.cli.printing import tell_notices
from anyloss.errors import InputError
from anyloss.formatting import aligned, number

_TABLE_POINTS = 9


def losses(
    loss: Annotated[
        list[str] | None, Argument(metavar="[LOSS]...", help="Names or formulas.")
    ] = None,
    *,
    actual: Annotated[
        float | None, option("Y", "Go by the prediction, for a row with this actual value.")
    ] = None,
    range: Annotated[
        tuple[float, float] | None, option("LOW HIGH", "The residuals or predictions to cover.")
    ] = None,
    loss_data: Annotated[
        list[str] | None, option("NAME=X", "The value of a column in a formula. Repeatable.")
    ] = None,
    plot: Annotated[
        list[str] | None, option("FILE", "Draw the curves and their slopes, as PNG, SVG or PDF.")
    ] = None,
) -> None:
    """List the named losses, or show what some losses charge for each error."""
    if not (loss or plot or loss_data or range) and actual is None:
        print(_catalogue())
        return

    import numpy as np

    from anyloss.evaluation.loss_curves import USUAL, LossCurves

    paths = [request(entry, ["losses"])[1] for entry in plot or ()]
    check_outputs([("--plot", path) for path in paths])
    data = _values(loss_data or [])
    curves = LossCurves.of(loss or USUAL, actual, range, data)
    if unused := [name for name in data if name not in curves.data]:
        raise InputError(f'--loss-data names "{unused[0]}", which none of the losses uses.')
    tell_notices(curves.notes)
    if paths:
        from anyloss.plots import album, style
        from anyloss.plots.losses import draw

        with missing_letters_noted():
            for path in paths:
                album.save(draw(curves, style.offscreen()), path)
    x = np.linspace(curves.low, curves.high, _TABLE_POINTS)
    columns = [["residual" if actual is None else "prediction", *(number(at, 6) for at in x)]]
    for each in curves.losses:
        columns.append([f"{each:.6g}", *(number(value, 6) for value in curves.at(each, x)[0])])
    print(aligned(list(zip(*columns, strict=True)), left=0))


def _catalogue() -> str:
    from anyloss.problem.named import ALIASES, NAMED

    blocks = []
    for name, (formula, parameter, default, tuning, link, domain, _) in NAMED.items():
        call = f"{name}({parameter}{f'={default:g}' if default else ''})" if parameter else name
        blocks.append([call, formula])
        if aliases := ", ".join(alias for alias, meant in ALIASES.items() if meant == name):
            blocks.append(["", f"Also called {aliases}."])
        if domain:
            blocks.append(["", f"For a target {domain.words}. Its link is {link}."])
        if tuning:
            blocks.append(
                ["", f"By default {parameter} is {tuning} times the residuals' robust scale."]
            )
    legend = "The residual r is y - p: the actual value less the prediction."
    return f"{aligned(blocks, left=2)}\n\n{legend} Any formula in r, y and p is a loss too."


def _values(entries: list[str]) -> dict[str, float]:
    values = {}
    for entry in entries:
        name, _, value = entry.rpartition("=")
        if not name or "," in value:
            raise InputError(f'--loss-data takes one NAME=NUMBER, as in margin=3, not "{entry}".')
        values[name.strip()] = numbers(value, "--loss-data")[0]
    return values
