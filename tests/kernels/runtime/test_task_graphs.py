"""Programs on several queues and devices."""

import copy
import gc
import random
import re
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from captured_programs import N, buffer, contents, kernels, numbers, users_queue
from random_kernel_runs import Host
from random_kernels import random_sequence
from random_programs import copies, random_network, random_program
from running import assert_matches_numpy, assert_same, leaves
from task_graphs import branching, scattered, some_arrays

import fusion_kernels as fk

SIZE = 20_000
COMPLETE = cl.command_execution_status.COMPLETE


def ints(seed=0):
    return np.random.default_rng(seed).integers(100, size=SIZE, dtype=np.int32)


def fetched(tree):
    return [leaf.get() if isinstance(leaf, cl_array.Array) else leaf for leaf in leaves(tree)]


def fork(x, y, state):
    a, b = (x * 3) * 3, (y * 3) * 3
    state += a
    return a + x, b + y


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 200), marks=pytest.mark.thorough)])
def test_calls_that_follow_each_other_without_a_wait_match_numpy(seeds):
    for seed in seeds:
        (function, args), rng = branching(seed), random.Random(seed)
        plan = scattered(fk.Plan(fk.trace(function, *args)), rng)
        program = plan.compile(donate=["x", "y"] * (seed % 2))
        assert_matches_numpy(program, function, *args)
        homes = [slot.device for slot in program._steps.arguments.values()]
        theirs = copy.deepcopy(args)
        ours = list(map(fk.to_device, args, homes))
        inputs = [(fk.to_device(ints(turn), homes[0]), fk.to_device(args[1], homes[1])) for turn in range(4)]
        results = [program(*own, *ours[2:]) for own in inputs]
        expected = [function(ints(turn), *theirs[1:]) for turn in range(4)]
        assert_same(fetched((results, ours[2])), leaves((expected, theirs[2])))


@pytest.mark.parametrize("make", [random_program, random_network])
@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 60), marks=pytest.mark.thorough)])
def test_random_graphs_on_random_queues_and_devices_match_numpy(make, seeds):
    for seed in seeds:
        (function, args), rng = make(seed), random.Random(seed)
        plan = fk.Plan(fk.trace(function, *args)).with_options(target=rng.choice([None, None, "gpu"]))
        plan = scattered(fk.auto_plan(plan) if seed % 3 < 2 else plan, rng)
        program = plan.compile(donate=some_arrays(plan.graph, rng) * (seed % 2))
        for _ in range(2):
            assert_matches_numpy(program, function, *args, tolerance=1e-4, copies=copies)


def test_all_queues_take_their_turn_among_the_callers_commands():
    queue = users_queue()
    program = (
        fk.Plan(fk.trace(fork, ints(), ints(), ints()), "cpu:0").with_options(queues=4).compile(queue=queue)
    )
    x, y, state, late = (cl_array.to_device(queue, ints(seed)) for seed in range(4))
    gate, seen = cl.UserEvent(queue.context), np.zeros((2, SIZE), np.int32)
    try:
        for array in (x, y):
            cl.enqueue_copy(queue, array.data, late.data, wait_for=[gate])
        results = program(x, y, state)
        reads = [
            cl.enqueue_copy(queue, own, r.data, is_blocking=False)
            for own, r in zip(seen, results, strict=True)
        ]
        time.sleep(0.05)  # Time for a queue that would not wait.
    finally:
        gate.set_status(COMPLETE)
    cl.wait_for_events(reads)
    assert_same((*seen, state.get()), (10 * ints(3), 10 * ints(3), ints(2) + 9 * ints(3)))


def test_one_device_works_while_the_other_has_yet_to_send():
    def function(x, y, state):
        sent = x * 3
        result = sent + y
        state += y
        return result

    queue = users_queue()
    plan = fk.Plan(fk.trace(function, ints(), ints(), ints()), "cpu:1").place("multiply_1", "cpu:0")
    program, x = plan.compile(queue=queue), cl_array.to_device(queue, ints())
    y, state = fk.to_device(ints(1), "cpu:1"), fk.to_device(ints(2), "cpu:1")
    gate, watcher, seen = cl.UserEvent(queue.context), cl.CommandQueue(state.context), ints(2)
    cl.enqueue_barrier(queue, wait_for=[gate])
    with ThreadPoolExecutor(1) as pool:
        try:
            call, deadline = pool.submit(program, x, y, state), time.monotonic() + 60
            while not np.array_equal(seen, ints(1) + ints(2)) and time.monotonic() < deadline:
                cl.enqueue_copy(watcher, seen, state.data)
            assert np.array_equal(seen, ints(1) + ints(2)) and not call.done()
        finally:
            gate.set_status(COMPLETE)
        assert_same(call.result().get(), 3 * ints() + ints(1))


@pytest.mark.parametrize("moved", [(), ("gather_1",), ("gather_2", "add_1")])
def test_a_failed_check_names_the_first_fault_and_changes_nothing(moved):
    def function(x, first, second, state):
        state += x
        return x[first] + x[second]

    good = np.arange(SIZE)
    plan = fk.Plan(fk.trace(function, ints(), good, good.copy(), ints()), "cpu:0").with_options(queues=3)
    program = (plan.place(moved, "cpu:1") if moved else plan).compile()
    for first, second, name in ((good, good + 1, "gather_2"), (good + 1, good + 1, "gather_1")):
        for state in (ints(1), fk.to_device(ints(1), "cpu:0")):
            with pytest.raises(fk.OutOfRangeError, match=name):
                program(ints(), first, second, state)
            assert_same(fetched(state), [ints(1)])
    assert_matches_numpy(program, function, ints(), good, good[::-1], ints(1))


