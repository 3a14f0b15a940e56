"""What a notebook shows of results."""

import numpy as np

import fusion_kernels as fk

X = np.ones(64, np.float32)


def marked_up(x):
    with fk.scope("<i>$a$"):
        return np.sqrt(np.exp(x) + 1)


def test_names_stay_text_in_every_table():
    plan = fk.Plan(fk.trace(marked_up, X))
    refusals = plan.check("*exp_1", "*sqrt_1")
    for shown in (plan.graph, plan, refusals, refusals[0], plan.compile().measure(budget_s=0.01)):
        html = shown._repr_html_()
        assert "&lt;i&gt;<span>$</span>a" in html and "<i>" not in html, shown
    assert "<table>" not in plan.check("*")._repr_html_()


def test_a_long_table_is_cut():
    html = fk.trace(lambda x: [x + n for n in range(1, 26)], X)._repr_html_()
    assert html.count("<tr>") == 1 + 20 and "And 5 more" in html


def test_a_launch_finds_the_lines_of_a_node():
    (launch,) = fk.Plan(fk.trace(lambda x: np.sqrt(np.exp(x) + 1), X)).fuse("*").compile().launches
    lines = launch.source.splitlines()
    assert any("exp" in lines[at] for at in launch.lines_of("exp_1"))
    assert any("sqrt" in lines[at] for at in launch.lines_of("sqrt_1"))
    assert launch.lines_of("exp_1") != launch.lines_of("sqrt_1")
    assert launch.lines_of("absent_1") == ()
