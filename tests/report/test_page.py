"""Whole reports, as headless Chromium shows them."""

import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from actdecode.report import write_report
from actdecode.study.results import Results
from actdecode.study.settings import About

QUIET = "gpu quic background-networking component-update sync"
LONG = "<b>a decoder with $an$ extremely long name, which goes on for far longer than any column is wide"
EVERYTHING = [
    *(("default", protocol, "all") for protocol in ("new-subject", "new-action", "calibrated")),
    *((decoder, "new-subject", "all") for decoder in (LONG, "default-random", "ceiling")),
    *(("default", "new-subject", roi) for roi in ("../<i>V1", "all-matched", "../<i>V1-matched")),
]
ABOUT = About(title="<script>alert(1)</script>", simulated=True, limits=["<i>few"], not_run={"<u>a": "<u>b"})
STUDIES = {
    "8 actions, and every section": {
        "names": EVERYTHING,
        "extras": True,
        "permuted": True,
        "backbone": "x3d-m",
        "about": ABOUT,
        "comparisons": {"../<s>Ablation": [LONG, "default"]},
    },
    "39 actions, 130 subjects": {"actions": 39, "subjects": 130},
    "200 actions, one subject": {
        "actions": 200,
        "subjects": 1,
        "names": [("own", "within-subject", "V1")],
    },
    "2 actions, and no result": {
        "actions": 2,
        "names": [("default", name, "all") for name in ("in order", "few")],
        "shape": [("in order", "confounded"), ("few", "not tested"), "several", "unbalanced", "own"],
    },
    "no readout": {"names": [("default", "new-action", "all")], "named": False},
}
FULL = next(iter(STUDIES))

FAULTY_LABELS = """() => {
  // A line's box is taller than its letters, by about a tenth at each side.
  const frame = document.documentElement.getBoundingClientRect(), faults = [];
  const labels = [...document.querySelectorAll("text")].map((text) => {
    const {left, right, top, bottom, width, height} = text.getBoundingClientRect();
    const turned = Math.abs(text.getCTM().a) < 0.1, x = turned ? width / 10 : 0, y = turned ? 0 : height / 10;
    return {name: text.textContent, left: left + x, right: right - x, top: top + y, bottom: bottom - y};
  });
  labels.forEach((a, n) => {
    if (a.left < frame.left || a.right > frame.right || a.top < frame.top || a.bottom > frame.bottom)
      faults.push(`${a.name} is clipped`);
    for (const b of labels.slice(0, n))
      if (a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)
        faults.push(`${a.name} overlaps ${b.name}`);
  });
  return labels.length ? faults : ["no labels"];
}"""
SPILLING = """() => [document.documentElement, ...document.querySelectorAll("h1, h3, p, li, td, dd, .card, .scroll")]
  .filter((element) => element.scrollWidth > element.clientWidth + 1)
  .map((element) => element.outerHTML.slice(0, 99))"""

SMALLEST_LABEL = """() => Math.min(...[...document.querySelectorAll("figure img")]
  .map((image) => (7.5 * 96 / 72) * image.clientWidth / image.naturalWidth))"""


@pytest.fixture(scope="module")
def report(made_up, tmp_path_factory):
    @cache
    def build(study):
        results = made_up(awkward=True, **STUDIES[study])
        results.save(folder := tmp_path_factory.mktemp("report"))
        return results, write_report(Results.load(folder), folder)

    return build


