"""The layers that show a graph under a plan."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import holoviews as hv
import numpy as np
from bokeh.transform import factor_hatch

import fusion_kernels as fk

from ..drawing.hulls import hull
from ..drawing.layout import BOX_HEIGHT, Layout
from ..drawing.wiring import reads
from ..editing.selection import assumptions_within
from ..units import amount, array_type, work_items
from . import palette
from .edges import strokes
from .hooks import named

_BARE: dict[str, Any] = {"apply_ranges": False, "default_tools": []}


def backdrop_layer(layout: Layout, plan: fk.Plan, colours: Mapping[str, str]) -> hv.Overlay:
    """Hulls and transfers."""
    device_of, box_of = _devices(plan), layout.box_of
    crossing = {
        (box_of[source], box_of[name])
        for source, _, name in reads(plan.graph)
        if device_of.get(source, device_of[name]) != device_of[name]
    }
    moved = (edge.points for edge in layout.edges if edge.value and (edge.source, edge.target) in crossing)
    transfers = hv.Curve(strokes(moved), group="Transfers").opts(
        color=palette.TRANSFER, line_width=2.8, line_dash="4 2", **_BARE
    )
    return hv.Overlay([_hulls(layout, plan, colours), transfers])


def refusal_layer(layout: Layout, selected: Iterable[str], refusals: Iterable[fk.Refusal]) -> hv.Curve:
    """A frame around each node that breaks a rule, and the path out of the selection and back."""
    inside = {layout.box_of[name] for name in selected}
    named_by = [(one.rule, {layout.box_of[n] for n in one.nodes if n in layout.box_of}) for one in refusals]
    blamed = {box for _, boxes in named_by if boxes != inside for box in boxes}
    between = {box for rule, boxes in named_by if rule == "cycle" for box in boxes}
    lines = [
        edge.points
        for edge in layout.edges
        if {edge.source, edge.target} <= blamed
        or ({edge.source, edge.target} <= between | inside and {edge.source, edge.target} & between)
    ]
    for box in map(layout.boxes.__getitem__, sorted(blamed)):
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)])
        lines.append((box.x, box.y) + corners * (box.width / 2 + 2, BOX_HEIGHT / 2 + 2))
    return hv.Curve(strokes(lines), group="Refusal").opts(
        color=palette.ASSUMED, line_width=2.8, hooks=[named("refusal")], **_BARE
    )


def preview_layer(layout: Layout, parts: Iterable[Iterable[str]]) -> hv.Curve:
    """A dashed outline around the boxes that hold each set of nodes."""
    sets = (tuple(dict.fromkeys(layout.box_of[name] for name in part)) for part in parts)
    rings = (
        ring for boxes in sets for outline, holes in hull(layout, boxes, 1.5) for ring in (outline, *holes)
    )
    return hv.Curve(strokes(rings), group="Preview").opts(
        color=palette.ESTIMATE, line_width=2.2, line_dash="6 3", hooks=[named("preview")], **_BARE
    )


def _devices(plan: fk.Plan) -> dict[str, str]:
    return {name: group.device.id for group in plan.groups for name in group.nodes}


def _hulls(layout: Layout, plan: fk.Plan, colours: Mapping[str, str]) -> hv.Polygons:
    polygons = [
        {
            "x": outline[:, 0],
            "y": outline[:, 1],
            "holes": [list(holes)],
            "colour": palette.ASSUMED if assumptions_within(plan, group.nodes) else colours[group.device.id],
        }
        for group in plan.groups
        if len(group.nodes) > 1 and (boxes := layout.boxes_within(group.nodes))
        for outline, holes in hull(layout, boxes)
    ]
    # HoloViews picks the glyph at the first drawing, and only one that has met a hole can draw them later.
    # It sends the colours as a column, which the hatching needs, only if there are several.
    nothing = np.zeros((3, 2))
    for clear in ("#ffffff00", "#00000000"):
        polygons.append({"x": nothing[:, 0], "y": nothing[:, 1], "holes": [[nothing]], "colour": clear})
    look = {"fill_color": "colour", "line_color": "colour", "fill_alpha": 0.16, "line_alpha": 0.8}
    return hv.Polygons(polygons, vdims="colour", group="Hulls").opts(
        **look, line_width=1.3, hooks=[_hatch_assumed], **_BARE
    )


def _hatch_assumed(plot: Any, element: hv.Element) -> None:
    """So that colour is not the only sign. HoloViews has no option for it."""
    if (glyph := plot.handles["glyph"]).hatch_pattern is None:
        pattern = factor_hatch("fill_color", ["x"], [palette.ASSUMED])
        glyph.update(hatch_pattern=pattern, hatch_color=palette.ASSUMED, hatch_alpha=0.2)


def _kind(node: fk.Node) -> str:
    if node.op == "launch":
        return f"kernel {node.attrs['call'].kernel}, {work_items(node)}"
    if node.op == "host_call":
        return f"{node.attrs['call'].name}, on the host"
    return f"{node.op}, {array_type(node)}, {amount(node.nbytes, 'B')}"


def _texts(layout: Layout, graph: fk.Graph, box: str) -> tuple[str, str, str]:
    """What a box is, where it comes from, and what is wrong with it."""
    if box not in graph.position:
        return f"{len(layout.members[box])} nodes", "Double-click to open it.", ""
    node = graph[box]
    origin = f"{Path(node.origin.file).name}:{node.origin.line}  {node.origin.text}" if node.origin else ""
    return _kind(node), origin, node.attrs.get("problem", "")


def describe(layout: Layout, graph: fk.Graph, names: Iterable[str]) -> dict[str, list[Any]]:
    """The columns that boxes, their labels and their tooltips are drawn from."""
    boxes = [(name, layout.boxes[name]) for name in names]
    rows = [(box.x, box.y, box.width, box.label, name, *_texts(layout, graph, name)) for name, box in boxes]
    columns = ("x", "y", "width", "label", "name", "kind", "origin", "problem")
    return {column: [row[place] for row in rows] for place, column in enumerate(columns)}


def box_devices(layout: Layout, plan: fk.Plan) -> dict[str, list[str]]:
    """For each box that computes, where its nodes run."""
    device_of = _devices(plan)
    return {box: sorted({device_of[name] for name in names}) for box, names in layout.members.items()}


def highlighted(layout: Layout, selection: Iterable[str]) -> list[int]:
    """The places of the boxes that hold a selected node."""
    boxes = {layout.box_of[name] for name in selection}
    return [place for place, box in enumerate(layout.members) if box in boxes]


def nodes_layer(
    layout: Layout, plan: fk.Plan, selection: Iterable[str], colouring: str, colours: Mapping[str, str]
) -> hv.Points:
    """What the tools select: `layout.members`, in order."""
    devices = box_devices(layout, plan).values()
    fused = {name for group in plan.groups if len(group.nodes) > 1 for name in group.nodes}
    columns = describe(layout, plan.graph, layout.members)
    columns["kind"] = [
        f"{kind}, on {', '.join(own)}" for kind, own in zip(columns["kind"], devices, strict=True)
    ]
    columns["colour"] = [palette.EDGE if own[1:] else colours[own[0]] for own in devices]
    columns["fill"] = [
        # Clear boxes lie over the shades that the notes give them.
        "#ffffff00" if colouring != "device" else "#ffffff" if box in fused else palette.tint(colour, 0.08)
        for box, colour in zip(layout.members, columns["colour"], strict=True)
    ]
    columns["hatch"] = ["/" if problem else " " for problem in columns["problem"]]
    columns["selected_fill"] = [palette.shade(colour) for colour in columns["colour"]]
    # A hover tool makes HoloViews send every column, which the boxes are drawn from.
    return hv.Points(columns, ["x", "y"], list(columns)[2:], group="Nodes").opts(
        alpha=0,
        selection_alpha=0,
        nonselection_alpha=0,
        tools=["hover"],
        selected=highlighted(layout, selection),
        hooks=[named("nodes")],
        **_BARE,
    )
