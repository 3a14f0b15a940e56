"""A change in the machine's speed must not pass for a change in the plan's."""

from dataclasses import replace

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_explorer.charts.live import live_chart
from fusion_explorer.results import Report, drift, rewritten
from fusion_explorer.units import gain
from fusion_explorer.views.headline import _change


@pytest.fixture(scope="module")
def plan():
    return fk.Plan(fk.trace(lambda x: np.tanh(np.sqrt(np.abs(np.exp(x) + 1))), np.ones(64, np.float32)))


def timing(plan, total_s, kernel_s):
    launches = [fk.LaunchTiming(g.nodes[-1], g.nodes, g.device, kernel_s, 0, 1, 1) for g in plan.groups]
    return fk.Measurement(total_s, 0, (total_s,) * 5, 0, tuple(launches), ())


@pytest.mark.parametrize(
    ("total_s", "kernel_s", "ratio", "words"),
    [
        (0.8, 0.22, 1, ["1.25\N{MULTIPLICATION SIGN} faster", "saved"]),
        (1.0, 0.4, 2, ["Unclear", "machine speed moved"]),
        (1.6, 0.4, 2, ["Unclear", "machine speed moved"]),
        (0.5, 0.1, 0.5, ["Unclear", "machine speed moved"]),
        (0.2, 0.1, 0.5, ["5.0\N{MULTIPLICATION SIGN} faster", "machine speed moved"]),
    ],
)
def test_the_unchanged_kernels_tell_of_the_machine(plan, total_s, kernel_s, ratio, words):
    before, after = timing(plan, 1.0, 0.2), timing(plan.fuse("exp_1", "add_1"), total_s, kernel_s)
    assert drift(before, after) == pytest.approx(ratio)
    assert all(each in _change(after, before, True) for each in words)


def test_few_or_short_kernels_tell_nothing(plan):
    assert drift(timing(plan, 1, 0.2), timing(plan.fuse("exp_1", "add_1", "absolute_1"), 1, 0.4)) == 1
    assert drift(timing(plan, 1, 2e-6), timing(plan, 1, 4e-6)) == 1


def test_kernels_with_new_code_tell_nothing(plan):
    built = tuple(plan.compile().launches)
    tuned = tuple(replace(one, source=f"{one.source} ") for one in built)
    assert rewritten(Report(built), Report(built)) == set()
    changed = rewritten(Report(built), Report(tuned))
    before, after = timing(plan, 1.0, 0.2), timing(plan, 0.5, 0.1)
    assert drift(before, after, changed) == 1
    assert "2.0\N{MULTIPLICATION SIGN} faster" in _change(after, before, True, changed)


def test_live_timings_are_compared_only_at_the_same_speed():
    assert "2.0\N{MULTIPLICATION SIGN} faster" in live_chart([[1.0] * 5], 1.0, [2.0] * 5, "red")
    slowed = live_chart([[2.0] * 5], 1.0, [2.0] * 5, "red")
    assert "at first it took 1.00 s" in slowed and "Against the baseline" not in slowed


def test_a_predicted_gain_is_a_share_of_the_prediction(plan):
    prediction = replace(plan.predict(), time_s=2.0)
    assert gain(0.5, prediction).endswith("25% less time")
    assert gain(-1.0, prediction).endswith("50% more time")
