"""A file or data frame -> named numeric columns, and the same again at prediction time."""

from anyloss.tables.frames import apply_encoding, encode_frame, encoding_of_parts

__all__ = ["apply_encoding", "encode_frame", "encoding_of_parts"]
