from dataclasses import replace

import numpy as np
import pytest
from round_gpu import GPU, on, predicted

import fusion_kernels as fk
from fusion_kernels.runtime import builds


def distances(x):
    return np.exp(-np.abs(x[:, None] - x)).sum(axis=1)


def test_an_array_beyond_any_device_is_refused_before_anything_is_built():
    plan = fk.Plan(fk.trace(distances, np.ones(1 << 20, np.float32)))
    before = sum(map(len, builds._built.values()))
    with pytest.raises(fk.DeviceError) as refusal:
        plan.compile()
    assert "subtract_1, an array of 4,398,046,511,104 bytes (4.4 TB), is too large" in str(refusal.value)
    assert f"{plan.device.max_allocation_bytes:,}" in str(refusal.value)
    assert "Fuse it" in str(refusal.value)
    assert sum(map(len, builds._built.values())) == before


def test_arrays_that_fit_one_by_one_are_refused_together():
    device = fk.Plan(fk.trace(np.negative, np.ones(1))).device
    side = int((device.max_allocation_bytes / 8) ** 0.5)
    count = device.memory_bytes // (4 * side * side) + 1
    graph = fk.trace(lambda x: [x[:, None] * x[::-1] ** k for k in range(count)], np.ones(side, np.float32))
    with pytest.raises(
        fk.DeviceError, match=f"needs .* which has {device.memory_bytes:,} bytes.* of results"
    ):
        fk.Plan(graph).compile()


def test_the_limit_is_exact_and_the_advice_works():
    plan = fk.Plan(fk.trace(distances, np.ones(1000, np.float32)))
    peak = predicted(on(plan)).peak_bytes[GPU.id]
    assert predicted(on(plan, replace(GPU, memory_bytes=peak))).fits
    tight = on(plan, replace(GPU, memory_bytes=peak - 1))
    (reason,) = predicted(tight).shortages
    assert f"needs {peak:,} bytes" in reason
    assert "8 MB of temporaries" in reason
    assert "fk.auto_plan" in reason
    assert "does not fit" in repr(predicted(tight))
    assert predicted(fk.auto_plan(tight)).fits


def test_sub_devices_share_the_memory_of_their_parent():
    plan = fk.Plan(fk.trace(lambda x, y: (x + 1, y + 1), np.ones(100), np.ones(100)))
    halves = [replace(GPU, id=f"gpu:7.{n}", parent="gpu:7", memory_bytes=2000) for n in (0, 1)]

    def split(devices):
        groups = [replace(group, device=own) for group, own in zip(plan.groups, devices, strict=True)]
        return predicted(plan._with_groups(groups))

    assert "which share 2,000 bytes" in split(halves).shortages[0]
    assert split([replace(half, parent=None) for half in halves]).fits
