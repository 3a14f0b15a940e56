"""Remakes app.png and lasso.gif from the real app: `python docs/images/screenshot.py`, on an idle machine."""

import io
import sys
from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageDraw

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from browser.driver import App, chromium, server

HERE = Path(__file__).parent
SCALE, FILM_WIDTH, STRIDES = 1.5, 1100, 14


class Film:
    """A screenshot has no pointer, so one is drawn where the mouse is."""

    def __init__(self, app):
        self.app, self.frames, self.durations_ms, self.pointer = app, [], [], (560, 420)

    def shoot(self, duration_ms):
        frame = Image.open(io.BytesIO(self.app.page.screenshot())).convert("RGB")
        x, y = (SCALE * each for each in self.pointer)
        arrow = [(x, y), (x, y + 27), (x + 7, y + 21), (x + 19, y + 20)]
        ImageDraw.Draw(frame).polygon(arrow, fill="black", outline="white", width=2)
        self.frames.append(
            frame.resize((FILM_WIDTH, FILM_WIDTH * frame.height // frame.width), Image.LANCZOS)
        )
        self.durations_ms.append(duration_ms)

    def move(self, x, y):
        self.pointer = x, y
        self.app.page.mouse.move(x, y)

    def lasso(self, names):
        places = self.app.nodes()
        wide = [(x + side, y) for x, y in map(places.get, names) for side in (-95, 95)]
        ring = shapely.MultiPoint(wide).convex_hull.buffer(11).exterior
        start, *rest = (
            ring.interpolate(at / STRIDES, normalized=True).coords[0] for at in range(STRIDES + 1)
        )
        self.move(*start)
        self.app.page.mouse.down()
        self.move(*rest[0])  # At once: a pause here would make it a press.
        for point in rest[1:]:
            self.move(*point)
            self.shoot(70)
        self.app.page.mouse.up()
        self.move(600, 560)
        self.app.page.locator(".gain").wait_for()
        self.shoot(1300)

    def fuse(self, kernels):
        box = self.app.button("Fuse").bounding_box()
        self.move(box["x"] + 30, box["y"] + 16)
        self.shoot(400)
        self.app.button("Fuse").click()
        self.app.settle(kernels)
        self.app.page.keyboard.press("Escape")
        self.app.page.wait_for_timeout(1500)
        self.shoot(2200)

    def save(self, path):
        palette = Image.fromarray(np.vstack(self.frames[-3:])).quantize(
            256, Image.Quantize.MAXCOVERAGE, kmeans=2
        )
        first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in self.frames)
        first.save(path, save_all=True, append_images=rest, duration=self.durations_ms, loop=0, optimize=True)


with chromium() as browser, server("fusion_explorer", "serve") as url:
    app = App(browser, url, scale=SCALE)
    app.settle()
    app.button("Dismiss the hint").click()
    app.page.wait_for_timeout(2000)
    names, film = list(app.nodes()), Film(app)
    norm = [name for name in names if name.startswith("layer_norm/")]
    film.shoot(900)
    film.lasso([name for name in names if name not in norm])
    film.fuse(kernels=len(norm) + 1)
    film.lasso(names)
    app.page.screenshot(path=HERE / "app.png")
    film.fuse(kernels=1)
    film.save(HERE / "lasso.gif")
