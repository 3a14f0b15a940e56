"""The theme's switch and the help. It also puts the tab's token into the page's address."""

from __future__ import annotations

from html import escape
from typing import ClassVar

import panel as pn
import param

from ..results.bounds import COUNTING
from .parts import CONTENT_CSS

THEMES = ("auto", "light", "dark")
_KEYS = (
    ("\N{DOWNWARDS ARROW} \N{UPWARDS ARROW}", "Select the next or the previous box; Shift adds it"),
    ("F, S, A", "Fuse, split, plan automatically"),
    ("N", "Select the nearest legal group"),
    ("U, R", "Undo, redo; also Ctrl+Z and Ctrl+Shift+Z"),
    ("O", "Open the selected scope, or close it"),
    ("Z, 0", "Zoom to the selection, fit the graph"),
    ("C", "Colour by device, time or bound"),
    ("/", "Find"),
    ("Esc", "Select nothing"),
)
_TEMPLATE = f"""<div class="chrome">
<button id="flip" aria-label="Switch between light and dark"
  title="Light or dark"><i class="half"></i></button>
<button id="ask" aria-label="Help" title="Keys, and how the figures are counted">?</button>
<div id="help" class="help" popover="auto" role="note"><h2>Keys</h2>
<dl>{"".join(f"<dt><kbd>{keys}</kbd></dt><dd>{meaning}</dd>" for keys, meaning in _KEYS)}</dl>
<h2>How flops and bytes are counted</h2><p>{escape(COUNTING)}</p></div></div>"""
_RENDER = """
const KEPT = "fusion-explorer-theme", system = matchMedia("(prefers-color-scheme: dark)")
let app = view
while (app.parent && !app.model.css_classes?.includes("app")) app = app.parent
const around = () => {  // JupyterLab's, VS Code's, or the system's
  const {jpThemeLight, vscodeThemeKind} = document.body.dataset
  if (jpThemeLight) return jpThemeLight == "true" ? "light" : "dark"
  return (vscodeThemeKind ? vscodeThemeKind.endsWith("light") : !system.matches) ? "light" : "dark"
}
try { state.chosen = localStorage.getItem(KEPT) } catch {}
state.paint = () => {
  app.el.dataset.theme = data.theme != "auto" ? data.theme : state.chosen ?? around()
  state.lend()
}
app.el.onpointerenter = state.lend = () => {  // To the tooltips, which lie outside the app.
  const own = getComputedStyle(app.el)
  for (const name of ["surface", "rim", "ink", "muted", "bad"])
    document.body.style.setProperty("--fusion-" + name, own.getPropertyValue("--" + name))
}
flip.onclick = () => {
  const other = app.el.dataset.theme == "dark" ? "light" : "dark"
  state.chosen = other == around() ? null : other
  try { state.chosen ? localStorage.setItem(KEPT, other) : localStorage.removeItem(KEPT) } catch {}
  data.theme = "auto"
  state.paint()
}
system.onchange = state.paint
state.watching?.disconnect()
state.watching = new MutationObserver(state.paint)
state.watching.observe(document.body, {attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"]})
state.paint()
ask.popoverTargetElement = help
if (data.tab) {
  const address = new URL(location)
  address.searchParams.set("tab", data.tab)
  try { history.replaceState(history.state, "", address) } catch {}
}
"""


class Chrome(pn.reactive.ReactiveHTML):
    theme: param.Parameter[str] = param.String("auto")
    tab: param.Parameter[str] = param.String("")

    _template = _TEMPLATE
    _scripts: ClassVar[dict[str, str | list[str]]] = {
        "render": _RENDER,
        "remove": "state.watching?.disconnect()",
        "theme": "state.paint()",
    }

    def __init__(self, tab: str = "", is_shown: bool = True) -> None:
        super().__init__(tab=tab, stylesheets=[CONTENT_CSS], margin=0, align="center", visible=is_shown)
