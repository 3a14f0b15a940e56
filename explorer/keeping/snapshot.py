"""All that an export shows, taken at one moment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import fusion_kernels as fk

from ..errors import WorkerError
from ..results.records import hardware
from ..results.report import Report, described
from ..state.comparing import Row, drift_since_baseline, rows
from ..state.session import Session
from ..subjects.script import script
from ..subjects.subject import Subject


@dataclass(frozen=True)
class Snapshot:
    title: str
    plan: fk.Plan
    report: Report
    baseline_title: str
    baseline: fk.Measurement | None
    drift: float
    roofs: Mapping[str, fk.Roofs]
    open_scopes: frozenset[str]
    history: tuple[Row, ...]
    script: str
    devices: tuple[str, ...]
    """With their drivers."""


def is_ready(session: Session) -> bool:
    """No figure leaves the app without its check."""
    return bool(session.report.prediction if described(session.plan) else session.report.check)


def snapshot(session: Session, subject: Subject) -> Snapshot:
    with session.lock:
        if not is_ready(session):
            raise WorkerError(session.report.error or "This plan has no results yet.")
        plan, reference = session.plan, session.reference
        return Snapshot(
            subject.title,
            plan,
            session.report,
            reference.title,
            session.baseline,
            drift_since_baseline(session),
            session.roofs,
            session.open_scopes,
            tuple(rows(session)),
            script(subject, plan),
            hardware(dict.fromkeys([*plan.devices, *reference.plan.devices])),
        )
