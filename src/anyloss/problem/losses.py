"""The Loss that a name, a formula or a function stands for."""

import ast
import inspect
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from anyloss.domains import SHARE, Domain
from anyloss.errors import InputError, did_you_mean
from anyloss.formula import shape
from anyloss.formula.arguments import readings, unclear
from anyloss.formula.cost import Cost, Curve, P, R
from anyloss.formula.functions import CONSTANTS
from anyloss.formula.operations import symbol
from anyloss.formula.printing import as_text
from anyloss.formula.reading import read
from anyloss.formula.syntax import excerpt, names_in, parse
from anyloss.formula.tracing import Untraceable, trace
from anyloss.problem.links import IDENTITY, LINKS
from anyloss.problem.named import (
    ALIASES,
    NAMED,
    SPELLINGS,
    TWEEDIE_LIMITS,
    checked_setting,
    domain_of,
)
from anyloss.problem.passes import Applied
from anyloss.rows import Block, Rows
from anyloss.rows.table import counted

# A loss's scale is decided on these targets, with a different small value for each of its columns.
_TRIAL_TARGETS = np.array([0.03, 0.3, 0.8, 3.0, 30.0, 1000.0])
_TRIAL_VALUE = 0.13


@dataclass(frozen=True)
class Loss:
    """The cost of one row. `setting` is the value of a named loss's parameter; it is None while
    an automatic threshold has yet to be found. `columns` are the per-row values that it reads.

    Solvers see it as a function of one argument, with the `link` composed in. The argument is the
    residual y - eta where eta is on y's scale, which keeps a fit's digits. Elsewhere it is -eta.
    """

    formula: str
    columns: tuple[str, ...] = ()
    name: str | None = None
    setting: float | None = None
    link: str = IDENTITY

    def __format__(self, digits: str) -> str:
        if self.name is None or self.setting is None:
            return self.name or self.formula
        value = format(self.setting, digits).removesuffix(".0")
        return f"{self.name}({NAMED[self.name].parameter}={value})"

    def __str__(self) -> str:
        return format(self)

    @property
    def tuning(self) -> float | None:
        """The multiple of the robust scale that the threshold is to be, if it is automatic."""
        return NAMED[self.name].tuning if self.name and self.setting is None else None

    @property
    def domain(self) -> Domain | None:
        """The targets that it takes, if it is a deviance."""
        return domain_of(self.name, self.setting) if self.name else None

    @property
    def dispersion(self) -> float | None:
        """A deviance's, if it is fixed."""
        return NAMED[self.name].dispersion if self.name else None

    @property
    def is_logistic(self) -> bool:
        return self.domain is SHARE

    def with_setting(self, value: float) -> "Loss":
        return Loss(self.formula, self.columns, self.name, float(value), self.link)

    def with_link(self, link: str) -> "Loss":
        return self if link == self.link else replace(self, link=link)

    def with_scale(self, scale: float) -> "Loss":
        """With any automatic threshold set for residuals of this robust scale."""
        return self.with_setting(self.tuning * scale) if self.tuning else self

    def __reduce__(self) -> tuple[Any, ...]:
        return Loss, (self.formula, self.columns, self.name, self.setting, self.link)  # no code

    @cached_property
    def has_own_scale(self) -> bool:
        """Whether its best p is on another scale than y, as that of exp(p) - y*p is log(y).

        >>> [resolve(text).has_own_scale for text in ("exp(p) - y*p", "p - y*log(p)", "(r - 9)^2")]
        [True, False, False]
        """
        return self.name is None and _has_own_scale(self.formula, self.columns)

    @cached_property
    def is_in_residual(self) -> bool:
        """Whether its argument is the residual."""
        return self.link == IDENTITY and not self.has_own_scale

    @cached_property
    def cost(self) -> Cost:
        parameter = NAMED[self.name].parameter if self.name else None
        names = (parameter,) if parameter else self.columns
        return _cost(self.formula, names, None if self.is_in_residual else self.link)

    @cached_property
    def is_residual_only(self) -> bool:
        """Whether it depends on the residual alone, and so is the same curve for every row."""
        return self.is_in_residual and not (self.columns or self.cost.uses_y)

    @property
    def may_level_off(self) -> bool:
        return self.link != IDENTITY or not self.cost.joins

    def curve(self, y: Any = 0.0, data: Mapping[str, Any] | None = None) -> Curve:
        """The loss of rows with these targets. A threshold that is still automatic is taken as for
        a robust scale of one.

        >>> resolve("huber(1)").curve().value_and_slope(np.array([0.5, -3.0]))
        (array([0.125, 2.5  ]), array([ 0.5, -1. ]))
        """
        if self.name and NAMED[self.name].parameter:
            return Curve(self.cost, y, [np.float64(self.tuning or self.setting)])
        return Curve(self.cost, y, [(data or {})[name] for name in self.columns])

    def on(self, block: Block) -> Curve:
        return self.curve(block.y, block.data)

    def argument(self, block: Block, theta: np.ndarray) -> np.ndarray:
        return block.residual(theta) if self.is_in_residual else -block.eta(theta)

    def at(self, block: Block, theta: np.ndarray) -> Applied:
        """The loss of these rows under a model."""
        return Applied(self.on(block), self.argument(block, theta))

    def prediction(self, block: Block, theta: np.ndarray) -> np.ndarray:
        return LINKS[self.link].inverse(block.eta(theta))

    def residual(self, block: Block, theta: np.ndarray) -> np.ndarray:
        """y - p."""
        if self.link == IDENTITY:
            return block.residual(theta)
        return block.y - self.prediction(block, theta)

    def kinks(self, block: Block | None = None) -> list[shape.Kink]:
        """A loss of the residual alone needs no block."""
        if self.is_residual_only or block is None:
            return _shape_of(self).kinks
        return shape.kinks(self.on(block))

    def has_kinks(self, rows: Rows) -> bool:
        """Refuses a loss that no descent can minimise in some row."""
        if self.is_residual_only or not self.cost.joins:
            return self.is_residual_only and bool(self.kinks())

        def count(block: Block) -> tuple[int]:
            block = block.present()
            shape.check_joins(self.on(block), block.numbers)
            return (len(self.kinks(block)),)

        return bool(rows.sum(count)[0])

    def is_convex(self, block: Block | None = None) -> bool:
        """A loss of the residual alone needs no block, and a few rows of one tell for any other."""
        if self.is_residual_only or block is None:
            return _shape_of(self).is_convex
        return shape.is_convex(self.on(block.thinned(16)))

    @property
    def constant_curvature(self) -> float | None:
        """None unless the loss is just a multiple of r^2."""
        return _shape_of(self).constant_curvature if self.is_residual_only else None

    def falls_forever(self) -> bool:
        return self.is_residual_only and _shape_of(self).falls_forever

    def require(self, available: Collection[str]) -> None:
        for name in self.columns:
            if name not in available:
                known = [*available, "r", "y", "p", *NAMED]
                hint = did_you_mean(name, known) or " Pass it as a column of loss_data."
                raise InputError(f'Unknown name "{name}" in the loss.{hint}')
        for name in CONSTANTS.keys() & available:
            if name in names_in(parse(self.formula)):
                raise InputError(
                    f'In a loss "{name}" is the constant, not the column. Rename the column, or '
                    "write the constant as a number."
                )

    def check_targets(self, rows: Rows) -> None:
        if (domain := self.domain) is None:
            return
        name = format(self, "g")

        def check(block: Block) -> tuple[()]:
            domain.check(name, block.y, block.weights, lambda at: counted(block.numbers[at]))
            return ()

        rows.sum(check)


