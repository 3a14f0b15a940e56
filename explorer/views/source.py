"""The Source tab: each kernel's code, what the last step changed in it, and how it was built."""

from __future__ import annotations

import difflib
import json
from collections.abc import Sequence, Set
from functools import lru_cache
from html import escape
from pathlib import Path

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Name, Punctuation

import fusion_kernels as fk

from ..units import amount, count, duration

_MOST_SOURCES, _MOST_ORIGINS = 4, 12
_MOST_SEARCHED = 20_000_000
"""In nodes times characters. The lines of a larger kernel are not linked to its nodes."""


def sources(graph: fk.Graph, kernels: Sequence[fk.Launch], selected: Set[str]) -> tuple[str, str]:
    """The HTML, and the text to copy."""
    shown = _chosen(kernels, selected)
    parts = "".join(_section(graph, kernel, selected) for kernel in shown)
    return parts + _rest(shown, kernels), "\n".join(dict.fromkeys(kernel.source for kernel in shown))


def changes(
    before: Sequence[fk.Launch] | None, kernels: Sequence[fk.Launch], selected: Set[str]
) -> tuple[str, str]:
    """Each kernel against those that computed its nodes one step earlier."""
    if before is None:
        return "<p class='empty'>The step before this one has not been built, or there is none.</p>", ""
    known = {(one.nodes, one.source) for one in before}
    changed = [kernel for kernel in kernels if (kernel.nodes, kernel.source) not in known]
    parts, texts = [], []
    for kernel in (shown := _chosen(changed, selected)):
        old = [one for one in before if not set(one.nodes).isdisjoint(kernel.nodes)]
        was = [line for one in old for line in one.source[_kernel_start(one.source) :].splitlines()]
        now = kernel.source[_kernel_start(kernel.source) :].splitlines()
        lines = list(difflib.unified_diff(was, now, lineterm="", n=2))[2:]
        styles = {"+": "added", "-": "removed", "@": "skipped"}
        body = "".join(
            f"<span class='line {styles.get(line[0], '')}'>{escape(line)}</span>" for line in lines
        )
        heading = _heading(kernel, f"in place of {count(len(old), 'kernel')},")
        parts.append(f"{heading}<pre class='code'>{body}</pre>")
        texts += lines
    nothing = "<p class='empty'>This step changed no kernel's source.</p>"
    return "".join(parts) + _rest(shown, changed) or nothing, "\n".join(texts)


def builds(
    kernels: Sequence[fk.Launch], timing: fk.Measurement | None, selected: Set[str]
) -> tuple[str, str]:
    """What each kernel takes of its device, and what the driver said."""
    shown = _chosen(kernels, selected)
    parts = (
        [f"<p class='footnote'>Building the whole plan took {duration(timing.build_s)}.</p>"]
        if timing
        else []
    )
    for kernel in shown:
        use, room = kernel.footprint, amount(kernel.device.local_memory_bytes, "B")
        facts = {
            "Work-items": f"{use.work_items:,}" + f", in groups of {use.group_size:,}" * bool(use.group_size),
            "Local memory": f"{amount(use.local_bytes, 'B')} a group, of {room}",
            "Private memory": f"{amount(use.private_bytes, 'B')} a work-item, as the driver reports it",
            **({"Barriers": str(use.barriers)} if use.barriers else {}),
            **({"Notes": " ".join(kernel.notes)} if kernel.notes else {}),
        }
        listed = "".join(f"<dt>{name}</dt><dd>{escape(text)}</dd>" for name, text in facts.items())
        log = (
            f"<pre>{escape(kernel.build_log)}</pre>"
            if kernel.build_log.strip()
            else "<p class='footnote'>The build log is empty.</p>"
        )
        parts.append(f"{_heading(kernel, count(len(kernel.nodes), 'node'))}<dl>{listed}</dl>{log}")
    return "".join(parts) + _rest(shown, kernels), "\n".join(kernel.build_log for kernel in shown).strip()


