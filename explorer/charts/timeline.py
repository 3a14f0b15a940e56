"""When each kernel and transfer runs, and how much memory is live meanwhile, as HTML.

Plain elements can be sent and drawn in a few milliseconds, which leaves the processor to the next timing.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from html import escape

import fusion_kernels as fk

from ..breakdown import one_step_clock
from ..units import ABOUT, amount, duration, estimate
from . import palette

Clock = Callable[[float], float]

_MOST_SPANS = 3000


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
        note = "one profiled run" if title == "Measured" else "by a model"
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
    style = "critical " * span.is_critical + "transfer " * bool(span.source)
    style += "selected" * (not span.source and not selected.isdisjoint(span.nodes))
    return (
        f"<a class='{style}' style='left:{start:.3%};width:{width:.3%};--colour:{colour}' "
        f"title='{escape(hint)}' data-node='{escape(span.nodes[0])}'>"
        f"<span>{escape(span.name.rpartition('/')[2])}</span></a>"
    )


def _axis(end_s: float) -> str:
    """The style sheet shows the finer ticks once a zoom has made room for them."""
    power = 10 ** math.floor(math.log10(end_s / 3))
    step_s = next(power * each for each in (5, 2, 1) if power * each <= end_s / 3) / 20
    ticks = "".join(
        f"<i class='{'' if at % 20 == 0 else 'fine' if at % 5 == 0 else 'finest'}' "
        f"style='left:{at * step_s / end_s:.3%}'>{_tick(at * step_s, end_s)}</i>"
        for at in range(int(0.94 * end_s / step_s) + 1)
    )
    return f"<div class='lane axis'><label></label><div>{ticks}</div></div>"


def _tick(time_s: float, end_s: float) -> str:
    scale, unit = (1, "s") if end_s >= 2 else (1e-3, "ms") if end_s >= 2e-3 else (1e-6, "\N{MICRO SIGN}s")
    return f"{time_s / scale:.5g} {unit}" if time_s else "0"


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
        points = " ".join(f"{a:.2f},{y:.1f} {b:.2f},{y:.1f}" for a, b, y in zip(xs, xs[1:], ys, strict=False))
        line = f"<hr style='bottom:{measured[device] / top:.1%}'>" if device in measured else ""
        rows.append(
            f"<h5><span>{' '.join(facts)}</span></h5>"
            f"<div class='lane tall' style='--colour:{colours[device]}'><label>{escape(device)}</label><div>"
            f"<svg viewBox='0 0 100 100' preserveAspectRatio='none'>"
            f"<polygon points='0,100 {points} 100,100'/><polyline points='{points}'/></svg>{line}</div></div>"
        )
    return f"<div class='chart memory'>{''.join(rows)}{_axis(end_s)}</div>"