def test_captured_kernels_run_on_several_queues():
    x, a, b, y = (buffer(numbers()) for _ in range(4))
    launch, queue = kernels(), users_queue()
    with fk.capture() as recording:
        launch["scale"](queue, (N,), None, x, a, np.int32(2))
        launch["scale"](queue, (N,), None, x, b, np.int32(0))
        launch["bump"](queue, (N,), None, x)
        launch["pick"](queue, (N,), None, a, b, y)
    program = fk.Plan(recording.graph()).with_options(queues=4).compile()
    for _ in range(20):
        program()
    assert_same((contents(x), contents(y)), (numbers() + 63, np.full(N, 120, np.int32)))
    assert program.verify().ok and {span.queue for span in program.measure(budget_s=0).timeline} == {0, 1}


def test_the_timeline_keeps_the_order_of_queues_and_of_data():
    plan = fk.Plan(fk.trace(fork, ints(), ints(), ints()), "cpu:0").place("multiply_2", "cpu:1")
    program = plan.with_options(queues=2).compile()
    spans = program.measure(budget_s=0).timeline
    launches = {span.name: span for span in spans if span.source is None}
    transfers = {span.name: span for span in spans if span.source}
    assert launches.keys() == {launch.name for launch in program.launches}
    assert {name: (t.source.id, t.device.id, t.queue, t.moved_bytes) for name, t in transfers.items()} == {
        "multiply_1": ("cpu:0", "cpu:1", 2, 4 * SIZE),
        "multiply_2": ("cpu:1", "cpu:0", 3, 4 * SIZE),
    }
    path = [launches["multiply_1"], transfers["multiply_1"], launches["multiply_2"], transfers["multiply_2"]]
    lanes = [[s for s in spans if (s.device, s.queue) == (span.device, span.queue)] for span in spans]
    critical = [span for span in spans if span.is_critical]
    for ordered in ([*path, launches["add_1"]], critical, *lanes):
        assert all(a.start_s < a.end_s <= b.start_s + 1e-6 for a, b in pairwise(ordered))
    assert min(span.start_s for span in spans) == 0
    assert critical[-1].end_s == max(span.end_s for span in spans)


def test_peak_memory_counts_each_buffer_once():
    def function(x, y):
        return (x * 3 * 3 + x) * 3, (y * 3 * 3 + y) * 3

    plan = fk.Plan(fk.trace(function, ints(), ints()), "cpu:0")
    programs = (
        plan.compile(),
        plan.with_options(queues=2).compile(),
        plan.compile(donate=(0, 1)),
        plan.place(["multiply_6"], "cpu:1").compile(),
    )
    peaks = [{k: n / (4 * SIZE) for k, n in p.measure(budget_s=0).peak_bytes.items()} for p in programs]
    assert peaks == [{"cpu:0": 6}, {"cpu:0": 8}, {"cpu:0": 4}, {"cpu:0": 6, "cpu:1": 2}]


def test_constants_are_shared_not_copied_on_a_cpu_and_freed():
    weights = ints(5)
    graph = fk.trace(lambda x: (x + weights) * 3, ints())
    (constant,) = graph.constants.values()
    plan = fk.Plan(graph, "cpu:0")

    def memory(program):
        return next(held for slot, held in program._replay.held if slot.kind == "constant")

    first = memory(plan.compile())
    assert memory(plan.with_options(queues=2).compile()) is first
    assert np.shares_memory(first.get_host_array(constant.shape, constant.dtype), constant)
    own = [fk.Plan(graph, "cpu:0").compile(queue=users_queue()) for _ in range(2)]
    assert memory(own[0]) is memory(own[1]) is not first
    result, constant = plan.compile()(fk.to_device(ints(), "cpu:0")), weakref.ref(constant)
    del graph, plan, first, own
    gc.collect()
    assert constant() is None
    assert_same(result.get(), (ints() + weights) * 3)


def test_scalars_that_repeat_are_computed_once_and_set_when_they_change():
    def function(x, a, b):
        for _ in range(3):
            x = x * (a / 2) * (a / -2) * (b / 2) * (0.0 * a) * (-0.0 * a)
            x = np.copysign(np.float32(1), x) * a
        return x, a / 2, b / 2

    x = np.ones(8, np.float32)
    program = fk.Plan(fk.trace(function, x, 2.0, 3.0)).compile()
    assert len(program._replay.scalars([x, 2.0, 3.0])) < sum(
        n.op == "scalar" for n in program.plan.graph.nodes
    )
    for scalars in ((2.0, 3.0), (2.0, 3.0), (-5.0, 3.0), (2.0, -3.0), (2.0, 3.0)):
        assert_matches_numpy(program, function, x, *scalars)
        program.measure(x, 7.0, 7.0, budget_s=0)


@pytest.mark.thorough
def test_random_sequences_of_users_kernels_on_random_queues_and_devices():
    for seed in range(40):
        host = Host(random_sequence(seed), users_queue())
        host.reset()
        with fk.capture() as recording:
            host.run()
        host.run()
        expected, graph = host.results(), recording.graph(temporaries=host.temporaries)
        program = scattered(fk.Plan(graph), random.Random(seed)).compile()
        host.reset()
        program()
        program()
        assert_same(host.results(), expected)


def test_the_manuals_example_runs():
    page = (Path(__file__).parents[3] / "docs/running.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
