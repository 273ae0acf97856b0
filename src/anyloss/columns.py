"""A column once it is understood, as an array of numbers or as labels, and its name."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from anyloss import zones
from anyloss.errors import InputError, did_you_mean
from anyloss.formatting import printable

Kind: TypeAlias = Literal["number", "flag", "date", "category"]
DateOrder: TypeAlias = Literal["dmy", "mdy"]
Form: TypeAlias = Literal["percent", "typed"]


@dataclass(frozen=True)
class Meaning:
    """What a column's cells stand for, and the conventions of the text that they came in.

    A flag is yes or no, as 1 or 0. A date is days since 1970, on the clock of its `zone`. The
    conventions are None where the cells did not show them. `na` are further spellings of a missing
    value. `form` says how a percentage would have come: as 24% in text, or typed as 0.24.
    """

    kind: Kind
    decimal: str | None = None
    date_order: DateOrder | None = None
    na: tuple[str, ...] = ()
    zone: str | None = None
    form: Form | None = None

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in (vars(self) | {"na": list(self.na)}).items() if value}

    @classmethod
    def from_dict(cls, saved: Any) -> "Meaning":
        """The inverse of `to_dict`. A damaged value is a TypeError or a KeyError."""
        na = saved.get("na", [])
        conventions = {key: saved.get(key) for key in ("decimal", "date_order", "zone", "form")}
        meaning = cls(saved["kind"], na=tuple(na), **conventions)
        if not (
            meaning.kind in get_args(Kind)
            and isinstance(na, list)
            and all(isinstance(code, str) for code in na)
            and meaning.decimal in (None, ".", ",")
            and meaning.date_order in (None, *get_args(DateOrder))
            and (meaning.zone is None or zones.is_zone(meaning.zone))
            and meaning.form in (None, *get_args(Form))
        ):
            raise TypeError
        return meaning


NUMBER = Meaning("number")

Classes: TypeAlias = tuple[str, str]  # the labels that count as 0 and as 1


class Target(NamedTuple):
    """The column that is predicted."""

    name: str
    classes: Classes | None = None

    def __str__(self) -> str:
        """What a prediction is of."""
        return f"P({self.name} = {self.classes[1]})" if self.classes else self.name


@dataclass(frozen=True)
class Labels:
    """A column of text: row i holds `texts[codes[i]]`, or nothing where the code is -1. If it
    `is_ordered`, the texts are in an order that its type declares."""

    codes: np.ndarray
    texts: Sequence[str]
    is_ordered: bool = False

    @classmethod
    def of(cls, column: "Column") -> "Labels":
        """Any column as labels. Whole numbers are spelled without a point."""
        if isinstance(column, Labels):
            return column
        values, codes = np.unique(column, return_inverse=True)
        texts = [spell(value) for value in values[np.isfinite(values)].tolist()]
        # Sorting puts -inf before the finite values.
        return cls(np.where(np.isfinite(column), codes - np.isneginf(values[:1]).sum(), -1), texts)

    def __getitem__(self, rows: np.ndarray | slice) -> "Labels":
        return Labels(self.codes[rows], self.texts, self.is_ordered)

    def counts(self) -> Counter[str]:
        """How many rows hold each text that occurs."""
        totals = np.bincount(self.codes + 1, minlength=len(self.texts) + 1)[1:].tolist()
        counts: Counter[str] = Counter()
        for text, total in zip(self.texts, totals, strict=True):
            if total:
                counts[text] += total
        return counts


Column: TypeAlias = np.ndarray | Labels


def missing(column: Column) -> np.ndarray:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def spell(value: object) -> str:
    """A value as a label, the same whether a number came as an integer or as a float."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def loose(text: str) -> str:
    """What two spellings of one name or level have in common."""
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


def shielded(name: str) -> str:
    """Polars would take a column name like ^a$ for a pattern, which a space after it prevents."""
    return name + " " * (name.startswith("^") and name.endswith("$"))


def unshielded(name: str) -> str:
    return name[:-1] if name.endswith("$ ") and name.startswith("^") else name


class Names:
    """Column names, found whatever their letter case and surrounding spaces."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = dict.fromkeys(names)
        self._loose: dict[str, list[str]] = {}

    def get(self, name: str) -> str | None:
        if name in self._exact:
            return name
        if not self._loose:
            for known in self._exact:
                self._loose.setdefault(loose(known), []).append(known)
        found = self._loose.get(loose(name), [])
        if len(found) > 1:
            raise InputError(f'"{name}" could be {listed(found, "or")}. Type it exactly.')
        return found[0] if found else None

    def find(self, name: str) -> str:
        found = self.get(name)
        if found is None:
            hint = did_you_mean(name, self._exact, most=3)
            hint = hint or f" The columns are {listed(list(self._exact))}."
            raise InputError(f'There is no column "{name}".{hint}')
        return found


def listed(names: Sequence[str], joint: str = "and", most: int = 12) -> str:
    """Names in quotes, as a phrase.

    >>> listed(["a", "b", "c"])
    '"a", "b" and "c"'
    """
    words = [quoted(name) for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most:,} more")
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if len(words) > 1 else "".join(words)


def quoted(text: str) -> str:
    """A cell or a name in quotes, on one line of a length that suits a message."""
    return f'"{printable(text[:80])}{"..." if len(text) > 80 else ""}"'
