"""anyloss compare"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from anyloss.cli.files import FileOptions
from anyloss.cli.fit import watched_fit
from anyloss.cli.judging import OrderBy
from anyloss.cli.options import (
    ClusterOptions,
    ColumnOptions,
    EstimatorOptions,
    Json,
    option,
)
from anyloss.cli.outputs import check_outputs
from anyloss.cli.pictures import ComparePictures
from anyloss.cli.printing import print_json, tell_notices

if TYPE_CHECKING:
    from anyloss.problem.settings import Settings

_REPEATABLE = "l1", "l2", "optimizer", "learning_rate"


@dataclass(frozen=True)
class ContenderOptions(EstimatorOptions):
    """The estimator's options, of which four may be given several times."""

    l1: Annotated[list[str] | None, option("X", "As for fit. Repeatable.")] = None  # type: ignore[assignment]
    l2: Annotated[list[str] | None, option("X", "As for fit. Repeatable.")] = None  # type: ignore[assignment]
    optimizer: Annotated[list[str] | None, option("NAME", "As for fit. Repeatable.")] = None  # type: ignore[assignment]
    learning_rate: Annotated[list[str] | None, option("RATE", "As for fit. Repeatable.")] = None  # type: ignore[assignment]


def compare(
    files: FileOptions,
    columns: ColumnOptions,
    *,
    loss: Annotated[
        list[str] | None, option("LOSS", "A name or a formula. Repeatable.", "--loss")
    ] = None,
    score: Annotated[str | None, option("LOSS", "The one cost to rank all the fits by.")] = None,
    order_by: OrderBy = None,
    groups: Annotated[
        str | None, option("COLUMN", "Keep rows with the same value of this in one fold.")
    ] = None,
    json: Json = False,
    pictures: ComparePictures,
    estimator: ContenderOptions,
    cluster: ClusterOptions,
) -> None:
    """Compare losses, penalties, optimizers or learning rates, in every combination."""
    from anyloss.evaluation.contest import Contest

    pictures.check()
    check_outputs(pictures.outputs, files.found())
    shared = dict(vars(estimator))
    contest = Contest.of({"loss": loss} | {name: shared.pop(name) for name in _REPEATABLE}, score)
    keep = cluster.keeper()
    with files.reading() as source:
        table = columns.read(
            source,
            contest.columns,
            lambda: contest.losses,
            not estimator.no_intercept,
            order_by,
            groups,
            bool(pictures),
        )
    tell_notices(table.notices)
    names = table.encoding.names
    pictures.check_columns([*names, *table.encoding.smoothed])
    rows = keep(table.pieces, names)

    def settings(loss: str, **chosen: Any) -> "Settings":
        return EstimatorOptions(**shared, **chosen).settings(loss, names)

    comparison = contest.run(
        rows,
        table.target,
        table.encoding,
        settings,
        lambda part, each: watched_fit(part, each, estimator.verbose),
    )
    tell_notices(comparison.notices)
    if pictures:
        pictures.write(comparison, table, rows)
    if json:
        counts = {"rows": table.used, "rows_dropped": table.dropped}
        print_json(counts | comparison.as_dict() | {"notices": table.notices + comparison.notices})
    else:
        print(f"Rows: {table.used:,} used, {table.dropped:,} dropped", comparison, sep="\n\n")
