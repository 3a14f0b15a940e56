"""Opening an ONNX model, and asking for the sizes that it leaves open."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import panel as pn

import fusion_kernels as fk

from ..subjects.subject import Subject, from_model
from .parts import control
from .sheet import Sheet

Show = Callable[[Subject], None]


async def open_model(sheet: Sheet, content: bytes, name: str, show: Show) -> None:
    """It is read on another thread, so that the server goes on answering."""
    sheet.busy(f"Opening {name}", "Reading the model\N{HORIZONTAL ELLIPSIS}")
    try:
        show(await asyncio.to_thread(from_model, content, name=name))
        sheet.close()
    except fk.MissingSizesError as error:
        ask_sizes(sheet, content, name, {}, error.missing, show)
    except fk.Error as error:
        sheet.tell(f"{name} was not opened", str(error))


def ask_sizes(
    sheet: Sheet, model: str | bytes, name: str, given: Mapping[str, int], missing: Sequence[str], show: Show
) -> None:
    async def answer(sizes: dict[str, Any]) -> None:
        whole = {each: as_size(text) for each, text in sizes.items()}
        show(await asyncio.to_thread(from_model, model, sizes={**given, **whole}, name=name))

    fields = {each: pn.widgets.TextInput(value="1", width=120, **control("size")) for each in missing}
    detail = "Kernels are made for fixed shapes. Give the sizes to explore; the inputs get seeded values."
    sheet.ask(f"{name} has dynamic dimensions", detail, fields, "Open", answer)


def as_size(text: str) -> Any:
    """What is no number stays text, for the library to refuse."""
    return int(text) if text.strip().isdecimal() and len(text) < 20 else text
