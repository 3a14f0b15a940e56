"""A fully-fused MLP of width 64 beside torch.compile and JAX: inference, and a training step with Adam.

On a GPU all three compute in float16 with float32 sums and master weights, on 2^21 rows; on a CPU in
float32, on 2^17. Each library runs in a process of its own, on data that is already on the device.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

WIDTH, RATE, SAMPLES = 64, 1e-3, 15
LIBRARIES = ("ours", "torch.compile", "JAX")
Run = tuple[Callable[[], Any], Callable[[Any], Any]]
"""One call; and what waits for its result, and gives a part of it as something that NumPy reads."""


def network(xp: Any, x: Any, weights: list[Any]) -> Any:
    for w, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        x = xp.relu(x @ w + b)
    return x @ weights[-2] + weights[-1]


def adam(xp: Any, weight: Any, slope: Any, mean: Any, square: Any) -> tuple[Any, Any, Any]:
    mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope * slope
    return weight - RATE * mean / (xp.sqrt(square) + 1e-6), mean, square


def ours(x: Any, y: Any, weights: list[Any], trains: bool, scale: float, device: str) -> Run:
    import fusion_kernels as fk

    class xp:
        sqrt, relu = np.sqrt, staticmethod(lambda x: np.maximum(x, 0))

    def infer(x: Any, weights: list[Any]) -> Any:
        return network(xp, x, weights)

    def step(x: Any, y: Any, state: list[list[Any]]) -> Any:
        def loss(weights: list[Any]) -> Any:
            error = network(xp, x, [w.astype(x.dtype) for w in weights]) - y
            return np.mean(np.square(error.astype(np.float32)))

        value, slopes = fk.value_and_grad(loss, loss_scale=scale)([own[0] for own in state])
        for own, slope in zip(state, slopes, strict=True):
            own[0][...], own[1][...], own[2][...] = adam(xp, own[0], slope, *own[1:])
        return value

    def put(array: Any) -> Any:
        return fk.to_device(array, device)

    if trains:
        function, args = step, (put(x), put(y), [[put(w), put(0 * w), put(0 * w)] for w in weights])
    else:
        function, args = infer, (put(x), [put(w.astype(x.dtype)) for w in weights])
    program = fk.auto_plan(fk.Plan(fk.trace(function, *args), device)).compile()
    print(f"ours: {len(program.launches)} launches", file=sys.stderr)
    return lambda: program(*args), lambda result: (result if trains else result[:64]).get()


def with_torch(x: Any, y: Any, weights: list[Any], trains: bool, scale: float, device: str) -> Run:
    import torch

    def put(array: Any) -> Any:
        return torch.from_numpy(array).to("cuda" if device == "gpu" else "cpu")

    x, y, state = put(x), put(y), [[put(w), put(0 * w), put(0 * w)] for w in weights]
    cast = [own[0].to(x.dtype) for own in state]

    def loss(weights: list[Any]) -> Any:
        return scale * (network(torch, x, [w.to(x.dtype) for w in weights]) - y).float().square().mean()

    def step() -> Any:
        slopes, value = torch.func.grad_and_value(loss)([own[0] for own in state])
        for own, slope in zip(state, slopes, strict=True):
            for old, new in zip(own, adam(torch, own[0], slope / scale, *own[1:]), strict=True):
                old.copy_(new)
        return value / scale

    compiled = torch.compile(step if trains else lambda: network(torch, x, cast), fullgraph=True)
    return compiled, lambda result: (result if trains else result[:64]).cpu()


def with_jax(x: Any, y: Any, weights: list[Any], trains: bool, scale: float, device: str) -> Run:
    os.environ["JAX_PLATFORMS"] = "cuda" if device == "gpu" else "cpu"
    import jax
    import jax.numpy as jnp

    class xp:
        sqrt, relu = staticmethod(jnp.sqrt), staticmethod(jax.nn.relu)

    x, y = jnp.asarray(x), jnp.asarray(y)
    if not trains:
        cast, infer = [jnp.asarray(w, x.dtype) for w in weights], jax.jit(lambda x, w: network(xp, x, w))
        return lambda: infer(x, cast), lambda result: result[:64].block_until_ready()

    def step(state: Any, x: Any, y: Any) -> Any:
        def loss(weights: list[Any]) -> Any:
            error = network(xp, x, [w.astype(x.dtype) for w in weights]) - y
            return scale * jnp.mean(jnp.square(error.astype(jnp.float32)))

        value, slopes = jax.value_and_grad(loss)([own[0] for own in state])
        pairs = zip(state, slopes, strict=True)
        return [adam(xp, own[0], slope / scale, *own[1:]) for own, slope in pairs], value / scale

    compiled = jax.jit(step, donate_argnums=0)
    held = [[tuple(jnp.asarray(each) for each in (w, 0 * w, 0 * w)) for w in weights]]

    def run() -> Any:
        held[0], value = compiled(held[0], x, y)
        return value

    return run, lambda result: result.block_until_ready()


def measure(library: str, device: str) -> list[dict[str, Any]]:
    dtype, rows, scale = (np.float16, 1 << 21, 2.0**16) if device == "gpu" else (np.float32, 1 << 17, 1.0)
    rng = np.random.default_rng(0)
    x, y = (np.tile(rng.standard_normal((8192, WIDTH)).astype(dtype), (rows // 8192, 1)) for _ in range(2))
    prepare, calls = (ours, with_torch, with_jax)[LIBRARIES.index(library)], 20 if device == "gpu" else 2
    found = []
    for depth in (5, 12):
        shapes = [((WIDTH, WIDTH), (2 / WIDTH) ** 0.5), ((WIDTH,), 0.1)] * depth
        weights = [(size * rng.standard_normal(shape)).astype(np.float32) for shape, size in shapes]
        for trains in (False, True):
            run, read = prepare(x, y, [w.copy() for w in weights], trains, scale, device)
            checked = [np.asarray(read(run())).astype(np.float64).ravel() for _ in range(3)][-1]
            times = []
            for _ in range(SAMPLES):
                started = time.perf_counter()
                for _ in range(calls):
                    result = run()
                read(result)
                times.append((time.perf_counter() - started) / calls)
            case = f"{'training step' if trains else 'inference'}, {depth} layers"
            found.append({"case": case, "median_s": statistics.median(times), "result": checked.tolist()})
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--peers-python", default=sys.executable, help="a Python that has torch and JAX")
    parser.add_argument("--only", choices=LIBRARIES, help="time one library, and print JSON")
    arguments = parser.parse_args()
    if arguments.only:
        print(json.dumps(measure(arguments.only, arguments.device)))
        return 0

    # The peers' large temporaries would else be mapped, and faulted in, at every call.
    environment = {**os.environ, "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
    results = {}
    for library in LIBRARIES:
        python = sys.executable if library == "ours" else arguments.peers_python
        command = [python, __file__, "--device", arguments.device, "--only", library]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=environment, check=True)
        results[library] = json.loads(done.stdout.splitlines()[-1])
    print(f"{'ms':<26}" + "".join(f"{library:>15}" for library in LIBRARIES) + "   speedup   difference")
    agree = True
    for own, *peers in zip(*results.values(), strict=True):
        finite = [peer["result"] for peer in peers if np.isfinite(peer["result"]).all()]
        difference = float(np.abs(np.array(finite) - own["result"]).max() / np.abs(finite).max())
        agree = agree and difference < (2e-2 if arguments.device == "gpu" else 1e-3)
        times = "".join(f"{1e3 * each['median_s']:>15.3f}" for each in (own, *peers))
        speedup = min(peer["median_s"] for peer in peers) / own["median_s"]
        print(f"{own['case']:<26}{times}{speedup:>9.2f}x{difference:>13.1e}")
        for library, peer in zip(LIBRARIES[1:], peers, strict=True):
            if peer["result"] not in finite:
                print(f"    {library}'s result is not finite, and is left out of the difference")
    return int(not agree)


if __name__ == "__main__":
    raise SystemExit(main())
