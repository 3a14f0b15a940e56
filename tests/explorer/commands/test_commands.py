"""`run`, `verify`, `tune` and `export`."""

import json
from pathlib import Path

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_explorer import load_graph
from fusion_explorer.cli import main
from fusion_explorer.commands import baselines, verify

MODEL = """
import numpy as np

def f(x, total):
    total += x.sum()
    return x * 2 + 1

example = f, np.ones(8, np.float32), np.zeros(1, np.float32)
other = f, np.ones(9, np.float32), np.zeros(1, np.float32)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FUSION_EXPLORER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(verify, "_BUDGET_S", 0.0)
    (tmp_path / "m.py").write_text(MODEL)


def test_run_takes_and_gives_files(capsys):
    np.save("x.npy", x := np.arange(8, dtype=np.float32))
    assert main(["run", "m.py:example", "--input", "x=x.npy", "-o", "out.npz"]) == 0
    total, result = np.load("out.npz").values()
    assert total == 28 and (result == x * 2 + 1).all()
    assert "On the examples" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("x=wide.npy", "must be float32[8], not float64[8]"),
        ("y=wide.npy", "It has x, total"),
        ("x=m.py", "np.save"),
        ("x", "name and a file"),
    ],
)
def test_run_names_a_bad_input(given, message, capsys):
    np.save("wide.npy", np.ones(8))
    assert main(["run", "m.py:example", "--input", given]) == 1
    assert message in capsys.readouterr().err


def test_verify_compares_with_the_baseline_of_this_size_and_hardware(tmp_path, capsys):
    def with_stored(median_s, encoding):
        document["timings"][0]["median_s"] = median_s
        path.write_text(json.dumps(document), encoding=encoding)
        return main(["verify", "m.py:example", "--baseline", "b.json"])

    path = tmp_path / "b.json"
    assert main(["verify", "m.py:example", "--save-baseline", "b.json"]) == 0
    assert main(["verify", "m.py:other", "--baseline", "b.json"]) == 1
    assert "has no timing of f(float32[9], float32[1])" in capsys.readouterr().err
    assert main(["verify", "m.py:other", "--save-baseline", "b.json"]) == 0
    document = json.loads(path.read_text())
    assert len(document["timings"]) == 2
    assert (with_stored(100.0, "utf-16"), with_stored(1e-12, "utf-8-sig"), with_stored(None, "utf-8")) == (
        0,
        4,
        1,
    )
    assert main(["verify", "m.py:example", "--save-baseline", "m.py"]) == 1
    assert (tmp_path / "m.py").read_text() == MODEL


def test_tune_saves_a_plan_that_export_takes(capsys):
    assert main(["tune", "m.py:example", "--budget", "3", "-o", "p.json"]) == 0
    assert fk.Plan.load("p.json", load_graph("m.py:example")).compile().verify().ok
    other = fk.devices()[1].id
    assert main(["export", "m.py:other", "--plan", "p.json", "--device", other, "-o", "fast.py"]) == 0
    assert capsys.readouterr().out.endswith("fast.py\n")


def test_a_mistyped_option_is_not_taken_for_the_scripts(capsys):
    with pytest.raises(SystemExit):
        main(["verify", "m.py:example", "--basline", "b.json"])
    assert "--basline" in capsys.readouterr().err


def test_run_saves_arrays_of_any_name_and_reads_either_byte_order(tmp_path):
    (tmp_path / "odd.py").write_text(MODEL.replace("total", "file"))
    np.save("x.npy", np.arange(8, dtype=">f4"))
    assert main(["run", "odd.py:example", "--input", "x=x.npy", "-o", "out.npz"]) == 0
    with np.load("out.npz") as saved:
        assert saved["file"] == 28 and saved["result"].tolist() == [*range(1, 16, 2)]


@pytest.mark.parametrize("damage", [(b"\x93NUM", b"PK\x03\x04"), (b"(8,)", b"(8, ")])
def test_run_names_a_damaged_file(damage, tmp_path, capsys):
    np.save(path := tmp_path / "x.npy", np.ones(8, np.float32))
    path.write_bytes(path.read_bytes().replace(*damage))
    assert main(["run", "m.py:example", "--input", "x=x.npy"]) == 1
    assert "x.npy is not an array" in capsys.readouterr().err


def test_run_takes_an_input_once_and_no_scalar(tmp_path, capsys):
    np.save("x.npy", np.ones(8, np.float32))
    assert main(["run", "m.py:example", "--input", "x=x.npy", "--input", "x=x.npy"]) == 1
    assert "gives x twice" in capsys.readouterr().err
    (tmp_path / "scaled.py").write_text(MODEL + "scaled = (lambda x, dt: x * dt), np.ones(8), 0.5")
    assert main(["run", "scaled.py:scaled", "--input", "dt=0.2"]) == 1
    assert "dt is a scalar" in capsys.readouterr().err


@pytest.mark.parametrize("median_s", [True, 10**400], ids=["true", "huge"])
def test_a_damaged_baseline_is_no_pass(median_s, tmp_path, capsys):
    document = {"format": "fusion-explorer-baseline", "version": 1, "timings": [{"median_s": median_s}]}
    (tmp_path / "b.json").write_text(json.dumps(document))
    assert main(["verify", "m.py:example", "--baseline", "b.json"]) == 1
    assert "is damaged" in capsys.readouterr().err


def test_tune_refuses_a_folder_before_it_measures(capsys):
    assert main(["tune", "m.py:example", "-o", "."]) == 1
    assert "is a folder" in capsys.readouterr().err


def test_a_baseline_of_version_1_applies_on_its_hardware():
    plan, path = fk.Plan(load_graph("m.py:example")), Path("b.json")
    here = f"{plan.device.name} ({plan.device.platform}, {plan.device.compute_units} units)"
    stored = Path(__file__).with_name("version_1.baseline.json").read_text()
    path.write_text(stored.replace("Some CPU (Some platform, 2 units)", here))
    assert baselines.stored_s("b.json", plan) == 0.25
    path.write_text(stored)
    with pytest.raises(fk.Error, match="has no timing of f"):
        baselines.stored_s("b.json", plan)
