"""The Python script that rebuilds a plan and runs it."""

from __future__ import annotations

import json
import textwrap
from contextlib import suppress

import fusion_kernels as fk

from ..editing.buffers import reference
from ..results.report import described
from .subject import Subject

_MOST_REPLAYED = 30_000
"""In edits times nodes. Each edit goes over the whole graph, so more would take seconds."""


def script(subject: Subject, plan: fk.Plan) -> str:
    imports = "\n".join(("import fusion_kernels as fk", *subject.imports))
    steps = "\n".join(_steps(plan))
    captured, absent = plan.graph.device is not None, described(plan)
    if not subject.setup:
        body = textwrap.indent(f"{steps}\nreturn plan.{'predict' if absent else 'compile'}()", "    ")
        usage = (
            '    """Call as build(recording.graph())."""'
            if captured
            else '    """Call as build(fk.trace(f, *arguments)). With described devices it cannot run."""'
            if absent
            else '    """Call as build(fk.trace(f, *arguments)), then call the result like f."""'
        )
        return f"{imports}\n\n\ndef build(graph):\n{usage}\n{body}\n"
    run: tuple[str, ...] = (
        "program = plan.compile()" + ("" if captured else "  # Call it like the function."),
        f'print("matches {reference(plan.graph)}:", program.verify().ok)',
        'print(f"median time: {program.measure().median_s * 1e3:.3f} ms")',
    )
    if absent:
        run = ("print(plan.predict())  # It has described devices, and cannot run.",)
    return "\n\n".join((imports, "\n".join(subject.setup), steps, "\n".join(run))) + "\n"


def _steps(plan: fk.Plan) -> list[str]:
    """Edits that read well, if they soon arrive at this very plan; otherwise the text of its file."""
    edits = sum(len(group.nodes) > 1 or group.device != plan.device for group in plan.groups)
    if edits * len(plan.graph.kernels) <= _MOST_REPLAYED and not described(plan):
        with suppress(fk.PlanError):
            lines, rebuilt = _edits(plan)
            if rebuilt == plan:
                return lines
    text = plan.to_json().strip().replace("'", r"\u0027")  # So that no name can end the string.
    return [f"plan = fk.Plan.from_json(\n    r'''{text}''',\n    graph,\n)"]


def _edits(plan: fk.Plan) -> tuple[list[str], fk.Plan]:
    rebuilt, lines = fk.Plan(plan.graph), ["plan = fk.Plan(graph)"]
    if rebuilt.device != plan.device:
        rebuilt = fk.Plan(plan.graph, device=plan.device)
        lines = [f'plan = fk.Plan(graph, device="{plan.device.id}")']
    if (precision := plan.options.precision) != rebuilt.options.precision:
        rebuilt = rebuilt.with_options(precision=precision)
        lines.append(f'plan = plan.with_options(precision="{precision}")')
    if (queues := plan.options.queues) != rebuilt.options.queues:
        rebuilt = rebuilt.with_options(queues=queues)
        lines.append(f"plan = plan.with_options(queues={queues})")
    if rebuilt.temporaries != plan.temporaries:
        rebuilt = rebuilt.with_temporaries(*sorted(plan.temporaries))
        lines.append(_call("with_temporaries", tuple(sorted(plan.temporaries))))
    for pair in plan.assumptions:
        rebuilt = rebuilt.assume_independent(*pair)
        lines.append(_call("assume_independent", pair) + "  # Your word: it is not proven.")
    starting_groups = {frozenset(group.nodes) for group in rebuilt.groups}
    for group in plan.groups:
        names = ("*",) if len(plan.groups) == 1 else group.nodes
        if frozenset(group.nodes) not in starting_groups and len(group.nodes) > 1:
            rebuilt = rebuilt.fuse(*names)
            lines.append(_call("fuse", names))
        if group.device != plan.device:
            rebuilt = rebuilt.place(group.nodes[0], group.device)
            lines.append(_call("place", (group.nodes[0], group.device.id)))
    return lines, rebuilt


def _call(method: str, names: tuple[str, ...]) -> str:
    quoted = [json.dumps(name, ensure_ascii=False) for name in names]
    rows = quoted[:1] or [""]
    for name in quoted[1:]:
        if len(rows[-1]) + len(name) > 64:
            rows.append(name)
        else:
            rows[-1] += f", {name}"
    if len(rows) == 1:
        return f"plan = plan.{method}({rows[0]})"
    return f"plan = plan.{method}(\n" + "".join(f"    {row},\n" for row in rows) + ")"
