"""The summary of a fit: its coefficients with their errors, its metrics, and what they say."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np

from anyloss.columns import Target
from anyloss.errors import InputError
from anyloss.evaluation.covariance import Covariance
from anyloss.evaluation.display import Displayed, Part, metric_cells
from anyloss.evaluation.influential import InfluentialRow
from anyloss.evaluation.joint import MAX_TESTED, JointTest
from anyloss.evaluation.measures import (
    METRICS,
    why_undefined,
)
from anyloss.evaluation.reading import of_classes, of_link
from anyloss.formatting import number
from anyloss.problem.links import IDENTITY
from anyloss.problem.losses import resolve

_MAX_COVARIANCE = 10_000  # coefficients, whose matrix takes 800 MB


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Displayed):
    """The arrays have the intercept first, if the model has one, and `conf_int` a row for each.

    Where no standard error would be valid, `stderr`, `p_values`, `conf_int` and `covariance` are
    None, and `withheld` is a sentence that says why. Otherwise `method` says how they were found,
    and `cautions` what to beware of. A single error that cannot be trusted is NaN, and `untrusted`
    has the reason under its name. `reading` puts the `metrics` into sentences.

    `base_levels` and `category_tests` go by a category's name. The tests, and the `influential`
    rows, are empty where the errors are withheld. `edf` has the effective degrees of freedom of
    each smooth, pooled term and flag for gaps. Their coefficients are in the arrays, but a table
    shows only those that are marked in `is_listed`.
    """

    names: np.ndarray
    coef: np.ndarray
    has_intercept: bool
    loss: str
    link: str
    target: Target
    n_rows: int
    metrics: dict[str, float]
    reading: list[str]
    alpha: float
    base_levels: Mapping[str, str]
    edf: Mapping[str, float]
    is_listed: np.ndarray
    stderr: np.ndarray | None = None
    p_values: np.ndarray | None = None
    conf_int: np.ndarray | None = None
    method: str | None = None
    cautions: Sequence[str] = ()
    withheld: str | None = None
    untrusted: Mapping[str, str] = field(default_factory=dict)
    category_tests: Mapping[str, JointTest] = field(default_factory=dict)
    influential: Sequence[InfluentialRow] = ()
    _covariance: Covariance | None = None

    @cached_property
    def covariance(self) -> np.ndarray | None:
        """Of the coefficients, in the order of `names`. It is worked out when first read."""
        if self._covariance is None or self.stderr is None:
            return None
        if (count := len(self.coef)) > _MAX_COVARIANCE:
            raise InputError(
                f"The covariance of {count:,} coefficients would take {8e-9 * count**2:.1f} GB, "
                f"and the limit is {_MAX_COVARIANCE:,}. stderr has the root of its diagonal."
            )
        with np.errstate(all="ignore"):
            array = np.roll(self._covariance.to_array(), self.has_intercept, axis=(0, 1))
        untrusted = np.isnan(self.stderr)
        array[untrusted] = array[:, untrusted] = np.nan
        return array

    def stderr_of(self, combinations: np.ndarray) -> np.ndarray:
        """Of each row's product with the coefficients and then any intercept."""
        assert self._covariance is not None
        return self._covariance.deviations_of(combinations)

    @property
    def ratios(self) -> np.ndarray | None:
        """exp(coef), under a log or logit link."""
        return self._as_ratios(self.coef)

    @property
    def ratio_conf_int(self) -> np.ndarray | None:
        return self._as_ratios(self.conf_int)

    @property
    def formulas(self) -> dict[str, str]:
        return {key: METRICS[key].formula for key in self.metrics}

    @property
    def undefined(self) -> dict[str, str]:
        """Why each metric that is NaN is so."""
        return why_undefined(self.metrics)

    @property
    def remarks(self) -> list[str]:
        """The sentences that go beneath the coefficients."""
        of_errors = filter(None, [self.method, self.withheld])
        return [*of_classes(self.target), *of_link(self.link), *of_errors, *self.cautions]

    def table(self) -> list[list[str]]:
        """The coefficients as cells of text, headings first."""
        columns = {"": self.names.tolist(), "Coefficient": [number(c) for c in self.coef]}
        if not (self.stderr is None or self.p_values is None or self.conf_int is None):
            columns["Std. error"] = [number(value, 5) for value in self.stderr]
            columns["p-value"] = list(map(_p_value, self.p_values))
            columns |= self._ends(self.conf_int, self.stderr)
        return self._listed(columns)

    def parts(self) -> list[Part]:
        cells = [["Loss", f"{resolve(self.loss):.8g}"], ["Rows", f"{self.n_rows:,}"]]
        cells += metric_cells(self.metrics, with_reading=True)
        return [
            Part("Coefficients", self.table(), self.remarks),
            *self.details(),
            Part("How well it fits", cells, self.reading, headed=False),
        ]

    def details(self) -> list[Part]:
        """The tables between the coefficients and the metrics, less any that would be empty."""
        parts = (
            self._shrunk_part(),
            self._ratio_part(),
            self._category_part(),
            self._influence_part(),
        )
        return [part for part in parts if len(part.cells) > 1]

    def _as_ratios(self, values: np.ndarray | None) -> np.ndarray | None:
        with np.errstate(over="ignore"):
            return None if values is None or self.link == IDENTITY else np.exp(values)

    def _ends(self, intervals: np.ndarray, errors: np.ndarray) -> dict[str, list[str]]:
        level = f"{100 * (1 - self.alpha):.6g}%"
        sides = zip(("Lower", "Upper"), intervals.T, strict=True)
        return {f"{side} {level}": list(map(_interval_end, ends, errors)) for side, ends in sides}

    def _listed(self, columns: Mapping[str, Sequence[str]]) -> list[list[str]]:
        rows = compress(zip(*columns.values(), strict=True), self.is_listed)
        return [list(columns), *map(list, rows)]

    def _shrunk_part(self) -> Part:
        cells = [
            ["Term", "Degrees of freedom"],
            *([name, f"{e:,.2f}"] for name, e in self.edf.items()),
        ]
        said = (
            "Degrees of freedom count the parameters that a term is worth. A smooth with about 1 "
            "is straight, and a term with about 0 has no effect."
        )
        return Part("Smooth and pooled terms", cells, [said])

    def _ratio_part(self) -> Part:
        if (ratios := self.ratios) is None:
            return Part("", [])
        heading = "Odds ratio" if self.link == "logit" else "Ratio"
        columns = {"": self.names.tolist(), heading: [number(ratio) for ratio in ratios]}
        if not (self.ratio_conf_int is None or self.stderr is None):
            columns |= self._ends(self.ratio_conf_int, ratios * self.stderr)
        headings, *rows = self._listed(columns)
        return Part("Effects as ratios", [headings, *rows[int(self.has_intercept) :]])

    def _category_part(self) -> Part:
        tests, said = self.category_tests, []
        cells = [["Category", "Base level", *(["Tested", "Wald χ²", "p-value"] if tests else [])]]
        for name in {**tests, **self.base_levels}:
            count, statistic, p_value = tests.get(name, JointTest(0))
            shown = "" if math.isnan(statistic) else number(statistic, 5)
            tested = [f"{count:,}" if count else "", shown, _p_value(p_value)] if tests else []
            cells.append([name, self.base_levels.get(name, ""), *tested])
        if tests:
            said.append(
                "Each test is of whether a category's coefficients, or those that have a standard "
                "error, are all zero."
            )
        if any(test.tested and math.isnan(test.p_value) for test in tests.values()):
            said.append(
                f"There is no test of over {MAX_TESTED:,} coefficients, or of more than the groups "
                "can bear on."
            )
        return Part("Categories", cells, said)

    def _influence_part(self) -> Part:
        cells = [["Moves the fit most", "Actual", "Predicted", "Cook's distance"]]
        for _, place, actual, prediction, distance in self.influential:
            cells.append([place, number(actual, 6), number(prediction, 6), number(distance, 3)])
        return Part("Rows that move the fit most", cells)


def _p_value(value: float) -> str:
    return "" if math.isnan(value) else "<1e-16" if value < 1e-16 else number(value, 3)


def _interval_end(value: float, stderr: float) -> str:
    """With enough digits to tell the two ends of an interval apart."""
    if math.isnan(value):
        return ""
    ratio = abs(value) / stderr if stderr and math.isfinite(value + stderr) else 1.0
    return number(value, min(max(math.ceil(math.log10(ratio or 1)) + 2, 5), 12))
