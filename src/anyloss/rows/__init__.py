"""The only code that reads X. Every kind of storage is a way of summing over blocks of rows."""

from anyloss.rows.arrays import from_arrays, materialised
from anyloss.rows.block import Block
from anyloss.rows.gram import Gram
from anyloss.rows.matrix import Matrix
from anyloss.rows.table import Rows, Storage

__all__ = ["Block", "Gram", "Matrix", "Rows", "Storage", "from_arrays", "materialised"]
