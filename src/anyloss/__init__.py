"""Gradient descent with any loss function."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anyloss import metrics, plots
    from anyloss.comparing import compare
    from anyloss.errors import FitError, InputError, Notice
    from anyloss.minimizing import minimize
    from anyloss.regressor import ConvergenceWarning, Regressor, load

__version__ = "0.3.0"
__all__ = [
    "ConvergenceWarning",
    "FitError",
    "InputError",
    "Notice",
    "Regressor",
    "compare",
    "load",
    "metrics",
    "minimize",
    "plots",
]

# scikit-learn, SymPy and matplotlib are slow to import, so each name loads on first use.
_HOMES = {
    "ConvergenceWarning": "regressor",
    "FitError": "errors",
    "InputError": "errors",
    "Notice": "errors",
    "Regressor": "regressor",
    "compare": "comparing",
    "load": "regressor",
    "minimize": "minimizing",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"anyloss.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"anyloss.{name}")
    raise AttributeError(f"module 'anyloss' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
