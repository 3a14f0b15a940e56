"""The Kernels tab: each launch and transfer, the slowest first."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

from ..results.breakdown import Step, steps
from ..results.report import described
from ..state.session import Session
from ..units import amount, duration, estimate, rate, share
from .parts import swatch

NOTHING = "<p class='empty'>No kernel runs: there is no array element to compute.</p>"
MOST_ROWS = 200
_DASH = "\N{EN DASH}"
_COLUMNS = (
    ("Kernel, slowest first", "", "A fused kernel is named after one of its nodes"),
    ("Device", "", "Where it runs; for a transfer, where the data goes"),
    ("Time", "", "The median of one run, without the cost of launching"),
    ("Predicted", "", "What the model expects of it, within the whole"),
    ("Spread", "wide", "The interquartile range, as a share of the median"),
    ("Moved", "roomy", "The bytes that it must read and write, each counted once"),
    ("Bandwidth", "", "The bytes moved, over the time"),
    (
        "Arithmetic",
        "roomy",
        "The operations that the function asks for, over the time: recomputing adds none",
    ),
)


def table(session: Session, colours: Mapping[str, str]) -> str:
    graph, prediction = session.graph, session.report.prediction
    if session.timing is None and prediction is None:
        return "<p class='empty'>Timings will appear here.</p>"
    found = sorted(steps(graph, session.timing, prediction), key=lambda step: -step.count * step.time_s)
    if not found:
        return NOTHING
    foreseen = {(step.name, step.source, step.device): step.time_s for step in steps(graph, None, prediction)}
    selected, longest_s = set(session.selection), found[0].count * found[0].time_s
    shown = found[:MOST_ROWS]
    chosen = [step for step in found[MOST_ROWS:] if not selected.isdisjoint(step.nodes)]
    shown += chosen[:MOST_ROWS]
    body = "".join(
        _row(step, foreseen.get((step.name, step.source, step.device)), longest_s, selected, colours)
        for step in shown
    )
    head = "".join(f"<th class='{style}' title='{hint}'>{title}</th>" for title, style, hint in _COLUMNS)
    note = f"And {len(found) - len(shown):,} more. " * (len(found) > len(shown))
    if described(session.plan):
        note += "Nothing here was measured."
    else:
        note += "Rows are timed apart from the whole, and need not add up to it."
    style = "stale" if session.stale else "fresh"
    return (
        f"<table class='{style}'><thead><tr>{head}</tr></thead>{body}</table><p class='footnote'>{note}</p>"
    )


def _row(
    step: Step, predicted_s: float | None, longest_s: float, selected: set[str], colours: Mapping[str, str]
) -> str:
    if step.source is None:
        style = "launch" if selected.isdisjoint(step.nodes) else "launch selected lit"
        hint, name = ", ".join(step.nodes), escape(step.nodes[0])
        if len(step.nodes) > 1:
            name = f"{escape(step.name)} <small>({len(step.nodes)} nodes)</small>"
        where = swatch(colours[step.device]) + escape(step.device)
    else:
        style = "copy" if step.source == step.device else "transfer"
        hint = f"{step.name}, from {step.source} to {step.device}"
        name = f"{style.capitalize()} of {escape(step.name)}"
        where = f"<i class='stroke transfer'></i>{escape(step.device)}"
    name += f" <small>&times; {step.count:,}</small>" * (step.count != 1)
    bar = f"style='--share: {step.count * step.time_s / longest_s if longest_s else 0:.0%}'"
    predicted = _DASH if predicted_s is None else estimate(predicted_s)
    if step.spread_s is None:
        times = f"<td class='minor'>{_DASH}</td><td class='time estimate' {bar}>{predicted}</td>"
        spread = bandwidth = arithmetic = _DASH
    else:
        spread = share(step.spread_s, step.time_s)
        times = f"<td class='time' title='Spread {spread}' {bar}>{duration(step.time_s)}</td>"
        times += f"<td class='estimate'>{predicted}</td>"
        bandwidth, arithmetic = (
            rate(step.moved_bytes, step.time_s, "B"),
            rate(step.flops, step.time_s, "FLOP"),
        )
    return (
        f"<tr class='{style}' data-node='{escape(step.nodes[0])}'>"
        f"<td class='name' title='{escape(hint)}'><bdi>{name}</bdi></td>"
        f"<td>{where}</td>{times}<td class='minor wide'>{spread}</td>"
        f"<td class='roomy'>{amount(step.moved_bytes, 'B')}</td><td>{bandwidth}</td>"
        f"<td class='roomy'>{arithmetic}</td></tr>"
    )
