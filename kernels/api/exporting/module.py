"""A manifest as a Python module that needs only NumPy and PyOpenCL."""

from __future__ import annotations

import builtins
import inspect
import keyword
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ...graph.signature import Signature
from . import standalone
from .calling import Calling
from .manifest import VERSION, Manifest
from .names import Names, in_python, spelled_number
from .scalars import Entry

MARK = "# Exported by Fusion Explorer"
_WIDTH = 110
_INDENT = "    "
_OWN = ("self", "host", "call", "queues", "kernels", "constants", "operator", "types", "Program", "program")
_USED = ("getattr", "bytes", "round", "bool", "int", "float", "min", "max")
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"}


class Module:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest, self._data = manifest, manifest.data
        own = [name for name in vars(standalone) if not name.startswith("_")]
        reserved = {*own, *_OWN, *_USED, *keyword.kwlist, "DEVICES", "_"}
        taken = {*reserved, *vars(builtins)}
        self._calling = calling = Calling(manifest.graph, self._data["inputs"], taken)
        self._names = Names([*taken, *calling.variables])
        name = self._data["name"]
        is_free = _can_define(name) and name not in {*reserved, *map(_constant, manifest.files)}
        self._function = name if is_free else Names(taken)(0, name)
        self._parameters = {e["scalar"]: e["name"] for e in self._data["inputs"] if "scalar" in e}
        self._origins = {scalar: [name] for scalar, name in self._parameters.items()}
        """The parameters that each scalar is computed from."""
        self._buffers = {buffer["name"]: buffer for buffer in self._data["buffers"]}
        outputs = [self._array(o) if "buffer" in o else self._operand(o) for o in self._data["outputs"]]
        self._result = calling.result(outputs)
        self.constants = manifest.constants | calling.constants

    def text(self, constants_file: str, sha256: str) -> str:
        support = inspect.getsource(standalone).split("\n", 2)[2]
        imports, helpers = support.split("\nALIGNMENT", 1)
        imports = imports.replace("import pathlib\n", "import operator\nimport pathlib\n")
        imports = imports.replace("import warnings\n", "import types\nimport warnings\n")
        lines = [
            f"{MARK}, format {VERSION}.",
            f'"""Call `{self._function}`, or a `Program`. This needs NumPy and PyOpenCL."""',
            "",
            imports,
            *_wrapped("DEVICES = [", map(ascii, self._data["devices"]), "]"),
            "\n",
            "class Program:",
            f'{_INDENT}"""The kernels. It takes a queue for each of `DEVICES`, or makes its own."""',
            "",
            f"{_INDENT}def __init__(self, *queues):",
            *_indented(self._preparation(constants_file, sha256), 2),
            "",
            *_indented(self._head()),
            *_indented(self._call(), 2),
            "\n",
            "@functools.cache\ndef program():\n    return Program()\n\n",
            f"def {self._function}(*args, **kwargs):\n    return program()(*args, **kwargs)\n\n",
            "# Kernels\n",
            *(f"{_constant(file)} = {_quoted(text)}\n" for file, text in self._manifest.files.items()),
            "\n# Running them\n",
            f"ALIGNMENT{helpers}",
        ]
        return "\n".join(lines)

    def _preparation(self, constants_file: str, sha256: str) -> Iterator[str]:
        yield "self.host = host = Host(DEVICES, queues)"
        for program in self._data["programs"]:
            sources = f"[{', '.join(map(_constant, program['files']))}]"
            yield from _wrapped("host.build(", [str(program["device"]), sources, ascii(program["options"])])
        if self.constants:
            path = f"pathlib.Path(__file__).with_name({constants_file!a})"
            kept = "self.constants = " if self._calling.constants else ""
            yield from _wrapped(f"{kept}constants = load_constants(", [path, repr(sha256)])
        for name, buffer in self._buffers.items():
            role, device = buffer["role"], buffer["device"]
            rest = {"constant": f", constants[{name!r}]", "temporary": f", {buffer['nbytes']}", "status": ""}
            if role in rest:
                yield f"{self._buffer(name)} = host.{role}({device}{rest[role]})"

    def _head(self) -> Iterator[str]:
        """Callers use the traced function's names, even those that the body cannot."""
        renamed, own = self._calling.renamed, "self"
        while own in renamed:
            own += "_"
        yield from _wrapped("def __call__(", [own, "/", *self._calling.parameters], "):")
        if any(given != inside for given, inside in renamed.items()):
            yield from _indented(_wrapped(f"return {own}._run(", renamed))
            yield ""
            yield from _wrapped("def _run(", ["self", *renamed.values()], "):")

    def _call(self) -> Iterator[str]:
        yield from self._calling.lines
        yield "queues, kernels = self.host.queues, self.host.kernels"
        yield "with self.host.call() as call:"
        yield from _indented([*self._entry(), "", *self._steps(self._data["steps"]), "call.finish()"])
        yield f"return {self._result}"

    def _entry(self) -> Iterator[str]:
        """All is checked before anything is queued."""
        signature = self._manifest.graph.signature
        given = list(zip(self._data["inputs"], self._calling.values, strict=True))
        for place, (entry, value) in enumerate(given):
            name = ascii(entry["name"])
            if "scalar" in entry:
                example, variable = spelled_number(entry["example"]), self._operand(entry)
                if isinstance(signature, Signature):
                    yield f"{variable} = require({name}, {value}, {example}, only_type=True)"
                else:
                    yield f"{variable} = converted({name}, {value}, {example})"
            elif value:
                flag = ", written=True" * entry["exclusive"]
                yield f"call.array({name}, {value}, {_type(entry)}{flag})"
                if isinstance(signature, Signature) and place in signature.memory.strides:
                    yield f"require_strides({name}, {value}, {signature.memory.strides[place]})"
        for entry, value in given:
            if name := entry.get("buffer"):
                flags = "".join(f", {flag}=True" for flag in ("changed", "aligned") if entry[flag])
                yield f"{self._buffer(name)} = call.upload({self._buffers[name]['device']}, {value}{flags})"
        for entry in self._data["outputs"]:
            if name := entry.get("buffer"):
                made = f"call.output({self._buffers[name]['device']}, {_type(entry)})"
                yield f"{self._buffer(name)}, {self._array(entry)} = {made}"

    def _steps(self, steps: Sequence[Entry]) -> Iterator[str]:
        for step in steps:
            match step["op"]:
                case "scalar":
                    behind = (self._origins.get(one.get("scalar"), ()) for one in step["operands"])
                    self._origins[step["name"]] = sorted(set().union(*behind))
                    yield f"{self._variable(step['name'])} = {self._arithmetic(step)}"
                case "require":
                    flag = ", only_type=True" * ("like" in step)
                    traced = spelled_number(step.get("like") or step["equals"])
                    yield f"require({self._label(step['scalar'])!a}, {self._operand(step)}, {traced}{flag})"
                case "repeat":
                    yield from self._loop(step)
                case "join":
                    yield "call.join()"
                case _:
                    yield from self._command(step)

    def _label(self, scalar: str) -> str:
        origins = ", ".join(self._origins.get(scalar, ())) or "the number of steps"
        return str(self._parameters.get(scalar, f"A value that depends on {origins}"))

    def _arithmetic(self, step: Entry) -> str:
        operands = [self._operand(operand) for operand in step["operands"]]
        if symbol := _SYMBOLS.get(step["function"].removeprefix("operator.")):
            return f" {symbol} ".join(operands)
        return f"{in_python(step['function'])}({', '.join(operands)})"

    def _loop(self, step: Entry) -> Iterator[str]:
        carried = step["carried"]
        state = [self._variable(carry["name"]) for carry in carried]
        body = list(self._steps(step["steps"]))
        for names in step["rotate"]:
            buffers = list(map(self._buffer, names))
            body += _assignment(buffers, buffers[1:] + buffers[:1])
        body += _assignment(state, [self._operand(carry["next"]) for carry in carried])
        yield from _assignment(state, [self._operand(carry["first"]) for carry in carried])
        yield f"for _ in call.steps({self._operand(step['count'])}):"
        yield from _indented(body or ["pass"])
        yield from _assignment([self._variable(carry["final"]) for carry in carried], state)

    def _command(self, step: Entry) -> Iterator[str]:
        queue = _queue(step["queue"])
        events = f"[{', '.join(map(self._variable, step.get('after', ())))}]"
        after = [f"after={events}"] if "after" in step else []
        kept = f"{self._variable(step['event'])} = " if "event" in step else ""
        if step["op"] == "launch":
            kernel = f"kernels[{step['program']}][{step['kernel']!a}]"
            sizes = [repr(step[key] and tuple(step[key])) for key in ("global", "local")]
            arguments = f"[{', '.join(map(self._operand, step['arguments']))}]"
            offset = [f"offset={tuple(step['offset'])}"] if "offset" in step else []
            yield from _wrapped(f"{kept}call.launch(", [queue, kernel, *sizes, arguments, *offset, *after])
        elif step["op"] == "check":
            for word, problems in step["errors"].items():
                yield from _wrapped("call.check(", [queue, self._buffer(word), ascii(problems), *after])
        else:
            source, to, nbytes = self._buffer(step["from"]), self._buffer(step["to"]), step["nbytes"]
            if step["op"] == "copy":
                rest = [f"byte_count={nbytes}", *[f"wait_for={events}"] * len(after)]
                yield from _wrapped(f"{kept}cl.enqueue_copy(", [queue, to, source, *rest])
            else:
                origin = _queue(step["from_queue"])
                yield from _wrapped("call.transfer(", [queue, to, origin, source, str(nbytes), *after])
        if kept:
            yield f"{queue}.flush()"

    def _operand(self, operand: Entry) -> str:
        if "scalar" in operand:
            variable = self._variable(operand["scalar"])
            return f"{in_python(operand['as'])}({variable})" if "as" in operand else variable
        if "local_bytes" in operand:
            return f"cl.LocalMemory({operand['local_bytes']})"
        if "buffer" not in operand:
            return spelled_number(operand)
        if operand["buffer"] is None:
            return "None"
        buffer = self._buffer(operand["buffer"])
        return (
            f"call.part({buffer}, {operand['offset']}, {operand['nbytes']})"
            if "offset" in operand
            else buffer
        )

    def _variable(self, name: str) -> str:
        return self._names(name, name)

    def _array(self, output: Entry) -> str:
        return self._names(("array", output["buffer"]), output["name"] or "result")

    def _buffer(self, name: str) -> str:
        is_held = self._buffers[name]["role"] not in ("input", "output")
        return "self." * is_held + self._variable(name)


