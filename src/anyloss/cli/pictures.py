"""--plot and --report, which several commands share."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from anyloss.cli.options import numbers, option
from anyloss.cli.printing import tell_notices
from anyloss.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from anyloss.cli.judging import Judgement
    from anyloss.evaluation import Comparison
    from anyloss.minimizing import Minimum
    from anyloss.plots.album import Album
    from anyloss.problem.settings import Settings
    from anyloss.rows import Rows
    from anyloss.solvers.result import Fit
    from anyloss.tables.training import Table
    from anyloss.terms.encoding import Encoding

_STILL = (".png", ".svg", ".pdf")
_OVER_TWO = {"contours", "surface"}
_TAKE_COLUMNS = {None, "path", "fit", "lines", "cost", "animation", "effects", *_OVER_TWO}

_FIT = (
    *("fit", "lines", "cost", "surface", "contours", "convergence", "predictions", "residuals"),
    *("calibration", "effects", "coefficients", "penalty_path", "losses", "animation"),
)
_COMPARE = "fit", "coefficients", "convergence", "losses"
_MINIMIZE = "path", "contours", "surface", "convergence", "animation"


def _plot_option(kinds: Sequence[str]) -> Any:
    about = f"Draw a picture, as PNG, SVG, PDF or GIF. Repeatable. Kinds: {', '.join(kinds)}."
    return option("[KIND=]FILE", about)


@dataclass(frozen=True)
class Pictures:
    kinds: ClassVar[Sequence[str]]

    plot: list[str] | None = None
    plot_column: Annotated[
        list[str] | None, option("NAME", "What to draw along an axis. Give it twice for two axes.")
    ] = None
    report: Annotated[str | None, option("FILE.html", "Write a self-contained page.")] = None

    def __bool__(self) -> bool:
        return bool(self.plot or self.report)

    @property
    def requests(self) -> list[tuple[str | None, str]]:
        return [request(entry, self.kinds) for entry in self.plot or ()]

    @property
    def asked(self) -> set[str | None]:
        return {kind for kind, _ in self.requests}

    @property
    def outputs(self) -> list[tuple[str, str | None]]:
        return [*(("--plot", path) for _, path in self.requests), ("--report", self.report)]

    def check(self) -> None:
        """Refuse what cannot be drawn, before any work is done."""
        if self.report is not None and not self.report.lower().endswith((".html", ".htm")):
            raise InputError(f'--report writes a web page, so "{self.report}" must end in .html.')
        if self.plot_column and not (self.report or self.asked & _TAKE_COLUMNS):
            raise InputError(
                "--plot-column needs --report, or a --plot that is drawn over columns."
            )
        if len(self.plot_column or ()) > 2:
            raise InputError("A picture has two axes, so give --plot-column at most twice.")

    def check_unknowns(self, count: int) -> None:
        if count < 2 and (kinds := self.asked & _OVER_TWO):
            raise InputError(f"--plot {kinds.pop()} is drawn over two unknowns, and there is one.")

    def check_columns(self, names: Sequence[str]) -> None:
        from anyloss.columns import Names

        chosen = [*map(Names(names).find, self.plot_column or ())]
        if len(set(chosen)) < len(chosen):
            raise InputError("--plot-column names the same column twice.")

    def draw(self, subject: Any, **options: Any) -> "Album":
        """Write the pictures, and return their album for the report."""
        from anyloss.plots.album import Album

        album = Album(subject, self.plot_column or (), **options)
        with missing_letters_noted():
            for kind, path in self.requests:
                album.save(kind or album.most_fitting, path)
        return album


@dataclass(frozen=True)
class MinimizePictures(Pictures):
    kinds = _MINIMIZE

    plot: Annotated[list[str] | None, _plot_option(_MINIMIZE)] = None

    def write(self, result: "Minimum") -> None:
        self.check_columns(result.names)
        album = self.draw(result)
        if self.report:
            from anyloss import report

            report.of_minimum(album, result).save(self.report)


@dataclass(frozen=True)
class ComparePictures(Pictures):
    kinds = _COMPARE

    plot: Annotated[list[str] | None, _plot_option(_COMPARE)] = None

    def write(self, comparison: "Comparison", table: "Table", rows: "Rows") -> None:
        from anyloss.model import Model
        from anyloss.plots.subjects import cases_of

        comparison = comparison.with_models(
            lambda fit, options: Model.from_fit(fit, rows, table.encoding, table.target, options)
        )
        album = self.draw({label: case.on(rows) for label, case in cases_of(comparison).items()})
        if self.report:
            from anyloss import report

            notices = _notices(table) + comparison.notices
            report.of_comparison(album, comparison, notices).save(self.report)


@dataclass(frozen=True)
class FitPictures(Pictures):
    kinds = _FIT

    plot: Annotated[list[str] | None, _plot_option(_FIT)] = None
    line: Annotated[
        list[str] | None,
        option("SLOPE,INTERCEPT", "A line of your own for the lines picture. Repeatable."),
    ] = None

    @property
    def candidates(self) -> list[list[float]] | None:
        return [numbers(line, "--line") for line in self.line] if self.line else None

    def check_fit(self, encoding: "Encoding", settings: "Settings") -> None:
        """Refuse what this model cannot show, before it is fitted."""
        unknowns = [*encoding.names, "intercept"] if settings.fit_intercept else encoding.names
        self.check_unknowns(len(unknowns))
        if self.asked != {"effects"} or self.report:  # that picture goes by the terms' names
            self.check_columns([*unknowns, *encoding.smoothed])
        if "penalty_path" in self.asked and not settings.searched:
            raise InputError("--plot penalty_path needs --l1 cv or --l2 cv.")
        if self.candidates:
            from anyloss.evaluation.case import checked_candidates

            if not (self.report or self.asked & {None, "lines"}):
                raise InputError("--line needs --plot lines=FILE, or --report.")
            checked_candidates(self.candidates, len(unknowns), settings.fit_intercept)

    def write(
        self,
        fit: "Fit",
        table: "Table",
        rows: "Rows",
        settings: "Settings",
        judged: "Judgement | None" = None,
    ) -> None:
        """A fit that failed has not been `judged`."""
        from anyloss.evaluation import summarize
        from anyloss.evaluation.case import Case
        from anyloss.model import Model

        model = Model.from_fit(fit, rows, table.encoding, table.target, settings.as_options())
        case, summary = Case(model, fit.history, rows, failed=judged is None), None
        if judged and (self.report or self.asked & {"coefficients", "effects"}):
            summary = judged.summary or summarize(rows, fit, table, table.where)
        album = self.draw(case, candidates=self.candidates, summary=summary)
        if self.report:
            from anyloss import report

            notices, tested = _notices(table) + fit.notices, judged.tested if judged else None
            report.of_fit(album, case, fit.message, notices, tested).save(self.report)


def _notices(table: "Table") -> list[str]:
    dropped = f"Rows that were left out for missing values: {table.dropped:,}."
    return [dropped, *table.notices] if table.dropped else table.notices


def request(entry: str, kinds: Sequence[str]) -> tuple[str | None, str]:
    """The kind, unless it is left open, and the file that a --plot names.

    >>> request("penalty-path=a=1.png", _FIT), request("runs/rate=2.png", _FIT)
    (('penalty_path', 'a=1.png'), (None, 'runs/rate=2.png'))
    """
    named = re.fullmatch(r"([A-Za-z_-]+)=(.*)", entry, re.DOTALL)
    kind, path = (named[1].lower().replace("-", "_"), named[2]) if named else (None, entry)
    if kind is not None and kind not in kinds:
        hint = did_you_mean(kind, kinds) * (kind not in {*_FIT, *_MINIMIZE})
        choices = hint or f" Choose from {', '.join(kinds)}."
        raise InputError(f'This command draws no picture called "{kind}".{choices}')
    suffix = os.path.splitext(path)[1].lower()
    if suffix == ".gif" and kind is None and "animation" in kinds:
        kind = "animation"
    if kind == "animation" and suffix != ".gif":
        raise InputError(f'An animation is written as a GIF, so "{path}" must end in .gif.')
    if kind != "animation" and suffix not in _STILL:
        raise InputError(f'The name of the picture "{path}" must end in .png, .svg or .pdf.')
    return kind, path


@contextmanager
def missing_letters_noted() -> Iterator[None]:
    """One note, in place of matplotlib's warning for each letter that its font lacks."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing")
        yield
    if any("Glyph" in str(warning.message) for warning in caught):
        tell_notices(["The pictures' font lacks some letters of the names. --report shows them."])
