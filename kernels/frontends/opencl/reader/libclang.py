"""The part of libclang's C interface that the parser needs.

The Python binding that comes with the library lacks operators, constant evaluation and printing, and is
several times slower. Nothing here is thread-safe: callers hold `LOCK`.
"""

from __future__ import annotations

import ctypes as c
import functools
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any, TypeVar

from clang import cindex

T = TypeVar("T")

LOCK = threading.RLock()


def _record(name: str, /, **fields: Any) -> Any:
    return type(name, (c.Structure,), {"_fields_": list(fields.items())})


_P, _I, _U, _L = c.c_void_p, c.c_int, c.c_uint, c.c_longlong
_Cursor = _record("Cursor", kind=_I, extra=_I, declaration=_P, statement=_P, unit=_P)
_Type = _record("Type", kind=_I, identity=_P, unit=_P)
_String = _record("String", data=_P, flags=_U)
_Location = _record("Location", first=_P, second=_P, number=_U)
_Range = _record("Range", first=_P, second=_P, begin=_U, end=_U)
_File = _record("File", name=c.c_char_p, text=c.c_char_p, length=c.c_ulong)
_ChildVisitor = c.CFUNCTYPE(_I, _Cursor, _Cursor, c.py_object)
_FieldVisitor = c.CFUNCTYPE(_I, _Cursor, c.py_object)
_FileVisitor = c.CFUNCTYPE(None, _P, _P, _U, c.py_object)

# The result, then the parameters; and the functions that have them.
_SIGNATURES: list[tuple[tuple[Any, ...], str]] = [
    ((_P, _I, _I), "createIndex"),
    ((None, _U), "toggleCrashRecovery"),
    ((_P, _P, c.c_char_p, _P, _I, _P, _U, _U), "parseTranslationUnit"),
    ((None, _P), "disposeTranslationUnit disposeDiagnostic EvalResult_dispose PrintingPolicy_dispose"),
    ((_Cursor, _P), "getTranslationUnitCursor"),
    ((_U, _Cursor, _ChildVisitor, c.py_object), "visitChildren"),
    ((_U, _Type, _FieldVisitor, c.py_object), "Type_visitFields"),
    ((None, _P, _FileVisitor, c.py_object), "getInclusions"),
    ((c.c_char_p, _String), "getCString"),
    ((None, _String), "disposeString"),
    ((_String, _Cursor), "getCursorSpelling"),
    ((_String, _Cursor, _P), "getCursorPrettyPrinted"),
    ((_String, _Type), "getTypeSpelling"),
    ((_String, _P), "getFileName getDiagnosticSpelling getDiagnosticCategoryText"),
    ((_String, _I), "getBinaryOperatorKindSpelling"),
    ((_P, _P, _P, _P), "getFileContents"),
    ((_Cursor, _Cursor), "getCursorReferenced getCursorDefinition getCursorSemanticParent"),
    ((_Cursor, _Cursor), "Cursor_getVarDeclInitializer"),
    ((_Cursor, _Cursor, _U), "Cursor_getArgument"),
    ((_Cursor, _Type), "getTypeDeclaration"),
    ((_Type, _Cursor), "getCursorType getCursorResultType getEnumDeclIntegerType"),
    ((_Type, _Type), "getCanonicalType getPointeeType getElementType getUnqualifiedType"),
    ((_I, _Cursor), "getCursorBinaryOperatorKind getCursorUnaryOperatorKind Cursor_getNumArguments"),
    ((_I, _Cursor), "isCursorDefinition isInvalidDeclaration Cursor_isBitField Cursor_hasAttrs"),
    ((_I, _Cursor), "Cursor_hasVarDeclGlobalStorage Cursor_isAnonymousRecordDecl Cursor_isVariadic"),
    ((_I, _Type), "getAddressSpace isConstQualifiedType isVolatileQualifiedType"),
    ((_L, _Type), "getNumElements Type_getSizeOf Type_getAlignOf"),
    ((_L, _Cursor), "Cursor_getOffsetOfField"),
    ((_P, _Cursor), "Cursor_Evaluate getCursorPrintingPolicy"),
    ((None, _P, _I, _U), "PrintingPolicy_setProperty"),
    ((_I, _P), "EvalResult_getKind EvalResult_isUnsignedInt getNumDiagnostics getDiagnosticSeverity"),
    ((_L, _P), "EvalResult_getAsLongLong"),
    ((c.c_ulonglong, _P), "EvalResult_getAsUnsigned"),
    ((c.c_double, _P), "EvalResult_getAsDouble"),
    ((_P, _P, _U), "getDiagnostic"),
    ((_Location, _P), "getDiagnosticLocation"),
    ((_Location, _Cursor), "getCursorLocation"),
    ((_Range, _Cursor), "getCursorExtent"),
    ((_Location, _Range), "getRangeStart getRangeEnd"),
    ((None, _Location, _P, _P, _P, _P), "getExpansionLocation"),
]
_KEEP_GOING, _KEEP_ATTRIBUTED_TYPES = 0x200, 0x1000
_ERROR = 3
_STACK_BYTES = 1 << 30
"""Only the pages that are touched take memory."""


