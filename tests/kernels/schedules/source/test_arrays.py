"""Array nodes as kernels, against the schedules that run them otherwise."""

from dataclasses import replace

import islpy as isl
import numpy as np
import pyopencl as cl
import pytest
from running import assert_same, normal

import fusion_kernels as fk
from fusion_kernels.frontends.opencl import syntax
from fusion_kernels.frontends.opencl.analysis import analyse
from fusion_kernels.frontends.opencl.calls import MemoryArgument
from fusion_kernels.runtime.builds import build_program
from fusion_kernels.runtime.devices import find_device, queue_of
from fusion_kernels.runtime.memory import upload
from fusion_kernels.schedules.source.arrays import array_launch
from fusion_kernels.targets.spelling import Speller
from fusion_kernels.targets.syntax import print_unit

PICKS = np.array([3, -1, 0, 0, 5])


def last_launch(function, *args):
    graph = fk.trace(function, *args)
    return array_launch(graph, graph.kernels, graph.kernels[-1], False)


def run_outputs(graph):
    """Each output by its own kernel, which computes all that leads to it."""
    device = find_device()
    queue, speller = queue_of(device), Speller(device.target)
    launches = [array_launch(graph, graph.kernels, graph.storage[name], False) for name in graph.outputs]
    texts = [
        print_unit((), (), replace(launch.routine.kernel, name=f"output{number}"), speller=speller)
        for number, launch in enumerate(launches)
    ]
    program = build_program(device, [speller.preamble(), *texts])
    known = dict(zip(graph.inputs, graph.examples, strict=True)) | dict(graph.constants)
    results = []
    for number, (name, launch) in enumerate(zip(graph.outputs, launches, strict=True)):
        results.append(np.empty(graph[name].shape, graph[name].dtype))
        given = [
            upload(device, known.get(operand, results[-1]))
            if isinstance(each, MemoryArgument)
            else each.example
            for operand, each in zip(launch.operands, launch.arguments, strict=True)
        ]
        cl.Kernel(program, f"output{number}")(queue, launch.range.size, None, *given)
        cl.enqueue_copy(queue, results[-1], given[-1])
    return results


def maps(x, half, flags, small, s, truth):
    edited = x.copy()
    edited[1::2, ::-3] = x[:3, :3] * s
    return [
        np.exp(x) * s + np.tanh(x[::-1]) / (1 + x**2),
        np.where(flags, abs(x) ** 0.5, x**-1.0) - np.inf * (x > 1),
        x.astype(np.float64) * 0.1 + np.nan * flags,
        (half * s + half.T.reshape(6, 7)) / 3,
        (flags ^ (x < 0)) | truth,
        small * small // -3 + (small >> 1) - np.int8(-128),
        (x * 1e9).astype(np.uint32) % 7,
        edited,
        np.pad(x, ((1, 2), (3, 0)), constant_values=s) + np.pad(x, ((2, 1), (1, 2)), "reflect"),
        np.concatenate([x, np.roll(x, (1, -2), (0, 1)), x[:, :1] + 1], axis=1),
        x[PICKS] * 2,
        np.sqrt(x[2, 3] ** 2),
    ]


def test_the_bits_are_those_of_the_map_schedule():
    x = normal(6, 7)
    args = x, normal(6, 7, dtype=np.float16), x.T.reshape(6, 7) > 0, (x * 50).astype(np.int8), 0.3, np.False_
    graph = fk.trace(maps, *args)
    assert_same(run_outputs(graph), fk.Plan(graph).fuse("*").compile()(*args), tolerance=0)


def test_reductions_are_loops():
    def reductions(x, long):
        return [
            x / x.sum(axis=1, keepdims=True) ** 2,
            x.std(axis=0) + x.min(axis=0),
            np.pad(x, 1).argmax(axis=1),
            (x > 1).any(axis=1),
            x.astype(np.float16).mean(),
            long.sum(axis=1),
        ]

    args = normal(9, 21), np.full((2, 4001), 0.1, np.float32)
    results = run_outputs(fk.trace(reductions, *args))
    assert_same(results, reductions(*args))
    np.testing.assert_allclose(results[-1], 400.1, rtol=5e-7)  # One running sum is wrong by 4e-5.


def test_the_analysis_reads_the_indices_exactly():
    launch = last_launch(lambda x: np.pad(x.T[::-1], ((0, 0), (1, 0))), normal(5, 3))
    analysis = analyse(launch.routine, launch.range, launch.arguments)
    assert analysis.is_exact
    assert launch.operands == ("x", "pad_1")
    read, write = sorted(analysis.accesses, key=lambda access: access.kind)
    positions = np.pad(np.arange(15).reshape(5, 3).T[::-1], ((0, 0), (1, 0)), constant_values=-1).ravel()
    pairs = "; ".join(f"[{item}, 0, 0] -> [{4 * at}]" for item, at in enumerate(positions) if at >= 0)
    assert read.starts.is_equal(isl.Map(f"{{ {pairs} }}"))
    assert write.starts.is_equal(isl.Map("{ [x, 0, 0] -> [4x] : 0 <= x < 18 }"))
    assert "np.pad" in read.site.origin.text


def test_no_syntax_stands_twice():
    launch = last_launch(lambda x: np.pad(x * x, 1).var(axis=1), normal(4, 40))
    nodes = list(syntax.walk(launch.routine.kernel))
    assert len(set(nodes)) == len(nodes)


def test_indices_beyond_two_to_the_31():
    launch = last_launch(lambda x: x + x.T, np.broadcast_to(np.int8(1), (1 << 16, 1 << 16)))
    analysis = analyse(launch.routine, launch.range, launch.arguments)
    assert analysis.is_exact
    assert all(each.starts.range().dim_max_val(0).to_python() == 2**32 - 1 for each in analysis.accesses)


def test_equal_requests_share_a_routine_and_others_load():
    graph = fk.trace(lambda x: (np.exp(x) + 1, np.sin(x), x[:0] * 2), normal(4))
    whole = array_launch(graph, graph.kernels, "add_1", False)
    assert array_launch(graph, ["add_1", "exp_1"], "add_1", False) is whole
    assert array_launch(graph, ["add_1"], "add_1", False).operands == ("exp_1", "add_1")
    assert array_launch(graph, graph.kernels, "multiply_1", False).range.items == 0


@pytest.mark.parametrize(
    ("function", "node", "reason"),
    [
        (lambda x: x[x[0].astype(int)] + 1, "gather_1", "out of range"),
        (lambda x: x[:8, :8].sum(axis=1).max(), "sum_1", "reduced again"),
        (lambda x: x - x.max(axis=1, keepdims=True), "max_1", "would compute max_1 again"),
        (lambda x: x @ x + 1, "matmul_1", "a schedule of its own"),
        (lambda x: x.cumsum(axis=1), "cumsum_1", "a schedule of its own"),
        (lambda x: x.sum() + 1, "sum_1", "long (6,400) and few (1)"),
    ],
)
def test_what_a_work_item_cannot_do_alone_is_refused(function, node, reason):
    with pytest.raises(fk.FusionError) as caught:
        last_launch(function, normal(80, 80))
    (refusal,) = caught.value.refusals
    assert (refusal.rule, refusal.nodes) == ("array", (node,))
    assert reason in refusal.reason
    assert f"Leave {node} out" in refusal.fix
