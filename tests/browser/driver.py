"""Runs the app in a real server and drives it with a real mouse. The benchmarks and docs use it too."""

import contextlib
import math
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import shapely
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)

_FIGURE = """
const figure = (name) => [...Bokeh.index.query((view) => view.model.name == name)].at(-1)
const source = (plot, name) => plot.model.renderers.find((each) => each.name == name).data_source
"""


@contextlib.contextmanager
def chromium():
    """$CHROMIUM, or the one on the PATH, or else Playwright's own."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium")
        )
        yield browser
        browser.close()


@contextlib.contextmanager
def server(*arguments, env=None, cwd=None):
    """Run `python -m <arguments> --port <a free one>`, and yield its address once it answers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://localhost:{port}"
    with tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, "-m", *map(str, arguments), "--port", str(port)]
        process = subprocess.Popen(
            command, stdout=log, stderr=log, cwd=cwd, env={**os.environ, **(env or {})}
        )
        try:
            deadline = time.monotonic() + 120
            while not _answers(url):
                assert process.poll() is None and time.monotonic() < deadline, "The server did not start."
                time.sleep(0.2)
            yield url
        finally:
            process.send_signal(signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
            process.wait()
            log.seek(0)
            output = log.read()
            if "Traceback" in output or sys.exception():
                print(output, file=sys.stderr)
    assert "Traceback" not in output, f"The server logged an exception:\n{output}"


def _answers(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(f"{url}/favicon.ico", timeout=120).close()
    except urllib.error.HTTPError:
        pass
    except OSError:
        return False
    return True


class App:
    """One browser tab. `problems` gathers console errors, and requests for other hosts, which are blocked."""

    def __init__(self, browser, url, size=(1366, 768), scale=1, scheme="light"):
        self.context = browser.new_context(
            viewport={"width": size[0], "height": size[1]},
            device_scale_factor=scale,
            color_scheme=scheme,
            permissions=["clipboard-read", "clipboard-write"],
        )
        self.problems = []
        self.context.route(
            lambda address: urlsplit(address).hostname not in (None, "localhost", "127.0.0.1"), self._block
        )
        self.page = self.context.new_page()
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on(
            "console", lambda message: message.type == "error" and self.problems.append(message.text)
        )
        self.page.on("pageerror", lambda error: self.problems.append(error.stack or str(error)))
        self.page.goto(url)
        self.verdict = self.page.locator(".verdict:not(.status)")
        self.status = self.page.locator(".verdict.status")
        self.timing = self.page.locator(".headline.fresh .this-plan")

    def _block(self, route):
        self.problems.append(f"A request left this machine: {route.request.url}")
        route.abort()

    def close(self):
        self.context.close()

    def button(self, label):
        return self.page.get_by_role("button", name=label, exact=True)

    def settle(self, kernels=None):
        """Wait for the timings and the check of a plan, with this many kernels if given."""
        expect(self.timing).to_contain_text("kernel")
        if kernels is not None:
            expect(self.timing.locator("small")).to_have_text(re.compile(rf"^{kernels:,} kernels?,"))
        expect(self.status).to_contain_text(re.compile("Matches (NumPy|the unfused run)"))

    def start_over(self, kernels):
        """Back to the first plan and the first view, with nothing selected."""
        expect(self.timing).to_be_visible()
        while self.button("Undo").is_enabled():  # One too many does nothing.
            self.button("Undo").dispatch_event("click")
            self.page.wait_for_timeout(100)
        self.button("Kernels").click()
        self.page.locator(".bk-tool-icon-reset").click()
        self.evaluate("""void ((plot, tools = plot.model.toolbar.tools) => {
            tools.find((tool) => tool.type == "LassoSelectTool").active = true
        })(figure("graph"))""")
        self.page.keyboard.press("Escape")
        self.until("source(figure('graph'), 'nodes').selected.indices.length == 0")
        expect(self.page.locator("tr.selected")).to_have_count(0)
        self.settle(kernels)

    def open_workload(self, title):
        """Switch to a workload other than the one on screen."""
        old = self.evaluate("figure('graph').model.id")
        self.page.locator(".workload select").select_option(label=title)
        self.until(f"figure('graph').model.id != '{old}' && figure('graph').has_finished()")
        self.settle()

    def evaluate(self, expression):
        """JavaScript, with `figure(name)` for a plot's view and `source(view, name)` for a layer's data."""
        return self.page.evaluate(f"() => {{ {_FIGURE}; return {expression} }}")

    def until(self, condition):
        self.page.wait_for_function(
            f"() => {{ {_FIGURE}; try {{ return {condition} }} catch {{}} }}", polling=50
        )

    def nodes(self, layer="nodes"):
        """Where each node is on the page; or with the layer `switches`, the last marker of each buffer."""
        return self.evaluate(
            """((layer) => {
            const plot = figure("graph"), {x, y, name} = source(plot, layer).data
            const {left, top} = plot.canvas_view.el.getBoundingClientRect(), {x_scale, y_scale} = plot.frame
            return Object.fromEntries(name.map((each, i) =>
                [each, [left + x_scale.compute(x[i]), top + y_scale.compute(y[i])]]))
        })"""
            + f"({layer!r})"
        )

    def highlighted(self):
        return set(
            self.evaluate("""(({selected, data}) => [...selected.indices].map((i) => data.name[i]))(
                source(figure("graph"), "nodes"))""")
        )

    def roofline(self, layer):
        """The (intensity, GFLOP/s) points of the layer `now` or `before`."""
        return self.evaluate(
            f"(({{x, y}}) => [...x].map((at, i) => [at, y[i]]))(source(figure('roofline'), '{layer}').data)"
        )

    def arrows(self):
        return self.evaluate(
            "figure('roofline').model.center.find((each) => each.type == 'Arrow').source.data.x_end.length"
        )

    def click(self, name, shift=False):
        """On a busy machine the button can stay down long enough to make a press, which selects nothing."""
        was_selected = name in self.highlighted()
        for _ in range(3):
            if shift:
                self.page.keyboard.down("Shift")
            self.page.mouse.click(*self.nodes()[name])
            self.page.keyboard.up("Shift")
            self.page.wait_for_timeout(350)  # Any sooner, and the next click would make a double click.
            if was_selected or name in self.highlighted():
                return

    def lasso(self, names, release=True):
        """Drag a loop around these nodes, which must have no other between them."""
        places = self.nodes()
        loop = shapely.MultiPoint([places[name] for name in names]).convex_hull.buffer(7, quad_segs=2)
        ring = loop.exterior.coords[:-1]
        # A long first stride: on a busy machine, short ones would be taken for a press.
        at = max(range(len(ring)), key=lambda place: math.dist(ring[place - 1], ring[place])) - 1
        start, *rest = *ring[at:], *ring[:at], ring[at]
        self.page.mouse.move(*start)
        self.page.mouse.down()
        for point in (*rest, rest[0]):
            self.page.mouse.move(*point)
        if release:
            self.page.mouse.up()
