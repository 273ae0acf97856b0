"""A loss, a penalty and rows -> coefficients."""

from anyloss.fitting.fit import Fit, fit
from anyloss.fitting.settings import Settings

__all__ = ["Fit", "Settings", "fit"]
