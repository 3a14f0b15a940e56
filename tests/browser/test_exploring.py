"""The history, the keys, the links between views, the files and the themes, under `panel serve`."""

import json

import pytest
from browser.driver import server
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

APP = """
import numpy as np
from fusion_explorer import Explorer

def chain(x):
    y = np.exp(x) + 1
    return np.tanh(np.sqrt(y))

Explorer(chain, np.linspace(0, 1, 4096, dtype=np.float32)).servable()
"""
DRAWN = "[...source(figure('graph'), '{}').data.x].filter(Number.isFinite).length"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    (folder / "mine.py").write_text(APP)
    with server("panel", "serve", "mine.py", "--address", "127.0.0.1", cwd=folder) as address:
        yield f"{address}/mine"


@pytest.fixture
def app(shared_app):
    shared_app.start_over(kernels=4)
    return shared_app


def press(app, key, verdict):
    app.page.keyboard.press(key)
    expect(app.verdict).to_contain_text(verdict)


def test_a_newcomer_fuses_by_keyboard(app):
    hint = app.page.locator(".hint")
    expect(hint.locator(".now")).to_contain_text("Draw a lasso")
    press(app, "ArrowDown", "exp_1, on cpu")
    press(app, "Shift+ArrowDown", "These 2 nodes can fuse")
    expect(hint.locator(".now")).to_contain_text("Press Fuse")
    expect(app.verdict.locator(".gain")).to_contain_text("Predicted")
    press(app, "f", "A fused group of 2 nodes")
    app.settle(kernels=3)
    expect(hint).to_be_hidden()
    press(app, "Control+z", "These 2 nodes can fuse")
    press(app, "Escape", "Draw a lasso")
    app.page.keyboard.press("/")
    app.page.keyboard.type("sqrt")  # Its s and its r are no gestures here.
    press(app, "Enter", "sqrt_1, on cpu")
    app.settle(kernels=4)


def test_a_refusal_is_drawn_and_the_minimap_pans(app):
    app.click("exp_1")
    app.click("sqrt_1", shift=True)
    app.until(f"{DRAWN.format('refusal')} > 5")
    press(app, "n", "These 3 nodes can fuse")
    app.until(f"{DRAWN.format('refusal')} == 0")

    minimap = app.page.locator(".minimap")
    expect(minimap).to_be_hidden()
    app.page.mouse.move(*app.nodes()["exp_1"])
    for _ in range(12):
        app.page.mouse.wheel(0, -400)
    expect(minimap).to_be_visible()
    box, canvas = minimap.bounding_box(), app.page.locator(".graph .canvas").bounding_box()
    assert box["y"] + box["height"] == pytest.approx(canvas["y"] + canvas["height"], abs=20)
    minimap.click(position={"x": 40, "y": 105})
    app.until("figure('graph').model.y_range.start < source(figure('graph'), 'nodes').data.y[3]")
    app.button("Zoom to selection").click()
    app.until("figure('graph').model.y_range.end > source(figure('graph'), 'nodes').data.y[0]")

    app.page.locator(".colouring select").select_option("Colour: bound")
    app.until("source(figure('graph'), 'notes').data.text.every((text) => /^[MCL]$/.test(text))")
    expect(app.page.locator(".legend.stacked")).to_contain_text("Memory bound")
    app.page.locator(".colouring select").select_option("Colour: device")


def test_one_selection_links_roofline_graph_and_source(app):
    app.button("Auto").click()
    app.settle(kernels=1)
    app.until("source(figure('roofline'), 'now').get_length() == 1")
    app.page.mouse.click(
        *app.evaluate("""((plot, {x, y} = source(plot, "now").data) => {
        const {left, top} = plot.canvas_view.el.getBoundingClientRect()
        return [left + plot.frame.x_scale.compute(x[0]), top + plot.frame.y_scale.compute(y[0])]
    })(figure("roofline"))""")
    )
    expect(app.verdict).to_contain_text("A fused group of 4 nodes")
    app.until("source(figure('roofline'), 'chosen').get_length() == 1")

    app.button("Source").click()
    app.page.locator(".yours .line", has_text="y = np.exp(x) + 1").click()
    app.until("source(figure('graph'), 'nodes').selected.indices.length == 2")
    assert app.highlighted() == {"exp_1", "add_1"}
    expect(app.page.locator(".line.lit").first).to_contain_text("exp_1 =")
    expect(app.page.locator(".line.lit", has_text="tanh_1 =")).to_have_count(0)

    card, enlarge = app.page.locator(".card", has=app.button("Source")), app.button("Enlarge").last
    height = card.bounding_box()["height"]
    enlarge.click()
    expect(app.page.locator(".enlarged")).to_be_visible()
    assert card.bounding_box()["height"] > 2 * height
    enlarge.click()
    expect(app.page.locator(".enlarged")).to_have_count(0)

    pages = app.page.locator(".pages.source select")
    pages.select_option("Changes")
    expect(app.page.locator("h4")).to_contain_text("in place of 4 kernels")
    expect(app.page.locator(".line.removed", has_text="__kernel").first).to_be_attached()
    pages.select_option("Build")
    expect(app.page.locator(".board dl")).to_contain_text("Work-items")


def test_history_live_files_reload_and_sizes(app, open_app, url, tmp_path):
    page = app.page
    app.lasso(["exp_1", "add_1"])
    app.button("Fuse").click()
    app.settle(kernels=3)
    app.button("History").click()
    page.locator(".naming input").fill("<b>half")
    page.keyboard.press("Enter")
    expect(page.locator(".history mark")).to_have_text("<b>half")
    page.locator(".history tr", has_text="half").get_by_role("button", name="Pin", exact=True).click()
    expect(page.locator(".headline .unfused h3")).to_have_text("<b>half")
    app.button("Auto").click()
    app.settle(kernels=1)
    app.button("Compare").click()
    expect(page.locator(".sides tr[data-node]")).to_have_count(4)
    app.button("Live").click()
    expect(page.locator(".live .rounds path").nth(1)).to_be_attached()
    app.button("Roofline").click()

    app.button("Export").click()
    for label in ("Exploration", "Trace"):
        with page.expect_download() as download:
            page.locator(".sheet").get_by_text(label, exact=True).click()
        download.value.save_as(tmp_path / download.value.suggested_filename)
    assert json.loads((tmp_path / "chain.trace.json").read_text())["traceEvents"]

    page.reload()
    app.settle(kernels=1)
    app.button("Script").click()
    page.locator(".pages.script select").select_option("Gestures")
    expect(page.locator("pre.code")).to_contain_text(
        'ui.select("exp_1", "add_1")\nui.fuse()\nui.name_plan("<b>half")'
    )

    other = open_app(url, scheme="dark")
    other.settle(kernels=4)
    other.page.locator("input[type=file]").set_input_files(tmp_path / "chain.exploration")
    other.settle(kernels=1)
    other.button("Sizes").click()
    other.page.locator(".size input").fill("100")
    other.button("Resize").click()
    expect(other.page.locator("table.fresh tr.launch")).to_contain_text("800 B")
    expect(other.page.locator(".headline .unfused h3")).to_have_text("<b>half")

    card = other.page.locator(".card.graph")
    expect(card).to_have_css("background-color", "rgb(31, 31, 31)")
    other.button("Switch between light and dark").click()
    expect(card).to_have_css("background-color", "rgb(255, 255, 255)")
    other.button("Help").click()
    expect(other.page.get_by_role("note")).to_contain_text("How flops and bytes are counted")
