"""The `fusion-explorer` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import fusion_kernels as fk

from .background.worker import shared_worker
from .bench import command as bench
from .commands import export, run, tune, verify
from .commands.choosing import add_size_argument
from .subjects.loading import load
from .subjects.subject import Subject, Unsized
from .units import amount, count

if TYPE_CHECKING:
    from .views.explorer import Explorer


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(list(sys.argv[1:] if argv is None else argv))
    try:
        status: int = arguments.run(arguments)
    except fk.Error as error:
        print(f"fusion-explorer: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status


def _parse(words: list[str]) -> argparse.Namespace:
    """What `serve` does not know, and all that follows `--`, is for the script."""
    parser = _parser()
    end = words.index("--") if "--" in words else len(words)
    arguments, unknown = parser.parse_known_args(words[:end])
    arguments.for_script = unknown + words[end + 1 :]
    if unknown and arguments.run is not _serve:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if arguments.for_script and not getattr(arguments, "location", None):
        return parser.parse_args(words, argparse.Namespace(for_script=[]))
    return arguments


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fusion-explorer",
        description="Visible, steerable kernel fusion for NumPy code and OpenCL kernels.",
    )
    commands = parser.add_subparsers(required=True, metavar="command")

    serve = commands.add_parser(
        "serve",
        help="open the app, on the gallery, your own function, a PyOpenCL script or a model",
        epilog="Other arguments go to the script. Put -- before any that serve would take for its own.",
        allow_abbrev=False,
    )
    serve.add_argument(
        "location",
        nargs="?",
        metavar="model.onnx | script.py | file.py:name",
        help="an ONNX model. Or a PyOpenCL script, which is run and captured. Or the name of a tuple "
        "(function, *arguments), a Graph, a Workload or an Explorer; of a function that returns one of "
        "these; or of a function whose parameters all have defaults",
    )
    serve.add_argument("--port", type=_port, default=5006, help="0 picks a free one (default: %(default)s)")
    add_size_argument(serve)
    serve.add_argument("--show", action="store_true", help="open a browser tab")
    serve.set_defaults(run=_serve)

    for module in (run, verify, tune, export):
        command = commands.add_parser(
            module.__name__.rpartition(".")[2], help=module.SUMMARY, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)

    commands.add_parser("devices", help="list the OpenCL devices").set_defaults(run=_devices)

    benchmark = commands.add_parser("bench", help="time the gallery beside NumPy and other compilers")
    bench.add_arguments(benchmark)
    benchmark.set_defaults(run=bench.run)
    return parser


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to 65535, not {text!r}")
    return int(text)


def _serve(arguments: argparse.Namespace) -> int:
    fk.devices()  # Without a driver, say so here and not in a browser.
    location, sizes = arguments.location, dict(arguments.size)
    target: Subject | Explorer | Unsized | None = None
    try:
        target = load(location, *arguments.for_script, sizes=sizes) if location else None
    except fk.MissingSizesError as error:
        if not location.lower().endswith(".onnx"):
            raise
        target = Unsized(location, sizes, error.missing)
    shared_worker().keep_warm()  # It warms up while Panel is imported.

    from .serving import serve

    serve(target, port=arguments.port, show=arguments.show)
    return 0


def _devices(arguments: argparse.Namespace) -> int:
    for device in fk.devices():
        facts = (
            count(device.compute_units, "compute unit"),
            amount(device.memory_bytes, "B"),
            "float64" if device.has_float64 else "no float64",
            f"{device.target} target",
        )
        print(f"{device.id:<7} {device.name}")
        print(f"{'':<7} {device.platform}, driver {device.driver}")
        print(f"{'':<7} {', '.join(facts)}")
    return 0