@functools.cache
def api() -> Any:
    """The functions, without their prefix `clang_`."""
    library = c.CDLL(cindex.conf.get_filename())
    functions = SimpleNamespace()
    for (result, *parameters), names in _SIGNATURES:
        for name in names.split():
            function = library[f"clang_{name}"]
            function.restype, function.argtypes = result, parameters
            setattr(functions, name, function)
    functions.index = functions.createIndex(0, 0)
    # Crash recovery takes over SIGFPE, which PoCL needs to survive a kernel that divides by zero.
    functions.toggleCrashRecovery(0)
    os.putenv("LIBCLANG_NOTHREADS", "1")  # Or it would parse in a thread of its own, with a small stack.
    return functions


def on_deep_stack(function: Callable[..., T], *arguments: Any) -> T:
    """Clang recurses to parse, print or evaluate an expression, and macros can make one of any length."""
    with ThreadPoolExecutor(1) as pool:
        usual = threading.stack_size(_STACK_BYTES)
        try:
            result = pool.submit(function, *arguments)
        except RuntimeError:  # No thread can be started.
            return function(*arguments)
        finally:
            threading.stack_size(usual)
        return result.result()


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def decoded(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def text_of(string: Any) -> str:
    data = api().getCString(string)
    api().disposeString(string)
    return decoded(data or b"")


def place_of(location: Any) -> tuple[int, int, int]:
    """The file's handle, the line and the offset in bytes. Inside a macro, those of its use."""
    file, line, offset = _P(), _U(), _U()
    api().getExpansionLocation(location, c.byref(file), c.byref(line), None, c.byref(offset))
    return file.value or 0, line.value, offset.value


def _collect(*arguments: Any) -> int:
    arguments[-1].append(arguments[0])
    return 1


COLLECT_CHILDREN, COLLECT_FIELDS = _ChildVisitor(_collect), _FieldVisitor(_collect)
_COLLECT_FILES = _FileVisitor(lambda file, _stack, _depth, found: found.append(file))


class Translation:
    """A translation unit. Its cursors and types are valid while it lives."""

    def __init__(self, main: str, files: Mapping[str, str], arguments: Sequence[str]) -> None:
        self._dispose = api().disposeTranslationUnit
        self._handle = None
        texts = {encoded(name): encoded(text) for name, text in files.items()}
        unsaved = (_File * len(texts))(*(_File(name, text, len(text)) for name, text in texts.items()))
        words = (c.c_char_p * len(arguments))(*map(encoded, arguments))
        flags = _KEEP_GOING | _KEEP_ATTRIBUTED_TYPES
        self._handle = on_deep_stack(
            api().parseTranslationUnit,
            api().index,
            encoded(main),
            words,
            len(words),
            unsaved,
            len(unsaved),
            flags,
        )
        if not self._handle:
            raise ValueError("libclang could not read the program with its build options")
        self.cursor = api().getTranslationUnitCursor(self._handle)

    def __del__(self) -> None:
        if self._handle:
            self._dispose(self._handle)

    def files(self) -> dict[int, tuple[str, str]]:
        """The name and the text of each file that was read, by its handle."""
        handles: list[int] = []
        api().getInclusions(self._handle, _COLLECT_FILES, handles)
        found = {}
        for handle in handles:
            size = c.c_size_t()
            start = api().getFileContents(self._handle, handle, c.byref(size))
            text = decoded(c.string_at(start, size.value)) if start else ""
            found[handle] = text_of(api().getFileName(handle)), text
        return found

    def errors(self) -> list[tuple[str, str, tuple[int, int, int]]]:
        """The message, the category and the place of each."""
        found = []
        for number in range(api().getNumDiagnostics(self._handle)):
            each = api().getDiagnostic(self._handle, number)
            if api().getDiagnosticSeverity(each) >= _ERROR:
                message = text_of(api().getDiagnosticSpelling(each))
                category = text_of(api().getDiagnosticCategoryText(each))
                found.append((message, category, place_of(api().getDiagnosticLocation(each))))
            api().disposeDiagnostic(each)
        return found