@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("There is no chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET.split())]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def tab(chromium):
    """A tab that fails its test on any error, warning or dialog, or any request for a further file."""
    tab, faults = chromium.new_page(offline=True), []

    def requested(request):
        if not (request.is_navigation_request() or request.url.startswith("data:")):
            faults.append(request.url)

    tab.on("request", requested)
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    yield tab
    tab.close()
    assert not faults


@pytest.mark.parametrize("study", STUDIES)
def test_the_page_is_whole_and_every_label_can_be_read(report, tab, study):
    _, page = report(study)
    tab.goto(page.as_uri())
    assert not re.search(r"\b(nan|None|inf|could not be made)\b", tab.inner_text("body"))
    assert tab.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    for width, height in ((390, 844), (1366, 768)):
        tab.set_viewport_size({"width": width, "height": height})
        assert tab.evaluate(SPILLING) == []
        assert tab.evaluate(SMALLEST_LABEL) >= 10
        assert all(box.bounding_box()["y"] < height for box in tab.locator(".limits li").all()[:1])
    drawings = sorted(page.parent.glob("figures/*.svg"))
    assert tab.locator("figure").count() == tab.locator("figure > figcaption").count() == len(drawings) > 0
    faults = {}
    for drawing in drawings:
        tab.goto(drawing.as_uri())
        faults[drawing.stem] = tab.evaluate(FAULTY_LABELS)
        with Image.open(drawing.with_suffix(".png")) as picture:
            assert picture.width / picture.info["dpi"][0] < 7.2
    assert not any(faults.values()), faults


def test_the_check_of_labels_finds_faults(tab, tmp_path):
    labels = '<text x="5" y="20">one</text><text x="9" y="26">two</text><text x="90" y="60">three</text>'
    drawing = tmp_path / "bad.svg"
    drawing.write_text(f'<svg xmlns="http://www.w3.org/2000/svg" width="99" height="99">{labels}</svg>')
    tab.goto(drawing.as_uri())
    assert tab.evaluate(FAULTY_LABELS) == ["two overlaps one", "three is clipped"]


def test_the_page_alone_gives_its_figures_and_tables(report, tab, tmp_path):
    _, page = report(FULL)
    tab.goto(Path(shutil.copy(page, tmp_path)).as_uri())
    for link in set(tab.evaluate("[...document.links].map((link) => link.getAttribute('href'))")):
        assert link.startswith(("blob:", "data:")) or tab.locator(link).count() == 1
    assert tab.locator("figure").count() == 14

    def saved(name):
        with tab.expect_download() as download:
            tab.locator(f"a[download='{name}']").first.dispatch_event("click")
        assert download.value.suggested_filename == name
        return download.value.path()

    for name in ("summary.tsv", "actions.tsv", "figures/protocols.svg"):
        assert saved(Path(name).name).read_bytes() == (page.parent / name).read_bytes()
    with Image.open(saved("protocols.png")) as picture:
        assert picture.width == pytest.approx(7.1 * 300, abs=2) and picture.convert("L").getextrema()[0] < 99


def test_names_stay_text(report, tab, awkward_names):
    _, page = report(FULL)
    tab.goto(page.as_uri())
    assert tab.inner_text("h1") == ABOUT.title
    assert tab.locator("script").count() == 4 and tab.locator("i, u, s, img[onerror]").count() == 0
    assert "Simulated data" in tab.inner_text("header")
    assert all(text in tab.inner_text("#answer") for text in ("<i>few", "<u>a. <u>b", LONG))
    assert set(awkward_names) < set(tab.locator("#action option").all_text_contents())
    assert set(awkward_names) < set(tab.locator(".card b").all_text_contents())
    assert {"<script>", "=1+1"} < set(tab.locator("td.subject").all_text_contents())
    for name in ("actions", "confusion-new-subject"):
        tab.goto((page.parent / "figures" / f"{name}.svg").as_uri())
        assert {*awkward_names[:3], "Simulated data"} < set(tab.locator("text").all_text_contents())
        assert tab.locator("script").count() == 0
    for name in ("actions", "confusion"):
        assert {"<script>", "'=1+1"} < set(pd.read_csv(page.with_name(f"{name}.tsv"), sep="\t")["action"])


def test_the_browser_shows_the_decoders_answers(report, tab):
    results, page = report(FULL)
    tab.goto(page.as_uri())
    assert tab.inner_text("#status").endswith(f"9 of 32, {results.get().outcomes['top1'].mean():.1%} right")
    assert tab.is_disabled("#previous")
    first = tab.inner_text("#cards")
    for _ in range(4):
        tab.press("#next", "Enter")
    assert tab.locator(".card").count() == 5 and tab.is_disabled("#next")
    assert tab.evaluate("document.activeElement.id") == "next"
    for _ in range(3):
        tab.press("#previous", "Enter")
    assert tab.inner_text("#cards") == first

    tab.select_option("#subject", label="sub-001")
    tab.select_option("#action", label="=1+1")
    tab.select_option("#experiment", label="calibrated: default")
    outcomes = results.get(protocol="calibrated").outcomes
    (sample,) = outcomes.query("subject == 'sub-001' and action == '=1+1'").itertuples()
    assert tab.locator(".card").count() == tab.locator(".card img").count() == 1
    assert tab.locator(".card span").all_text_contents()[2:4] == [
        sample.predicted,
        f"{sample.confidence:.1%}",
    ]
    tab.select_option("#outcome", "wrong" if sample.top1 else "right")
    assert tab.inner_text("#status") == "calibrated: default (above chance). No response matches."
    tab.select_option("#subject", label="All")
    tab.select_option("#action", label="All")
    tab.select_option("#outcome", "wrong")
    assert tab.inner_text("#status").endswith(f"of {(outcomes['top1'] == 0).sum()}")


def test_back_brings_the_menus_and_the_cards_back_together(report, tab):
    _, page = report(FULL)
    tab.goto(page.as_uri())
    tab.select_option("#experiment", label="calibrated: default")
    tab.select_option("#subject", label="sub-001")
    tab.dispatch_event("nav a[href='#methods']", "click")

    def shown():
        return [tab.input_value("#experiment"), tab.input_value("#subject"), tab.inner_text("#predictions")]

    before = shown()
    assert "calibrated: default (above chance). 1\N{EN DASH}8 of 8" in before[-1]
    tab.goto((page.parent / "figures/protocols.svg").as_uri())
    tab.go_back()
    assert shown() == before


def test_a_score_that_is_no_result_does_not_look_like_one(report, tab):
    _, page = report("2 actions, and no result")
    tab.goto(page.as_uri())
    assert tab.locator(".score .number").all_inner_texts() == ["Confounded", "Not tested"]
    assert "in order are confounded" in tab.inner_text("header")
    assert not re.search("above chance|This shows|p [=<]|best decoded wa", tab.inner_text("body"))


def test_an_unchanged_rerun_draws_nothing(report):
    _, page = report("no readout")
    before = page.stat().st_mtime_ns
    again = (
        "import sys; from actdecode.cli import main; main(['report', sys.argv[1]]);"
        "sys.exit('matplotlib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", again, page.parent], check=True)
    assert page.stat().st_mtime_ns == before


def test_a_lost_page_is_built_again_as_it_was(report):
    results, page = report("no readout")
    before = page.read_bytes()
    page.unlink()
    assert write_report(results, page.parent).read_bytes() == before
    assert not (page.parent / "earlier").exists()
