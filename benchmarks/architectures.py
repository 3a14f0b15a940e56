"""The architectures of the pretrained models in plain torch, with seeded weights, for a machine that cannot
download them."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


def _convolution(channels: int, filters: int, size: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(channels, filters, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(layer, nn.BatchNorm2d(filters))


class Residual(nn.Module):
    def __init__(self, channels: int, width: int, growth: int, stride: int) -> None:
        super().__init__()
        filters = width * growth
        shapes = [(channels, width, 3, stride), (width, width, 3)]
        if growth > 1:
            shapes = [(channels, width, 1), (width, width, 3, stride), (width, filters, 1)]
        self.layers = nn.ModuleList(_convolution(*shape) for shape in shapes)
        is_same = stride == 1 and channels == filters
        self.shortcut = nn.Identity() if is_same else _convolution(channels, filters, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.layers[0](x)
        for layer in self.layers[1:]:
            y = layer(y.relu())
        return (y + self.shortcut(x)).relu()


def _resnet(depths: tuple[int, ...], growth: int) -> nn.Module:
    layers, channels = [_convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for stage, depth in enumerate(depths):
        for block in range(depth):
            layers.append(Residual(channels, 64 << stage, growth, 2 if stage and not block else 1))
            channels = (64 << stage) * growth
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


class Block(nn.Module):
    """BERT's; or GPT-2's, which is causal, normalises first and approximates GELU."""

    def __init__(self, width: int, is_decoder: bool) -> None:
        super().__init__()
        self.is_decoder = is_decoder
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)
        gelu = nn.GELU("tanh" if is_decoder else "none")
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), gelu, nn.Linear(4 * width, width))

    def attend(self, x: Tensor, bias: Tensor) -> Tensor:
        batch, length, _ = x.shape
        q, k, v = (part.reshape(batch, length, 12, -1).transpose(1, 2) for part in self.qkv(x).chunk(3, -1))
        mixed = functional.scaled_dot_product_attention(q, k, v, bias)
        return self.out(mixed.transpose(1, 2).reshape(batch, length, -1))

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        if self.is_decoder:
            x = x + self.attend(self.first(x), bias)
            return x + self.mlp(self.second(x))
        x = self.first(x + self.attend(x, bias))
        return self.second(x + self.mlp(x))


class Transformer(nn.Module):
    def __init__(self, words: int, width: int, is_decoder: bool) -> None:
        super().__init__()
        self.is_decoder = is_decoder
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(1024, width)
        self.norm = nn.LayerNorm(width)
        self.blocks = nn.ModuleList(Block(width, is_decoder) for _ in range(6))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        places = torch.arange(input_ids.shape[1], device=input_ids.device)
        x, seen = self.words(input_ids) + self.places(places), attention_mask[:, None, None] > 0
        if self.is_decoder:
            seen = seen & (places <= places[:, None])
        else:
            x = self.norm(x)
        bias = (1 - seen.float()) * -1e9
        for block in self.blocks:
            x = block(x, bias)
        return functional.linear(self.norm(x), self.words.weight) if self.is_decoder else x


def network(name: str) -> nn.Module:
    torch.manual_seed(0)
    makers = {
        "resnet18": lambda: _resnet((2, 2, 2, 2), 1),
        "resnet50": lambda: _resnet((3, 4, 6, 3), 4),
        "minilm": lambda: Transformer(30522, 384, is_decoder=False),
        "distilgpt2": lambda: Transformer(50257, 768, is_decoder=True),
    }
    return makers[name]().eval()


def inputs(name: str, batch: int, length: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    if name.startswith("resnet"):
        return {"image": random.standard_normal((batch, 3, 224, 224), np.float32)}
    ids = random.integers(30000, size=(batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}
