"""The nodes of clang's tree."""

from __future__ import annotations

import ctypes
import functools
from enum import IntEnum
from typing import Any

from .libclang import COLLECT_CHILDREN, Translation, api, place_of, text_of


class Kind(IntEnum):
    """libclang's numbers. The negative ones are ours, for expressions that it leaves unexposed."""

    ENUMERATOR, FUNCTION, VARIABLE, TYPEDEF, FIELD_NAME = 7, 8, 9, 20, 47
    UNEXPOSED, NAME, MEMBER, CALL, INTEGER, FLOAT, STRING, CHARACTER = 100, 101, 102, 103, 106, 107, 109, 110
    PARENTHESES, UNARY, SUBSCRIPT, BINARY, COMPOUND_ASSIGN, CONDITIONAL = 111, 112, 113, 114, 115, 116
    CAST, COMPOUND_LITERAL, LIST, STATEMENT_EXPRESSION, BOOLEAN, SIZEOF = 117, 118, 119, 121, 130, 136
    ATTRIBUTED, LABEL, BLOCK, CASE, DEFAULT, IF, SWITCH = 200, 201, 202, 203, 204, 205, 206
    WHILE, DO, FOR, GOTO, CONTINUE, BREAK, RETURN, ASM = 207, 208, 209, 210, 212, 213, 214, 215
    EMPTY, DECLARATIONS = 230, 231
    CONVERSION, SWIZZLE, REINTERPRET, DESIGNATED, OFFSETOF = -1, -2, -3, -4, -5


_NO_CURSOR = range(70, 74)
_INTEGER_RESULT, _FLOAT_RESULT = 1, 2
_WITHOUT_BODY = 17


class Cursor:
    def __init__(self, raw: Any, kind: int | None = None) -> None:
        self.raw = raw
        self.kind: int = raw.kind if kind is None else kind
        if kind is None and self.kind == Kind.UNEXPOSED:
            self.kind = _unexposed_kinds().get(_class_of(raw), self.kind)
        self.detail: Any = None
        """What only the printed text tells; see `details`."""

    @functools.cached_property
    def children(self) -> list[Cursor]:
        return [Cursor(each) for each in _children(self.raw)]

    @property
    def operands(self) -> list[Cursor]:
        return [child for child in self.children if child.is_expression]

    @property
    def is_expression(self) -> bool:
        return self.kind < 0 or Kind.UNEXPOSED <= self.kind < Kind.ATTRIBUTED

    @property
    def identity(self) -> int:
        """Of a declaration."""
        return int(self.raw.declaration)

    @property
    def statement(self) -> int:
        """The identity of a statement or an expression."""
        return int(self.raw.statement)

    @functools.cached_property
    def name(self) -> str:
        return text_of(api().getCursorSpelling(self.raw))

    @property
    def type(self) -> Any:
        return api().getCursorType(self.raw)

    @property
    def operator(self) -> str:
        """Of a binary operation or an assignment."""
        return text_of(api().getBinaryOperatorKindSpelling(api().getCursorBinaryOperatorKind(self.raw)))

    @property
    def referenced(self) -> Cursor | None:
        return _cursor(api().getCursorReferenced(self.raw))

    @property
    def definition(self) -> Cursor | None:
        return _cursor(api().getCursorDefinition(self.raw))

    @property
    def parent(self) -> Cursor:
        return Cursor(api().getCursorSemanticParent(self.raw))

    @functools.cached_property
    def initialiser(self) -> Cursor | None:
        return _cursor(api().Cursor_getVarDeclInitializer(self.raw))

    @property
    def parameters(self) -> list[Cursor]:
        count = api().Cursor_getNumArguments(self.raw)
        return [Cursor(api().Cursor_getArgument(self.raw, number)) for number in range(count)]

    @property
    def body(self) -> Cursor | None:
        return next((child for child in self.children if child.kind == Kind.BLOCK), None)

    @functools.cached_property
    def place(self) -> tuple[int, int, int]:
        return place_of(api().getCursorLocation(self.raw))

    @functools.cached_property
    def extent(self) -> tuple[int, int, int]:
        """The file's handle, and the offsets of the start and the end."""
        whole = api().getCursorExtent(self.raw)
        file, _, start = place_of(api().getRangeStart(whole))
        last, _, end = place_of(api().getRangeEnd(whole))
        return file, start, end if last == file else start

    @functools.cached_property
    def value(self) -> int | float | None:
        """Of a constant expression."""
        result = api().Cursor_Evaluate(self.raw)
        if not result:
            return None
        kind, value = api().EvalResult_getKind(result), None
        if kind == _FLOAT_RESULT:
            value = api().EvalResult_getAsDouble(result)
        elif kind == _INTEGER_RESULT and api().EvalResult_isUnsignedInt(result):
            value = api().EvalResult_getAsUnsigned(result)
        elif kind == _INTEGER_RESULT:
            value = api().EvalResult_getAsLongLong(result)
        api().EvalResult_dispose(result)
        return value

    def printed(self, body: bool = True) -> str:
        """A declaration as clang prints it, with all macros expanded."""
        policy = api().getCursorPrintingPolicy(self.raw)
        api().PrintingPolicy_setProperty(policy, _WITHOUT_BODY, not body)
        text = text_of(api().getCursorPrettyPrinted(self.raw, policy))
        api().PrintingPolicy_dispose(policy)
        return text

    def descendants(self) -> list[Cursor]:
        found = [self]
        for each in found:
            found += each.children
        return found


def _cursor(raw: Any) -> Cursor | None:
    return None if raw.kind in _NO_CURSOR else Cursor(raw)


def _children(raw: Any) -> list[Any]:
    found: list[Any] = []
    api().visitChildren(raw, COLLECT_CHILDREN, found)
    return found


def _class_of(raw: Any) -> int:
    """No function tells `v.wzyx` from a conversion. But clang's node begins with the number of its class."""
    return ctypes.c_uint8.from_address(raw.statement).value


_SAMPLES = """
typedef int pair __attribute__((ext_vector_type(2)));
struct s { int a; };
void f(pair v) { (int)v.x; v.yx = 0; __builtin_astype(1, float); __builtin_offsetof(struct s, a);
                 struct s x = {.a = 1}; }
"""


@functools.cache
def _unexposed_kinds() -> dict[int, int]:
    """The numbers change with clang's version, so they are read from a sample of each."""
    sample = Translation("sample.cl", {"sample.cl": _SAMPLES}, ["-x", "cl", "-cl-no-stdinc", "-w"])
    cast, assignment, reinterpret, offset, x = _children(_children(_children(sample.cursor)[-1])[-1])
    samples = {
        Kind.CONVERSION: _children(cast)[-1],
        Kind.SWIZZLE: _children(assignment)[0],
        Kind.REINTERPRET: reinterpret,
        Kind.OFFSETOF: offset,
        Kind.DESIGNATED: _children(_children(_children(x)[-1])[-1])[0],
    }
    kinds: dict[int, int] = {
        _class_of(raw): kind for kind, raw in samples.items() if raw.kind == Kind.UNEXPOSED
    }
    if len(kinds) != len(samples):
        raise ValueError("this version of libclang lays out its tree in an unknown way")
    return kinds
