"""A lone matrix product beside the device's BLAS: NumPy's on a CPU, torch's cuBLAS on a GPU.

    python benchmarks/matmul.py [--device gpu] [--json figures.json] [MxKxN[:kind] ...]

A kind is float32 (the default), float64, float16, tf32, or weights: float32 with a constant right operand.
The arrays stay on the device. A sample is the wall time of several runs and one final wait, divided by their
number; the figure is the median. The error is the largest in some rows of the result, against float64 and
relative to the result's root mean square.
Unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE first, or NumPy may be handicapped.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import fusion_kernels as fk

CPU_CASES = ["1024x1024x1024", "1024x1024x1024:float64", "256x256x256", "1009x1013x1019"]
CPU_CASES += ["65536x64x64", "64x65536x64", "8x2048x2048", "2048x2048x1"]
LAYERS = [f"{rows}x768x3072:weights" for rows in (1, 16, 128)]
GPU_CASES = [f"4096x4096x4096:{kind}" for kind in ("float32", "tf32", "float16", "float64")]
GPU_CASES += [
    "1024x1024x1024",
    "4093x4099x4091",
    "1048576x64x64",
    "64x1048576x64",
    "8x8192x8192",
    "8192x8192x1",
]
TOLERANCES = {"float64": 1e-12, "float32": 5e-5, "weights": 5e-5, "tf32": 4e-3, "float16": 4e-3}
SAMPLES, SAMPLE_S = 9, 0.02


def median_s(run, wait):
    def sample(runs):
        start = time.perf_counter()
        for _ in range(runs):
            run()
        wait()
        return (time.perf_counter() - start) / runs

    sample(2)
    runs = int(min(max(SAMPLE_S / sample(2), 1), 200))
    time.sleep(0.2)  # The other library's threads spin for a while.
    return float(np.median([sample(runs) for _ in range(SAMPLES)]))


def peer(a, b, kind, on_gpu):
    """Its time and its result."""
    if not on_gpu:
        out = a @ b
        return median_s(lambda: np.matmul(a, b, out=out), lambda: None), out
    import torch

    torch.backends.cuda.matmul.allow_tf32 = kind == "tf32"
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    a, b = torch.from_numpy(a).cuda(), torch.from_numpy(b).cuda()
    out = a @ b
    return median_s(lambda: torch.matmul(a, b, out=out), torch.cuda.synchronize), out.cpu().numpy()


def compare(case, device):
    sizes, _, kind = case.partition(":")
    (m, k, n), kind = map(int, sizes.split("x")), kind or "float32"
    random, dtype = np.random.default_rng(0), np.float32 if kind in ("tf32", "weights") else kind
    a, b = (random.standard_normal(shape, np.float32).astype(dtype) for shape in ((m, k), (k, n)))
    function, given = ((lambda a: a @ b), [a]) if kind == "weights" else (np.matmul, [a, b])
    plan = fk.Plan(fk.trace(function, *given), device=device)
    program = plan.with_options(precision="tf32" if kind == "tf32" else "exact").compile()
    operands = [fk.to_device(operand, plan.device) for operand in given]
    ours_s = median_s(lambda: program(*operands), operands[0].queue.finish)
    peer_s, theirs = peer(a, b, kind, plan.device.kind != "cpu")

    rows = np.unique(np.linspace(0, m - 1, 61).astype(int))
    exact = a[rows].astype(np.float64) @ b.astype(np.float64)
    errors = [
        float(np.abs(result[rows] - exact).max() / np.sqrt(np.mean(exact**2)))
        for result in (program(*operands).get(), theirs)
    ]
    if not errors[0] <= TOLERANCES[kind]:
        raise SystemExit(f"{case} is wrong: its error is {errors[0]:.1e}.")
    print(
        f"{sizes:>16} {kind:8}{ours_s * 1e6:11,.0f}{peer_s * 1e6:11,.0f}{2e-9 * m * k * n / ours_s:10,.0f}"
        f"{peer_s / ours_s:9.0%}{errors[0]:10.1e}{errors[1]:10.1e}"
    )
    figures = {"median_s": ours_s, "peer_median_s": peer_s, "error": errors[0], "peer_error": errors[1]}
    return {"case": case, "device": plan.device.name, **figures}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    device = fk.Plan(fk.trace(np.negative, np.zeros(1)), device=args.device).device
    print(device)
    print(f"{'M x K x N':>16} {'':8}{'ours, us':>11}{'BLAS, us':>11}{'GFLOP/s':>10}{'of BLAS':>9}", end="")
    print(f"{'error':>10}{'of BLAS':>10}")
    cases = args.cases or (CPU_CASES if device.kind == "cpu" else GPU_CASES) + LAYERS
    figures = [compare(case, device) for case in cases]
    if args.json:
        args.json.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
