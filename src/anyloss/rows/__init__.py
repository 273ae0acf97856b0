"""The only code that touches X. Every kind of storage is a way of summing over blocks of rows."""

from anyloss.rows.arrays import from_arrays
from anyloss.rows.block import Block
from anyloss.rows.table import Rows, Storage

__all__ = ["Block", "Rows", "Storage", "from_arrays"]
