"""The key to the graph. It lists only what is on show."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

import fusion_kernels as fk

from ..charts.palette import ASSUMED, BOUNDS, shade, tint
from ..drawing.layout import Layout
from ..editing.buffers import has_launches
from ..editing.selection import assumptions_within
from .parts import swatch


def _box(colour: str, strength: float, style: str = "") -> str:
    look = f"border: 1px solid {colour}; background: {tint(colour, strength)}"
    return f"<i class='swatch {style}' style='{look}'></i>"


def graph_key(plan: fk.Plan, colouring: str, colours: Mapping[str, str], layout: Layout) -> str:
    devices = plan.devices
    if not plan.groups:
        return ""
    colour = colours[devices[0].id]
    items = [
        f"<span><b>{escape(short)}</b> = {escape(name)}</span>" for name, short in layout.initials.items()
    ]
    if len(layout.boxes) > len(layout.members):
        items.append("<span><i class='swatch array'></i>array</span>")
    items += [
        f"<span title='{escape(device.name)}'>{_box(colours[device.id], 0.08)}on {escape(device.id)}"
        f"{', described' * device.is_described}</span>"
        for device in devices
    ]
    items.append(f"<span>{swatch(shade(colour))}selected</span>")
    if any(len(group.nodes) > 1 for group in plan.groups):
        items.append(f"<span>{_box(colour, 0.25, 'hull')}fused group</span>")
    if colouring == "bound":
        items += [
            f"<span>{swatch(tint(ink, 0.4))}<b>{kind[0].upper()}</b>{kind[1:]} bound</span>"
            for kind, ink in BOUNDS.items()
        ]
    if colouring == "time":
        shades = f"background: linear-gradient(to right, white, {tint(colour, 0.45)})"
        items.append(f"<span><i class='swatch heat' style='{shades}'></i>share of the time</span>")
    if layout.edges:
        items.append("<span><i class='stroke wedge'></i>more bytes</span>")
    if len(layout.members) < len(plan.graph.kernels):
        items.append("<span><b>(12)</b> nodes; double-click to open</span>")
    if plan.graph.loops:
        items.append("<span><i class='swatch loop'></i>loop, &times; its steps</span>")
    if has_launches(plan.graph):
        items += _launch_legend(plan, layout)
    if len(devices) > 1:
        items.append("<span><i class='stroke transfer'></i>transfer</span>")
    return f"<div class='legend stacked'>{''.join(items)}</div>"


def _launch_legend(plan: fk.Plan, layout: Layout) -> list[str]:
    graph = plan.graph
    entries = (
        (
            any(assumptions_within(plan, g.nodes) for g in plan.groups),
            _box(ASSUMED, 0.25, "hull"),
            "assumed independent",
        ),
        (
            any(graph[name].op != "launch" for name in graph.kernels),
            "<i class='swatch launch'></i>",
            "your kernel",
        ),
        (
            any(graph[name].attrs.get("problem") for name in graph.kernels),
            "<i class='swatch opaque'></i>",
            "not analysed",
        ),
        (layout.markers, "<i class='switch'></i>", "buffer is kept"),
        (layout.markers, "<i class='switch on'></i>", "temporary"),
        (any(edge.value is None for edge in layout.edges), "<i class='stroke dashed'></i>", "order only"),
    )
    return [f"<span>{sign}{meaning}</span>" for shown, sign, meaning in entries if shown]
