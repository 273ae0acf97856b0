import numpy as np
import pytest

from anyloss import InputError, minimize


@pytest.mark.parametrize("rate", ["0.1 / (1 + t)", lambda t: 0.1 / (1 + t)])
def test_a_schedule_counts_steps_from_zero(rate):
    path = minimize("x^2", 1, learning_rate=rate, max_iter=3).path
    np.testing.assert_allclose(path[:, 0], np.cumprod([1, 1 - 0.2, 1 - 0.1, 1 - 0.2 / 3]))


@pytest.mark.parametrize(
    ("rate", "complaint"),
    [
        (0, "above 0"),
        ("-0.1", "above 0"),
        (np.nan, "above 0"),
        ("0.1 / t", "at t = 0"),
        (lambda t: 0.1 / t, "at t = 0"),
        ("0.02 - 0.015t", "at t = 2"),
        ("fast", '"fast"'),
        ([0.1], "must be"),
    ],
)
def test_a_bad_rate_is_refused(rate, complaint):
    with pytest.raises(InputError, match=complaint):
        minimize("x^2", 1, learning_rate=rate)
