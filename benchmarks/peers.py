"""Other libraries, called as a careful user would. Each returns the coefficients and intercept.

A peer that needs scaled columns is given them, and pays for the scaling. One with a tolerance gets
the loosest that still reaches the least objective to within 1e-6.
"""

import shutil
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from harness import PEER_TOLERANCE, Timed, seconds
from tables import standardized

_PATIENCE = 15  # seconds


def line(model):
    return model.coef_, model.intercept_


def loosest(job, tolerances, objective, least):
    """The job at its tolerance. A slow one is not run again, and a very slow one is not pressed."""
    for tolerance in tolerances:
        time, found = seconds(partial(job, tolerance), most=1)
        timed = found if isinstance(found, Timed) else Timed(time, found)
        if timed.time > _PATIENCE or objective(timed.result) <= least + PEER_TOLERANCE * abs(least):
            break
    return (lambda: timed) if timed.time > _PATIENCE else partial(job, tolerance)


def on_scaled(X, solve):
    Z, mean, scale = standardized(X)
    coef, intercept = solve(Z)
    return coef / scale, intercept - mean @ (coef / scale)


def normal_equations(X, y, weights=None):
    """Bare NumPy: no checks, no centring."""
    scaled = X if weights is None else X * weights[:, None]
    weights = np.ones(len(y), X.dtype) if weights is None else weights
    sums = weights @ X
    gram = np.block([[scaled.T @ X, sums[:, None]], [sums, weights.sum()]])
    theta = np.linalg.solve(gram, np.append(y.astype(X.dtype) @ scaled, weights @ y))
    return theta[:-1], theta[-1]


def least_squares(X, y, weights=None):
    from glum import GeneralizedLinearRegressor
    from sklearn.linear_model import LinearRegression, Ridge

    models = {
        "LinearRegression": LinearRegression(),
        "Ridge": Ridge(1e-10, solver="cholesky"),
        "glum": GeneralizedLinearRegressor(alpha=0 if len(y) > X.shape[1] else 1e-12),
    }
    return {
        name: lambda model=model: line(model.fit(X, y, sample_weight=weights))
        for name, model in models.items()
    }


def lbfgs(loss, X, y, weights, tolerance):
    """SciPy's L-BFGS-B. `loss(r)` gives the value, slope and curvature as functions need them."""
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()

    def solve(Z):
        def value_and_gradient(theta):
            value, slope = loss.value_and_slope(y - Z @ theta[:-1] - theta[-1])
            slope = slope * shares
            return value @ shares, -np.append(slope @ Z, slope.sum())

        start = np.append(np.zeros(Z.shape[1]), np.median(y))
        options = {"ftol": tolerance, "gtol": 0, "maxiter": 5000}
        theta = minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
        return theta[:-1], theta[-1]

    return on_scaled(X, solve)


def newton(loss, X, y):
    """Newton's method in NumPy, from least squares, with step halving."""
    theta = np.append(*normal_equations(X, y))
    r = y - X @ theta[:-1] - theta[-1]
    value, slope = loss.value_and_slope(r)
    for _ in range(100):
        bend = loss.curvature(r)
        root, sums = X * np.sqrt(bend)[:, None], bend @ X
        hessian = np.block([[root.T @ root, sums[:, None]], [sums, bend.sum()]])
        gradient = np.append(slope @ X, slope.sum())
        step, before = np.linalg.solve(hessian, gradient), value.sum()
        if step @ gradient <= 1e-4 * before:  # this step will square that
            theta += step
            break
        move, length = X @ step[:-1] + step[-1], 1.0
        while (found := loss.value_and_slope(r - length * move))[0].sum() > before:
            length /= 2
        theta, r, (value, slope) = theta + length * step, r - length * move, found
    return theta[:-1], theta[-1]


def skglm_huber(delta, X, y, tolerance):
    from skglm import GeneralizedLinearEstimator
    from skglm.datafits import Huber
    from skglm.penalties import L1
    from skglm.solvers import AndersonCD

    solver = AndersonCD(tol=tolerance, p0=X.shape[1])
    model = GeneralizedLinearEstimator(Huber(delta), L1(0.0), solver)
    return on_scaled(X, lambda Z: line(model.fit(Z, y)))


def rlm(X, y, norm="HuberT"):
    import statsmodels.api as sm

    model = sm.RLM(y, np.c_[X, np.ones(len(y))], getattr(sm.robust.norms, norm)())
    theta = model.fit(conv="coefs", tol=1e-4).params
    return theta[:-1], theta[-1]


