"""Exported modules run in a process in which this package cannot be imported."""

import copy
import pickle
import random
import runpy
import subprocess
import sys

import numpy as np
import pytest
import repeated_steps
from captured_programs import scale_and_shift
from onnx_networks import Net
from random_programs import random_program
from running import assert_same, normal, thorough
from task_graphs import branching, scattered

import fusion_kernels as fk

ALONE = """
import importlib, pickle, sys
sys.modules.update(fusion_kernels=None, fusion_explorer=None)
found = []
for name, args, kwargs in pickle.load(open("calls", "rb")):
    try:
        found.append((importlib.import_module(name).program()(*args, **kwargs), args, kwargs))
    except (ValueError, IndexError, TypeError) as error:
        found.append(error)
pickle.dump(found, open("results", "wb"))
"""


def run_alone(folder, calls):
    (folder / "calls").write_bytes(pickle.dumps(calls))
    done = subprocess.run([sys.executable, "-c", ALONE], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return pickle.loads((folder / "results").read_bytes())


def assert_all_match(folder, cases):
    """Each case is a plan, the function, and arguments."""
    for number, (plan, _, _) in enumerate(cases):
        fk.export(plan, folder / f"m{number}.py")
    # Cases may share arrays, and a call may change its arguments.
    calls = [(f"m{number}", copy.deepcopy(args), {}) for number, (_, _, args) in enumerate(cases)]
    found = run_alone(folder, calls)
    for (_, function, args), ours in zip(cases, found, strict=True):
        assert not isinstance(ours, Exception), ours
        with np.errstate(all="ignore"):
            assert_same(ours[:2], (function(*(theirs := copy.deepcopy(args))), theirs))


@pytest.mark.parametrize("seeds", [range(4), *thorough([*range(4, 60)])])
def test_random_programs(seeds, tmp_path):
    graphs = [(fk.trace(function, *args), function, args) for function, args in map(random_program, seeds)]
    cases = [(fk.auto_plan(graph), *rest) for graph, *rest in graphs if not graph.signature.memory.shared]
    assert cases
    assert_all_match(tmp_path, cases)


@pytest.mark.parametrize("seeds", [range(1), *thorough([*range(1, 12)])])
def test_queues_and_devices(seeds, tmp_path):
    cases = []
    for seed in seeds:
        function, args = branching(seed)
        cases.append((scattered(fk.Plan(fk.trace(function, *args)), random.Random(seed)), function, args))
    assert_all_match(tmp_path, cases)


@pytest.mark.parametrize("chosen", [slice(2), *thorough(slice(2, None))])
def test_loops_take_any_number_of_steps(chosen, tmp_path):
    u, v = normal(12), normal(12, seed=1)
    plans = {f: fk.auto_plan(fk.trace(f, u, v, 3)) for f in list(repeated_steps.CASES)[chosen]}
    assert_all_match(tmp_path, [(plan, f, (u, v, n)) for f, plan in plans.items() for n in (0, 5)])


def test_a_model_captured_kernels_and_bad_calls(tmp_path):
    net = Net()
    graph = fk.from_onnx(net.model(net("Relu", net.layer(net.input(1, 4, 6, 6), 4, 16, 3))), net.inputs)
    assert [path.name for path in fk.export(fk.auto_plan(graph), tmp_path / "net.py")] == [
        "net.py",
        "net.constants.npz",
    ]
    captured = fk.Plan(scale_and_shift()[0]).fuse("*")
    fk.export(captured, tmp_path / "own.py")
    given = zip(captured.graph.inputs, captured.graph.examples, strict=True)
    buffers = {name: copy.deepcopy(value) for name, value in given if name not in captured.temporaries}
    fk.export(fk.Plan(fk.trace(lambda x, i: x[i], normal(4), np.arange(3))), tmp_path / "pick.py")

    model, own, stray, short = run_alone(
        tmp_path,
        [
            ("net", (), net.inputs),
            ("own", (), buffers),
            ("pick", (normal(4), np.array([0, 9, 1])), {}),
            ("pick", (normal(3), np.arange(3)), {}),
        ],
    )
    assert_same(model[0], fk.Plan(graph).compile()(**net.inputs))
    expected = captured.compile().evaluate()
    assert expected
    assert_same([own[2][name] for name in expected], list(expected.values()))
    assert isinstance(stray, IndexError) and isinstance(short, ValueError)


def test_names_stay_text(tmp_path):
    hostile = "a\"\"\"\n'''*/ \\ import os; é"

    def function(np_, queues, table):
        with fk.scope('x"; os.abort() #'):
            return {hostile: np_ + queues * table[hostile]}

    function.__name__ = "class"
    args = normal(3), 2.5, {hostile: normal(3, seed=1)}
    assert_all_match(tmp_path, [(fk.auto_plan(fk.trace(function, *args)), function, args)])


def test_no_other_file_is_overwritten(tmp_path):
    plan = fk.Plan(fk.trace(np.negative, normal(3)))
    (mine := tmp_path / "mine.py").write_text("precious")
    for target in (mine, tmp_path):
        with pytest.raises(fk.PlanError, match=r"not replaced|holds other files"):
            fk.export(plan, target)
    assert mine.read_text() == "precious"
    for target in ("again.py", "again"):
        assert fk.export(plan, tmp_path / target) == fk.export(plan, tmp_path / target)


def exported(function, folder, *args):
    fk.export(fk.auto_plan(fk.trace(function, *args)), folder / "fast.py")
    return runpy.run_path(str(folder / "fast.py"))


@pytest.mark.parametrize(
    ("name", "given"), [("rkStep", "rkStep"), ("größe", "größe"), ("filter", "filter"), ("min", "min_2")]
)
def test_the_function_keeps_its_name_unless_the_module_needs_it(name, given, tmp_path):
    def function(x):
        return -x

    function.__name__ = name
    assert_same(exported(function, tmp_path, x := normal(3))[given](x), -x)


def test_parameters_keep_names_that_the_module_uses_itself(tmp_path):
    def function(self, min, max, _, *kernels, cl=2.0, cl_=3.0, **types):
        return fk.repeat(lambda s: s * cl + cl_, kernels[0], 2), np.clip(self, min, max), _

    counts, x = np.arange(8, dtype=np.int8), normal(3)
    fast = exported(function, tmp_path, counts, 1, 5, x, x + 1)["function"]
    args, kwargs = (counts, 2, 4, x, x + 2), {"cl_": 0.5, "cl": 4.0}
    assert_same(fast(*args, **kwargs), function(*args, **kwargs))


def test_a_scalar_that_tracing_relied_on_is_named(tmp_path):
    def function(x, Limit):
        return x + 1 if Limit * 2 > 3 else x - 1

    with pytest.raises(ValueError, match="A value that depends on Limit is False"):
        exported(function, tmp_path, normal(3), 2.0)["function"](normal(3), 1.0)
