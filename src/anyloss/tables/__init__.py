"""A file or data frame -> named numeric columns, and the same again at prediction time."""

from anyloss.tables.encoding import Encoding
from anyloss.tables.frames import apply_encoding, draft_encoding, encode_frame, levels_in

__all__ = ["Encoding", "apply_encoding", "draft_encoding", "encode_frame", "levels_in"]
