"""The app under `panel serve`, on the gallery."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from browser.driver import server
from playwright.sync_api import expect

from fusion_kernels.workloads import GALLERY

pytestmark = pytest.mark.browser

USE_THE_PLAN = """
import sys
import numpy as np
import fusion_kernels as fk
from fusion_kernels.workloads import GALLERY

workload = GALLERY["gelu_layer_norm"]
arguments = workload.arguments("small")
program = fk.Plan.load(sys.argv[1], fk.trace(workload.function, *arguments)).compile()
np.testing.assert_allclose(program(*arguments), workload.function(*arguments), rtol=1e-4, atol=1e-5)
print(*max((launch.nodes for launch in program.launches), key=len))
"""


@pytest.fixture(scope="module")
def url():
    entry = Path(__file__).parents[2] / "explorer" / "app.py"
    with server("panel", "serve", entry, "--address", "127.0.0.1") as address:
        yield f"{address}/app"


def run(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def app(shared_app):
    shared_app.start_over(kernels=None)
    return shared_app


def test_lasso_fuse_download_and_reuse(app, tmp_path):
    places = app.nodes()
    gelu = {name for name in places if name.startswith("gelu/")}
    unfused_points, unfused_time = app.roofline("now"), app.timing.inner_text()
    assert len(unfused_points) == len(places)
    assert app.arrows() == 0
    expect(app.button("Fuse")).to_be_disabled()
    expect(app.page.get_by_text("tf32")).to_be_hidden()

    app.lasso(gelu)
    expect(app.verdict).to_contain_text(f"These {len(gelu)} nodes can fuse")
    assert app.highlighted() == gelu
    app.button("Fuse").click()

    kernels = len(places) - len(gelu) + 1
    app.settle(kernels)
    assert app.timing.inner_text() != unfused_time
    expect(app.page.locator("table.fresh tr.launch")).to_have_count(kernels)
    expect(app.page.locator("tr.selected")).to_contain_text(f"{len(gelu)} nodes")
    app.until(f"source(figure('roofline'), 'now').get_length() == {kernels}")
    assert max(app.roofline("now"))[0] > max(unfused_points)[0], "fusing raises arithmetic intensity"
    # By intensity alone, since the baseline may have been timed again.
    assert Counter(x for x, _ in unfused_points) <= Counter(x for x, _ in app.roofline("before"))
    assert app.arrows() == 1
    assert app.nodes() == places

    app.button("Source").click()
    expect(app.page.locator("pre.code:not(.yours)")).to_contain_text("tanh")

    with app.page.expect_download() as download:
        app.page.get_by_text("Download plan").click()
    download.value.save_as(tmp_path / "plan.json")
    assert set(run(tmp_path, "-c", USE_THE_PLAN, "plan.json").split()) == gelu

    app.button("Script").click()
    expect(app.page.locator("pre.code", has_text="plan.fuse(")).to_be_visible()
    app.button("Copy").click()
    copied = app.page.evaluate("navigator.clipboard.readText()")
    assert "matches NumPy: True" in run(tmp_path, "-c", copied)


def test_fits_the_window_and_switches_workload(app):
    app.button("Auto").click()
    app.settle(kernels=1)

    app.open_workload(GALLERY["black_scholes"].title)
    for width, height in ((2560, 1440), (1366, 768)):
        app.page.set_viewport_size({"width": width, "height": height})
        app.until(f"Math.abs(figure('graph').model.inner_height - {height}) < 220")
        overflow = "(({scrollWidth, scrollHeight}) => [scrollWidth, scrollHeight])(document.documentElement)"
        assert app.evaluate(overflow) == [width, height]
        assert all(0 < x < width and 0 < y < height for x, y in app.nodes().values())

    app.open_workload(GALLERY["gelu_layer_norm"].title)
    app.settle(kernels=1)
