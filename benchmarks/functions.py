"""Standard test functions for unconstrained minimisation, with their starts. Each minimum is 0."""

import numpy as np


def squares(*terms):
    return sum(term**2 for term in terms)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def extended_rosenbrock(x):
    return np.sum(100 * (x[1::2] - x[::2] ** 2) ** 2 + (1 - x[::2]) ** 2)


def beale(v):
    x, y = v
    return squares(1.5 - x * (1 - y), 2.25 - x * (1 - y**2), 2.625 - x * (1 - y**3))


def powell_singular(x):
    a, b, c, d = x.reshape(-1, 4).T
    return np.sum((a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4)


def powell_badly_scaled(v):
    x, y = v
    return squares(1e4 * x * y - 1, np.exp(-x) + np.exp(-y) - 1.0001)


def brown_badly_scaled(v):
    x, y = v
    return squares(x - 1e6, y - 2e-6, x * y - 2)


def wood(v):
    a, b, c, d = v
    valleys = 100 * (b - a**2) ** 2 + 90 * (d - c**2) ** 2 + squares(1 - a, 1 - c)
    return valleys + 10 * (b + d - 2) ** 2 + (b - d) ** 2 / 10


def freudenstein_roth(v):
    x, y = v
    return squares(x - 13 + ((5 - y) * y - 2) * y, x - 29 + ((y + 1) * y - 14) * y)


def helical_valley(v):
    x, y, z = v
    turn = np.arctan(y / x) / (2 * np.pi) + (0.5 if x < 0 else 0)
    return squares(10 * (z - 10 * turn), 10 * (np.hypot(x, y) - 1), z)


def box_3d(v):
    t = np.arange(1, 11) / 10
    return squares(*(np.exp(-t * v[0]) - np.exp(-t * v[1]) - (np.exp(-t) - np.exp(-10 * t)) * v[2]))


def biggs_exp6(v):
    t = np.arange(1, 14) / 10
    y = np.exp(-t) - 5 * np.exp(-10 * t) + 3 * np.exp(-4 * t)
    fit = np.exp(-t * v[0]) * v[2] - np.exp(-t * v[1]) * v[3] + np.exp(-t * v[4]) * v[5]
    return squares(*(fit - y))


def variably_dimensioned(x):
    total = np.sum(np.arange(1, len(x) + 1) * (x - 1))
    return squares(*(x - 1), total, total**2)


def broyden_tridiagonal(x):
    padded = np.concatenate([[0], x, [0]])
    return squares(*((3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1))


def brown_almost_linear(x):
    return squares(*(x[:-1] + np.sum(x) - len(x) - 1), np.prod(x) - 1)


def himmelblau(v):
    x, y = v
    return squares(x**2 + y - 11, x + y**2 - 7)


def kinked_rosenbrock(v):
    x, y = v
    return 8 * abs(x**2 - y) + (1 - x) ** 2


FUNCTIONS = [
    (rosenbrock, [-1.2, 1]),
    (extended_rosenbrock, [-1.2, 1] * 10),
    (beale, [1, 1]),
    (powell_singular, [3, -1, 0, 1]),
    (powell_singular, [3, -1, 0, 1] * 10),
    (powell_badly_scaled, [0, 1]),
    (brown_badly_scaled, [1, 1]),
    (wood, [-3, -1, -3, -1]),
    (freudenstein_roth, [0.5, -2]),
    (helical_valley, [-1, 0, 0]),
    (box_3d, [0, 10, 20]),
    (biggs_exp6, [1, 2, 1, 1, 1, 1]),
    (variably_dimensioned, 1 - np.arange(1, 11) / 10),
    (broyden_tridiagonal, [-1] * 10),
    (brown_almost_linear, [0.5] * 10),
    (himmelblau, [0, 0]),
    (kinked_rosenbrock, [-1.2, 1]),
]
