"""The wheel, built from a copy of the sources and used away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = {"kernels": "fusion_kernels", "explorer": "fusion_explorer"}

RUN_A_KERNEL = """
import numpy as np, fusion_kernels as fk
x = np.arange(4, dtype=np.float32)
print(fk.auto_plan(fk.trace(lambda x: 2 * x + 1, x)).compile()(x).tolist())
print(fk.__file__)
"""


def files_in(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in paths if not any(part.startswith((".", "__pycache__")) for part in path.parts)}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the wheel installed in it. The wheel is built from the source distribution."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=source, check=True)
    (wheel,) = source.glob("dist/*.whl")
    install = ["pip", "install", "--no-index", "--no-deps", "--no-compile", "--target", site, wheel]
    subprocess.run([sys.executable, "-m", *install], cwd=site, check=True)
    return site


@pytest.fixture
def run(site, tmp_path):
    def run(*arguments, driver=True):
        paths = [str(site), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        if not driver:
            for name in ("OCL_ICD_FILENAMES", "PYOPENCL_CTX", "FUSION_EXPLORER_DEVICE"):
                environment.pop(name, None)
            environment["OCL_ICD_VENDORS"] = str(tmp_path)
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(("folder", "package"), PACKAGES.items())
def test_every_source_and_data_file_is_installed(site, folder, package):
    assert files_in(site / package) == files_in(ROOT / folder)
    assert (site / package / "py.typed").exists()


def test_it_installs_the_licence_and_claims_no_other_names(site):
    (metadata,) = site.glob("*.dist-info")
    assert (metadata / "licenses" / "LICENSE").read_text().startswith("MIT License")
    assert {path.name for path in site.iterdir()} == {"bin", metadata.name, *PACKAGES.values()}


def test_it_runs_a_kernel(site, run):
    done = run("-c", RUN_A_KERNEL)
    assert done.returncode == 0, done.stderr
    values, location = done.stdout.splitlines()
    assert values == "[1.0, 3.0, 5.0, 7.0]"
    assert Path(location).is_relative_to(site)


def test_the_command_lists_devices(site, run):
    done = run(site / "bin" / "fusion-explorer", "devices")
    assert done.returncode == 0, done.stderr
    assert "cpu:0" in done.stdout or "gpu:0" in done.stdout


def test_with_no_driver_the_error_says_how_to_get_one(run):
    done = run("-c", RUN_A_KERNEL, driver=False)
    message = done.stderr.rpartition("DeviceError: ")[2]
    assert "DeviceError" in done.stderr
    assert "install" in message.lower() and "pocl" in message.lower()


def test_with_no_driver_the_command_says_how_to_get_one(site, run):
    done = run(site / "bin" / "fusion-explorer", "devices", driver=False)
    assert "pocl" in (done.stdout + done.stderr).lower()
    assert "Traceback" not in done.stderr
