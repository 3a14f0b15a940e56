"""A fusion made in one block is repeated in the blocks like it."""

import numpy as np
import pytest
from transformers_in_numpy import bert, transformer

import fusion_kernels as fk

X = np.random.default_rng(0).standard_normal((6, 8), dtype=np.float32)


def fused(plan):
    return [group.nodes for group in plan.groups if len(group.nodes) > 1]


def test_the_fusions_of_a_block_reach_all_others_and_share_their_builds():
    model, args = transformer(bert, 3, 1, 4, 8, 2)
    plan = fk.Plan(fk.trace(model, *args))
    for pattern in ("bert.1/gelu/*", "bert.1/attend/softmax/*", "bert.1/layer_norm.0/*"):
        plan = plan.fuse(pattern)
    assert [{name.split("/")[0] for name in place} for place in plan.alike("bert.1/*")] == [
        {"bert.0"},
        {"bert.2"},
    ]
    repeated = plan.fuse_alike("bert.1/*")
    assert fused(repeated) == [
        tuple(name.replace("bert.1", f"bert.{n}") for name in nodes)
        for n in range(3)
        for nodes in fused(plan)
    ]
    assert repeated.alike("bert.1/*") == () and repeated.fuse_alike("bert.0/*") == repeated
    assert len(plan.alike("bert.1/layer_norm.0/*")) == 5


def test_equal_groups_are_built_once():
    def layers(x, count):
        for _ in range(count):
            x = np.arctan(x * 0.8125).sum(axis=1, keepdims=True) + x
        return x

    assert len(fk.Plan(fk.trace(layers, X, 1)).fuse("*").compile().built) == 1
    program = fk.Plan(fk.trace(layers, X, 4)).fuse("*_3").fuse_alike("sum_3").compile()
    assert len(program.launches) == 4 and program.built == () and program.verify().ok


def test_structure_decides_and_not_names_or_sizes():
    def other(y):
        return np.exp(y) * y

    def function(x):
        return (
            np.exp(x) * x,
            other(x[:2] + 1),
            np.exp(x + 2) * x,  # It does not share the operand.
            np.exp(a := x + 3) + a,  # Another operation.
            np.exp(b := x.astype(np.float64)) * b,  # Another dtype.
            np.exp(c := x[:, :6] + 4).T * c,  # It reads through a view.
        )

    plan = fk.Plan(fk.trace(function, X)).fuse("exp_1", "multiply_1")
    assert plan.alike("exp_1") == (("other/exp_1", "other/multiply_1"),)


def test_siblings_are_found_through_their_operand_and_strangers_by_their_distance():
    def function(x, y):
        for _ in range(3):
            x, y = np.sin(x) + np.cos(x), np.tanh(y)
        return x, y

    plan = fk.Plan(fk.trace(function, X, X + 1)).fuse("sin_1", "cos_1", "tanh_1")
    assert plan.alike("sin_1") == (("sin_2", "cos_2", "tanh_2"), ("sin_3", "cos_3", "tanh_3"))


def test_places_do_not_overlap_and_a_detour_makes_one_unlike():
    def function(x):
        for _ in range(7):
            x = np.sin(x)
        return x

    plan = fk.Plan(fk.trace(function, X)).fuse("sin_3", "sin_4")
    assert plan.alike("sin_3") == (("sin_1", "sin_2"), ("sin_5", "sin_6"))

    def detour(x, y):
        return np.exp(x) * y, (e := np.exp(y)) * np.sin(e)

    assert fk.Plan(fk.trace(detour, X, X + 1)).fuse("exp_1", "multiply_1").alike("exp_1") == ()


def test_a_place_that_is_refused_raises_unless_it_may_be_left_out():
    def function(*triples):
        return [np.tanh(x @ a) @ b for x, a, b in triples]

    shapes = [((rows, 8), (8, rows), (rows, 8)) for rows in (8, 5000, 16)]
    triples = [[np.zeros(shape, np.float32) for shape in triple] for triple in shapes]
    plan = fk.Plan(fk.trace(function, *triples)).fuse("matmul_1", "tanh_1", "matmul_2")
    with pytest.raises(fk.FusionError, match="local-memory"):
        plan.fuse_alike("tanh_1")
    assert fused(plan.fuse_alike("tanh_1", partial=True))[1:] == [("matmul_5", "tanh_3", "matmul_6")]


def test_there_must_be_a_fusion_to_repeat():
    plan = fk.Plan(fk.trace(lambda x: np.exp(np.exp(x) + 1) + 1, X))
    assert plan.alike("exp_1", "add_1") == ()
    with pytest.raises(fk.PlanError, match="Fuse them first"):
        plan.fuse_alike("exp_1", "add_1")
