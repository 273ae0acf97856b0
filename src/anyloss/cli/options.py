"""Options that several commands share, in groups.

A command takes a group by annotating one parameter with its class.
"""

import inspect
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import partial, wraps
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from anyloss.errors import InputError

if TYPE_CHECKING:
    from anyloss.domains import Domain
    from anyloss.problem.losses import Loss
    from anyloss.problem.settings import Settings
    from anyloss.rows import Rows
    from anyloss.spill import Spill
    from anyloss.tables.sources import Source
    from anyloss.tables.training import Table


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a group as an option, and hand the command the group."""
    groups: dict[str, tuple[Any, list[str]]] = {}
    flat: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            fields = inspect.signature(parameter.annotation).parameters
            groups[parameter.name] = parameter.annotation, list(fields)
            flat += fields.values()
        else:
            flat.append(parameter)

    @wraps(command)
    def run(**values: Any) -> None:
        built = {
            name: group(**{field: values.pop(field) for field in fields})
            for name, (group, fields) in groups.items()
        }
        command(**values, **built)

    by_name = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    run.__dict__["__signature__"] = inspect.Signature(by_name)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def option(metavar: str, help: str, *flags: str) -> Any:
    """An option that takes a value, and does not show its default."""
    return Option(*flags, metavar=metavar, help=help, show_default=False)


Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Trace = Annotated[bool, Option("--trace", help="Print the gradient and every step.")]
Tolerance = Annotated[float, Option(metavar="X", help="The gap that counts as converged.")]
Optimizer = Annotated[
    str, option("NAME", "auto, gd, normalized, momentum, nesterov, adagrad, rmsprop or adam.")
]
LearningRate = Annotated[str, option("RATE", "auto, a number, or a formula in the step count t.")]


@dataclass(frozen=True)
class ColumnOptions:
    target: Annotated[str, option("COLUMN", "The column to predict.", "--target", "-t")]
    feature: Annotated[
        list[str] | None,
        option(
            "FORMULA",
            "A column, a formula, smooth(x) or pooled(g) to fit on."
            ' "." is the default set, and "smooth(.)" lets all of it curve. Repeatable.',
        ),
    ] = None
    ignore: Annotated[
        list[str] | None, option("COLUMN", "A column to leave out of the default set. Repeatable.")
    ] = None
    weights: Annotated[str | None, option("COLUMN", "The column of row weights.")] = None
    missing: Annotated[
        Literal["fill"] | None,
        option("fill", "Fill gaps in the features, so that every row is fitted and predicted."),
    ] = None

    @property
    def as_options(self) -> dict[str, Any]:
        """Those that a saved model keeps."""
        given = {"features": self.feature, "missing": self.missing}
        return {name: value for name, value in given.items() if value}

    def read(
        self,
        source: "Source",
        data: Sequence[str],
        losses: Callable[[], Sequence["Loss"]],
        intercept: bool,
        order: str | None = None,
        groups: str | None = None,
        is_drawn: bool = False,
    ) -> "Table":
        """`data` are the columns that the `losses` use."""
        from anyloss.tables.choosing import Roles
        from anyloss.tables.training import read_table

        features, ignored = self.feature or (), self.ignore or ()
        roles = Roles(self.target, features, ignored, self.weights, data, order, groups, intercept)

        def domains() -> dict[str, "Domain"]:
            return {f"{loss:g}": loss.domain for loss in losses() if loss.domain}

        return read_table(
            source, replace(roles, domains=domains, fill=bool(self.missing), sources=is_drawn)
        )


@dataclass(frozen=True)
class ClusterOptions:
    scheduler: Annotated[
        str | None,
        option("ADDRESS", "Keep the rows on this Dask cluster, and make the passes there."),
    ] = None

    def keeper(self) -> Callable[["Spill[Any]", Sequence[str]], "Rows"]:
        """What turns a table's pieces and names into rows. A bad address is refused at once."""
        if self.scheduler is None:
            from anyloss.rows.files import from_pieces

            return from_pieces
        if find_spec("distributed") is None:
            raise InputError('--scheduler needs Dask. Install it with pip install "anyloss[dask]".')
        from anyloss.rows.cluster import connected, sent_to

        return partial(sent_to, connected(self.scheduler))


_PENALTY = "a number, one for each column with commas between, NAME=X pairs, or cv to choose it."


