"""Edits and closed explorers leave no objects, threads, processes or device buffers behind."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from bokeh.document import Document
from census import census, census_of_worker

import fusion_kernels as fk
from fusion_explorer import Explorer
from fusion_explorer.background import evaluation
from fusion_explorer.background.job import Job
from fusion_explorer.state import session
from fusion_explorer.state.session import Session

X = np.linspace(0, 1, 64, dtype=np.float32)
LINKS = 11


def ladder(x):
    for _ in range(LINKS + 1):
        x = np.sqrt(x)
    return x


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(session, "DRAWING_S", 0)
    monkeypatch.setattr(evaluation, "CAREFUL_BUDGET_S", 0.01)
    monkeypatch.setattr(session, "MOST_DROPPED", 2)
    monkeypatch.setattr(evaluation.Evaluation, "_time_again", lambda *_: None)


def join_threads():
    for thread in threading.enumerate():
        if isinstance(thread, Job) or thread.name.endswith(("(_tidy)", "(<lambda>)")):
            thread.join()


def numbered(plan, number):
    """Another plan for each number, from few different kernels."""
    for link in range(LINKS):
        if number >> link & 1:
            plan = plan.fuse(f"sqrt_{link + 1}", f"sqrt_{link + 2}")
    return plan


@pytest.mark.parametrize(
    "edits", [6, pytest.param(1000, marks=[pytest.mark.thorough, pytest.mark.timeout(3000)])]
)
def test_edits_leak_nothing(edits):
    """Each edit takes the place of the last, since the history is meant to grow."""

    async def counts_after(ui, numbers):
        for place, number in enumerate(numbers):
            ui.undo()
            ui.select(f"sqrt_{number % LINKS + 1}")
            ui.plan = numbered(ui.session.unfused, number)
            if place % 10 == 5 or place >= len(numbers) - 4:  # The others are overtaken.
                assert (await asyncio.to_thread(ui.wait)).check.ok
        ui.select()
        await asyncio.to_thread(join_threads)
        return census(), census_of_worker(ui.session), {each.pid for each in psutil.Process().children(True)}

    async def explore():
        """The views are drawn, which takes an event loop."""
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        ui, last = Explorer(ladder, X), [2, 4, 8, 1]
        page = ui.fill_window()
        page.get_root(Document())
        return await counts_after(ui, [3, *last]), await counts_after(ui, [*range(16, 16 + edits), *last])

    (before, worker_before, processes), (after, worker_after, processes_after) = asyncio.run(explore())
    assert processes_after == processes
    assert worker_before["buffers"] > 0 and worker_before["programs"] == 1
    for grown in (after - before, worker_after - worker_before):
        assert grown.pop("objects", 0) < 1000
        assert not grown


def test_the_worker_frees_a_closed_explorers_memory_unasked():
    staying = Session(fk.Plan(fk.trace(np.exp, X)))
    staying.wait()
    leaving = Session(fk.Plan(fk.trace(ladder, X)))
    leaving.wait()
    held = census_of_worker(leaving)
    leaving.close()
    join_threads()
    left = census_of_worker(staying)
    assert (held["programs"], left["programs"]) == (1, 0)
    assert left["graphs"] < held["graphs"] and left["buffers"] < held["buffers"]
