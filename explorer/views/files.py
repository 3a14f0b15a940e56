"""Downloading and uploading a plan."""

from __future__ import annotations

import io
import re

import panel as pn

import fusion_kernels as fk

from ..session import Session
from ..units import amount
from .parts import control, row

LARGEST_PLAN_BYTES = 8_000_000


class FilesView(pn.viewable.Viewer):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        stem = re.sub(r"\W+", "_", session.graph.name).strip("_") or "graph"
        self._download = pn.widgets.FileDownload(
            callback=lambda: io.BytesIO(session.plan.to_json().encode()),
            filename=f"{stem}.plan.json",
            label="Download plan",
            **control(),
        )
        self._upload = pn.widgets.FileInput(accept=".json", width=104, **control("upload"))
        self._upload.param.watch(lambda event: self._on_upload(event.new), "value")
        self._upload.param.watch(lambda event: self._on_name(event.new), "filename")

    def __panel__(self) -> pn.viewable.Viewable:
        return row(self._upload, self._download, style="cluster", sizing_mode=None, align="center")

    def _on_name(self, name: str | None) -> None:
        if name and self._upload.value is None:  # An empty file arrives as a name alone.
            self._on_upload(b"")

    def _on_upload(self, content: bytes | None) -> None:
        if content is None:
            return
        name = self._upload.filename or "The file"
        try:
            if len(content) > LARGEST_PLAN_BYTES:
                raise fk.PlanError(f"It is over {amount(LARGEST_PLAN_BYTES, 'B')}: too large to be a plan.")
            self._session.apply(fk.Plan.from_json(content, self._session.graph))
        except fk.Error as error:
            self._session.tell(f"{name} was not loaded, and the plan is unchanged. {error}")
        self._upload.clear()  # So that the same file can be chosen again.
