"""An automatic plan must not cost minutes to find or to build."""

import numpy as np
from running import normal

import fusion_kernels as fk
from fusion_kernels.errors import Refusal
from fusion_kernels.planning.chains import join_chains


def test_stencils_of_stencils_on_a_tiny_grid_make_no_huge_kernel():
    def relax(p):
        for _ in range(6):
            p[1:-1, 1:-1] = (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]) / 4
            p[:, -1], p[0] = p[:, -2], p[1]

    program = fk.auto_plan(fk.trace(relax, normal(9, 9, dtype=np.float64))).compile()
    assert max(launch.source.count("\n") for launch in program.launches) < 4000
    assert program.verify().ok


def test_refusals_that_each_cut_off_one_layer_lead_to_halving():
    def deep(x, w):
        for _ in range(120):
            x = x @ w
        return x

    plan, judged = fk.Plan(fk.trace(deep, normal(64, 8), normal(8, 8))), []

    def judge(group):
        judged.append(len(group.nodes))
        return Refusal("rows", group.nodes[:1], "", "")

    assert len(join_chains(plan.graph, plan.groups, judge)) == 120
    assert sum(judged) < 120**2 / 6
