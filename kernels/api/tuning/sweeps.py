"""`fk.sweep`: the same plans at several sizes, in several dtypes, on several devices."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import closing
from itertools import islice, product
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...errors import DeviceError, PlanError
from ...graph.device import DeviceSpec
from ...graph.graph import Graph
from ...planning.plan import Plan
from ...runtime.devices import find_device
from .ledger import Ledger, seconds
from .sandbox import Cargo
from .sites import Cluster, Here, Site, seats
from .store import Location, Store, digest
from .table import Row, Sweep
from .trials import NAMED, Result, Trial

_USUAL = {name: name for name in NAMED}


def sweep(
    make_graph: Callable[[Any, Any], Graph],
    sizes: Iterable[Hashable],
    *,
    plans: Mapping[str, Plan | str] = _USUAL,
    dtypes: Iterable[DTypeLike] = ("float32",),
    devices: Iterable[str | DeviceSpec] | None = None,
    budget_s: float = 0.3,
    progress: bool | Callable[[Row], object] | None = None,
    store: Location = False,
    timeout_s: float = 300.0,
    client: Any = None,
) -> Sweep:
    """Check and time each plan on `make_graph(size, dtype)`, with about `budget_s` of timing at each point.

    A plan is a `Plan`, whose groups are carried over, `"unfused"` or `"auto"`. All of it runs on one device:
    by default the usual one, or with a Dask `client` each kind that its workers declare. With a `store`, a
    sweep that was cut short goes on. `progress` is called with each row; True prints it.
    """
    texts = tuple(_text(name, plan) for name, plan in plans.items()) if isinstance(plans, Mapping) else ()
    points = list(product(_listed("sizes", sizes), map(_dtype, _listed("dtypes", dtypes))))
    if not texts:
        raise PlanError('`plans` maps one or more names to plans, as in {"mine": plan, "auto": "auto"}.')
    trial, results = Trial(texts, seconds("budget_s", budget_s)), Store(store, "sweeps")
    rows: list[Row] = []
    for device, site in _sites(None if devices is None else _listed("devices", devices), client):
        ledger, pending = Ledger(site, results, seconds("timeout_s", timeout_s), lambda: False), iter(points)
        with closing(site):
            while batch := list(islice(pending, site.width)):  # Only so many graphs are in memory at once.
                cargoes = [_cargo(make_graph(*point)) for point in batch]
                found = dict(ledger.run([(cargo, trial) for cargo in cargoes]))
                for place, (size, dtype) in enumerate(batch):
                    own = _isolated(ledger, cargoes[place], trial, found[place])
                    for name, result in zip(plans, own, strict=True):
                        rows.append(_row(name, size, dtype.name, device, site.hardware, result))
                        if callable(progress):
                            progress(rows[-1])
                        elif progress:
                            print(rows[-1], file=sys.stderr, flush=True)
    return Sweep(tuple(rows))


def _listed(name: str, given: Any) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Iterable) or not (found := list(given)):
        raise PlanError(f"`{name}` is a list of one or more, not {given!r}.")
    return [
        one.item() if isinstance(one, np.generic) else tuple(one) if type(one) is list else one
        for one in found
    ]


def _dtype(given: DTypeLike) -> np.dtype[Any]:
    try:
        return np.dtype(given)
    except TypeError:
        raise PlanError(f"{given!r} is no dtype.") from None


def _text(name: str, plan: Plan | str) -> str:
    if isinstance(plan, Plan):
        return plan.to_json()
    if not isinstance(plan, str) or plan not in NAMED:
        raise PlanError(f'The plan {name!r} is a Plan, "unfused" or "auto", not {plan!r}.')
    return plan


def _cargo(graph: Graph) -> Cargo:
    if not isinstance(graph, Graph):
        raise PlanError(
            f"make_graph(size, dtype) returns a graph, as from fk.trace, not {type(graph).__name__}."
        )
    return Cargo(digest(graph), graph.pickled())


def _sites(devices: Sequence[str | DeviceSpec] | None, client: Any) -> list[tuple[str, Site]]:
    if client is None:
        return [(one.id, Here([one])) for one in dict.fromkeys(map(find_device, devices or [find_device()]))]
    offered, found = seats(client), list[tuple[str, Site]]()
    kinds = dict.fromkeys(seat.device.kind for seat in offered)
    for wanted in (one.id if isinstance(one, DeviceSpec) else one for one in devices or kinds):
        text = str(wanted).strip().lower()
        like = [s for s in offered if text in (s.device.id, s.device.kind) or text in s.device.name.lower()]
        if not like:
            theirs = ", ".join(dict.fromkeys(str(seat.device) for seat in offered))
            raise DeviceError(f"No worker declares a device that matches {wanted!r}. They have {theirs}.")
        found += [(wanted, site) for site in Cluster.sites(client, like)]
    return found


def _isolated(ledger: Ledger, cargo: Cargo, trial: Trial, results: Sequence[Result]) -> Sequence[Result]:
    """After a crash or a timeout, each plan is tried alone, so that only the guilty one is lost."""
    if results[0].status not in ("crashed", "timeout") or not trial.plans[1:]:
        return results
    alone = dict(ledger.run([(cargo, Trial((text,), trial.budget_s)) for text in trial.plans]))
    return [alone[place][0] for place in sorted(alone)]


def _row(plan: str, size: Hashable, dtype: str, device: str, hardware: str, result: Result) -> Row:
    where = plan, size, dtype, device, hardware, result.status
    if not result.samples_s:
        return Row(*where, None, None, None, result.detail)
    low, median, high = np.percentile(result.samples_s, [25, 50, 75]).tolist()
    return Row(*where, median, high - low, result.launches, "")
