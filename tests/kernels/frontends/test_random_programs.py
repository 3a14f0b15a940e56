import numpy as np
import pytest
from random_programs import random_program

from fusion_kernels.frontends.tracing import trace
from fusion_kernels.graph.evaluate import evaluate
from fusion_kernels.graph.kinds import MOVEMENTS, REDUCTIONS, VIEWS


@pytest.mark.parametrize("seed", range(200))
def test_a_random_program_matches_numpy(seed, agrees):
    function, args = random_program(seed)
    print(function.source)
    graph = agrees(function, *args, tolerance=1e-5)
    plain, wide = evaluate(graph, graph.examples), evaluate(graph, graph.examples, widen=True)
    for name, value in plain.items():
        np.testing.assert_allclose(value, wide[name], rtol=1e-4, atol=1e-4)


def test_the_programs_cover_every_class_of_operation():
    programs = [random_program(seed) for seed in range(200)]
    ops = {node.op for function, args in programs for node in trace(function, *args).nodes}
    assert ops | {"window"} >= MOVEMENTS | REDUCTIONS | VIEWS | {
        "where",
        "astype",
        "copy",
        "scalar",
        "constant",
    }


def test_a_seed_gives_one_program():
    assert random_program(7)[0].source == random_program(7)[0].source
