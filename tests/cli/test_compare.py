import json

import numpy as np
import pandas as pd
import pytest

from anyloss import compare
from cli.running import refusal, run

RNG = np.random.default_rng(0)
X = RNG.normal(size=90)
FRAME = pd.DataFrame(
    {
        "x": X,
        "t": RNG.permutation(90),
        "margin": RNG.uniform(2, 9, 90),
        "y": X + RNG.normal(size=90),
    }
)


@pytest.fixture
def table(tmp_path):
    FRAME.to_csv(tmp_path / "table.csv", index=False)
    return "compare", tmp_path / "table.csv", "-t", "y", "--ignore", "t"


def contenders(*words):
    status, out, err = run(*words, "--json")
    assert status == 0, err
    return {each["label"]: each for each in json.loads(out)["contenders"]}


@pytest.mark.parametrize("ordered", [False, True])
def test_a_file_in_pieces_gives_what_the_library_does(table, small_pieces, ordered):
    losses, cost = ["squared", "quantile(0.8)"], "max(margin*r, -r)"
    words = [f"--loss={loss}" for loss in losses] + ["--order-by=t"] * ordered
    found = contenders(*table, *words, "--score", cost)
    order = FRAME.t if ordered else None
    known = compare(FRAME[["x"]], FRAME.y, losses, score=cost, loss_data=FRAME, order_by=order)
    assert list(found) == ["quantile(0.8)", "squared"]
    for each in known:
        assert found[each.label]["cost"] == pytest.approx(each.cost)
        assert found[each.label]["coef"] == pytest.approx({"x": each.coef[0]})


def test_penalties_come_in_every_combination(table):
    found = contenders(*table, "--l1", 0, "--l1", "cv", "--l2", 0, "--l2", 50)
    assert set(found) == {"l1=0, l2=0", "l1=0, l2=50", "l1=cv, l2=0", "l1=cv, l2=50"}
    assert [each["rank"] for each in found.values()] == [1, 2, 3, 4]
    assert found["l1=0, l2=50"]["rank"] > 2


def test_a_rate_that_diverges_is_a_row_and_no_error(table):
    words = *table, "--optimizer", "gd", "--learning-rate", 0.02, "--learning-rate", 5
    found = contenders(*words)
    assert (found["rate 0.02"]["outcome"], found["rate 5"]["outcome"]) == ("converged", "diverged")
    assert found["rate 5"]["coef"] is None
    status, out, _ = run(*words)
    assert status == 0
    assert "largest stable rate" in out


def test_an_outcome_spells_options_as_they_are_typed(table):
    words = *table, "--optimizer", "normalized", "--learning-rate", "10^t", "--learning-rate", 1e-3
    found = contenders(*words, "--max-iter", 30)
    assert "--learning-rate auto" in found["rate 10^t"]["message"]
    assert "--learning-rate auto" in " ".join(run(*words, "--max-iter", 30).out.split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--loss", "hubr"], 'Did you mean "huber"'),
        (["--score", "price*r^2"], 'The loss uses "price"'),
        (["--optimizer", "gd", "--optimizer", "adm"], "Unknown optimizer"),
        (["--cv", 1], "cv must be"),
    ],
)
def test_bad_options_are_refused_by_name(table, options, message):
    assert message in refusal(run(*table, *options))
