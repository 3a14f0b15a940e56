"""The switch that lets tensor cores round float32 operands. The check shows the error that it costs."""

from __future__ import annotations

import panel as pn
import param

from ..gestures import Gestures
from ..state.session import Session
from .parts import attempt, control, follow


class PrecisionSwitch(pn.viewable.Viewer):
    """It is shown where it could change something, and wherever it is on."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        graph = session.graph
        self._products = {
            node.name
            for node in graph.nodes
            if node.op == "matmul" and graph[node.inputs[0]].dtype == "float32"
        }
        self._switch = pn.widgets.CheckBoxGroup(options=["tf32"], width=64, **control("switch"))
        self._switch.param.watch(self._on_switch, "value")
        follow(session, ["plan"], self._refresh)

    def __panel__(self) -> pn.viewable.Viewable:
        return self._switch

    def _refresh(self) -> None:
        plan = self._session.plan
        on = plan.options.precision == "tf32"
        self._switch.value = ["tf32"] * on
        self._switch.visible = on or any(
            group.device.has_tensor_cores and not self._products.isdisjoint(group.nodes)
            for group in plan.groups
        )

    def _on_switch(self, event: param.parameterized.Event) -> None:
        session, precision = self._session, "tf32" if event.new else "exact"
        with session.lock:
            if precision != session.plan.options.precision:
                attempt(session, lambda: Gestures(session).set_precision(precision))
                self._refresh()
