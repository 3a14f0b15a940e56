"""The buttons that edit the plan, and the verdict on the selection."""

from __future__ import annotations

import panel as pn

from ..editing.buffers import has_launches
from ..gestures import Gestures
from ..state.session import Session
from ..units import count
from .parts import attempt, button, column, control, follow, html_pane, row
from .precision import PrecisionSwitch
from .verdict import sentence

_NO_DEVICE, _AUTOMATIC, _UNPIN = "", " automatic", " unpin"
"""Entries of the device menu. No device's id begins with a space."""
_QUEUES = (1, 2, 4, 8, 16)


class EditingView:
    """`toolbar` goes above the graph and `verdict` below it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._gestures = do = Gestures(session)
        self._fuse = button("Fuse", session, do.fuse, "primary")
        self._split = button("Split", session, do.split)
        self._auto = button("Auto", session, lambda: do.auto(wait=False))
        self._unfuse = button("Unfuse all", session, do.unfuse)
        self._undo = button("Undo", session, do.undo, "quiet")
        self._redo = button("Redo", session, do.redo, "quiet")
        self._nearest = button(
            "Select nearest legal", session, lambda: session.select(session.verdict.nearest)
        )
        self._alike = button("", session, lambda: do.fuse_alike(wait=False), "alike")
        self._assume = button("Assume independent", session, do.assume_independent, "risky")
        self._withdraw = button("Withdraw assumption", session, do.withdraw_assumptions)
        self._device = pn.widgets.Select(options=[_NO_DEVICE], width=78, **control("device"))
        self._device.param.watch(lambda event: self._on_device(event.new), "value")
        self._queues = pn.widgets.Select(
            options=[session.plan.options.queues], width=102, **control("queues")
        )
        self._queues.param.watch(lambda event: self._on_queues(event.new), "value")
        self._text = html_pane(sizing_mode="stretch_both")

        self.toolbar = row(
            self._fuse,
            self._split,
            self._auto,
            self._unfuse,
            html_pane("<i class='divider'></i>", sizing_mode=None, align="center"),
            self._device,
            self._queues,
            PrecisionSwitch(session),
            pn.layout.HSpacer(),
            row(self._undo, self._redo, sizing_mode=None, align="center"),
            style="bar above",
        )
        self._offered = row(self._nearest, self._alike, style="cluster", sizing_mode=None)
        offers = column(
            self._assume, self._withdraw, self._offered, style="cluster", sizing_mode=None, align="center"
        )
        # A fixed height, or the graph would move. A refusal of users' kernels quotes two lines of source.
        height = 116 if has_launches(session.graph) else 66
        self.verdict = row(self._text, offers, style="bar below", height=height)
        follow(
            session,
            ["plan", "selection", "notice", "report", "devices", "verdict", "appraisal", "history"],
            self._refresh,
        )

    def _on_device(self, choice: str) -> None:
        if choice != _NO_DEVICE:
            do = self._gestures
            actions = {_AUTOMATIC: lambda: do.auto_place(wait=False), _UNPIN: do.unpin}
            attempt(self._session, actions.get(choice, lambda: do.place(choice)))
            self._device.value = _NO_DEVICE

    def _on_queues(self, queues: int) -> None:
        with self._session.lock:
            if queues != self._session.plan.options.queues:
                attempt(self._session, lambda: self._gestures.set_queues(queues))

    def _refresh_menus(self) -> None:
        session, queues = self._session, self._session.plan.options.queues
        devices = {f"On {device}": device.id for device in session.devices.values()}
        is_pinned = not session.plan.pinned.isdisjoint(session.selection or session.graph.kernels)
        self._device.param.update(
            options={"Place": _NO_DEVICE, **devices, "All, automatically": _AUTOMATIC, "Unpin": _UNPIN},
            disabled_options=[*devices.values()] * (not session.selection) + [_UNPIN] * (not is_pinned),
        )
        self._queues.param.update(
            options={count(number, "queue"): number for number in sorted({*_QUEUES, queues})}, value=queues
        )

    def _refresh(self) -> None:
        session = self._session
        verdict = session.verdict
        self._text.object = sentence(session, verdict)
        self._fuse.disabled = not verdict.can_fuse
        self._split.disabled = not verdict.can_split
        self._refresh_menus()
        self._unfuse.disabled = len(session.plan.groups) >= len(session.unfused.groups)
        self._undo.disabled = not session.can_undo
        self._redo.disabled = not session.can_redo
        self._nearest.visible = bool(verdict.nearest) and not session.notice
        self._alike.visible = bool(verdict.alike) and not session.notice
        self._alike.label = (
            f"Fuse all {verdict.alike + 1} like this"
            if verdict.can_fuse
            else f"Repeat in {verdict.alike} more like this"
        )
        self._assume.visible = verdict.lacks_only_proof and not session.notice
        assumptions = verdict.assumptions if session.selection else session.plan.assumptions
        self._withdraw.visible = bool(assumptions) and not session.notice
