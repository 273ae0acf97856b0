"""A fitted model: predict, save, load. Predicting needs neither SymPy nor scikit-learn."""

import json
import math
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from anyloss import zones
from anyloss.atomic import replacing
from anyloss.columns import Target
from anyloss.errors import InputError
from anyloss.formula.syntax import names_in, parse
from anyloss.jsonable import jsonable
from anyloss.penalty_path import Path
from anyloss.problem.links import IDENTITY, LINKS
from anyloss.rows import Block, Rows
from anyloss.rows.arrays import product
from anyloss.rows.beside import WithOffset
from anyloss.terms.encoding import Encoding

if TYPE_CHECKING:
    from anyloss.solvers.result import Fit

FORMAT = "anyloss model"
VERSION = 2
MAX_BYTES = 2**28
_MAX_WIDTH = 10**7
_MAX_PATH_NUMBERS = 100_000  # a longer path is saved without its coefficients

FilePath = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Enough to tell the rows that a model was fitted on from any others."""

    n: int
    weight: float
    y_min: float
    y_sum: float

    @classmethod
    def of(cls, rows: Rows) -> "Fingerprint":
        def terms(block: Block) -> tuple[list[float], float]:
            present = block.y if block.weights is None else block.y[block.weights > 0]
            return [present.min(initial=np.inf)], block.total(block.y)

        whole = None if rows.views else rows.whole
        least, total = rows.sum(terms) if whole is None else terms(whole)
        return cls(rows.n, rows.weight, float(min(least)), total)

    def plus(self, other: "Fingerprint") -> "Fingerprint":
        least, total = min(self.y_min, other.y_min), self.y_sum + other.y_sum
        return Fingerprint(self.n + other.n, self.weight + other.weight, least, total)


@dataclass(frozen=True, eq=False)
class Model:
    """X had `width` columns, named `given` if they had names. `l1` and `l2` are per column, as
    they were applied, and so is any `fusion`. `freedom` is as for a `Fit`. `options` are the
    estimator's, as far as JSON can hold them.

    `has_own_scale` says that the loss's best predictions are on another scale than y.
    """

    coef: np.ndarray
    intercept: float
    loss: str
    link: str
    has_own_scale: bool
    encoding: Encoding
    target: Target
    width: int
    given: tuple[str, ...] | None
    l1: np.ndarray
    l2: np.ndarray
    fusion: np.ndarray | None
    freedom: Mapping[str, float]
    path: Path | None
    converged: bool
    gap: float
    n_iter: int
    rows: Fingerprint
    options: dict[str, Any]

    @classmethod
    def from_fit(
        cls,
        fit: "Fit",
        rows: Rows,
        encoding: Encoding,
        target: Target,
        options: dict[str, Any],
        table: tuple[int, tuple[str, ...] | None] | None = None,
    ) -> "Model":
        """`table` is X's `width` and `given`, if it had other columns than the encoding's."""
        width, given = table or (len(encoding.inputs), encoding.inputs)
        return cls(
            fit.coef,
            fit.intercept,
            str(fit.loss),
            fit.loss.link,
            fit.loss.has_own_scale,
            encoding,
            target,
            width,
            given,
            l1=fit.penalty.l1[: rows.p],
            l2=fit.penalty.l2[: rows.p],
            fusion=None if fit.penalty.fusion is None else fit.penalty.fusion[: rows.p],
            freedom=fit.freedom,
            path=fit.path,
            converged=fit.converged,
            gap=fit.gap,
            n_iter=fit.n_iter,
            rows=Fingerprint.of(rows),
            options=options,
        )

    def with_coefficients(self, coef: np.ndarray, intercept: float) -> "Model":
        if coef is self.coef and intercept == self.intercept:
            return self
        return replace(self, coef=np.asarray(coef, float), intercept=float(intercept))

    def predict(self, matrix: Any) -> np.ndarray:
        matrix, offset = matrix[:2] if isinstance(matrix, WithOffset) else (matrix, None)
        terms = product(matrix, self.coef, self.intercept)
        with np.errstate(all="ignore"):
            eta = terms if offset is None else terms + offset
            if self.link == IDENTITY:
                return eta
            # A cell that is not finite must stay noticeable, and exp(-inf) is a plausible zero.
            return np.where(np.isfinite(terms), LINKS[self.link].inverse(eta), np.nan)

    def save(self, path: FilePath) -> None:
        saved = {
            "format": FORMAT,
            "version": VERSION,
            "target": self.target.name,
            "classes": self.target.classes,
            "loss": self.loss,
            "link": self.link,
            "own_scale": self.has_own_scale,
            "intercept": self.intercept,
            "coef": dict(zip(self.encoding.names, self.coef.tolist(), strict=True)),
            "table": self.encoding.to_dict() | {"width": self.width, "given": self.given},
            "options": self.options,
            "fit": {
                "converged": self.converged,
                "gap": self.gap,
                "n_iter": self.n_iter,
                "l1": _compact(self.l1),
                "l2": _compact(self.l2),
                "fusion": self.fusion,
                "edf": self.freedom,
                "rows": vars(self.rows),
                "path": self.path and _saved_path(self.path),
            },
        }
        text = json.dumps(jsonable(saved), indent=2, allow_nan=False)
        with replacing(path) as file:
            file.write(text.encode() + b"\n")

    @classmethod
    def load(cls, path: FilePath) -> "Model":
        if os.path.getsize(path) > MAX_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_BYTES >> 20} MB for a model.")
        with open(path, "rb") as file:
            try:
                saved = json.load(file)
            except (ValueError, RecursionError):
                raise InputError(f"{path} is not a model, or is damaged: it is not JSON.") from None
        if not isinstance(saved, dict) or saved.get("format") != FORMAT:
            raise InputError(f"{path} is not a model saved by anyloss.")
        if type(version := saved.get("version")) is int and version > VERSION:
            raise InputError(
                f"{path} is from a newer anyloss (format {version}). Upgrade to use it."
            )
        try:
            return _read(saved)
        except InputError as error:
            raise InputError(f"The model {path} is damaged. {error}") from None
        except KeyError as error:
            raise InputError(f"The model {path} is damaged: {error} is missing.") from None


def _read(saved: dict[str, Any]) -> Model:
    if saved["version"] == 1:
        saved = _from_version_1(saved)
    if saved["version"] != VERSION:
        raise InputError("Its version is not one that was ever released.")
    table, coef, fit = (_entry(saved, key, dict) for key in ("table", "coef", "fit"))
    encoding, rows = Encoding.from_dict(table), _entry(fit, "rows", dict)
    if coef.keys() != set(encoding.names):
        raise InputError("Its coefficients do not match its columns.")
    width = _entry(table, "width", int)
    given = None if table["given"] is None else tuple(_entry(table, "given", list))
    names_fit = given is None or len(given) == width
    if not (len(encoding.inputs) <= width <= _MAX_WIDTH and names_fit):
        raise InputError("Its description of the columns is damaged.")
    parse(loss := _entry(saved, "loss", str))
    if (link := _entry(saved, "link", str)) not in LINKS:
        raise InputError(f'Its "link" is not one of {", ".join(LINKS)}.')

    def per_column(key: str) -> np.ndarray:
        values = fit[key] if isinstance(fit[key], list) else [fit[key]] * len(coef)
        if len(values) != len(coef):
            raise InputError(f'Its "{key}" does not match its columns.')
        return np.array([_number(value, key) for value in values])

    return Model(
        np.array([_number(coef[name], name) for name in encoding.names]),
        _number(saved["intercept"], "intercept"),
        loss,
        link,
        _entry(saved, "own_scale", bool),
        encoding,
        Target(_entry(saved, "target", str), _read_classes(saved["classes"])),
        width,
        given,
        per_column("l1"),
        per_column("l2"),
        None if fit["fusion"] is None else per_column("fusion"),
        {
            term.name: _number(_entry(fit, "edf", dict)[term.name], "edf")
            for term in encoding.shrunk
        },
        None if fit["path"] is None else _read_path(_entry(fit, "path", dict)),
        _entry(fit, "converged", bool),
        math.nan if fit["gap"] is None else _number(fit["gap"], "gap"),
        _entry(fit, "n_iter", int),
        Fingerprint(
            _entry(rows, "n", int), *(_number(rows[k], k) for k in ("weight", "y_min", "y_sum"))
        ),
        _entry(saved, "options", dict),
    )


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Every category left out its first level then, with or without an intercept. No time zone was
    recorded, and nor was the loss's scale. There were no links, labels as targets, smooths or
    fills."""
    table = _entry(saved, "table", dict)
    columns = [
        column | {"zone": zones.OWN}
        if isinstance(column, dict) and column.get("kind") == "date"
        else column
        for column in _entry(table, "columns", list)
    ]
    own_scale = "p" in names_in(parse(loss := _entry(saved, "loss", str)))
    if own_scale:  # no other loss can have one, which spares loading SymPy
        from anyloss.problem.losses import resolve

        own_scale = resolve(loss).has_own_scale
    table |= {"columns": columns, "base_level": True, "smooths": {}, "fills": None}
    _entry(saved, "fit", dict).update(fusion=None)
    return saved | {"version": 2, "link": IDENTITY, "own_scale": own_scale, "classes": None}


