"""A SciPy matrix whose features are some of its columns, and offsets made from others."""

from collections.abc import Sequence
from typing import Any

from anyloss.columns import NUMBER
from anyloss.errors import InputError
from anyloss.rows.compressed import Compressed
from anyloss.tables.frames import Features, chosen_features
from anyloss.terms.encoding import Encoding


def encoding_of(X: Any, features: Features, intercept: bool, fill: bool) -> Encoding:
    names = Encoding.numbered(X.shape[1]).inputs
    return Encoding.draft(
        dict.fromkeys(names, NUMBER), chosen_features(features, names), intercept, fill
    )


def matrix_of(encoding: Encoding, X: Any, names: Sequence[str]) -> Any:
    """`names` are those of X's columns."""
    places = {name: j for j, name in enumerate(names)}
    if encoding.filling or not all(f.is_number and f.label in places for f in encoding.factors):
        raise InputError(
            "A sparse X can give only its own columns and offsets as features. For formulas, "
            "categories, smooths and filled gaps, pass a data frame or an array."
        )
    cells = Compressed.of(X).cells
    columns = {name: cells[:, [places[name]]].toarray()[:, 0] for name in encoding.offset_inputs}
    return encoding.with_offset(cells[:, [places[name] for name in encoding.names]], columns)
