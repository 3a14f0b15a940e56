"""Prints syntax trees as OpenCL C 1.2."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from ..frontends.opencl import syntax as s
from ..frontends.opencl.calls import Triple
from ..frontends.opencl.lexing import words_of
from .spelling import Speller
from .syntax_expressions import ExpressionPrinter
from .syntax_names import Names
from .syntax_types import TypePrinter

_INDENT = "    "
_WIDTH = 110


def print_routine(routine: s.Routine) -> str:
    return print_unit(routine.tables, routine.helpers, routine.kernel, extensions=routine.extensions)


def print_unit(
    tables: Sequence[s.Declare],
    functions: Sequence[s.Function],
    kernel: s.Function,
    *,
    extensions: Iterable[str] = (),
    restrict: Collection[s.Variable] = (),
    required_size: Triple | None = None,
    speller: Speller | None = None,
) -> str:
    """One program. The kernel keeps its name; anything else is renamed where its name is not free.

    Only the kernel's parameters get `restrict`: Oclgrind cannot run what inlining makes of a helper's.
    """
    names = Names({kernel.name, *_foreign_names((*tables, *functions, kernel), speller)})
    types = TypePrinter()
    called = {function.name: names.at_top(function.name) for function in functions}
    printer = _Printer(names, types, ExpressionPrinter(names, types, called, speller))

    parts = ["".join(printer.table(table) for table in dict.fromkeys(tables))]
    inline = "static inline __attribute__((always_inline))\n"
    parts += [printer.function(inline, called[function.name], function) for function in functions]
    size = f"__attribute__((reqd_work_group_size{tuple(map(int, required_size))}))\n" if required_size else ""
    parts.append(printer.function(f"{size}__kernel ", kernel.name, kernel, restrict))

    enabled = dict.fromkeys([*extensions, *(["cl_khr_fp64"] if types.uses_double else [])])
    pragmas = "".join(f"#pragma OPENCL EXTENSION {name} : enable\n" for name in enabled)
    return "\n".join(part for part in (pragmas, *types.definitions, *parts) if part)


def _foreign_names(roots: Iterable[s.Syntax], speller: Speller | None) -> set[str]:
    """The names that the text uses and does not declare."""
    found = set()
    for node in (node for root in roots for node in s.walk(root)):
        if isinstance(node, s.Builtin | s.Predefined):
            found.add(node.name)
        elif isinstance(node, s.Operation) and speller:
            blanks = ["@"] * len(node.arguments)
            # A literal operand can select a short cut, such as a root for a power.
            spelled = Speller(speller.target).operation(node.op, blanks, node.dtypes, node.dtype, 1)
            found.update(words_of(spelled), ["sqrt"])
    return found


class _Printer:
    def __init__(self, names: Names, types: TypePrinter, expressions: ExpressionPrinter) -> None:
        self._names, self._types, self._expressions = names, types, expressions
        self._lines: list[str] = []

    def table(self, table: s.Declare) -> str:
        text = self._declaration(table, top=True)
        return "\n".join(_wrapped(f"{text};", "")) + "\n"

    def function(
        self, qualifiers: str, name: str, function: s.Function, restrict: Collection[s.Variable] = ()
    ) -> str:
        with self._names.scope():
            parameters = [self._variable(p, restrict=p in restrict) for p in function.parameters] or ["void"]
            head = qualifiers + self._types.declaration(function.result, f"{name}({', '.join(parameters)})")
            if len(head.split("\n")[-1]) > _WIDTH:
                listed = ",".join(f"\n{_INDENT}{parameter}" for parameter in parameters)
                head = qualifiers + self._types.declaration(function.result, f"{name}({listed})")
            self._lines = [head, "{"]
            if not function.contracts:
                self._lines.append(f"{_INDENT}#pragma OPENCL FP_CONTRACT OFF")
            # OpenCL C allows variables in local memory only in a kernel's outermost block.
            declared = (each for each in s.walk(function.body) if isinstance(each, s.Declare))
            shared = {each.variable: each for each in declared if each.variable.space == "local"}
            for declare in shared.values():
                self._lines.append(f"{_INDENT}{self._declaration(declare)};")
            self._statements(function.body.statements, _INDENT)
        return "\n".join([*self._lines, "}\n"])

    def _variable(self, variable: s.Variable, top: bool = False, restrict: bool = False) -> str:
        return self._types.variable(variable, self._names.declare(variable, top), restrict)

    def _declaration(self, node: s.Declare, top: bool = False) -> str:
        text = self._variable(node.variable, top)
        if node.initial is None:
            return text
        return f"{text} = {self._expressions.initialiser(node.initial, node.variable.type)}"

    def _statements(self, statements: Iterable[s.Statement], indent: str) -> None:
        for statement in statements:
            self._statement(statement, indent)

    def _inside(self, head: str, block: s.Block, indent: str) -> None:
        self._lines.append(f"{indent}{head}{{")
        with self._names.scope():
            self._statements(block.statements, indent + _INDENT)

    def _statement(self, node: s.Statement, indent: str) -> None:
        text = self._expressions.text
        match node:
            case s.Declare():
                if node.variable.space != "local":
                    self._lines += _wrapped(f"{self._declaration(node)};", indent)
            case s.Evaluate():
                self._lines += _wrapped(f"{text(node.expression)};", indent)
            case s.Block():
                self._inside("", node, indent)
                self._lines.append(indent + "}")
            case s.If():
                self._if(node, indent)
            case s.Loop():
                with self._names.scope():
                    self._loop(node, indent)
            case s.Switch():
                self._switch(node, indent)
            case s.Return(value=s.Expression() as value):
                self._lines += _wrapped(f"return {text(value)};", indent)
            case s.Return() | s.Break() | s.Continue():
                self._lines.append(f"{indent}{type(node).__name__.lower()};")
            case _:
                raise ValueError(f"A {type(node).__name__} is not a statement that can be printed.")

    def _if(self, node: s.If, indent: str) -> None:
        opening = ""
        while True:
            self._inside(f"{opening}if ({self._expressions.text(node.test)}) ", node.then, indent)
            rest = node.otherwise.statements if node.otherwise else ()
            if len(rest) != 1 or not isinstance(rest[0], s.If):
                break
            node, opening = rest[0], "} else "
        if node.otherwise and rest:
            self._inside("} else ", node.otherwise, indent)
        self._lines.append(indent + "}")

    def _loop(self, node: s.Loop, indent: str) -> None:
        """A start that does not fit into the head of a `for` stands before it, in a block."""
        text, start, outer = self._expressions.text, "", indent
        first = node.start[0] if len(node.start) == 1 and node.tests_first else None
        if isinstance(first, s.Declare):
            start = self._declaration(first)
        elif isinstance(first, s.Evaluate):
            start = text(first.expression)
        elif node.start:
            self._lines.append(indent + "{")
            indent += _INDENT
            self._statements(node.start, indent)
        test, step = (text(part) if part else "" for part in (node.test, node.step))
        if node.unroll is not None:
            self._lines.append(f"{indent}#pragma unroll {node.unroll or ''}".rstrip())
        if not node.tests_first:
            self._inside("do ", node.body, indent)
            self._lines.append(f"{indent}}} while ({f'{step}, ' if step else ''}{test or 1});")
        else:
            rest = "".join(f"; {part}".rstrip() for part in (test, step))
            head = f"while ({test}) " if test and not (start or step) else f"for ({start}{rest}) "
            self._inside(head, node.body, indent)
            self._lines.append(indent + "}")
        if indent != outer:
            self._lines.append(outer + "}")

    def _switch(self, node: s.Switch, indent: str) -> None:
        self._lines.append(f"{indent}switch ({self._expressions.text(node.value)}) {{")
        with self._names.scope():
            for case in node.cases:
                label = "default"
                if case.value is not None:
                    label = f"case {self._expressions.text(s.Literal(node.value.type, case.value))}"
                # A label needs a statement after it, and a declaration is none.
                is_bare = isinstance(case.body[0], s.Declare) if case.body else case is node.cases[-1]
                self._lines.append(f"{indent}{label}:{';' * is_bare}")
                self._statements(case.body, indent + _INDENT)
        self._lines.append(indent + "}")


def _wrapped(text: str, indent: str) -> list[str]:
    """A long statement is broken after commas and before sums, unless it holds a string."""
    lines, start, room = [], 0, max(_WIDTH - len(indent), _WIDTH // 2)
    while len(text) - start > room and '"' not in text:
        end = start + room
        cut = max(
            text.rfind(", ", start, end) + 1, text.rfind(" + ", start, end), text.rfind(" - ", start, end)
        )
        if cut <= start:
            break
        lines.append(text[start:cut])
        start = cut + 1
    lines.append(text[start:])
    return [indent + _INDENT * (number > 0) + line for number, line in enumerate(lines)]
