"""anyloss predict"""

import sys
from typing import Annotated

from typer import Argument

from anyloss.cli.files import ReadingOptions
from anyloss.cli.options import option
from anyloss.cli.outputs import check_outputs
from anyloss.cli.printing import tell_notices


def predict(
    model: Annotated[str, Argument(metavar="MODEL", help="A model saved by fit --save.")],
    files: ReadingOptions,
    output: Annotated[
        str,
        option("FILE", "A .csv, .tsv, .csv.gz or .parquet file to write.", "--output", "-o"),
    ] = "-",
) -> None:
    """Write a table's rows with a prediction for each."""
    from anyloss.atomic import replacing
    from anyloss.model import Model
    from anyloss.tables.predicting import predict_table
    from anyloss.tables.writing import check_format, write

    fitted = Model.load(model)
    if output != "-":
        check_format(output)
        check_outputs([("--output", output)], [*files.found(), model])
    with files.reading() as source:
        result = predict_table(source, fitted.encoding, fitted.predict)
    tell_notices(result.notices)
    negative = sum(int((values < 0).sum()) for values in result.predictions)
    if negative and fitted.rows.y_min >= 0 and not fitted.has_own_scale:
        count = "1 prediction is" if negative == 1 else f"{negative:,} predictions are"
        tell_notices([f"{count} negative, though the target never was in the fitted rows."])
    if output == "-":
        write(result, sys.stdout.buffer, "")
    else:
        with replacing(output) as file:
            write(result, file, output)
