import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from anyloss import InputError, Regressor
from oracles import BY_HAND, POLYGONAL, linear_program, reached, table

pytestmark = pytest.mark.filterwarnings("ignore::anyloss.errors.Notice")


@settings(max_examples=120)
@given(
    loss=st.sampled_from(list(POLYGONAL)),
    n=st.sampled_from([3, 8, 30, 200]),
    p=st.sampled_from([1, 2, 5, 12, 40]),
    seed=st.integers(0, 10**6),
    quirks=st.sets(st.sampled_from(["whole", "twice", "aliased", "far", "wild", "weights"])),
    l1=st.sampled_from([0, 0, 0.01, 0.3]),
    bounds=st.sampled_from([(-np.inf, np.inf), (-np.inf, np.inf), (0, np.inf), (-0.3, 0.5)]),
    intercept=st.booleans(),
)
def test_random_problems_match_a_linear_program(loss, n, p, seed, quirks, l1, bounds, intercept):
    check_against_a_linear_program(loss, n, p, seed, quirks, l1, bounds, intercept)


FREE, POSITIVE = (-np.inf, np.inf), (0, np.inf)


@pytest.mark.parametrize(
    "case",
    [
        ("quantile(0.9)", 8, 12, 602263, "whole twice aliased far wild weights", 0.01, FREE, True),
        ("max(3*r, -r)", 8, 12, 3477, "whole twice aliased far wild weights", 0.3, FREE, False),
        ("max(3*r, -r)", 3, 12, 14417, "twice far wild", 0, POSITIVE, False),
        ("max(3*r, -r)", 3, 40, 6962, "whole twice aliased weights", 0.3, (-0.3, 0.5), False),
        ("absolute", 8, 40, 7776, "whole aliased weights", 0, POSITIVE, True),
        ("absolute", 3, 5, 6573, "twice aliased far", 0.01, FREE, True),
        ("epsilon_insensitive(0.5)", 3, 5, 9523, "whole aliased far weights", 0.3, FREE, True),
    ],
)
def test_flat_faces_and_far_vertices_match_a_linear_program(case):
    check_against_a_linear_program(*case)


def check_against_a_linear_program(loss, n, p, seed, quirks, l1, bounds, intercept):
    X, y = table(n, p, seed)
    if "whole" in quirks:
        X, y = np.round(X), np.round(y)
    if "twice" in quirks:
        X, y = np.r_[X, X], np.r_[y, y]
    if "aliased" in quirks:
        X[:, -1] = X[:, 0]
    X[0] *= 1000 if "far" in quirks else 1
    y[1] += 1e6 * ("wild" in quirks)
    weights = (1 + np.arange(len(y))) % 3 * 1.0 if "weights" in quirks else None
    model = Regressor(loss, l1=l1, bounds=bounds, fit_intercept=intercept)
    model.fit(X, y, sample_weight=weights)
    best = linear_program(POLYGONAL[loss], X, y, weights, l1, bounds, intercept)
    assert model.converged_
    assert np.all((bounds[0] <= model.coef_) & (model.coef_ <= bounds[1]))
    found = reached(model, BY_HAND[loss], X, y, weights=weights, l1=l1)
    assert found <= best * (1 + 1e-9) + 1e-11 * abs(y).max()


def test_a_median_between_two_rows_lies_well_between_them():
    flag = np.repeat([0.0, 1.0], 4)[:, None]
    model = Regressor("absolute").fit(flag, [1, 2, 4, 9, 10, 20, 30, 70])
    assert model.predict([[0], [1]]).tolist() == [
        pytest.approx(3, abs=0.7),
        pytest.approx(25, abs=3.5),
    ]


@pytest.mark.parametrize("q", [0.001, 0.3, 0.999])
@pytest.mark.parametrize("l1", [0, 0.002])
def test_a_table_cut_down_to_its_near_rows_matches_a_linear_program(q, l1):
    X, y = table(3000, 3)
    y = np.round(y)
    model = Regressor(f"quantile({q})", l1=l1).fit(X, y)
    found = reached(model, lambda r: np.maximum(q * r, (q - 1) * r), X, y, l1=l1)
    assert found == pytest.approx(linear_program([(q, 0), (q - 1, 0)], X, y, l1=l1), 1e-10)


