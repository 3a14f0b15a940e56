"""An ONNX model that is dropped into the app."""

import onnx.parser
import pytest
from browser.driver import server
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

BLOCKS, STEPS = 3, ("Sin", "Tanh") * 15


def model():
    """Blocks of one structure, too many nodes to be drawn unfolded."""
    names = [f"block.{block}/{step}" for block in range(BLOCKS) for step in range(len(STEPS))]
    nodes = (
        f'["{name}"] v{at + 1} = {op}(v{at})'
        for at, (name, op) in enumerate(zip(names, STEPS * BLOCKS, strict=True))
    )
    head = f"m (float[batch, 64] v0) => (float[batch, 64] v{len(names)})"
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21]> {head} {{ {" ".join(nodes)} }}'
    )


def test_a_model_asks_for_its_sizes_opens_folded_and_repeats_a_fusion(open_app, tmp_path):
    (tmp_path / "first.py").write_text("import numpy as np\nexample = (np.exp, np.ones(8))")
    onnx.save(model(), tmp_path / "blocks.onnx")
    with server("fusion_explorer", "serve", "first.py:example", cwd=tmp_path) as url:
        app = open_app(url)
        app.settle(kernels=1)
        app.page.locator("input[type=file]").set_input_files(tmp_path / "blocks.onnx")
        size, sheet = app.page.locator(".size input"), app.page.get_by_role("dialog")
        size.fill("many")
        size.press("Tab")
        app.button("Open").click()
        expect(sheet).to_contain_text("must be a whole number")
        size.fill("8")
        size.press("Tab")
        app.button("Open").click()
        app.settle(kernels=BLOCKS * len(STEPS))
        app.until("source(figure('graph'), 'nodes').get_length() == 3 && figure('graph').has_finished()")

        app.click("block.1/")
        expect(app.verdict).to_contain_text(f"These {len(STEPS)} nodes can fuse")
        app.button("Fuse all 3 like this").click()
        app.settle(kernels=BLOCKS)

        app.page.mouse.dblclick(*app.nodes()["block.0/"])
        app.until(f"source(figure('graph'), 'nodes').get_length() == {2 + len(STEPS)}")
        app.page.goto("about:blank")
