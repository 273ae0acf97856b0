import numpy as np
import pytest
from numpy.testing import assert_allclose

from anyloss.rows import Block, products
from anyloss.rows.packed import Packed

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


@pytest.mark.parametrize("intercept", [False, True])
def test_a_packed_block_has_the_products_of_its_shifted_columns(intercept):
    rng = np.random.default_rng(0)
    X, y, shift = rng.integers(0, 9, (9000, 4)), rng.normal(size=9000), rng.normal(size=4)
    packed = Packed.of(Block(X, y, None, {}, range(9000), intercept, shift))
    A = np.c_[X - shift, np.ones((9000, int(intercept)))]
    theta, mostly_zero = rng.normal(size=A.shape[1]), y * (y > 1)
    for _ in range(2):
        assert_allclose(packed.residual(theta), y - A @ theta, atol=1e-12)
        theta[0] += 1  # the residuals that were kept must not outlive their model
    assert_allclose(packed.times(theta), A @ theta, atol=1e-12)
    assert_allclose(packed.transposed(y), y @ A)
    assert_allclose(packed.gram(mostly_zero), A.T * mostly_zero @ A)
