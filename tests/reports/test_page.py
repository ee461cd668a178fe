"""Pages as a browser shows them."""

import os
import shutil
from dataclasses import replace
from html import escape

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import eqsat
from eqsat.reports.latency import Latency, Tuning
from tests.reports.models import blocks, scaled_layers

MARKUP = "</title></style><b id=\"leak\">{{ 7 * 7 }} &amp; 'é'"

FLAGS = """
    --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --window-size=1200,900
"""


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS.split() + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture(scope="module")
def result():
    return eqsat.optimize(scaled_layers())


def show(browser, path):
    """The visible text. Whatever a page tried to fetch, its policy would refuse and log."""
    browser.get(path.as_uri())
    assert not browser.get_log("browser")
    assert not find(browser, "#leak, script, [src], link")
    return browser.find_element(By.TAG_NAME, "body").text


def find(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def test_a_model_s_page(browser, eqsat_command, tmp_path):
    model, page = tmp_path / "model.pb", tmp_path / "new/report.html"
    model.write_bytes(scaled_layers().SerializeToString())
    assert eqsat_command("optimize", model, "-o", tmp_path / "out.pb", "--report", page)[0] == 0
    text = show(browser, page)
    assert all(part in text for part in ("Verified: equal", "15 → 11", "saturated", "At scaled0"))
    assert [box.text for box in find(browser, ".before .changed .op")] == ["MatMul", "Mul"]
    assert [box.text for box in find(browser, ".after .changed .op")] == ["MatMul"]
    assert find(browser, ".ops td")[0].text == "Mul"
    widths = [bar.size["width"] for bar in find(browser, ".ops .bar")[:3]]
    assert widths == [pytest.approx(widths[2] * 3 / 4, abs=1), 0, widths[2]] and widths[2] > 100


def test_names_stay_text(browser, result, tmp_path):
    """TensorFlow loads no such graph, so the names are put into its record."""
    (run,) = result.report.runs
    before = [
        n._replace(name=MARKUP, op=MARKUP) if n.name == "scaled0" else n for n in run.outline.before
    ]
    run = replace(run, outline=replace(run.outline, before=before), faults={MARKUP: MARKUP})
    report = replace(result.report, runs=(run,), source=MARKUP, sinks=(MARKUP,))
    replace(result, report=report).write_report(tmp_path / "report.html")
    assert show(browser, tmp_path / "report.html").count(MARKUP) == 5
    assert MARKUP in browser.title
    assert any(MARKUP in tip.get_property("textContent") for tip in find(browser, ".box title"))


@pytest.mark.parametrize("kept_original", [False, True])
def test_a_measured_latency_is_that_of_the_result(browser, result, tmp_path, kept_original):
    latency = Latency(0.003, 0.002, 1.5, 1.4, 1.6, 0.1, 0.1, threads=1)
    runs = () if kept_original else result.report.runs
    report = replace(result.report, runs=runs, tuning=Tuning("so", kept_original, latency))
    replace(result, report=report).write_report(tmp_path / "report.html")
    text = show(browser, tmp_path / "report.html")
    assert "3 ms → 2 ms" in text and ("Measured latency" in text) != kept_original


def test_the_page_of_a_large_model_is_small_and_fits_a_phone(browser, tmp_path):
    eqsat.optimize(blocks(1700), verify=False).write_report(tmp_path / "report.html")
    text = show(browser, tmp_path / "report.html")
    assert all(part in text for part in ("UNVERIFIED", "5,102 → 1,702", "1,700 in all"))
    assert len(find(browser, "*")) < 500
    browser.execute_script("document.body.style.width = '360px'")
    assert browser.execute_script("return document.body.scrollWidth") == 360


def test_a_batch_s_page(browser, eqsat_command, tmp_path):
    models, page = tmp_path / "models", tmp_path / "batch.html"
    models.mkdir()
    (models / "<b id=leak>.pb").write_bytes(blocks().SerializeToString())
    (models / "cut.pb").write_bytes(blocks().SerializeToString()[:-9])
    flags = ["-o", tmp_path / "out", "--jobs", 1, "--no-verify", "--report", page]
    assert eqsat_command("batch", models, *flags)[0] == 1
    text = show(browser, page)
    assert "1 optimized, 0 skipped, 1 failed" in text and "cut.pb failed" in text
    (picture, _) = find(browser, ".picture")
    assert not picture.is_displayed()
    browser.find_element(By.LINK_TEXT, "<b id=leak>.pb").click()
    assert picture.is_displayed()


def test_a_result_in_a_notebook_leaves_other_cells_alone(browser, result, tmp_path):
    assert repr(result) == "<Result: 15 → 11 nodes, saturated, verified>"
    sizes, page = [], tmp_path / "notebook.html"
    cell = f"<table><tr><td class='note'><h2>{escape(MARKUP)}</table>"
    for output in ("", result._repr_html_()):
        page.write_text(f"<!doctype html><meta charset=utf-8>{cell}{output}", encoding="utf-8")
        text = show(browser, page)
        sizes.append(find(browser, "table")[0].size)
    assert sizes[0] == sizes[1] and "15 → 11" in text
    find(browser, "summary")[0].click()
    assert find(browser, ".picture")[0].is_displayed()
