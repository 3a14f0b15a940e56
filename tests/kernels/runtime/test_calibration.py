"""Predictions for the real device. Times vary with the machine's load, so only their form is tested."""

import math

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_kernels.runtime import builds
from fusion_kernels.runtime.calibration import Bench, rates_of
from fusion_kernels.schedules.machine import Machine
from fusion_kernels.workloads import OPENCL_GALLERY


def assert_sound(rates):
    curves = (*rates.byte_s, *rates.gather_s, *rates.link_byte_s)
    times = [*rates.instruction_s.values(), *rates.latency_s.values(), *(time for _, time in curves)]
    assert all(0 < time < 1e-3 for time in (*times, rates.streamed_byte_s, rates.item_byte_s))
    # A compiler that saw through a benchmark would leave it faster than any instruction.
    assert min(rates.instruction_s.values()) > rates.instruction_s["float32"] / 100
    assert 0 <= rates.overlap <= 1


def test_rates_are_measured_once_for_all_devices_of_one_cpu():
    rates = rates_of(fk.devices()[0])
    assert_sound(rates)
    assert all(rates_of(device) == rates for device in fk.devices() if device.kind == fk.devices()[0].kind)


@pytest.mark.thorough
def test_the_benchmarks_for_a_gpu_run():
    device = fk.devices()[0]
    assert_sound(Bench(Machine(device, "gpu", strict=False), fk.roofs(device)).rates())


def test_a_prediction_builds_nothing_and_has_the_steps_and_the_memory_of_the_run():
    table = np.arange(300.0)

    def f(x, indices, state):
        state += np.sqrt(x) * 1.25
        return (table[indices] * 0.75).sum() + np.exp(x)

    graph = fk.trace(f, np.ones(5000), np.arange(200), np.zeros(5000))
    plan = fk.Plan(graph, "cpu:0").place("exp_1", fk.devices()[1]).with_options(queues=2)
    before = sum(map(len, builds._built.values()))
    prediction = plan.predict(donate="x")
    assert sum(map(len, builds._built.values())) == before
    measurement = plan.compile(donate="x").measure(budget_s=0)

    def steps(timeline):
        return [(s.name, s.nodes, s.device, s.queue, s.source, s.moved_bytes) for s in timeline]

    assert steps(prediction.timeline) == steps(measurement.timeline)
    assert prediction.peak_bytes == measurement.peak_bytes
    assert (prediction.described, prediction.fits) == ((), True)
    for device, live in prediction.memory.items():
        assert 0 < max(nbytes for _, nbytes in live) <= prediction.peak_bytes[device]
        assert live[-1][0] <= prediction.time_s


def test_users_kernels_are_predicted_and_placed():
    graph = OPENCL_GALLERY["conjugate_gradient"].graph("small")
    prediction = fk.Plan(graph).predict()
    assert [span.name for span in prediction.timeline] == list(graph.kernels)
    assert 0 < prediction.time_s < math.inf
    assert (
        fk.auto_plan(graph, devices=fk.devices()[:2]).predict().time_s <= fk.auto_plan(graph).predict().time_s
    )


def test_a_described_device_that_is_not_worth_using_leaves_a_plan_that_runs():
    abacus = fk.Rules.from_yaml("devices: {abacus: {peak: 1 kFLOP/s, bandwidth: 1 kB/s, link: 1 kB/s}}")
    start = fk.Plan(fk.trace(np.exp, np.ones(5000)), abacus.devices["abacus"])
    assert fk.auto_plan(start, devices=["abacus", "cpu"]).compile().verify().ok
    with pytest.raises(fk.DeviceError, match="abacus"):
        fk.roofs(abacus.devices["abacus"])