LossLike = str | Loss | Callable[..., Any]


def resolve(loss: LossLike) -> Loss:
    """The loss that a name, a formula, or a function of (r) or of (y, p) stands for.

    >>> print(resolve("Quantile(0.9)"), "and", resolve(lambda y, p: np.abs(y - p) / y))
    quantile(q=0.9) and abs(-p + y)/y
    """
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str):
        return _from_text(loss)
    if not callable(loss):
        raise InputError(f"The loss must be a name, a formula or a function, not {loss!r}.")
    return _from_formula(_formula_of(loss))


@lru_cache(maxsize=256)
def _from_text(text: str) -> Loss:
    head, bracket, rest = text.partition("(")
    name = SPELLINGS.get(re.sub(r"[-_\s]", "", head).lower())
    if name is None:
        return _from_formula(text)
    call = parse(name + bracket + rest)
    if isinstance(call, ast.Name):
        return _named(name, None)
    if not isinstance(call, ast.Call) or set(names_in(call)) & {"r", "y", "p"}:
        if name in ("absolute", "logcosh"):  # these are functions of formulas as well
            return _from_formula(text)
        raise InputError(f"A named loss cannot be part of a formula: {name} is {NAMED[name][0]}.")
    parameter = NAMED[name].parameter
    given = call.args + [keyword.value for keyword in call.keywords]
    if len(given) > bool(parameter) or any(word.arg != parameter for word in call.keywords):
        takes = f"one setting, {parameter}" if parameter else "no settings"
        raise InputError(f"{name} takes {takes}, so {excerpt(text)} cannot be used.")
    if not given:
        return _named(name, None)
    if names_in(given[0]):
        raise InputError(f"The {parameter} of {name} must be a number, unlike in {excerpt(text)}.")
    return _named(name, float(read(ast.unparse(given[0]))))


