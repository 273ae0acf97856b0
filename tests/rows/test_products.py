from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from anyloss.problem.curvature import Factored
from anyloss.rows import Matrix
from anyloss.rows import dense as products
from anyloss.rows.coded import Coded

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
}


@pytest.mark.parametrize("small_kernels", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "p"), [(7, 1), (300_001, 2), (20_011, 13), (1013, 32), (999, 40)])
def test_every_form_of_the_gram_matrix_is_its_definition(n, p, layout, small_kernels, monkeypatch):
    monkeypatch.setattr(products, "has_small_kernels", lambda: small_kernels)
    rng = np.random.default_rng(n)
    X = LAYOUTS[layout](rng.normal(size=(n, p)))
    for v in None, rng.random(n), rng.normal(size=n):
        expected = np.einsum("i,ij,ik->jk", np.ones(n) if v is None else v, X, X)
        assert_allclose(products.gram(X, v), expected, atol=1e-12 * n)


def mixed(kind, n=300, seed=0):
    """A matrix whose dense and sparse columns take turns, and the same as an array."""
    rng = np.random.default_rng(seed)
    dense = rng.integers(0, 9, (n, 3))
    if kind == "dense":
        return Matrix(dense), dense * 1.0
    if kind in ("csr", "csc"):
        X = rng.normal(size=(n, 9)) * (rng.random((n, 9)) < 0.3)
        return Matrix.of(sparse.coo_array(X).asformat(kind)), X
    columns, parts, start = [dense[:, :1]], [], 1
    for width, values in (4, None), (40, rng.normal(size=n)), (20, None), (2, rng.normal(size=n)):
        codes = rng.integers(0, width + 1, n, np.int32)
        parts.append((start + np.arange(width), Coded(codes, width, values, kind == "compiled")))
        columns.append(np.eye(width + 1)[codes, 1:] * (1 if values is None else values[:, None]))
        start += width
    places = np.array([0, start, start + 1])
    return Matrix.assembled(dense, places, parts), np.hstack([*columns, dense[:, 1:]])


CHANGES = {
    "as it is": lambda X, A: (X, A),
    "compacted": lambda X, A: (X.compacted(), A),
    "some rows": lambda X, A: (X.take(np.arange(5, 200, 3)), A[5:200:3]),
    "joined": lambda X, A: (
        X.joined([X.take(slice(9)), X.take(slice(50, None))]),
        A[np.r_[:9, 50:300]],
    ),
    "scaled": lambda X, A: (X.scaled(np.arange(300.0)), A * np.arange(300.0)[:, None]),
    "absolute": lambda X, A: (X.mapped(np.abs), abs(A)),
    "some columns": lambda X, A: (
        X.with_columns(np.delete(np.arange(X.width), [1, X.width // 2, X.width - 1])),
        np.delete(A, [1, X.width // 2, X.width - 1], axis=1),
    ),
    "replaced": lambda X, A: (
        X.replacing(np.array([2]), A[:, :1] ** 2),
        np.c_[A[:, :2], A[:, 0] ** 2, A[:, 3:]],
    ),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("ones", [False, True])
@pytest.mark.parametrize("kind", ["dense", "csr", "csc", "coded", "compiled"])
def test_every_storage_has_the_products_of_its_array(kind, ones, change):
    X, A = mixed(kind)
    shift = np.eye(X.width)[0] * 2.5 if ones else None
    X, A = X.with_ones(ones, shift), np.c_[A - shift, np.ones(len(A))] if ones else A
    X, A = CHANGES[change](X, A)
    rng = np.random.default_rng(1)
    thetas, v = rng.normal(size=(A.shape[1], 2)), rng.normal(size=len(A))
    close = partial(assert_allclose, atol=1e-12 * abs(A).max() ** 2)
    close(X.to_array(), A)
    close(X.times(thetas), A @ thetas)
    close(X.taken_from(v, thetas[:, 0]), v - A @ thetas[:, 0])
    close(X.transposed(v), v @ A)
    close(X.gram_diagonal(v), v @ A**2)
    close(X.gram().times(thetas), A.T @ A @ thetas)
    for weights in v, v * (v > 1):
        close(X.gram(weights).to_array(), A.T * weights @ A)


def test_the_largest_category_is_eliminated_from_a_system():
    X, A = mixed("coded", 2000)
    gram, v = X.with_ones(True).gram(), np.arange(X.width + 1.0)
    full, free = gram.to_array(), v % 3 > 0
    assert gram.inner.shape == (X.width - 39,) * 2
    assert_allclose(Factored(gram).solve(v), np.linalg.solve(full, v))
    on_face = Factored(gram).solve(v, free)
    assert_allclose(on_face[free], np.linalg.solve(full[np.ix_(free, free)], v[free]))
    assert not on_face[~free].any()
    A = np.c_[A, np.ones(len(A))]
    leverage = np.vecdot(A @ np.linalg.inv(full), A)
    assert_allclose(Factored(gram).leverage(X.with_ones(True)), leverage)