@pytest.mark.parametrize("n", [200, 2500])
def test_costs_that_differ_by_row(n):
    X, y = table(n, 3)
    rng = np.random.default_rng(1)
    costs = {"margin": rng.integers(0, 5, n), "waste": rng.integers(0, 3, n)}
    model = Regressor("max(margin*r, -waste*r)").fit(X, y, loss_data=costs)
    found = reached(model, lambda r: np.maximum(costs["margin"] * r, -costs["waste"] * r), X, y)
    best = linear_program([(costs["margin"], 0), (-costs["waste"], 0)], X, y)
    assert found == pytest.approx(best, 1e-10)


def test_relative_error():
    X, y = table(200, 3)
    model = Regressor("abs(r/y)").fit(X, y)
    best = linear_program([(1 / y, 0), (-1 / y, 0)], X, y)
    assert reached(model, lambda r: abs(r / y), X, y) == pytest.approx(best, 1e-10)


@pytest.mark.parametrize(
    ("formula", "smooth", "l2"),
    [
        ("abs(r) + 0.1*r^2", lambda r: 0.1 * r**2, 0),
        ("abs(r) + log(cosh(r))", lambda r: np.log(np.cosh(r)), 0),
        ("abs(r)", lambda r: 0 * r, 0.5),
    ],
)
def test_kinks_with_curvature_match_a_constrained_solver(formula, smooth, l2):
    X, y = table(25, 2)
    A = np.c_[X, np.ones(25)]
    other = minimize(
        lambda v: np.mean(v[3:] + smooth(y - A @ v[:3])) + l2 * v[:2] @ v[:2],
        np.r_[0, 0, 0, abs(y)],
        method="SLSQP",
        constraints={
            "type": "ineq",
            "fun": lambda v: np.r_[v[3:] - y + A @ v[:3], v[3:] + y - A @ v[:3]],
        },
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    model = Regressor(formula, l2=l2).fit(X, y)
    assert reached(model, lambda r: abs(r) + smooth(r), X, y, l2=l2) == pytest.approx(
        other.fun, 1e-9
    )


@pytest.mark.parametrize("name", ["engel", "stackloss"])
def test_published_quantile_regressions(reference, name):
    answers = json.loads((reference / "classic/answers.json").read_text())[name]
    frame = pd.read_csv(reference / f"classic/{name}.csv")
    for q, known in answers["fits"].items():
        model = Regressor(f"quantile({q})").fit(
            frame[answers["terms"][1:]], frame[answers["target"]]
        )
        assert [model.intercept_, *model.coef_] == pytest.approx(known["coef"], 1e-11)


def test_a_concave_kink_in_one_row_is_refused_by_its_number():
    X, y = table(20, 1)
    costs = pd.DataFrame({"margin": np.where(np.arange(20) == 7, -2.0, 3.0)})
    with pytest.raises(InputError, match="in row 7, the loss has a concave kink"):
        Regressor("where(r > 0, margin*r, -r)").fit(X, y, loss_data=costs)


def test_too_many_columns_for_exact_kinks_are_refused_by_name():
    from scipy.sparse import eye_array

    with pytest.raises(InputError, match="at most 5,000 columns"):
        Regressor("absolute").fit(eye_array(6000), np.arange(6000))


@pytest.mark.parametrize("unit", [1e-100, 1e-20, 1e20, 1e100])
@pytest.mark.parametrize(("l1", "bounds"), [(0.05, FREE), (0, POSITIVE), (0.05, (-0.3, 0.5))])
def test_corners_are_exact_in_any_unit(unit, l1, bounds):
    X, y = table(200, 4)
    X[:, 3] = 0
    model = Regressor("absolute", l1=l1 * unit, bounds=np.array(bounds) / unit**2)
    model.fit(X * unit, y / unit)
    coef = model.coef_ * unit**2
    found = abs(y - X @ coef - model.intercept_ * unit).mean() + l1 * abs(coef).sum()
    assert model.converged_
    assert found == pytest.approx(linear_program(POLYGONAL["absolute"], X, y, None, l1, bounds))
