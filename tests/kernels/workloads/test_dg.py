import math

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_kernels.workloads import DG_GALLERY
from fusion_kernels.workloads.dg import Problem
from fusion_kernels.workloads.dg.comparison import four_plans

TIME = 0.3
CELLS = {"wave": (4, 6), "euler": (6, 9)}
"""Two meshes on which the error has begun to fall at its final rate."""


def thorough(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


@pytest.mark.parametrize(
    ("equation", "order"),
    [("wave", 2), *(thorough("wave", n) for n in (1, 3, 4)), *(thorough("euler", n) for n in (1, 2, 3, 4))],
)
def test_the_error_falls_at_the_design_order_under_each_plan(equation, order):
    errors = {}
    for cells in CELLS[equation]:
        problem = Problem(equation, cells, order)
        for name, plan in four_plans(problem.graph()).items():
            errors.setdefault(name, []).append(problem.error(problem.solve(plan.compile(), TIME), TIME))
    assert len(errors) == 4
    coarse, fine = CELLS[equation]
    rates = {name: math.log(first / second, fine / coarse) for name, (first, second) in errors.items()}
    # The theory of upwind DG promises order + 1/2 on any mesh.
    assert min(rates.values()) > order + 0.5, rates


@pytest.mark.parametrize("name", DG_GALLERY)
def test_a_step_fuses_into_a_few_launches_and_matches_numpy(name):
    workload = DG_GALLERY[name]
    arguments = workload.arguments("small")
    program = fk.auto_plan(fk.trace(workload.function, *arguments)).compile()
    assert len(program.launches) <= (10 if program.plan.device.kind == "cpu" else 14)
    np.testing.assert_allclose(program(*arguments), workload.function(*arguments), rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("heat", 2, 1), "no equation 'heat'"),
        (("wave", 0, 1), "cells must"),
        (("wave", 2, 1.5), "order must"),
    ],
)
def test_a_bad_problem_names_its_fault(arguments, message):
    with pytest.raises(fk.ArgumentError, match=message):
        Problem(*arguments)
