"""Four pretrained models as ONNX files, and real inputs for them. The tests use them too.

Hugging Face has MiniLM as ONNX. The others are exported once from their published weights, which needs torch,
timm and transformers, and are then kept in the cache folder.
"""

from __future__ import annotations

import json
import os
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

REPOSITORIES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "minilm": "Xenova/all-MiniLM-L6-v2",
    "distilgpt2": "distilbert/distilgpt2",
}
SENTENCES = (
    "The cat sleeps on the warm windowsill.",
    "A kitten is dozing in the sun by the window.",
    "Interest rates rose sharply for the third time this year, and markets fell.",
)


class Unavailable(Exception):
    """The model cannot be had here. The text says why."""


def downloaded(name: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORIES[name], file))
    except OSError as error:
        raise Unavailable(f"{REPOSITORIES[name]} cannot be downloaded: {type(error).__name__}") from error


def model_file(name: str) -> Path:
    """Its batch is dynamic, and so is a transformer's length."""
    if name == "minilm":
        return downloaded(name, "onnx/model.onnx")
    path = Path(platformdirs.user_cache_dir("fusion-explorer"), "models", f"{name}.onnx")
    if not path.exists():
        needed = ("torch", "transformers" if name == "distilgpt2" else "timm")
        if missing := [package for package in needed if not find_spec(package)]:
            raise Unavailable(f"exporting {name} needs {' and '.join(missing)}")
        for file in ("config.json", "model.safetensors"):
            downloaded(name, file)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            export(_network(name), inputs(name, 2), Path(folder, path.name))
            os.replace(Path(folder, path.name), path)
    return path


def _network(name: str) -> Any:
    import torch

    if name != "distilgpt2":
        import timm

        return timm.create_model(f"hf-hub:{REPOSITORIES[name]}", pretrained=True)
    import transformers

    class Logits(torch.nn.Module):
        def __init__(self, whole: Any) -> None:
            super().__init__()
            self.transformer, self.lm_head = whole.transformer, whole.lm_head

        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            states = self.transformer(input_ids=input_ids, attention_mask=attention_mask, use_cache=False)
            return self.lm_head(states.last_hidden_state)

    return Logits(
        transformers.GPT2LMHeadModel.from_pretrained(REPOSITORIES[name], attn_implementation="eager")
    )


def export(network: Any, examples: dict[str, Any], path: Path) -> None:
    import torch

    axes = {key: {0: "batch", 1: "length"} if x.ndim == 2 else {0: "batch"} for key, x in examples.items()}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network.eval(),
            tuple(map(torch.from_numpy, examples.values())),
            path,
            input_names=list(examples),
            output_names=["output"],
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


def inputs(name: str, batch: int, length: int = 16) -> dict[str, Any]:
    """Crops of the gallery's photograph, or the sentences in turn, padded or cut to the length."""
    if name.startswith("resnet"):
        return {"image": _crops(name, batch)}
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(downloaded(name, "tokenizer.json")))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from version 1 on
    rows = [tokenizer.encode(SENTENCES[row % len(SENTENCES)]) for row in range(batch)]
    fields = {"input_ids": "ids", "attention_mask": "attention_mask"}
    if name == "minilm":
        fields["token_type_ids"] = "type_ids"
    return {
        key: np.array([[*getattr(row, field), *[0] * length][:length] for row in rows], np.int64)
        for key, field in fields.items()
    }


def _crops(name: str, batch: int) -> Any:
    from PIL import Image

    from fusion_kernels.workloads.image_compression import photograph

    settings = json.loads(downloaded(name, "config.json").read_text())["pretrained_cfg"]
    pixels = np.asarray(Image.fromarray(photograph()[44:556]).resize((256, 256))) / 255
    planes = ((pixels - settings["mean"]) / settings["std"]).transpose(2, 0, 1)
    corners = [(16 + crop) % 33 for crop in range(batch)]
    return np.array([planes[:, at : at + 224, at : at + 224] for at in corners], np.float32, order="C")
