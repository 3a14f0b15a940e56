"""The Source tab: a user's kernel as it was written, or a generated one."""

from __future__ import annotations

from functools import lru_cache
from html import escape

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Name, Punctuation

import fusion_kernels as fk

from ..units import count

_MOST_SOURCES = 4


def sources(graph: fk.Graph, kernels: tuple[fk.Launch, ...], selected: set[str]) -> tuple[str, str]:
    """The selected groups' kernels, or with no selection the largest: the HTML, and the text to copy."""
    chosen = [kernel for kernel in kernels if not selected.isdisjoint(kernel.nodes)]
    chosen = chosen or sorted(kernels, key=lambda kernel: -len(kernel.nodes))[:1]
    shown = chosen[:_MOST_SOURCES]
    parts = [_section(graph, kernel) for kernel in shown]
    if len(shown) < len(kernels):
        parts.append(
            f"<p class='empty'>{len(shown)} of {len(kernels)} kernels. Click a node to see its own.</p>"
        )
    return "".join(parts), "\n".join(dict.fromkeys(kernel.source for kernel in shown))


def _section(graph: fk.Graph, kernel: fk.Launch) -> str:
    """What surrounds the kernel is long, and starts folded."""
    source, call = kernel.source, graph[kernel.nodes[0]].attrs.get("call")
    if call is not None and len(kernel.nodes) == 1 and source == call.code.source:
        about, rest = "as written,", "the same program"
        start, end = _definition(source, call.kernel)
    else:
        about, rest = count(len(kernel.nodes), "node"), "helpers"
        start, end = source.rfind("\n\n", 0, max(0, source.find("__kernel"))) + 1, len(source)
    body = code(source[start:end], "c") if source else "<p class='empty'>It was built from a binary.</p>"
    heading = f"<h4>{escape(kernel.name)} <small>({about} on {escape(kernel.device.id)})</small></h4>"
    return heading + _folded(source[:start], rest) + body + _folded(source[end:], rest)


def _folded(text: str, what: str) -> str:
    summary = f"{count(len(text.splitlines()), 'line')} of {what}"
    return f"<details><summary>{summary}</summary><pre>{escape(text)}</pre></details>" if text.strip() else ""


@lru_cache(maxsize=32)
def _definition(source: str, name: str) -> tuple[int, int]:
    """Where a function's text starts and ends; the whole source if a macro hides it."""
    start, depth, named = 0, 0, False
    for at, kind, text in get_lexer_by_name("c").get_tokens_unprocessed(source):
        if kind in Name and not depth:
            named = named or text == name
        elif kind in Comment.Preproc and not depth and not named:
            start = at + len(text)
        elif kind in Punctuation:
            depth += text.count("{") - text.count("}")
            if not depth and text in "};":
                if named and text == "}":
                    return start, at + 1
                start, named = at + 1, False
    return 0, len(source)


@lru_cache(maxsize=32)
def code(text: str, language: str) -> str:
    return (
        f"<pre class='code'>{highlight(text, get_lexer_by_name(language), HtmlFormatter(nowrap=True))}</pre>"
    )
