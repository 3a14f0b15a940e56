"""Predictions from given rates, against what can be worked out by hand. Nothing here is built or timed."""

import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from round_gpu import BANDWIDTH, FLOPS, GPU, LINK, RATES, on, predicted

import fusion_kernels as fk
from fusion_kernels.planning.prediction.instructions import work_of
from fusion_kernels.planning.steps import Steps
from fusion_kernels.schedules import ir

DESCRIBED = fk.Rules.from_yaml("""
devices:
  near: {peak: 1 TFLOP/s, bandwidth: 100 GB/s, link: 10 GB/s, latency: 20 us, launch: 5 us}
  far: {peak: {float16: 8 TFLOP/s, float32: 2 TFLOP/s}, bandwidth: 1 TB/s, link: 1 GB/s, latency: 30 us}
""").devices
NEAR, FAR = DESCRIBED.values()


def column(n, dtype=np.float32):
    return np.ones((n, 1), dtype)


def outer(x):
    """A large array from a small argument."""
    return x + x.T


def duration(span):
    return span.end_s - span.start_s


def test_a_described_device_has_a_roofline_and_says_so():
    square = np.ones((512, 512), np.float32)
    prediction = fk.Plan(fk.trace(lambda a, b: a @ b + 1, square, square.copy()), NEAR).predict()
    product, total = prediction.timeline
    assert duration(product) == pytest.approx(5e-6 + 2 * 512**3 / 1e12)
    assert duration(total) == pytest.approx(5e-6 + 2 * square.nbytes / 100e9)
    assert prediction.time_s == total.end_s
    assert (total.name, total.moved_bytes, total.is_critical) == ("add_1", 2 * square.nbytes, True)
    assert prediction.described == ("near",)
    assert repr(prediction) == "<Prediction, not measured: 299 µs; 4.19 MB on near; described: near>"
    assert pickle.loads(pickle.dumps(prediction)) == prediction


def test_a_product_goes_at_the_peak_of_its_operands():
    square = np.ones((1024, 1024), np.float16)
    prediction = fk.Plan(fk.trace(lambda a: a @ a, square), FAR).predict()
    assert prediction.time_s == pytest.approx(5e-6 + 2 * 1024**3 / 8e12)


def test_a_transfer_crosses_both_links_and_lies_on_the_critical_path():
    plan = fk.Plan(fk.trace(lambda x: np.exp(outer(x)), column(1000)), NEAR).place("exp_1", FAR)
    first, transfer, last = plan.predict().timeline
    assert (transfer.source, transfer.device, transfer.moved_bytes) == (NEAR, FAR, 4_000_000)
    assert duration(transfer) == pytest.approx(20e-6 + 4e6 / 10e9 + 30e-6 + 4e6 / 1e9)
    assert (first.end_s, transfer.end_s) == (transfer.start_s, last.start_s)
    assert transfer.is_critical
    assert plan.predict().described == ("near", "far")


def test_arguments_and_results_cross_the_link_only_if_asked():
    def step(state, x):
        state += x
        return state.sum()

    plan = on(fk.Plan(fk.trace(step, column(1 << 20), column(1 << 20))))
    resident, called = predicted(plan), predicted(plan, from_host=True)
    assert called.time_s - resident.time_s == pytest.approx(4 * 10e-6 + (3 * (4 << 20) + 4) / LINK)
    names = [span.name for span in called.timeline if span.source]
    assert names == ["state from the host", "x from the host", "sum_1 to the host", "state to the host"]
    assert all(a.end_s <= b.start_s for a, b in pairwise(called.timeline))


def test_a_gpu_is_bound_by_its_host_its_memory_or_its_arithmetic():
    def chain(x):
        for _ in range(50):
            x = x + 1
        return x

    assert predicted(on(fk.Plan(fk.trace(chain, column(100))))).time_s == pytest.approx(50 * 6e-6)
    stream = predicted(on(fk.Plan(fk.trace(outer, column(1 << 14)))))
    assert stream.time_s == pytest.approx((4 << 28) / BANDWIDTH, rel=0.02)
    product = predicted(on(fk.Plan(fk.trace(lambda x: outer(x) @ outer(x), column(4096))))).timeline[-1]
    assert 1 <= duration(product) / (2 * 4096**3 / FLOPS) < 1.5


def test_data_that_fits_the_cache_comes_faster():
    def per_byte(n):
        last = predicted(on(fk.Plan(fk.trace(lambda x: -outer(x), column(n)))), enqueue_s=0).timeline[-1]
        return (duration(last) - RATES.launch_s) / last.moved_bytes

    assert per_byte(1536) == pytest.approx(0.5 / BANDWIDTH)
    assert per_byte(8192) == pytest.approx(1 / BANDWIDTH)


