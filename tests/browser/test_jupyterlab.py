"""The explorer in a real JupyterLab, and in Notebook 7."""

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

VIEWS = (
    """%load_ext fusion_explorer
import numpy as np, psutil
from fusion_explorer import Explorer
x = np.ones(4096, np.float32)
print("ready")""",
    "%%fuse ui\ny = np.exp(x) + 1\nnp.sqrt(y)",
    'other = Explorer(lambda x: np.sin(x) * 2, x)\nother.view("kernels")',
    """ui.fuse("*")
print(ui.selection, other.selection, "workers:", len(psutil.Process().children()))""",
    'other.widget("graph")',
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


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    """Writes cells to a notebook, and gives its address in one of the two front ends."""
    root = tmp_path_factory.mktemp("jupyter")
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

    def address(front, name, cells):
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, root / f"{name}.ipynb")
        return f"{url}/{front}/{name}.ipynb?token=test"

    with server(
        "jupyterlab", *options, cwd=root, env={name: str(root / name.lower()) for name in folders}
    ) as url:
        yield address


def run(app, number):
    """Until its kernel has connected, a notebook ignores the key."""
    cell = app.page.locator(".jp-Cell").nth(number)
    before = cell.locator(".jp-InputPrompt").inner_text()
    for _ in range(20):
        cell.locator(".cm-content").click()
        app.page.keyboard.press("Control+Enter")
        with suppress(AssertionError):
            expect(cell.locator(".jp-InputPrompt")).not_to_have_text(before, timeout=3000)
            return


def printed(app, text):
    expect(app.page.locator(".jp-OutputArea-output", has_text=text)).to_be_visible()


def test_lasso_in_a_notebook_reaches_python_and_back(open_app, jupyter):
    app = open_app(jupyter("lab/tree", "lasso", CELLS), size=(1600, 1200))
    expect(app.page.get_by_text("| Idle")).to_be_visible()
    run(app, 0)
    app.settle(kernels=2)

    lasso_everything(app)
    expect(app.verdict).to_contain_text("These 3 nodes can fuse")
    app.page.keyboard.press("f")
    app.settle(kernels=1)
    app.until("source(figure('roofline'), 'now').get_length() == 1")
    app.button("Sizes").click()  # What is made later needs no CDN either.
    app.button("Cancel").click()
    expect(app.page.get_by_text("Change the sizes")).to_be_hidden()

    run(app, 1)
    printed(app, "groups: 1")
    app.settle(kernels=2)
    app.until("source(figure('roofline'), 'now').get_length() == 2")
    app.page.goto("about:blank")


@pytest.mark.thorough
def test_the_magic_single_views_and_a_widget_in_notebook_7(open_app, jupyter):
    app = open_app(jupyter("notebooks", "views", VIEWS), size=(1400, 2400))
    page, cells = app.page, app.page.locator(".jp-Cell")
    expect(page.locator(".jp-Toolbar-kernelName")).to_contain_text("ipykernel")
    expect(page.locator(".jp-Notebook-ExecutionIndicator")).to_have_attribute("data-status", "idle")
    run(app, 0)
    printed(app, "ready")
    # Notebook 7 trips over its own settings and commands as it starts, before any explorer is shown.
    app.problems = [one for one in app.problems if "/static/notebook/" not in one]
    for _ in range(2):
        run(app, 1)
        expect(cells.nth(1).locator(".jp-InputPrompt")).to_have_text(f"[{_ + 2}]:")
    run(app, 2)
    app.settle(kernels=3)
    table = cells.nth(2).locator("table.fresh tr.launch")
    expect(table).to_have_count(2)

    table.filter(has_text="sin_1").click()
    expect(cells.nth(2).locator("tr.selected")).to_contain_text("sin_1")
    run(app, 3)
    printed(app, "() ('sin_1',) workers: 1")
    app.settle(kernels=1)
    expect(table).to_have_count(2)

    run(app, 4)
    cells.nth(4).get_by_role("button", name="Auto", exact=True).click()
    expect(table).to_have_count(1)
    expect(cells.nth(4).locator(".verdict")).to_contain_text("A fused group of 2 nodes")
    page.goto("about:blank")
