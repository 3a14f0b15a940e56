import json
import pickle
import random

import numpy as np
import pytest
from running import normal

import fusion_kernels as fk


def encoder(x):
    return np.sin(x) * 2


def head(h, w):
    return np.maximum(h @ w, 0)


def model(x, w):
    h = encoder(x)
    return head(h + 1, w), np.abs(h)


GRAPH = fk.trace(model, normal(8, 16), normal(16, 16))
RULES = """\
version: 1
aliases:
  accelerator: [gpu:7, cpu:1]
devices:
  optical:
    peak: 200 TFLOP/s
    bandwidth: 2e12
    link: 256 Gbit/s
    memory: 16 GiB
    operations: [matmul, elementwise]
rules:
  - "*matmul*": optical
  - match: [encoder/*, add_1]
    device: accelerator
"""
PLACES = {
    "encoder/sin_1": "cpu:1",
    "encoder/multiply_1": "cpu:1",
    "add_1": "cpu:1",
    "head/matmul_1": "optical",
    "head/maximum_1": "cpu:0",
    "absolute_1": "cpu:0",
}


def placed(content, plan=None):
    return (plan or fk.Plan(GRAPH, "cpu:0")).place_by(fk.Rules.from_yaml(content))


def places(plan):
    return {name: group.device.id for group in plan.groups for name in group.nodes}


def device(**fields):
    fields = {"peak": "1e12", "bandwidth": "1e12", "link": "1e10"} | fields
    return fk.Rules.from_yaml(json.dumps({"devices": {"d": fields}})).devices["d"]


def test_the_first_matching_rule_places_and_pins(tmp_path):
    (tmp_path / "rules.yaml").write_text(RULES)
    plan = fk.Plan(GRAPH, "cpu:0").place_by(tmp_path / "rules.yaml")
    assert places(plan) == PLACES
    assert plan.pinned == {name for name, where in PLACES.items() if where != "cpu:0"}
    last = placed(RULES + "  - head/*: cpu:1\n  - '*': cpu:0\n")
    assert places(last) == PLACES | {"head/maximum_1": "cpu:1"} and last.pinned == set(PLACES)


@pytest.mark.parametrize(
    "content",
    [
        RULES.encode("utf-8-sig"),
        RULES.replace("\n", "\r\n").encode("utf-16"),
        RULES.replace("\n", "\r"),
        ("# caf\xe9\n---\n" + RULES.replace("\n", "  \n\n") + "---\n").encode("cp1252"),
        RULES.replace("\n    ", "\n\t\t").replace("\n  - ", "\n\t-\t").replace("\n  ", "\n\t"),
        RULES.replace(": ", ":\t"),
        RULES.replace('"', ""),
        RULES.replace("rules", "Rules").replace("cpu", "CPU").replace('": optical', '": Optical'),
        RULES.replace("version: 1\n", "").replace("200 TFLOP/s", "2e14").replace("2e12", "2_000 GB/s"),
        RULES.replace("[matmul, elementwise]", "Elementwise, matmul"),
        RULES[: RULES.index("rules:")]
        + "rules:\n  *matmul*: optical\n  enc*: cpu:1\n  add_1: [gpu:7, cpu:1]",
        RULES.replace("[gpu:7, cpu:1]", "&fast [H100000, cpu:1]").replace(": accelerator", ": *fast"),
        RULES.replace("peak: 200 TFLOP/s", "<<: {peak: 200 TFLOPS, memory: 1 B}"),
    ],
    ids=range(13),
)
def test_files_are_read_as_people_save_them(content):
    assert placed(content) == placed(RULES)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("encoder/*", "encodr/*", r"line 13: No kernel .* Did you mean encoder/\*"),
        ("encoder/*", "Encoder", r"line 13: .* Did you mean encoder/\*\?"),
        ('"*matmul*"', "'*'", r"line 13: 'encoder/\*' has no effect.*'\*' \(rules, line 12\)"),
        ("device: accelerator", "device: acelerator", "line 14: .*Did you mean accelerator"),
        ("device: accelerator", "device: cpu:5", "line 14: No device matches 'cpu:5'. Did you mean cpu:0"),
        ("device: accelerator", "device: tpu", "line 14: No device matches 'tpu'"),
        ("device: accelerator", "device:", "line 14: Expected a device"),
        ("gpu:7,", "gup,", "line 3: .*Did you mean gpu"),
        ("gpu:7, cpu:1", "cpu:1, gpuu", "line 3: .*Did you mean gpu"),
        ("gpu:7, cpu:1", "gpu:7, gpu:8", "line 14: No device of the alias"),
        ("[gpu:7, cpu:1]", "b\n  b: accelerator", "lead to each other"),
        ('": optical', '":optical', "line 12: This is not valid YAML"),
        ('"*matmul*": optical', "add_1:cpu", "line 12: .*space after the colon"),
        ("version: 1", "version: 2\nlater: 1", "line 1: The version is '2'"),
        ("rules:", "rule:", "line 11: .*Did you mean rules"),
        ("memory", "Peak", "line 9: 'Peak' is given twice; the first is at rules, line 6"),
        ("    link: 256 Gbit/s\n", "", "line 5: .*lacks link"),
        ("optical:", "gpu:", "line 5: 'gpu' cannot name"),
        ("2e12", "900", "line 7: .*Check its unit"),
        ("2e12", "1,5 TB/s", "line 7: The comma"),
        ("2e12", "-2e12", "line 7: Expected a rate"),
        ("2e12", "1e999", "line 7: .*out of range"),
        ("2e12", "2 TB", "line 7: .*Check its unit"),
        ("Gbit/s", "gb/s", "line 8: .*bits or bytes"),
        ("[matmul,", "[matmull,", "line 10: .*Did you mean matmul"),
        ("2e12", "!!python/name:os.system", "line 7: Tags"),
        ("rules:", "---\nrules:", "line 12: A second"),
        ("2e12", "\0", "line 7: This is not text"),
    ],
)
def test_a_fault_is_named_with_its_line(old, new, message):
    with pytest.raises(fk.PlanError, match=message):
        placed(RULES.replace(old, new))


