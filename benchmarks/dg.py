"""A Runge-Kutta step of the DG solvers under four plans, beside `jax.jit` of the same code and NumPy.

The first table of a case is `program.measure()` beside `plan.predict()`. The line below it times calls, each
on the last one's result, in the same way for the best plan and for JAX. JAX runs in a process of its own.
"""

from __future__ import annotations

import argparse
import os
import pickle
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SOLVER = Path(__file__).parents[1] / "kernels" / "workloads" / "dg" / "solver.py"
SAMPLES, SAMPLE_S, TOLERANCE = 5, 0.1, 1e-12


def step_s(step: Callable[[Any], Any], state: Any, wait: Callable[[Any], Any]) -> float:
    def sample(steps: int) -> float:
        own, started = state, time.perf_counter()
        for _ in range(steps):
            own = step(own)
        wait(own)
        return (time.perf_counter() - started) / steps

    sample(1)
    steps = min(max(int(SAMPLE_S / sample(1)), 1), 100)
    return statistics.median(sample(steps) for _ in range(SAMPLES))


def with_jax(path: Path, device: str) -> None:
    """Replace the case in a file by JAX's time and result: the better of a constant mesh and a passed one."""
    os.environ["JAX_PLATFORMS"] = "cuda" if device == "gpu" else "cpu"
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    solver = runpy.run_path(str(SOLVER))
    equation, arrays, state, dt = pickle.loads(path.read_bytes())
    mesh, state = jax.tree.map(jnp.asarray, (solver["Mesh"](*arrays), state))

    def step(mesh: Any, state: Any, dt: float) -> Any:
        return solver["runge_kutta"](solver[equation], mesh, state, dt, jnp)

    passed, constant = jax.jit(step), jax.jit(lambda state, dt: step(mesh, state, dt))
    ways = lambda state: passed(mesh, state, dt), lambda state: constant(state, dt)
    best_s = min(step_s(way, state, jax.block_until_ready) for way in ways)
    path.write_bytes(pickle.dumps((best_s, np.array(passed(mesh, state, dt)))))


def jax_result(equation: str, problem: Any, state: Any, arguments: argparse.Namespace) -> tuple[float, Any]:
    # Its large temporaries would else be mapped, and faulted in, at every call.
    environment = {**os.environ, "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
    environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case")
        path.write_bytes(pickle.dumps((equation, tuple(problem.mesh), state, problem.dt)))
        command = [arguments.peers_python, __file__, "--device", arguments.device, "--jax-case", str(path)]
        subprocess.run(command, env=environment, check=True)
        found: tuple[float, Any] = pickle.loads(path.read_bytes())
    return found


def run_case(equation: str, order: int, arguments: argparse.Namespace) -> bool:
    """Whether all results agree with NumPy's."""
    import fusion_kernels as fk
    from fusion_kernels.workloads.dg import Problem
    from fusion_kernels.workloads.dg.comparison import compare, difference, four_plans, table

    problem = Problem(equation, arguments.cells, order)
    state, dt = problem.exact(0.1), problem.dt
    plans = four_plans(problem.graph(), arguments.device)
    print(f"\n{equation}, order {order}, {len(state[0]):,} elements, on {plans['fused'].device}")
    outcomes = compare(problem, plans)
    print(table(outcomes))

    best = min(outcomes, key=lambda name: outcomes[name].measured.median_s)
    program, on_device = plans[best].compile(), [fk.to_device(u, arguments.device) for u in state]
    ours_s = step_s(lambda state: program(state, dt, 1), on_device, lambda _: program.finish())
    started = time.perf_counter()
    expected = problem.advance(state, dt, 1)
    numpy_s = time.perf_counter() - started
    jax_s, theirs = jax_result(equation, problem, state, arguments)
    print(
        f"calls: {best} {1e3 * ours_s:.3f} ms; jax.jit {1e3 * jax_s:.3f} ms, {jax_s / ours_s:.2f}x that, "
        f"difference {difference(theirs, expected):.0e}; NumPy {1e3 * numpy_s:.0f} ms",
        flush=True,
    )
    differences = difference(theirs, expected), *(own.difference for own in outcomes.values())
    return all(each < TOLERANCE for each in differences)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--equations", nargs="+", choices=("wave", "euler"), default=["wave", "euler"])
    parser.add_argument("--orders", nargs="+", type=int, choices=range(1, 9), default=[1, 3])
    parser.add_argument(
        "--cells", type=int, default=12, help="6 * cells**3 elements: 10,368; 16 gives 24,576"
    )
    parser.add_argument("--peers-python", default=sys.executable, help="a Python that has JAX")
    parser.add_argument("--jax-case", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.jax_case:
        with_jax(arguments.jax_case, arguments.device)
        return 0
    agreed = [run_case(name, order, arguments) for name in arguments.equations for order in arguments.orders]
    return int(not all(agreed))


if __name__ == "__main__":
    raise SystemExit(main())
