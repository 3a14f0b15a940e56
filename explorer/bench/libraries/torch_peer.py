"""The gallery under `torch.compile`, with static shapes.

The setting `graphs` turns on CUDA graphs, and `tuned` turns on max-autotune.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor
from torch.nn import functional

import fusion_kernels as fk

from ..case import Case
from ..contender import Contender, Unavailable, find_gpu

_MODES: dict[tuple[str, ...], str] = {
    (): "default",
    ("graphs",): "reduce-overhead",
    ("tuned",): "max-autotune-no-cudagraphs",
    ("tuned", "graphs"): "max-autotune",
}


class Runner:
    def __init__(self, device: fk.DeviceSpec, *settings: str) -> None:
        self.mode, self.graphs = _MODES[settings], "graphs" in settings
        if device.kind == "cpu":
            if self.graphs:
                raise Unavailable("it runs only on GPUs")
            torch.set_num_threads(device.compute_units)
            self.device = torch.device("cpu")
            # Where its probe of the C++ compiler fails, torch silently generates scalar code.
            simd = importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()
            place = f"{torch.get_num_threads()} threads, with {simd or 'NO SIMD: check its C++ compiler'}"
        else:
            names = [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())]
            self.device = torch.device("cuda", find_gpu(names, device))
            place = names[self.device.index]
        self.description = f"torch.compile {torch.__version__}, {self.mode}, on {place}"

    def prepare(self, case: Case) -> Contender:
        # Dynamo keeps its cache on the code object. Were that shared, other sizes and modes would add
        # guards to each call, and count to the recompile limit.
        function = FunctionType(FUNCTIONS[case.workload.name].__code__.replace(), globals())
        compiled = torch.compile(function, fullgraph=True, dynamic=False, mode=self.mode)
        arguments = [
            torch.tensor(argument, device=self.device) if isinstance(argument, np.ndarray) else argument
            for argument in case.arguments
        ]
        call: Callable[[], Any] = partial(compiled, *arguments)
        if self.graphs:
            call = self._record(call, arguments)
        else:
            call()
        for i in case.mutated:
            arguments[i].copy_(torch.from_numpy(case.arguments[i]))
        return Contender(
            call=call,
            wait=self._wait,
            fetch=lambda result: [tensor.cpu().numpy() for tensor in case.outputs(result, arguments)],
        )

    def _record(self, call: Callable[[], Any], arguments: list[Any]) -> Callable[[], Any]:
        """The call as the replay of a CUDA graph that copies no input. Torch would fall back in silence."""
        trees = importlib.import_module("torch._inductor.cudagraph_trees")
        counts = importlib.import_module("torch._dynamo.utils").counters["inductor"]
        for argument in arguments:
            if isinstance(argument, Tensor):
                # Other inputs are copied at every call, or rule out the graph if they are mutated.
                torch._dynamo.mark_static_address(argument, guard=False)
        begin_step = trees.mark_step_begin

        def step() -> Any:
            begin_step()
            return call()

        before = counts.copy()
        for _ in range(3):  # It warms up, records, then replays.
            step()
        during = counts - before
        manager = trees.get_manager(self.device.index, create_if_none_exists=False)
        if during["cudagraph_skips"] or not manager or manager.path_state != trees.ExecutionState.EXECUTION:
            raise RuntimeError("torch replays no CUDA graph; TORCH_LOGS=cudagraphs says why")
        if during["cudagraph_recorded_non_static_inputs"]:
            raise RuntimeError("the CUDA graph copies its inputs")
        return step

    def _wait(self, result: object) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)


@contextmanager
def tuning_in_turns(lock_path: Path) -> Iterator[None]:
    """Let one process at a time measure a candidate kernel, so that a shared GPU sways no choice."""
    tuner = importlib.import_module("torch._inductor.runtime.triton_heuristics").CachingAutotuner
    measure, lock = tuner.bench, FileLock(lock_path)

    def measure_alone(*arguments: Any, **options: Any) -> Any:
        with lock.acquire(poll_interval=0.005):
            return measure(*arguments, **options)

    tuner.bench = measure_alone
    try:
        yield
    finally:
        tuner.bench = measure


def gelu_layer_norm(x: Tensor, bias: Tensor, residual: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    y = functional.gelu(x + bias, approximate="tanh") + residual
    return functional.layer_norm(y, y.shape[-1:], gamma, beta, eps=1e-5)


def in_place_pair(a: Tensor, b: Tensor) -> Tensor:
    a += b
    return a * b


def normal_cdf(x: Tensor) -> Tensor:
    k = 1 / (1 + 0.2316419 * x.abs())
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = torch.exp(-0.5 * x * x) * series * (1 / math.sqrt(2 * math.pi))
    return torch.where(x > 0, 1 - tail, tail)


def black_scholes(
    spot: Tensor, strike: Tensor, years: Tensor, rate: float, volatility: float
) -> tuple[Tensor, Tensor]:
    spread = volatility * torch.sqrt(years)
    d1 = (torch.log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread
    discounted = strike * torch.exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    return call, call - spot + discounted


def adam_step(
    weights: Tensor,
    gradient: Tensor,
    m: Tensor,
    v: Tensor,
    step: int,
    rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> None:
    m.mul_(beta1).add_(gradient, alpha=1 - beta1)
    v.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
    weights.addcdiv_(m, (v / (1 - beta2**step)).sqrt() + epsilon, value=-rate / (1 - beta1**step))


def masked_softmax(scores: Tensor, mask: Tensor, scale: float) -> Tensor:
    return torch.softmax(torch.where(mask, scores * scale, -math.inf), dim=-1)


def jacobi_step(u: Tensor, source: Tensor, h: float) -> Tensor:
    neighbours = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    new = u.clone()
    new[1:-1, 1:-1] = 0.25 * (neighbours + h * h * source[1:-1, 1:-1])
    return new


def unsharp_mask(image: Tensor, amount: float) -> Tensor:
    x = functional.pad(image[None], (2, 2, 2, 2), mode="replicate")[0]
    x = 0.0625 * (x[:-4] + x[4:]) + 0.25 * (x[1:-3] + x[3:-1]) + 0.375 * x[2:-2]
    x = 0.0625 * (x[:, :-4] + x[:, 4:]) + 0.25 * (x[:, 1:-3] + x[:, 3:-1]) + 0.375 * x[:, 2:-2]
    return torch.clamp(image + amount * (image - x), 0.0, 1.0)


def calibrate(spectra: Tensor, microns: Tensor) -> Tensor:
    sunlight = microns**-5.0 / torch.expm1(14388 / 5772 / microns)
    depth = 0.0088 * microns**-4.05 + 0.1 * microns**-1.3
    return spectra / (sunlight * torch.exp(-1.5 * depth) * (1 + 0.05 * torch.sin(20 / microns)))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "gelu_layer_norm": gelu_layer_norm,
    "in_place_pair": in_place_pair,
    "black_scholes": black_scholes,
    "adam": adam_step,
    "masked_softmax": masked_softmax,
    "jacobi": jacobi_step,
    "unsharp_mask": unsharp_mask,
    "calibration": calibrate,
}