def _named(name: str, value: float | None) -> Loss:
    named = NAMED[name]
    value = checked_setting(name, named.default if value is None else value)
    formula = TWEEDIE_LIMITS.get(value, named.formula) if name == "tweedie" else named.formula
    return Loss(formula, name=name, setting=value, link=named.link)


def _from_formula(text: str) -> Loss:
    tree = parse(text)
    names = [name for name in names_in(tree) if name not in ("y", *CONSTANTS)]
    loss = Loss(" ".join(text.split()) if "`" not in text else text)
    if isinstance(tree, ast.Name) and tree.id not in ("r", "y", "p"):
        hint = did_you_mean(tree.id, [*NAMED, *ALIASES]) or f" Choose from {', '.join(NAMED)}."
        raise InputError(f'Unknown loss "{tree.id}".{hint}')
    used = sorted(free.name for free in _expression(text).free_symbols)
    loss = replace(loss, columns=tuple(name for name in used if name not in ("r", "y", "p")))
    if not loss.cost.value.has(R):
        unknown = [name for name in names if name not in ("r", "p")]
        hint = f' Did you mean "r" or "p" for "{unknown[0]}"?' if unknown else ""
        raise InputError(
            f"The loss {excerpt(text)} does not depend on the residual r or the prediction p.{hint}"
        )
    if loss.is_residual_only:
        _shape_of(loss)
    return loss


def _formula_of(function: Callable[..., Any]) -> str:
    try:
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    except ValueError:
        names = ["r"]
    if not names:
        raise InputError("A loss function takes the residual (r), or the target and p (y, p).")
    try:
        formula, *others = (as_text(trace(function, *map(symbol, r))) for r in readings(names))
    except Untraceable as error:
        why = str(error).rstrip(".")
        raise InputError(f"The loss function cannot be turned into a formula: {why}.") from error
    if not all(_are_alike(formula, other) for other in others):
        raise unclear(names)
    return formula


def _are_alike(*formulas: str) -> bool:
    """Whether two losses agree on either side of a target, as a symmetric one does when swapped."""
    r = np.array([-70, -1.3, -0.02, 0.02, 0.3, 0.6])
    with np.errstate(all="ignore"):
        values = [Curve(_cost(formula, (), None), 0.7, []).value(r) for formula in formulas]
    return np.allclose(values[0], values[1], equal_nan=True)


def _expression(formula: str) -> Any:
    return read(formula, ("r", "y", "p"), tuple(NAMED))


@lru_cache(maxsize=256)
def _cost(formula: str, names: tuple[str, ...], link: str | None) -> Cost:
    """In the residual if there is no `link`, and otherwise in -eta."""
    if link is None:
        return Cost(_expression(formula), names)
    return Cost(_expression(formula), names, read(LINKS[link].formula).subs(symbol("eta"), -R))


@lru_cache(maxsize=256)
def _has_own_scale(formula: str, columns: tuple[str, ...]) -> bool:
    if not _expression(formula).has(P) or not (cost := _cost(formula, columns, None)).uses_y:
        return False
    values = list(_TRIAL_VALUE / np.arange(1, len(columns) + 1))
    with np.errstate(all="ignore"):
        return not shape.is_least_near_target(Curve(cost, _TRIAL_TARGETS, values), _TRIAL_TARGETS)


class _Shape(NamedTuple):
    kinks: list[shape.Kink]
    is_convex: bool
    falls_forever: bool
    constant_curvature: float | None


@lru_cache(maxsize=256)
def _shape_of(loss: Loss) -> _Shape:
    curve = loss.curve()
    with np.errstate(all="ignore"):
        shape.check_joins(curve)
        return _Shape(
            shape.kinks(curve),
            shape.is_convex(curve),
            shape.falls_forever(curve),
            shape.constant_curvature(curve),
        )
