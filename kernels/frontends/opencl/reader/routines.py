"""A kernel with the helpers and the tables that it reaches."""

from __future__ import annotations

from dataclasses import replace

from .. import syntax as s
from ..types import Array, Pointer, Special, Struct, Type
from .cursors import Cursor, Kind
from .details import add_details
from .expressions import SAMPLER, Expressions
from .libclang import api
from .statements import Statements
from .types import Types
from .units import Unit

# All that reads the tree recurses over it, and into the helpers.
MAX_DEPTH = 160
MAX_NODES = 200_000


class Routines:
    """Converts one kernel."""

    def __init__(self, unit: Unit) -> None:
        self.unit, self.types = unit, Types(unit)
        self._helpers: list[s.Function] = []
        self._shared: dict[int, s.Function] = {}
        self._definitions: dict[int, Cursor] = {}
        self._calling: list[int] = []
        self._names: dict[str, int] = {}
        self._tables: list[s.Declare] = []
        self._table_of: dict[int, s.Variable | None] = {}
        self._samplers: dict[int, s.Variable] = {}
        self._from_driver: dict[int, bool] = {}
        self._depth = self._nodes = 0

    def routine(self, kernel: Cursor, extensions: tuple[str, ...]) -> s.Routine:
        function = self._function(kernel, kernel)
        return s.Routine(function, tuple(self._helpers), tuple(self._tables), extensions)

    def enter(self, cursor: Cursor) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self.unit.refusal(f"it is nested more than {MAX_DEPTH} deep", cursor)
        self.spend(1, cursor)

    def leave(self) -> None:
        self._depth -= 1

    def spend(self, nodes: int, cursor: Cursor) -> None:
        self._nodes += nodes
        if self._nodes > MAX_NODES:
            raise self.unit.refusal(f"with its helpers and tables it has over {MAX_NODES:,} terms", cursor)

    # Functions

    def helper(self, definition: Cursor, call: Cursor) -> s.Function:
        if definition.identity in self._shared:
            return self._shared[definition.identity]
        function = self._function(definition, call)
        self._helpers.append(function)
        if not any(_leads_to_memory(parameter.type) for parameter in function.parameters):
            self._shared[definition.identity] = function
        return function

    def _function(self, cursor: Cursor, call: Cursor) -> s.Function:
        if cursor.identity in self._calling:
            raise self.unit.refusal(f"`{cursor.name}` is recursive", call)
        cursor = self._checked(cursor)
        assert cursor.body is not None
        name, expressions = self._free_name(cursor.name), Expressions(self)
        for number, parameter in enumerate(cursor.parameters):
            expressions.variables[parameter.identity] = self.types.parameter(parameter, number)
        parameters = tuple(expressions.variables.values())
        result = self.types.of(api().getCursorResultType(cursor.raw), cursor)
        statements = Statements(expressions, result, self.unit.rounding[cursor.identity], not self._calling)
        self._calling.append(cursor.identity)
        body = statements.block(cursor.body)
        self._calling.pop()
        if statements.rounding == "other":
            raise self.unit.refusal("a pragma other than FP_CONTRACT sets its rounding", cursor)
        origin = self.unit.origin(cursor)
        return s.Function(name, result, parameters, body, statements.rounding == "on", origin=origin)

    def _checked(self, cursor: Cursor) -> Cursor:
        if cursor.identity not in self._definitions:
            if cursor.identity in self.unit.errors:
                raise self.unit.errors[cursor.identity]
            if cursor.body is None or cursor.identity not in self.unit.rounding:
                raise self.unit.refusal(f"`{cursor.name}` has no body", cursor)
            if reason := add_details(cursor, cursor.body):
                raise self.unit.refusal(reason, cursor)
            self._definitions[cursor.identity] = cursor
        return self._definitions[cursor.identity]

    def _free_name(self, name: str) -> str:
        free = name
        while free in self._names or (free != name and free in self.unit.functions):
            self._names[name] += 1
            free = f"{name}_{self._names[name]}"
        self._names[free] = 1
        return free

    # Tables

    def is_table(self, cursor: Cursor) -> bool:
        """Whether a variable outlives a call. A sampler does if it is made from flags."""
        if api().Cursor_hasVarDeclGlobalStorage(cursor.raw) == 1:
            return True
        if self.types.of(cursor.type, cursor) != SAMPLER or cursor.initialiser is None:
            return False
        return self.types.of_value(self._flags(cursor.initialiser)) != SAMPLER

    def _flags(self, cursor: Cursor) -> Cursor:
        """What a sampler is made from."""
        while cursor.kind in (Kind.CONVERSION, Kind.CAST, Kind.PARENTHESES):
            if self.types.of_value(cursor) != SAMPLER:
                break
            cursor = cursor.children[-1]
        return cursor

    def table(self, declaration: Cursor) -> s.Variable | None:
        """None for a variable of a function."""
        cursor = declaration.definition or declaration
        if cursor.identity in self._table_of:
            if known := self._table_of[cursor.identity]:
                return known
            raise self.unit.refusal(f"`{cursor.name}` refers to itself", cursor)
        if not self.is_table(cursor):
            return None
        variable, initialiser = self.types.variable(cursor), cursor.initialiser
        is_fixed = variable.space == "constant" or variable.type == SAMPLER or variable.const
        if initialiser is None or not is_fixed:
            raise self.unit.refusal(f"`{cursor.name}` keeps its value from one launch to the next", cursor)
        if reason := add_details(cursor, initialiser):
            raise self.unit.refusal(reason, cursor)
        self._table_of[cursor.identity] = None
        if variable.type == SAMPLER:
            variable = self.sampler(self._flags(initialiser), cursor.name)
        else:
            variable = replace(variable, space="constant")
            initial = Expressions(self).initialisers.value(initialiser, variable.type)
            self._tables.append(s.Declare(variable, initial, origin=self.unit.origin(cursor)))
        self._table_of[cursor.identity] = variable
        return variable

    def sampler(self, flags: Cursor, name: str = "sampler") -> s.Variable:
        """Where a program's sampler is passed on, clang puts the flags of its declaration in its place."""
        if flags.statement not in self._samplers:
            for each in self.unit.declarations:
                if each.kind == Kind.VARIABLE and (made := each.initialiser) and made.kind == Kind.CONVERSION:
                    name = each.name if made.children[0].statement == flags.statement else name
            origin = self.unit.origin(flags)
            initial = s.Cast(SAMPLER, Expressions(self).value(flags), True, origin=origin)
            self._samplers[flags.statement] = s.Variable(name, SAMPLER, "constant", const=True)
            self._tables.append(s.Declare(self._samplers[flags.statement], initial, origin=origin))
        return self._samplers[flags.statement]

    def depends_on_driver(self, cursor: Cursor) -> bool:
        """Whether a constant expression is made from one of the CLK_ constants."""
        for each in cursor.descendants():
            named = each.referenced if each.kind == Kind.NAME else None
            if named is None or named.kind not in (Kind.ENUMERATOR, Kind.VARIABLE):
                continue
            source = named.parent if named.kind == Kind.ENUMERATOR else named
            if source.identity not in self._from_driver:
                self._from_driver[source.identity] = False
                self._from_driver[source.identity] = self.unit.is_ours(source) or self.depends_on_driver(
                    source
                )
            if self._from_driver[source.identity]:
                return True
        return False


def _leads_to_memory(own: Type) -> bool:
    if isinstance(own, Struct):
        return any(_leads_to_memory(field.type) for field in own.fields)
    if isinstance(own, Array):
        return _leads_to_memory(own.element)
    return isinstance(own, Pointer) or (isinstance(own, Special) and own.is_image)