def test_all_faulty_rules_are_reported():
    with pytest.raises(fk.PlanError, match=r"(?s)line 2: No kernel.*line 3: No device"):
        placed("rules:\n- nothing: cpu\n- add_1: gpu:7")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(80))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BOMB, "more than 20,000 values"),
        ("rules: &r [*r]", "holds it"),
        ("[" * 100_000, "nested"),
        ("- " * 100_000, "nested"),
        ("#" * 300_000, "larger than 256 KB"),
        ("", "no rules"),
        (b"\x89PNG\r\n\x1a\n", "not text"),
        ('rules: "\\UFFFFFFFF"', "not valid YAML"),
        (None, "Rules.load takes a path"),
    ],
    ids=range(9),
)
def test_what_is_no_file_of_rules_is_refused(content, message):
    with pytest.raises(fk.PlanError, match=message):
        fk.Rules.from_yaml(content)


def test_text_in_place_of_a_path_is_explained(tmp_path):
    with pytest.raises(fk.PlanError, match="from_yaml takes text"):
        fk.Plan(GRAPH).place_by(RULES)
    with pytest.raises(fk.PlanError, match=r"absent\.yaml"):
        fk.Plan(GRAPH).place_by(tmp_path / "absent.yaml")


def test_a_group_is_cut_no_more_than_the_rules_need():
    graph = fk.trace(lambda x: (y := np.exp(x) + 1) * np.sin(np.cos(y)) - 2, normal(8))
    plan = placed("rules:\n  sin_1: cpu:1\n  cos_1: cpu:1", fk.Plan(graph, "cpu:0").fuse("*"))
    assert [(group.nodes, group.device.id) for group in plan.groups] == [
        (("exp_1", "add_1"), "cpu:0"),
        (("cos_1", "sin_1"), "cpu:1"),
        (("multiply_1", "subtract_1"), "cpu:0"),
    ]


@pytest.mark.parametrize("seed", range(6))
def test_random_rules_leave_a_legal_plan(seed):
    def loss(w, x):
        return np.var(np.tanh(np.maximum(x @ w, 0) @ w), axis=1).sum()

    rng, graph = random.Random(seed), fk.trace(fk.grad(loss), normal(16, 16), normal(64, 16))
    chosen = [group.nodes[0] for group in rng.sample(fk.Plan(graph).groups, 4)]
    plan = placed(
        json.dumps({"rules": dict.fromkeys(chosen, "cpu:1")}), fk.auto_plan(fk.Plan(graph, "cpu:0"))
    )
    assert places(plan) == places(fk.Plan(graph, "cpu:0").place(chosen, "cpu:1"))
    assert fk.Plan.from_json(plan.to_json(), graph) == plan  # Loading checks every group.


def test_units():
    spec = device(
        peak={"fp16": "1.5 PFLOPS", "float32": "67 tflop/s"},
        bandwidth="3.35TB/s",
        link="400 Gbit/s",
        memory="80 GiB",
        latency="2 \u00b5s",
        launch=0,
    )
    told = spec.description
    assert told.peak_flops_per_s == {"float16": 1.5e15, "float32": 67e12} and not spec.has_float64
    assert (told.bandwidth_bytes_per_s, told.link_bytes_per_s) == (3.35e12, 50e9)
    assert (spec.memory_bytes, told.link_latency_s, told.launch_s) == (80 << 30, 2e-6, 0)


def test_a_described_device_refuses_what_it_lacks():
    with pytest.raises(fk.FusionError, match=r"line 12: optical .* has no sin") as caught:
        placed(RULES.replace(", elementwise", "").replace("*matmul*", "*sin*"))
    assert [(each.rule, each.nodes) for each in caught.value.refusals] == [("operation", ("encoder/sin_1",))]
    with pytest.raises(fk.FusionError, match=r"\[dtype\] d \(described\) has no float32"):
        fk.Plan(GRAPH).place("add_1", device(peak={"float16": "1e12"}))
    with pytest.raises(fk.FusionError, match="has no matmul"):
        fk.Plan(GRAPH, device(operations="elementwise"))
    assert places(fk.Plan(GRAPH).place("add_1", device(dtypes=["float32"])))["add_1"] == "d"


