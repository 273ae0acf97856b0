"""A file or data frame -> named numeric columns, and the same again at prediction time."""

from anyloss.tables.encoding import Encoding
from anyloss.tables.frames import apply_encoding, encode_frame, encoding_of_parts

__all__ = ["Encoding", "apply_encoding", "encode_frame", "encoding_of_parts"]
