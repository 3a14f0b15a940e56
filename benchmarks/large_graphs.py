"""How soon a graph of 5,000 nodes is on screen, and how soon it answers a lasso, in a real browser.

    python benchmarks/large_graphs.py [--only blocks]

The clocks run in the page. Lassos are timed while the worker is still building, as a user would make them.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from planning import GRAPHS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browser.driver import App, chromium, server

SOURCE = """
import functools, sys
import numpy as np
sys.path.insert(0, {folder!r})
import planning
example = (functools.partial(planning.{name}, nodes={nodes}), np.ones((256, 256), np.float32))
"""
STOPWATCH = """(verdict) => {
  const holder = verdict.getRootNode(), text = () => holder.querySelector(".verdict")?.textContent ?? ""
  const before = text()
  const until = (holds) => new Promise((resolve) => {
    const timer = setInterval(() => holds() && (clearInterval(timer), resolve(performance.now())), 2)
  })
  window.laps = new Promise((resolve) => addEventListener("pointerup", async () => {
    const start = performance.now(), answered = await until(() => text() && text() != before)
    const judged = await until(() => !text().includes("Checking"))
    resolve([(answered - start) / 1000, (judged - start) / 1000])
  }, {once: true, capture: true}))
}"""


def lassoed(app: App, box: str) -> list[float]:
    """Seconds to the first answer, and to whether it can fuse."""
    app.lasso([box], release=False)
    app.page.wait_for_timeout(400)
    app.verdict.evaluate(STOPWATCH)
    app.page.mouse.up()
    return app.page.evaluate("Promise.race([window.laps, new Promise((done) => setTimeout(done, 60000))])")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--only", choices=GRAPHS, nargs="+", default=list(GRAPHS))
    arguments = parser.parse_args()
    print(
        "| Graph | Boxes | Opens in | Nodes selected | Answer | Whether they can fuse |\n" + "|---" * 6 + "|"
    )
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for name in arguments.only:
            text = SOURCE.format(folder=str(Path(__file__).parent), name=name, nodes=arguments.nodes)
            Path(folder, "large.py").write_text(text)
            with server("fusion_explorer", "serve", "large.py:example", cwd=folder) as url:
                app = App(browser, url)
                app.until("figure('graph').has_finished()")
                open_s, boxes = app.evaluate("performance.now()") / 1000, list(app.nodes())
                app.page.wait_for_timeout(1000)
                size = app.evaluate("parseInt(source(figure('graph'), 'nodes').data.kind[1])")
                laps = []
                for box in boxes[1:6]:  # Equal selections read alike, so each follows an empty one.
                    laps.append(lassoed(app, box))
                    app.page.keyboard.press("Escape")
                    app.page.get_by_text("Draw a lasso around").wait_for()
                answer_s, judged_s = map(statistics.median, zip(*laps, strict=True))
                cells = f"{open_s:.1f} s | {size} | {1e3 * answer_s:.0f} ms | {judged_s:.2f} s"
                print(f"| {name} | {len(boxes)} | {cells} |", flush=True)
                app.close()


if __name__ == "__main__":
    main()
