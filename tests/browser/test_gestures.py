"""Gestures in `fusion-explorer serve file.py:name`, on a small graph."""

import json
from urllib.parse import urlsplit

import psutil
import pytest
from browser.driver import App, server
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=console.error(1)>"
MODEL = f"""
import numpy as np
import fusion_kernels as fk

def chain(x):
    y = np.sqrt(np.exp(x) + 1)
    with fk.scope({MARKUP!r}):
        return np.tanh(y)  # {MARKUP}

example = (chain, np.linspace(0, 1, 4096, dtype=np.float32))
"""
EXP, ADD, SQRT, TANH = "exp_1", "add_1", "sqrt_1", f"{MARKUP}/tanh_1"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "model.py").write_text(MODEL)
    with server("fusion_explorer", "serve", "model.py:example", cwd=folder) as address:
        yield address


@pytest.fixture
def app(shared_app):
    shared_app.start_over(kernels=4)
    return shared_app


def test_a_lasso_can_start_at_the_very_edge(app):
    box = app.evaluate("figure('graph').canvas_view.el.getBoundingClientRect().toJSON()")
    left, top, right, bottom = box["left"] + 3, box["top"] + 3, box["right"] - 60, box["bottom"] - 3
    app.page.mouse.move(left, top)
    app.page.mouse.down()
    for corner in ((right, top), (right, bottom), (left, bottom), (left, top)):
        app.page.mouse.move(*corner, steps=2)
    app.page.mouse.up()
    expect(app.verdict).to_contain_text("These 4 nodes can fuse")


def test_refusal_nearest_split_undo_redo(app):
    app.click(EXP)
    expect(app.verdict).to_contain_text(EXP)
    app.click(SQRT, shift=True)
    expect(app.verdict).to_contain_text("cannot fuse")
    expect(app.verdict).to_contain_text(f"through {ADD}")
    expect(app.button("Fuse")).to_be_disabled()

    app.button("Select nearest legal").click()
    expect(app.verdict).to_contain_text("These 3 nodes can fuse")
    app.until("source(figure('graph'), 'nodes').selected.indices.length == 3")
    assert app.highlighted() == {EXP, ADD, SQRT}

    for label, kernels in (
        ("Fuse", 2),
        ("Split", 4),
        ("Undo", 2),
        ("Redo", 4),
        ("Auto", 1),
        ("Unfuse all", 4),
    ):
        app.button(label).click()
        app.settle(kernels)
    expect(app.button("Redo")).to_be_disabled()


def test_box_selection_placement_and_zoom(app):
    places = app.nodes()
    app.page.mouse.move(*places[ADD])
    app.page.mouse.wheel(0, 120)
    app.until("(({start, reset_start}) => start != reset_start)(figure('graph').model.y_range)")
    app.until("figure('graph').has_finished()")
    zoomed = app.nodes()
    assert zoomed != places
    sizes = """figure("graph").model.renderers.filter((each) => each.name == "labels").flatMap((each) =>
        [each.glyph, each.selection_glyph, each.nonselection_glyph].map((it) => it.text_font_size.value))"""
    assert len(set(app.evaluate(sizes))) == 1, "labels follow the zoom, selected or not"

    app.page.locator(".bk-tool-icon-box-select").click()
    (x, top), (_, bottom) = zoomed[SQRT], zoomed[TANH]
    app.page.mouse.move(x - 60, top - 12)
    app.page.mouse.down()
    app.page.mouse.move(x + 60, bottom + 12, steps=4)
    app.page.mouse.up()
    expect(app.verdict).to_contain_text("These 2 nodes can fuse")

    devices = app.page.locator(".device select")
    devices.select_option(label=devices.locator("option", has_text="cpu:1").text_content())
    expect(app.page.locator("table.fresh tr.transfer", has_text=f"Transfer of {ADD}")).to_be_visible()
    expect(app.page.locator(".legend.stacked")).to_contain_text("on cpu:1")
    app.settle(kernels=4)
    assert len(set(app.evaluate("source(figure('graph'), 'nodes').data.colour"))) == 2
    assert app.nodes() == zoomed


def test_uploads_and_markup_in_names(app, open_app, url, tmp_path):
    app.click(TANH)
    expect(app.verdict).to_contain_text(MARKUP)
    expect(app.page.locator("tr.selected")).to_contain_text(MARKUP)
    app.button("Auto").click()
    app.settle(kernels=1)
    with app.page.expect_download() as download:
        app.page.get_by_text("Download plan").click()
    download.value.save_as(tmp_path / "plan.json")

    upload, sheet = app.page.locator("input[type=file]"), app.page.get_by_role("dialog")
    for name, content in (
        (f"{MARKUP}.json", b"\xff{"),
        ("empty.json", b""),
        ("huge.json", b"0" * 25_000_000),
    ):
        (tmp_path / name).write_bytes(content)
        upload.set_input_files(tmp_path / name)
        expect(sheet).to_contain_text(f"{name} was not loaded, and the plan is unchanged")
        assert ("too large" in sheet.inner_text()) == (name == "huge.json")
        assert app.page.locator("img").count() == 0
        app.button("Close").click()
        app.settle(kernels=1)

    for _ in range(2):  # The same file can be chosen twice.
        app.button("Unfuse all").click()
        app.settle(kernels=4)
        upload.set_input_files(tmp_path / "plan.json")
        app.settle(kernels=1)

    open_app(url.replace("localhost", "127.0.0.1")).settle(kernels=4)  # Another tab has its own plan.


