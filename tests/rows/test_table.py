import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from anyloss.problem.medians import NORMAL_MEDIAN, robust_scale_of
from anyloss.rows import from_arrays


@pytest.mark.parametrize("store", [np.ascontiguousarray, np.asfortranarray, sparse.csc_matrix])
@pytest.mark.parametrize("n", [9, 70_000])
def test_sums_over_blocks_are_the_whole_tables_products(store, n):
    rng = np.random.default_rng(0)
    X, y, shift, theta = rng.normal(size=(n, 4)), rng.normal(size=n), np.arange(4.0), np.ones(5)
    A = np.c_[X - shift, np.ones(n)]
    rows = from_arrays(store(X), y).with_ones(True, shift)
    gram, diagonal, pull = rows.sum(
        lambda b: (
            b.gram(b.y).to_array(),
            b.matrix.gram_diagonal(b.y),
            b.transposed(b.residual(theta)),
        )
    )
    assert gram == pytest.approx(A.T @ (A * y[:, None]))
    assert diagonal == pytest.approx(y @ A**2)
    assert pull == pytest.approx(A.T @ (y - A @ theta))


def test_a_sample_is_spread_over_the_table_and_follows_no_period():
    numbers = from_arrays(np.zeros((240_000, 2)), np.zeros(240_000)).sample(10_000).places
    assert (numbers // 24).tolist() == list(range(10_000))
    assert np.bincount(numbers % 24).min() > 300


@given(st.sampled_from([1, 2, 7, 100, 70_000]), st.integers(0, 99), st.booleans(), st.booleans())
def test_the_weighted_median_is_that_of_the_repeated_rows(n, seed, weighted, ties):
    rng = np.random.default_rng(seed)
    y = rng.integers(-4, 5, n) if ties else rng.normal(size=n)
    weights = np.r_[1, rng.integers(0, 4, n - 1)] if weighted else None
    rows = from_arrays(np.zeros((n, 1)), y, weights)
    misleading = rows.gather(lambda block: block.where(abs(block.y) >= abs(y[0])))
    expected = np.median(abs(y.repeat(weights if weighted else 1)))
    assert robust_scale_of(rows, lambda block: block.y, misleading) == expected / NORMAL_MEDIAN


@pytest.mark.parametrize("count", [1, 16, 256])
def test_a_few_rows_can_be_drawn_from_a_long_table_with_rows_left_out(count):
    n = 4_000_000
    rows = from_arrays(np.zeros((n, 1)), np.arange(n)).keeping(lambda numbers: numbers % 5 > 0)
    drawn = rows.sample(count).y
    assert count / 2 <= len(drawn) <= 2 * count + 3
    assert (drawn % 5 > 0).all()
    assert count == 1 or drawn.min() < n / 4 < 3 * n / 4 < drawn.max()
