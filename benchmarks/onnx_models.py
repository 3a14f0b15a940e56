"""ResNet-18, ResNet-50, MiniLM and distilgpt2 under the automatic plan, and the time to a first result.

On a CPU they are the pretrained models, beside onnxruntime. On a GPU, or with --seeded, they are the same
architectures with seeded weights, beside torch. Each timing has a process of its own. On a GPU the inputs
are already on the device, and each call is waited for.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

MODELS = ("resnet18", "resnet50", "minilm", "distilgpt2")
TORCH_MODES = {"torch eager": None, "torch.compile": "default", "with CUDA graphs": "reduce-overhead"}
BUDGET_S, LEAST_SAMPLES, COMPARED = 1.0, 3, 4096
TOLERANCES = {"exact": 1e-4, "tf32": 1e-2}
Run = tuple[Callable[[], Any], Callable[[Any], Any]]
"""One call, which waits for its result; and what makes that result a NumPy array."""


@dataclass(frozen=True)
class Case:
    name: str
    model_file: str
    inputs_file: str
    device: str
    precision: str
    library: str = "ours"
    is_timed: bool = True


def ours(case: Case, inputs: dict[str, Any]) -> Run:
    import fusion_kernels as fk

    plan = fk.Plan(fk.from_onnx(case.model_file, inputs), case.device).with_options(precision=case.precision)
    program = fk.auto_plan(plan).compile()
    if case.device == "gpu":
        inputs = {key: fk.to_device(x, case.device) for key, x in inputs.items()}

    def run() -> Any:
        (result,) = program(**inputs).values()
        program.finish()
        return result

    return run, (lambda result: result.get()) if case.device == "gpu" else np.asarray


def with_onnxruntime(case: Case, inputs: dict[str, Any]) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads()
    session = onnxruntime.InferenceSession(case.model_file, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)[0], np.asarray


def with_torch(case: Case, inputs: dict[str, Any]) -> Run:
    import architectures
    import torch

    torch.set_grad_enabled(False)
    torch.set_num_threads(threads())
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = case.precision == "tf32"
    place, mode = "cuda" if case.device == "gpu" else "cpu", TORCH_MODES[case.library]
    network = architectures.network(case.name).to(place)
    network = torch.compile(network, mode=mode, fullgraph=True) if mode else network
    tensors = [torch.from_numpy(x).to(place) for x in inputs.values()]

    def run() -> Any:
        result = network(*tensors)
        if place == "cuda":
            torch.cuda.synchronize()
        return result

    return run, lambda result: result.cpu().numpy()


def threads() -> int:
    """As many as PoCL takes."""
    return int(os.environ.get("POCL_MAX_PTHREAD_COUNT") or len(os.sched_getaffinity(0)))


def measure(case: Case) -> dict[str, Any]:
    prepare = {"ours": ours, "onnxruntime": with_onnxruntime}.get(case.library, with_torch)
    run, read = prepare(case, dict(np.load(case.inputs_file)))
    result = read(run()).ravel()
    found = {"ready_at": time.time(), "result": result[:: result.size // COMPARED + 1].tolist()}
    del result
    times: list[float] = []
    while case.is_timed and (len(times) < LEAST_SAMPLES or sum(times) < BUDGET_S):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return found | {"median_s": statistics.median(times or [0])}


def in_a_process(case: Case, caches: Path | None = None) -> dict[str, Any]:
    """With `caches`, plans and the driver's builds are kept there, and not where they usually are."""
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    for key in (
        ("FUSION_EXPLORER_CACHE", "XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH") if caches else ()
    ):
        environment[key] = f"{caches}/{key}"
    started, command = time.time(), [sys.executable, __file__, "--case", json.dumps(asdict(case))]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=environment, check=True)
    found: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return found | {"first_s": found["ready_at"] - started}


def files(name: str, batch: int, length: int, is_seeded: bool, folder: Path) -> tuple[str, str]:
    import pretrained

    if is_seeded:
        import architectures

        inputs, path = architectures.inputs(name, batch, length), folder / f"{name}.onnx"
        if not path.exists():
            pretrained.export(architectures.network(name), architectures.inputs(name, 2, 16), path)
    else:
        inputs, path = pretrained.inputs(name, batch, length), pretrained.model_file(name)
    np.savez(folder / "inputs.npz", **inputs)
    return str(path), str(folder / "inputs.npz")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def compare(arguments: argparse.Namespace, folder: Path) -> bool:
    """Prints the tables, and says whether all results agree."""
    is_seeded = arguments.seeded or arguments.device == "gpu"
    peers = list(TORCH_MODES)[: 3 if arguments.device == "gpu" else 2] if is_seeded else ["onnxruntime"]
    row("Model", "Batch", "Ours, ms", *(f"{peer}, ms (our speed)" for peer in peers), "Difference")
    row(*["---"] * (4 + len(peers)))
    agree, starts = True, []
    for name in arguments.models:
        for batch in arguments.batches:
            paths = files(name, batch, arguments.length, is_seeded, folder)
            case = Case(name, *paths, arguments.device, arguments.precision)
            caches = folder / name if batch == arguments.batches[0] else None
            cold = in_a_process(replace(case, is_timed=False), caches) if caches else None
            own, others = in_a_process(case, caches), [in_a_process(replace(case, library=p)) for p in peers]
            starts += [(name, *(each["first_s"] for each in (cold, own, *others)))] if cold else []
            theirs = np.array([other["result"] for other in others])
            difference = np.abs(theirs - own["result"]).max() / np.abs(theirs).max()
            agree = agree and difference < TOLERANCES[arguments.precision]
            own_s, peers_s = own["median_s"], [other["median_s"] for other in others]
            cells = (
                f"{1e3 * peer_s:,.2f} ({peer_s / own_s:.2f}\N{MULTIPLICATION SIGN})" for peer_s in peers_s
            )
            row(name, batch, f"{1e3 * own_s:,.2f}", *cells, f"{difference:.0e}")
    print()
    row(f"To the first result at batch {arguments.batches[0]}, s", "Ours, cold", "Ours, cached", *peers)
    row(*["---"] * (3 + len(peers)))
    for name, *times_s in starts:
        row(name, *(f"{each:.1f}" for each in times_s))
    return agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--precision", choices=TOLERANCES, default="exact", help="on both sides")
    parser.add_argument("--seeded", action="store_true", help="as on a GPU: seeded weights, beside torch")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--batches", nargs="+", type=int, default=(1, 32))
    parser.add_argument("--length", type=int, default=128, help="tokens in a transformer's input")
    parser.add_argument("--case", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.case:
        print(json.dumps(measure(Case(**json.loads(arguments.case)))))
        return 0
    if arguments.precision != "exact" and arguments.device != "gpu":
        parser.error("tf32 needs --device gpu")
    from pretrained import Unavailable

    try:
        with tempfile.TemporaryDirectory() as folder:
            return int(not compare(arguments, Path(folder)))
    except Unavailable as reason:
        raise SystemExit(
            f"{reason}. `make peers` installs the exporters, and --seeded needs no download."
        ) from None


if __name__ == "__main__":
    raise SystemExit(main())
