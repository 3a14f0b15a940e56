"""Real faults in the worker: each is explained, costs no history, and leaves the explorer usable."""

import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_explorer import Explorer
from fusion_explorer.background import worker
from fusion_explorer.background.worker import shared_worker
from fusion_explorer.keeping.exploration import parse
from fusion_explorer.state.session import Session
from fusion_explorer.views.headline import HeadlineView
from fusion_explorer.views.history import HistoryView

X = np.linspace(0, 1, 64, dtype=np.float32)
POKE = "__kernel void poke(__global const long *at, __global float *y) { y[at[0]] = 1; }"
SPIN = "__kernel void spin(volatile __global long *at, __global float *y) { while (at[0]) y[0] += 1; }"
BUILDING = """
import numpy as np
import fusion_kernels as fk

print(fk.Plan(fk.trace(lambda x: np.sqrt(np.exp(x) + 1), np.ones(64, np.float32))).compile().verify().ok)
"""
SHORT_OF_MEMORY = """
import numpy as np
import fusion_kernels as fk
from fusion_explorer import Explorer
from fusion_explorer.views.headline import HeadlineView

length = int((fk.devices()[0].max_allocation_bytes / 4) ** 0.5) + 1
ui = Explorer(lambda x: (x[:, None] * x).max(axis=1), np.ones(length, np.float32))
try:
    ui.wait()
except fk.Error as error:
    print(error)
ui.fuse("*")
print(ui.wait().check.ok, ui.baseline, len(ui.session.history.entries))
print(HeadlineView(ui.session)._figures.object)
"""


def chain(x):
    return np.sqrt(np.exp(x) + 1)


def calling(source, at):
    kernel = fk.kernel(source)

    def function(x, at):
        y = chain(x)
        kernel((1,), None, at, y)
        return y

    return Explorer(function, X, np.array([at]))


def status(ui):
    return HeadlineView(ui.session)._status.object


def edit(ui):
    ui.fuse("*exp_1", "*add_1")
    ui.name_plan("mine")
    return ui.session.history


def assert_nothing_is_lost(ui, history, folder):
    assert ui.session.history is history
    ui.save(folder / "kept")
    kept = parse(folder / "kept", ui.graph).history
    assert (kept.entries, kept.named) == (history.entries, {"mine": ui.plan})


def test_a_kernel_that_crashes(tmp_path):
    other, ui = Explorer(chain, X), calling(POKE, 1 << 60)
    history = edit(ui)
    with pytest.raises(fk.Error, match=r"crashed \(.*\) and was restarted.*outside its buffers"):
        ui.wait()
    assert "This plan did not run.</b> The worker crashed" in status(ui)
    assert_nothing_is_lost(ui, history, tmp_path)
    other.fuse("*")
    assert other.wait().check.ok


@pytest.mark.thorough
def test_a_kernel_that_never_ends(tmp_path, monkeypatch):
    send, spinning = worker._round_trip, []

    def impatiently(process, request):
        """Only the timing is hurried, since a build may be slow."""
        if request[0] == "measure":
            spinning.append(process)
            patch.setattr(shared_worker(), "timeout_s", 3)
        return send(process, request)

    with monkeypatch.context() as patch:
        patch.setattr(worker, "_round_trip", impatiently)
        ui = calling(SPIN, 1)
        history = edit(ui)
        with pytest.raises(fk.Error, match=r"no answer in 3 s and was restarted.*may never end"):
            ui.wait()
    assert all(process.poll() is not None for process in spinning)
    assert_nothing_is_lost(ui, history, tmp_path)
    assert Explorer(chain, X).wait().check.ok


@pytest.mark.thorough
def test_closing_ends_a_kernel_that_never_would(monkeypatch):
    send, spinning, has_begun = worker._round_trip, [], threading.Event()

    def watching(process, request):
        if request[0] == "measure":
            spinning.append(process)
            has_begun.set()
        return send(process, request)

    monkeypatch.setattr(worker, "_round_trip", watching)
    ui = calling(SPIN, 1)
    assert has_begun.wait(100)
    ui.close()
    spinning[0].wait(100)
    assert Explorer(chain, X).wait().check.ok


