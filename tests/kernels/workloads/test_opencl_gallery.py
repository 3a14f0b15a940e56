import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from running import thorough

import fusion_kernels as fk
from fusion_kernels.workloads import GALLERY, OPENCL_GALLERY


def develop(pixels):
    height, width, _ = pixels.shape
    colour = (pixels[..., :3] / 255) ** 2 * [1.1, 1.0, 0.9]
    luma = colour @ [0.2126, 0.7152, 0.0722]
    windows = sliding_window_view(np.pad(luma, 1, mode="edge"), (3, 3))
    blurred = (windows * np.outer([1, 2, 1], [1, 2, 1]) / 16).sum(axis=(2, 3))
    colour = np.maximum(colour + 1.5 * (luma - blurred)[..., None], 0)
    v, u = ((np.arange(size) + 0.5) / size - 0.5 for size in (height, width))
    colour *= 1.6 * (1 - 0.8 * (u**2 + v[:, None] ** 2))[..., None]
    colour = colour * (1 + colour / 4) / (1 + colour)
    return np.dstack([np.minimum(255 * np.sqrt(colour), 255), np.full((height, width), 255)])


def iterate(starts, columns, values, b, iterations):
    x, r, p = np.zeros(len(b)), b.astype(float), b.astype(float)
    for _ in range(iterations):
        ap, rr = np.add.reduceat(values * p[columns], starts[:-1]), r @ r
        alpha = rr / (p @ ap)
        x, r = x + alpha * p, r - alpha * ap
        p = r + (r @ r) / rr * p
    return x


def classify(images, layers):
    x = images.astype(float)
    for name in ("conv1", "conv2"):
        filters, *vectors = layers[name]
        bias, mean, variance, scale, shift = (vector[:, None, None] for vector in vectors)
        x = np.einsum("ncyxij,fcij->nfyx", sliding_window_view(x, (5, 5), axis=(2, 3)), filters) + bias
        x = np.maximum((x - mean) / np.sqrt(variance + 1e-5) * scale + shift, 0)
        x = sliding_window_view(x, (2, 2), axis=(2, 3))[:, :, ::2, ::2].max(axis=(4, 5))
    x = x.reshape(len(x), -1)
    for name in ("dense1", "dense2", "dense3"):
        logits = x @ layers[name][0] + layers[name][1]
        x = np.maximum(logits, 0)
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def assert_right(workload, host, run):
    """Three runs from a fresh start give what NumPy does."""
    host.upload()
    for _ in range(3):
        run()
    arguments = workload.arguments("small")
    expected, tolerance = {
        "image_pipeline": lambda: (develop(*arguments), 0.51),
        "conjugate_gradient": lambda: (iterate(*arguments, 3), 1e-5),
        "cnn": lambda: (classify(*arguments), 1e-6),
    }[workload.name]()
    np.testing.assert_allclose(host.download(), expected, rtol=0, atol=tolerance)


@pytest.fixture(params=list(OPENCL_GALLERY))
def workload(request):
    return OPENCL_GALLERY[request.param]


def test_the_program_matches_numpy(workload):
    host = workload.host_code("small")
    assert_right(workload, host, host.enqueue)


@pytest.mark.parametrize(
    "workload", ["image_pipeline", "conjugate_gradient", *thorough("cnn")], indirect=True
)
def test_the_automatic_plan_has_fewer_launches_and_matches_numpy(workload):
    host = workload.host_code("small")
    with fk.capture() as recording:
        host.enqueue()
    graph = recording.graph(temporaries=host.temporaries)
    program = fk.auto_plan(graph).compile()
    assert len(program.launches) < len(graph.kernels)
    assert program.verify().ok
    assert_right(workload, host, program)


@pytest.mark.parametrize(
    "workload", ["image_pipeline", *thorough("conjugate_gradient", "cnn")], indirect=True
)
def test_a_fusing_region_matches_numpy(workload):
    host = workload.host_code("small")

    def run():
        with fk.fusing(temporaries=host.temporaries):
            host.enqueue()

    assert_right(workload, host, run)


def test_every_kernel_is_a_node_that_can_be_analysed(workload):
    graph = workload.graph("small")
    assert len(graph.kernels) == {"image_pipeline": 8, "conjugate_gradient": 11, "cnn": 19}[workload.name]
    assert [graph[name].attrs["problem"] for name in graph.kernels] == [""] * len(graph.kernels)
    assert graph.temporaries


def test_conjugate_gradients_converge():
    workload = OPENCL_GALLERY["conjugate_gradient"]
    host, b = workload.host_code("small"), workload.arguments("small")[-1]
    for _ in range(250):
        host.enqueue()
    x = np.pad(host.download().reshape(workload.shapes["small"]), 1)
    laplacian = 4 * x[1:-1, 1:-1] - x[:-2, 1:-1] - x[2:, 1:-1] - x[1:-1, :-2] - x[1:-1, 2:]
    np.testing.assert_allclose(laplacian.ravel(), b, atol=1e-3)


@pytest.mark.thorough
def test_the_network_takes_a_batch():
    workload = OPENCL_GALLERY["cnn"]
    arguments = workload.make_arguments(np.random.default_rng(1), (3, 3, 32, 32))
    host = workload.function(fk.to_device(np.zeros(1)).queue, *arguments)
    host.upload()
    host.enqueue()
    np.testing.assert_allclose(host.download(), classify(*arguments), rtol=1e-4)


def test_the_two_galleries_hold_the_two_kinds():
    assert {workload.kind for workload in GALLERY.values()} == {"numpy"}
    assert {workload.kind for workload in OPENCL_GALLERY.values()} == {"opencl"}
    assert GALLERY["in_place_pair"].graph("small").kernels
    with pytest.raises(fk.ArgumentError, match="is a NumPy function"):
        GALLERY["adam"].host_code()
