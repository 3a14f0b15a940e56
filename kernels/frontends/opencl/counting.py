"""Counts the points of a set without visiting them."""

from __future__ import annotations

import math
from functools import partial
from itertools import combinations
from typing import TypeAlias

import islpy as isl
import numpy as np

from .symbolic.solver import CONTEXT, LOCK, attempt

Row: TypeAlias = tuple[int, ...]
Rows: TypeAlias = dict[Row, int]
"""The constraints `row . point + constant >= 0`."""

_MAX_ROWS = 2**20
_MAX_PAIRED = 64
_TYPES = (isl.dim_type.set, isl.dim_type.div, isl.dim_type.param, isl.dim_type.cst)


def count(points: isl.Set | isl.BasicSet) -> int:
    """How many points a bounded set has.

    It is exact for boxes, strides and their unions at any size, and for other shapes that have at most a
    million rows along their longest direction. Beyond that, and for sets that are too intricate for isl to
    split into disjoint pieces, it is an upper bound.
    """
    with LOCK:
        own = isl.Set.read_from_str(CONTEXT, points.to_str())
        if not own.is_bounded():
            raise ValueError(f"The set {points} is not bounded.")
        found = attempt(partial(count_points, own))
        if found == 0:
            return 0
        if found is None:
            pieces = [attempt(partial(count_points, piece.to_set())) for piece in own.get_basic_sets()]
            found = None if None in pieces else sum(piece or 0 for piece in pieces)
        hull = own.remove_divs()
        box = 0 if hull.is_empty() else math.prod(high - low + 1 for low, high in _extents(hull))
        return box if found is None else min(box, found)


def count_points(points: isl.Set) -> int:
    """`count`, for a set in the solver's context and with no limit of its own on isl's work."""
    pieces = (points.coalesce() if points.n_basic_set() > 1 else points).get_basic_sets()
    if len(pieces) > _MAX_PAIRED or not all(a.is_disjoint(b) for a, b in combinations(pieces, 2)):
        pieces = points.compute_divs().coalesce().make_disjoint().get_basic_sets()
    total = 0
    for piece in pieces:
        lifted = piece.lift()
        if not lifted.is_wrapping() or not piece.dim(isl.dim_type.div) or lifted.unwrap().is_single_valued():
            total += _count_piece(lifted.flatten())
        else:  # several values of its hidden variables give the same point
            parts = piece.to_set().compute_divs().make_disjoint().compute_divs().get_basic_sets()
            total += sum(_count_piece(part.lift().flatten()) for part in parts)
    return total


def _extents(points: isl.Set) -> list[tuple[int, int]]:
    axes = range(points.dim(isl.dim_type.set))
    return [(int(points.dim_min_val(at).to_str()), int(points.dim_max_val(at).to_str())) for at in axes]


def _count_piece(piece: isl.BasicSet) -> int:
    if piece.is_empty():
        return 0
    rows: Rows = {}
    for matrix, signs in (
        (piece.equalities_matrix(*_TYPES), (1, -1)),
        (piece.inequalities_matrix(*_TYPES), (1,)),
    ):
        for at in range(matrix.rows()):
            *factors, constant = (int(matrix.get_element_val(at, n).to_str()) for n in range(matrix.cols()))
            for sign in signs:
                _add(rows, tuple(sign * factor for factor in factors), sign * constant)
    size = piece.dim(isl.dim_type.set)
    if not _add_bounds(rows, size):
        for at, (low, high) in enumerate(_extents(piece.to_set())):
            _add(rows, _unit(size, at, 1), -low)
            _add(rows, _unit(size, at, -1), high)
    rows = _straightened(rows, size)
    box = [(-rows[_unit(size, at, 1)], rows[_unit(size, at, -1)]) for at in range(size)]
    # Constraints that the box implies would only tie its axes together.
    slanted = {row: constant for row, constant in rows.items() if _least(row, box) + constant < 0}
    groups = [{at} for at in range(size)]
    for row in slanted:
        tied = [group for group in groups if any(row[at] and box[at][0] < box[at][1] for at in group)]
        groups = [group for group in groups if group not in tied] + [set().union(*tied)]
    return math.prod(_count_group(sorted(group), box, slanted) for group in groups if group)


def _unit(size: int, at: int, sign: int) -> Row:
    return tuple(sign * (axis == at) for axis in range(size))


