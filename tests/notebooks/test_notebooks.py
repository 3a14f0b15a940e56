from importlib import import_module
from pathlib import Path

import nbformat
import pretrained
import pytest
from nbclient import NotebookClient

from fusion_kernels.workloads import STUDIES

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_cleanly(path, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSION_EXPLORER_STUDY_SIZE", "small")
    if path.stem == "minilm":
        try:
            pretrained.model_file("minilm"), pretrained.inputs("minilm", 1)
        except pretrained.Unavailable as reason:
            pytest.skip(str(reason))
    import_module("matplotlib.font_manager")  # The first import on a machine reports on its font cache.
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=240, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert outputs
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    if path.stem in (*STUDIES, "dg"):
        assert sum("image/png" in output.get("data", ()) for output in outputs) >= 3
