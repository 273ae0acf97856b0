"""--trace: the derived gradient as a formula, then every step."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from anyloss.formatting import aligned, number, printable

if TYPE_CHECKING:
    from anyloss.minimizing import Minimum
    from anyloss.solvers.history import History
    from anyloss.solvers.result import Fit

MAX_COLUMNS = 12


def print_minimize_trace(result: "Minimum", beside_json: bool) -> None:
    from anyloss.formula.printing import as_text

    pairs = zip(result.names, result.function.slopes, strict=False)
    gradient = [f"df/d{name} = {as_text(slope)}" for name, slope in pairs]
    gradient = gradient or ["The formula is long, so its gradient is found by differences."]
    _print(gradient, result.history, result.names, "f", beside_json)


def print_fit_trace(fit: "Fit", names: Sequence[str], beside_json: bool) -> None:
    from anyloss.formula.cost import P, R, Y
    from anyloss.formula.operations import number as constant
    from anyloss.formula.printing import as_text
    from anyloss.problem.links import IDENTITY, LINKS

    link, penalty = fit.loss.link, fit.penalty
    cost = fit.loss.with_link(IDENTITY).cost
    setting = {} if fit.loss.setting is None else {cost.arguments[2]: constant(fit.loss.setting)}
    argument = -P if not cost.is_in_residual else R if cost.written.has(R) else Y - P
    value = as_text(cost.written.xreplace(setting))
    slope = in_eta = as_text((-cost.slope).xreplace(setting | {R: argument}))
    if link != IDENTITY:
        in_eta = f"({slope}) * {LINKS[link].slope_in_p}"
    charge = " + l1*sign(coef)" if penalty.l1.any() else ""
    charge += " + 2*l2*coef" if penalty.has_ridge else ""
    gradient = [
        f"loss = {value}, where r = y - p",
        f"d loss/dp = {slope}",
        f"d cost/d coef = mean(({in_eta}) * column){charge}",
    ]
    if fit.has_intercept:
        gradient.append(f"d cost/d intercept = mean({in_eta})")
        names = [*names, "intercept"]
    _print(gradient, fit.history, names, "cost", beside_json)


def _print(
    gradient: Sequence[str], history: "History", names: Sequence[str], cost: str, beside_json: bool
) -> None:
    """Beside JSON the trace goes to standard error, so that the output stays one object."""
    shown = list(range(len(names)))
    if len(names) > MAX_COLUMNS:
        shown = [*shown[: MAX_COLUMNS - 1], shown[-1]]
    table = [["step", *(names[at] for at in shown), cost]]
    for step, x, objective in zip(
        history.iteration, history.coefficients[:, shown], history.objective, strict=True
    ):
        table.append([str(step), *map(number, x), number(objective)])
    hidden = len(names) - len(shown)
    note = f"\n({hidden:,} more columns are not shown.)" * (hidden > 0)
    formulas = "\n".join(map(printable, gradient))
    file = sys.stderr if beside_json else sys.stdout
    print(f"{formulas}\n\n{aligned(table, left=0)}{note}\n", file=file)
