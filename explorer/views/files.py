"""Opening a plan, placement rules or a model, and downloading the plan."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence

import panel as pn

import fusion_kernels as fk

from ..gestures import Gestures
from ..units import amount
from .models import Show, open_model
from .parts import control, row
from .sheet import Sheet
from .upload import Upload

LARGEST_BYTES = {"plan": 8_000_000, "file of rules": 1_000_000, "model": 500_000_000}
_KINDS = {"yaml": "file of rules", "yml": "file of rules", "onnx": "model"}


class FilesView(pn.viewable.Viewer):
    """It acts on whichever session `gestures` has at the time. An upload never touches the disk."""

    def __init__(self, gestures: Gestures, sheet: Sheet, show: Show) -> None:
        super().__init__()
        self._gestures, self._sheet, self._show = gestures, sheet, show
        self._upload = Upload(self._admit, self._take, width=86, height=30, **control("upload"))
        self._plan = pn.widgets.FileDownload(
            callback=lambda: io.BytesIO(gestures.session.plan.to_json().encode()),
            filename="plan.json",
            label="Download plan",
            **control(),
        )

    def __panel__(self) -> pn.viewable.Viewable:
        return row(self._upload, self._plan, style="cluster", sizing_mode=None, align="center")

    def refresh(self) -> None:
        stem = re.sub(r"\W+", "_", self._gestures.session.graph.name).strip("_") or "graph"
        self._plan.filename = f"{stem}.plan.json"

    def _admit(self, name: str, size: int, received: int) -> bool:
        kind = _kind(name)
        if size > LARGEST_BYTES[kind]:
            limit = f"It is over {amount(LARGEST_BYTES[kind], 'B')}: too large to be uploaded as a {kind}."
            self._refuse(name, limit + " Open it with `fusion-explorer serve`." * (kind == "model"))
            return False
        if received < size:
            self._sheet.busy(f"Opening {name}", f"{amount(received, 'B')} of {amount(size, 'B')} received")
        return True

    async def _take(self, name: str, content: bytes) -> None:
        if _kind(name) == "model":
            await open_model(self._sheet, content, name, self._show)
            return
        self._sheet.close()
        try:
            if _kind(name) == "plan":
                self._gestures.load_plan(content)
            else:
                self._gestures.place_by(fk.Rules.from_yaml(content, name))
        except fk.MissingDevicesError as error:
            self._offer_remap(name, content, error.missing)
        except fk.Error as error:
            self._refuse(name, str(error))

    def _refuse(self, name: str, why: str) -> None:
        self._sheet.tell(f"{name} was not loaded, and the plan is unchanged", why)

    def _offer_remap(self, name: str, content: bytes, missing: Sequence[str]) -> None:
        here = {str(device): device.id for device in fk.devices()}
        fields = {each: pn.widgets.Select(options=here, width=300, **control("remap")) for each in missing}
        detail = "Choose a device to take the place of each. Its groups are checked again there."
        title = f"{name} uses {'devices that are' if missing[1:] else 'a device that is'} not here"
        self._sheet.ask(
            title, detail, fields, "Remap and load", lambda to: self._gestures.load_plan(content, to)
        )


def _kind(name: str) -> str:
    return _KINDS.get(name.rpartition(".")[2].lower(), "plan")
