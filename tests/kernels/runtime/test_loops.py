import pickle
import random

import numpy as np
import pytest
from repeated_steps import CASES, diffusion, indexed, leapfrog, leaves, random_loops, unused
from running import normal

import fusion_kernels as fk
from fusion_kernels.planning.steps import Steps
from fusion_kernels.planning.tasks import Tasks

U, V = normal(8), normal(16)[8:]


def everything(u, v, n):
    return [function(u, v, n) for function in CASES]


def assert_like_python(program, function, counts, u=U, v=V):
    for n in counts:
        ours, theirs = v.copy(), v.copy()
        results = leaves((program(u.copy(), ours, n), ours)), leaves((function(u, theirs, n), theirs))
        for result, expected in zip(*results, strict=True):
            np.testing.assert_allclose(result, expected, 1e-5 * (u.dtype.kind == "f"), 1e-5)


def scattered(plan, rng):
    for group in plan.groups:
        plan = plan.place(group.nodes, rng.choice(fk.devices()))
    return plan.with_options(queues=rng.randint(1, 3))


def test_one_program_runs_any_number_of_steps():
    program = fk.auto_plan(fk.trace(everything, U, V, 3)).with_options(queues=2).compile()
    assert_like_python(program, everything, (3, 0, 1, 4, 7))
    assert program.verify().ok


def test_steps_run_across_devices():
    plan = fk.Plan(fk.trace(leapfrog, U, V, 3), "cpu:0").place("*roll_1", "cpu:1").place("initial_2", "cpu:1")
    program = pickle.loads(pickle.dumps(plan.with_options(queues=2).compile()))
    assert_like_python(program, leapfrog, (3, 0, 4))


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.thorough) for n in range(1, 60))])
def test_random_loops_on_random_queues_and_devices(seed):
    u, v = np.arange(16, dtype=np.int32).reshape(2, 8) ** 2
    function, rng = random_loops(seed), random.Random(seed)
    plan = fk.Plan(fk.trace(function, u, v, 1))
    plan = fk.auto_plan(plan) if seed % 3 != 1 else plan
    plan = scattered(plan, rng) if seed % 2 == 0 else plan.with_options(queues=rng.randint(1, 3))
    assert_like_python(plan.compile(donate=("u",) if seed % 5 < 2 else ()), function, (3, 0, 2, 1), u, v)


@pytest.mark.parametrize(("function", "rotations"), [(unused, []), (diffusion, [2]), (leapfrog, [2])])
def test_the_state_is_never_copied(function, rotations):
    """It is updated in place, or else its buffers take turns."""
    tasks = Tasks(Steps(fk.auto_plan(fk.trace(function, U, V, 3))))
    (loop,) = tasks.outline.loops()
    assert [len(slots) for slots in loop.rotations] == rotations
    assert {task.job.kind for task in tasks.tasks} == {"launch"}


def test_a_wrong_index_in_any_step_is_reported_after_the_loop():
    plan = fk.auto_plan(fk.trace(indexed, U, V, 3))
    assert [task.job.stage for task in Tasks(Steps(plan)).tasks if task.job.kind == "check"] == [2]
    program = plan.compile()
    with pytest.raises(fk.OutOfRangeError, match="repeat/step/gather_1"):
        program(U, V, 9)
    with pytest.raises(fk.ArgumentError, match="from 0 up"):
        program(U, V, -1)
    assert_like_python(program, indexed, (8,))


def test_measurements_count_all_steps():
    program = fk.auto_plan(fk.trace(leapfrog, U, V, 3)).compile()
    none, many = (program.measure(U, V, n, budget_s=0) for n in (0, 50))
    (step,) = (launch for launch in many.launches if launch.count == 50)
    assert (many.flops - none.flops, many.moved_bytes - none.moved_bytes) == (400, 50 * step.moved_bytes)
    assert len(many.timeline) == len(none.timeline) + 1 == len(program.launches)


def test_device_arrays_stay_on_the_device():
    a, b = fk.repeat(lambda s: (s[1], np.roll(s[1], 1) - s[0]), (fk.to_device(U), fk.to_device(V)), 5)
    np.testing.assert_array_equal([a.get(), b.get()], leapfrog(U, V, 5))


def test_a_step_launches_a_users_kernel():
    push = fk.kernel(
        """kernel void push(global float *x, global const float *force, global const int *at, float t)
        { int i = get_global_id(0); x[i] += t * force[at[i]]; }"""
    )

    def function(u, v, n):
        places = np.arange(8, dtype=np.int32)

        def step(state):
            x, force, i = state
            push((8,), None, x, force, places[(places + i)[::-1] % 8], 0.5 * i)
            return x, force, i + 1

        return fk.repeat(step, (u, v[::-1], 0), n)[0]

    program = fk.Plan(fk.trace(function, U, V, 3)).compile()
    expected = U + sum(0.5 * i * V[::-1][(np.arange(8) + i)[::-1] % 8] for i in range(5))
    np.testing.assert_allclose(program(U, V, 5), expected, 1e-5)
    assert program.verify().ok


def test_the_host_stays_a_bounded_way_ahead_of_many_steps():
    function = fk.jit(lambda x, n: fk.repeat(lambda y: np.roll(y, 1) + 1, x, n))
    np.testing.assert_array_equal(function(np.arange(8), 5003), np.roll(np.arange(8), 5003) + 5003)


def test_a_users_kernel_updates_the_state_in_place():
    bump = fk.kernel("kernel void bump(global float *x) { x[get_global_id(0)] += 1; }")
    graph = fk.trace(lambda u: fk.repeat(lambda x: (bump((8,), None, x), x)[1], u, 3) - u, U)
    assert [name for name in graph.kernels if name in graph.loop_of] == ["repeat/bump_1"]
    np.testing.assert_allclose(fk.Plan(graph).compile()(U), 3, 1e-6)


def test_predictions_and_placement_count_all_steps():
    rules = fk.Rules.from_yaml(
        """devices:
          near: {peak: 1 GFLOP/s, bandwidth: 1 GB/s, link: 1 TB/s}
          far: {peak: 1 TFLOP/s, bandwidth: 1 TB/s, link: 10 MB/s}"""
    )
    near, far = rules.devices.values()
    u = normal(10_000)

    def plan(n):
        return fk.Plan(fk.trace(lambda x: fk.repeat(lambda y: np.roll(y, 1) + 1, -x, n), u), near)

    none, one, many = (plan(n).predict() for n in (0, 1, 101))
    assert many.time_s - one.time_s == pytest.approx(100 * (one.time_s - none.time_s))
    assert one.time_s > none.time_s and many.peak_bytes == one.peak_bytes
    assert max(span.end_s for span in many.timeline) == pytest.approx(many.time_s)
    for n, device in ((1, near), (1000, far)):  # Only many steps pay for the slow link.
        placed = fk.auto_plan(plan(n).place("negative_1", near), devices=[near, far])
        assert {group.device for group in placed.groups if group.nodes[0] in placed.graph.loop_of} == {device}
