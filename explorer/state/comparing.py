"""Plans side by side: each step's gain, and the kernels in which two plans differ."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

import fusion_kernels as fk

from ..results.breakdown import Step
from ..results.records import Record, change, comparable, drift
from ..results.report import Comparison
from ..units import count, duration
from .session import Session

_MOST_KERNELS = 40


@dataclass(frozen=True)
class Row:
    """A step of the history, or a named plan that is no longer one."""

    which: int | str
    title: str
    name: str | None
    plan: fk.Plan
    record: Record | None
    is_earlier: bool
    """Whether the record is from a file, from other sizes, or from before all was measured again."""
    gain: Comparison | None
    """Over the step before."""


def rows(session: Session) -> Iterator[Row]:
    history = session.history
    names, before = {plan: name for name, plan in history.named.items()}, tuple[Record, ...]()

    def row(which: int | str, title: str, plan: fk.Plan, own: tuple[Record, ...]) -> Row:
        pair = comparable(before, own)
        is_sound = pair is not None and False not in (pair[0].is_right, pair[1].is_right)
        gain = change(*pair) if pair and is_sound else None
        record = own[0] if own else None
        return Row(
            which, title, names.get(plan), plan, record, bool(own) and own[0].series != session.series, gain
        )

    for number, entry in enumerate(history.entries):
        yield row(number, entry.title, entry.plan, own := session.records(entry.plan))
        before = own
    before, stepped = (), {entry.plan for entry in history.entries}
    for name, plan in history.named.items():
        if plan not in stepped:
            yield row(name, "", plan, session.records(plan))


def drift_since_baseline(session: Session) -> float:
    if session.stale or session.timing is session.baseline:
        return 1.0
    pair = comparable(session.records(session.reference.plan), session.records(session.plan))
    return drift(*pair) if pair else 1.0


@dataclass(frozen=True, repr=False)
class Difference:
    """Two plans that were timed together. `outcome` is how the second does: `faster`, `slower`, `same`,
    `unclear`, or `wrong` if either failed its check."""

    titles: tuple[str, str]
    before: Record
    after: Record

    @property
    def outcome(self) -> str:
        return "wrong" if False in (self.before.is_right, self.after.is_right) else self._comparison.outcome

    @property
    def speed_up(self) -> float:
        """The first plan's time over the second's; 1 if the difference is within the noise."""
        found = self._comparison
        return 1 / found.ratio if found.outcome == "slower" else found.ratio

    @property
    def _comparison(self) -> Comparison:
        return change(self.before, self.after)

    @property
    def summary(self) -> str:
        return "One of them gives a wrong result" if self.outcome == "wrong" else str(self._comparison)

    def own_steps(self) -> tuple[list[Step], list[Step]]:
        """Of each plan, the launches and transfers that the other lacks, the slowest first."""
        old, new = ({step.identity: step for step in r.steps} for r in (self.before, self.after))
        gone, made = (
            sorted((step for key, step in own.items() if key not in other), key=lambda s: -s.count * s.time_s)
            for own, other in ((old, new), (new, old))
        )
        return gone, made

    def __repr__(self) -> str:
        times = (
            f"{title}, {duration(r.median_s)}"
            for title, r in zip(self.titles, (self.before, self.after), strict=True)
        )
        return f"<From {' to '.join(times)}: {self.summary.lower()}>"

    def _repr_html_(self) -> str:
        sides = zip(self.titles, (self.before, self.after), self.own_steps(), strict=True)
        tables = "".join(_side(*side) for side in sides)
        return f"<p class='outcome {self.outcome}'><b>{self.summary}</b></p><div class='sides'>{tables}</div>"


def _side(title: str, record: Record, own: list[Step]) -> str:
    shown, rest = own[:_MOST_KERNELS], own[_MOST_KERNELS:]
    shared = list(set(record.steps).difference(own))
    body = "".join(
        f"<tr data-node='{escape(step.nodes[0])}'>"
        f"<td class='name' title='{escape(', '.join(step.nodes))}'><bdi>"
        f"{'Transfer of ' * bool(step.source)}{escape(step.name)}"
        f"{f' <small>({len(step.nodes)} nodes)</small>' * bool(step.nodes[1:])}</bdi></td>"
        f"<td>{escape(step.device)}</td><td>{duration(step.count * step.time_s)}</td></tr>"
        for step in shown
    )
    sums = _sum(shared, f"{count(len(shared), 'kernel')} in both")
    sums += _sum(own, f"{count(len(own), 'kernel')} only here")
    body = sums + body + _sum(rest, f"{len(rest):,} more")
    head = f"<tr><th>{escape(title)}</th><th></th><th>{duration(record.median_s)}</th></tr>"
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"


def _sum(group: list[Step], words: str) -> str:
    total = duration(sum(step.count * step.time_s for step in group))
    return f"<tr class='sum'><td>{words}</td><td></td><td>{total}</td></tr>" * bool(group)
