"""The sentence under the graph: what the selection is, and whether it can fuse."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from html import escape

import fusion_kernels as fk

from ..drawing.folding import is_large
from ..editing.selection import Verdict
from ..state.session import Session
from ..units import count, gain

_MOST_PAIRS = 3
_QUOTED = re.compile(r" \(`(.*?)`\)[,.]? ?")
_ASSUME = "If you know that each work-item meets only what it wrote itself, assume so."


def sentence(session: Session, verdict: Verdict) -> str:
    state, title, detail = _parts(session, verdict)
    return f"<div class='verdict {state}' role='status'><div><b>{title}</b> <span>{detail}</span></div></div>"


def _parts(session: Session, verdict: Verdict) -> tuple[str, str, str]:
    selected, total = len(session.selection), len(session.graph.kernels)
    nodes = count(len(verdict.nodes), "node")
    if session.notice:
        return "problem", "", escape(session.notice)
    if total < 2 and not (selected and _notes(session, verdict)):
        return "empty", "There is nothing to fuse.", _size(session.graph)
    if not selected and session.plan.assumptions:
        return "assumed", "This plan takes your word.", _assumed(session.plan.assumptions)
    if not selected:
        detail = "Or click a node. Hold Shift to add to the selection, and scroll to zoom."
        return "empty", "Draw a lasso around the nodes to fuse.", detail
    if verdict.is_pending:
        return "busy", f"{nodes} in {verdict.groups} groups.", "Checking whether they can fuse&hellip;"
    if verdict.refusals:
        what = f"{verdict.groups} groups" if len(verdict.nodes) > selected else nodes
        several = f", for {len(verdict.refusals)} reasons" * (len(verdict.refusals) > 1)
        scope = _shared_scope(verdict) if is_large(session.graph) else ""
        where = f" in {escape(scope)}" * bool(scope)
        reasons = "<hr>".join(_refusal(refusal, scope) for refusal in verdict.refusals)
        return "refused", f"These {what}{where} cannot fuse{several}.", reasons
    if verdict.can_fuse:
        detail = f"{count(verdict.groups, 'group')} would become one."
        if len(verdict.nodes) > selected:
            detail += f" That takes in {len(verdict.nodes) - selected} more from the groups you touched."
        if (worth := session.appraisal) is not None:
            change = gain(worth.gain_s, session.report.prediction)
            detail += f" <i class='gain'>Predicted: {change}.</i> It {escape(worth.reason)}."
        if verdict.assumptions:
            return "assumed", f"These {nodes} can fuse, on your word.", _assumed(verdict.assumptions)
        return "legal", f"These {nodes} can fuse.", detail
    device, notes = escape(verdict.devices[0]), _notes(session, verdict)
    if verdict.assumptions:
        title = f"A fused group of {nodes}, on {device}, that rests on your word."
        return "assumed", title, f"{_assumed(verdict.assumptions)} {notes}"
    if verdict.can_split:
        detail = notes or "Split it, move it, or select more nodes to grow it."
        return "group", f"A fused group of {nodes}, on {device}.", detail
    name = verdict.nodes[0]
    if session.graph[name].attrs.get("problem"):
        return "single", f"{escape(name)} runs as written, on {device}.", notes
    return "single", f"{escape(name)}, on {device}.", notes or "Select more nodes to fuse with it."


def _size(graph: fk.Graph) -> str:
    if graph.device is not None:
        return f"This program makes {'one launch' if graph.kernels else 'no launches'}."
    return f"This function has {'one array operation' if graph.kernels else 'no array operations'}."


def _shared_scope(verdict: Verdict) -> str:
    """Said once, it need not lengthen every name."""
    names = [*verdict.nodes, *(name for refusal in verdict.refusals for name in refusal.nodes)]
    return os.path.commonprefix(names).rpartition("/")[0]


def _refusal(refusal: fk.Refusal, scope: str) -> str:
    """Each quoted line of source ends a line, so that the two accesses stand one above the other."""
    text, fix = (
        re.sub(rf"(?<!\S){re.escape(scope)}/", "", each) if scope else each
        for each in (refusal.reason, refusal.fix)
    )
    reason = _QUOTED.sub(r" <code>\1</code><br>", escape(text))
    fix = _ASSUME if refusal.rule == "unproven" else escape(fix)
    return f"{'<br>' * ('<code>' in reason)}{reason} <em>{fix}</em>"


def _assumed(pairs: Sequence[tuple[str, str]]) -> str:
    shown = [f"{first} and {second}" for first, second in pairs[:_MOST_PAIRS]]
    shown += [count(len(pairs) - _MOST_PAIRS, "more pair")] * (len(pairs) > _MOST_PAIRS)
    return f"Assumed independent, not proven: {escape('; '.join(shown))}. The check tries only this input."


def _notes(session: Session, verdict: Verdict) -> str:
    """What the library has to say about the selected group, and until it is built, what the graph knows."""
    inside = set(verdict.nodes)
    notes = [
        note
        for launch in session.report.launches or ()
        if inside & set(launch.nodes)
        for note in launch.notes
    ]
    problems = [session.graph[name].attrs.get("problem", "") for name in verdict.nodes]
    unsaid = [problem for problem in problems if problem and not any(problem in note for note in notes)]
    return escape(" ".join(dict.fromkeys([*unsaid, *notes])))
