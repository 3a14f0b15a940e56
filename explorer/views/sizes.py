"""The sheet that asks for other sizes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

import panel as pn

from ..subjects.subject import Resizing, Sizes
from .models import as_size
from .parts import control
from .sheet import Sheet

_PARTIAL = "Leave unfused the groups that no longer fit"
_DETAIL = "The plans and their history carry over, and are timed again."


def ask_new_sizes(sheet: Sheet, resizing: Resizing, resize: Callable[[Sizes, bool], Awaitable[None]]) -> None:
    now, labels = resizing.now, resizing.labels
    fields: dict[str, Any]
    if isinstance(now, str):
        options = {label: name for name, label in labels.items()}
        fields = {"Size": pn.widgets.Select(options=options, value=now, width=240, **control("size"))}
    else:
        fields = {
            labels[key]: pn.widgets.TextInput(value=str(now[key]), width=120, **control("size"))
            for key in now
        }
    fields[_PARTIAL] = pn.widgets.Checkbox(**control("switch"))

    async def answer(values: dict[str, Any]) -> None:
        sizes = values["Size"] if isinstance(now, str) else {key: as_size(values[labels[key]]) for key in now}
        await resize(sizes, values[_PARTIAL])

    repeats = " An input's values repeat along an axis that grows." * any(
        isinstance(key, int) for key in labels
    )
    sheet.ask("Change the sizes", _DETAIL + repeats, fields, "Resize", answer)