@dataclass(frozen=True)
class EstimatorOptions:
    link: Annotated[
        str, option("NAME", "auto, identity, log for predictions above 0, or logit for 0 to 1.")
    ] = "auto"
    l1: Annotated[str, option("X", f"The penalty on abs(coef): {_PENALTY}")] = "0"
    l2: Annotated[str, option("X", f"The penalty on coef^2: {_PENALTY}")] = "0"
    standardize: Annotated[
        bool | None, Option(help="Penalise columns of unit variance. By default only with cv.")
    ] = None
    cv: Annotated[int, Option(metavar="N", help="Folds of cross-validation.")] = 5
    bounds: Annotated[
        list[str] | None,
        option("[NAME=]LOW,HIGH", "Limits on every coefficient, or on the named one. Repeatable."),
    ] = None
    no_intercept: Annotated[bool, Option("--no-intercept", help="Fit through the origin.")] = False
    optimizer: Optimizer = "auto"
    learning_rate: LearningRate = "auto"
    start: Annotated[
        str | None,
        option("X,X,...", "The first coefficients, then the intercept; or as area=9,intercept=5."),
    ] = None
    batch_size: Annotated[int | None, option("N", "Rows in each step of a named optimizer.")] = None
    max_iter: Annotated[int | None, option("N", "Stop after this many iterations.")] = None
    tol: Tolerance = 1e-10
    n_jobs: Annotated[int | None, option("N", "Threads for the fit. By default every core.")] = None
    random_state: Annotated[int, Option(metavar="N", help="Seed for folds and batches.")] = 0
    verbose: Annotated[bool, Option("--verbose", help="Report each iteration.")] = False

    def settings(self, loss: Any, names: Sequence[str]) -> "Settings":
        """The fit's settings, for a matrix with these column names."""
        from anyloss.problem.settings import Settings

        try:
            rate: float | str = float(self.learning_rate)
        except ValueError:
            rate = self.learning_rate
        return Settings(
            loss=loss,
            link=self.link,
            l1=_penalty(self.l1, "--l1"),
            l2=_penalty(self.l2, "--l2"),
            standardize="auto" if self.standardize is None else self.standardize,
            cv=self.cv,
            bounds=_bounds(self.bounds, names) if self.bounds else None,
            fit_intercept=not self.no_intercept,
            optimizer=self.optimizer,
            learning_rate=rate,
            start=None if self.start is None else values_of(self.start, "--start"),
            batch_size=self.batch_size,
            max_iter=self.max_iter,
            tol=self.tol,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        )


def numbers(typed: str, option: str) -> list[float]:
    try:
        return [float(word) for word in typed.split(",")]
    except ValueError:
        raise InputError(f'{option} takes numbers with commas between, not "{typed}".') from None


def values_of(typed: str, option: str) -> list[float] | dict[str, float]:
    """In order, or by name. A name may itself hold = or a comma.

    >>> values_of("1,2", "--l1"), values_of("city=Oslo=2, max(x, 0)=-1e3", "--start")
    ([1.0, 2.0], {'city=Oslo': 2.0, 'max(x, 0)': -1000.0})
    """
    if "=" not in typed:
        return numbers(typed, option)
    pairs = [entry.rpartition("=") for entry in re.split(r",(?![^(]*\))", typed)]
    named = {name.strip(): numbers(value, option)[0] for name, _, value in pairs}
    if "" in named or len(named) < len(pairs):
        raise InputError(f'{option} must give each name once, as in x=1,y=2, not "{typed}".')
    return named


def _penalty(typed: str, option: str) -> Any:
    if typed.strip().lower() == "cv":
        return "cv"
    values = values_of(typed, option)
    return values[0] if isinstance(values, list) and len(values) == 1 else values


def _bounds(entries: Sequence[str], names: Sequence[str]) -> tuple[list[float], list[float]]:
    from anyloss.columns import Names

    limits = dict.fromkeys(names, (-math.inf, math.inf))
    known = Names(names)
    for entry in sorted(entries, key=lambda entry: "=" in entry):  # the named ones win
        name, _, pair = entry.rpartition("=")
        if pair.count(",") != 1:
            raise InputError(f'--bounds takes LOW,HIGH, as in 0,inf or area=0,5, not "{entry}".')
        low, high = pair.split(",")
        lower, upper = numbers(f"{low or '-inf'},{high or 'inf'}", "--bounds")
        limits.update(dict.fromkeys([known.find(name)] if name else names, (lower, upper)))
    return [pair[0] for pair in limits.values()], [pair[1] for pair in limits.values()]