@pytest.mark.thorough
def test_a_build_that_fails(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("POCL_EXTRA_BUILD_FLAGS", "-Dget_global_id=no_such_function")
        shared_worker().stop()
        ui = Explorer(chain, X)
    try:
        history = edit(ui)
        with pytest.raises(fk.Error, match=r"(?s)could not build a kernel.*no_such_function"):
            ui.wait()
        assert "no_such_function" in status(ui) and "hover for more" in status(ui)
        assert_nothing_is_lost(ui, history, tmp_path)
    finally:
        shared_worker().stop()
    ui.remeasure()
    assert ui.wait().check.ok


@pytest.mark.thorough
def test_a_fused_plan_runs_where_the_unfused_one_has_no_room():
    env = {**os.environ, "POCL_MEMORY_LIMIT": "1"}
    done = subprocess.run([sys.executable, "-c", SHORT_OF_MEMORY], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    refusal, result, headline = done.stdout.splitlines()
    assert "does not fit: multiply_1" in refusal and "Fuse it" in refusal
    assert result == "True None 2"
    assert "does not fit" in headline and ">did not run<" in headline


def test_ten_explorers_take_turns(monkeypatch):
    send, under_way, most, processes = worker._round_trip, [], [], set()

    def counting(process, request):
        under_way.append(request)
        most.append(len(under_way))
        processes.add(process.pid)
        try:
            return send(process, request)
        finally:
            under_way.pop()

    monkeypatch.setattr(worker, "_round_trip", counting)
    monkeypatch.setattr("fusion_explorer.background.evaluation.CAREFUL_BUDGET_S", 0.01)
    monkeypatch.setattr("fusion_explorer.background.evaluation.Evaluation._time_again", lambda *_: None)
    graph = fk.trace(chain, X)
    plans = [fk.Plan(graph), fk.Plan(graph).fuse("*")] * 5
    reports = [session.wait() for session in [Session(plan) for plan in plans]]
    assert [(len(report.timing.launches), report.check.ok) for report in reports] == [
        (3, True),
        (1, True),
    ] * 5
    assert (max(most), processes) == (1, {shared_worker().pid})


@pytest.mark.timeout(100)
def test_a_click_on_pin_waits_for_no_kernel():
    """While the worker stands still it answers nothing, as during an endless kernel."""
    ui = Explorer(chain, X)
    view = HistoryView(ui.session)
    view.set_open(True)

    def click_pin(step):
        view._board.chosen = [re.findall("data-item='(pin .*?)'", view._board.content[0])[step], object()]
        return ui.session.job

    with shared_worker().standing_still():
        ui.fuse("*")
        overtaken = click_pin(1)
        assert "Timing Step 1 as the baseline" in status(ui)
        ui.undo()
    overtaken.join()
    assert ui.session.history.baseline is None

    click_pin(1).join()
    ui.wait()
    assert (len(ui.baseline.launches), len(ui.plan.groups)) == (1, 3)


@pytest.mark.thorough
def test_a_plan_that_crashes_is_not_pinned(tmp_path):
    ui = calling(POKE, 1 << 60)
    history = edit(ui)
    with pytest.raises(fk.Error, match=r"mine was not pinned\. The worker crashed"):
        ui.pin_baseline("mine")
    assert_nothing_is_lost(ui, history, tmp_path)


@pytest.mark.thorough
def test_processes_fill_one_build_cache_at_once(tmp_path):
    env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path), "POCL_CACHE_DIR": str(tmp_path / "pocl")}

    def build(_):
        return subprocess.run([sys.executable, "-c", BUILDING], env=env, capture_output=True, text=True)

    with ThreadPoolExecutor() as pool:
        done = [*pool.map(build, range(3)), build("from what they left")]
    assert [each.stdout or each.stderr for each in done] == ["True\n"] * 4
