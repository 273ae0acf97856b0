"""What goes on the page of a fit, a comparison and a minimisation."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from anyloss.evaluation import METRICS, Comparison, Summary
from anyloss.evaluation.case import Case
from anyloss.evaluation.display import metric_cells, shown_metrics
from anyloss.evaluation.effects import MAX_TERMS, effect_of, shown_terms
from anyloss.evaluation.parameters import is_plain
from anyloss.formatting import number
from anyloss.minimizing import Minimum
from anyloss.plots import style
from anyloss.plots.album import Album, is_race
from anyloss.plots.effects import band_notes, draw_effect
from anyloss.plots.stages import converging, settling, stages
from anyloss.plots.subjects import along_the_bottom, cases_of, foremost, target_name
from anyloss.problem.links import IDENTITY, LINKS
from anyloss.report import svg
from anyloss.report.page import MAX_ROWS, Page, Table, Term
from anyloss.report.player import Player

_MAX_TERMS = 24
_MAX_READINGS = 5
_MAX_RUNS = 14
_MAX_EFFECTS = 12
_SYMBOLS = (
    "In the formulas y is the actual value, p the prediction and r the residual, y less p. "
    "There are n rows and k parameters."
)
_HOW_TO_READ = {
    "path": "Each dot is one step. A good descent slows as the ground flattens.",
    "fit": "A row above a line is under-predicted by it, and a row below is over-predicted.",
    "lines": "A lower cost is a better line, as this loss sees it.",
    "cost": "The tangent is the slope that a step goes by. At the minimum it is level.",
    "contours": "A long, narrow valley is what makes plain gradient descent zigzag.",
    "surface": "Height is what is being minimised, and a descent looks for the lowest point.",
    "convergence": "A good run falls and levels off. One that keeps rising has too high a rate.",
    "predictions": "The closer the rows lie to the diagonal, the better the predictions.",
    "calibration": "On the diagonal, rows that are given a chance of 30% come true 30% of the "
    "time.",
    "residuals": "Hope for a level band. A bend means a missing term, and a fan uneven noise.",
    "coefficients": "Far from zero, a column matters. A bar that crosses zero may be chance.",
    "penalty_path": "The penalty was chosen where the loss on held-out rows is least.",
    "losses": "The slope is how hard a row pulls. Where it levels off, outliers pull no harder.",
}


def of_fit(
    album: Album,
    case: Case,
    message: str,
    notices: Sequence[str],
    tested: Mapping[str, float] | None = None,
) -> Page:
    """`tested` are the metrics on rows held out. A fit that failed has no summary."""
    model, history = case.model, case.descent
    if case.failed:
        kinds = ["convergence", "cost", "lines", "losses"]
    else:
        suits = {
            "fit": True,
            "lines": album.candidates,
            "calibration": case.loss.is_logistic,
            "predictions": not case.loss.is_logistic,
            "residuals": not case.loss.is_logistic,
            "coefficients": is_plain(model).sum() > 1,
            "penalty_path": model.path,
            "losses": True,
            "cost": not model.freedom,
            "convergence": len(history) > 1,
        }
        kinds = [kind for kind in suits if suits[kind]]
    kind = "An additive" if model.encoding.smooths else "A linear"
    link = "" if model.link == IDENTITY else f", with a {model.link} link"
    return Page(
        "fit",
        f"{kind} model of {model.target.name}{link}",
        {"Loss": f"{case.loss:.6g}", "Rows": f"{case.table.n:,}", **_settings(case)},
        message,
        "bad" if case.failed else "good" if model.converged else "warning",
        _fit_player(case, album.columns),
        [*_effects(case, album.summary), *_pictures(album, kinds)],
        _summary_tables(album.summary, case, tested) if album.summary else [],
        [] if case.failed else _equation(case),
        notices,
    )


def of_comparison(album: Album, comparison: Comparison, notices: Sequence[str]) -> Page:
    cases = cases_of(album.subject)
    runs = dict(list(cases.items())[:_MAX_RUNS])
    views = [partial(settling, list(runs.values()), album.along), partial(converging, runs)]
    readings = [(label, case.descent, case.descent.objective) for label, case in runs.items()]
    caption = "The numbers are each run's own objective. A run that has ended stays where it was."
    kinds = ["fit", "coefficients"]
    if not is_race(list(cases.values())):
        kinds.append("losses")
    converged = sum(case.model.converged for case in cases.values())
    outcome = f"{converged} of the {len(cases)} fits converged."
    if comparison.best:
        outcome = f"The lowest cross-validated cost is that of {comparison.best.label}. {outcome}"
    tables = [Table(part.title, part.cells, part.sentences) for part in comparison.parts()]
    if comparison.folds:
        measured = {key for each in comparison.contenders for key in each.cv_metrics or ()}
        keys = [key for key in METRICS if key in measured]
        cells = [[""], *([METRICS[key].label] for key in keys)]
        formulas = [METRICS[key].formula for key in keys]
        tables.append(Table("How the metrics are defined", cells, [_SYMBOLS], formulas))
    return Page(
        "compare",
        f"{len(cases)} models of {comparison.target.name}",
        {"Rows": f"{foremost(cases.values()).table.n:,}", "Columns": f"{len(comparison.names):,}"},
        outcome,
        "good" if converged == len(cases) else "warning",
        Player.of(views, readings, caption),
        _pictures(album, kinds),
        tables,
        notices=notices,
    )


def of_minimum(album: Album, result: Minimum) -> Page:
    history, names = result.history, result.names
    readings = [("f", history, history.objective)]
    readings += [(name, history, result.path[:, j]) for j, name in enumerate(names[:_MAX_READINGS])]
    columns = result.path[0], result.x, result.jac
    cells = [[name, *(number(column[j], 10) for column in columns)] for j, name in enumerate(names)]
    cells.append(["f", number(history.objective[0], 10), number(result.fun, 10), ""])
    label = f"f({', '.join(names) if len(names) <= 6 else '…'})"
    caption = "Each step goes downhill from where the last one ended, or overshoots in trying to."
    return Page(
        "minimize",
        "The search for a minimum",
        {"Variables": f"{len(names):,}", "Steps": f"{result.nit:,}"},
        result.message,
        "good" if result.success else "bad" if result.outcome.failed else "warning",
        Player.of(stages(result, album.columns), readings, caption),
        _pictures(album, ["path", "surface"] if len(names) > 1 else ["path"]),
        [Table("Where it went", [["", "Start", "End", "Slope at the end"], *cells])],
        [Term("", label), Term(f"= {result.function.text}")],
    )


def _fit_player(case: Case, columns: Sequence[str]) -> Player:
    if case.model.freedom:  # the coefficients of a spline mean nothing alone
        views = (
            partial(settling, [case], along_the_bottom(case, columns)),
            partial(converging, {f"{case.loss:.6g}": case}),
        )
        caption = "The descent began from an estimate that was found along with the smoothness."
        return Player.of(views, [("cost", case.descent, case.descent.objective)], caption)
    p = len(case.model.coef)
    watched = sorted(case.ranking[: _MAX_READINGS - 1]) + ([p] if case.has_intercept else [])
    caption = "Each line is one point on the cost."
    if not case.failed:
        caption += " As the point descends, the line settles."
    if case.descent.coefficients[0, :p].any() and "start" not in case.model.options:
        case = case.after_a_flat_line()
        caption += " The flat line is not a step of this fit, which began from a good estimate."
    history = case.descent
    readings = [("cost", history, history.objective)]
    readings += [(case.names[j], history, history.coefficients[:, j]) for j in watched]
    return Player.of(stages(case, columns), readings, caption)


def _pictures(album: Album, kinds: Sequence[str]) -> list[svg.Picture]:
    drawn = ((kind, album.draw(kind, style.offscreen(svg.SIZE))) for kind in kinds)
    return [svg.Picture(svg.inline(ax, kind), _HOW_TO_READ[kind]) for kind, ax in drawn]


def _effects(case: Case, summary: Summary | None) -> Iterator[svg.Picture]:
    """Of a model whose coefficients do not tell them."""
    if case.failed or not case.model.freedom or len(case.model.encoding.features) > MAX_TERMS:
        return
    caption = " ".join(band_notes(summary))
    for at, term in enumerate(shown_terms(case, (), _MAX_EFFECTS)[0]):
        ax = draw_effect(
            style.offscreen(svg.SIZE), effect_of(case, term, summary), target_name(case)
        )
        yield svg.Picture(svg.inline(ax, f"effect {at}"), caption)


def _settings(case: Case) -> dict[str, str]:
    options = case.model.options
    labels = {"optimizer": "Optimizer", "learning_rate": "Learning rate", "l1": "l1", "l2": "l2"}
    return {label: str(options[name]) for name, label in labels.items() if name in options}


def _equation(case: Case) -> list[Term]:
    coef = case.model.coef
    kept = listed = np.flatnonzero(is_plain(case.model)).tolist()
    if len(kept) > _MAX_TERMS:
        kept = sorted(j for j in case.ranking[:_MAX_TERMS] if coef[j])
    values = [(case.model.intercept, "")] if case.has_intercept else []
    values += [(coef[j], case.names[j]) for j in kept]
    terms = [Term("", target_name(case))]
    opening, closing = LINKS[case.model.link].formula.split("eta")
    for at, (value, name) in enumerate(values or [(0.0, "")]):
        plus, minus = ("+ ", "− ") if at else (f"= {opening}", f"= {opening}−")
        lead = (minus if value < 0 else plus) + number(abs(value), 6)
        terms.append(Term(f"{lead} × " if name else lead, name))
    terms += [Term("+ ", offset.label) for offset in case.model.encoding.offsets]
    terms += [Term("+ ", name) for name in case.model.freedom]
    if left := len(listed) - len(kept):
        zeros = np.count_nonzero(coef[listed] == 0)
        terms.append(
            Term(f"+ {left:,} smaller terms" + (f", {zeros:,} of them zero" if zeros else ""))
        )
    return [*terms, Term(closing)] if closing else terms


def _summary_tables(
    summary: Summary, case: Case, tested: Mapping[str, float] | None
) -> list[Table]:
    headings = ["", "Fitted rows", "Held-out rows"] if tested else ["", "Value"]
    cells = [headings, *metric_cells(summary.metrics, *filter(None, [tested]), with_reading=True)]
    heading, *rows = summary.table()
    if len(rows) > MAX_ROWS:  # the page lists only the first, so lead with those that matter
        first = int(summary.has_intercept)
        by_name = {row[0]: row for row in rows[first:]}
        rows = rows[:first] + [by_name[case.names[j]] for j in case.ranking[: len(by_name)]]
    formulas = [summary.formulas[key] for key in shown_metrics(summary.metrics)]
    return [
        Table("How well it fits", cells, [*summary.reading, _SYMBOLS], formulas),
        Table("Coefficients", [heading, *rows], summary.remarks),
        # In print, the first heading stands in for the title.
        *(
            Table(title, [["", *cells[0][1:]], *cells[1:]], said)
            for title, cells, said, _ in summary.details()
        ),
    ]
