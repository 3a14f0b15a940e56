"""Quantities as people read them."""

from __future__ import annotations

import math

import fusion_kernels as fk

ABOUT = "\N{ALMOST EQUAL TO}\N{THIN SPACE}"
"""It stands before every figure that is predicted."""
_TIMES = ((1.0, "s"), (1e-3, "ms"), (1e-6, "\N{MICRO SIGN}s"), (1e-9, "ns"))
_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""))


def _scaled(value: float, steps: tuple[tuple[float, str], ...]) -> str:
    rounded = float(f"{value:.3g}")
    scale, suffix = next((step for step in steps if rounded >= step[0]), steps[-1])
    scaled = rounded / scale
    decimals = 0 if scaled >= 100 or scaled == 0 else 1 if scaled >= 10 else 2
    return f"{scaled:.{decimals}f} {suffix}"


def duration(seconds: float) -> str:
    return _scaled(seconds, _TIMES) if seconds else "0 s"


def estimate(seconds: float) -> str:
    return ABOUT + duration(seconds)


def round_step(end: float) -> float:
    """Between the ticks of an axis that is to have at least three."""
    power = 10.0 ** math.floor(math.log10(end / 3))
    return next((power * each for each in (5, 2) if power * each <= end / 3), power)


def tick(time_s: float, end_s: float) -> str:
    scale, unit = (1, "s") if end_s >= 2 else (1e-3, "ms") if end_s >= 2e-3 else (1e-6, "\N{MICRO SIGN}s")
    return f"{time_s / scale:.5g} {unit}" if time_s else "0"


def amount(value: float, unit: str) -> str:
    """Three significant digits and a decimal prefix: `amount(2.5e9, "B/s")` is 2.50 GB/s."""
    if unit == "B" and value < 1000:
        return f"{value:.0f} B"
    return _scaled(value, _PREFIXES) + unit


def rate(value: float | None, seconds: float, unit: str) -> str:
    if value is None:
        return "unknown"
    return amount(value / seconds, f"{unit}/s") if value and seconds > 0 else "\N{EN DASH}"


def share(part: float, whole: float) -> str:
    if not whole:
        return "\N{EN DASH}"
    return f"{part / whole:.0%}" if part >= 0.01 * whole else f"{part / whole:.1%}"


def gain(gain_s: float, prediction: fk.Prediction | None) -> str:
    """As a share of the predicted time, since the model's bias could make it exceed the measured whole."""
    size = ABOUT + share(abs(gain_s), prediction.time_s) if prediction else estimate(abs(gain_s))
    return f"{size} {'less' if gain_s >= 0 else 'more'} time"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def work_items(launch: fk.Node) -> str:
    items = launch.attrs["call"].range
    sizes = [
        " \N{MULTIPLICATION SIGN} ".join(map(str, each[: items.dimensions]))
        for each in (items.size, items.local)
        if each
    ]
    return " in groups of ".join([f"{sizes[0]} work-item{'s' * (items.items != 1)}", *sizes[1:]])


def dimensions(shape: tuple[int, ...]) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, shape)) or "scalar"


def array_type(node: fk.Node) -> str:
    return f"{node.dtype}[{', '.join(map(str, node.shape))}]"