def _can_define(name: str) -> bool:
    """Whether Python reads a function's name as it is, and it hides no builtin that the helpers use."""
    if not name.isidentifier() or name.startswith("__") or unicodedata.normalize("NFKC", name) != name:
        return False
    return name not in vars(builtins) or not re.search(rf"\b{name}\b", inspect.getsource(standalone))


def _type(entry: Entry) -> str:
    return f"{entry['dtype']!r}, {tuple(entry['shape'])}"


def _queue(queue: Sequence[int]) -> str:
    return f"queues[{queue[0]}][{queue[1]}]"


def _constant(file: str) -> str:
    return f"{Path(file).stem.upper()}_CL"


def _quoted(text: str) -> str:
    """Line by line, unless that could change the text."""
    is_plain = all(line.isprintable() for line in text.replace("\t", " ").split("\n"))
    if is_plain and '"""' not in text and not text.endswith(("\\", '"')):
        return f'r"""{text}"""'
    return ascii(text)


def _assignment(names: Sequence[str], values: Sequence[str]) -> list[str]:
    return [f"{', '.join(names)} = {', '.join(values)}"] if names else []


def _wrapped(head: str, items: Iterable[str], tail: str = ")") -> list[str]:
    items = list(items)
    if len(line := f"{head}{', '.join(items)}{tail}") <= _WIDTH - 3 * len(_INDENT):
        return [line]
    return [head, *(f"{_INDENT}{item}," for item in items), tail]


def _indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    return [_INDENT * depth + line if line else "" for line in lines]
