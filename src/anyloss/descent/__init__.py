"""The one loop, and the ways of stepping that it drives. Nothing here knows of data."""

from anyloss.descent.history import History
from anyloss.descent.loop import Iterate, Outcome, Run, Stop, Watch, descend, last

__all__ = ["History", "Iterate", "Outcome", "Run", "Stop", "Watch", "descend", "last"]
