"""The command line, and what `serve file.py:name` accepts."""

import os
import socket
import subprocess
import sys

import pytest

import fusion_kernels as fk
from fusion_explorer import load_graph
from fusion_explorer.cli import main
from fusion_explorer.subjects.loading import load
from fusion_explorer.subjects.script import script

MODEL = """
import numpy as np
import fusion_kernels as fk
from fusion_explorer import Explorer
from fusion_kernels.workloads import GALLERY

X = np.ones(8, np.float32)

def f(x):
    x += 1
    return x * 2

def with_defaults(x=X, *, scale=2.0):
    x += 1
    return x * scale

def factory(size=8):
    return f, np.ones(size, np.float32)

def explorer():
    return Explorer(f, X)

def broken():
    return 1 / 0

example = (f, X)
graph = fk.trace(f, X)
workload = GALLERY["in_place_pair"]
"""


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    return tmp_path / "model.py"


@pytest.mark.parametrize("name", ["example", "graph", "workload", "factory", "with_defaults", "explorer"])
def test_what_can_be_served(model, name):
    graph = load_graph(f"{model}:{name}")
    assert [graph[kernel].op for kernel in graph.kernels][:2] == ["add", "multiply"]
    assert name == "workload" or (graph.examples[0] == 1).all()


def test_script_of_a_served_file_runs_elsewhere(model, tmp_path_factory):
    subject = load(f"{model}:example")
    text = script(subject, subject.plan.fuse("*"))
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    assert b"matches NumPy: True" in subprocess.check_output([sys.executable, "-c", text], cwd=elsewhere)


@pytest.mark.parametrize(
    ("suffix", "message"),
    [
        ("", "serve model.py:name"),
        (":1", "Expected script.py, or file.py:name"),
        ("x:f", "There is no file"),
        (":g", "It offers: f, with_defaults"),
        (":f", "example = (f, np.ones("),
        (":X", "not a function with example inputs"),
        (":broken", "model.py:24 raised ZeroDivisionError"),
    ],
)
def test_what_cannot_be_served(model, capsys, suffix, message):
    assert main(["serve", f"{model}{suffix}"]) == 1
    assert message in capsys.readouterr().err


def test_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        done = subprocess.run(
            [sys.executable, "-m", "fusion_explorer", "serve", "--port", port], capture_output=True
        )
    assert done.returncode == 1
    assert b"Try another --port" in done.stderr


def test_devices_lists_them_without_importing_panel():
    code = "import sys, fusion_explorer.cli as cli; cli.main(['devices']); assert 'panel' not in sys.modules"
    listing = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert all(device.id in listing and device.name in listing for device in fk.devices())


def test_no_driver_is_a_message_not_a_traceback():
    without_devices = {**os.environ, "POCL_DEVICES": "none", "OCL_ICD_VENDORS": os.devnull}
    without_devices.pop("OCL_ICD_FILENAMES", None)
    done = subprocess.run(
        [sys.executable, "-m", "fusion_explorer", "devices"],
        env=without_devices,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "pocl" in done.stderr.lower()
    assert "Traceback" not in done.stderr