def test_a_described_device_is_saved_and_never_runs():
    plan = placed(RULES).place("head/maximum_1", "Optical").fuse("head/*")
    assert fk.Plan.from_json(plan.to_json(), GRAPH) == plan
    assert pickle.loads(pickle.dumps(plan)).groups == plan.groups
    with pytest.raises(fk.DeviceError, match=r"only described.*predict.*remap\(\{'optical'"):
        plan.compile()
    for use in (fk.roofs, lambda spec: fk.to_device(normal(3), spec)):
        with pytest.raises(fk.DeviceError, match="only described"):
            use(device())
    real = plan.remap({"optical": "cpu:0"})
    assert real == fk.Plan.from_json(plan.to_json(), GRAPH, devices={"described": "cpu:0"})
    assert places(real) == PLACES | {"head/matmul_1": "cpu:0"} and real.pinned == plan.pinned
    with pytest.raises(fk.PlanError, match="not 'optcal'"):
        plan.remap({"optcal": "cpu"})
    whole = fk.Plan(GRAPH, device(link="1 kB/s")).fuse("encoder/*")
    assert fk.Plan.from_json(whole.to_json(), GRAPH) == whole


def test_one_name_means_one_described_device():
    plan = placed(RULES).place("absolute_1", "optical")
    edited = placed(RULES.replace("2e12", "3e12"), plan)
    assert [d.description.bandwidth_bytes_per_s for d in edited.devices if d.is_described] == [3e12]
    with pytest.raises(fk.PlanError, match="another device named d"):
        fk.Plan(GRAPH).place("add_1", device()).place("absolute_1", device(memory="1 GB"))


def test_pins_last_through_edits_and_files():
    plan = fk.Plan(GRAPH, "cpu:0").place("add_1", "cpu:0").place("head/*", "cpu:1").unpin("head/maximum_1")
    edited = fk.auto_plan(plan).split("*").fuse("encoder/*", "add_1").with_options(strict=True)
    assert edited.pinned == {"add_1", "head/matmul_1"} and not edited.unpin().pinned
    for each in (edited, edited.unpin(), fk.Plan(GRAPH, "cpu:0").place("add_1", "cpu:1")):
        assert fk.Plan.from_json(each.to_json(), GRAPH).pinned == each.pinned


def test_all_missing_devices_are_named():
    text = placed(RULES).to_json().replace("cpu:1", "gpu:7").replace("cpu:0", "accelerator:3")
    with pytest.raises(fk.MissingDevicesError, match=r"'accelerator:3', 'gpu:7', which are not") as caught:
        fk.Plan.from_json(text, GRAPH)
    assert pickle.loads(pickle.dumps(caught.value)).missing == ("accelerator:3", "gpu:7")
    assert fk.Plan.from_json(text, GRAPH, devices={"gpu": "cpu:1", "accelerator:3": "cpu"}) == placed(RULES)


@pytest.mark.parametrize("choice", ["1", "[0, cpu]", "0.1"])
def test_a_bare_number_is_not_taken_for_part_of_a_name(choice):
    with pytest.raises(fk.PlanError, match=r"line 2: '[\d.]+' needs its kind"):
        placed(f"rules:\n  - '*': {choice}")


@pytest.mark.parametrize("key", ["memory", "local_memory"])
def test_a_small_size_needs_its_unit_except_in_a_saved_plan(key):
    with pytest.raises(fk.PlanError, match=r"found '48'\. Check its unit"):
        device(**{key: "48"})
    plan = fk.Plan(fk.trace(np.negative, normal(3)), small := device(**{key: "48 B"}))
    assert json.loads(plan.to_json())["described"][small.id][key] == 48
    assert fk.Plan.from_json(plan.to_json(), plan.graph).device == small


def test_the_number_of_names_is_limited():
    def aliases(count):
        return "aliases:\n" + "".join(f"  a{i}: cpu\n" for i in range(count)) + "rules:\n  - '*': a0"

    assert len(fk.Rules.from_yaml(aliases(255)).aliases) == 255
    with pytest.raises(fk.PlanError, match="more than 256 devices and aliases"):
        fk.Rules.from_yaml(aliases(256))


def test_case_does_not_count_in_remapping():
    plan = placed(RULES)
    wanted = {"Optical": "cpu:1", "CPU:1": "cpu:0"}
    expected = dict.fromkeys(PLACES, "cpu:0") | {"head/matmul_1": "cpu:1"}
    assert places(plan.remap(wanted)) == expected
    assert places(fk.Plan.from_json(plan.to_json(), GRAPH, devices=wanted)) == expected
    assert set(places(plan.remap({"CPU": "OPTICAL"})).values()) == {"optical"}
    with pytest.raises(fk.PlanError, match="remapped twice"):
        plan.remap({"cpu": "cpu:0", "CPU": "cpu:1"})
