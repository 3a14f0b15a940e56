"""The plans of an exploration: its steps, those that have names, and the one that is the baseline."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import fusion_kernels as fk

from ..units import count

Which = int | str | fk.Plan
"""A step's number, a name, or the plan itself."""

LONGEST_NAME = 80


@dataclass(frozen=True)
class Entry:
    title: str
    plan: fk.Plan


@dataclass(frozen=True, eq=False)
class History:
    entries: tuple[Entry, ...]
    position: int = 0
    named: Mapping[str, fk.Plan] = field(default_factory=dict)
    """They stay when the steps that made them are dropped."""
    baseline: Entry | None = None
    """None for the unfused plan."""

    @property
    def plan(self) -> fk.Plan:
        return self.entries[self.position].plan

    @property
    def previous(self) -> fk.Plan | None:
        return self.entries[self.position - 1].plan if self.position else None

    def then(self, plan: fk.Plan, title: str = "") -> History:
        """The steps that were undone are dropped."""
        entry = Entry(title or change(self.plan, plan), plan)
        return replace(self, entries=(*self.entries[: self.position + 1], entry), position=self.position + 1)

    def naming(self, name: str) -> History:
        if not isinstance(name, str) or not 0 < len(name.strip()) <= LONGEST_NAME:
            raise fk.PlanError(f"A plan's name is text of 1 to {LONGEST_NAME} characters.")
        if self.named.get(name.strip(), self.plan) != self.plan:
            raise fk.PlanError(f"Another plan is named {name.strip()!r}. Choose a new name.")
        others = {old: plan for old, plan in self.named.items() if plan != self.plan}
        return replace(self, named=others | {name.strip(): self.plan})

    def name_of(self, plan: fk.Plan) -> str | None:
        return next((name for name, held in self.named.items() if held == plan), None)

    def find(self, which: Which) -> Entry:
        """Its title is what to call it beside another."""
        if isinstance(which, fk.Plan):
            steps = (number for number, entry in enumerate(self.entries) if entry.plan == which)
            step = next(steps, None)
            return Entry(self.name_of(which) or ("Another plan" if step is None else f"Step {step}"), which)
        if isinstance(which, str) and which in self.named:
            return Entry(which, self.named[which])
        if type(which) is int and 0 <= which < len(self.entries):
            plan = self.entries[which].plan
            return Entry(self.name_of(plan) or f"Step {which}", plan)
        names = ", ".join(map(repr, self.named)) or "none"
        raise fk.PlanError(
            f"There is no plan {which!r}. The steps are 0 to {len(self.entries) - 1}, and the names: {names}."
        )

    def joined(self, later: History) -> History:
        """`later` alone if nothing has been done here; otherwise after these steps, so that none is lost."""
        if len(self.entries) == 1 and not self.named and self.plan == later.entries[0].plan:
            return later
        named = dict(later.named)
        for name, plan in self.named.items():
            while named.setdefault(name, plan) != plan:
                name = f"Earlier {name}"
        return History(
            self.entries + later.entries, len(self.entries) + later.position, named, later.baseline
        )


def change(before: fk.Plan, after: fk.Plan) -> str:
    """What an edit did, in a few words."""
    old, new = ({group.nodes: group.device.id for group in plan.groups} for plan in (before, after))
    made, gone = [nodes for nodes in new if nodes not in old], [nodes for nodes in old if nodes not in new]
    moved = [nodes for nodes, device in new.items() if old.get(nodes, device) != device]
    options = [
        f"{name}={now}" for name, now in vars(after.options).items() if now != vars(before.options)[name]
    ]
    said = []
    if len(made) == 1:
        said.append(f"fuse {count(len(made[0]), 'node')} up to {made[0][-1]}")
    elif made:
        verb = "fuse" if len(made) < len(gone) else "split" if len(made) > len(gone) else "regroup"
        said.append(f"{verb} {count(len(gone), 'kernel')} into {len(made)}")
    if moved:
        said.append(f"move {count(len(moved), 'kernel')} to {', '.join(sorted({new[n] for n in moved}))}")
    others = {
        f"set {', '.join(options)}": bool(options),
        "change the temporaries": before.temporaries != after.temporaries,
        "change the assumptions": before.assumptions != after.assumptions,
        "change what is recomputed": before.recomputed != after.recomputed,
        "change kernel parameters": before.tuning != after.tuning,
    }
    text = ", ".join(said + [words for words, holds in others.items() if holds]) or "change the placement"
    return text[0].upper() + text[1:]
