"""The case studies at their small size. `benchmarks/case_studies.py` trains them to their bars."""

from functools import cache

import numpy as np
import pytest
from running import thorough

import fusion_kernels as fk
from fusion_kernels.workloads import (
    STUDIES,
    TRAINING_GALLERY,
    image_compression,
    nerf,
    regression,
    scene,
    vortex,
)
from fusion_kernels.workloads.encoding import Grids, hash_encoder
from fusion_kernels.workloads.optimiser import Settings, adam, initial_state
from fusion_kernels.workloads.study import chosen_size, psnr

LAUNCHES = {"regression": 2, "image_compression": 2, "nerf": 2, "vortex": 2}
each_study = pytest.mark.parametrize("name", STUDIES)


@cache
def trained(name, fused=True):
    return STUDIES[name].train(STUDIES[name].settings("small"), fused=fused, device="cpu")


@each_study
def test_a_fused_step_is_right_and_takes_few_launches(name):
    run = trained(name)
    arguments = TRAINING_GALLERY[name].arguments("small")
    arguments[0].parameters = run.parameters  # At the start, biases are zero and tables nearly.
    check = run.program.verify(*arguments)
    assert check.ok, check.failures
    assert run.launches == LAUNCHES[name]
    assert run.losses[-5:].mean() < 0.75 * run.losses[0]
    assert sum(transfer.moved_bytes for transfer in run.program.transfers) <= 4  # The step count.


@pytest.mark.parametrize("name", [*list(STUDIES)[:1], *thorough(*list(STUDIES)[1:])])
def test_fused_and_unfused_training_descend_alike(name):
    fused, unfused = trained(name), trained(name, fused=False)
    assert unfused.launches > 20 * fused.launches
    np.testing.assert_allclose(fused.losses, unfused.losses, rtol=0.02)
    assert fused.quality == pytest.approx(unfused.quality, rel=0.02)


def test_float16_trains_like_float32():
    study = STUDIES["image_compression"]
    half = study.train(study.settings("small", half=True), device="cpu")
    np.testing.assert_allclose(half.losses, trained(study.name).losses, rtol=0.05)
    assert not np.array_equal(half.losses, trained(study.name).losses)
    assert half.parameters["table"].dtype == np.float32


def test_adam_steps_by_the_rate_and_passes_over_an_overflow():
    state = initial_state([np.ones(4, np.float32)])
    settings = Settings(steps=10**6, batch=1, width=1, depth=1, rate=0.25, half=True)
    for _ in range(2):
        adam(state, [np.float32([3, -1e-3, np.inf, np.nan])], settings)
    np.testing.assert_allclose(state.parameters[0], [0.5, 1.5, 1, 1], rtol=1e-4)
    assert state.count == 2


def test_intensity_rises_with_each_layer_fused():
    plans = regression.inference_plans(regression.STUDY.settings("small"), "cpu")
    programs = [plan.compile() for plan in plans.values()]
    assert [len(program.launches) for program in programs] == [8, 3, 2, 1]
    totals = np.array([np.sum([(each.flops, each.moved_bytes) for each in p.launches], 0) for p in programs])
    intensities = totals[:, 0] / totals[:, 1]
    assert np.all(intensities[1:] > 1.3 * intensities[:-1])


def test_the_encoding_interpolates_between_hashed_corners():
    grids = Grids(levels=2, entries=64, coarsest=4, finest=8)
    table = np.random.default_rng(0).standard_normal((128, 2), np.float32)

    def corner(level, x, y):
        return table[64 * level + (x ^ y * 2654435761) % 64]

    features = hash_encoder(np.float32([[5 / 16, 3 / 4]]), table, grids)
    expected = [0.75 * corner(0, 1, 3) + 0.25 * corner(0, 2, 3), (corner(1, 2, 6) + corner(1, 3, 6)) / 2]
    np.testing.assert_allclose(features[0], np.ravel(expected), atol=1e-6)


def test_the_bytes_decode_to_what_the_network_draws():
    run = trained("image_compression")
    data = image_compression.compress(run.parameters, run.settings)
    points = image_compression.centres(*np.indices((600, 512), np.int32).reshape(2, -1), 600)
    drawn = image_compression.colours(points, run.parameters, run.settings).clip(0, 1).reshape(600, 512, 3)
    assert psnr(image_compression.decompress(data, run.settings, "cpu"), drawn) > 35
    assert len(data) < run.parameters["table"].nbytes / 3


def test_volume_rendering_follows_beer_and_lambert():
    density, colour = np.float32([[0, 2, 2, 1e4, 5]]), np.float32([[[0, 0, 0], *np.eye(3)[[0, 0, 1, 2]]]])
    seen, weights = nerf.volume_rendering(density, colour, np.float32([[0.25]]))
    np.testing.assert_allclose(seen, [[1 - np.exp(-1), np.exp(-1), 0]], atol=1e-6)
    assert weights.sum() == pytest.approx(1)


def test_a_picked_ray_has_its_pixels_colour():
    cameras, pictures = scene.views(6, 16)
    origins, ways, colours = nerf.pick_rays(np.int32(0), cameras, pictures, 200)
    np.testing.assert_allclose(np.linalg.norm(ways, axis=1), 1, rtol=1e-5)
    traced = [scene._trace(origin, way[None])[0] for origin, way in zip(origins, ways, strict=True)]
    assert psnr(np.array(traced), colours) > 20 > psnr(np.roll(traced, 1, axis=0), colours)


@pytest.mark.parametrize("size", nerf.STUDY.sizes)
def test_no_training_view_is_near_the_held_out_one(size):
    cameras, _ = scene.views(nerf.STUDY.sizes[size].views, 2)
    assert np.degrees(np.arccos(cameras[:, 1] @ nerf.HELD_OUT[1])).min() > 6


def test_the_exact_vortex_leaves_no_residual_and_a_faster_one_does():
    def residuals(points, speed):
        return vortex.residuals(lambda at: speed * vortex.taylor_green(at), points)

    points, function = np.random.default_rng(0).uniform(0, 2, (50, 3)).astype(np.float32), fk.jit(residuals)
    assert np.abs(function(points, 1.0)).max() < 1e-5
    assert np.abs(function(points, 1.1)).max() > 1e-2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: regression.STUDY.settings("huge"), "no size 'huge'"),
        (lambda: regression.STUDY.settings("small", layers=3), "no setting 'layers'.*depth"),
        (lambda: regression.STUDY.settings("small", steps=0), "`steps` must be positive"),
        (lambda: Grids(4, 1000, 8, 64), "power of two"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(fk.ArgumentError, match=message):
        make()


def test_the_size_follows_the_device_unless_it_is_set(monkeypatch):
    monkeypatch.delenv("FUSION_EXPLORER_STUDY_SIZE", raising=False)
    assert chosen_size("cpu") == "default"
    monkeypatch.setenv("FUSION_EXPLORER_STUDY_SIZE", "small")
    assert vortex.STUDY.settings() == vortex.STUDY.sizes["small"]