def _read_classes(saved: Any) -> tuple[str, str] | None:
    match saved:
        case None:
            return None
        case [str(zero), str(one)] if zero != one:
            return zero, one
    raise InputError('Its "classes" are not two labels.')


def _entry(saved: dict[str, Any], key: str, kind: type) -> Any:
    if type(saved[key]) is not kind:
        raise InputError(f'Its "{key}" is of the wrong type.')
    return saved[key]


def _number(value: Any, key: str) -> float:
    if type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
        raise InputError(f'Its "{key}" is not a finite number.')
    return float(value)


def _compact(values: np.ndarray) -> Any:
    """One number, if every column has the same."""
    return values[0] if len(set(values.tolist())) == 1 else values


def _saved_path(path: Path) -> dict[str, Any]:
    return vars(path) | ({"coef": path.coef[:, :0]} if path.coef.size > _MAX_PATH_NUMBERS else {})


def _read_path(saved: dict[str, Any]) -> Path:
    try:
        values, coef, intercept, scores = (
            np.array(saved[key], float) for key in ("values", "coef", "intercept", "scores")
        )
        (length,) = {len(values), len(coef), len(intercept), len(scores)}
        best = range(length)[saved["best"]]
        return Path(_entry(saved, "name", str), values, coef, intercept, scores, best)
    except (TypeError, ValueError, IndexError, OverflowError):
        raise InputError("Its penalty path does not hold together.") from None
