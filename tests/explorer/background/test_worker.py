"""The worker process: it starts from anywhere, is replaced when it fails, and ends with its parent."""

import multiprocessing
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_explorer.background.worker import Worker, shared_worker
from fusion_explorer.state.session import Session

UNGUARDED_SCRIPT = """
import dataclasses, sys
import numpy as np
import fusion_kernels as fk
from fusion_explorer.state.session import Session

@dataclasses.dataclass
class Pair:
    x: np.ndarray
    y: np.ndarray

pair = Pair(np.ones(8, np.float32), np.ones(8, np.float32))
session = Session(fk.Plan(fk.trace(lambda pair: Pair(pair.x + pair.y, -pair.y), pair)))
print(session.wait().check.ok, "panel" in sys.modules, flush=True)
input()
"""


@pytest.fixture
def session():
    opened = Session(fk.Plan(fk.trace(lambda x: np.exp(x) + 1, np.ones(64, np.float32))))
    opened.wait()
    yield opened
    opened.close()


def test_crashed_and_hung_workers_are_replaced(session, monkeypatch):
    worker = shared_worker()
    monkeypatch.setattr(worker, "_kept_warm", False)
    crashed = worker.pid
    os.kill(crashed, signal.SIGKILL)
    session.apply(session.plan.fuse("*"))
    assert session.wait().check.ok
    assert "crashed (Killed) and was restarted" in session.notice
    assert worker.pid != crashed

    hung = worker.pid
    os.kill(hung, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(worker, "timeout_s", 0.5)
        session.remeasure()
        with pytest.raises(fk.Error, match=r"no answer in 0.5 s and was restarted"):
            session.wait()
    assert session.stale
    session.remeasure()
    assert len(session.wait().timing.launches) == 1

    last = worker.pid
    assert last != hung
    session.close()
    for pid in (crashed, hung, last):
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_starts_from_an_unguarded_script_and_dies_with_it(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], text=True, **pipes) as script:
        first_line = script.stdout.readline()
        script.kill()
        # The worker shares the script's standard error, so this returns only once the worker has gone.
        rest, errors = script.communicate(timeout=60)
    assert (first_line, rest) == ("True False\n", ""), errors


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_worker_alone(session):
    worker = shared_worker()
    pid = worker.pid

    def close_and_tidy():
        session.close()
        worker._tidy()

    child = multiprocessing.get_context("fork").Process(target=close_and_tidy, daemon=True)
    child.start()
    child.join(60)
    session.apply(session.plan.fuse("*"))
    assert (session.wait().check.ok, worker.pid, child.exitcode) == (True, pid, 0)


@pytest.mark.parametrize("text", ["2min", "0", "-1", "nan"])
def test_a_timeout_is_a_positive_number(text, monkeypatch):
    monkeypatch.setenv("FUSION_EXPLORER_TIMEOUT_S", text)
    with pytest.raises(fk.Error, match=f"FUSION_EXPLORER_TIMEOUT_S is '{text}'"):
        Worker()
