"""The options of a fit, and their checks."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from anyloss.columns import Names, loose
from anyloss.errors import InputError
from anyloss.jsonable import jsonable
from anyloss.problem.links import link_named
from anyloss.problem.penalty import Penalty
from anyloss.spelling import option

if TYPE_CHECKING:
    from anyloss.problem.losses import Loss, LossLike
    from anyloss.terms.encoding import Encoding
    from anyloss.terms.term import Shrunk


@dataclass(frozen=True, eq=False)
class Settings:
    """As for `Regressor`, which documents them. `shrunk` is no option, but comes from the features:
    the terms that choose their own penalties, and that `l1`, `l2` and `bounds` pass over."""

    loss: "LossLike" = "squared"
    link: str = "auto"
    l1: Any = 0
    l2: Any = 0
    standardize: bool | str = "auto"
    cv: Any = 5
    bounds: Any = None
    fit_intercept: bool = True
    optimizer: str = "auto"
    learning_rate: Any = "auto"
    start: Any = None
    batch_size: int | None = None
    max_iter: int | None = None
    tol: float = 1e-10
    n_jobs: int | None = None
    random_state: Any = 0
    shrunk: Sequence["Shrunk"] = ()

    def __post_init__(self) -> None:
        for name, least in ("batch_size", 1), ("max_iter", 1), ("n_jobs", -np.inf):
            value = getattr(self, name)
            if value is not None and not (is_integer(value) and value >= least and value):
                kind = "positive whole number" if least == 1 else "whole number other than 0"
                raise InputError(f"{option(name)} must be a {kind}, not {value!r}.")
        if not (isinstance(self.tol, numbers.Real) and 0 <= float(self.tol) < np.inf):
            raise InputError(f"{option('tol')} must be a number, zero or more, not {self.tol!r}.")
        if self.standardize not in (True, False, "auto"):
            raise InputError(
                f'standardize must be True, False or "auto", not {self.standardize!r}.'
            )
        if self.fit_intercept not in (True, False):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        link_named(self.link)
        if not isinstance(self.optimizer, str):
            raise InputError(f'optimizer must be a name such as "adam", not {self.optimizer!r}.')

    @property
    def linked_loss(self) -> "Loss":
        from anyloss.problem.losses import resolve  # which loads SymPy

        loss = resolve(self.loss)
        return loss.with_link(link_named(self.link, loss.link))

    @property
    def is_textbook(self) -> bool:
        return not (_is("auto", self.optimizer) and _is("auto", self.learning_rate)) or bool(
            self.batch_size
        )

    @property
    def searched(self) -> list[str]:
        """The penalties that cross-validation is to choose."""
        return [name for name in ("l1", "l2") if _is("cv", getattr(self, name))]

    @property
    def standardizes(self) -> bool:
        return bool(self.searched if self.standardize == "auto" else self.standardize)

    @property
    def seed(self) -> int:
        state = self.random_state
        if is_integer(state) and state >= 0:
            return int(state)
        if state is None or isinstance(state, np.random.RandomState | np.random.Generator):
            return int.from_bytes((state or np.random.default_rng()).bytes(4))
        raise InputError(
            f"{option('random_state')} must be a whole number, zero or more, not {state!r}."
        )

    def on(self, encoding: "Encoding") -> "Settings":
        return replace(self, shrunk=encoding.shrunk) if encoding.shrunk else self

    def as_options(self) -> dict[str, Any]:
        """Those that are not the default, less any that are code: a splitter or a function."""
        options = {"loss": str(self.loss)}
        for name in OPTIONS[1:]:
            if (value := getattr(self, name)) is not getattr(Settings, name):
                value = jsonable(with_names_kept(value))
                if _is_data(value) and value != getattr(Settings, name):
                    options[name] = value
        return options

    def penalty(self, names: Sequence[str]) -> Penalty:
        """The penalty as given, on these columns and any intercept. One yet to be chosen is 1."""
        p = len(names)
        m = p + bool(self.fit_intercept)
        l1, l2, upper = np.zeros(m), np.zeros(m), np.full(m, np.inf)
        lower, is_shrunk = -upper, np.zeros(m, bool)
        for term in self.shrunk:
            is_shrunk[term.span] = True
        per_column = partial(_per_column, names, is_shrunk[:p])
        for name, amounts in ("l1", l1), ("l2", l2):
            given = getattr(self, name)
            if not (isinstance(given, int | float) and given == 0):
                is_cv = _is("cv", given)
                amounts[:p] = 1 if is_cv else per_column(given, name, 0, ', or "cv"')
                if not (np.isfinite(amounts).all() and (amounts >= 0).all()):
                    raise InputError(f"{name} must be finite, and zero or more.")
        if self.bounds is not None:
            low, high = _sides(with_names_kept(self.bounds))
            lower[:p] = per_column(_or(low, -np.inf), "The lower bound", -np.inf)
            upper[:p] = per_column(_or(high, np.inf), "The upper bound", np.inf)
            if not (fine := (lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
                j = int(fine.argmin())
                raise InputError(
                    f'The bounds of "{names[j]}" leave no room: {lower[j]:g} to {upper[j]:g}.'
                )
        for term in self.shrunk:
            l1[term.span] = l2[term.span] = 0
            lower[term.span], upper[term.span] = 0 if term.is_monotone else -np.inf, np.inf
        return Penalty(l1, l2, lower, upper, is_shrunk=is_shrunk if self.shrunk else None)

    def check_shrunk(self, names: Sequence[str]) -> None:
        """Refuse the options that the shrunk terms would leave with no effect."""
        owners = {loose(name): term.name for term in self.shrunk for name in names[term.span]}
        for name in "l1", "l2", "bounds":
            given = with_names_kept(getattr(self, name))
            sides = given if isinstance(given, list) and len(given) == 2 else [given]
            for key in (key for side in sides if isinstance(side, Mapping) for key in side):
                if owner := owners.get(loose(str(key))):
                    raise InputError(
                        f'{option(name)} names "{key}", but {owner} chooses its own penalty.'
                    )
            if len(owners) == len(names) and np.any(
                np.not_equal(np.array(given, object), getattr(Settings, name))
            ):
                raise InputError(
                    f"{option(name)} is for ordinary terms, and every term here chooses its own "
                    "penalty. Leave it out."
                )
        if self.is_textbook and (monotone := [t.name for t in self.shrunk if t.is_monotone]):
            raise InputError(f"{monotone[0]} needs the default optimizer.")

    def first_model(self, names: Sequence[str]) -> np.ndarray | None:
        """A start by name is zero for whatever it leaves out."""
        if (given := with_names_kept(self.start)) is None:
            return None
        m = len(names) + bool(self.fit_intercept)
        if isinstance(given, Mapping):
            intercept = [intercept_name(names)] if self.fit_intercept else []
            given = _in_order(given, "start", [*names, *intercept], 0)
        what = "the coefficients, then the intercept" if self.fit_intercept else "the coefficients"
        try:
            start = np.array(given, float).ravel()
        except (TypeError, ValueError):
            start = np.zeros(0)
        if len(start) != m or not np.isfinite(start).all():
            raise InputError(f"start must be {m} finite number{'s' * (m != 1)}: {what}.")
        return start


# Those that the user gives.
OPTIONS = tuple(field.name for field in fields(Settings) if field.name != "shrunk")


def intercept_name(columns: Sequence[str]) -> str:
    return "(intercept)" if "intercept" in columns else "intercept"


def is_integer(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _is_data(value: Any, depth: int = 2) -> bool:
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_is_data(item, depth - 1) for item in items)
    return value is None or isinstance(value, str | int | float)


def _is(word: str, value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() == word


def with_names_kept(given: Any) -> Any:
    """A pandas series that is labelled by name as a dict, also where it is one side of a pair."""
    if isinstance(given, tuple | list) and len(given) == 2:
        return [with_names_kept(side) for side in given]
    is_named = hasattr(given, "keys") and all(isinstance(key, str) for key in given.keys())  # noqa: SIM118
    return dict(given) if is_named else given


def _sides(bounds: Any) -> tuple[Any, Any]:
    """The lower and the upper bounds, from a pair or from a dict of pairs."""
    try:
        if not isinstance(bounds, Mapping):
            low, high = bounds
            return low, high
        pairs = bounds.items()
        return {name: low for name, (low, _) in pairs}, {name: high for name, (_, high) in pairs}
    except (TypeError, ValueError):
        raise InputError(
            'bounds must be a pair (lower, upper), or pairs by name, as in {"age": (None, 0)}.'
        ) from None


def _or(limit: Any, default: float) -> Any:
    """A bound of None is no limit."""
    if isinstance(limit, Mapping):
        return {name: _or(entry, default) for name, entry in limit.items()}
    if isinstance(limit, list | tuple):
        return [default if entry is None else entry for entry in limit]
    return default if limit is None else limit


def _in_order(given: Mapping[Any, Any], what: str, names: Sequence[str], default: Any) -> list[Any]:
    known, values = Names(names), dict.fromkeys(names, default)
    for name, value in given.items():
        if known.get(str(name)) is None and str(name).lower() == "intercept":
            why = "the model has none" if what == "start" else "it is never penalised or bounded"
            raise InputError(f"{what} names the intercept, but {why}.")
        try:
            values[known.find(str(name))] = value
        except InputError as error:
            raise InputError(f"{what} goes by the coefficients' names. {error}") from None
    return list(values.values())


def _per_column(
    names: Sequence[str],
    is_shrunk: np.ndarray,
    given: Any,
    what: str,
    default: float,
    otherwise: str = "",
) -> np.ndarray:
    """`default` stands for a name that is left out. A list need not cover the shrunk columns."""
    if isinstance(given := with_names_kept(given), Mapping):
        given = _in_order(given, what, names, default)
    try:
        values = np.asarray(given, float)
    except (TypeError, ValueError):
        values = None
    count = len(names) - int(np.count_nonzero(is_shrunk))
    if values is not None and values.shape == (count,) and count < len(names):
        return np.insert(values, np.cumsum(~is_shrunk)[is_shrunk], default)
    if values is None or values.shape not in ((), (len(names),)):
        found = repr(given) if values is None else f"{values.size} numbers"
        raise InputError(
            f"{what} must be a number, or one for each of the {count} columns{otherwise}; "
            f"not {found}."
        )
    return values
