"""Tests of whole categories, and the rows that move a fit most."""

import os

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from anyloss import Regressor
from cli.running import fitted
from oracles import EVERY_LOSS

TRIALS = int(os.environ.get("ANYLOSS_TRIALS", "120"))


def table(n, levels, seed=0):
    """The category has no effect, and its levels differ in size and in noise."""
    rng = np.random.default_rng(seed)
    shares = np.linspace(3, 1, levels)
    c = rng.choice(levels, n, p=shares / shares.sum())
    frame = pd.DataFrame({"x": rng.normal(size=n), "c": pd.Categorical(c)})
    return frame.assign(y=frame.x + rng.normal(size=n) * (1 + c % 2))


@pytest.mark.parametrize("levels", [2, 5, 60])
def test_under_squared_loss_it_is_the_f_test(levels):
    frame = table(900, levels)
    known = smf.ols("y ~ x + c", frame).fit()
    f, p, count = known.compare_f_test(smf.ols("y ~ x", frame).fit())
    found = Regressor().fit(frame, "y").summary(frame, "y")
    assert found.category_tests["c"] == pytest.approx((count, f * count, p))
    assert found.base_levels == {"c": "0"}
    distances = known.get_influence().cooks_distance[0]
    assert [row.row for row in found.influential] == np.argsort(-distances)[:5].tolist()
    assert found.influential[0].distance == pytest.approx(distances.max())


@pytest.mark.parametrize("levels", [5, 60])
@pytest.mark.parametrize("grouped", [False, True])
def test_the_statistic_is_walds_under_the_summarys_covariance(levels, grouped):
    frame = table(3000, levels)
    groups = np.arange(3000) // 10 if grouped else None
    found = Regressor("huber").fit(frame, "y").summary(frame, "y", groups=groups)
    coef, covariance = found.coef[2:], found.covariance[2:, 2:]
    assert found.category_tests["c"].statistic == pytest.approx(
        coef @ np.linalg.solve(covariance, coef)
    )


@pytest.mark.parametrize(
    ("loss", "n", "levels", "groups"),
    [
        ("squared", 1000, 4, None),
        ("squared", 400, 25, None),
        ("huber", 400, 25, None),
        ("absolute", 600, 10, None),
        ("squared", 600, 8, 20),
        ("squared", 1500, 40, 150),
    ],
)
def test_a_category_with_no_effect_is_seldom_called_significant(loss, n, levels, groups):
    p_values = []
    for seed in range(TRIALS):
        frame, labels = table(n, levels, seed), groups and np.arange(n) % groups
        found = Regressor(loss).fit(frame, "y").summary(frame, "y", cov="robust", groups=labels)
        p_values.append(found.category_tests["c"].p_value)
    share = np.mean(np.array(p_values) < 0.05)
    print(loss, n, levels, groups, f"{share:.1%}")
    assert np.isfinite(p_values).all()
    assert share < 0.05 + 3 * np.sqrt(0.05 * 0.95 / TRIALS)
    assert np.median(p_values) < 0.75


def test_a_level_with_no_error_is_left_out_of_the_test():
    frame = table(300, 4).astype({"c": str})
    frame.loc[0, "c"] = "alone"
    found = Regressor("huber").fit(frame, "y").summary(frame, "y")
    assert found.category_tests["c"].tested == 3
    assert 0 < found.category_tests["c"].p_value < 1
    assert 0 not in [row.row for row in found.influential]


def test_fewer_groups_than_levels_give_no_test():
    frame = table(3000, 30)
    found = Regressor().fit(frame, "y").summary(frame, "y", groups=np.arange(3000) % 20)
    assert np.isnan(found.category_tests["c"].p_value)
    assert "There is no test" in str(found)


def test_a_penalised_fit_still_names_its_base_levels():
    frame = table(100, 3)
    found = Regressor(l2=0.1).fit(frame, "y").summary(frame, "y")
    assert (found.base_levels, found.category_tests, found.influential) == ({"c": "0"}, {}, ())
    assert "Base level" in str(found)


@pytest.mark.parametrize("loss", [loss for loss in EVERY_LOSS if "tukey" not in loss])
def test_a_row_that_is_far_out_and_off_the_line_moves_the_fit_most(loss):
    frame = table(400, 3)
    frame.loc[77, ["x", "y"]] = 9, 15
    row = Regressor(loss).fit(frame, "y").summary(frame, "y").influential[0]
    assert (row.row, row.actual) == (77, 15)
    assert row.prediction == pytest.approx(9, abs=4)


def test_the_command_line_names_the_row_as_the_file_numbers_it(tmp_path, small_pieces):
    frame = table(200, 3)
    frame.loc[3, "x"], frame.loc[150, "y"] = np.nan, 99
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    first = fitted(path, "-t", "y", "--summary")["influential"][0]
    assert (first["place"], first["actual"]) == ("row 152", 99)
