"""A plan: which nodes share a kernel, and on which device."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

from ..display import html_table
from ..errors import DeviceError, FusionError, PlanError, Refusal, Refusals
from ..graph.device import DeviceSpec
from ..graph.graph import Graph
from ..schedules.source.choices import Choices
from . import files, ruling, tuning
from .advice.moves import Suggestion
from .alike import recurrences
from .described import require_distinct, unsupported
from .donation import Donate
from .groups import Group, GroupGraph, in_order, merged, operations
from .legality import group_refusals, selection_refusals
from .names import listing, resolve, written_inputs
from .options import Options
from .prediction.costs import Costs, hardware_of
from .prediction.rates import Rates
from .prediction.result import Prediction
from .recomputing import Recomputation, node_refusals
from .restoring import restored
from .rules import Lookup, Rules
from .scheduling import holds_launch, scheduler_of
from .tuning import Tuned

if TYPE_CHECKING:
    from ..runtime.program import Program


def _find_device(device: str | DeviceSpec | None) -> DeviceSpec:
    from ..runtime.devices import find_device

    return device if isinstance(device, DeviceSpec) and device.is_described else find_device(device)


def _machine_devices() -> tuple[DeviceSpec, ...]:
    from ..runtime.devices import devices

    return devices()


def rates_of(device: DeviceSpec) -> Rates:
    from ..runtime import calibration

    return calibration.rates_of(device)


def _default_device(graph: Graph) -> DeviceSpec:
    """Where the graph was recorded, if this machine has that device."""
    try:
        return _find_device(graph.device)
    except DeviceError:
        return _find_device(None)


class Plan:
    """Immutable: every edit returns a new plan. A new one has one kernel for each operation."""

    def __init__(self, graph: Graph, device: str | DeviceSpec | None = None) -> None:
        if not isinstance(graph, Graph):
            raise PlanError(
                f"A plan is made for a graph, not for {type(graph).__name__}. "
                "Get one from fk.trace or fk.capture."
            )
        self._graph, self._options, self._scheduler = graph, Options(), scheduler_of(graph)
        self._device = _default_device(graph) if device is None else _find_device(device)
        self._temporaries = graph.temporaries
        self._independent: frozenset[tuple[str, str]] = frozenset()
        self._pinned: frozenset[str] = frozenset()
        self._recomputed: frozenset[str] = frozenset()
        self._set_options: frozenset[str] = frozenset()
        self._tuning: tuple[Tuned, ...] = ()
        self._groups = in_order(graph, operations(graph, graph.kernels, self._device))
        if lacking := tuple(unsupported(graph, Group(graph.kernels, self._device))):
            raise FusionError(lacking)

    @property
    def graph(self) -> Graph:
        """What it computes."""
        return self._graph

    @property
    def device(self) -> DeviceSpec:
        """Where nodes run unless they are placed elsewhere."""
        return self._device

    @property
    def options(self) -> Options:
        """What `with_options` has set."""
        return self._options

    @property
    def groups(self) -> tuple[Group, ...]:
        """In the order in which they run. Every kernel node is in exactly one."""
        return self._groups

    @property
    def pinned(self) -> frozenset[str]:
        """The nodes that the user placed. Automatic placement moves no group that holds one."""
        return self._pinned

    @property
    def recomputed(self) -> frozenset[str]:
        """The nodes that each group which reads them computes again."""
        return self._recomputed

    @property
    def tuning(self) -> tuple[Tuned, ...]:
        """Its kernel parameters, those for other sizes and devices included."""
        return self._tuning

    @property
    def devices(self) -> tuple[DeviceSpec, ...]:
        """Those that groups are on, in the order of their first use."""
        return tuple(dict.fromkeys(group.device for group in self._groups)) or (self._device,)

    @property
    def temporaries(self) -> frozenset[str]:
        """The written inputs whose final contents nobody needs."""
        return self._temporaries

    @property
    def assumptions(self) -> tuple[tuple[str, str], ...]:
        """The pairs of nodes that `assume_independent` was told of, in the graph's order."""
        position = self._graph.position
        return tuple(sorted(self._independent, key=lambda pair: (position[pair[0]], position[pair[1]])))

    def check(self, *nodes: str | Iterable[str]) -> tuple[Refusal, ...]:
        """Why `fuse` would refuse these nodes; empty if it would not."""
        if not self._recomputed:
            return Refusals(
                selection_refusals(self._links, self._places(nodes), self._options, self._choices)
            )
        try:
            self.fuse(*nodes)
        except FusionError as error:
            return Refusals(error.refusals)
        return Refusals()

    def fuse(self, *nodes: str | Iterable[str]) -> Plan:
        """Merge the groups that hold these nodes."""
        places = self._places(nodes)
        if refusals := selection_refusals(self._links, places, self._options, self._choices):
            raise FusionError(refusals)
        return self._replacing(places, [merged(self._graph, [self._groups[place] for place in places])])

    def alike(self, *nodes: str | Iterable[str]) -> tuple[tuple[str, ...], ...]:
        """For each other place where `fuse_alike` would fuse something, those nodes. Nothing is scheduled."""
        return tuple(sum(place, ()) for place in recurrences(self._links, self._places(nodes)))

    def fuse_alike(self, *nodes: str | Iterable[str], partial: bool = False) -> Plan:
        """Repeat the fusions that hold these nodes wherever the structure of their groups recurs. With
        `partial`, one that is refused is left out, instead of raising."""
        places, plan = self._places(nodes), self
        names = [name for place in places for name in self._groups[place].nodes]
        if len(operations(self._graph, names, self._device)) <= len(places):
            raise PlanError(f"There is no fusion to repeat among {listing(names)}. Fuse them first.")
        for group in (group for place in recurrences(self._links, places) for group in place):
            with suppress(*[FusionError] * partial):
                plan = plan.fuse(group)
        return plan

    def split(self, *nodes: str | Iterable[str]) -> Plan:
        """Dissolve the groups that hold these nodes into their operations."""
        places = self._places(nodes)
        groups = [self._groups[place] for place in places]
        return self._replacing(
            places, [one for g in groups for one in operations(self._graph, g.nodes, g.device)]
        )

    def recompute(self, *nodes: str | Iterable[str]) -> Plan:
        """Compute these nodes again in each group that reads them, instead of storing them."""
        return self._recomputing(self._recomputed.union(resolve(self._graph, nodes)))

    def store(self, *nodes: str | Iterable[str]) -> Plan:
        """Undo `recompute` for these nodes; with no nodes, for all."""
        return self._recomputing(self._recomputed.difference(resolve(self._graph, nodes or ["*"])))

    def place(self, nodes: str | Iterable[str], device: str | DeviceSpec) -> Plan:
        """Move the groups that hold these nodes to a device, and pin them there."""
        places, found = self._places([nodes]), self._find(device)
        moved = [Group(self._groups[place].nodes, found) for place in places]
        self._require_legal(moved)
        plan = self._replacing(places, moved)
        plan._pinned = self._pinned.union(*(group.nodes for group in moved))
        return plan

    def place_by(self, rules: str | os.PathLike[str] | Rules) -> Plan:
        """Move and pin each node by the first rule that matches it, from a YAML file. The other nodes stay.
        A group whose nodes go to several devices is cut, and each part stays fused as far as is legal."""
        rules = rules if isinstance(rules, Rules) else Rules.load(rules)
        lookup = Lookup(rules, [*_machine_devices(), *self._described.values()], _find_device)
        ruled = ruling.verdicts(self._graph, rules, lookup, self._device)
        plan = copy.copy(self)
        plan._device = rules.devices.get(self._device.id, self._device)
        plan._pinned = self._pinned.union(ruled)
        return plan._with_groups(ruling.placed(self._graph, self._groups, ruled, rules, self._refusals))

    def remap(self, devices: Mapping[str, str | DeviceSpec]) -> Plan:
        """Replace devices, as in `{"gpu": "cpu"}`. A key is an id, a kind, or `described`."""
        own = {device.id: device for device in (self._device, *self.devices)}
        found = files.devices(own, self._described, devices, _find_device)
        keys = {files.folded(key) for device in own.values() for key in (device.id, device.kind)}
        if strays := [key for key in devices if files.folded(key) not in keys]:
            raise PlanError(f"The plan uses {listing(list(own))}, and not {listing([*map(repr, strays)])}.")
        groups = [Group(group.nodes, found[group.device.id]) for group in self._groups]
        self._require_legal(new for new, old in zip(groups, self._groups, strict=True) if new != old)
        plan = copy.copy(self)
        plan._device = found[self._device.id]
        return plan._with_groups(groups)

    def unpin(self, *nodes: str | Iterable[str]) -> Plan:
        """Let automatic placement move the groups that hold these nodes; with no nodes, all."""
        groups = [self._groups[place] for place in self._places(nodes)] if nodes else self._groups
        plan = copy.copy(self)
        plan._pinned = self._pinned.difference(*(group.nodes for group in groups))
        return plan

    def with_options(self, **options: Any) -> Plan:
        """Set `strict`, `target`, `specialise`, `precision` or `queues`."""
        plan = copy.copy(self)
        plan._options, plan._set_options = self._options.changed(options), self._set_options.union(options)
        if plan._options.precision != self._options.precision:
            plan._tuning = tuning.without_products(self)
        return plan._if_still_legal()

    def parameters(self, node: str) -> dict[str, tuple[int, ...]]:
        """What `with_parameters` can set for the group of this node: the value in use, then the others."""
        work, *others = self._works([node])
        if others:
            raise PlanError(f"{node!r} matches {len(others) + 1} groups. Name a node of one of them.")
        return tuning.choices(tuning.offers(self, work, tuning.values_of(self, work)))

    def with_parameters(self, *nodes: str | Iterable[str], **values: int | None) -> Plan:
        """Set kernel parameters of the groups that hold these nodes, for this size and kind of device. None
        leaves one to the schedule again."""
        changes = {work: tuning.changed_values(self, work, values) for work in self._works(nodes)}
        return self._with_tuning(tuning.with_values(self, changes))

    def with_temporaries(self, *inputs: str | Iterable[str]) -> Plan:
        """Replace the set of written inputs whose final contents nobody needs."""
        plan = copy.copy(self)
        plan._temporaries = written_inputs(self._graph, inputs)
        return plan._if_still_legal()

    def assume_independent(self, *nodes: str | Iterable[str]) -> Plan:
        """Assert of each two of these nodes that, where their addresses are unknown, no work-item of one
        touches what another work-item of the other writes. `verify` tests it."""
        names = resolve(self._graph, nodes)
        pairs = {pair for pair in combinations(names, 2) if holds_launch(self._graph, pair)}
        if not pairs:
            raise PlanError(
                "Independence is asserted between two or more nodes, of which one launches a kernel of "
                f"yours, and not for {listing(names)}."
            )
        plan = copy.copy(self)
        plan._independent = self._independent | pairs
        return plan._if_still_legal()

    def without_assumptions(self, *nodes: str | Iterable[str]) -> Plan:
        """Withdraw the assertions that name any of these nodes; with no nodes, all."""
        names = set(resolve(self._graph, nodes) if nodes else self._graph.kernels)
        plan = copy.copy(self)
        plan._independent = frozenset(pair for pair in self._independent if names.isdisjoint(pair))
        return plan._if_still_legal()

    def compile(self, *, queue: Any = None, donate: str | int | Iterable[str | int] = ()) -> Program:
        """Generate and build the kernels. Those on the device of `queue`, a `pyopencl.CommandQueue`, run in
        its context and in order with its commands. A captured graph defaults to the recorded queue.

        A call uses up the device arrays in the arguments that `donate` names, or gives by position: their
        memory serves for results and temporaries."""
        from ..runtime.program import Program

        if described := list(self._described):
            raise DeviceError(
                f"The plan uses {listing(described)}, which {'are' if described[1:] else 'is'} only "
                "described, so it cannot run. plan.predict() estimates its time and memory. To run it on "
                f"what is here: plan.remap({dict.fromkeys(described, _find_device(None).id)}).compile()."
            )
        return Program(self, queue, donate)

    def predict(self, *, from_host: bool = False, donate: Donate = ()) -> Prediction:
        """Its time and memory by a model, without building or running any of its kernels. The first
        prediction for a device measures that device, which takes a few seconds. `from_host` counts the
        transfers of arguments and results too, as in a call on NumPy arrays. `donate` is as in `compile`."""
        from .prediction.model import predict_plan

        return predict_plan(self, Costs(rates_of), from_host, donate)

    def suggest(
        self, limit: int = 5, *, devices: Iterable[str | DeviceSpec] | DeviceSpec | None = None
    ) -> tuple[Suggestion, ...]:
        """The next moves, by predicted gain. Groups that are not pinned may move to any of `devices`: by
        default, to this machine's other hardware. It measures what `predict` does."""
        from .advice.ranking import suggest

        if devices is None:
            own = {hardware_of(device) for device in self.devices}
            devices = {
                hardware_of(d): d for d in _machine_devices()[::-1] if hardware_of(d) not in own
            }.values()
        given = devices if isinstance(devices, Iterable) and not isinstance(devices, str) else [devices]
        return suggest(self, limit, [self._find(device) for device in given])

    def appraise(self, *nodes: str | Iterable[str]) -> Suggestion:
        """What fusing these nodes is predicted to gain, which may be less than nothing."""
        from .advice.ranking import appraise

        if refusals := self.check(*nodes):
            raise FusionError(refusals)
        return appraise(self, self._places(nodes))

    def to_json(self) -> str:
        """The text of its plan file."""
        return files.write(
            self._graph,
            self._device,
            self._options,
            self._choices,
            self._groups,
            self._pinned,
            self._recomputed,
            self._tuning,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write its plan file."""
        files.save(path, self.to_json())

    @classmethod
    def from_json(
        cls,
        text: str | bytes,
        graph: Graph,
        *,
        devices: Mapping[str, str | DeviceSpec] | None = None,
        partial: bool = False,
    ) -> Plan:
        """Apply a saved plan to a graph, which may have other sizes.

        `devices` maps devices that the plan names to ones that are here. With `partial`, groups that no
        longer fit the graph are left unfused, and assertions about a changed source are dropped, instead of
        raising.
        """
        stored = files.read(text)
        found = files.devices(stored.device_names, stored.described, devices or {}, _find_device)
        default = found[stored.device]  # A described one need not support what is placed elsewhere.
        return restored(cls(graph, None if default.is_described else default), stored, found, partial)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        graph: Graph,
        *,
        devices: Mapping[str, str | DeviceSpec] | None = None,
        partial: bool = False,
    ) -> Plan:
        """`from_json` for a file."""
        return cls.from_json(files.load(path), graph, devices=devices, partial=partial)

    @property
    def _choices(self) -> Choices:
        return Choices(self._temporaries, self._independent, self._options.specialise)

    @property
    def _described(self) -> dict[str, DeviceSpec]:
        return {device.id: device for device in (self._device, *self.devices) if device.is_described}

    def _find(self, device: str | DeviceSpec) -> DeviceSpec:
        """A described device that the plan uses can be named, like one that is here."""
        named = {name.lower(): found for name, found in self._described.items()}
        return _find_device(named.get(device.strip().lower(), device) if isinstance(device, str) else device)

    def _if_still_legal(self) -> Plan:
        """What a fusion of users' kernels was proven from may just have changed."""
        fused = (group for group in self._groups if len(group.nodes) > 1)
        self._require_legal(group for group in fused if holds_launch(self._graph, group.nodes))
        return self

    @cached_property
    def _links(self) -> GroupGraph:
        return GroupGraph(self._graph, self._groups)

    @property
    def _recomputation(self) -> Recomputation:
        return Recomputation(self._graph, self._links.home if self._recomputed else {}, self._recomputed)

    def _recomputing(self, names: frozenset[str]) -> Plan:
        added = sorted(names - self._recomputed, key=self._graph.position.__getitem__)
        if added and (refusals := node_refusals(self._graph, added)):
            raise FusionError(refusals)
        plan = copy.copy(self)
        plan._recomputed = names
        plan._tuning = tuning.still_held(plan, self._tuning)
        return plan._if_recomputable(self)

    def _if_recomputable(self, earlier: Plan) -> Plan:
        """An edit also changes the kernels that recompute its nodes. Those of the earlier plan are legal."""
        if self._recomputed:
            now, known = self._recomputation, set(map(earlier._recomputation.work, earlier._groups))
            refusals = [refusal for group in self._groups for refusal in now.refusals(group)]
            if refusals:
                raise FusionError(tuple(refusals))
            known.update(self._groups)
            self._require_legal(work for work in map(now.work, self._groups) if work not in known)
        return self

    def _places(self, nodes: Iterable[str | Iterable[str]]) -> list[int]:
        return sorted({self._links.home[name] for name in resolve(self._graph, nodes)})

    def _works(self, nodes: Iterable[str | Iterable[str]]) -> list[Group]:
        return [self._recomputation.work(self._groups[place]) for place in self._places(nodes)]

    def _with_tuning(self, entries: Sequence[Tuned]) -> Plan:
        plan = copy.copy(self)
        plan._tuning = tuning.still_held(self, entries)
        return plan

    def _refusals(self, group: Group) -> list[Refusal]:
        works = [group]
        if self._recomputed and group.nodes and self._holds(group):
            works.append(self._recomputation.work(group))
        graph, options, choices = self._graph, self._options, self._choices
        found = (group_refusals(graph, work, options, choices) for work in dict.fromkeys(works))
        return next(filter(None, found), [])

    def _holds(self, group: Group) -> bool:
        """Whether this is one of the plan's groups, on any device."""
        return type(group) is Group and self._groups[self._links.home[group.nodes[0]]].nodes == group.nodes

    def _require_legal(self, groups: Iterable[Group]) -> None:
        if refusals := tuple(refusal for group in groups for refusal in self._refusals(group)):
            raise FusionError(refusals)

    def _replacing(self, places: Iterable[int], groups: Sequence[Group]) -> Plan:
        gone = set(places)
        return self._with_groups([*(g for place, g in enumerate(self._groups) if place not in gone), *groups])

    def _with_groups(self, groups: Sequence[Group]) -> Plan:
        plan = copy.copy(self)
        plan.__dict__.pop("_links", None)
        plan._groups = in_order(self._graph, groups)
        plan._tuning = tuning.still_held(plan, self._tuning)
        require_distinct([self._device, *(group.device for group in groups)])
        return plan._if_recomputable(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        chosen = self._options, self._choices, self._groups, self._recomputed, self._tuning
        return self._graph, self._device, *chosen

    def _repr_html_(self) -> str:
        rows = ((len(group.nodes), listing(group.nodes), group.device.id) for group in self._groups)
        return html_table(repr(self)[1:-1], ("Size", "Group", "Device"), rows, len(self._groups))

    def __repr__(self) -> str:
        devices = listing([device.id for device in self.devices])
        counts = f"nodes={len(self._graph.kernels)}, groups={len(self._groups)}"
        if self._tuning:
            applied = len(tuning.applied(self))
            counts += f", tuned={applied}"
            counts += f" ({len(self._tuning) - applied} for elsewhere)" if applied < len(self._tuning) else ""
        return f"<Plan of {self._graph.name}: {counts}, on {devices}>"
