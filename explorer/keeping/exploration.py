"""An exploration as one versioned file. docs/formats.md has the format."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import fusion_kernels as fk

from ..drawing.folding import all_scopes, is_large
from ..editing.history import Entry, History
from ..errors import LoadError
from ..results.breakdown import Step
from ..results.records import Record, hardware, input_types, merged
from ..state.session import Session
from ..units import amount
from .saving import Source, read_document

FORMAT, VERSION = "fusion-explorer-exploration", 1
MAX_BYTES = 100_000_000
MAX_ITEMS = 10_000
"""Of plans, of steps and of names. Every plan is checked, and a small one is only a few hundred bytes."""
_KINDS: dict[type, str] = {
    str: "text",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
T = TypeVar("T")


@dataclass(frozen=True)
class Exploration:
    history: History
    records: Mapping[fk.Plan, tuple[Record, ...]]
    selection: tuple[str, ...]
    open_scopes: frozenset[str]


def dump(session: Session) -> bytes:
    with session.lock:
        history, places = session.history, dict[str, int]()

        def place(plan: fk.Plan) -> int:
            return places.setdefault(plan.to_json(), len(places))

        def entry(one: Entry) -> dict[str, Any]:
            return {"title": one.title, "plan": place(one.plan)}

        kept = [*history.entries, *filter(None, [history.baseline])]
        plans = dict.fromkeys([*(one.plan for one in kept), *history.named.values(), session.unfused])
        document = {
            "format": FORMAT,
            "version": VERSION,
            "graph": session.graph.name,
            "inputs": input_types(session.graph),
            "devices": hardware(session.plan.devices),
            "steps": [entry(one) for one in history.entries],
            "position": history.position,
            "named": {name: place(plan) for name, plan in history.named.items()},
            "baseline": history.baseline and entry(history.baseline),
            "selection": session.selection,
            "open_scopes": sorted(session.open_scopes),
            "timings": [
                {"plan": place(plan), **asdict(one, dict_factory=_stored)}
                for plan in plans
                for one in session.records(plan)
            ],
            "plans": list(map(json.loads, places)),
        }
    return (json.dumps(document, separators=(",", ":")) + "\n").encode()


def _stored(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in fields if (key, value) != ("code", None)}


def dump_checked(session: Session) -> bytes:
    """No file is written that could not be opened."""
    history = session.history
    if len(history.entries) + len(history.named) + 2 > MAX_ITEMS:  # With the baseline and the unfused plan.
        raise LoadError(f"This exploration has too many steps: a file holds {MAX_ITEMS:,} plans.")
    if len(contents := dump(session)) > MAX_BYTES:
        raise LoadError(f"This exploration is over {amount(MAX_BYTES, 'B')}. Download its plans one by one.")
    return contents


def parse(
    source: Source,
    graph: fk.Graph,
    devices: Mapping[str, str | fk.DeviceSpec] | None = None,
    partial: bool = False,
) -> Exploration:
    document = read_document(source, FORMAT, VERSION, "an exploration", MAX_BYTES)
    for key, kind in (("plans", list), ("steps", list), ("named", dict)):
        if (length := len(_field(document, key, kind))) > MAX_ITEMS:
            raise LoadError(
                f"The exploration's {key!r} has {length:,} items, and the limit is {MAX_ITEMS:,}."
            )
    plans = _plans(_field(document, "plans", list), graph, devices or {}, partial)

    def plan_at(place: object) -> fk.Plan:
        if type(place) is not int or not 0 <= place < len(plans):
            raise _damaged(f"there is no plan {str(place)[:20]}")
        return plans[place]

    def entry(found: object) -> Entry:
        return Entry(_field(found, "title", str), plan_at(_field(found, "plan", int)))

    entries, position = tuple(map(entry, _field(document, "steps", list))), _field(document, "position", int)
    if not 0 <= position < len(entries):
        raise _damaged(f"there is no step {position}")
    named = {name: plan_at(place) for name, place in _field(document, "named", dict).items()}
    baseline = None if document.get("baseline") is None else entry(document["baseline"])
    records: dict[fk.Plan, list[Record]] = {}
    for timing in _field(document, "timings", list):
        records.setdefault(plan_at(_field(timing, "plan", int)), []).append(_record(timing))
    selected = set(_texts(document, "selection"))
    return Exploration(
        History(entries, position, named, baseline),
        {plan: merged(found) for plan, found in records.items()},
        tuple(name for name in graph.kernels if name in selected),
        frozenset(_texts(document, "open_scopes")),
    )


def restore(session: Session, found: Exploration) -> None:
    with session.lock:
        session.remember(found.records)
        session.revise(lambda history: history.joined(found.history))
        session.select(found.selection)
        if is_large(session.graph):
            session.open_scopes = found.open_scopes & all_scopes(session.graph)


def _plans(
    stored: list[Any], graph: fk.Graph, devices: Mapping[str, str | fk.DeviceSpec], partial: bool
) -> list[fk.Plan]:
    """All the devices that are missing are named at once."""
    plans, missing = [], dict[str, fk.MissingDevicesError]()
    for place, document in enumerate(stored):
        try:
            plans.append(fk.Plan.from_json(json.dumps(document), graph, devices=devices, partial=partial))
        except fk.MissingDevicesError as error:
            missing |= dict.fromkeys(error.missing, error)
        except fk.PlanError as error:
            way = " With partial=True, the groups that no longer fit are left unfused." * (not partial)
            raise fk.PlanError(
                f"Plan {place + 1} of the exploration's {len(stored)} does not apply. {error}{way}"
            ) from error
    if missing:
        raise fk.MissingDevicesError(" ".join(dict.fromkeys(map(str, missing.values()))), tuple(missing))
    return plans


def _record(found: dict[str, Any]) -> Record:
    samples_s = tuple(_quantity(sample, "samples_s") for sample in _field(found, "samples_s", list))
    if not samples_s or not all(samples_s):
        raise _damaged("a timing has no samples above 0")
    return Record(
        _field(found, "series", str),
        _texts(found, "devices"),
        _texts(found, "inputs"),
        samples_s,
        tuple(map(_step, _field(found, "steps", list))),
        None if found.get("is_right") is None else _field(found, "is_right", bool),
    )


def _step(found: Any) -> Step:
    if not (nodes := _texts(found, "nodes")):
        raise _damaged("a kernel has no nodes")
    return Step(
        _field(found, "name", str),
        nodes,
        _field(found, "device", str),
        None if found.get("source") is None else _field(found, "source", str),
        _quantity(found.get("time_s"), "time_s"),
        _quantity(found.get("spread_s"), "spread_s"),
        int(_quantity(found.get("moved_bytes"), "moved_bytes")),
        None if found.get("flops") is None else int(_quantity(found["flops"], "flops")),
        int(_quantity(found.get("count"), "count")),
        None if found.get("code") is None else _field(found, "code", str),
    )


def _field(holder: object, key: str, kind: type[T]) -> T:
    value = holder.get(key) if isinstance(holder, dict) else None
    if type(value) is not kind:
        found = "missing" if value is None else _KINDS.get(type(value), "a number with a point")
        raise _damaged(f"{key!r} must be {_KINDS[kind]}, and is {found}")
    return value


def _texts(holder: object, key: str) -> tuple[str, ...]:
    if not all(isinstance(each, str) for each in _field(holder, key, list)):
        raise _damaged(f"{key!r} holds something other than text")
    return tuple(_field(holder, key, list))


def _quantity(value: object, key: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e30:
        raise _damaged(f"{key!r} holds {str(value)[:20]}, which is no quantity")
    return value


def _damaged(how: str) -> LoadError:
    return LoadError(f"The exploration is damaged: {how}.")
