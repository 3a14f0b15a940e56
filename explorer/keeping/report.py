"""One HTML page to send to a colleague. It has no script, and asks for no other file."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Sequence
from html import escape

from ..editing.buffers import reference
from ..results.bounds import COUNTING, bound, precision_of
from ..results.breakdown import steps
from ..results.records import input_types
from ..results.report import compare
from ..units import amount, count, duration, estimate, rate, share
from .figures import as_svg
from .snapshot import Snapshot

_MOST_KERNELS, _MOST_SOURCES = 200, 20
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { max-width: 920px; margin: 32px auto; padding: 0 16px; background: white; color: #1c2430; }
body { font: 14px/1.5 Helvetica, Arial, sans-serif; overflow-wrap: anywhere; }
h2 { margin-top: 32px; font-size: 16px; }
img { max-width: 100%; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 18px 3px 0; border-bottom: 1px solid #e3e7ec; text-align: left; }
td + td { white-space: nowrap; }
th, small { color: #5f6b7a; }
pre { padding: 10px; overflow: auto; background: #f4f6f8; font-size: 12px; }
.result { font-size: 18px; }
"""


def as_html(taken: Snapshot) -> bytes:
    inputs = input_types(taken.plan.graph)
    setting = (*taken.devices, "Inputs: " + ", ".join(inputs[:12]) + ", ..." * bool(inputs[12:]))
    sources = sorted(taken.report.launches or (), key=lambda launch: -len(launch.nodes))[:_MOST_SOURCES]
    parts = [
        f"<!doctype html><html lang='en'><meta charset='utf-8'><title>{escape(taken.title)}</title>",
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<style>{_STYLE}</style><h1>{escape(taken.title)}</h1>{_result(taken)}",
        f"<p><small>{'<br>'.join(map(escape, setting))}</small></p>",
        f"<h2>History</h2>{_history(taken)}<h2>Kernels, slowest first</h2>{_kernels(taken)}",
        f"<h2>Roofline</h2>{_image(taken, 'roofline')}<p><small>{escape(COUNTING)}</small></p>",
        f"<h2>Timeline</h2>{_image(taken, 'timeline')}<h2>Graph</h2>{_image(taken, 'graph')}",
        f"<h2>To run it</h2><pre>{escape(taken.script)}</pre>",
        "<h2>The largest kernels' source</h2>" * bool(sources),
        *(
            f"<details><summary>{escape(one.name)}</summary><pre>{escape(one.source)}</pre></details>"
            for one in sources
        ),
    ]
    return "\n".join(parts).encode(errors="replace")


def _result(taken: Snapshot) -> str:
    timing, check, baseline = taken.report.timing, taken.report.check, taken.baseline
    if timing is None or check is None:
        assert taken.report.prediction is not None
        time = estimate(taken.report.prediction.time_s)
        return f"<p class='result'><b>{time}</b>: predicted, not measured.</p>"
    against = reference(taken.plan.graph) + " to tf32" * bool(check.rounded)
    errors = f"largest error {check.max_abs_error:.1e} absolute, {check.max_rel_error:.1e} relative"
    if not check.ok:
        failures = escape(" ".join(check.failures))
        return f"<p class='result'><b>Wrong result.</b> It differs from {against}: {errors}. {failures}</p>"
    text = f"<b>{duration(timing.median_s)}</b> in {count(len(timing.launches), 'kernel')}"
    text += f", spread {share(timing.spread_s, timing.median_s)}."
    if baseline is not None and baseline is not timing:
        text += f" {escape(taken.baseline_title)}: {duration(baseline.median_s)}."
        text += f" <b>{compare(baseline.samples_s, timing.samples_s, taken.drift)}.</b>"
    assumed = " On other inputs, that rests on an assumption of independence." * bool(taken.plan.assumptions)
    return f"<p class='result'>{text}</p><p>It matches {against}: {errors}.{assumed}</p>"


def _history(taken: Snapshot) -> str:
    def cells() -> Iterable[Sequence[object]]:
        for row in taken.history:
            time = duration(row.record.median_s) + " (earlier)" * row.is_earlier if row.record else ""
            gain = "Wrong result" if row.record and row.record.is_right is False else row.gain or ""
            title = ": ".join(filter(None, (row.name, row.title))) + " (this plan)" * (row.plan == taken.plan)
            yield title, len(row.plan.groups), time, gain

    return _table(("Step", "Groups", "Time", "Its gain"), cells())


def _kernels(taken: Snapshot) -> str:
    graph, precision = taken.plan.graph, precision_of(taken.plan.graph)
    found = sorted(
        steps(graph, taken.report.timing, taken.report.prediction), key=lambda s: -s.count * s.time_s
    )
    cells = (
        (
            "Transfer of " * bool(step.source) + step.name + f", {step.count:,} times" * (step.count != 1),
            len(step.nodes),
            step.device,
            (estimate if step.spread_s is None else duration)(step.time_s),
            amount(step.moved_bytes, "B"),
            "" if step.spread_s is None else rate(step.flops, step.time_s, "FLOP"),
            bound(step, taken.roofs, precision),
        )
        for step in found[:_MOST_KERNELS]
    )
    more = f"<p>And {len(found) - _MOST_KERNELS:,} quicker ones.</p>" * (len(found) > _MOST_KERNELS)
    return _table(("Kernel", "Nodes", "Device", "Time", "Moved", "Arithmetic", "Bound"), cells) + more


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = "".join(f"<tr>{''.join(f'<td>{escape(str(cell))}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table><tr>{''.join(f'<th>{head}</th>' for head in heads)}</tr>{body}</table>"


def _image(taken: Snapshot, figure: str) -> str:
    data = base64.b64encode(as_svg(taken, figure)).decode()
    return f"<img alt='The {figure}' src='data:image/svg+xml;base64,{data}'>"
