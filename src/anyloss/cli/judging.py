"""The options that judge a fit: its summary, and rows held out to test it on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from anyloss.cli.options import EstimatorOptions, option
from anyloss.errors import InputError
from anyloss.formatting import aligned

if TYPE_CHECKING:
    from anyloss.evaluation import Summary
    from anyloss.problem.losses import Loss
    from anyloss.problem.settings import Settings
    from anyloss.rows import Rows
    from anyloss.solvers.result import Fit
    from anyloss.tables.training import Table

OrderBy = Annotated[
    str | None, option("COLUMN", "Test on later rows, going by this column of numbers or dates.")
]


@dataclass(frozen=True)
class Judgement:
    """`tested` are the metrics on the rows held out."""

    metrics: dict[str, float]
    summary: "Summary | None"
    tested: dict[str, float] | None
    held_out: int

    def as_json(self) -> dict[str, Any]:
        from anyloss.evaluation.measures import why_undefined

        found: dict[str, Any] = {"metrics": self.metrics}
        if reasons := why_undefined(self.metrics):
            found["undefined"] = reasons
        if self.tested:
            found["holdout"] = {"rows": self.held_out, "metrics": self.tested}
        if (summary := self.summary) is not None:
            names, tests = list(summary.names), summary.category_tests
            for key in "stderr", "p_values", "conf_int", "ratios", "ratio_conf_int":
                values = getattr(summary, key)
                found[key] = None if values is None else dict(zip(names, values, strict=True))
            found |= {
                "untrusted": summary.untrusted,
                "base_levels": summary.base_levels,
                "category_tests": {name: test._asdict() for name, test in tests.items()},
                "influential": [
                    {key: value for key, value in row._asdict().items() if key != "row"}
                    for row in summary.influential
                ],
                "remarks": summary.remarks,
                "reading": summary.reading,
            }
        return found

    def as_text(self, facts: list[list[str]]) -> str:
        """`facts` are labelled lines to go above the metrics."""
        from anyloss.evaluation.display import metric_cells, paragraphs

        columns = filter(None, [self.metrics, self.tested])
        cells = metric_cells(*columns, with_reading=self.summary is not None)
        if self.tested:
            both = [["", "Fitted rows", "Held-out rows"], *cells]
            blocks = [aligned(facts, left=2), aligned(both, left=3)]
        else:
            blocks = [aligned(facts + cells, left=2)]
        if self.summary is not None:
            blocks = [
                *map(str, self.summary.parts()[:-1]),
                *blocks,
                paragraphs(self.summary.reading),
            ]
        return "\n\n".join(blocks)


@dataclass(frozen=True)
class JudgingOptions:
    summary: Annotated[
        bool, Option("--summary", help="Add standard errors, intervals and a plain reading.")
    ] = False
    cov: Annotated[
        Literal["auto", "classical", "robust"] | None,
        Option(help="The summary's errors: by default classical for squared loss, else robust."),
    ] = None
    groups: Annotated[
        str | None,
        option("COLUMN", "Cluster the summary's errors by this, and never split a group to test."),
    ] = None
    alpha: Annotated[float | None, option("X", "The summary's level: 0.05 is 95% intervals.")] = (
        None
    )
    weights_are: Annotated[
        Literal["relative", "counts"] | None,
        Option(help="For the summary: relative by default, or counts of repeated rows."),
    ] = None
    holdout: Annotated[
        float | None, option("SHARE", "Keep this share of the rows from the fit, and test on them.")
    ] = None
    order_by: OrderBy = None

    def check(self, loss: "Loss", estimator: EstimatorOptions, weighted: bool) -> None:
        """Refuse what cannot work, before the file is read."""
        from anyloss.evaluation.summarizing import error_kind

        error_kind(loss, self.groups is not None, **self._summary_options())
        if self.weights_are is not None and not weighted:
            raise InputError("--weights-are says what the weights mean. Add --weights COLUMN.")
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise InputError(
                f"--holdout is a share between 0 and 1, as 0.2 is; not {self.holdout:g}."
            )
        searched = "cv" in (estimator.l1.strip().lower(), estimator.l2.strip().lower())
        if self.order_by is not None and self.holdout is None and not searched:
            raise InputError("--order-by picks rows to test on. Add --holdout, or --l1 or --l2 cv.")
        if estimator.cv != EstimatorOptions.cv and not searched:
            raise InputError("--cv sets the folds that choose a penalty. Add --l1 cv or --l2 cv.")

    def split(self, rows: "Rows", settings: "Settings") -> tuple["Rows", "Rows | None", "Settings"]:
        """The rows to fit on, any to test on, and the settings with their folds in order."""
        from anyloss.selection.splitting import Splitter

        splitter, held_out = Splitter.of(rows), None
        if self.holdout is not None:
            rows, held_out = splitter.holdout(rows, self.holdout, settings.seed)
        return rows, held_out, splitter.settings(rows, settings)

    def judge(self, table: "Table", rows: "Rows", held_out: "Rows | None", fit: "Fit") -> Judgement:
        from anyloss.evaluation import measure, summarize

        asked = self.summary or {self.cov, self.groups, self.alpha, self.weights_are} != {None}
        options = self._summary_options()
        summary = summarize(rows, fit, table, table.where, **options) if asked else None
        return Judgement(
            measure(rows, fit) if summary is None else summary.metrics,
            summary,
            measure(held_out, fit, adjusted=False) if held_out else None,
            held_out.n if held_out else 0,
        )

    def _summary_options(self) -> dict[str, Any]:
        return {
            "cov": self.cov or "auto",
            "alpha": 0.05 if self.alpha is None else self.alpha,
            "weights_are": self.weights_are or "relative",
        }
