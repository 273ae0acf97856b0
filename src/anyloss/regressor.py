"""The scikit-learn face."""

import pickle
import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning, NotFittedError

from anyloss import fitting, inputs
from anyloss.errors import FitError, InputError, Notice
from anyloss.evaluation import Summary, summarize
from anyloss.evaluation.measures import score
from anyloss.inputs import Beside
from anyloss.model import FilePath, Model
from anyloss.problem.losses import LossLike, resolve
from anyloss.problem.settings import OPTIONS, Settings
from anyloss.solvers.result import Fit

__all__ = ["ConvergenceWarning", "Regressor", "load"]

_settings_of = attrgetter(*OPTIONS[1:])  # all but the loss


class Regressor(RegressorMixin, BaseEstimator):
    """The linear or additive model that minimises any loss.

    With eta = X @ coef + intercept, p = inverse link of eta and r = y - p, the objective is

        mean(loss) + sum(l1 * abs(coef)) + sum(l2 * coef^2)

    Parameters
    ----------
    loss : a name such as "huber", "poisson" or "quantile(0.9)", a formula in r, y, p and the
        columns of `loss_data`, or a function of (r) or of (y, p).
    link : "auto" (the loss's own), "identity", "log" for p = exp(eta), or "logit".
    features : columns and formulas to fit on, such as "log(area)", "smooth(age)", "pooled(zip)" or
        "offset(log(years))". "." is the default set, and "smooth(.)" smooths or pools each of it.
    missing : "fill" to fit and predict rows that have gaps or unseen levels, which are otherwise
        refused.
    l1, l2 : a number, one for each column, or "cv" to choose by cross-validation.
    standardize : whether l1 and l2 apply to columns of unit variance. "auto" means for "cv" only.
    cv : a number of folds, or a scikit-learn splitter, which is passed any `groups`.
    bounds : (lower, upper) for the coefficients; each is a number, one for each column, or None.
        Or a dict of such pairs by name, as in {"age": (None, 0)}.
    fit_intercept : the intercept is never penalised or bounded.
    optimizer : "auto", or gd, normalized, momentum, nesterov, adagrad, rmsprop or adam.
    learning_rate : for those: "auto", a number, a formula in the step count t, or a function.
    start : the coefficients and then the intercept to begin from, or a dict of them by name, as
        in {"area": 100, "intercept": 5}.
    batch_size : rows in each step of stochastic descent; `max_iter` then counts epochs.
    max_iter : the most iterations to take.
    tol : the gap at which the fit has converged.
    n_jobs : threads; by default every core. The result does not depend on it.
    verbose : whether to report progress on standard error.
    random_state : the seed for folds and batches.

    Attributes
    ----------
    coef_, intercept_ : in the columns' own units. `coef_names_` names the coefficients.
    converged_, gap_, n_iter_ : `gap_` is the share of the objective that is left to remove.
    history_ : the objective, gap, step and coefficients of each iteration.
    loss_ : the loss as text, with any automatic threshold filled in.
    link_ : the link that was used.
    classes_ : for a target of two labels, those that count as 0 and as 1.
    l1_, l2_ : the penalties that were applied to each column.
    edf_ : the effective degrees of freedom of each smooth, pooled term and flag for gaps, by name.
    path_ : the penalties tried by cross-validation with their coefficients and scores, or None.

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4], [5]], [5, 7, 900, 11, 13]
    >>> model = Regressor("absolute").fit(X, y)
    >>> model.predict([[10]]).round(9)
    array([23.])
    """

    # With scikit-learn's metadata routing on, searches hand each fold its rows of these.
    __metadata_request__fit: ClassVar = {"loss_data": True, "groups": True}
    __metadata_request__score: ClassVar = {"loss_data": True}

    def __init__(
        self,
        loss: LossLike = "squared",
        *,
        link: str = "auto",
        features: Sequence[str] | None = None,
        missing: str | None = None,
        l1: Any = 0,
        l2: Any = 0,
        standardize: bool | str = "auto",
        cv: Any = 5,
        bounds: Any = None,
        fit_intercept: bool = True,
        optimizer: str = "auto",
        learning_rate: Any = "auto",
        start: Any = None,
        batch_size: int | None = None,
        max_iter: int | None = None,
        tol: float = 1e-10,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.loss = loss
        self.link = link
        self.features = features
        self.missing = missing
        self.l1 = l1
        self.l2 = l2
        self.standardize = standardize
        self.cv = cv
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.start = start
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, loss_data: Any = None, groups: Any = None
    ) -> Self:
        """y, `sample_weight` and `groups` each hold a value for every row, or name a column of X.

        `loss_data` is a data frame or dict of the per-row values that the loss names. If y is a
        name, they are by default columns of X. `groups` keeps a group within one fold of `cv`.
        """
        settings = self._settings()
        given = self._inputs(X, Beside(_flat(y), sample_weight, loss_data, groups), settings)
        settings = settings.on(given.encoding)
        try:
            result = fitting.fit(given.rows, settings, _report if self.verbose else None)
        except FitError as error:
            error.model = error.fit and self._model_of(error.fit, given, settings)
            raise
        self._stream: Any = None
        self._keep(result, given, settings)
        if not result.converged:
            warnings.warn(result.message, ConvergenceWarning, stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, loss_data: Any = None) -> Self:
        """Learn from one more batch of rows. The first batch fixes the columns and their levels."""
        from anyloss.solvers.online.stream import partial_fit

        if self.missing is not None:
            raise InputError(
                "partial_fit cannot fill gaps, since medians need all the rows at once."
            )
        settings, fitted = self._settings(), None
        beside = Beside(_flat(y), sample_weight, loss_data)
        if hasattr(self, "_model"):
            model = self._fitted()
            rows = inputs.to_judge(model, X, beside, resolve(settings.loss))
            given = inputs.Inputs(rows, model.encoding, model.target, model.width, model.given, [])
            fitted = (
                np.r_[model.coef, model.intercept] if settings.fit_intercept else model.coef,
                model.rows.weight,
            )
        else:
            given = self._inputs(X, beside, settings)
        result, self._stream = partial_fit(
            given.rows, settings.on(given.encoding), getattr(self, "_stream", None), fitted
        )
        self._keep(result, given, settings)
        if fitted:
            latest = self._fitted()
            self._adopt(replace(latest, rows=model.rows.plus(latest.rows)))
        return self

    def predict(self, X: Any) -> Any:
        """An array; for Dask, a lazy array or series."""
        return inputs.predictions(self._fitted(), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, loss_data: Any = None) -> float:
        """The share of the loss removed, against the best constant prediction: R² if squared."""
        model = self._fitted()
        rows = inputs.to_judge(model, X, Beside(y, sample_weight, loss_data), resolve(model.loss))
        return score(rows, model)

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        loss_data: Any = None,
        *,
        cov: str = "auto",
        groups: Any = None,
        alpha: float = 0.05,
        weights_are: str = "relative",
    ) -> Summary:
        """Standard errors, p-values, intervals of level 1 - alpha, metrics, and a plain reading.

        Errors are classical for squared loss unless `cov="robust"`, and robust for any other.
        `groups`, a label for each row, clusters them. Rows other than the fit's get metrics only.
        `weights_are` "relative", so that their scale is immaterial, or "counts" of repeated rows.
        """
        model = self._fitted()
        beside = Beside(y, sample_weight, loss_data, groups)
        rows = inputs.to_judge(model, X, beside, resolve(model.loss))
        return summarize(rows, model, model, cov=cov, alpha=alpha, weights_are=weights_are)

    def save(self, path: FilePath) -> None:
        """Write the model as JSON. An existing file is replaced only once the new one is whole."""
        self._fitted().save(path)

    def _settings(self) -> Settings:
        return Settings(resolve(self.loss), *_settings_of(self))

    def _inputs(self, X: Any, beside: Beside, settings: Settings) -> inputs.Inputs:
        losses = [resolve(settings.loss)]
        return inputs.to_fit(
            X, beside, losses, self.features, bool(self.fit_intercept), self.missing
        )

    def _model_of(self, result: Fit, given: inputs.Inputs, settings: Settings) -> Model:
        options = settings.as_options()
        if self.features is not None:
            options["features"] = np.atleast_1d(self.features).tolist()
        if self.missing is not None:
            options["missing"] = self.missing
        return given.model(result, options)

    def _keep(self, result: Fit, given: inputs.Inputs, settings: Settings) -> None:
        self._adopt(self._model_of(result, given, settings))
        self.history_ = result.history
        for notice in given.notices + result.explained(given.encoding).notices:
            warnings.warn(notice, Notice, stacklevel=3)

    def _adopt(self, model: Model) -> None:
        self._model = model
        self.coef_, self.intercept_, self.loss_ = model.coef, model.intercept, model.loss
        self.link_, self.edf_ = model.link, dict(model.freedom)
        self.converged_, self.gap_, self.n_iter_ = model.converged, model.gap, model.n_iter
        self.l1_, self.l2_, self.path_ = model.l1, model.l2, model.path
        self.coef_names_, self.n_features_in_ = model.encoding.names, model.width
        for name in "feature_names_in_", "classes_":
            self.__dict__.pop(name, None)
        if model.target.classes:
            self.classes_ = np.array(model.target.classes, object)
        if inputs.has_names(model):
            self.feature_names_in_ = np.array(model.given, object)

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError("This Regressor is not fitted yet. Call fit first.")
        return self._model.with_coefficients(self.coef_, self.intercept_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = not self.missing, bool(self.missing)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        try:
            pickle.dumps(self.loss)
        except (pickle.PicklingError, AttributeError):  # a lambda travels as its formula
            state["loss"] = str(resolve(self.loss))
        return state


def load(path: FilePath) -> Regressor:
    """The fitted Regressor that `save` or `anyloss fit --save` wrote."""
    model = Model.load(path)
    try:
        resolve(model.loss)
        regressor = Regressor(model.loss).set_params(**model.options)
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"The model {path} is damaged. {error}") from None
    regressor._adopt(model)
    return regressor


def _flat(y: Any) -> Any:
    if getattr(y, "ndim", 1) == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. It is used as one."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    return y


def _report(iteration: int, objective: float, gap: float) -> None:
    if iteration <= 10 or not iteration % 10 ** (len(str(iteration)) - 1):
        print(f"Iteration {iteration}: objective {objective:.8g}, gap {gap:.2g}", file=sys.stderr)
