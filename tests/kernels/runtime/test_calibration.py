"""Predictions for the real device. Times vary with the machine's load, so only their form is tested."""

import math
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from round_gpu import GPU, RATES

import fusion_kernels as fk
from fusion_kernels.planning.prediction import rate_files
from fusion_kernels.runtime import builds, calibration
from fusion_kernels.runtime.calibration import rates_of
from fusion_kernels.runtime.microbenchmarks import Bench
from fusion_kernels.schedules.machine import Machine
from fusion_kernels.workloads import OPENCL_GALLERY


def assert_sound(rates):
    curves = (*rates.byte_s, *rates.gather_s, *rates.link_byte_s)
    times = [*rates.instruction_s.values(), *rates.latency_s.values(), *(time for _, time in curves)]
    assert all(0 < time < 1e-3 for time in (*times, rates.streamed_byte_s, rates.item_byte_s))
    # A compiler that saw through a benchmark would leave it faster than any instruction.
    assert min(rates.instruction_s.values()) > rates.instruction_s["float32"] / 100
    assert 0 <= rates.overlap <= 1


@pytest.fixture
def uncalibrated(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSION_EXPLORER_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("FUSION_EXPLORER_RATES")
    monkeypatch.setattr(calibration, "_measured", {})
    return tmp_path


@pytest.mark.filterwarnings("ignore:.* was busy")
def test_one_calibration_serves_all_devices_of_a_cpu_and_can_be_saved(uncalibrated, monkeypatch):
    path, cpus = uncalibrated / "rates.json", [device for device in fk.devices() if device.kind == "cpu"]
    rate_files.save(path, {"gpu:7": RATES})
    fk.calibrate("cpu", save=path)
    rates = rates_of(cpus[0])
    assert_sound(rates)
    assert all(rates_of(device) is rates for device in cpus)
    plan = fk.Plan(fk.trace(np.exp, np.ones(5000)), "cpu")
    measured = plan.predict()
    monkeypatch.setenv("FUSION_EXPLORER_RATES", str(path))
    assert rates_of(cpus[0]) is not rates
    assert plan.predict() == measured
    assert vars(rates_of(GPU)) == vars(RATES)


@pytest.mark.parametrize("was_busy", [False, True])
def test_rates_from_a_busy_device_are_marked_and_kept_from_other_processes(
    uncalibrated, monkeypatch, was_busy
):
    made = []
    monkeypatch.setattr(Bench, "__init__", lambda self, machine: made.append(machine))
    monkeypatch.setattr(Bench, "rates", lambda self: replace(RATES, was_busy=was_busy))
    plan = fk.Plan(fk.trace(np.exp, np.ones(5000)), "cpu")
    assert plan.predict().calibrated_under_load == ("cpu:0",) * was_busy
    assert ("under load" in repr(plan.predict())) == was_busy
    assert len(made) == 1
    calibration._measured.clear()
    plan.predict()
    assert len(made) == 1 + was_busy
    with pytest.warns(RuntimeWarning, match="was busy") if was_busy else nullcontext():
        fk.calibrate("cpu")
    assert len(made) == 2 + was_busy


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rates 1", "rates 2", "not a file of rates"),
        ("{", "[" * 100_000, "not a file of rates"),
        ('"units": 2', '"units": 0', "'units' of 'cpu' is missing or wrong"),
        ('"wait_s": 2e-05', '"wait_s": NaN', "'wait_s' of"),
        ('"wait_s"', '"wait"', "'wait_s' of"),
        ('"lane"', '"line"', "'instruction_s' of"),
        ('"gather_s": [', '"gather_s": [[], ', "'gather_s' of"),
    ],
    ids=range(7),
)
def test_a_damaged_file_of_rates_is_refused_and_left_alone(tmp_path, monkeypatch, old, new, message):
    text = Path(os.environ["FUSION_EXPLORER_RATES"]).read_text().replace(old, new, 1)
    (path := tmp_path / "rates.json").write_text(text, "utf-16")
    monkeypatch.setenv("FUSION_EXPLORER_RATES", str(path))
    with pytest.raises(fk.DeviceError, match=f"FUSION_EXPLORER_RATES is set.*{message}"):
        fk.Plan(fk.trace(np.exp, np.ones(5))).predict()
    with pytest.raises(fk.DeviceError, match=message):
        fk.calibrate(save=path)
    assert path.read_text("utf-16") == text


@pytest.mark.thorough
def test_the_benchmarks_for_a_gpu_run():
    device = fk.devices()[0]
    assert_sound(Bench(Machine(device, "gpu", strict=False)).rates())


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


@pytest.mark.parametrize(
    ("measure", "kernel"),
    [("roofs", "peak_float32"), pytest.param("calibrate", "time_float32", marks=pytest.mark.thorough)],
)
def test_peaks_are_measured_with_whole_avx512_registers(measure, kernel, tmp_path):
    device = fk.devices()[0]
    if "Portable" not in device.platform or device.vector_bytes != 64 or not shutil.which("objdump"):
        pytest.skip("needs PoCL, AVX-512 and objdump")
    folders = dict.fromkeys(("POCL_CACHE_DIR", "FUSION_EXPLORER_CACHE"), str(tmp_path))
    script = f"import fusion_kernels as fk; fk.{measure}({device.id!r})"
    subprocess.run([sys.executable, "-c", script], env=os.environ | folders, check=True)
    code = subprocess.check_output(["objdump", "-d", next(tmp_path.rglob(f"{kernel}.so"))], text=True)
    products = [line for line in code.splitlines() if "vfmadd" in line]
    assert products and all("zmm" in line for line in products)
