"""Automatic placement, on described devices so that no timing has a say."""

from itertools import product

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_kernels.planning import placement

DEVICES = fk.Rules.from_yaml("""
devices:
  host: {peak: 50 GFLOP/s, bandwidth: 20 GB/s, link: 50 GB/s}
  twin: {peak: 50 GFLOP/s, bandwidth: 20 GB/s, link: 50 GB/s}
  optical: {peak: 50 TFLOP/s, bandwidth: 1 TB/s, link: 10 GB/s, operations: [matmul]}
  remote: {peak: 50 TFLOP/s, bandwidth: 1 TB/s, link: 10 MB/s, operations: [matmul]}
  distant: {peak: 50 TFLOP/s, bandwidth: 1 TB/s, link: 10 MB/s}
  stream: {peak: 20 GFLOP/s, bandwidth: 400 GB/s, link: 20 GB/s, launch: 1 us}
  small: {peak: 50 TFLOP/s, bandwidth: 1 TB/s, link: 10 GB/s, memory: 900 kB}
""").devices
HOST, TWIN, OPTICAL, REMOTE, DISTANT, STREAM, SMALL = DEVICES.values()


def squares(count, side=256):
    return [np.ones((side, side), np.float32) for _ in range(count)]


def layer(x, w):
    return np.tanh(np.exp(x) @ w)


def tower(x, w, depth):
    for _ in range(depth):
        x = x @ w
    return x


def where(plan):
    return {name: group.device.id for group in plan.groups for name in group.nodes}


def test_a_product_goes_to_an_engine_only_if_the_link_is_worth_it():
    graph = fk.trace(layer, *squares(2))
    plan = fk.auto_plan(graph, devices=[HOST, OPTICAL])
    assert where(plan) == {"exp_1": "host", "matmul_1": "optical", "tanh_1": "host"}
    assert not plan.pinned
    assert fk.auto_plan(graph, devices=[REMOTE, HOST]) == fk.auto_plan(fk.Plan(graph, HOST))


def test_arguments_count_if_they_come_from_the_host():
    graph = fk.trace(layer, *squares(2))
    assert fk.auto_plan(graph, devices=[HOST, DISTANT]).devices == (DISTANT,)
    assert fk.auto_plan(graph, devices=[HOST, DISTANT], from_host=True).devices == (HOST,)


def test_pins_hold_even_where_they_hurt_and_on_a_device_that_is_not_listed():
    start = fk.Plan(fk.trace(layer, *squares(2)), HOST).place("matmul_1", TWIN)
    plan = fk.auto_plan(start, devices=[HOST, OPTICAL])
    assert where(plan) == {"exp_1": "host", "matmul_1": "twin", "tanh_1": "host"}
    assert plan.pinned == {"matmul_1"}
    assert where(fk.auto_plan(start.unpin(), devices=["host", OPTICAL]))["matmul_1"] == "optical"


def test_what_follows_a_pin_may_join_it():
    start = fk.Plan(fk.trace(layer, *squares(2)), HOST).place("matmul_1", DISTANT)
    assert fk.auto_plan(start, devices=[HOST, DISTANT]).devices == (DISTANT,)


def test_the_users_groups_and_options_stay():
    start = fk.Plan(fk.trace(layer, *squares(2)), HOST).fuse("matmul_1", "tanh_1").with_options(queues=2)
    plan = fk.auto_plan(start, devices=[HOST, OPTICAL])
    assert (plan.devices, plan.options.queues) == ((HOST,), 2)


def test_a_device_gets_no_group_whose_recomputed_nodes_it_lacks():
    graph = random_graph(10, 6)
    assert fk.auto_plan(fk.Plan(graph, HOST)).recomputed or fk.auto_plan(fk.Plan(graph, STREAM)).recomputed
    assert where(fk.auto_plan(graph, devices=[HOST, OPTICAL, STREAM]))["tanh_1"] != "optical"


