"""When each kernel and transfer runs, and how much memory is live meanwhile, as HTML.

Plain elements can be sent and drawn in a few milliseconds, which leaves the processor to the next timing.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from html import escape

import fusion_kernels as fk

from ..results.breakdown import one_step_clock
from ..units import ABOUT, amount, duration, estimate, round_step, tick
from . import palette

Clock = Callable[[float], float]

_MOST_SPANS = 3000
_MOST_STEPS = 150
_THIN = 0.006
"""A bar of a smaller share of the axis would be all border."""


def timeline_chart(
    graph: fk.Graph,
    timing: fk.Measurement | None,
    prediction: fk.Prediction | None,
    selected: Set[str],
    colours: Mapping[str, str],
) -> str:
    """The measured run above the predicted one, on one axis."""
    given = {"Measured": timing and timing.timeline, "Predicted": prediction and prediction.timeline}
    runs = {title: (spans, one_step_clock(graph, spans)) for title, spans in given.items() if spans}
    ends_s = {title: clock(max(span.end_s for span in spans)) for title, (spans, clock) in runs.items()}
    if not (end_s := max(ends_s.values(), default=0.0)):
        return ""
    rows = []
    for title, (spans, clock) in runs.items():
        say = duration if title == "Measured" else estimate
        note = "one profiled run, by the device's clock" if title == "Measured" else "by a model"
        note += ", one step of each loop" * bool(graph.loops)
        note += f", the {_MOST_SPANS} longest steps" * (len(spans) > _MOST_SPANS)
        style = "measured" if title == "Measured" else "estimate"
        rows.append(f"<h5 class='{style}'><span><b>{title} {say(ends_s[title])}</b> {note}</span></h5>")
        for lane, own in lanes(spans).items():
            bars = "".join(_bar(span, clock, end_s, say, selected, colours) for span in own)
            label = escape(lane)
            rows.append(
                f"<div class='lane {style}'><label title='{label}'>{label}</label><div>{bars}</div></div>"
            )
    return f"<div class='chart timeline'>{''.join(rows)}{_axis(end_s)}</div>"


def lanes(spans: Sequence[fk.Span]) -> dict[str, list[fk.Span]]:
    """Each device's queues, and then the transfers for each direction."""
    found: dict[tuple[str, str, int], list[fk.Span]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.start_s - span.end_s)[:_MOST_SPANS]:
        source = span.source.id if span.source and span.source != span.device else ""
        found[source, span.device.id, 0 if source else span.queue].append(span)
    several = {device for _, device, queue in found if queue}
    return {
        f"{source} \N{RIGHTWARDS ARROW} {device}"
        if source
        else device + f", queue {queue + 1}" * (device in several): own
        for (source, device, queue), own in sorted(found.items())
    }


def _bar(
    span: fk.Span,
    clock: Clock,
    end_s: float,
    say: Callable[[float], str],
    selected: Set[str],
    colours: Mapping[str, str],
) -> str:
    start, width = clock(span.start_s) / end_s, (span.end_s - span.start_s) / end_s
    colour = palette.TRANSFER if span.source else colours[span.device.id]
    hint = f"{span.name}: {say(span.end_s - span.start_s)}"
    hint += f", {amount(span.moved_bytes, 'B')} from {span.source.id}" if span.source else ""
    hint += f", {len(span.nodes)} nodes" * (len(span.nodes) > 1) + ", on the critical path" * span.is_critical
    label = span.name.rpartition("/")[2] + f" +{len(span.nodes) - 1}" * bool(span.nodes[1:])
    style = "critical " * span.is_critical + "transfer " * bool(span.source)
    style += "thin " * (width < _THIN)
    style += "selected" * (not span.source and not selected.isdisjoint(span.nodes))
    return (
        f"<a class='{style}' style='left:{start:.3%};width:{width:.3%};--colour:{colour}' "
        f"title='{escape(hint)}' data-node='{escape(span.nodes[0])}'>"
        f"<span>{escape(label)}</span></a>"
    )


def _axis(end_s: float, title: str = "") -> str:
    """The style sheet shows the finer ticks once a zoom has made room for them."""
    step_s = round_step(end_s) / 20
    ticks = "".join(
        f"<i class='{'' if at % 20 == 0 else 'fine' if at % 5 == 0 else 'finest'}' "
        f"style='left:{at * step_s / end_s:.3%}'>{tick(at * step_s, end_s)}</i>"
        for at in range(int(0.94 * end_s / step_s) + 1)
    )
    return f"<div class='lane axis'><label>{title}</label><div>{ticks}</div></div>"


def memory_chart(
    graph: fk.Graph, timing: fk.Measurement | None, prediction: fk.Prediction, colours: Mapping[str, str]
) -> str:
    """For each device, the bytes that are live under the line of all that the program holds."""
    clock = one_step_clock(graph, prediction.timeline)
    measured = timing.peak_bytes if timing else {}
    top = max([*prediction.peak_bytes.values(), *measured.values()], default=0)
    if not (top and (end_s := clock(prediction.time_s))):
        return ""
    rows = []
    for device, steps in prediction.memory.items():
        held, live = prediction.peak_bytes[device], max(size for _, size in steps)
        facts = [f"<b>{amount(measured[device], 'B')} held</b>"] if device in measured else []
        facts.append(
            f"<em>{ABOUT}{amount(held, 'B')} predicted, of which {amount(live, 'B')} is live at once</em>"
        )
        xs = [100 * clock(time_s) / end_s for time_s, _ in steps] + [100.0]
        ys = [100 - 100 * size / top for _, size in steps]
        if len(ys) > _MOST_STEPS:  # They would blur into each other, so each stretch shows its peak.
            stride = math.ceil(len(ys) / _MOST_STEPS)
            xs, ys = [*xs[:-1:stride], 100.0], [min(ys[at : at + stride]) for at in range(0, len(ys), stride)]
        points = " ".join(f"{a:.2f},{y:.1f} {b:.2f},{y:.1f}" for a, b, y in zip(xs, xs[1:], ys, strict=False))
        line = f"<hr style='bottom:{measured[device] / top:.1%}'>" if device in measured else ""
        rows.append(
            f"<h5><span>{' '.join(facts)}</span></h5>"
            f"<div class='lane tall' style='--colour:{colours[device]}'>"
            f"<label><i>{amount(top, 'B')}</i>{escape(device)}<i>0</i></label><div>"
            f"<svg viewBox='0 0 100 100' preserveAspectRatio='none'>"
            f"<polygon points='0,100 {points} 100,100'/><polyline points='{points}'/></svg>{line}</div></div>"
        )
    return f"<div class='chart memory'>{''.join(rows)}{_axis(end_s, 'predicted time')}</div>"
