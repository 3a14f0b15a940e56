import gc
import os
import re
from pathlib import Path

import pytest

# Two real PoCL devices, so that placement and transfers are tested on any machine.
os.environ.setdefault("POCL_DEVICES", "cpu cpu")
# OpenBLAS's idle threads spin, on the cores that the other test process needs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Round rates for a CPU, so that no prediction, and nothing that is chosen by one, depends on a timing.
os.environ["FUSION_EXPLORER_RATES"] = str(Path(__file__).with_name("round_cpu.json"))


@pytest.fixture(scope="module", autouse=True)
def small_heap():
    """Otherwise the tests that make many objects spend their time walking Panel's and pytest's."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Only PoCL can be asked for a second CPU device, so on another driver the tests that name it skip."""
    try:
        return (yield)
    except Exception as error:
        if re.search(r"No device [^.]*'cpu:1'", str(error), re.IGNORECASE):
            import fusion_kernels as fk

            if not any("Portable" in device.platform for device in fk.devices()):
                pytest.skip("needs a second CPU device, which only PoCL offers")
        raise