def _add(rows: Rows, row: Row, constant: int) -> None:
    if common := math.gcd(*row):
        row, constant = tuple(factor // common for factor in row), constant // common
        rows[row] = min(constant, rows.get(row, constant))


def _add_bounds(rows: Rows, size: int) -> bool:
    """Bounds each axis by way of the bounds on the others, and says whether all are bounded."""
    units = {(at, sign): _unit(size, at, sign) for at in range(size) for sign in (1, -1)}
    slanted = [(row, constant) for row, constant in rows.items() if sum(map(abs, row)) > 1]
    for _ in range(size):
        for row, constant in slanted:
            ends = {at: rows.get(units[at, -1 if own > 0 else 1]) for at, own in enumerate(row) if own}
            for at in ends:
                others = [(abs(row[n]), end) for n, end in ends.items() if n != at]
                if all(end is not None for _, end in others):
                    slack = constant + sum(factor * (end or 0) for factor, end in others)
                    _add(rows, units[at, 1 if row[at] > 0 else -1], slack // abs(row[at]))
        if all(unit in rows for unit in units.values()):
            return True
    return not size


def _least(row: Row, box: list[tuple[int, int]]) -> int:
    return sum(factor * ends[factor < 0] for factor, ends in zip(row, box, strict=True))


def _straightened(rows: Rows, size: int) -> Rows:
    """Changes coordinates, keeping the count, so that narrow slanted slabs lie along the axes."""

    def width(row: Row) -> float:
        opposite = rows.get(tuple(-factor for factor in row))
        return math.inf if opposite is None else rows[row] + opposite

    while True:
        widths = [width(_unit(size, at, 1)) for at in range(size)]
        fixed = {at: -rows[_unit(size, at, 1)] for at in range(size) if widths[at] == 0}
        if tied := [row for row in rows if sum(map(abs, row)) > 1 and any(row[at] for at in fixed)]:
            for row in tied:
                constant = rows.pop(row) + sum(row[at] * number for at, number in fixed.items())
                _add(rows, tuple(0 if at in fixed else factor for at, factor in enumerate(row)), constant)
            continue
        options = [
            (own, -widths[at], at, row)
            for row in rows
            if (own := width(row)) < math.inf
            for at in range(size)
            if row[at] == 1 and own < widths[at]
        ]
        if not options:
            return rows
        *_, at, slab = min(options)
        old, rows = rows, {}
        for row, constant in old.items():
            new = tuple(row[at] if n == at else row[n] - row[at] * slab[n] for n in range(size))
            _add(rows, new, constant)


def _count_group(axes: list[int], box: list[tuple[int, int]], slanted: Rows) -> int:
    """Lists the points of all axes but the longest, and measures the run along that from each."""
    axes.sort(key=lambda at: box[at][1] - box[at][0])
    rows = [(row, constant) for row, constant in slanted.items() if any(row[at] for at in axes)]
    if not rows or box[axes[-1]][0] == box[axes[-1]][1]:
        return math.prod(box[at][1] - box[at][0] + 1 for at in axes)
    reach = max(abs(c) + sum(abs(f) * max(map(abs, e)) for f, e in zip(r, box, strict=True)) for r, c in rows)
    dtype = np.dtype(np.int64 if reach < 2**61 else object)
    listed: dict[int, np.ndarray[tuple[int, ...], np.dtype[np.int64]]] = {}
    length = 1
    for depth, axis in enumerate(axes):
        low, high = (np.full(length, end, dtype) for end in box[axis])
        for row, constant in rows:
            if row[axis]:
                free = tuple(0 if at == axis or at in listed else -factor for at, factor in enumerate(row))
                rest = (
                    sum(row[at] * own for at, own in listed.items() if row[at]) + constant - _least(free, box)
                )
                if row[axis] > 0:
                    low = np.maximum(low, -(rest // row[axis]))
                else:
                    high = np.minimum(high, rest // -row[axis])
        runs = np.maximum(high - low + 1, 0)
        total = int(runs.sum(dtype=object if int(runs.max(initial=0)) * length >= 2**62 else None))
        if depth == len(axes) - 1 or total > _MAX_ROWS or not total:
            return total * math.prod(box[at][1] - box[at][0] + 1 for at in axes[depth + 1 :])
        runs = runs.astype(np.int64)
        listed = {at: np.repeat(own, runs) for at, own in listed.items()}
        listed[axis] = np.repeat(low - (np.cumsum(runs) - runs), runs) + np.arange(total)
        length = total
    raise AssertionError
