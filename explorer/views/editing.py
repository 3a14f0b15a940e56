"""The buttons that edit the plan, and the verdict on the selection."""

from __future__ import annotations

from html import escape

import panel as pn

import fusion_kernels as fk

from ..selection import Verdict, judge
from ..session import Session
from ..units import count
from .parts import attempt, button, control, follow, html_pane, row

_NO_DEVICE = ""


class EditingView:
    """`toolbar` goes above the graph and `verdict` below it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._verdict = judge(session.plan, session.selection)
        self._fuse = button("Fuse", session, session.fuse, "primary")
        self._split = button("Split", session, session.split)
        self._auto = button("Auto", session, session.auto)
        self._unfuse = button("Unfuse all", session, session.unfuse)
        self._undo = button("Undo", session, session.undo, "quiet")
        self._redo = button("Redo", session, session.redo, "quiet")
        self._nearest = button("Select nearest legal", session, lambda: session.select(self._verdict.nearest))
        devices = {f"{device.id}  {device.name}": device.id for device in fk.devices()}
        self._device = pn.widgets.Select(
            options={"Move to device": _NO_DEVICE, **devices},
            value=_NO_DEVICE,
            width=136,
            **control("device"),
        )
        self._device.param.watch(lambda event: self._on_device(event.new), "value")
        self._text = html_pane(sizing_mode="stretch_both")

        self.toolbar = row(
            self._fuse,
            self._split,
            self._device,
            self._auto,
            self._unfuse,
            pn.layout.HSpacer(),
            self._undo,
            self._redo,
            style="bar above",
        )
        self.verdict = row(self._text, self._nearest, style="bar below", height=66)
        follow(session, ["plan", "selection", "notice"], self._refresh)

    def _on_device(self, device: str) -> None:
        if device != _NO_DEVICE:
            attempt(self._session, lambda: self._session.place(device))
            self._device.value = _NO_DEVICE

    def _refresh(self) -> None:
        session = self._session
        verdict = self._verdict = judge(session.plan, session.selection)
        self._text.object = _sentence(
            verdict, len(session.selection), len(session.graph.kernels), session.notice
        )
        self._fuse.disabled = not verdict.can_fuse
        self._split.disabled = not verdict.can_split
        self._device.disabled = not session.selection
        self._unfuse.disabled = len(session.plan.groups) >= len(session.unfused.groups)
        self._undo.disabled = not session.can_undo
        self._redo.disabled = not session.can_redo
        self._nearest.visible = bool(verdict.nearest) and not session.notice


def _sentence(verdict: Verdict, selected: int, total: int, notice: str) -> str:
    nodes = count(len(verdict.nodes), "node")
    if notice:
        state, title, detail = "problem", "", escape(notice)
    elif total < 2:
        state, title = "empty", "There is nothing to fuse."
        detail = f"This function has {'one array operation' if total else 'no array operations'}."
    elif not selected:
        state, title = "empty", "Draw a lasso around the nodes to fuse."
        detail = "Or click a node. Hold Shift to add to the selection, and scroll to zoom."
    elif verdict.refusals:
        state, title = "refused", f"These {nodes} cannot fuse."
        if len(verdict.nodes) > selected:
            title = f"These {verdict.groups} groups cannot fuse."
        detail = "<br>".join(
            f"{escape(refusal.reason)} <em>{escape(refusal.fix)}</em>" for refusal in verdict.refusals
        )
    elif verdict.can_fuse:
        state, title = "legal", f"These {nodes} can fuse."
        detail = f"{count(verdict.groups, 'group')} would become one."
        if len(verdict.nodes) > selected:
            detail += f" That takes in {len(verdict.nodes) - selected} more from the groups you touched."
    elif verdict.can_split:
        state, title = "group", f"A fused group of {nodes}, on {escape(verdict.devices[0])}."
        detail = "Split it, move it, or select more nodes to grow it."
    else:
        state, title = "single", f"{escape(verdict.nodes[0])}, on {escape(verdict.devices[0])}."
        detail = "Select more nodes to fuse with it."
    return f"<div class='verdict {state}' role='status'><div><b>{title}</b> <span>{detail}</span></div></div>"
