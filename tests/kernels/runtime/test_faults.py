"""Forks, threads, damaged caches and full disks: a right result or a clear error, and nothing lost."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusion_kernels as fk

OPENING = """
import os, sys, warnings
import numpy as np, pyopencl as cl
import fusion_kernels as fk

def attempt(action):
    try:
        print("right" if np.array_equal(action(), step(x)) else "wrong", flush=True)
    except (fk.Error, RuntimeError) as error:
        print(error, flush=True)

def step(x):
    return 3 * x + 1

x = np.arange(4096, dtype=np.float32)
plan = fk.Plan(fk.trace(step, x), "cpu").fuse("*")
"""
CALLS = """
attempt(lambda: plan.compile()(x))
attempt(lambda: plan.compile()(fk.to_device(x, "cpu")).get())
attempt(lambda: plan.compile(queue=cl.CommandQueue(fk.to_device(x, "cpu").context))(x))
attempt(lambda: __import__("exported").step(x))
"""


def lines(script, **variables):
    done = subprocess.run(
        [sys.executable, "-c", OPENING + script],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_fork_is_refused_and_its_parent_goes_on():
    script = """
program = plan.compile()
warnings.simplefilter("ignore", DeprecationWarning)
if os.fork() == 0:
    for action in (lambda: program(x), plan.compile, program.measure, lambda: fk.to_device(x)):
        attempt(action)
    sys.exit()
os.wait()
attempt(lambda: program(x))
"""
    *child, parent = lines(script)
    assert ['get_context("spawn")' in line for line in child] == [True] * 4
    assert parent == "right"


def test_a_damaged_build_cache_gives_no_wrong_result(tmp_path):
    if "Portable" not in fk.Plan(fk.trace(np.negative, np.ones(1)), "cpu").device.platform:
        pytest.skip("It damages PoCL's files.")
    caches = {"XDG_CACHE_HOME": str(tmp_path), "POCL_CACHE_DIR": str(tmp_path / "pocl")}
    caches["PYTHONPATH"] = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    caches["FUSION_EXPLORER_DEVICE"] = "cpu"
    exporting = f"fk.export(plan, {str(tmp_path / 'exported.py')!r})"
    assert lines(exporting + CALLS, **caches) == ["right"] * 4
    for pattern, message in (("*.so", "delete the driver's cache"), ("*.sqlite", "Delete ~/.cache/pytools")):
        for file in tmp_path.rglob(pattern):
            os.truncate(file, 100)
        script = CALLS if pattern == "*.so" else "attempt(lambda: plan.compile()(x))"
        assert {message in line for line in lines(script, **caches)} == {True}


def test_a_save_that_runs_out_of_space_keeps_the_old_file(tmp_path):
    script = """
import resource
from fusion_explorer.keeping.saving import save_bytes
resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))
attempt(lambda: plan.save(os.environ["KEPT"]))
attempt(lambda: save_bytes(os.environ["KEPT"], bytes(100)))
"""
    (kept := tmp_path / "kept.json").write_text("old")
    assert ["File too large" in line for line in lines(script, KEPT=str(kept))] == [True] * 2
    assert kept.read_text() == "old" and list(tmp_path.iterdir()) == [kept]


@pytest.mark.parametrize("place", [np.asarray, fk.to_device])
def test_threads_share_a_program_and_a_jitted_function(place):
    def function(x, scale):
        return (x * scale)[::-1] + x.sum()

    x = np.arange(512, dtype=np.int32)
    callables = fk.Plan(fk.trace(function, x, 2)).with_options(queues=2).compile(), fk.jit(function)

    def is_right(turn):
        found = callables[turn % 2](place(x + turn), turn)
        return np.array_equal(found if place is np.asarray else found.get(), function(x + turn, turn))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(400)))
