from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from anyloss import ConvergenceWarning, FitError, InputError, Notice, Regressor, minimize
from anyloss.problem.named import NAMED
from anyloss.rows import Rows
from anyloss.solvers.default import solve
from anyloss.solvers.loop import Outcome
from anyloss.solvers.textbook import by_rule, optimum
from anyloss.solvers.textbook.rules import RULES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X5 = np.arange(1.0, 6.0)[:, None]
LINE = 2 * X5[:, 0] + 3
FIVE = np.array([2.0, 4, 5, 4, 5])
SETTINGS = {"quantile": "(0.9)", "expectile": "(0.8)", "epsilon_insensitive": "(0.001)"}
LOSSES = [name + SETTINGS.get(name, "") for name in NAMED if not NAMED[name].domain]


def unscaled(n=300):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(n, 4))
    return Z * [1, 1e4, 1e-3, 5] + [0, 1e5, 0, 1e6], Z @ [3, -2, 1, 0] + rng.standard_t(4, n) + 50


def test_the_worked_line():
    with pytest.warns(ConvergenceWarning, match="Not converged after 1,000"):
        model = Regressor(optimizer="gd", learning_rate=0.01, max_iter=1000).fit(X5, LINE)
    assert model.coef_[0] == pytest.approx(2.021281045682893, rel=1e-13)
    assert model.intercept_ == pytest.approx(2.923168672645527, rel=1e-13)
    assert not model.converged_
    assert model.history_.objective[0] == pytest.approx(89)
    assert model.history_.coefficients.shape == (1001, 2)


@pytest.mark.parametrize("max_iter", [None, 5])
def test_a_rate_too_high_is_an_error_that_gives_the_largest_stable_one(max_iter):
    with pytest.raises(FitError, match=r"largest stable rate is 0\.0845") as caught:
        Regressor(optimizer="gd", learning_rate=0.1, max_iter=max_iter).fit(X5, LINE)
    assert 5 < len(caught.value.history) < 20


def test_a_rate_too_low_is_told_how_long_it_would_take():
    with pytest.warns(ConvergenceWarning, match=r"about 7,900 iterations; a rate of 0\.076"):
        Regressor(learning_rate=0.01, max_iter=100).fit(X5, LINE)
    assert Regressor(learning_rate=0.01).fit(X5, LINE).n_iter_ == pytest.approx(7900, rel=0.05)
    assert Regressor(learning_rate=0.076).fit(X5, LINE).converged_


def test_a_constant_rate_bounces_on_a_kink():
    with pytest.warns(ConvergenceWarning, match="oscillating.*shrinking rate"):
        Regressor("absolute", learning_rate=0.02, max_iter=2000).fit(X5, LINE)


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber", "logcosh"])
@pytest.mark.parametrize("batch_size", [None, 2])
@pytest.mark.parametrize("optimizer", ["gd", "normalized", "adam"])
def test_huge_coefficients_are_never_passed_off_as_a_fit(loss, batch_size, optimizer):
    model = Regressor(
        loss, optimizer=optimizer, learning_rate=1e7, batch_size=batch_size, max_iter=15
    )
    with pytest.raises(FitError, match="Diverged"):
        model.fit(X5, FIVE)


@pytest.mark.parametrize("optimizer", RULES)
@pytest.mark.parametrize(("loss", "term"), [("squared", "({})^2"), ("logcosh", "log(cosh({}))")])
def test_a_fit_takes_the_steps_that_minimize_takes_on_its_objective(optimizer, loss, term):
    weights = [1, 2, 3, 0, 2]
    rows = zip(weights, X5[:, 0], FIVE, strict=True)
    formula = " + ".join(f"{w}/8*" + term.format(f"{y} - {x}a - b") for w, x, y in rows)
    options = {"optimizer": optimizer, "learning_rate": "0.02 / sqrt(1 + t)", "max_iter": 30}
    model = Regressor(loss, l2=0.3, start=[1, -1], **options).fit(X5, FIVE, weights)
    expected = minimize(formula + " + 0.3a^2", [1, -1], **options).history
    np.testing.assert_allclose(model.history_.coefficients, expected.coefficients, rtol=1e-10)
    np.testing.assert_allclose(model.history_.objective, expected.objective, rtol=1e-10)


@pytest.mark.parametrize("batch_size", [None, 4])
@pytest.mark.parametrize("optimizer", RULES)
@pytest.mark.parametrize("loss", LOSSES)
def test_the_automatic_rate_finds_the_line_through_areas(loss, optimizer, batch_size):
    area = np.linspace(500, 4000, 36)
    model = Regressor(loss, optimizer=optimizer, batch_size=batch_size)
    model.fit(area[:, None], 150 * area + 20000)
    assert (model.coef_[0], model.intercept_) == pytest.approx((150, 20000), rel=1e-6)


@pytest.mark.parametrize("loss", ["squared", "huber", "tukey", "(log(p) - log(y))^2"])
@pytest.mark.parametrize("optimizer", ["gd", "adam"])
def test_the_automatic_rate_converges_on_unscaled_columns(loss, optimizer):
    X, y = unscaled()
    model, exact = Regressor(loss, optimizer=optimizer).fit(X, y), Regressor(loss).fit(X, y)
    assert model.converged_
    np.testing.assert_allclose(model.predict(X), exact.predict(X), atol=1e-3)
    np.testing.assert_array_equal(model.history_.coefficients[-1], [*model.coef_, model.intercept_])