def test_find_counts_its_matches_and_steps_through_them(app):
    field, tally = app.page.get_by_placeholder("Find"), app.page.locator(".tally")
    field.fill("t")
    for shown, said in (("2 found", "2 nodes"), ("1 of 2", SQRT), ("2 of 2", TANH), ("1 of 2", SQRT)):
        field.press("Enter")
        expect(tally).to_have_text(shown)
        expect(app.verdict).to_contain_text(said)
    app.until(
        f"""(({{selected, data}}) => [...selected.indices].map((i) => data.name[i]) == {SQRT!r})(
            source(figure("graph"), "nodes"))"""
    )
    field.fill("nowhere")
    field.press("Enter")
    expect(tally).to_be_hidden()
    field.blur()


def test_the_server_listens_on_this_machine_only(url):
    sockets = [one for child in psutil.Process().children() for one in child.net_connections()]
    port = urlsplit(url).port
    assert {one.laddr.ip for one in sockets if one.laddr.port == port and not one.raddr} == {"127.0.0.1"}


def test_markup_in_an_exploration_stays_text_in_every_view(open_app, url, tmp_path):
    app = open_app(url, scheme="dark")
    app.settle(kernels=4)
    app.button("Export").click()
    with app.page.expect_download() as download:
        app.page.get_by_role("button", name="Exploration").click()
    app.button("Close").click()
    saved, text = json.loads(download.value.path().read_text()), f"'\">{MARKUP}"
    saved |= {"named": {text: 0}, "baseline": {"title": text, "plan": 0}}
    saved["steps"][0]["title"] = text
    for timing in saved["timings"]:
        timing |= {"series": text, "devices": [text], "inputs": [text]}
        timing["steps"][0] |= {"name": text, "device": text}
    (tmp_path / "a.exploration").write_text(json.dumps(saved))
    app.page.locator("input[type=file]").set_input_files(tmp_path / "a.exploration")
    expect(app.page.locator(".headline .unfused")).to_contain_text(text)

    app.page.mouse.move(*app.nodes()[TANH], steps=3)
    tooltip = app.page.locator(".bk-tooltip-content").filter(has_text=TANH)
    expect(tooltip).to_be_visible()
    expect(app.page.locator(".bk-Tooltip").filter(has=tooltip)).to_have_css(
        "background-color", "rgb(31, 31, 31)"
    )
    expect(tooltip.locator(".tip").first).to_have_css("color", "rgb(226, 230, 235)")
    for tab, shown in (("History", "table.history"), ("Timeline", ".chart"), ("Source", "pre")):
        app.button(tab).click()
        expect(app.page.locator(shown).filter(visible=True).first).to_be_visible()
        assert app.page.locator("img").count() == 0


@pytest.mark.thorough
def test_a_page_says_when_its_server_has_gone(browser, tmp_path):
    (tmp_path / "model.py").write_text("import numpy as np\nexample = (np.exp, np.ones(8))")
    with server("fusion_explorer", "serve", "model.py:example", cwd=tmp_path) as address:
        app = App(browser, address)
        app.settle(kernels=1)
        expect(app.verdict).to_contain_text("nothing to fuse")
    expect(app.page.get_by_role("alert")).to_contain_text("connection to the server is lost")
    app.close()


def test_advice_is_previewed_applied_and_tuned(app):
    outline = "[...source(figure('graph'), 'preview').data.x].filter(Number.isFinite).length"
    app.button("Advice").click()
    move = app.page.locator(".move").first
    expect(move).to_contain_text(f"Fuse 4 nodes up to {TANH}")
    expect(move).to_contain_text("saves 3 launches")
    assert app.evaluate(outline) == 0
    move.hover()
    app.until(f"{outline} > 4")
    app.page.mouse.move(0, 0)
    app.until(f"{outline} == 0")
    move.click()
    app.settle(kernels=1)
    assert app.page.locator("img").count() == 0

    app.button("Undo").click()
    app.page.locator(".budget select").select_option(label="10 min")
    app.button("Tune").click()
    expect(app.page.locator(".tuning")).to_contain_text("tried in")
    if app.button("Stop").is_visible():  # It may have run out of candidates.
        app.button("Stop").dispatch_event("click")
    expect(app.page.locator(".tuning")).to_contain_text("Tuned")
    app.settle()


def test_timeline_queues_and_memory(app):
    app.button("Timeline").click()
    for style in ("measured", "estimate"):
        expect(app.page.locator(f".fresh .lane.{style} a")).to_have_count(4)
    app.page.locator(f".lane.estimate a[data-node='{ADD}']").dispatch_event("click")
    expect(app.page.locator("tr.selected")).to_contain_text(ADD)
    app.page.locator(".queues select").select_option(label="2 queues")
    app.button("Script").click()
    expect(app.page.locator("pre.code")).to_contain_text("queues=2")
    app.button("Memory").click()
    expect(app.page.locator(".fresh .memory")).to_contain_text("held")
    app.button("Roofline").click()
