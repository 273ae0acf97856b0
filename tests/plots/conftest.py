import warnings

import pandas as pd
import pytest

from anyloss import ConvergenceWarning, FitError, Regressor
from anyloss.plots import style


@pytest.fixture
def ax():
    return style.offscreen()


@pytest.fixture(scope="session")
def five():
    return pd.DataFrame({"x": [1, 2, 3, 4, 5]}), pd.Series([2.0, 4, 5, 4, 5], name="marks")


@pytest.fixture(scope="session")
def attempt():
    """The fitted model, converged or not, or the error of a fit that failed."""

    def fit(X, y, loss="squared", **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            try:
                return Regressor(loss, **options).fit(X, y)
            except FitError as error:
                return error

    return fit
