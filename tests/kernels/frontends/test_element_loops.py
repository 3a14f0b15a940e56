"""A loop that assigns one element at a time gives a long chain of choices, which must build in good time."""

import subprocess
import sys

SCRIPT = """
import numpy as np, fusion_kernels as fk

def f(weights, x):
    for row, column in np.ndindex(x.shape):
        x[row, column] += weights[row + 1 :, row] @ x[row + 1 :, column]
    return 1.5 * x

weights, x = np.arange(36.0).reshape(6, 6), np.arange(42.0).reshape(6, 7)
program = fk.Plan(fk.trace(f, weights, x)).fuse("*").compile()
np.testing.assert_array_equal(program(weights, x.copy()), f(weights, x))
"""


def test_a_fused_loop_over_elements_builds():
    """In a process of its own, since nothing can interrupt a driver's compiler."""
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, timeout=90)
