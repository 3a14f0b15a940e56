import numpy as np
import pytest

from fusion_kernels.planning.prediction.caches import reuse_distances
from fusion_kernels.planning.prediction.simulation import Command, Cost, simulate
from fusion_kernels.planning.prediction.window import Step, turn_s


def work(seconds, *after, host=0.0, latency=0.0, awaited=(), **shares):
    return Command(Cost(host, latency, seconds, shares), dict.fromkeys(after, 0.0), awaited)


def test_the_longer_branch_is_the_critical_one():
    outcome = simulate([work(1), work(2, 0), work(5, 0, latency=1), work(1, 1, 2)])
    assert outcome.starts_s == [0, 1, 1, 7]
    assert (outcome.time_s, outcome.critical) == (8, {0, 2, 3})


@pytest.mark.parametrize(
    ("first", "second", "ends"),
    [
        ({"units": 0.5}, {"units": 0.5}, [2, 4]),
        ({"units": 1}, {"units": 1}, [4, 6]),
        ({"units": 1}, {"memory": 1}, [2, 4]),
        ({"units": 0.25}, {"units": 1}, [2, 4.5]),
        ({"units": 0.1, "memory": 1}, {"units": 0.1, "memory": 1}, [4, 6]),
    ],
)
def test_commands_slow_down_only_where_they_ask_for_more_than_there_is(first, second, ends):
    assert simulate([work(2, **first), work(4, **second)]).ends_s == pytest.approx(ends)


def test_the_host_queues_one_command_at_a_time_and_runs_ahead_of_the_device():
    assert simulate([work(1, host=3) for _ in range(4)]).time_s == 12
    assert simulate([work(20, host=3), *(work(1, place, host=3) for place in range(3))]).time_s == 23


def test_a_wait_of_the_host_holds_up_only_what_needs_it():
    outcome = simulate(
        [work(10, host=1), work(0, 0, host=1, awaited=[0]), work(0, 1, host=1), work(1, host=1)]
    )
    assert outcome.starts_s == [0, 10, 11, 1]


@pytest.mark.parametrize("seed", range(20))
def test_random_commands_keep_their_order_and_never_overfill_a_resource(seed):
    rng, commands = np.random.default_rng(seed), []
    for place in range(40):
        after = [int(one) for one in np.flatnonzero(rng.random(place) < 0.05)]
        seconds, host, share = rng.random(3) * (rng.random(3) < 0.8)
        commands.append(work(seconds, *after, host=host / 9, awaited=after[: place % 2], units=share))
    outcome = simulate(commands)
    for command, start, end in zip(commands, outcome.starts_s, outcome.ends_s, strict=True):
        assert all(outcome.ends_s[earlier] <= start for earlier in command.after)
        assert end - start >= command.cost.work_s - 1e-9
    used = sum(command.cost.work_s * command.cost.shares["units"] for command in commands)
    assert used - 1e-9 <= outcome.time_s <= sum(c.cost.alone_s + c.cost.host_s for c in commands)


def test_a_distance_counts_each_piece_once_and_reaches_into_the_run_before():
    uses = [{"a": 1, "b": 10}, {"b": 10, "c": 100}, {"c": 100}, {"d": 1000, "b": 10}]
    expected = [{"a": 1111, "b": 11}, {"b": 110, "c": 1111}, {"c": 100}, {"b": 1110, "d": 1111}]
    assert reuse_distances(uses) == expected


def test_turns_overlap_as_far_as_the_window_reaches_unless_they_need_each_other():
    chain = [Step(place, [place - 1], 1, 0.5, 4.0) for place in range(20)]
    assert turn_s(chain, window=1000) == pytest.approx(20 * 0.5)
    assert 20 * 0.5 < turn_s(chain, window=40) < turn_s(chain, window=1) == pytest.approx(20 * 4, rel=0.1)
    assert turn_s([Step("sum", ["sum"], 1, 0.5, 4.0)], window=1000) == pytest.approx(4)
