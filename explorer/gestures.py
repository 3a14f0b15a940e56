"""Every gesture of the app, as a method. The buttons call these, and so can a script."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace

import fusion_kernels as fk

from .background.search import Fusing, Pinning, Placing, Repeating, Search, Tuning
from .drawing.folding import all_scopes, first_open, opening, revealing, scopes_of
from .editing import edits
from .editing.history import Entry, Which
from .keeping import exploration
from .keeping.saving import Source, save_bytes
from .results.report import Report
from .state.comparing import Difference
from .state.session import Session
from .state.transcript import Code, call, gesture

COLOURINGS = ("device", "time", "bound")


class Gestures:
    """Those that take node names or patterns use the selection when given none."""

    def __init__(self, session: Session) -> None:
        self.session = session

    # Looking

    def select(self, *patterns: str) -> tuple[fk.Refusal, ...]:
        """Select these nodes, or none. Returns why they cannot fuse: empty if they can."""
        session = self.session
        session.select(patterns)
        return session.plan.check(*session.selection) if session.selection else ()

    @gesture
    def find(self, text: str) -> None:
        """Select the nodes that match a pattern, or whose names hold this text. A few that lie within
        folded scopes are brought to light."""
        session, text = self.session, text.strip()
        is_exact = "*" in text or text in session.graph.kernels
        with session.lock:
            session.select([text if is_exact else f"*{text}*"] if text else [])
            session.open_scopes = revealing(session.graph, session.open_scopes, session.selection)

    @gesture
    def expand(self, *scopes: str) -> None:
        """Draw what is in these scopes, such as `encoder/layer.0`; with none, in all."""
        session = self.session
        with session.lock:
            session.open_scopes = opening(
                session.open_scopes, self._scopes(scopes) or all_scopes(session.graph)
            )

    @gesture
    def collapse(self, *scopes: str) -> None:
        """Draw each of these scopes as one box; with none, go back to the first view."""
        session, closing = self.session, self._scopes(scopes)
        if session.graph.overwritten:
            raise fk.PlanError("A graph with your own kernels is always drawn whole.")
        with session.lock:
            left = {each for each in session.open_scopes if closing.isdisjoint(scopes_of(f"{each}/"))}
            session.open_scopes = frozenset(left) if scopes else first_open(session.graph)

    @gesture
    def zoom_to_selection(self) -> None:
        """Bring the selected nodes into view."""
        self._named(())
        with self.session.lock:
            self.session.zooms += 1

    @gesture
    def colour_by(self, quantity: str) -> None:
        """Colour the graph by `"device"`, by share of the `"time"`, or by each kernel's `"bound"`."""
        if quantity not in COLOURINGS:
            raise fk.ArgumentError(
                f"The graph is coloured by one of {', '.join(COLOURINGS)}, not {quantity!r}."
            )
        with self.session.lock:
            self.session.colouring = quantity

    # Fusing

    @gesture
    def fuse(self, *patterns: str) -> None:
        """Merge the groups of these nodes, or of the selection."""
        self.session.apply(self.session.plan.fuse(*self._named(patterns)))

    @gesture
    def fuse_alike(self, *patterns: str, wait: bool = True) -> None:
        """Fuse these nodes here and in all blocks like theirs, as one step. If they cannot be one group, the
        fusions among them are repeated."""
        self._await(self.session.search(Repeating, patterns=self._named(patterns)), wait)

    @gesture
    def split(self, *patterns: str) -> None:
        """Dissolve the groups of these nodes, or of the selection."""
        self.session.apply(self.session.plan.split(*self._named(patterns)))

    @gesture
    def auto(self, *, wait: bool = True) -> None:
        """Apply `fk.auto_plan`. Unless told not to wait, it returns once `plan` has changed."""
        self._await(self.session.search(Fusing), wait)

    @gesture
    def unfuse(self) -> None:
        """Back to one group for each operation that the user wrote. Devices and options stay."""
        if self.session.graph.kernels:
            self.split("*")

    # Advice

    def suggest(self) -> tuple[fk.Suggestion, ...]:
        """The next moves, by predicted gain. It waits for the plan's results."""
        self.session.want_advice()
        return self.session.wait().suggestions or ()

    def preview(self, suggestion: fk.Suggestion | None) -> None:
        """Outline on the graph what a suggestion would change; with None, nothing."""
        with self.session.lock:
            outlined = suggestion.move.parts or (suggestion.nodes,) if suggestion else ()
            self.session.preview = tuple(filter(None, outlined))

    def accept(self, suggestion: fk.Suggestion) -> None:
        """Apply a suggestion."""
        if not isinstance(suggestion, fk.Suggestion):
            raise fk.PlanError(f"Expected one of ui.suggest(), not {type(suggestion).__name__}.")
        session, offered = self.session, self.session.report.suggestions or ()
        spelled = f"ui.suggest()[{offered.index(suggestion)}]" if suggestion in offered else "suggestion"
        with session.noting(call("accept", Code(spelled))):
            session.apply(suggestion.apply(session.plan), suggestion.title)

    @gesture
    def tune(self, budget_s: float = 30.0, *, wait: bool = True) -> None:
        """Apply `fk.tune`. An edit meanwhile ends it, and drops what it found."""
        self._await(self.session.search(Tuning, budget_s=budget_s), wait)

    @gesture
    def stop(self) -> None:
        """End the tuning, and apply the best plan so far."""
        if isinstance(job := self.session.job, Tuning):
            job.stop()

    # Placing

    @gesture
    def place(self, *patterns_then_device: str | fk.DeviceSpec) -> None:
        """`place("gpu")` moves the selection's groups; `place("encoder/*", "gpu")` moves those named."""
        if not patterns_then_device:
            raise fk.PlanError('Name a device, as in place("cpu").')
        *patterns, device = patterns_then_device
        names = self._named(tuple(map(str, patterns)))
        self.session.apply(self.session.plan.place(names, self._known(device)))

    @gesture
    def place_by(self, rules: str | os.PathLike[str] | fk.Rules) -> None:
        """Apply a YAML file of rules. The devices that it describes can be named from then on."""
        rules = rules if isinstance(rules, fk.Rules) else fk.Rules.load(rules)
        self.session.apply(self.session.plan.place_by(rules))
        self.session.meet(rules.devices.values())

    @gesture
    def auto_place(self, *devices: str | fk.DeviceSpec, wait: bool = True) -> None:
        """Fuse, and put the groups that are not pinned where the prediction is shortest: on these devices, or
        on any that is here or has been described."""
        session = self.session
        found = [self._resolved(device) for device in devices] or list(session.devices.values())
        self._await(session.search(Placing, devices=found), wait)

    @gesture
    def unpin(self, *patterns: str) -> None:
        """Let automatic placement move these nodes' groups again; with no selection, all."""
        self.session.apply(self.session.plan.unpin(*(patterns or self.session.selection)))

    @gesture
    def remap(self, devices: Mapping[str, str | fk.DeviceSpec]) -> None:
        """Replace devices, as in `{"optical": "cpu"}`."""
        self.session.apply(self.session.plan.remap({old: self._known(new) for old, new in devices.items()}))

    # Options

    @gesture
    def set_queues(self, queues: int) -> None:
        """Give each device up to this many queues."""
        self.session.apply(self.session.plan.with_options(queues=queues))

    @gesture
    def set_precision(self, precision: str) -> None:
        """`"tf32"` lets tensor cores round the operands of float32 products; `"exact"` does not."""
        self.session.apply(self.session.plan.with_options(precision=precision))

    @gesture
    def set_temporary(self, buffer: str, on: bool = True) -> None:
        """Give up a buffer's final contents, so that it may leave global memory; or keep them after all."""
        self.session.apply(edits.with_temporary(self.session.plan, buffer, on))

    @gesture
    def assume_independent(self, *patterns: str) -> None:
        """Assert the independence that could not be proven between these nodes, so that they can fuse."""
        self.session.apply(edits.assuming(self.session.plan, self._named(patterns)))

    @gesture
    def withdraw_assumptions(self, *patterns: str) -> None:
        """Take back the assertions about these nodes, or with no selection all. Their groups are split."""
        self.session.apply(edits.withdrawing(self.session.plan, patterns or self.session.selection or ("*",)))

    # The history and the results

    @gesture
    def load_plan(
        self, plan: str | os.PathLike[str] | bytes, devices: Mapping[str, str | fk.DeviceSpec] | None = None
    ) -> None:
        """From a path or a file's bytes. `devices` remaps those that `fk.MissingDevicesError` names."""
        graph = self.session.graph
        if isinstance(plan, bytes):
            self.session.apply(fk.Plan.from_json(plan, graph, devices=devices), "Load a plan")
        else:
            self.session.apply(fk.Plan.load(plan, graph, devices=devices), "Load a plan")

    @gesture
    def undo(self) -> None:
        """Go one step back in the history."""
        self.session.undo()

    @gesture
    def redo(self) -> None:
        """Go one step forward in the history."""
        self.session.redo()

    @gesture
    def go_to(self, which: Which) -> None:
        """To a step of the history, by its number; or to a plan by its name, which is a new step."""
        session, found = self.session, self._found(which)
        if type(which) is int:
            session.revise(lambda history: replace(history, position=which))
        else:
            session.apply(found.plan, f"Back to {found.title}")

    @gesture
    def name_plan(self, name: str) -> None:
        """The current plan stays under this name, whatever is undone later."""
        self.session.revise(lambda history: history.naming(name))

    @gesture
    def pin_baseline(self, which: Which | None = None, *, wait: bool = True) -> None:
        """Compare with this plan, by default the current one, instead of the unfused one."""
        found = self._found(self.session.plan if which is None else which)
        self._await(self.session.search(Pinning, baseline=found), wait)

    @gesture
    def unpin_baseline(self) -> None:
        """Compare with the unfused plan again."""
        self.session.revise(lambda history: replace(history, baseline=None))

    def compare(self, first: Which, second: Which | None = None) -> Difference:
        """Two plans, by step or name; the second is by default the current one. It waits for timings."""
        before, after = self._found(first), self._found(self.session.plan if second is None else second)
        return Difference((before.title, after.title), *map(self.session.timed, (before.plan, after.plan)))

    @gesture
    def save(self, path: str | os.PathLike[str]) -> None:
        """The history, the names, the baseline and the timings, in one file."""
        save_bytes(path, exploration.dump_checked(self.session))

    @gesture
    def load(
        self,
        source: Source,
        devices: Mapping[str, str | fk.DeviceSpec] | None = None,
        *,
        partial: bool = False,
    ) -> None:
        """What `save` wrote. Its steps follow those that are here. `devices` and `partial` are as in
        `fk.Plan.load`."""
        exploration.restore(self.session, exploration.parse(source, self.session.graph, devices, partial))

    @gesture
    def live(self, on: bool = True) -> None:
        """Time the plan again and again, in the Live tab. It pauses while no browser shows that."""
        self.session.set_live(bool(on))

    @gesture
    def remeasure(self) -> None:
        """Measure the roofs, the baseline and the plan anew."""
        self.session.remeasure()

    def wait(self, timeout_s: float | None = None) -> Report:
        """Block until the results are in. Returns `.launches`, `.timing`, `.check` and `.prediction`."""
        return self.session.wait(timeout_s)

    def _found(self, which: Which) -> Entry:
        if isinstance(which, fk.Plan) and which.graph is not self.session.graph:
            which = fk.Plan.from_json(which.to_json(), self.session.graph)
        return self.session.history.find(which)

    def _named(self, patterns: tuple[str, ...]) -> tuple[str, ...]:
        if not patterns and not self.session.selection:
            raise fk.PlanError("Nothing is selected. Select some nodes first, or name them.")
        return patterns or self.session.selection

    def _scopes(self, scopes: tuple[str, ...]) -> set[str]:
        known, named = all_scopes(self.session.graph), {scope.rstrip("/*") for scope in scopes}
        if strays := sorted(named - known):
            outer = ", ".join(sorted(scope for scope in known if "/" not in scope)[:8]) or "none"
            raise fk.PlanError(f"There is no scope {strays[0]!r}. The outermost are: {outer}.")
        return named

    def _known(self, device: str | fk.DeviceSpec) -> str | fk.DeviceSpec:
        return self.session.devices.get(device, device) if isinstance(device, str) else device

    def _resolved(self, device: str | fk.DeviceSpec) -> fk.DeviceSpec:
        known = self._known(device)
        return known if isinstance(known, fk.DeviceSpec) else fk.Plan(self.session.graph, known).device

    @staticmethod
    def _await(search: Search, wait: bool) -> None:
        if wait:
            search.finish()