def test_independent_branches_go_to_two_devices():
    def towers(x, y, v, w):
        return tower(x, v, 7).sum() + tower(y, w, 7).sum()

    graph = fk.trace(towers, *squares(4, 512))
    alone, both = (fk.auto_plan(graph, devices=devices) for devices in ([HOST], [HOST, TWIN]))
    assert 2 ** len(alone.groups) > placement._MAX_LISTED, "too many to try them all"
    assert both.predict().time_s < 0.52 * alone.predict().time_s


def test_a_device_gets_only_what_it_has_room_for():
    def layers(x, weights):
        for w in weights:
            x = x @ w
        return x

    graph = fk.trace(layers, np.ones((64, 320), np.float32), squares(3, 320))
    assert not fk.Plan(graph, SMALL).predict().fits
    plan = fk.auto_plan(graph, devices=[SMALL, HOST])
    assert plan.predict().fits
    assert plan.predict().time_s < 0.9 * fk.auto_plan(graph, devices=[HOST]).predict().time_s
    with pytest.raises(fk.DeviceError, match=r"No placement on small .* needs .* 900,000 bytes"):
        fk.auto_plan(graph, devices=[SMALL])


def test_bad_lists_of_devices():
    graph = fk.trace(layer, *squares(2, 8))
    with pytest.raises(fk.FusionError, match=r"(?s)optical .* has no exp.*remote .* has no exp"):
        fk.auto_plan(graph, devices=[OPTICAL, REMOTE])
    for devices in ([], [None], 3, [["cpu"]], {}):
        with pytest.raises(fk.PlanError, match="list of one or more devices"):
            fk.auto_plan(graph, devices=devices)
    with pytest.raises(fk.DeviceError, match="No device matches 'abacus'"):
        fk.auto_plan(graph, devices=["abacus"])
    other = fk.Rules.from_yaml("devices: {host: {peak: 1e9, bandwidth: 1e9, link: 1e9}}").devices["host"]
    with pytest.raises(fk.PlanError, match="Two different devices are named host"):
        fk.auto_plan(graph, devices=[HOST, other])
    assert fk.auto_plan(graph, devices={"any": HOST}) == fk.auto_plan(graph, devices=HOST)


def random_graph(seed, count):
    rng = np.random.default_rng(seed)
    picks = [(rng.integers(4), *rng.integers(max(n - 2, 0), n + 2, 2)) for n in range(count)]
    operations = [np.matmul, np.add, lambda a, b: np.tanh(a), np.matmul]

    def f(x, y):
        values = [x, y]
        for op, a, b in picks:
            values.append(operations[op](values[a], values[b]))
        used = {at for op, a, b in picks for at in ((a,) if op == 2 else (a, b))}
        return [value for at, value in enumerate(values) if at > 1 and at not in used]

    return fk.trace(f, *squares(2, int(rng.choice([96, 192, 384]))))


def exhaustively(plan, devices):
    times = []
    for choice in product(devices, repeat=len(plan.groups)):
        groups = [fk.Group(group.nodes, device) for group, device in zip(plan.groups, choice, strict=True)]
        if not any(map(plan._refusals, groups)):
            times.append(plan._with_groups(groups).predict().time_s)
    return min(times)


@pytest.mark.parametrize(
    ("seed", "count"),
    [(0, 4), (1, 4), (2, 4), *(pytest.param(n, 6, marks=pytest.mark.thorough) for n in range(3, 23))],
)
def test_no_placement_of_a_small_graph_is_better(seed, count, monkeypatch):
    graph, devices = random_graph(seed, count), [HOST, OPTICAL, STREAM]
    singles = [fk.auto_plan(fk.Plan(graph, device)) for device in (HOST, STREAM)]
    best = min(exhaustively(plan, devices) for plan in (fk.Plan(graph, HOST), *singles))
    for most, slack in ((placement._MAX_LISTED, 1.02), (0, 1.1)):
        monkeypatch.setattr(placement, "_MAX_LISTED", most)
        time_s = fk.auto_plan(graph, devices=devices).predict().time_s
        assert time_s <= min(plan.predict().time_s for plan in singles)
        assert time_s <= slack * best
