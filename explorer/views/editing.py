"""The buttons that edit the plan, and the verdict on the selection."""

from __future__ import annotations

import panel as pn

import fusion_kernels as fk

from ..buffers import has_launches
from ..selection import judge
from ..session import Session
from .parts import attempt, button, column, control, follow, html_pane, row
from .precision import PrecisionSwitch
from .verdict import sentence

_NO_DEVICE = ""


class EditingView:
    """`toolbar` goes above the graph and `verdict` below it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._verdict = judge(session.plan, session.selection)
        self._judged = (session.plan, session.selection)
        self._fuse = button("Fuse", session, session.fuse, "primary")
        self._split = button("Split", session, session.split)
        self._auto = button("Auto", session, session.auto)
        self._unfuse = button("Unfuse all", session, session.unfuse)
        self._undo = button("Undo", session, session.undo, "quiet")
        self._redo = button("Redo", session, session.redo, "quiet")
        self._nearest = button("Select nearest legal", session, lambda: session.select(self._verdict.nearest))
        self._assume = button("Assume independent", session, session.assume_independent, "risky")
        self._withdraw = button("Withdraw assumption", session, session.withdraw_assumptions)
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
            PrecisionSwitch(session),
            pn.layout.HSpacer(),
            self._undo,
            self._redo,
            style="bar above",
        )
        offers = column(
            self._assume, self._withdraw, self._nearest, style="cluster", sizing_mode=None, align="center"
        )
        # A fixed height, or the graph would move. A refusal of users' kernels quotes two lines of source.
        height = 116 if has_launches(session.graph) else 66
        self.verdict = row(self._text, offers, style="bar below", height=height)
        follow(session, ["plan", "selection", "notice", "report"], self._refresh)

    def _on_device(self, device: str) -> None:
        if device != _NO_DEVICE:
            attempt(self._session, lambda: self._session.place(device))
            self._device.value = _NO_DEVICE

    def _refresh(self) -> None:
        session = self._session
        if session.plan is not self._judged[0] or session.selection != self._judged[1]:
            self._judged = (session.plan, session.selection)
            self._verdict = judge(*self._judged)
        verdict = self._verdict
        self._text.object = sentence(session, verdict)
        self._fuse.disabled = not verdict.can_fuse
        self._split.disabled = not verdict.can_split
        self._device.disabled = not session.selection
        self._unfuse.disabled = len(session.plan.groups) >= len(session.unfused.groups)
        self._undo.disabled = not session.can_undo
        self._redo.disabled = not session.can_redo
        self._nearest.visible = bool(verdict.nearest) and not session.notice
        self._assume.visible = verdict.lacks_only_proof and not session.notice
        assumptions = verdict.assumptions if session.selection else session.plan.assumptions
        self._withdraw.visible = bool(assumptions) and not session.notice