def test_queues_help_kernels_that_leave_the_device_idle_and_cost_memory():
    def gain(f, n):
        def branches(x):
            return [f(outer(x) + k).sum(axis=1) for k in range(8)]

        plan = on(fk.Plan(fk.trace(branches, column(n))))
        one, eight = (predicted(plan.with_options(queues=count), enqueue_s=0) for count in (1, 8))
        assert eight.peak_bytes[GPU.id] > 2 * one.peak_bytes[GPU.id]
        assert {span.queue for span in eight.timeline} == set(range(8))
        return one.time_s / eight.time_s

    assert gain(np.exp, 32) > 3
    assert 0.95 < gain(np.exp, 8192) < 1.1


def test_fusion_that_recomputes_is_seen_to_cost():
    graph = fk.trace(lambda x: np.exp(np.sin(np.tanh(x))).T + column(2048), column(2048, np.float64))
    apart, fused = on(fk.Plan(graph)), on(fk.Plan(graph).fuse("*"))
    assert duration(predicted(fused).timeline[0]) > 1.2 * duration(predicted(apart).timeline[-1])


def test_more_kernels_than_the_driver_keeps_cost_a_reload_each():
    def cost(numbers):
        plan = on(fk.Plan(fk.trace(lambda *xs: [x + n for x, n in zip(xs, numbers, strict=True)], *arrays)))
        return int(predicted(plan, resident_kernels=3, reload_s=1.0).time_s)

    arrays = [column(64) for _ in range(6)]
    assert (cost([1, 2, 3, 1, 2, 3]), cost([1, 2, 3, 4, 5, 6]), cost([1, 1, 1, 2, 3, 4])) == (0, 6, 4)


@pytest.mark.parametrize("target", ["cpu", "nvidia"])
@pytest.mark.parametrize(
    ("f", "passes"),
    [
        (lambda x: np.pad(x, 3, "edge"), 1),
        (lambda x: x.T + 1, 1),
        (lambda x: x - x.sum(axis=0), 2),
        (lambda x: np.cumsum(x, axis=1), 1),
    ],
)
def test_the_walk_through_a_kernel_finds_what_it_loads_and_stores(f, passes, target):
    x = np.ones((1000, 750), np.float32)
    device = fk.devices()[0] if target == "cpu" else GPU
    device = replace(device, compute_units=4) if target == "cpu" else device
    (run,) = Steps(on(fk.Plan(fk.trace(f, x)).fuse("*"), device)).steps
    works = [work_of(kernel, device, RATES) for kernel in run.schedule.kernels]
    read = sum(n for work in works for buffer, n in work.read.items() if buffer.role == "node")
    written = sum(n for work in works for buffer, n in work.written.items() if buffer.role == "node")
    assert written == pytest.approx(f(x).nbytes, rel=0.1)
    assert 0.9 * x.nbytes <= read <= 1.3 * passes * x.nbytes


def test_gathered_rows_are_streams_and_gathered_elements_are_not():
    def gathers(table, indices):
        (run,) = Steps(on(fk.Plan(fk.trace(lambda t, i: t[i], table, indices)))).steps
        gathered = work_of(run.schedule.kernels[0], GPU, RATES).gathered
        return gathered[ir.Buffer("t", table.dtype, table.shape)]

    table = np.ones((1024, 1024), np.float32)
    assert gathers(table.ravel(), np.zeros(1 << 18, np.int32)) == pytest.approx(1 << 18, rel=0.05)
    assert gathers(table, np.zeros(256, np.int32)) < 1 << 10


def test_memory_rises_and_falls_with_the_values_that_are_live():
    prediction = fk.Plan(fk.trace(lambda x: np.exp(outer(x)).sum(axis=0), column(100)), NEAR).predict()
    add, exp, total = prediction.timeline
    assert prediction.memory["near"] == (
        (0.0, 400 + 40_000),
        (add.end_s, 400 + 80_000),
        (exp.end_s, 400 + 40_000 + 400),
        (total.end_s, 400 + 400),
    )
    assert prediction.peak_bytes == {"near": 80_800}
    assert prediction.fits


def test_donation_saves_a_buffer():
    plan = fk.Plan(fk.trace(lambda x: x + 1, column(100)), NEAR)
    assert (plan.predict().peak_bytes, plan.predict(donate="x").peak_bytes) == ({"near": 800}, {"near": 400})


@pytest.mark.parametrize("f", [lambda x, s: s + 1, lambda x, s: x[:0] + 1, lambda x, s: x])
def test_plans_with_nothing_to_do(f):
    graph = fk.trace(f, column(4), 1.5)
    for plan in (fk.Plan(graph, NEAR), fk.auto_plan(graph, devices=[NEAR, FAR])):
        assert plan.predict(from_host=True).time_s < 1e-4
