"""Opening and downloading files."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping, Sequence

import panel as pn

import fusion_kernels as fk

from ..gestures import Gestures
from ..keeping.exploration import MAX_BYTES
from ..state.transcript import call
from ..subjects.subject import Subject
from ..units import amount
from .downloads import offer_downloads
from .models import Show, open_model
from .parts import control, row
from .sheet import Sheet
from .upload import Upload

LARGEST_BYTES = {
    "plan": 8_000_000,
    "file of rules": 1_000_000,
    "model": 500_000_000,
    "saved exploration": MAX_BYTES,
}
_KINDS = {
    "yaml": "file of rules",
    "yml": "file of rules",
    "onnx": "model",
    "exploration": "saved exploration",
}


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
        self._more = pn.widgets.Button(label="Export", on_click=lambda _: self._offer(), **control())

    def __panel__(self) -> pn.viewable.Viewable:
        return row(self._upload, self._plan, self._more, style="cluster", sizing_mode=None, align="center")

    def refresh(self, subject: Subject) -> None:
        self._subject, self._stem = (
            subject,
            re.sub(r"\W+", "_", subject.plan.graph.name).strip("_") or "graph",
        )
        self._plan.filename = f"{self._stem}.plan.json"

    def _offer(self) -> None:
        offer_downloads(self._sheet, self._gestures.session, self._subject, self._stem)

    def _load(self, name: str, content: bytes, devices: Mapping[str, str] | None = None) -> None:
        do, kind, remapped = self._gestures, _kind(name), [devices] * bool(devices)
        if kind == "file of rules":
            with do.session.noting(call("place_by", name)):
                do.place_by(fk.Rules.from_yaml(content, name))
            return
        load = do.load_plan if kind == "plan" else do.load
        with do.session.noting(call(load.__name__, name, *remapped)):
            load(content, devices)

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
            self._load(name, content)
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
        self._sheet.ask(title, detail, fields, "Remap and load", lambda to: self._load(name, content, to))


def _kind(name: str) -> str:
    return _KINDS.get(name.rpartition(".")[2].lower(), "plan")
