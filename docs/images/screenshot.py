"""Remakes app.png: `python docs/images/screenshot.py`, on an idle machine."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from browser.driver import App, chromium, server

with chromium() as browser, server("fusion_explorer", "serve") as url:
    app = App(browser, url, scale=1.5)
    app.settle()
    names = list(app.nodes())
    norm = [name for name in names if name.startswith("layer_norm/")]
    app.lasso(name for name in names if name not in norm)
    app.button("Fuse").click()
    app.settle(kernels=len(norm) + 1)
    app.lasso(norm)
    app.page.mouse.move(0, 0)
    app.page.wait_for_timeout(1000)
    app.page.screenshot(path=Path(__file__).with_name("app.png"))
