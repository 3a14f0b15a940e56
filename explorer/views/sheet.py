"""A question that covers the page until it is answered."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from html import escape
from typing import Any

import panel as pn

import fusion_kernels as fk

from .parts import column, control, html_pane, row

Answer = Callable[[dict[str, Any]], Awaitable[None] | None]


class Sheet(pn.viewable.Viewer):
    def __init__(self, can_cancel: bool = True) -> None:
        super().__init__()
        self._can_cancel = can_cancel
        self._card = column(style="card sheet", sizing_mode=None, width=500, align="center")
        self._veil = column(self._card, style="veil", visible=False)

    def __panel__(self) -> pn.viewable.Viewable:
        return self._veil

    def close(self) -> None:
        self._veil.visible, self._card.objects = False, []

    def busy(self, title: str, detail: str) -> None:
        self._show(_text(title, detail))

    def tell(self, title: str, problem: str) -> None:
        self._show(_text(title, problem, "problem"), _buttons(self._closer("Close")))

    def ask(self, title: str, detail: str, fields: Mapping[str, Any], verb: str, answer: Answer) -> None:
        """`answer` gets the value of each field. If it raises an `fk.Error`, the question stays open."""
        text = _text(title, detail)

        async def on_click(event: object) -> None:
            go.param.update(disabled=True, label="Working\N{HORIZONTAL ELLIPSIS}")
            try:
                if inspect.isawaitable(
                    pending := answer({name: each.value for name, each in fields.items()})
                ):
                    await pending
            except fk.Error as error:
                text.object = _text(title, str(error), "problem").object
            else:
                if text in self._card.objects:
                    self.close()
            finally:
                go.param.update(disabled=False, label=verb)

        go = pn.widgets.Button(label=verb, on_click=on_click, **control("primary"))
        self._show(text, *_rows(fields.items()), _buttons(*[self._closer("Cancel")] * self._can_cancel, go))

    def offer(self, title: str, detail: str, fields: Iterable[tuple[str, Any]]) -> None:
        rows = (row(field, _label(about), style="cluster offered") for about, field in fields)
        self._show(_text(title, detail), *rows, _buttons(self._closer("Close")))

    def _closer(self, label: str) -> pn.widgets.Button:
        return pn.widgets.Button(label=label, on_click=lambda _: self.close(), **control())

    def _show(self, *parts: Any) -> None:
        self._card.objects, self._veil.visible = list(parts), True


def _text(title: str, detail: str, style: str = "") -> pn.pane.HTML:
    body = f"<h2>{escape(title)}</h2><p class='{style}'>{escape(detail)}</p>"
    return html_pane(f"<div class='question' role='dialog' aria-label='{escape(title)}'>{body}</div>")


def _rows(fields: Iterable[tuple[str, Any]]) -> list[pn.Row]:
    return [row(_label(name), field, style="cluster") for name, field in fields]


def _label(text: str) -> pn.pane.HTML:
    return html_pane(f"<p class='field'>{escape(text)}</p>", align="center")


def _buttons(*buttons: Any) -> pn.Row:
    return row(pn.layout.HSpacer(), *buttons, style="cluster")
