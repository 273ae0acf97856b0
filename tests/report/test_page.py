"""The report, opened from its file in Chromium."""

import os
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from cli.running import run

NAME = "<b>$x_1$</b>"
TARGET = "</script><i>y</i>"
TEXTBOOK = ["--optimizer", "gd", "--learning-rate"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    pl.DataFrame({NAME: [1, 2, 3, 4, 5], TARGET: [5, 7, 9, 11, 13]}).write_csv(folder / "line.csv")
    table = [str(folder / "line.csv"), "--target", TARGET]
    commands = {
        "fit": (0, ["fit", *table, *TEXTBOOK, "0.01", "--max-iter", "1000"]),
        "failed": (1, ["fit", *table, *TEXTBOOK, "0.1"]),
        "compare": (0, ["compare", *table, *TEXTBOOK, "0.05", "--learning-rate", "0.1"]),
        "minimize": (0, ["minimize", "x^3 - 3x^2 + 7", "--start", "0.5", *TEXTBOOK, "0.05"]),
    }
    return {name: write(folder / f"{name}.html", *run) for name, run in commands.items()}


@pytest.fixture
def visit(browser):
    """Opens a report, and fails the test if the page logs anything or asks for another file."""
    page, troubles = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(str(error)))

    def open_report(path):
        own = path.as_uri(), "data:"
        page.on("request", lambda asked: asked.url.startswith(own) or troubles.append(asked.url))
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert not troubles


def write(path, status, words):
    assert run(*words, "--report", path).status == status
    return path


def slide_to_the_end(page):
    page.locator("#slider").fill(page.get_attribute("#slider", "max"))


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize("name", ["fit", "failed", "compare", "minimize"])
def test_on_a_phone_the_page_fits_and_the_slider_changes_each_picture(visit, reports, name):
    page = visit(reports[name])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert min(label.bounding_box()["height"] for label in page.locator(".scene text").all()) > 6
    parts = [*page.locator(".scene").all(), page.locator(".readings")]
    before = [part.screenshot() for part in parts]
    page.locator("#slider").fill("3")
    assert all(part.screenshot() != old for part, old in zip(parts, before, strict=True))
    slide_to_the_end(page)


def test_the_readings_are_the_textbook_steps(visit, reports):
    page = visit(reports["fit"])
    expect(page.locator(".readings dd")).to_have_text(["89", "0", "0"])
    slide_to_the_end(page)
    expect(page.locator("#iteration")).to_have_text("Iteration 1,000 of 1,000")
    assert page.locator(".readings dd").all_inner_texts()[1:] == ["2.02128", "2.92317"]


def test_a_fit_that_took_no_steps_is_set_against_a_flat_line(visit, tmp_path):
    (tmp_path / "five.csv").write_text("x,y\n1,2\n2,4\n3,5\n4,4\n5,5\n")
    words = ["fit", tmp_path / "five.csv", "-t", "y", "--loss", "huber(100)"]
    page = visit(write(tmp_path / "page.html", 0, words))
    expect(page.locator("#iteration")).to_have_text("For contrast")
    expect(page.locator(".readings dd")).to_have_text(["0.6", "0", "4"])
    slide_to_the_end(page)
    expect(page.locator(".readings dd")).to_have_text(["0.24", "0.6", "2.2"])


def test_the_moving_point_ends_over_the_minimum(visit, reports):
    page = visit(reports["minimize"])
    slide_to_the_end(page)
    scene = page.locator(".scene").first
    across, up = (scene.locator("text").get_by_text(tick, exact=True) for tick in ("2", "3"))
    expected = centre(across)[0], centre(up)[1]
    assert centre(scene.locator("circle")) == pytest.approx(expected, abs=2)


def test_play_runs_to_the_end_and_can_be_paused(visit, reports):
    page = visit(reports["fit"])
    page.clock.install()
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(2000)
    page.get_by_role("button", name="Pause").click()
    paused = page.input_value("#slider")
    page.clock.run_for(2000)
    assert 1 < int(paused) == int(page.input_value("#slider")) < 1000
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(60_000)
    assert (page.input_value("#slider"), page.inner_text("#play")) == ("1000", "Play")


@pytest.mark.parametrize("name", ["fit", "compare"])
def test_names_are_text_in_the_page_and_in_its_pictures(visit, reports, name):
    page = visit(reports[name])
    assert page.locator("b, i").count() == 0
    assert NAME in page.locator("tbody th").all_inner_texts()
    assert {NAME, TARGET} <= set(page.locator("figure text").all_text_contents())
    assert page.title().endswith(TARGET)


def test_a_fit_has_its_equation_its_formulas_and_a_line_on_each_picture(visit, reports):
    page = visit(reports["fit"])
    expect(page.locator(".equation")).to_have_text(f"{TARGET} = 2.92317 + 2.02128 × {NAME}")
    expect(page.locator("tr", has_text="RMSE")).to_contain_text("sqrt(mean(r^2))")
    assert page.locator("figcaption").count() == page.locator("figure svg").count() > 4


def test_a_failed_fit_says_why_and_offers_no_equation(visit, reports):
    page = visit(reports["failed"])
    expect(page.locator(".outcome.bad")).to_contain_text("0.0845")
    assert page.locator(".equation").count() == 0


def test_a_wide_table_and_a_long_rugged_run_stay_under_two_megabytes(tmp_path):
    rng = np.random.default_rng(0)
    levels = [f"{'a long name ' * 20}{code}" for code in rng.integers(0, 6000, 12_000)]
    table = {"code": levels, "x": rng.normal(size=12_000), "y": rng.normal(size=12_000)}
    pl.DataFrame(table).write_csv(tmp_path / "wide.csv")
    wide = ["fit", str(tmp_path / "wide.csv"), "-t", "y", "--l2", "0.001"]
    wide += ["--feature", "x", "--feature", "category(code)"]
    rugged = ["minimize", "sin(99x*y) + cos(77x)", "--start", "1,1", *TEXTBOOK, "0.01"]
    for status, words in (0, wide), (0, [*rugged, "--max-iter", "3000"]):
        assert write(tmp_path / "page.html", status, words).stat().st_size < 2_000_000
