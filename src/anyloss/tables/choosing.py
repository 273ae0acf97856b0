"""Which of a file's columns go into a fit, and as what."""

import keyword
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from anyloss.columns import Kind, Meaning, Names, listed, quoted
from anyloss.domains import SHARE, Domain
from anyloss.errors import InputError
from anyloss.keys import GROUPS, ORDER
from anyloss.tables.bookkeeping import counts_rows, is_saved_index
from anyloss.tables.gaps import suggestion
from anyloss.tables.layout import Layout
from anyloss.tables.scan import Scan
from anyloss.terms.defaults import Entries
from anyloss.terms.encoding import Encoding
from anyloss.terms.features import Feature, alone_in_category

_NESTED = "lists or other values that a model cannot use"
_FEW_LEVELS = 50  # with more, a word among numbers is a slip, and not a level


@dataclass(frozen=True)
class Roles:
    """The user's names for the columns. `data` are those that the loss reads for each row.

    Naming a column as the `order` or `groups` has no bearing on whether it is a feature.
    """

    target: str
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    weights: str | None = None
    data: Sequence[str] = ()
    order: str | None = None
    groups: str | None = None
    intercept: bool = True
    fill: bool = False
    sources: bool = False  # whether rows are to carry their source columns, for pictures
    # By each loss's name. It is asked only once the file is read, as a loss takes time to load.
    domains: Callable[[], Mapping[str, Domain]] = dict


class Choice:
    """The roles, matched to a file's header by `columns`, and then to its cells by `settle`."""

    def __init__(self, roles: Roles) -> None:
        self._roles, self.keeps_sources = roles, roles.sources

    def columns(self, layout: Layout) -> list[str]:
        """The columns to read."""
        roles, names = self._roles, Names(layout.names)
        try:
            self.target = names.find(roles.target)
        except InputError as error:
            why = " The file seems to have no header row." * (layout.header is None)
            raise InputError(f"{error}{why}") from None
        self.weights = names.find(roles.weights) if roles.weights else None
        self.data = {name: _loss_column(name, names) for name in roles.data}
        keys = {ORDER: roles.order, GROUPS: roles.groups}
        self.keys = {key: names.find(name) for key, name in keys.items() if name is not None}
        self._fixed = [self.target, *filter(None, [self.weights]), *self.data.values()]
        ignored = {names.find(name) for name in roles.ignore}
        headed = zip(layout.names, layout.headings, strict=True)
        ignored |= {name for name, heading in headed if heading in ignored}
        self._entries = Entries(roles.features or ["."], names)
        self._named = self._entries.named
        if any(self.target in feature.inputs for feature in self._named):
            raise InputError(f'The target "{self.target}" cannot also be in a feature.')
        self._default = []
        if self._entries.has_defaults:
            others = ignored | set(self._fixed)
            self._default = [name for name in layout.names if name not in others]
        self._computed = {name for feature in self._named for name in feature.computed_from()}
        self._computed.update(self._fixed, filter(None, [self.keys.get(ORDER)]))
        wanted = {*self._fixed, *self._default, *(n for f in self._named for n in f.inputs)}
        wanted.update(self.keys.values())
        check_unique(layout, wanted)
        return [name for name in layout.names if name in wanted]

    def settle(self, scan: Scan) -> tuple[Encoding, dict[str, Meaning]]:
        """The encoding, short of its levels, and the meaning of every column that the fit uses."""
        self.domains, survey = self._roles.domains(), scan.surveys[self.target]
        # Yes and no are read as labels too, so that they are reported as the file spells them.
        is_text = survey.kind() == "category" or (
            survey.kind() == "flag" and len(survey.texts) == 2
        )
        self.has_labels = is_text and SHARE in self.domains.values()
        for name in self._fixed[1:] if self.has_labels else self._fixed:  # the target is first
            self._check_numeric(scan, name)
        if ORDER in self.keys:
            self._check_numeric(scan, self.keys[ORDER], "numbers or dates")
        features = self._features(scan)
        meanings = {name: scan.meaning(name, kind) for name, kind in self._kinds(scan, features)}
        return Encoding.draft(meanings, features, self._roles.intercept, self._roles.fill), meanings

    @property
    def never_filled(self) -> set[str]:
        return {*self._fixed, *self.keys.values()}

    def _features(self, scan: Scan) -> list[Feature]:
        """The entries in order, with the usable default columns in place of "."."""
        levelled = {name for name in alone_in_category(self._named) if self._has_levels(scan, name)}
        left_out = self._entries.displaced
        named = {feature.text for feature in self._named} | left_out | levelled
        reasons = {n: _reason_to_leave(scan, n) for n in self._default if n not in named}
        for reason in dict.fromkeys(filter(None, reasons.values())):
            left = listed([name for name in reasons if reasons[name] == reason])
            scan.notices.append(f"Left out {left}: {reason}.")
        kept = [name for name in self._default if not (reasons.get(name) or name in left_out)]
        if not (features := self._entries.with_defaults(kept)):
            raise InputError(" ".join(["No column is left to fit on.", *scan.notices]))
        return features

    def _has_levels(self, scan: Scan, name: str) -> bool:
        """Whether a column that is inside category() is read as text."""
        survey = scan.surveys[name]
        if survey.kind() == "number" and name not in self._computed:
            return bool(survey.sorts["word"]) or survey.is_codes()
        return survey.kind() == "category"

    def _kinds(self, scan: Scan, features: Sequence[Feature]) -> Iterator[tuple[str, Kind]]:
        """What each column in use holds. Numbers that enter no arithmetic may be a category."""
        used = {*self._fixed, *(name for feature in features for name in feature.inputs)}
        forced = {name for feature in self._named for name in feature.as_categories()}
        for name in scan.wanted:
            if name not in used and name not in self.keys.values():
                continue
            survey = scan.surveys[name]
            if survey.sorts["other"]:
                raise InputError(f'Column "{name}" holds {_NESTED}.')
            kind = "category" if self.has_labels and name == self.target else survey.kind()
            kind = kind or "number"
            if kind == "number" and name not in self._computed:
                if name not in used or (name in forced and survey.sorts["word"]):
                    kind = "category"
                elif survey.is_codes():
                    kind = "category"
                    scan.notices.append(
                        f'"{name}" is padded with zeros, so it is read as a category.'
                    )
            yield name, kind

    def advice(self, scan: Scan, name: str) -> str:
        """What to do about a bad cell in a column."""
        if name in self.never_filled or any(name in feature.inputs for feature in self._named):
            advice = "Fix the cell, or empty it to leave the row out."
        else:
            word = name if re.fullmatch(r"[\w.-]+", name) else f'"{name}"'
            advice = f"Fix the cell or pass --ignore {word}."
        survey = scan.surveys[name]
        is_few = len(survey.texts) <= _FEW_LEVELS and not survey.is_mostly_distinct()
        if not (is_few and self._has_levels(scan, name)):
            return advice
        defaults = "" if self._roles.features else "--feature . "
        return f"{advice} If its values are levels, add {defaults}--feature {_as_category(name)}."

    def _check_numeric(self, scan: Scan, name: str, what: str = "numbers") -> None:
        if scan.surveys[name].kind() == "category":
            role = "The target" if name == self.target else "Column"
            survey = scan.surveys[name]
            example = survey.examples.get("word")
            such = f", such as {quoted(example)}" if example else ""
            hint = f" {suggestion(example)}" if example and survey.sorts["number"] else ""
            if name == self.target and len(survey.texts) == 2:
                hint += " For two outcomes, pass --loss logistic."
            raise InputError(f'{role} "{name}" must hold {what}, but it holds text{such}.{hint}')


