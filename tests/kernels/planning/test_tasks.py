"""Task graphs, judged without building or running anything."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
from captured_programs import SOURCE, N, numbers
from random_programs import random_network, random_program
from running import normal
from task_graphs import branching, faults, scattered, some_arrays

import fusion_kernels as fk
from fusion_kernels.planning.donation import donated_inputs
from fusion_kernels.planning.steps import Steps
from fusion_kernels.planning.tasks import Tasks


def tasks_of(plan, donate=()):
    return Tasks(Steps(plan, donated_inputs(plan.graph, donate)))


def temporary_bytes(tasks):
    return sum(one.nbytes for one in tasks.allocations if one.kind == "temporary")


def branches(x):
    ends = [np.exp(np.sin(x * k) + 1).sum() for k in (2, 3, 4, 5)]
    return ends[0] + ends[1] + ends[2] + ends[3]


@pytest.mark.parametrize("make", [branching, random_program, random_network])
@pytest.mark.parametrize("seeds", [range(5), pytest.param(range(5, 150), marks=pytest.mark.thorough)])
def test_every_conflict_is_ordered_by_just_the_events_that_it_needs(make, seeds):
    for seed in seeds:
        (function, args), rng = make(seed), random.Random(seed)
        plan = fk.Plan(fk.trace(function, *args))
        plan = scattered(fk.auto_plan(plan) if rng.random() < 0.3 else plan, rng)
        assert list(faults(tasks_of(plan, some_arrays(plan.graph, rng) * (seed % 2)))) == [], seed


def test_the_judge_misses_no_dropped_wait_and_no_shared_buffer():
    function, args = branching(1)
    planned = tasks_of(fk.Plan(fk.trace(function, *args)).with_options(queues=4))
    right, temporaries = planned.tasks, [one for one in planned.allocations if one.kind == "temporary"]
    waiting = [place for place, task in enumerate(right) if task.waits][:4]
    assert len(waiting) == 4
    for place in waiting:
        planned.tasks = (
            *right[:place],
            replace(right[place], waits=right[place].waits[1:]),
            *right[place + 1 :],
        )
        assert any("does not follow" in fault for fault in faults(planned))
    planned.tasks = right
    temporaries[1].slots.append(temporaries[2].slots.pop(0))
    assert any("while that is live" in fault for fault in faults(planned))


def test_branches_get_a_queue_each_and_that_costs_memory():
    x = normal(100_000)
    plan = fk.Plan(fk.trace(branches, x))
    one, four = tasks_of(plan), tasks_of(plan.with_options(queues=8))
    assert [task.turn for task in one.tasks] == list(range(len(one.tasks)))
    assert not any(task.waits or task.queue for task in one.tasks)
    queues = {task.job.step.group.nodes[0]: task.queue for task in four.tasks}
    for k in range(1, 5):
        assert (
            queues[f"multiply_{k}"] == queues[f"sin_{k}"] == queues[f"exp_{k}"] == queues[f"sum_{k}"] == k - 1
        )
    assert sum(len(task.waits) for task in four.tasks) == 3
    assert (temporary_bytes(one) // x.nbytes, temporary_bytes(four) // x.nbytes) == (2, 8)


def test_the_longest_branch_starts_first():
    def function(small, large):
        return small + 1, small + 2, small + 3, np.sin(np.sin(large))

    tasks = tasks_of(fk.Plan(fk.trace(function, normal(10), normal(1_000_000))).with_options(queues=2)).tasks
    assert [task.job.name for task in tasks if task.queue == 0] == ["sin_1", "sin_2"]


def test_a_device_does_not_idle_behind_a_transfer():
    graph = fk.trace(lambda x, y: (np.sin(x) + 1, np.exp(y)), normal(100_000), normal(100_000))
    tasks = tasks_of(fk.Plan(graph, "cpu:0").place("sin_1", "cpu:1")).tasks
    assert [task.job.name for task in tasks if task.lanes == ((fk.devices()[0], 0),)] == ["exp_1", "add_1"]


def test_smaller_values_reuse_larger_buffers():
    def function(x):
        for _ in range(6):
            x = x[::2] + x[1::2]
        return x

    assert temporary_bytes(tasks_of(fk.Plan(fk.trace(function, normal(1024))))) == 4 * (512 + 256)


def test_a_users_kernel_gets_a_buffer_of_just_its_size_and_waits_for_checks():
    scale = fk.kernel(SOURCE, "scale")

    def function(x, index):
        picked, tmp = ((x + 1) * 2)[index] + 1, np.empty(N, np.int32)
        scale((N,), None, picked, tmp, 2)
        return tmp + 1

    planned = tasks_of(fk.Plan(fk.trace(function, numbers(4 * N), numbers())).with_options(queues=2))
    (launch,) = (task for task in planned.tasks if task.job.name == "scale_1")
    assert [planned.tasks[place].job.kind for place in launch.needs] == ["check"]
    assert {one.nbytes for one in planned.allocations if set(one.slots) & set(launch.job.slots)} == {4 * N}
    assert list(faults(planned)) == []


def test_checks_share_one_read_and_constant_indices_need_none():
    x, index = normal(50), np.arange(50)[::-1]
    for function, args, reads in (
        (lambda x, i: x[i][i][i], (x, index), 1),
        (lambda x: x[index][index], (x,), 0),
    ):
        tasks = tasks_of(fk.Plan(fk.trace(function, *args))).tasks
        assert sum(task.job.kind == "check" for task in tasks) == reads
        assert not any(task.needs for task in tasks)


def test_the_number_of_queues_is_checked_and_saved():
    plan = fk.Plan(fk.trace(branches, normal(10)))
    for wrong in (0, -1, 33, 2.0, "4", True, None):
        with pytest.raises(fk.PlanError, match="from 1 to 32"):
            plan.with_options(queues=wrong)
    four = plan.with_options(queues=np.int64(4))
    assert json.loads(four.to_json())["options"]["queues"] == 4 and "queues" not in plan.to_json()
    assert fk.Plan.from_json(four.to_json(), plan.graph) == four != plan
