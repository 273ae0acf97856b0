"""Pictures of losses, fits and descents. Each takes `ax=`, and returns the axes that it drew on.

A `model` is a fitted Regressor, or the FitError of a fit that failed.
"""

from anyloss.plots.animation import animation
from anyloss.plots.calibration import calibration
from anyloss.plots.coefficients import coefficients
from anyloss.plots.contours import contours
from anyloss.plots.convergence import convergence
from anyloss.plots.cost import cost
from anyloss.plots.effects import effects
from anyloss.plots.fit import fit
from anyloss.plots.lines import lines
from anyloss.plots.losses import losses
from anyloss.plots.path import path
from anyloss.plots.penalty_path import penalty_path
from anyloss.plots.predictions import predictions
from anyloss.plots.residuals import residuals
from anyloss.plots.surface import surface

__all__ = [
    "animation",
    "calibration",
    "coefficients",
    "contours",
    "convergence",
    "cost",
    "effects",
    "fit",
    "lines",
    "losses",
    "path",
    "penalty_path",
    "predictions",
    "residuals",
    "surface",
]
