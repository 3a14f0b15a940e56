"""Small networks of the well-known architectures, as both of torch's exporters write them. `make peers`
installs what these need."""

import numpy as np
import pytest
from onnx_text import reference
from running import assert_same, normal

import fusion_kernels as fk

pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings("ignore")]

# The name in timm, its settings, and a scope that must come through.
IMAGE_NETWORKS = {
    "resnet": ("resnet10t", {"channels": (8, 16, 24, 32), "stem_width": 8}, "layer2.0/conv1"),
    "mobilenet2": ("mobilenetv2_035", {}, "blocks.1.0/conv_dw"),
    "mobilenet3": ("mobilenetv3_small_050", {}, "blocks.2.0/se"),
    "vgg": ("vgg11", {"mlp_ratio": 0.125}, "features.3"),
    "timm_vit": ("vit_tiny_patch16_224", {"img_size": 64, "depth": 1, "embed_dim": 48}, "blocks.0/attn"),
}
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TRANSFORMERS = {
    "bert": ({"vocab_size": 50, "intermediate_size": 64}, "encoder/layer.1/attention"),
    "vit": ({"image_size": 64, "intermediate_size": 64}, "attention"),
    "gpt2": ({"vocab_size": 50, "use_cache": False}, "h.1/attn"),
}


def network(name, attention):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    if name in IMAGE_NETWORKS:
        known_as, settings, scope = IMAGE_NETWORKS[name]
        made = pytest.importorskip("timm").create_model(known_as, num_classes=10, **settings)
        for _ in range(20):  # Gives batch norm its statistics, without which the signal dies out.
            made(torch.randn(2, 3, 64, 64))
        return made.eval(), scope
    transformers, (settings, scope) = pytest.importorskip("transformers"), TRANSFORMERS[name]
    config = transformers.AutoConfig.for_model(name, initializer_range=0.2, **SMALL, **settings)

    class States(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = transformers.AutoModel.from_config(config, attn_implementation=attention)

        def forward(self, x, mask=None):
            return self.inner(x, attention_mask=mask).last_hidden_state

    return States().eval(), scope


def inputs(name, batch, length):
    if name not in ("bert", "gpt2"):
        return {"x": normal(batch, 3, 64, 64)}
    ids = np.random.default_rng(0).integers(50, size=(batch, length))
    return {"x": ids, "mask": (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64)}


@pytest.mark.parametrize(
    ("name", "attention", "dynamo", "opset"),
    [
        *((name, None, False, 11) for name in ("resnet", "mobilenet2", "mobilenet3", "vgg")),
        *((name, None, True, None) for name in IMAGE_NETWORKS),
        ("timm_vit", None, False, 17),
        *((name, "eager", False, 14) for name in TRANSFORMERS),
        *((name, "sdpa", False, 20) for name in TRANSFORMERS),
        *((name, "sdpa", True, opset) for name in TRANSFORMERS for opset in (18, 23)),
    ],
)
def test_an_export_matches_onnxruntime(name, attention, dynamo, opset, tmp_path):
    torch, (module, scope) = pytest.importorskip("torch"), network(name, attention)
    traced, path = inputs(name, 2, 5), tmp_path / "model.onnx"
    axes = {key: {0: "batch", 1: "length"} if x.ndim == 2 else {0: "batch"} for key, x in traced.items()}
    if dynamo:
        pytest.importorskip("onnxscript")
    torch.onnx.export(
        module,
        tuple(map(torch.from_numpy, traced.values())),
        path,
        input_names=list(traced),
        opset_version=opset,
        dynamo=dynamo,
        **({"dynamic_shapes": tuple(axes.values())} if dynamo else {"dynamic_axes": axes}),
    )
    given = inputs(name, 3, 12)
    graph, (expected,) = fk.from_onnx(path, given), reference(path, given).values()
    assert any(f"{scope}/" in kernel for kernel in graph.kernels), graph.kernels
    assert np.abs(expected[0] - expected[1]).max() > 1e-2 * np.abs(expected).max()
    (result,) = fk.auto_plan(graph).compile()(**given).values()
    scale = np.abs(expected).max()
    assert_same(result / scale, expected / scale, 1e-4)
