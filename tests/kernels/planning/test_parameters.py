"""Kernel parameters: every offered value is correct, and a plan applies them only where they were set."""

import dataclasses
import json
import random

import numpy as np
import pytest
from running import TARGETS, normal, seeds, thorough

import fusion_kernels as fk


def smooth(x):
    x[1:-1, 1:-1] = np.tanh(x[:-2, 1:-1] + x[2:, 1:-1]) + x[1:-1, :-2] * x[1:-1, 2:]


def scale(x, y):
    x *= y[:, None]


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def mlp(x, w, v):
    return np.maximum(x @ w, 0) @ v


def mlp_gradient(x, w, v):
    return fk.grad(lambda w, v: (mlp(x, w, v) ** 2).sum(), argnums=(0, 1))(w, v)


def scattered(x, at):
    table = np.zeros(50, np.float32)
    np.add.at(table, at, x)
    return table


CASES = {
    "map": lambda: (lambda x, y: np.exp(x) * y, normal(136, 1004), normal(1004)),
    "rows": lambda: (softmax, normal(301, 516)),
    "tile": lambda: (lambda x, w: np.abs(x @ w), normal(77, 300), normal(300, 91)),
    "chain": lambda: (mlp, normal(1001, 24), normal(24, 70), normal(70, 5)),
    "transpose": lambda: (lambda x, y: np.exp(x) * y.T, normal(136, 1003), normal(1003, 136)),
    "stencil": lambda: (smooth, normal(258, 1031)),
    "in place": lambda: (scale, normal(264, 1001, dtype=np.float64), normal(264, dtype=np.float64)),
    "halves": lambda: (lambda x: np.sqrt(np.abs(x)) > 0.5, normal(400, 1000, dtype=np.float16)),
    "columns": lambda: (lambda x: (x - x.mean(axis=0), x.argmax(axis=0)), normal(700, 404)),
    "short rows": lambda: (softmax, normal(50001, 3)),
    "total": lambda: (lambda x: (x * x).sum(), normal(1_000_003)),
    "integers": lambda: (lambda x: (x // 3).sum(axis=1), normal(999, 260).astype(np.int16)),
    "weights": lambda: (lambda x, w=normal(700, 100): x @ w, normal(50, 700)),  # noqa: B008
    "long product": lambda: (lambda x, w: x.T @ w, normal(3000, 35), normal(3000, 67)),
    "training": lambda: (mlp_gradient, normal(500, 16), normal(16, 48), normal(48, 4)),
    "scan": lambda: (lambda x: np.cumsum(x, axis=1), normal(37, 9001)),
    "scatter": lambda: (scattered, normal(40000), np.arange(40000) % 50),
}
USUAL = list(CASES)[:4]


def whole(case, target, device=None):
    return fk.Plan(fk.trace(*CASES[case]()), device).with_options(target=target).fuse("*")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", [*USUAL, *thorough(*list(CASES)[4:])])
@pytest.mark.parametrize("seed", seeds(1, 4))
def test_any_combination_of_offered_values_is_correct(case, target, seed):
    plan, rng = whole(case, target), random.Random(seed)
    for name in plan.parameters("*"):
        if values := plan.parameters("*").get(name):
            plan = plan.with_parameters("*", **{name: rng.choice(values[1:])})
    program = plan.compile()
    assert program.verify().ok, plan.tuning
    assert case not in USUAL or program.launches[0].notes[0].startswith("Tuned: ")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", USUAL)
def test_each_schedule_honours_what_it_offers(case, target):
    from fusion_kernels.planning.steps import Steps
    from fusion_kernels.targets.emit import emit

    def code(plan):
        (run,) = Steps(plan).steps
        sources = (emit(kernel, "k", target or "cpu", {}) for kernel in run.schedule.kernels)
        return [(source.text, source.global_size) for source in sources]

    plan = whole(case, target, "cpu")
    offered, usual = plan.parameters("*"), code(plan)
    assert len(offered) >= (1 if (case, target) == ("tile", "gpu") else 3)
    for name, values in offered.items():
        assert any(code(plan.with_parameters("*", **{name: value})) != usual for value in values[1:]), name


def two_parts(x):
    return softmax(x), np.sqrt(np.abs(x)) @ x.T


def tuned(shape=(64, 256), dtype=np.float32):
    plan = fk.Plan(fk.trace(two_parts, normal(*shape, dtype=dtype)), "cpu").fuse("softmax/*")
    return plan.with_parameters("softmax/*", vector_width=2 if dtype == np.float64 else 4)


def test_parameters_survive_a_file_and_apply_only_where_they_were_set():
    plan = tuned()
    text = plan.to_json()
    assert json.loads(text)["version"] == 2
    assert fk.Plan.from_json(text, plan.graph) == plan != plan.with_parameters("softmax/*", vector_width=None)
    assert plan.parameters("softmax/*")["vector_width"][0] == 4
    assert "tuned=1," in repr(plan)

    for other in (tuned((32, 256)), tuned(dtype=np.float64)):
        moved = fk.Plan.from_json(text, other.graph, partial=True)
        if other.graph.examples[0].dtype == np.float64:
            assert not moved.tuning
            continue
        assert moved.tuning == plan.tuning and "tuned=0 (1 for elsewhere)" in repr(moved)
        (launch,) = (one for one in moved.compile().launches if one.notes)
        assert launch.notes[0].startswith("Not applied here: vector_width=4 for float32[64, 256]")
        plain = moved._with_tuning(()).compile().launches
        assert launch.source in [one.source for one in plain]
        both = moved.with_parameters("softmax/*", vector_width=8)
        assert fk.Plan.from_json(both.to_json(), plan.graph).parameters("softmax/*")["vector_width"][0] == 4

    elsewhere = plan._with_tuning([dataclasses.replace(plan.tuning[0], hardware="another")])
    assert "tuned=0" in repr(elsewhere) and "tuned=0" in repr(plan.with_options(target="gpu"))


def test_edits_drop_only_what_they_outdate():
    plan = tuned().with_parameters("matmul_1", tile_height=4)
    product, rows = plan.tuning
    assert plan.with_options(queues=2).place("matmul_1", "cpu:1").unpin().tuning == plan.tuning
    assert plan.fuse("absolute_1", "sqrt_1").tuning == plan.tuning
    assert plan.split("softmax/*").fuse("softmax/*").tuning == (product,)
    assert plan.fuse("sqrt_1", "matmul_1").tuning == (rows,)
    assert plan.recompute("sqrt_1").tuning == (rows,)
    assert plan.with_options(precision="tf32").tuning == (rows,)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"vector_width": 3}, "vector_width is one of 1, 2, 4, 8, 16, not 3"),
        ({"vector_width": 4.0}, "not 4.0"),
        ({"stream": True}, "not True"),
        ({"unroll": [1]}, r"not \[1\]"),
        ({"group_size": 10**30}, "group_size is one of"),
        ({"vector_widht": 4}, "Did you mean vector_width"),
    ],
)
def test_invalid_values_are_refused(values, message):
    plan = tuned()
    document = json.loads(plan.to_json())
    document["tuning"][0]["values"] = values
    with pytest.raises(fk.PlanError, match=message):
        fk.Plan.from_json(json.dumps(document), plan.graph)
    with pytest.raises(fk.PlanError, match=message):
        plan.with_parameters("softmax/*", **values)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda entries: entries.append(entries[0]), "twice"),
        (lambda entries: entries.append(3), "damaged"),
        (lambda entries: entries[0].update(nodes=["none"]), "not among its kernels"),
        (lambda entries: entries[0].update(arrays=None), "damaged"),
        (lambda entries: entries[0].update(extra=1), "unknown key"),
    ],
)
def test_a_damaged_entry_is_refused(damage, message):
    plan = tuned()
    document = json.loads(plan.to_json())
    damage(document["tuning"])
    with pytest.raises(fk.PlanError, match=message):
        fk.Plan.from_json(json.dumps(document), plan.graph)


def test_a_value_that_the_kernel_does_not_take_is_never_used():
    plan = tuned()
    with pytest.raises(fk.PlanError, match=r"does not take tile_side=64 here. Its parameters are"):
        plan.with_parameters("softmax/*", tile_side=64)
    document = json.loads(plan.to_json())
    document["tuning"][0]["values"]["rows_together"] = 8
    program = fk.Plan.from_json(json.dumps(document), plan.graph).compile()
    assert [launch.notes for launch in program.launches if launch.notes] == [
        ("Tuned: vector_width=4.", "Not applied, since this kernel does not take it: rows_together=8.")
    ]
    assert program.verify().ok
