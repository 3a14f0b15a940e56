"""From letting go of a lasso to fresh timings on screen, in a real browser, for each gallery workload.

    python benchmarks/latency.py [workload ...]

Every node is lassoed and fused. The server gets empty caches, so the group has never been built. The clock
runs in the page, from the mouse's release, and Fuse is pressed the moment it is enabled.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from fusion_kernels.workloads import GALLERY

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browser.driver import App, chromium, server

TARGET_S = 1.0

# Components live in shadow roots. The elements that hold them stay, while their content is replaced.
STOPWATCH = """([fuse, headline, status]) => {
  const figures = headline.getRootNode(), check = status.getRootNode(), button = fuse.getRootNode()
  const before = figures.querySelector(".this-plan").textContent
  const until = (holds) => new Promise((resolve) => {
    const timer = setInterval(() => holds() && (clearInterval(timer), resolve()), 5)
  })
  const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))
  window.laps = new Promise((resolve) => addEventListener("pointerup", async () => {
    const start = performance.now(), laps = []
    const lap = () => laps.push((performance.now() - start) / 1000)
    await until(() => !button.querySelector("button").disabled)
    lap()
    button.querySelector("button").click()
    await until(() => (figures.querySelector(".fresh .this-plan")?.textContent ?? before) != before)
    await painted()
    lap()
    await until(() => check.querySelector(".legal, .problem"))
    lap()
    resolve(laps)
  }, {once: true, capture: true}))
}"""


def measure(app: App) -> list[float]:
    """Seconds to the verdict, to the timings and to the check."""
    app.lasso(app.nodes(), release=False)
    app.page.wait_for_timeout(300)
    watched = (app.button("Fuse"), app.page.locator(".headline"), app.status)
    app.page.evaluate(STOPWATCH, [each.element_handle() for each in watched])
    app.page.mouse.up()
    laps = app.page.evaluate("Promise.race([window.laps, new Promise((done) => setTimeout(done, 60000))])")
    if laps is None:
        raise SystemExit(f"No timings after a minute. The app says: {app.verdict.inner_text()}")
    return laps


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", metavar="workload", help=f"of {', '.join(GALLERY)}")
    chosen = parser.parse_args().workloads or list(GALLERY)
    if unknown := set(chosen) - set(GALLERY):
        parser.error(f"no such workload: {', '.join(unknown)}")

    slowest = 0.0
    with tempfile.TemporaryDirectory() as cache, chromium() as browser:
        empty = dict.fromkeys(("XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"), cache)
        with server("fusion_explorer", "serve", env=empty) as url:
            app = App(browser, url)
            app.settle()
            print(f"{'workload':<18}{'nodes':>6}{'verdict':>10}{'timings':>10}{'check':>10}")
            for place, workload in enumerate(GALLERY.values()):
                if workload.name not in chosen:
                    continue
                if place:
                    app.open_workload(workload.title)
                laps = measure(app)
                slowest = max(slowest, laps[1])
                times = "".join(f"{lap:>8.2f} s" for lap in laps)
                print(f"{workload.name:<18}{len(app.nodes()):>6}{times}", flush=True)
    print(f"Slowest lasso to timings: {slowest:.2f} s (target: under {TARGET_S:g} s)")
    return int(slowest >= TARGET_S)


if __name__ == "__main__":
    raise SystemExit(main())
