"""The explorer in a real JupyterLab."""

from contextlib import suppress

import nbformat
import pytest
from browser.driver import server
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

CELLS = (
    """import numpy as np
from fusion_explorer import Explorer
ui = Explorer(lambda x: np.sqrt(np.exp(x) + 1), np.ones(4096, np.float32))
display(ui)
ui.fuse("exp_1", "add_1")  # Before the browser has connected.
ui.wait();""",
    "print('groups:', len(ui.plan.groups)); ui.undo()",
)


def lasso_everything(app):
    """On a busy machine, a gesture just after the output appears can go unanswered, so repeat it."""
    for _ in range(4):
        app.until("figure('graph').has_finished()")
        app.lasso(app.nodes())
        with suppress(AssertionError):
            expect(app.verdict).to_contain_text("These 3 nodes", timeout=10_000)
            return
        app.click("sqrt_1")


def test_lasso_in_a_notebook_reaches_python_and_back(open_app, tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in CELLS])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "try.ipynb")
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    options = (
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--IdentityProvider.token=test",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    )
    env = {name: str(tmp_path / name.lower()) for name in folders}
    with server("jupyterlab", *options, cwd=tmp_path, env=env) as url:
        app = open_app(f"{url}/lab/tree/try.ipynb?token=test", size=(1600, 1200))
        expect(app.page.get_by_text("| Idle")).to_be_visible()
        app.page.locator(".jp-Cell .cm-content").first.click()
        app.page.keyboard.press("Control+Enter")
        app.settle(kernels=2)

        lasso_everything(app)
        expect(app.verdict).to_contain_text("These 3 nodes can fuse")
        app.button("Fuse").click()
        app.settle(kernels=1)
        app.until("source(figure('roofline'), 'now').get_length() == 1")

        app.page.locator(".jp-Cell .cm-content").last.click()
        app.page.keyboard.press("Control+Enter")
        expect(app.page.locator(".jp-OutputArea-output", has_text="groups: 1")).to_be_visible()
        app.settle(kernels=2)
        app.until("source(figure('roofline'), 'now').get_length() == 2")
        app.page.goto("about:blank")

    # In a notebook Panel asks its CDN for a few style sheets. They were blocked, and all of the above worked.
    excused = ("cdn.holoviz.org/panel/", "net::ERR_FAILED")
    app.problems = [problem for problem in app.problems if not any(part in problem for part in excused)]
