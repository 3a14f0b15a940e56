"""Real models from Hugging Face, unfused and fused, against onnxruntime."""

import numpy as np
import pretrained
import pytest
from onnx_text import reference
from running import assert_same, thorough

import fusion_kernels as fk

MILITARY_UNIFORM = 652
"""The class in ImageNet of the photograph, a portrait of Grace Hopper."""


def sees_a_uniform(logits):
    return MILITARY_UNIFORM in np.argsort(logits[0])[-3:]


def pairs_the_cats(states, mask):
    means = (states * mask[..., None]).sum(1)
    cat, kitten, rates = means / np.linalg.norm(means, axis=1, keepdims=True)
    return cat @ kitten > 0.5 > 0.2 > cat @ rates


@pytest.mark.parametrize("name", ["minilm", *thorough("resnet18", "resnet50", "distilgpt2")])
def test_a_pretrained_model_matches_onnxruntime(name):
    try:
        path, inputs = pretrained.model_file(name), pretrained.inputs(name, 1 if "resnet" in name else 3)
    except pretrained.Unavailable as reason:
        pytest.skip(str(reason))
    expected = reference(path, inputs)
    unfused = fk.Plan(fk.from_onnx(path, inputs))
    fused = fk.auto_plan(unfused)
    assert len(fused.groups) < len(unfused.groups) * 0.7
    for plan in (unfused, fused):
        results = plan.compile()(**inputs)
        assert results.keys() == expected.keys()
        assert_same(results, expected, 1e-5)
    (result,) = results.values()
    if name == "minilm":
        assert pairs_the_cats(result, inputs["attention_mask"])
    elif "resnet" in name:
        assert sees_a_uniform(result)
