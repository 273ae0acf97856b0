"""Reading a table in a test, whatever pieces it comes in."""

import numpy as np

from anyloss.tables.choosing import Roles
from anyloss.tables.sources import Source
from anyloss.tables.training import read_table


def read(
    path, target="y", *, sheet=None, decimal=None, date_order=None, na=(), keep_nines=False, **roles
):
    """The table, and its columns by name with the target last."""
    table = read_table(
        Source([str(path)], sheet, decimal, date_order, na, keep_nines), Roles(target, **roles)
    )
    matrix = np.vstack(
        [np.column_stack([piece.matrix.to_array(), piece.y]) for piece in table.pieces]
    )
    return table, dict(
        zip([*table.encoding.names, table.target.name], matrix.T.tolist(), strict=True)
    )