def statsmodels_quantile(q, X, y, objective, least):
    import statsmodels.api as sm

    def job(tolerance):
        def solve(Z):
            model = sm.QuantReg(y, np.c_[Z, np.ones(len(y))])
            theta = model.fit(q, p_tol=tolerance * y.std()).params
            return theta[:-1], theta[-1]

        return on_scaled(X, solve)

    return loosest(job, [1e-4, 2e-5, 4e-6, 1e-7], objective, least)


@cache
def has_r(package):
    command = ["Rscript", "-e", f"library({package})"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


def in_r(package, call, X, y, weights=None, setup=""):
    """Time `call` inside R, after any `setup`. It sees X, A (X with a column of ones) y and w, and
    gives the coefficients and then the intercept."""
    with tempfile.TemporaryDirectory() as folder:
        if dense := isinstance(X, np.ndarray):
            X.T.astype(float).tofile(Path(folder, "X"))
        else:
            cells = X.tocoo()
            np.r_[cells.row + 1, cells.col + 1, cells.data].tofile(Path(folder, "X"))
        y.astype(float).tofile(Path(folder, "y"))
        (np.ones(1) if weights is None else weights).tofile(Path(folder, "w"))
        n, p = X.shape
        script = f"""
            suppressMessages(library({package})); set.seed(1)
            X <- readBin("X", "double", {X.size * (1 if dense else 3)})
            y <- readBin("y", "double", {n})
            if ({int(dense)}) {{ dim(X) <- c({n}, {p}); A <- cbind(X, 1) }} else {{
                dim(X) <- c({X.size}, 3)
                X <- Matrix::sparseMatrix(X[, 1], X[, 2], x = X[, 3], dims = c({n}, {p}))
            }}
            w <- readBin("w", "double", {n}); times <- c()
            {setup}
            for (attempt in 1:200) try({{  # rq.fit.pfn fails when its subsample is singular
                if (sum(times) > 0.2 || (attempt > 20 && !length(times))) break
                begun <- Sys.time(); theta <- suppressWarnings({call})
                times <- c(times, as.numeric(Sys.time() - begun, units = "secs"))
            }})
            if (!length(times)) {{ times <- Inf; theta <- rep(NaN, {p + 1}) }}
            writeBin(c(min(times), as.numeric(theta)), "result")
        """
        Path(folder, "script.R").write_text(script)
        subprocess.run(["Rscript", "script.R"], cwd=folder, check=True, capture_output=True)
        time, *coef, intercept = np.fromfile(Path(folder, "result"))
    return Timed(time, (np.array(coef), intercept))


def quantreg(q, X, y, weights=None):
    """R's interior-point methods, with and without preprocessing, and its simplex where apt."""
    methods = ["pfn"] * (len(y) > 1000) + ["fnb"] + ["br"] * (X.size <= 10**5)
    data = "A, y" if weights is None else "A * w, y * w"
    calls = {f"rq.fit.{name}": f"rq.fit.{name}({data}, tau = {q})$coef" for name in methods}
    jobs = {name: partial(in_r, "quantreg", call, X, y, weights) for name, call in calls.items()}
    return jobs if has_r("quantreg") else {}


def lassos(l1, X, y, objective, least):
    import celer
    import skglm
    from sklearn.linear_model import Lasso

    long = isinstance(X, np.ndarray) and len(y) > 5 * X.shape[1]
    makers = {
        "scikit-learn": lambda tol: Lasso(l1 / 2, precompute=long, tol=tol, max_iter=10**5),
        "skglm": lambda tol: skglm.Lasso(l1 / 2, tol=tol, max_iter=200),
        "celer": lambda tol: celer.Lasso(l1 / 2, tol=tol, max_iter=200),
    }
    corner = np.asfortranarray(X[:200, :20]) if isinstance(X, np.ndarray) else X[:200, :20]
    makers["skglm"](1e-2).fit(corner, y[:200])  # so that its compiling is not timed
    jobs = {name: lambda tol, m=make: line(m(tol).fit(X, y)) for name, make in makers.items()}
    if has_r("glmnet"):
        jobs["glmnet"] = lambda tol: in_r(
            "glmnet",
            f"{{f <- glmnet(X, y, lambda = {l1 / 2}, standardize = FALSE, thresh = {tol * 1e-4});"
            "c(as.numeric(f$beta), f$a0)}",
            X,
            y,
        )
    tolerances = [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8]
    return {name: loosest(job, tolerances, objective, least) for name, job in jobs.items()}
