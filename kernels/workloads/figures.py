"""The pictures and charts of the case studies, as Matplotlib figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from ..planning.plan import Plan
from ..runtime.measure import Measurement
from ..runtime.roofs import roofs
from . import image_compression, nerf, regression, scene, vortex
from .dg.comparison import Outcome
from .dg.problem import Problem
from .dg.solver import Fields
from .image_compression import ImageSettings
from .nerf import NerfSettings
from .optimiser import Settings
from .study import Run, psnr, relative_error
from .workload import Array

_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#5f6b7a"


def loss_curves(**runs: Run[Any]) -> Figure:
    """Each step's loss, faintly, and its mean over a hundredth of the steps."""
    figure, ((axes,),) = _panels(1, 1, 7, 3.2)
    for number, (label, run) in enumerate(runs.items()):
        span = max(len(run.losses) // 100, 1)
        means = np.convolve(run.losses, np.full(span, 1 / span), "valid")
        axes.semilogy(run.losses, color=f"C{number}", alpha=0.2, linewidth=0.5)
        axes.semilogy(np.arange(len(means)) + span // 2, means, color=f"C{number}", label=label)
    axes.set(xlabel="step", ylabel="loss")
    axes.legend(frameon=False)
    return figure


def rooflines(**families: Mapping[str, Plan]) -> Figure:
    """Measures plans, and draws each family under its device's roofs. A point is a whole program."""
    figure, (panels,) = _panels(1, len(families), 5, 3.8, sharex=True, sharey=True)
    for axes, (title, plans) in zip(panels, families.items(), strict=True):
        timings = {label: plan.compile().measure() for label, plan in plans.items()}
        points = {
            label: ((timing.flops or 0) / timing.moved_bytes, (timing.flops or 0) / timing.median_s / 1e9)
            for label, timing in timings.items()
        }
        axes.loglog(*zip(*points.values(), strict=True), "o-", color=_BLUE)
        for label, point in points.items():
            axes.annotate(label, point, xytext=(4, -12), textcoords="offset points")
        axes.set(title=title, xlabel="flop per byte", ylabel="GFLOP/s")

    intensities = np.geomspace(panels[0].get_xlim()[0] / 2, panels[0].get_xlim()[1] * 2, 200)
    for axes, plans in zip(panels, families.values(), strict=True):
        limits = roofs(next(iter(plans.values())).device)
        peak = limits.peak_flops_per_s["float32"]
        slopes = {"memory": limits.bandwidth_bytes_per_s, "cache": limits.cache_bandwidth_bytes_per_s}
        for (name, slope), style in zip(slopes.items(), "-:", strict=True):
            roof = np.minimum(slope * intensities, peak) / 1e9
            axes.loglog(intensities, roof, style, color=_GREY, label=f"{name} and float32 roof")
    _plain_numbers(panels[0].yaxis)
    panels[0].legend(frameon=False, loc="lower right")
    return figure


def surfaces(run: Run[Settings]) -> Figure:
    learnt, truth = regression.pictures(run.parameters)
    figure, (panels,) = _panels(1, 3, 3.6, 3.1)
    _compare(figure, panels, "surface", learnt, truth)
    return figure


def sweeps(runs: Mapping[str, Sequence[Run[Settings]]]) -> Figure:
    """The error and the time of a step, against each setting."""
    figure, rows = _panels(2, len(runs), 3.4, 2.4, sharex="col", sharey="row")
    for above, below, (name, family) in zip(*rows, runs.items(), strict=True):
        values = [getattr(run.settings, name) for run in family]
        above.loglog(values, [run.quality for run in family], "o-", color=_BLUE)
        below.loglog(values, [run.step_s * 1e3 for run in family], "o-", color=_ORANGE)
        below.set_xticks(values, [f"{value:,}" for value in values])
        below.set_xticks([], minor=True)
        below.set_xlabel(name)
    for panels, label in zip(rows, ("relative error, %", "ms a step"), strict=True):
        panels[0].set_ylabel(label)
        _plain_numbers(panels[0].yaxis)
    return figure


def photographs(*runs: Run[ImageSettings]) -> Figure:
    """The photograph beside what each run's bytes decode to; below, a detail of each."""
    photo = image_compression.photograph()
    pictures: list[tuple[str, Array]] = [
        (f"photograph, {photo.nbytes / 1e3:.0f} kB raw", photo / np.float32(255))
    ]
    for run in runs:
        data = image_compression.compress(run.parameters, run.settings)
        picture = image_compression.decompress(data, run.settings, run.program.plan.device)
        pictures.append((f"{len(data) / 1e3:.0f} kB, {run.quality:.1f} dB", picture))
    figure, rows = _panels(2, len(pictures), 3, 3.4)
    for whole, detail, (title, picture) in zip(*rows, pictures, strict=True):
        _show(whole, picture, title)
        _show(detail, picture[150:285, 200:315], "")
    return figure


def rate_and_distortion(runs: Sequence[Run[ImageSettings]]) -> Figure:
    figure, ((axes,),) = _panels(1, 1, 7, 3.6)
    sizes = [len(image_compression.compress(run.parameters, run.settings)) / 1e3 for run in runs]
    axes.plot(sizes, [run.quality for run in runs], "o-", color=_BLUE)
    for size, run in zip(sizes, runs, strict=True):
        label = f"{run.settings.grids.entries:,}"
        axes.annotate(label, (size, run.quality), xytext=(4, -12), textcoords="offset points")
    axes.set(xlabel="kB", ylabel="PSNR, dB", title="By the entries in a level's table")
    axes.margins(0.1)
    axes.set_xlim(left=0)
    return figure


def training_views(settings: NerfSettings, count: int = 6) -> Figure:
    _, pictures = scene.views(settings.views, settings.pixels)
    figure, (panels,) = _panels(1, count, 1.9, 1.9)
    for number, axes in enumerate(panels):
        _show(axes, pictures[number * len(pictures) // count], "")
    return figure


def new_views(run: Run[NerfSettings]) -> Figure:
    """The held-out view; below, others that are not among the pictures either."""
    cameras = np.concatenate([nerf.HELD_OUT[None], scene.orbit(4)])
    pictures, depths = nerf.render(run.parameters, run.settings, cameras, run.program.plan.device)
    truths = [scene.photograph(camera, run.settings.pixels) for camera in cameras]
    figure, (above, below) = _panels(2, 4, 2.8, 2.9)
    _show(above[0], truths[0], "held-out view")
    _show(above[1], pictures[0], f"rendered, {psnr(pictures[0], truths[0]):.1f} dB")
    figure.colorbar(_show(above[2], np.abs(pictures[0] - truths[0]).mean(axis=-1), "error"), shrink=0.7)
    figure.colorbar(_show(above[3], depths[0], "depth"), shrink=0.7)
    for axes, picture, truth in zip(below, pictures[1:], truths[1:], strict=True):
        _show(axes, picture, f"{psnr(picture, truth):.1f} dB")
    return figure


def flow_fields(run: Run[Settings]) -> Figure:
    """At the last time, which is the furthest from the initial condition."""
    learnt, exact = (fields[-1] for fields in vortex.snapshots(run.parameters))
    figure, rows = _panels(3, 3, 3.6, 2.9)
    for column, (name, panels) in enumerate(zip("uvp", rows, strict=True)):
        _compare(figure, panels, name, learnt[..., column], exact[..., column])
    return figure


def energy_decay(run: Run[Settings]) -> Figure:
    learnt, exact = (
        (f[..., :2] ** 2).sum(axis=-1).mean(axis=(1, 2)) / 2 for f in vortex.snapshots(run.parameters)
    )
    times = np.linspace(0, vortex.DURATION, len(exact))
    figure, ((axes,),) = _panels(1, 1, 7, 3.2)
    axes.plot(times, exact, color=_GREY, label="exact")
    axes.plot(times, learnt, "o", color=_BLUE, label="network")
    axes.set(xlabel="time", ylabel="mean kinetic energy")
    axes.legend(frameon=False)
    return figure


def times_and_memory(outcomes: Mapping[str, Outcome]) -> Figure:
    """Of each plan, measured beside predicted."""
    figure, (panels,) = _panels(1, 2, 5, 3.2, sharey=True)
    rows, found = np.arange(len(outcomes)), outcomes.values()
    quantities = {
        "ms a step": [(one.measured.median_s * 1e3, one.predicted.time_s * 1e3) for one in found],
        "peak memory, MB": [(one.peak_bytes / 1e6, one.predicted_bytes / 1e6) for one in found],
    }
    for axes, (label, pairs) in zip(panels, quantities.items(), strict=True):
        measured, predicted = zip(*pairs, strict=True)
        solid = axes.barh(rows - 0.2, measured, 0.36, color=_BLUE, label="measured")
        hatched = axes.barh(rows + 0.2, predicted, 0.36, fill=False, hatch="///", ec=_GREY, label="predicted")
        for bars in (solid, hatched):
            axes.bar_label(bars, fmt="{:,.2f}", padding=3)
        axes.set(xlabel=label, yticks=rows, yticklabels=list(outcomes))
        axes.margins(x=0.15)
    panels[0].invert_yaxis()
    panels[0].legend(frameon=False, loc="lower right")
    return figure


def timelines(timings: Mapping[str, Measurement]) -> Figure:
    """A lane for each queue, all on one scale of time."""
    figure, rows = _panels(len(timings), 1, 10, 1.3, sharex=True)
    for (axes,), (name, timing) in zip(rows, timings.items(), strict=True):
        spans = timing.timeline
        axes.barh(
            [span.queue for span in spans],
            [(span.end_s - span.start_s) * 1e3 for span in spans],
            left=[span.start_s * 1e3 for span in spans],
            color=[_ORANGE if span.is_critical else _BLUE for span in spans],
            edgecolor="white",
            linewidth=0.2,
        )
        axes.set(ylabel=name, yticks=[])
        axes.invert_yaxis()
    rows[0][0].set_title("A lane for each queue; the critical path is orange")
    rows[-1][0].set_xlabel("ms")
    return figure


def floor_section(problem: Problem, state: Fields, time: float) -> Figure:
    """The fourth field, a velocity or momentum along z, at the nodes on the floor of the cube."""
    x, y, z = problem.points
    on_floor = np.isclose(z, z.min())
    places, first = np.unique(np.round([x[on_floor], y[on_floor]], 9), axis=1, return_index=True)
    solved, exact = (fields[3][on_floor][first] for fields in (state, problem.exact(time)))
    figure, (panels,) = _panels(1, 2, 4.4, 3.6)
    shown = {"flow along z, on the floor": solved, "error": solved - exact}
    for axes, (title, values) in zip(panels, shown.items(), strict=True):
        figure.colorbar(axes.tripcolor(*places, values, shading="gouraud"))
        axes.set(title=title, aspect="equal", xlabel="x", ylabel="y")
    return figure


def _panels(rows: int, columns: int, width: float, height: float, **sharing: Any) -> tuple[Figure, Any]:
    """The width and the height are of one panel, in inches."""
    figure = Figure(figsize=(columns * width, rows * height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def _plain_numbers(axis: Any) -> None:
    """On a logarithmic axis."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter("")


def _show(axes: Any, picture: Array, title: str, **style: Any) -> Any:
    axes.set_axis_off()
    axes.set_title(title)
    return axes.imshow(np.clip(picture, 0, 1) if picture.ndim == 3 else picture, **style)


def _compare(figure: Figure, panels: Any, name: str, learnt: Array, truth: Array) -> None:
    error = learnt - truth
    shown = (
        (truth, truth, f"exact {name}"),
        (learnt, truth, "network"),
        (error, error, f"error, {relative_error(learnt, truth):.2f}%"),
    )
    for axes, (values, scale, title) in zip(panels, shown, strict=True):
        most = np.abs(scale).max()
        figure.colorbar(_show(axes, values, title, cmap="RdBu_r", vmin=-most, vmax=most, origin="lower"))
