"""The plan's time beside the baseline and the prediction, and the check of its results."""

from __future__ import annotations

from html import escape

import panel as pn

import fusion_kernels as fk

from ..editing.buffers import reference
from ..gestures import Gestures
from ..results.report import NOISE_FLOOR, Report, compare, described
from ..state.comparing import drift_since_baseline
from ..state.session import Session
from ..units import ABOUT, count, duration, estimate, share
from .parts import button, column, follow, html_pane, row

_NOISY = 0.35
"""A spread above this share of the median is pointed out."""


class HeadlineView(pn.viewable.Viewer):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._figures = html_pane(height=88)
        self._status = html_pane(sizing_mode="stretch_both")
        gestures = Gestures(session)
        self._again = button("Measure again", session, gestures.remeasure, "quiet")
        here = session.unfused.device
        self._remap = button(
            f"Run on {here.id}", session, lambda: gestures.remap(dict.fromkeys(described(session.plan), here))
        )
        follow(
            session,
            ["history", "plan", "report", "timing", "baseline", "prediction", "activity"],
            self._refresh,
        )

    def __panel__(self) -> pn.viewable.Viewable:
        status = row(self._status, self._remap, self._again, style="bar below slim", height=38)
        return column(self._figures, status, style="card fixed", sizing_mode="stretch_width")

    def _refresh(self) -> None:
        session, absent = self._session, described(self._session.plan)
        self._figures.object = _figures(session)
        self._status.object = _status(session.report, session.activity, reference(session.graph), absent)
        self._remap.visible, self._again.visible = bool(absent), not absent


def _figures(session: Session) -> str:
    timing, baseline, report = session.timing, session.baseline, session.report
    if described(session.plan):
        own = _cell("This plan", "Not run", "described devices", "this-plan same")
        change = _predicted_change(report.prediction, session.predicted_baseline)
    else:
        own = _time("This plan", timing, "this-plan")
        change = _change(timing, baseline, session.history.baseline is None, drift_since_baseline(session))
    if session.stale:
        change = _cell("Change", "&ndash;", "&nbsp;", "change")
    if report.check is not None and not report.check.ok:
        change = _cell("Check", "Wrong result", "do not use this plan", "change wrong")
    title = escape(session.reference.title)
    first = _time(title, baseline, "unfused")
    if baseline is None and (why := session.report_of(session.reference.plan).untimed):
        first = _cell(title, "&ndash;", f"<span title='{escape(why)}'>did not run</span>", "unfused")
    cells = first + own + _predicted(report) + change
    return f"<div class='headline {'stale' if session.stale else 'fresh'}'>{cells}</div>"


def _predicted(report: Report) -> str:
    prediction, timing = report.prediction, report.timing
    if prediction is None:
        note = (
            f"<span title='{escape(report.unpredicted)}'>not available</span>" if report.unpredicted else ""
        )
        return _cell("Predicted", "&ndash;", note or "&nbsp;", "predicted estimate")
    note = "by a model" if prediction.fits else "does not fit"
    if prediction.unpredicted:
        note = "without host calls" if prediction.fits else note
    elif timing is not None and timing.launches and prediction.time_s:
        ratio = prediction.time_s / timing.median_s
        gap = f"{abs(ratio - 1):.0%}" if ratio < 2 else f"{ratio:.1f}&times;"
        note = f"{gap} {'the measured' if ratio >= 2 else 'over measured' if ratio > 1 else 'under measured'}"
    return _cell("Predicted", estimate(prediction.time_s), note, "predicted estimate")


def _predicted_change(prediction: fk.Prediction | None, baseline: fk.Prediction | None) -> str:
    """A prediction is compared with a prediction, so that the model's bias does not pass for a gain."""
    if prediction is None or baseline is None or not (prediction.time_s and baseline.time_s):
        return _cell("Change", "&ndash;", "&nbsp;", "change estimate")
    ratio = baseline.time_s / prediction.time_s
    value = f"{ABOUT}{max(ratio, 1 / ratio):.1f}&times; {'faster' if ratio >= 1 else 'slower'}"
    hint = f"The baseline is predicted to take {duration(baseline.time_s)}."
    return _cell("Change", value, f"<span title='{hint}'>both predicted</span>", "change estimate")


def _cell(title: str, value: str, note: str, style: str = "") -> str:
    return f"<div class='{style}'><h3>{title}</h3><strong>{value}</strong><small>{note}</small></div>"


def _time(title: str, timing: fk.Measurement | None, style: str) -> str:
    if timing is None:
        return _cell(title, "&ndash;", "&nbsp;", style)
    hint = f"The median of {len(timing.samples_s)} runs. Their interquartile range is "
    hint += duration(timing.spread_s)
    note = f"<span title='{hint}'>IQR {share(timing.spread_s, timing.median_s)}</span>"
    note += f", {duration(timing.host_s)} on the host" if timing.host_calls else ""
    return _cell(title, duration(timing.median_s), f"{count(len(timing.launches), 'kernel')}, {note}", style)


def _change(
    timing: fk.Measurement | None,
    baseline: fk.Measurement | None,
    is_unfused: bool,
    moved: float,
) -> str:
    if timing is None or baseline is None or timing is baseline:
        return _cell(
            "Change",
            "&ndash;",
            ("nothing fused yet" if is_unfused else "this is the baseline") if timing else "&nbsp;",
            "change",
        )
    if not (timing.launches or timing.transfers):
        return _cell("Change", "&ndash;", "nothing runs", "change")
    found = compare(baseline.samples_s, timing.samples_s, moved)
    if moved != 1:
        hint = f"The kernels that both plans have took {moved:.2f} times as long. Measure again."
        style = "same" if found.outcome == "unclear" else found.outcome
        return _cell(
            "Change", str(found), f"<span title='{hint}'>machine speed moved</span>", f"change {style}"
        )
    if found.outcome == "same":
        return _cell("Change", "Same speed", f"to within {NOISE_FLOOR:.0%}", "change same")
    if found.outcome == "unclear":
        return _cell("Change", "Unclear", "the timings overlap", "change same")
    gap = duration(abs(baseline.median_s - timing.median_s))
    note = f"{gap} {'saved' if found.outcome == 'faster' else 'lost'} a call"
    if found.outcome == "slower" and timing.slowdowns(baseline):
        note = "Advice says why"
    if any(each.spread_s > _NOISY * each.median_s for each in (timing, baseline)):
        note = "rough: noisy timings"
    return _cell("Change", str(found), note, f"change {found.outcome}")


def _status(report: Report, activity: str, against: str, absent: list[str]) -> str:
    check = report.check
    if report.error:
        first, *rest = report.error.splitlines()
        what = "could not be checked" if report.timing and not check else "did not run"
        state, text = "problem", f"<b>This plan {what}.</b> {escape(first)}{' (hover for more)' * bool(rest)}"
    elif absent and not activity and report.prediction:
        state, text = (
            "foreseen",
            f"<b>Predicted, not measured.</b> Only described: {escape(', '.join(absent))}.",
        )
        if not report.prediction.fits:
            state, text = "problem", escape(" ".join(report.prediction.shortages))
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
    problems = check.failures if check else report.prediction.shortages if report.prediction else ()
    hint = escape(report.error or " ".join(problems) or rounded)
    return f"<div class='verdict status {state}' role='status'><div title='{hint}'>{text}</div></div>"
