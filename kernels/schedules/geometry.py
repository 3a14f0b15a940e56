"""How the rows of a section are spread over lanes, work-items and launches."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .cost import operations, too_scattered
from .index import Var, constant
from .ir import Value
from .machine import WARP, ceil_div, floor_power
from .passes import BLOCK
from .sections import RowsSection

VECTORS_PER_ITEM = 2


@dataclass(frozen=True)
class Geometry:
    width: int
    lanes_in_rows: bool
    """Whether a vector runs along a row, or else holds one element of several rows."""
    items: int = 1
    """The work-items that share a row, or a chunk of one."""
    items_in_rows: bool = True
    """Whether those are neighbours in their group."""
    chunks: int = 1
    groups: int = 1
    """On a CPU, how many work-items to aim for."""
    vectors: int = 1
    """With lanes across rows: the neighbouring vectors that are computed together, to read longer runs."""


def choose_geometry(section: RowsSection) -> Geometry:
    probe, machine = section.probe, section.subgraph.machine
    (row,), columns = probe.axes, probe.lowering.columns
    along = sum(_traffic(load, column) for load in probe.loads for column in columns.values())
    across = sum(_traffic(load, row) for load in probe.loads if load.variables - {row})
    contiguous_rows = section.rows == 1 or along >= across
    width = machine.chosen_width(probe.itemsize)
    if any(
        too_scattered(probe.values, one, width) for one in (columns.values() if contiguous_rows else [row])
    ):
        width = 1
    return (_cpu if machine.is_cpu else _gpu)(section, width, contiguous_rows)


def _traffic(load: Value, variable: Var) -> int:
    """The size of a load's buffer if the variable walks through it element by element."""
    if load.index is None or variable not in load.variables:
        return 0
    middle = {other: constant(other.high // 2) for other in load.variables}
    here = load.index.substitute(middle)
    distances = [
        (load.index.substitute({**middle, variable: middle[variable] + move}) - here).high for move in (1, -1)
    ]
    return math.prod(load.detail.shape) if 1 in distances or -1 in distances else 0


def _cpu(section: RowsSection, width: int, contiguous_rows: bool) -> Geometry:
    probe, machine, rows = section.probe, section.subgraph.machine, section.rows
    columns = probe.lowering.columns
    longest, shortest = max(columns, default=1), min(columns, default=1)
    in_rows = rows < width <= longest or (contiguous_rows and (shortest >= 8 or rows < shortest))
    width = min(width, floor_power(shortest if in_rows else rows))
    vectors = rows if in_rows else ceil_div(rows, width)
    groups = machine.cpu_items(rows * longest * sum(map(operations, probe.values), 1))
    # A further launch costs about as much as a few work-items.
    few = vectors < min(groups, 2 * machine.device.compute_units) and groups >= 4 and longest >= 1 << 14
    if few:
        return Geometry(width, in_rows, chunks=ceil_div(groups, vectors), groups=groups)
    strided = not (in_rows or contiguous_rows) and groups >= 4 and len(probe.values) <= 60
    if in_rows or any(root.in_place for root, _ in section.roots):
        return Geometry(width, in_rows, groups=groups)
    most = min(floor_power(rows // width), 8)
    usual = min(floor_power(max(vectors // machine.device.compute_units, 1)), most) if strided else 1
    together = machine.choose("rows_together", usual, lambda n: n <= most and n * len(probe.values) <= 480)
    return Geometry(width, in_rows, groups=groups, vectors=together)


def _gpu(section: RowsSection, width: int, contiguous_rows: bool) -> Geometry:
    machine, rows, columns = section.subgraph.machine, section.rows, section.probe.lowering.columns
    size, units = machine.item.high + 1, machine.device.compute_units
    longest = max(columns, default=1)
    width = math.gcd(width, *columns) if contiguous_rows else math.gcd(width, rows)
    # With lanes across rows, work-items combine whole vectors, in a local array for each dtype.
    combined = {value.dtype for value in section.probe.values if value.op == "reduce"}
    lane_bytes = size * sum(max(dtype.itemsize, 4) for dtype in combined)
    while not contiguous_rows and width > 1 and width * lane_bytes >= machine.device.local_memory_bytes:
        width //= 2
    length, vectors = (longest // width, rows) if contiguous_rows else (longest, rows // width)

    def covering(count: int) -> int:
        return min(size, floor_power(2 * count - 1))

    if contiguous_rows:
        # A few vectors for each work-item keep loads in flight; one each when the device would idle.
        busy = vectors * length >= 4 * size * units
        each = machine.choose("vectors_per_item", VECTORS_PER_ITEM if busy else 1, lambda n: n <= length)
        items = covering(ceil_div(length, each))
        items = 1 if busy and length <= 4 else max(items, covering(min(length, 4)))
    else:
        wide = size // covering(min(vectors, WARP))
        items = min(wide, covering(ceil_div(8 * size * units, vectors)), covering(length))
    groups, steps = ceil_div(vectors, size // items), ceil_div(length, items)
    chunks = 1
    if groups < 2 * units and steps > (BLOCK if contiguous_rows else 4 * BLOCK):
        chunks = min(ceil_div(8 * units, groups), steps // 4, 2 * math.isqrt(length))
    return Geometry(width, contiguous_rows, items, contiguous_rows, chunks)
