"""The geometry of the graph, and the figures beside it."""

import itertools
import random

import numpy as np
import pytest
import shapely

import fusion_kernels as fk
from fusion_explorer.charts.roofline import changes, works
from fusion_explorer.drawing.hulls import hull
from fusion_explorer.drawing.layout import BOX_HEIGHT, lay_out
from fusion_explorer.results.report import Comparison, compare
from fusion_explorer.units import amount, duration
from fusion_kernels.workloads import GALLERY


@pytest.fixture(scope="module", params=list(GALLERY))
def graph(request):
    workload = GALLERY[request.param]
    return fk.trace(workload.function, *workload.arguments("small"))


def test_boxes_keep_apart_and_edges_point_down(graph):
    layout = lay_out(graph)
    assert set(graph.kernels) <= set(layout.boxes)
    for a, b in itertools.combinations(layout.boxes.values(), 2):
        assert abs(a.y - b.y) > BOX_HEIGHT or abs(a.x - b.x) > (a.width + b.width) / 2
    drawn = {(edge.source, edge.target) for edge in layout.edges}
    assert all((name, reader) in drawn for name in graph.kernels for reader in graph.readers[name])
    assert all((np.diff(edge.points[:, 1]) < 0).all() for edge in layout.edges)
    assert lay_out(graph).boxes == layout.boxes


def test_labels_tell_the_nodes_apart(graph):
    layout = lay_out(graph)
    assert len({box.label for box in layout.boxes.values()}) == len(layout.boxes)
    if graph.name == "black_scholes":
        assert layout.initials == {"normal_cdf": "nc"}
        assert layout.boxes["normal_cdf.1/add_1"].label == "nc.1/add_1"


def test_a_hull_covers_its_members_and_nothing_else(graph):
    layout, rng = lay_out(graph), random.Random(0)
    for _ in range(5):
        members = tuple(rng.sample(graph.kernels, rng.randint(2, len(graph.kernels))))
        shape = shapely.MultiPolygon([shapely.Polygon(*rings) for rings in hull(layout, members)])
        covered = {name for name, box in layout.boxes.items() if shapely.contains_xy(shape, box.x, box.y)}
        assert covered == set(members)


def test_roofline_arrow_and_a_place_for_kernels_without_flops():
    plan = fk.Plan(fk.trace(lambda x: np.roll(x, 1) * 2 + 1, np.ones(4096, np.float32)))
    baseline, fused = (each.compile().measure(budget_s=0) for each in (plan, plan.fuse("*")))
    roll = works(baseline)[0]
    intensity, height = roll.position(leftmost=0.01)
    assert (roll.flops, intensity) == (0, 0.01)
    assert height / intensity == pytest.approx(roll.moved_bytes / roll.time_s / 1e9)

    assert changes(baseline, baseline) == []
    [(before, after)] = changes(baseline, fused)
    assert (before.moved_bytes, after.moved_bytes) == (baseline.moved_bytes, fused.moved_bytes)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ((3.9, 4, 30), (1, 1, 1.1), Comparison("faster", 4)),
        ((1, 1, 1), (1.9, 2, 2), Comparison("slower", 2)),
        ((0.9, 1.3, 1.7), (0.6, 1, 1.4), Comparison("unclear", 1)),
        ((1.02, 1.02), (1, 1), Comparison("same", 1)),
    ],
)
def test_a_difference_within_the_noise_is_not_claimed(before, after, expected):
    assert compare(before, after) == expected


def test_units_round_before_choosing_a_prefix():
    assert [duration(seconds) for seconds in (0, 0.0009996, 0.01234, 75)] == [
        "0 s",
        "1.00 ms",
        "12.3 ms",
        "75.0 s",
    ]
    assert [amount(size, "B") for size in (0, 4, 999_900, 2.5e9)] == ["0 B", "4 B", "1.00 MB", "2.50 GB"]