@pytest.mark.parametrize("optimizer", RULES)
def test_penalties_and_bounds_are_met_exactly(optimizer):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(100, 4)) * [1, 3, 0.7, 1]
    y = X @ [3, -2, 0, 1] + rng.normal(size=100)
    options = {"l1": 0.5, "l2": 0.1, "bounds": (-1.7, None)}
    model = Regressor(optimizer=optimizer, **options).fit(X, y)
    assert model.converged_
    assert model.coef_[2] == 0
    assert model.coef_[1] == pytest.approx(-1.7, rel=1e-15)
    np.testing.assert_allclose(model.coef_, Regressor(**options).fit(X, y).coef_, atol=2e-4)


def test_the_gap_is_the_true_share_left():
    model = Regressor(learning_rate=0.01, max_iter=50).fit(X5, FIVE)
    assert model.gap_ == pytest.approx(1 - 0.48 / np.mean((FIVE - model.predict(X5)) ** 2))


@pytest.mark.parametrize("unit", [1e-9, 1e12])
@pytest.mark.parametrize("optimizer", ["gd", "adam"])
def test_the_unit_of_y_changes_nothing(unit, optimizer):
    model = Regressor(optimizer=optimizer).fit(X5, unit * FIVE)
    assert model.converged_
    assert model.coef_[0] / unit == pytest.approx(0.6, rel=1e-4)


def test_a_large_offset_is_not_mistaken_for_convergence():
    assert not Regressor(learning_rate=1e-19, max_iter=200).fit(X5 + 1e9, FIVE).converged_
    assert Regressor(optimizer="gd").fit(X5 + 1e9, FIVE).coef_[0] == pytest.approx(0.6, rel=1e-4)


@pytest.mark.parametrize("batch_size", [None, 7])
def test_sparse_rows_give_the_dense_fit(batch_size):
    X = sparse.random_array((60, 5), density=0.4, rng=0)
    y = X @ np.arange(5.0) + 100 + np.sin(np.arange(60))
    first, second = (
        Regressor("huber", optimizer="adam", batch_size=batch_size, max_iter=8).fit(table, y)
        for table in (X, X.toarray())
    )
    np.testing.assert_allclose(first.coef_, second.coef_, atol=1e-7)


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_an_automatic_threshold_narrows_during_a_descent_from_zero(loss):
    model = Regressor(loss, learning_rate=0.1, max_iter=3000).fit(X5, LINE)
    assert (model.coef_[0], model.intercept_) == pytest.approx((2, 3), abs=1e-6)


def test_a_plateau_is_not_a_minimum():
    with pytest.warns(ConvergenceWarning, match="stopped moving"):
        Regressor("tukey(1)", learning_rate=0.1, max_iter=50).fit(X5, LINE + 100)


def test_a_poorer_local_minimum_is_converged_with_a_notice():
    y = np.array([0.0, 0.1, -0.1, 0.05, 10, 10.1])
    model = Regressor("tukey(1)", fit_intercept=False, optimizer="gd", start=[9.8])
    with pytest.warns(Notice, match="local minimum"):
        model.fit(np.ones((6, 1)), y)
    assert model.converged_
    assert model.coef_[0] == pytest.approx(10.05, rel=1e-5)


@pytest.mark.parametrize("loss", ["r", "-r^2"])
def test_a_loss_with_no_minimum_is_an_error(loss):
    with pytest.raises(FitError, match="no minimum"):
        Regressor(loss, optimizer="adam").fit(X5, FIVE)


def test_a_start_where_the_loss_is_undefined_is_refused():
    with pytest.raises(InputError, match="undefined at the start"):
        Regressor("(log(p) - log(y))^2", learning_rate=0.1).fit(X5, FIVE)


def test_a_table_too_wide_to_solve_exactly_still_descends():
    X = sparse.random_array((800, 6000), density=0.003, rng=0)
    y = X @ np.random.default_rng(0).normal(size=6000)
    history = Regressor("absolute", optimizer="gd", max_iter=100).fit(X, y).history_
    assert history.objective[-1] < history.objective[0] / 10


def test_a_rule_does_not_claim_the_smallest_coefficients_for_aliased_columns():
    with pytest.warns(Notice, match="aliased.*a named rule may end at other values"):
        model = Regressor(optimizer="gd", start=[5, 0, 0]).fit(np.c_[X5, X5], FIVE)
    assert model.coef_ == pytest.approx([2.8, -2.2], abs=1e-4)


@pytest.mark.parametrize(
    ("n", "options"),
    [
        (300, {"optimizer": "gd"}),
        (300, {"learning_rate": 1e-13}),
        (300, {"loss": "tukey", "optimizer": "adam"}),
        (300, {"loss": "absolute", "batch_size": 8, "l1": 0.01}),
        (300, {"loss": "cauchy(2)", "link": "log", "batch_size": 8}),
        (200_000, {"batch_size": 1000}),
    ],
)
def test_the_default_optimizers_answer_has_no_say_in_the_steps(monkeypatch, n, options):
    X, y = unscaled(n)

    def corrupted(problem, tol):
        found = solve(problem, tol)
        return replace(found, x=found.x * 1.001, outcome=Outcome.STALLED)

    honest = Regressor(max_iter=4, **options).fit(X, y)
    monkeypatch.setattr(by_rule, "solve", corrupted)
    monkeypatch.setattr(optimum, "solve", corrupted)
    misled = Regressor(max_iter=4, **options).fit(X, y)
    assert np.isfinite(honest.gap_)
    assert np.isnan(misled.gap_)
    np.testing.assert_array_equal(misled.history_.coefficients, honest.history_.coefficients)


def test_squared_loss_steps_without_a_pass_for_each_step(monkeypatch):
    original, passes = Rows.sum, []
    monkeypatch.setattr(Rows, "sum", lambda *a, **k: passes.append(1) or original(*a, **k))
    assert Regressor(learning_rate=0.01, max_iter=1000).fit(X5, LINE).n_iter_ == 1000
    assert len(passes) < 20
