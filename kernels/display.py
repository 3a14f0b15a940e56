"""How results look in a notebook: plain tables, which need no script or style and so show on GitHub too."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice

_MOST_ROWS = 20


def html_table(caption: str, head: Sequence[str], rows: Iterable[Sequence[object]], count: int) -> str:
    def row(cells: Sequence[object], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag} align=left>{_text(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(row(cells, "td") for cells in islice(rows, _MOST_ROWS))
    more = f"<p>And {count - _MOST_ROWS:,} more.</p>" * (count > _MOST_ROWS)
    table = f"<table><thead>{row(head, 'th')}</thead><tbody>{body}</tbody></table>" * bool(count)
    return f"<p><b>{_text(caption)}</b></p>{table}{more}"


def _text(cell: object) -> str:
    """Jupyter would take what lies between two dollars for a formula."""
    return escape(str(cell)).replace("$", "<span>$</span>")


def in_bytes(nbytes: int) -> str:
    return _in_units(nbytes, ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")))


def in_seconds(time_s: float) -> str:
    return "-" * (time_s < 0) + _in_units(abs(time_s), ((1, "s"), (1e-3, "ms"), (1e-6, "µs")))


def _in_units(value: float, units: tuple[tuple[float, str], ...]) -> str:
    value = float(f"{value:.3g}")
    scale, unit = next((pair for pair in units if value >= pair[0]), units[-1])
    return f"{value / scale:g} {unit}"
