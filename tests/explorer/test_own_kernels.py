"""The explorer on users' kernels, with a real worker and no browser."""

import itertools
import os
import sys

import numpy as np
import pytest
from opencl_scripts import CHAIN, LOOP

import fusion_kernels as fk
from fusion_explorer import Explorer, cli, load_graph
from fusion_explorer.charts.roofline import changes, uncounted, works
from fusion_explorer.drawing.layout import lay_out
from fusion_explorer.subjects.capturing import MOST_LAUNCHES
from fusion_explorer.subjects.loading import load
from fusion_explorer.views.source import sources
from fusion_kernels.workloads import OPENCL_GALLERY


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("scripts")
    (made / "chain.py").write_text(CHAIN)
    (made / "loop.py").write_text(LOOP)
    return made


@pytest.fixture(scope="module")
def explore(folder):
    return lambda *arguments: Explorer(load(str(folder / "chain.py"), *arguments))


def test_a_switch_is_a_step_and_moves_the_buffer(explore):
    ui = explore()
    ui.fuse("square_1", "add_one_1")
    kept = ui.wait().launches[0]
    ui.set_temporary("tmp", True)
    report = ui.wait()
    assert report.check.ok
    assert (kept.residence["tmp"], report.launches[0].residence["tmp"]) == ("global", "private")
    assert report.launches[0].moved_bytes < kept.moved_bytes
    ui.undo()
    assert not ui.plan.temporaries
    with pytest.raises(fk.PlanError, match="They write: tmp, out, picked"):
        ui.set_temporary("a", True)


def test_an_assumption_is_made_exported_and_withdrawn(explore, capsys):
    ui = explore()
    with pytest.raises(fk.PlanError, match="nothing to assume"):
        ui.assume_independent("square_1", "add_one_1")
    assert [refusal.rule for refusal in ui.select("*")] == ["unproven"]
    ui.assume_independent()
    assert ui.plan.assumptions == (("add_one_1", "pick_1"),)
    ui.fuse()
    ui.set_temporary("tmp", True)
    assert ui.wait().check.ok

    assert "plan.assume_independent(" in ui.script
    names = {}
    exec(ui.script, names)
    assert names["plan"].to_json() == ui.plan.to_json()
    assert "matches the unfused run: True" in capsys.readouterr().out

    ui.withdraw_assumptions()
    assert not ui.plan.assumptions
    assert not any({"add_one_1", "pick_1"} <= set(group.nodes) for group in ui.plan.groups)


def test_a_false_assumption_fails_the_check(explore):
    ui = explore("--reverse")
    ui.assume_independent("*")
    ui.fuse("*")
    assert not ui.wait().check.ok


def test_unknown_flops_are_never_taken_for_none(explore):
    ui = explore()
    ui.assume_independent("*")
    ui.fuse("*")
    timing = ui.wait().timing
    assert [work.name for work in works(ui.baseline)] == ["square_1", "add_one_1"]
    assert [work.name for work in uncounted(ui.baseline)] == ["pick_1"]
    assert (works(timing), changes(ui.baseline, timing)) == ([], [])


def test_the_source_of_a_lone_launch_opens_at_its_kernel(explore):
    ui = explore()
    html, text = sources(ui.graph, ui.wait().launches, {"add_one_1"})
    shown = html[html.index("<pre class='code'>") :].partition("</pre>")[0]
    assert ("add_one" in shown, "square" in shown, "pick" in shown) == (True, False, False)
    assert "<img" not in html
    assert text == ui.graph["add_one_1"].attrs["call"].code.source


def test_a_traced_function_with_a_kernel_of_its_own():
    twice = fk.kernel("__kernel void twice(__global float *y) { y[get_global_id(0)] *= 2; }")

    def mixed(x):
        y = x + 1
        twice(y.shape, None, y)
        return np.sqrt(y)

    ui = Explorer(mixed, np.ones(256, np.float32))
    ui.fill_window().get_root()
    ui.fuse("*")
    assert ui.wait().check.ok
    ui.close()
    edges = {(edge.source, edge.target) for edge in lay_out(ui.graph).edges}
    assert edges == {("x", "add_1"), ("add_1", "twice_1"), ("twice_1", "sqrt_1")}


@pytest.mark.parametrize("name", OPENCL_GALLERY)
def test_every_dependence_is_drawn_and_nothing_overlaps(name):
    graph = OPENCL_GALLERY[name].graph("small")
    layout = lay_out(graph)
    for a, b in itertools.combinations([*layout.boxes.values(), *layout.markers.values()], 2):
        assert a.y != b.y or abs(a.x - b.x) > (a.width + b.width) / 2
    assert all((np.diff(edge.points[:, 1]) < 0).all() for edge in layout.edges)
    assert {graph.memory[value] for value in layout.markers} == set(dict(graph.writes))
    below = {}
    for node in reversed(graph.kernels):
        targets = {edge.target for edge in layout.edges if edge.source == node}
        below[node] = targets.union(*(below.get(target, ()) for target in targets))
        assert below[node] >= set(graph.successors[node])


def test_the_hosts_reads_lie_between_the_segments(folder):
    layout = lay_out(load_graph(folder / "loop.py", "2", "--read"))
    [turn] = layout.host_turns
    assert layout.boxes["add_one_1"].y > turn > layout.boxes["square_2"].y


@pytest.mark.parametrize("arguments", [(), ("--read",)])
def test_a_long_script_is_opened_in_part(folder, arguments):
    subject = load(str(folder / "loop.py"), "1000", *arguments)
    assert len(subject.plan.graph.kernels) == MOST_LAUNCHES
    assert "only a part" in subject.description and f"first {MOST_LAUNCHES}" in subject.description


def test_a_script_runs_as_python_would_run_it(folder, tmp_path, capsys):
    (tmp_path / "sibling_of_script.py").write_text(LOOP)
    (tmp_path / "main.py").write_text(
        "import os, sys, sibling_of_script\nprint(__name__, sys.argv[1:])\nos.chdir('..')\nsys.path.clear()"
    )
    before = (sys.argv[:], sys.path[:], os.getcwd())
    assert load_graph(tmp_path / "main.py", "1", "x y").kernels == ("square_1", "add_one_1")
    assert capsys.readouterr().out == "__main__ ['1', 'x y']\n"
    assert (sys.argv, sys.path, os.getcwd()) == before


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("x = 1", [], "launched no OpenCL kernel"),
        ("x = 1\nx / 0", [], "script.py:2 raised ZeroDivisionError"),
        ("x = 1\nx +", [], "script.py:2 raised SyntaxError"),
        ("raise SystemExit(3)", [], "exited with status 3"),
        (
            "import sys; sys.exit(' '.join(sys.argv[1:]))",
            ["-n", "2", "--port", "0", "--s", "--", "--port", "7"],
            "'-n 2 --s --port 7'",
        ),
    ],
)
def test_scripts_that_cannot_be_served(tmp_path, capsys, text, words, message):
    (tmp_path / "script.py").write_text(text)
    assert cli.main(["serve", str(tmp_path / "script.py"), *words]) == 1
    assert message in capsys.readouterr().err
