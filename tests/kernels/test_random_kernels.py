import os
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from kernel_legality import has_race, judge, true_assertions
from kernel_statements import Access, GlobalBarrier, Let, Step, View, trace
from random_kernel_runs import outcomes
from running import thorough

OCLGRIND = ["oclgrind", "--data-races", "--uniform-writes"]

# Each seed has its own time limit.
pytestmark = pytest.mark.timeout(0)
needs_oclgrind = pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")

FALSE_ASSERTION = """
import numpy as np, pyopencl as cl, fusion_kernels as fk
queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()))
program = cl.Program(queue.context, '''
kernel void scatter(global const int *order, global int *a) { a[order[get_global_id(0)]] = get_global_id(0); }
kernel void twice(global const int *a, global int *b) { b[get_global_id(0)] = 2 * a[get_global_id(0)]; }
''').build()
backwards = np.arange(64, dtype=np.int32)[::-1].copy()
order, a, b = (cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=backwards) for _ in range(3))
with fk.capture() as recording:
    program.scatter(queue, (64,), (8,), order, a)
    program.twice(queue, (64,), (8,), a, b)
queue.finish()
print("fused from here on", flush=True)
fk.Plan(recording.graph()).assume_independent("scatter_1", "twice_1").fuse("*").compile()()
queue.finish()
"""


def launch(*body, local=(8,), cooperates=False):
    """Statements such as "load a i + 1", over 16 work-items."""
    parts = [part if part == GlobalBarrier() else Access(*part.split(" ", 2)) for part in body]
    pointers = {name: View(name, 0, 32) for name in "abc"} | {"upper": View("b", 1, 31)}
    return Step(
        "kernel", (16,), local, (0,), pointers, [Let("i", "get_global_id(0)"), *parts], {}, cooperates
    )


def traced(*steps):
    return steps, [trace(step, range(15, -1, -1)) for step in steps]


IN_PLACE, PURE = launch("update b i"), launch("load a i", "store b i")


@pytest.mark.parametrize(
    ("first", "second", "rule"),
    [
        (PURE, launch("load a 15 - i", "store c i"), "independent"),
        (IN_PLACE, launch("load b i + 16", "store c i"), "independent"),
        (IN_PLACE, launch("load b i", "store c i"), "work-item"),
        (IN_PLACE, launch("load b i ^ 1", "store c i"), "work-group"),
        (IN_PLACE, launch("load b i + 1", "store c i"), None),
        (IN_PLACE, launch("load upper i", "store c i"), None),
        (PURE, launch("load b i + 1", "store c i"), "recomputed"),
        (PURE, launch("load b i + 1", "store a i"), None),
        (PURE, launch("store a i + 1"), None),
        (PURE, launch("store b i + 1"), None),
        (launch("atomic b i"), launch("load b i + 1", "store c i"), None),
        (launch("store b i", cooperates=True), launch("load b i + 1", "store c i"), None),
        (launch("store b i", cooperates=True), launch("store c i", local=(4,), cooperates=True), None),
    ],
)
def test_the_oracle_applies_the_rules(first, second, rule):
    assert judge(*traced(first, second)) == rule


def test_the_oracle_sees_races_and_false_assertions():
    steps, traces = traced(
        launch("store b i", "load b i ^ 1"),
        launch("store b i", GlobalBarrier(), "load b i ^ 1"),
        launch("store b i", GlobalBarrier(), "load b i + 1"),
        launch("atomic b 0"),
    )
    assert list(map(has_race, steps, traces)) == [True, False, True, False]
    scatter = launch("store b order[i]")
    assert true_assertions(*traced(scatter, launch("load b i"), launch("load b 15 - i"))) == [(0, 2)]


def seeds(default):
    return range(*map(int, os.environ.get("FUSION_EXPLORER_SEEDS", default).split(":")))


@pytest.mark.parametrize("default", ["0:4", *thorough("4:12")])
def test_random_sequences_are_refused_or_equal_to_the_unfused_run(default):
    results = list(outcomes(seeds(default)))
    assert {result["seed"]: result["faults"] for result in results if result["faults"]} == {}
    assert any(result["verdict"] == "fused" for result in results)


@needs_oclgrind
@pytest.mark.parametrize("default", ["40:80", *thorough("0:80")])
def test_most_legal_sequences_fuse_and_all_are_clean_under_oclgrind(default):
    """Oclgrind builds so much faster than PoCL that it can run enough sequences for a rate."""
    results = list(outcomes(seeds(default), OCLGRIND))
    print(Counter((result["rule"], result["verdict"]) for result in results))
    reports = {result["seed"]: [*result["faults"], *filter(None, [result["printed"]])] for result in results}
    assert {seed: report for seed, report in reports.items() if report} == {}
    legal = [result for result in results if result["rule"]]
    missed = {result["seed"]: result["refusals"] for result in legal if result["verdict"] != "fused"}
    assert 0 < len(legal) < len(results)
    assert len(missed) <= 0.1 * len(legal), missed


@needs_oclgrind
def test_oclgrind_reports_the_race_that_a_false_assertion_lets_in():
    run = subprocess.run(
        [*OCLGRIND, sys.executable, "-c", FALSE_ASSERTION],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
        env=os.environ | {"PYOPENCL_NO_CACHE": "1"},
    )
    assert run.returncode == 0, run.stdout
    plain, fused = run.stdout.split("fused from here on")
    assert "data race" not in plain
    assert "data race" in fused
