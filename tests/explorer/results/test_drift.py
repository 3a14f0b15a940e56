"""A change in the machine's speed must not pass for a change in the plan's."""

from dataclasses import replace

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_explorer.charts.live import live_chart
from fusion_explorer.results.records import drift, record_of
from fusion_explorer.results.report import Report
from fusion_explorer.state.comparing import Difference
from fusion_explorer.units import gain
from fusion_explorer.views.headline import _change


@pytest.fixture(scope="module")
def plan():
    return fk.Plan(fk.trace(lambda x: np.tanh(np.sqrt(np.abs(np.exp(x) + 1))), np.ones(64, np.float32)))


def timed(plan, total_s, kernel_s, comment=""):
    built = tuple(replace(one, source=one.source + comment) for one in plan.compile().launches)
    launches = [fk.LaunchTiming(one.name, one.nodes, one.device, kernel_s, 0, 1, 1) for one in built]
    timing = fk.Measurement(total_s, 0, (total_s,) * 5, 0, tuple(launches), ())
    return timing, record_of(plan, Report(built, timing), "now")


@pytest.mark.parametrize(
    ("total_s", "kernel_s", "ratio", "words"),
    [
        (0.8, 0.22, 1, "1.25\N{MULTIPLICATION SIGN} faster"),
        (1.0, 0.4, 2, "Unclear"),
        (1.6, 0.4, 2, "Unclear"),
        (0.5, 0.1, 0.5, "Unclear"),
        (0.2, 0.1, 0.5, "2.5\N{MULTIPLICATION SIGN} faster"),
        (0.2, 0.4, 2, "5.0\N{MULTIPLICATION SIGN} faster"),
        (6.0, 0.4, 2, "3.0\N{MULTIPLICATION SIGN} slower"),
    ],
)
def test_the_unchanged_kernels_tell_of_the_machine(plan, total_s, kernel_s, ratio, words):
    baseline, before = timed(plan, 1.0, 0.2)
    timing, after = timed(plan.fuse("exp_1", "add_1"), total_s, kernel_s)
    assert drift(before, after) == pytest.approx(ratio)
    assert Difference(("", ""), before, after).summary == words
    headline = _change(timing, baseline, True, drift(before, after))
    assert words in headline and ("machine speed moved" in headline) == (ratio != 1)


def test_few_or_short_kernels_tell_nothing(plan):
    fused = plan.fuse("exp_1", "add_1", "absolute_1")
    assert drift(timed(plan, 1, 0.2)[1], timed(fused, 1, 0.4)[1]) == 1
    assert drift(timed(plan, 1, 2e-6)[1], timed(plan, 1, 4e-6)[1]) == 1


def test_kernels_with_new_code_tell_nothing(plan):
    found = Difference(("", ""), timed(plan, 1.0, 0.2)[1], timed(plan, 0.5, 0.1, "// tuned")[1])
    assert found.speed_up == 2
    assert [len(own) for own in found.own_steps()] == [5, 5]


def test_live_timings_are_compared_only_at_the_same_speed():
    assert "2.0\N{MULTIPLICATION SIGN} faster" in live_chart([[1.0] * 5], 1.0, [2.0] * 5, "red")
    slowed = live_chart([[2.0] * 5], 1.0, [2.0] * 5, "red")
    assert "at first it took 1.00 s" in slowed and "Against the baseline" not in slowed


def test_a_predicted_gain_is_a_share_of_the_prediction(plan):
    prediction = replace(plan.predict(), time_s=2.0)
    assert gain(0.5, prediction).endswith("25% less time")
    assert gain(-1.0, prediction).endswith("50% more time")
