"""`fusion-explorer serve script.py`, on an unchanged PyOpenCL script."""

import pytest
from browser.driver import server
from opencl_scripts import CHAIN, MARKUP
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("script")
    (folder / "chain.py").write_text(CHAIN)
    with server("fusion_explorer", "serve", "chain.py", "--reverse", cwd=folder) as address:
        yield address


@pytest.fixture
def app(shared_app):
    shared_app.start_over(kernels=3)
    return shared_app


def test_lasso_then_the_switch_by_mouse_and_by_keyboard(app):
    expect(app.status).to_contain_text("Matches the unfused run")
    expect(app.page.locator("tr", has_text="pick_1")).to_contain_text("unknown")
    app.lasso(["square_1", "add_one_1"])
    expect(app.verdict).to_contain_text("These 2 nodes can fuse")
    app.button("Fuse").click()
    app.settle(kernels=2)

    app.page.mouse.click(*app.nodes("switches")["tmp"])
    app.until("source(figure('graph'), 'switches').data.label.includes('tmp \N{MIDDLE DOT} private')")
    app.settle(kernels=2)
    expect(app.verdict).to_contain_text("A fused group of 2 nodes")

    app.button("Buffers").click()
    switch = app.page.get_by_role("checkbox", name="tmp")
    expect(switch).to_be_checked()
    switch.press("Space")
    app.until("source(figure('graph'), 'switches').data.label.includes('tmp')")
    app.button("Undo").click()
    expect(switch).to_be_checked()
    expect(app.page.locator(".buffer").first).to_contain_text("private memory")


def test_a_false_assumption_is_marked_caught_and_withdrawn(app):
    app.click("add_one_1")
    app.click("pick_1", shift=True)
    expect(app.verdict).to_contain_text("cannot fuse")
    expect(app.verdict).to_contain_text("out[index[i]]")
    app.button("Assume independent").click()
    expect(app.verdict).to_contain_text("can fuse, on your word")
    app.button("Fuse").click()
    expect(app.page.locator(".legend.stacked")).to_contain_text("assumed independent")
    expect(app.page.locator(".headline .wrong")).to_contain_text("Wrong result")
    expect(app.status).to_contain_text("Differs from the unfused run")

    app.button("Withdraw assumption").click()
    app.settle(kernels=3)
    app.button("Source").click()
    expect(app.page.locator("pre.code").last).to_contain_text(MARKUP)
    assert app.page.locator("img").count() == 0
