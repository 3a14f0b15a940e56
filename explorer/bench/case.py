"""A workload at one size, with NumPy's answer to check every library against."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusion_kernels.workloads import Workload

TOLERANCE = 1e-4
"""The largest error allowed, relative to an element's magnitude plus its array's mean magnitude."""

_BLOCK = 2**16


@dataclass(frozen=True)
class Case:
    """The inputs of one row of the benchmark. Libraries work on copies of `arguments`."""

    workload: Workload
    size: str
    arguments: tuple[Any, ...]
    mutated: tuple[int, ...]
    """The positions of the arguments that a call changes."""
    expected: tuple[NDArray[Any], ...]
    """What NumPy gives for one call: the results, then the mutated arguments."""

    @classmethod
    def of(cls, workload: Workload, size: str) -> Case:
        """Make the arguments, and run NumPy on them once."""
        before = workload.arguments(size)
        after = copies(before)
        results = as_tuple(workload.function(*after))
        mutated = tuple(i for i in range(len(before)) if not np.array_equal(before[i], after[i]))
        return cls(workload, size, before, mutated, results + tuple(after[i] for i in mutated))

    @property
    def compulsory_bytes(self) -> int:
        """The least traffic possible: each array argument read once, each output written once."""
        inputs = [argument for argument in self.arguments if isinstance(argument, np.ndarray)]
        return sum(array.nbytes for array in (*inputs, *self.expected))

    def outputs(self, result: Any, arguments: Sequence[Any]) -> tuple[Any, ...]:
        """What a call produced, in the order of `expected`."""
        return as_tuple(result) + tuple(arguments[i] for i in self.mutated)

    def mismatch(self, outputs: Sequence[NDArray[Any]]) -> str | None:
        """How the outputs of a first call differ from NumPy's, if they do."""
        if len(outputs) != len(self.expected):
            return f"{len(outputs)} outputs, not {len(self.expected)}"
        for i, (actual, expected) in enumerate(zip(outputs, self.expected, strict=True)):
            if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
                return f"output {i} is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
            error = _largest_error(actual.ravel(), expected.ravel())
            if not error <= TOLERANCE:
                return f"output {i} has a relative error of {error:.2g}"
        return None


def copies(arguments: Sequence[Any]) -> list[Any]:
    """The arguments, with each array copied."""
    return [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]


def as_tuple(result: Any) -> tuple[Any, ...]:
    """The arrays that a function returned: none, one or several."""
    if result is None:
        return ()
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def _largest_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """NaN if `actual` holds one. Blocks that fit in cache keep this quick on large arrays."""
    blocks = [slice(start, start + _BLOCK) for start in range(0, expected.size, _BLOCK)]
    scale = sum(float(np.abs(expected[block]).sum()) for block in blocks) / expected.size
    errors = [
        np.max(np.abs(actual[block] - expected[block]) / (np.abs(expected[block]) + scale))
        for block in blocks
    ]
    return float(np.max(errors))
