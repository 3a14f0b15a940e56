from collections import Counter

import numpy as np
import pytest
from round_gpu import on, predicted

import fusion_kernels as fk
from fusion_kernels.workloads import NETWORK_GALLERY
from fusion_kernels.workloads.transformer import BLOCKS


def automatic(name, size, target):
    workload = NETWORK_GALLERY[name]
    graph = fk.trace(workload.function, *workload.arguments(size))
    return fk.auto_plan(fk.Plan(graph).with_options(target=target))


@pytest.mark.parametrize("name", NETWORK_GALLERY)
def test_matches_numpy(name):
    workload = NETWORK_GALLERY[name]
    arguments = workload.arguments("small")
    result = automatic(name, "small", "cpu").compile()(*arguments)
    np.testing.assert_allclose(result, workload.function(*arguments), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_a_convolutional_network_launches_little_but_its_products(target):
    plan = automatic("resnet", "default", target)
    products = sum(node.op == "matmul" for node in plan.graph.nodes)
    assert products == 11
    assert len(plan.predict().timeline) <= products + 1 + 2


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_a_transformer_block_is_at_most_eight_kernels(target):
    timeline = automatic("transformer", "default", target).predict().timeline
    launches = Counter(span.nodes[-1].partition("/")[0] for span in timeline)
    assert all(0 < launches[f"block.{number}"] <= 8 for number in range(BLOCKS)), launches


@pytest.mark.parametrize("name", NETWORK_GALLERY)
def test_a_gpu_gets_no_chain_that_would_leave_it_idle(name):
    unfused = on(fk.Plan(NETWORK_GALLERY[name].graph()))
    assert predicted(fk.auto_plan(unfused)).time_s < predicted(unfused).time_s / 2
