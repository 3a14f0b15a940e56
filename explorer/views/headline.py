"""The plan's time beside the baseline, and the check of its results."""

from __future__ import annotations

from html import escape

import panel as pn

import fusion_kernels as fk

from ..buffers import reference
from ..results import NOISE_FLOOR, Report, compare
from ..session import Session
from ..units import count, duration, share
from .parts import button, column, follow, html_pane, row

_NOISY = 0.35
"""A spread above this share of the median is pointed out."""


class HeadlineView(pn.viewable.Viewer):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._figures = html_pane(height=88)
        self._status = html_pane(sizing_mode="stretch_both")
        self._again = button("Measure again", session, session.remeasure, "quiet")
        follow(session, ["report", "timing", "baseline", "activity"], self._refresh)

    def __panel__(self) -> pn.viewable.Viewable:
        status = row(self._status, self._again, style="bar below slim", height=38)
        return column(self._figures, status, style="card fixed", sizing_mode="stretch_width")

    def _refresh(self) -> None:
        session = self._session
        check = session.report.check
        wrong = check is not None and not check.ok
        self._figures.object = _figures(session.timing, session.baseline, session.stale, wrong)
        self._status.object = _status(session.report, session.activity, reference(session.graph))


def _figures(timing: fk.Measurement | None, baseline: fk.Measurement | None, stale: bool, wrong: bool) -> str:
    change = (
        _cell("Check", "Wrong result", "do not use this plan", "change wrong")
        if wrong
        else _change(timing, baseline)
    )
    cells = _time("Unfused", baseline) + _time("This plan", timing) + change
    return f"<div class='headline {'stale' if stale else 'fresh'}'>{cells}</div>"


def _cell(title: str, value: str, note: str, style: str = "") -> str:
    return f"<div class='{style}'><h3>{title}</h3><strong>{value}</strong><small>{note}</small></div>"


def _time(title: str, timing: fk.Measurement | None) -> str:
    style = title.lower().replace(" ", "-")
    if timing is None:
        return _cell(title, "&ndash;", "&nbsp;", style)
    hint = f"The median of {len(timing.samples_s)} runs. Their interquartile range is "
    hint += duration(timing.spread_s)
    note = f"<span title='{hint}'>spread {share(timing.spread_s, timing.median_s)}</span>"
    return _cell(title, duration(timing.median_s), f"{count(len(timing.launches), 'kernel')}, {note}", style)


def _change(timing: fk.Measurement | None, baseline: fk.Measurement | None) -> str:
    if timing is None or baseline is None or timing is baseline:
        return _cell("Change", "&ndash;", "nothing fused yet" if timing else "&nbsp;", "change")
    if not (timing.launches or timing.transfers):
        return _cell("Change", "&ndash;", "nothing runs", "change")
    found = compare(baseline.samples_s, timing.samples_s)
    if found.outcome == "same":
        return _cell("Change", "Same speed", f"to within {NOISE_FLOOR:.0%}", "change same")
    if found.outcome == "unclear":
        return _cell("Change", "Unclear", "the timings overlap", "change same")
    gap = duration(abs(baseline.median_s - timing.median_s))
    ratio = f"{found.ratio:.{2 if found.ratio < 2 else 1}f}&times; {found.outcome}"
    note = f"{gap} {'saved' if found.outcome == 'faster' else 'lost'} per call"
    if any(each.spread_s > _NOISY * each.median_s for each in (timing, baseline)):
        note = "rough: noisy timings"
    return _cell("Change", ratio, note, f"change {found.outcome}")


def _status(report: Report, activity: str, against: str) -> str:
    check = report.check
    if report.error:
        state, text = "problem", f"<b>This plan did not run.</b> {escape(report.error.splitlines()[0])}"
    elif activity or check is None:
        state, text = "busy", f"{escape(activity or 'Waiting')}&hellip;"
    else:
        size = f"largest error {check.max_abs_error:.1e} absolute, {check.max_rel_error:.1e} relative"
        assumed = any(launch.assumed for launch in report.launches or ())
        if check.ok:
            state, text = "legal", f"<b>Matches {against}{' to tf32' * bool(check.rounded)}</b>"
            text += f": {size}" if check.max_abs_error else " exactly"
            text += ". <b class='assumed'>On other inputs, it rests on your assumption.</b>" * assumed
        else:
            state, text = (
                "problem",
                f"<b>Differs from {against}{'; your assumption may be false' * assumed}</b>",
            )
            text += f": {size}. {escape(' '.join(check.failures))}"
    rounded = f"Rounded to tf32: {', '.join(check.rounded)}" if check and check.rounded else ""
    hint = escape(report.error or " ".join(check.failures if check else ()) or rounded)
    return f"<div class='verdict status {state}' role='status'><div title='{hint}'>{text}</div></div>"
