"""Scopes from the module paths that exporters leave, and the units that a model's nodes become."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ..tracing.naming import fit_one_kernel
from ..tracing.recorder import Value

_MAX_DEPTH = 16
_QUOTED = re.compile(r"'([^']*)'")


def plain(text: str | bytes, most: int = 80) -> str:
    """Text from a file, fit for a name or a message. Protobuf gives bytes for what is not UTF-8."""
    text = text[:most].decode(errors="replace") if isinstance(text, bytes) else text[:most]
    return text if text.isprintable() else "".join(each if each.isprintable() else "_" for each in text)


def module_path(node: Any) -> tuple[str, ...]:
    """`("encoder", "layer.0", "attention")`, from PyTorch's metadata or from a name with slashes."""
    listed = next(
        (each.value for each in node.metadata_props if each.key == "pkg.torch.onnx.name_scopes"), None
    )
    if listed is None:
        parts = plain(node.name, 2000).split("/")[:-1]
    else:
        parts, outer = [], ""
        for dotted in filter(
            None, _QUOTED.findall(plain(listed, 20_000))[:-1]
        ):  # The last is the node's own.
            own = dotted.removeprefix(f"{outer}.")
            parts.append(f"{outer.rpartition('.')[2]}.{own}" if own[0].isdigit() and outer else own)
            outer = dotted
        parts = [piece for part in parts for piece in re.split(r"\.(?!\d)|/", part)]
    return tuple(part[:80].replace("*", "_") for part in parts if part)[:_MAX_DEPTH]


def nested(outer: tuple[str, ...], inner: tuple[str, ...]) -> tuple[str, ...]:
    """The path of a node in a function. Some exporters give it in full, and some from the call on."""
    return inner if inner[: len(outer)] == outer else (*outer, *inner)[:_MAX_DEPTH]


def stem(op_type: str) -> str:
    """`layer_normalization` for LayerNormalization."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", op_type).lower()
    return words.replace("mat_mul", "matmul").replace("na_n", "nan")


def units(members: Sequence[Value]) -> list[list[Value]]:
    """The kernel nodes of one operator in runs that are a kernel each: Softmax has one, Attention three."""
    runs: list[list[Value]] = []
    for value in members:
        if runs and fit_one_kernel([*runs[-1], value], passes=True):
            runs[-1].append(value)
        else:
            runs.append([value])
    return runs