def _chosen(kernels: Sequence[fk.Launch], selected: Set[str]) -> list[fk.Launch]:
    """The selected groups' kernels, or else the largest."""
    chosen = [kernel for kernel in kernels if not selected.isdisjoint(kernel.nodes)]
    return (chosen or sorted(kernels, key=lambda kernel: -len(kernel.nodes))[:1])[:_MOST_SOURCES]


def _rest(shown: Sequence[fk.Launch], kernels: Sequence[fk.Launch]) -> str:
    note = f"<p class='empty'>{len(shown)} of {len(kernels)} kernels. Click a node to see its own.</p>"
    return note * (len(shown) < len(kernels))


def _heading(kernel: fk.Launch, about: str) -> str:
    return f"<h4>{escape(kernel.name)} <small>({about} on {escape(kernel.device.id)})</small></h4>"


def _kernel_start(source: str) -> int:
    return source.rfind("\n\n", 0, max(0, source.find("__kernel"))) + 1


def _section(graph: fk.Graph, kernel: fk.Launch, selected: Set[str]) -> str:
    """What surrounds the kernel is long, and starts folded."""
    source, call = kernel.source, graph[kernel.nodes[0]].attrs.get("call")
    if call is not None and len(kernel.nodes) == 1 and source == call.code.source:
        about, rest = "as written,", "the same program"
        start, end = _definition(source, call.kernel)
    else:
        about, rest = count(len(kernel.nodes), "node"), "helpers"
        start, end = _kernel_start(source), len(source)
    part = set() if selected >= set(kernel.nodes) else selected  # All lit would tell nothing.
    owners, first = _owners(kernel), source.count("\n", 0, start)
    lines = _highlighted(source[start:end], "c").splitlines()
    body = "".join(
        _line(text, owners.get(first + at, ()), part) for at, text in enumerate(lines) if at or text
    )
    body = f"<pre class='code'>{body}</pre>" if source else "<p class='empty'>It was built from a binary.</p>"
    yours = _origins(graph, kernel, part)
    return (
        _heading(kernel, about) + yours + _folded(source[:start], rest) + body + _folded(source[end:], rest)
    )


@lru_cache(maxsize=16)
def _owners(kernel: fk.Launch) -> dict[int, tuple[str, ...]]:
    """For each line, the last node that it names, which is the one that it computes."""
    if len(kernel.nodes) * len(kernel.source) > _MOST_SEARCHED:
        return {}
    return {line: (name,) for name in kernel.nodes for line in kernel.lines_of(name)}


def _origins(graph: fk.Graph, kernel: fk.Launch, selected: Set[str]) -> str:
    """The lines of the user's code that the kernel comes from."""
    made: dict[tuple[str, int, str], list[str]] = {}
    for name in kernel.nodes:
        if origin := graph[name].origin:
            made.setdefault((Path(origin.file).name, origin.line, origin.text), []).append(name)
    shown = sorted(made.items(), key=lambda pair: selected.isdisjoint(pair[1]))[:_MOST_ORIGINS]
    lines = "".join(
        _line(
            f"<small>{escape(file)}:{line}</small>  {_highlighted(text, 'python').strip()}",
            names,
            selected,
            "marked",
        )
        for (file, line, text), names in sorted(shown)
    )
    return f"<pre class='code yours' title='Your code'>{lines}</pre>" * bool(lines)


def _line(text: str, nodes: Sequence[str], selected: Set[str], style: str = "marked lit") -> str:
    target = f" data-nodes='{escape(json.dumps(list(nodes)))}'" * bool(nodes)
    return f"<span class='line {'' if selected.isdisjoint(nodes) else style}'{target}>{text or ' '}</span>"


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


def code(text: str, language: str) -> str:
    return f"<pre class='code'>{_highlighted(text, language)}</pre>"


@lru_cache(maxsize=256)
def _highlighted(text: str, language: str) -> str:
    """Line for line, with no element across two."""
    found: str = highlight(text, get_lexer_by_name(language, stripnl=False), HtmlFormatter(nowrap=True))
    return found
