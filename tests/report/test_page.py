"""The page, in a real browser."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from markupsafe import escape
from rich.cells import cell_len

from equirec.report.drawing import scale
from equirec.report.layout import (
    Axis,
    Bars,
    Intervals,
    Page,
    Plot,
    PlotChart,
    RowChart,
    Section,
    Series,
    Table,
)
from equirec.report.page import chart_svg, to_html
from equirec.report.text import to_text
from tests.report.support import outcome, run_report

NAMES = ["<script>alert(1)</script>", r"$5 to $\oops", '=1+1 & "x"', "_日本語\x01", "w" * 120]
NAMES += [
    f"Customers in the {side} region of Saxony, with yearly plans" for side in ("north", "south")
]
NAMES += ["الذكور", "תל אביב 5", "Schleswig_Holstein+premium_yearly+female"]
A4, LETTER = 688, 710  # Pixels, less the margins.

# Each piece of visible text, with its boxes, size, colour and the colour behind it.
TEXTS = """() => {
    const paint = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
    const rgba = colour => {
        paint.clearRect(0, 0, 1, 1); paint.fillStyle = colour; paint.fillRect(0, 0, 1, 1);
        return [...paint.getImageData(0, 0, 1, 1).data];
    };
    const behind = element => {
        const colour = rgba(getComputedStyle(element).backgroundColor);
        return colour[3] ? colour : behind(element.parentElement);
    };
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), found = [];
    while (walker.nextNode()) {
        const node = walker.currentNode, parent = node.parentElement, range = new Range();
        range.selectNode(node);
        const box = range.getBoundingClientRect(), style = getComputedStyle(parent);
        const drawn = parent instanceof SVGElement;
        if (node.data.trim() && box.width) found.push({
            text: node.data, drawn, box: [box.left, box.top, box.right, box.bottom],
            size: parseFloat(style.fontSize) * (drawn ? parent.getScreenCTM().a : 1),
            colours: [rgba(drawn ? style.fill : style.color), behind(parent)],
        });
    }
    return JSON.stringify(found);
}"""


@pytest.fixture(scope="module")
def report():
    return run_report(outcome(NAMES * 8))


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


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def show(tab):
    def show(html, width=390, media="screen", theme="light", unfolded=True):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(media=media, color_scheme=theme)
        tab.set_content(html.replace("<details>", "<details open>") if unfolded else html)
        return json.loads(tab.evaluate(TEXTS))

    return show


def page_of(*parts):
    return Page(title="Title", verdict="Verdict", sections=[Section("Section", parts)])


def contrast(colours):
    """By WCAG 2."""
    channels = np.array(colours)[:, :3] / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    dark, light = sorted(linear @ [0.2126, 0.7152, 0.0722])
    return (light + 0.05) / (dark + 0.05)


def collisions(texts):
    return [
        (a["text"], b["text"])
        for a, b in combinations([text for text in texts if text["drawn"]], 2)
        if all(
            a["box"][i] < b["box"][i + 2] - 2 and b["box"][i] < a["box"][i + 2] - 2 for i in (0, 1)
        )
    ]


def test_equal_reports_give_equal_bytes(report, html):
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: report.to_html(), range(2))) == [html, html]


def test_the_page_is_whole_and_inert(browser, html):
    page = browser.new_page(viewport={"width": 390, "height": 800})
    events = []
    for kind in ("request", "dialog", "console"):
        page.on(kind, lambda event: events.append(event))
    page.set_content(html)
    page.locator("summary").first.click()

    assert not events
    assert page.locator("script").count() == 0
    assert page.locator("figure").count() >= 4
    text = page.inner_text("body")
    assert NAMES[0] in text
    assert not re.search(r"\b(nan|NaN|None|inf)\b", text)


@pytest.mark.parametrize(
    ("width", "media", "theme"),
    [
        (390, "screen", "light"),
        (390, "screen", "dark"),
        (640, "screen", "light"),
        (1200, "screen", "dark"),
        (A4, "print", "dark"),
        (LETTER, "print", "light"),
    ],
)
def test_all_text_is_in_sight_and_legible(show, tab, html, width, media, theme):
    texts = show(html, width, media, theme)
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    assert not [t["text"] for t in texts if t["box"][0] < 0 or t["box"][2] > width + 0.5]
    assert min(text["size"] for text in texts) >= (12 if media == "screen" else 10.6)
    assert min(contrast(text["colours"]) for text in texts) >= 4.5
    assert not collisions(texts)
    is_dark = texts[0]["colours"][1][0] < 128
    assert is_dark == (theme == "dark" and media == "screen")


def test_charts_show_whole_names_and_tell_their_values(show, tab, html, report):
    show(html)
    chart = tab.locator("figure").first
    labels = chart.locator("tbody th").all_inner_texts()
    assert sorted(labels) == sorted(name.replace("\x01", "") for name in NAMES)
    rmse = report["held_out"]["base"]["groups"][labels[0]]["rmse"]
    assert chart.locator("tbody title").first.text_content().startswith(f"base: {rmse:.4g} (")


@pytest.mark.parametrize("width", [390, 1200])
def test_words_stay_whole(show, tab, html, width):
    show(html, width)
    broken = """() => [...document.querySelectorAll('td.name, th div')]
        .flatMap(cell => [...cell.childNodes]).filter(node => node.data)
        .flatMap(node => [...node.data.matchAll(/\\b[A-Za-z]{2,20}\\b/g)].filter(word => {
            const range = new Range();
            range.setStart(node, word.index); range.setEnd(node, word.index + word[0].length);
            return new Set([...range.getClientRects()].map(box => box.top)).size > 1;
        }).map(word => word[0]))"""
    assert tab.evaluate(broken) == []


@pytest.mark.parametrize("name", ["الذكور", "תל אביב", "\u202eabc"])
def test_figures_keep_their_order_after_a_right_to_left_name(show, tab, name):
    page = page_of(f'"{name}" (1.11 to 2.22), {name} 3.33, {name}: 4.44')
    places = """() => {
        const walker = document.createTreeWalker(document.body.querySelector('section p, pre'), 4);
        const found = [];
        while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/\\S+/g)) {
            const range = new Range();
            range.setStart(walker.currentNode, word.index);
            range.setEnd(walker.currentNode, word.index + word[0].length);
            if (/\\d/.test(word[0])) found.push(range.getBoundingClientRect().left);
        }
        return found;
    }"""
    # A browser orders plain text by the same Unicode rules as a terminal that knows them.
    plain = f"<html style='background: #fff'><pre>{to_text(page).splitlines()[-1]}</pre>"
    for form in (to_html(page), plain):
        show(form, 1200)
        found = tab.evaluate(places)
        assert len(found) == 4
        assert found == sorted(found)


@pytest.mark.parametrize("name", ["תל אביב 5", "צפון, דרום", 'ת"א מרכז', "شمال (قديم) جنوب"])
def test_a_right_to_left_name_stays_whole(name):
    page = page_of(Table(["Group", "Users"], [[f"{name} (worst)", "7"]]), f'"{name}" has 7 "x"')
    assert f"<bdi>{escape(name)}</bdi> (worst)" in to_html(page)
    assert to_html(page).count(f"<bdi>{escape(name)}</bdi>") == 2
    assert to_text(page).count(f"\u200e{name}\u200e") == 2


def test_many_groups_are_folded_on_a_phone_only(show, tab):
    html = run_report(outcome([f"Team {number}" for number in range(20)] * 8)).to_html()
    for width, media in ((1200, "screen"), (600, "print"), (390, "screen")):
        show(html, width, media, unfolded=False)
        assert tab.locator("details table").first.is_visible() == (width > 390)
    assert tab.evaluate("document.documentElement.scrollHeight") < 8000
    tab.locator("summary").first.click()
    assert tab.locator("details table").first.is_visible()
    links = tab.locator("nav a").evaluate_all("all => all.map(link => link.getAttribute('href'))")
    assert 3 < len(links) <= 10
    assert tab.locator(f"{links[-1]} h2").inner_text() == "Method"


@pytest.mark.parametrize("width", [390, 1200])
def test_marks_stand_where_their_ticks_say_and_labels_stay_with_their_marks(show, tab, width):
    points = [(0.8601, 1e-6), (0.8601, 1e-6), (0.86013, 1.5e-6), (0.8612, 2e-5)]
    labels = ["1%", "2%", "5%", "10%"]
    plot = Plot(Axis("x"), Axis("y", from_zero=True), [Series("budget", points, "marks", labels)])
    texts = show(to_html(page_of(PlotChart([plot], "Caption"))), width)
    assert not collisions(texts)

    origins = "all => all.map(each => each.getScreenCTM()).map(place => [place.e, place.f])"
    marks = np.array(tab.locator(".area path").evaluate_all(origins))
    assert tab.locator(".label text").all_text_contents() == ["1%, 2%", "5%", "10%"]
    assert tab.locator(".label line").evaluate_all(origins) == pytest.approx(marks[1:])
    middles = {t["text"]: np.reshape(t["box"], (2, 2)).mean(0) for t in texts}
    assert marks[-1, 1] == pytest.approx(middles["0.000020"][1], abs=2)
    across = np.interp(marks[0, 0], [middles[x][0] for x in ("0.8600", "0.8610")], [0.86, 0.861])
    assert across == pytest.approx(0.8601, abs=1e-5)


def test_ticks_never_collide_whatever_the_figures(show):
    random, charts = np.random.default_rng(0), []
    for size in 10.0 ** np.arange(-20, 12, 2):
        a, b = (size * (random.normal(size=2) + random.choice([0, 30]))).tolist()
        panels = [Bars(Axis("x", unit="%"), {"fair": [a, None]})]
        panels += [Intervals(Axis("x"), {"fair": [(a, None), (b, (b, None))]})]
        plot = Plot(Axis("x"), Axis("y"), [Series("s", [(a, b), (None, None), (b, b)])])
        charts += [RowChart(["a", "b"], panels, ""), PlotChart([plot] * 2, "")]
    charts.append(PlotChart([Plot(Axis("x"), Axis("y"), [Series("none", [])])], ""))
    texts = show(to_html(page_of(*charts)))
    assert not collisions(texts)
    assert all(text["box"][0] >= 0 and text["box"][2] <= 390 for text in texts)


def test_names_stay_text_in_an_svg_file():
    plots = [Plot(Axis("x"), Axis("y"), [Series(name, [(1, 2)])], name) for name in NAMES[:4]]
    texts = set(ElementTree.fromstring(chart_svg(PlotChart(plots, NAMES[0]))).itertext())
    assert {*NAMES[:3], "_日本語 "} <= texts


def test_a_wide_table_loses_no_cell_on_paper_or_in_a_terminal(show):
    header = ["Group", *(f"Measure{column}" for column in range(24))]
    rows = [
        [name, *(f"{row}.{column:03}" for column in range(24))] for row, name in enumerate(NAMES)
    ]
    page = page_of(Table(header, rows))
    cells = {cell for row in (header, *rows) for cell in row[1:]}
    assert cells <= {t["text"] for t in show(to_html(page), A4, "print") if t["box"][2] <= A4}
    text = to_text(page)
    assert cells | {"north", "south"} <= set(text.split())
    assert max(map(cell_len, text.splitlines())) <= 100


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
    assert page.inner_text(".sentence") == report.page().verdict

    ground = "getComputedStyle(document.querySelector('.equirec-report')).backgroundColor"
    assert page.evaluate(ground) == "rgb(255, 255, 255)"
    page.evaluate("document.body.dataset.jpThemeLight = false")
    assert page.evaluate(ground) != "rgb(255, 255, 255)"


def test_a_single_point_stands_at_its_own_date():
    days = {739_982: "2027-01-02", 739_985: "2027-01-05"}
    found = scale(Axis("", ticks=days), [739_985], 400, upright=False)
    assert found.ticks == days
    assert found(739_985) - found(739_982) > 50
