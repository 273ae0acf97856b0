"""Answers from other solvers, and losses written out by hand, to check anyloss against."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog, minimize
from scipy.special import expit, kl_div, xlogy

FIVE_X, FIVE_Y = np.arange(1.0, 6)[:, None], np.array([2.0, 4, 5, 4, 5])

SMOOTH = {
    "squared": lambda r: r**2,
    "huber(0.7)": lambda r: np.where(abs(r) <= 0.7, r**2 / 2, 0.7 * (abs(r) - 0.35)),
    "logcosh(2)": lambda r: np.logaddexp(r / 2, -r / 2) - np.log(2),
    "expectile(0.8)": lambda r: np.where(r > 0, 0.8, 0.2) * r**2,
    "pseudo_huber(1.5)": lambda r: 2.25 * (np.hypot(1, r / 1.5) - 1),
    "tukey(5)": lambda r: 25 / 6 * (1 - np.maximum(1 - (r / 5) ** 2, 0) ** 3),
    "cauchy(3)": lambda r: 4.5 * np.log1p((r / 3) ** 2),
}
# Each is the largest of some lines in r, given as (slope, value at zero).
POLYGONAL = {
    "absolute": [(1, 0), (-1, 0)],
    "quantile(0.9)": [(0.9, 0), (-0.1, 0)],
    "epsilon_insensitive(0.5)": [(1, -0.5), (-1, -0.5), (0, 0)],
    "max(3*r, -r)": [(3, 0), (-1, 0)],
}
BY_HAND = SMOOTH | {
    name: lambda r, lines=lines: np.max([a * r + b for a, b in lines], axis=0)
    for name, lines in POLYGONAL.items()
}
# Half the unit deviance in y and p, but for logistic loss, which is the cross-entropy.
DEVIANCES = {
    "poisson": lambda y, p: kl_div(y, p),
    "logistic": lambda y, p: -xlogy(y, p) - xlogy(1 - y, 1 - p),
    "gamma": lambda y, p: kl_div(1, y / p),
    "tweedie(1.5)": lambda y, p: 2 * (np.sqrt(y) - np.sqrt(p)) ** 2 / np.sqrt(p),
    "tweedie(3)": lambda y, p: (y - p) ** 2 / (2 * y * p**2),
    "negative_binomial(2)": lambda y, p: kl_div(y, p) - kl_div(y + 2, p + 2),
}
AUTOMATIC = {"huber": 1.345, "pseudo_huber": 1.345, "tukey": 4.685, "cauchy": 2.385}
EVERY_LOSS = [*BY_HAND, *AUTOMATIC]


def table(n, p, seed=0, noise=1.0):
    """Correlated columns and heavy-tailed noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1)) + rng.normal(size=p)
    return X, X @ (rng.normal(size=p) * (np.arange(p) < 6)) + 3 + noise * rng.standard_t(3, n)


def inverse_link(loss):
    return expit if loss == "logistic" else np.exp


def outcomes(loss, eta, seed=0):
    """Targets that suit a deviance, with zeros among them if it allows any."""
    rng, mean = np.random.default_rng(seed), inverse_link(loss)(eta)
    if loss == "logistic":
        return 1.0 * (rng.random(len(eta)) < mean)
    amounts = rng.gamma(4, mean / 4)
    return amounts if loss in ("gamma", "tweedie(3)") else 1.0 * rng.poisson(amounts)


def objective(loss, X, y, coef, intercept, weights=None, l1=0, l2=0):
    mean = np.average(loss(y - X @ coef - intercept), weights=weights)
    return mean + np.sum(l1 * abs(coef)) + np.sum(l2 * coef**2)


def reached(model, loss, X, y, **penalty):
    return objective(loss, X, y, model.coef_, model.intercept_, **penalty)


def linear_program(lines, X, y, weights=None, l1=0, bounds=(-np.inf, np.inf), intercept=True):
    """The least objective of a polygonal loss, by HiGHS. A line's slope may differ by row."""
    n, p = X.shape
    shares = np.ones(n) / n if weights is None else weights / weights.sum()
    A = sparse.hstack([sparse.csr_array(X), -sparse.csr_array(X), np.ones((n, 1))])
    slopes = [np.broadcast_to(a, n).astype(float) for a, _ in lines]
    below = sparse.vstack([sparse.hstack([-sparse.diags(a) @ A, -sparse.eye(n)]) for a in slopes])
    limits = np.concatenate([-b - a * y for a, (_, b) in zip(slopes, lines, strict=True)])
    low, high, charge = (np.broadcast_to(v, p) for v in (*bounds, l1))
    ranges = [*zip(np.maximum(low, 0), np.maximum(high, 0), strict=True)]
    ranges += [*zip(np.maximum(-high, 0), np.maximum(-low, 0), strict=True)]
    ranges += [(None, None) if intercept else (0, 0)] + [(None, None)] * n
    result = linprog(np.r_[charge, charge, 0, shares], below, limits, bounds=ranges)
    assert result.success
    coef = result.x[:p] - result.x[p : 2 * p]
    r = y - X @ coef - result.x[2 * p]
    return shares @ np.max([a * r + b for a, b in lines], axis=0) + np.sum(charge * abs(coef))


def quasi_newton(loss, X, y, weights=None, l1=0, l2=0, bounds=(-np.inf, np.inf)):
    """The least objective of a smooth loss, by SciPy on the coefficients' two signs."""
    n, p = X.shape
    shares = np.ones(n) / n if weights is None else weights / weights.sum()

    def value_and_gradient(v):
        coef = v[:p] - v[p:-1]
        r = y - X @ coef - v[-1]
        slope = shares * (loss(r + 1e-5) - loss(r - 1e-5)) / 2e-5
        pull = 2 * l2 * coef - X.T @ slope
        value = shares @ loss(r) + np.sum(l1 * (v[:p] + v[p:-1])) + np.sum(l2 * coef**2)
        return value, np.r_[l1 + pull, l1 - pull, -slope.sum()]

    low, high = (np.broadcast_to(v, p) for v in bounds)
    ranges = [*zip(np.maximum(low, 0), np.maximum(high, 0), strict=True)]
    ranges += [*zip(np.maximum(-high, 0), np.maximum(-low, 0), strict=True), (None, None)]
    start = np.zeros(2 * p + 1)
    if n > 2 * p:
        dense = X.toarray() if sparse.issparse(X) else X
        *coef, start[-1] = np.linalg.lstsq(np.c_[dense, np.ones(n)], y)[0]
        start[:-1] = np.maximum(np.r_[coef, -np.array(coef)], 0)
    options = {"ftol": 1e-16, "gtol": 1e-11, "maxiter": 20000, "maxfun": 50000}
    return minimize(value_and_gradient, start, jac=True, bounds=ranges, options=options).fun
