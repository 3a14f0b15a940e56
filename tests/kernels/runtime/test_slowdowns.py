"""The times are given, so that no test depends on a timing. The footprints are those of real kernels."""

from dataclasses import replace

import numpy as np
import pytest
from round_gpu import GPU
from running import normal

import fusion_kernels as fk


def smoothed(x):
    y = np.sin(x) ** 2.5
    return sum(np.roll(y, shift) for shift in range(1, 8))


def taking(measurement, time_s, **changes):
    each_s = time_s / len(measurement.launches)
    launches = tuple(replace(one, median_s=each_s, spread_s=0.0, **changes) for one in measurement.launches)
    return replace(measurement, median_s=time_s, launches=launches)


@pytest.fixture(scope="module")
def apart_and_fused():
    plan = fk.Plan(fk.trace(smoothed, np.abs(normal(4096))))
    return [one.compile().measure(budget_s=0) for one in (plan, plan.fuse("*"))]


def test_recomputed_work_is_named(apart_and_fused):
    apart, fused = apart_and_fused
    (found,) = taking(fused, 3.0).slowdowns(taking(apart, 1.0))
    assert found.causes == ("recomputation",)
    assert "takes 3.0 times as long as its parts" in str(found)


@pytest.mark.parametrize("time_s", [0.5, 1.04])
def test_a_gain_or_noise_needs_no_explanation(apart_and_fused, time_s):
    apart, fused = apart_and_fused
    assert taking(fused, time_s).slowdowns(taking(apart, 1.0)) == ()


@pytest.mark.parametrize(
    ("change", "causes"),
    [
        ({}, ()),
        ({"private_bytes": 600}, ("spills",)),
        ({"local_bytes": 40_000}, ("local memory",)),
        ({"work_items": 256}, ("parallelism",)),
        ({"barriers": 2}, ("barriers",)),
    ],
)
def test_each_cause_needs_its_evidence(apart_and_fused, change, causes):
    apart, fused = apart_and_fused
    usual = replace(
        fused.launches[0].footprint, work_items=1 << 20, private_bytes=0, local_bytes=0, operations=1
    )
    before = taking(apart, 1.0, device=GPU, footprint=usual)
    (found,) = taking(fused, 2.0, device=GPU, footprint=replace(usual, **change)).slowdowns(before)
    assert found.causes == causes
    assert ("Nothing that is counted" in found.reason) == (not causes)


def test_a_launch_reports_its_footprint():
    plan = fk.Plan(fk.trace(lambda x: x.sum(1), normal(64, 4096))).with_options(target="gpu")
    (launch,) = plan.compile().launches
    own = launch.footprint
    assert f"reqd_work_group_size({own.group_size}, 1, 1)" in launch.source
    assert own.work_items % own.group_size == 0 and own.local_bytes > 0 and own.operations >= 64 * 4096
