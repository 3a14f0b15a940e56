"""Results may arrive while the page is being made, in a script that has no event loop."""

import contextlib
import threading

import numpy as np

from fusion_explorer import Explorer
from fusion_explorer.views.roofline import RooflineView


def test_no_result_is_drawn_while_a_plot_is_made(monkeypatch):
    draw, could_publish = RooflineView._draw, []

    def try_to_publish(session):
        could_publish.append(session.lock.acquire(blocking=False))
        if could_publish[-1]:
            session.lock.release()

    def draw_beside_a_job(view, counter):
        job = threading.Thread(target=try_to_publish, args=[view._session])
        job.start()
        job.join()
        return draw(view, counter)

    monkeypatch.setattr(RooflineView, "_draw", draw_beside_a_job)
    with contextlib.closing(Explorer(lambda x: x + 1, np.ones(8, np.float32))) as ui:
        ui.session.close()  # No job of its own holds the lock.
        could_publish.clear()
        ui.fill_window().get_root()
    assert could_publish and not any(could_publish)
