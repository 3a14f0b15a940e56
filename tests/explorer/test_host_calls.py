"""Host calls in the worker, and in what the app shows."""

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_explorer import Explorer
from fusion_explorer.drawing.wiring import reads
from fusion_explorer.results.breakdown import steps
from fusion_explorer.views.headline import _figures

X = np.linspace(1, 0, 64, dtype=np.float32)


def test_a_host_call_is_drawn_and_timed():
    ui = Explorer(lambda x: fk.host_call(np.sort, x + 1) * 2, X)
    report = ui.wait()
    assert report.check.ok
    assert ("host_sort_1", "multiply_1") in [(source, reader) for source, _, reader in reads(ui.graph)]
    assert "host_sort_1" in [step.name for step in steps(ui.graph, report.timing, None)]
    assert "on the host" in _figures(ui.session)


def test_a_function_that_the_worker_cannot_import_says_what_to_do():
    ui = Explorer(lambda x: fk.host_call(lambda a: a, x + 1), X)
    with pytest.raises(fk.Error, match="module of its own"):
        ui.wait()
