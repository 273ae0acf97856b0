import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from anyloss import InputError, Regressor, load, plots
from anyloss.plots import style
from cli.running import fitted, refusal, run
from oracles import EVERY_LOSS

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.normal(size=201), "years": RNG.uniform(0.2, 30, 201)})
TABLE["y"] = RNG.poisson(TABLE.years * np.exp(0.5 * TABLE.x))
EXPOSED = [".", "offset(log(years))"]


@pytest.mark.parametrize("loss", EVERY_LOSS)
def test_with_no_link_an_offset_is_taken_from_the_target(loss):
    model = Regressor(loss, features=[".", "offset(years)", "offset(-years/2)"])
    model.fit(TABLE, "y")
    known = Regressor(loss).fit(TABLE[["x"]], TABLE.y - TABLE.years / 2)
    assert model.history_.objective[-1] == pytest.approx(known.history_.objective[-1], 1e-8)
    assert model.coef_names_ == ("x",)


def test_an_offset_alone_gives_the_overall_rate():
    model = Regressor("poisson", features=["offset(log(years))"]).fit(TABLE, "y")
    assert np.exp(model.intercept_) == pytest.approx(TABLE.y.sum() / TABLE.years.sum())
    assert model.summary(TABLE, "y", cov="classical").stderr == pytest.approx(
        [TABLE.y.sum() ** -0.5]
    )


@pytest.mark.parametrize("loss", ["poisson", "absolute", "huber", "gamma"])
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_unit_of_the_exposure_moves_only_the_intercept(loss, unit):
    table = TABLE.assign(y=TABLE.y + 0.5)
    known, model = (
        Regressor(loss, link="log", features=EXPOSED).fit(table.assign(years=table.years * u), "y")
        for u in (1, unit)
    )
    assert model.coef_ == pytest.approx(known.coef_, 1e-5)
    assert model.intercept_ == pytest.approx(known.intercept_ - np.log(unit), abs=1e-5)


def test_a_column_that_is_named_is_a_feature_as_well():
    model = Regressor("poisson", features=[*EXPOSED, "years"]).fit(TABLE, "y")
    assert model.coef_names_ == ("x", "years")


def test_a_saved_model_keeps_its_offset(tmp_path):
    model = Regressor("poisson", features=EXPOSED).fit(TABLE, "y")
    model.save(path := tmp_path / "model.json")
    assert load(path).predict(TABLE).tolist() == model.predict(TABLE).tolist()
    assert load(path).predict(TABLE.assign(years=2 * TABLE.years)) == pytest.approx(
        2 * model.predict(TABLE)
    )


def test_no_exposure_cannot_be_fitted_but_predicts_zero():
    model, none = Regressor("poisson", features=EXPOSED), TABLE.copy()
    none.loc[5, "years"] = 0
    with pytest.raises(InputError, match=r'offset "log\(years\)" has no finite value in row 5 '):
        model.fit(none, "y")
    assert model.fit(none, "y", 1.0 * (none.years > 0)).converged_
    assert model.fit(TABLE, "y").predict(none)[5] == 0
    none.loc[9, "years"] = np.nan
    with pytest.raises(InputError, match="no finite value in row 9 "):
        model.predict(none)


@pytest.mark.parametrize("text", ["2*offset(years)", "offset(x, years)", "offset(offset(x))"])
def test_an_offset_must_stand_alone(text):
    with pytest.raises(InputError, match="must stand alone"):
        Regressor(features=["x", text]).fit(TABLE, "y")


def test_a_sparse_matrix_takes_no_formula_but_an_offset():
    with pytest.raises(InputError, match="own columns and offsets"):
        Regressor(features=["x0^2"]).fit(sparse.csr_array(TABLE.to_numpy()), TABLE.y)


def test_the_fitted_curve_is_drawn_at_the_usual_exposure():
    model = Regressor("poisson", features=EXPOSED).fit(TABLE, "y")
    x, drawn = plots.fit(model, TABLE, "y", style.offscreen()).lines[0].get_data()
    usual = np.exp(np.log(TABLE.years).mean())
    assert drawn == pytest.approx(model.predict(pd.DataFrame({"x": x, "years": usual})))


def test_the_command_line_fits_prints_and_predicts_with_an_offset(tmp_path, small_pieces):
    TABLE.to_csv(path := tmp_path / "claims.csv", index=False)
    words = path, "-t", "y", "--loss", "poisson", "--feature", ".", "--feature", EXPOSED[1]
    known = Regressor("poisson", features=EXPOSED).fit(TABLE, "y")
    assert fitted(*words)["coef"] == pytest.approx({"x": known.coef_[0]})
    printed = run("fit", *words, "--save", saved := tmp_path / "model.json").out
    assert printed.startswith("y = exp(")
    assert "+ log(years))\n" in printed
    predicted = [float(line.split(",")[-1]) for line in run("predict", saved, path).out.split()[1:]]
    assert predicted == pytest.approx(known.predict(TABLE))


@pytest.mark.parametrize(
    ("column", "value", "said"),
    [("years", 0, "no finite value in row 152."), ("y", -2, "but it is -2 in row 152.")],
)
def test_the_command_line_names_the_row_of_the_file(tmp_path, small_pieces, column, value, said):
    table = TABLE.copy()
    table.loc[3, "x"], table.loc[150, column] = np.nan, value
    table.to_csv(path := tmp_path / "claims.csv", index=False)
    words = "-t", "y", "--loss", "poisson", "--feature", ".", "--feature", EXPOSED[1]
    assert said in refusal(run("fit", path, *words))
