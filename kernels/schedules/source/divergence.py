"""Whether the work-items of a fused kernel may take different ways through it, judged by its text alone."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from ...frontends.opencl import syntax as s


def has_loops_and_may_diverge(steps: Sequence[s.Statement], functions: Mapping[str, s.Function]) -> bool:
    nodes = [node for root in (*steps, *functions.values()) for node in s.walk(root)]
    if not any(isinstance(node, s.Loop) for node in nodes):
        return False
    flows = [flow for node in nodes for flow in _flows(node, functions)]
    varying: set[s.Variable] = set()
    while more := {to for to, value in flows if to not in varying and (not value or _varies(value, varying))}:
        varying |= more
    return any(_varies(test, varying) for test in map(_test, nodes) if test)


def _flows(
    node: s.Syntax, functions: Mapping[str, s.Function]
) -> Iterator[tuple[s.Variable, s.Expression | None]]:
    """The variables that a node sets, and from what. None is anything."""
    match node:
        case s.Declare(initial=s.Expression()):
            yield node.variable, node.initial
        case s.Invoke():
            yield from zip(functions[node.function].parameters, node.arguments, strict=True)
        case s.Assign(target=place) | s.Unary(op="&", operand=place):
            while isinstance(place, s.Member | s.Swizzle):
                place = place.base
            if isinstance(place, s.Name):
                yield place.variable, node.value if isinstance(node, s.Assign) else None


def _varies(value: s.Expression, varying: Collection[s.Variable]) -> bool:
    return any(
        isinstance(node, s.Element | s.Invoke)
        or (isinstance(node, s.Builtin) and node.name.startswith(("get_", "atom", "vload", "read_")))
        or (isinstance(node, s.Name) and node.variable in varying)
        for node in s.walk(value)
    )


def _test(node: s.Syntax) -> s.Expression | None:
    match node:
        case s.If(test=test) | s.Loop(test=test) | s.Conditional(test=test):
            return test
        case s.Switch(value=value) | s.Binary(op="&&" | "||", left=value):
            return value
    return None
