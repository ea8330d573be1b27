"""The page, in a real browser."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.report.support import outcome, run_report

NAMES = ["<script>alert(1)</script>", r"$5 to $\oops", '=1+1 & "x"', "_日本語\x01", "w" * 120]


@pytest.fixture(scope="module")
def report():
    return run_report(outcome(NAMES * 20))


@pytest.fixture(scope="module")
def html(report):
    return report.to_html()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def test_equal_reports_give_equal_bytes(report, html):
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: report.to_html(), range(2))) == [html, html]


def test_the_page_is_whole_inert_and_fits_paper_and_phones(browser, html):
    page = browser.new_page(viewport={"width": 390, "height": 800})
    events = []
    for kind in ("request", "dialog", "console"):
        page.on(kind, lambda event: events.append(event))
    page.set_content(html)

    assert not events
    assert page.locator("script").count() == 0
    assert page.locator("figure").count() == 4
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    text = page.inner_text("body")
    assert NAMES[0] in text
    assert not re.search(r"\b(nan|NaN|None|inf)\b", text)

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, less the margins.
    assert page.evaluate("document.documentElement.scrollWidth") == 688


def test_a_notebook_keeps_its_own_styles(browser, report):
    page = browser.new_page()
    cell = "<h1>t</h1><p>p</p><table><tr><th>h</th><td class='figure'>d</td></tr></table>"
    styles = """[document.body, ...document.querySelectorAll('#cell *')].map(element =>
        ['font', 'color', 'margin', 'padding', 'border', 'text-align', 'background', 'max-width']
        .map(name => getComputedStyle(element).getPropertyValue(name)))"""
    page.set_content(f"<div id='cell'>{cell}</div>")
    alone = page.evaluate(styles)
    page.set_content(f"<div id='cell'>{cell}</div>{report._repr_html_()}")
    assert page.evaluate(styles) == alone
    assert page.inner_text(".sentence").startswith("The gap in error between groups was reduced")