def _reason_to_leave(scan: Scan, name: str) -> str | None:
    survey = scan.surveys[name]
    kind = survey.kind()
    if kind is None:
        return _NESTED if survey.sorts["other"] else "empty"
    if kind == "number" and survey.is_mixed():
        return "a mixture of numbers and text (name it with --feature to use it)"
    if is_saved_index(name):
        return "the index that a data frame was saved with (name it with --feature to use it)"
    if counts_rows(scan, name):
        return "it only counts the rows (name it with --feature to use it)"
    if (kind == "category" or survey.is_codes()) and survey.is_mostly_distinct():
        return "text with too many different values (name it with --feature to use it)"
    return None


def _as_category(name: str) -> str:
    """The feature, as it is typed in a shell."""
    if name.isidentifier() and not keyword.iskeyword(name):
        return f'"category({name})"'
    return shlex.quote(f"category(`{name}`)")


def _loss_column(name: str, names: Names) -> str:
    try:
        return names.find(name)
    except InputError as error:
        raise InputError(f'The loss uses "{name}", which is not r, y or p. {error}') from None


def check_unique(layout: Layout, wanted: Iterable[str]) -> None:
    counts = Counter(layout.headings)
    headings = dict(zip(layout.names, layout.headings, strict=True))
    for heading in sorted(headings[name] for name in wanted):
        if counts[heading] > 1:
            raise InputError(
                f'{counts[heading]} columns are named "{heading}". Rename the duplicates, so that '
                "each can be told apart."
            )
