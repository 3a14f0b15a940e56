import numpy as np
import pytest
from running import thorough

import fusion_kernels as fk
from fusion_kernels.workloads import GALLERY

each_workload = pytest.mark.parametrize("workload", GALLERY.values(), ids=GALLERY)


def arrays_after(function, arguments):
    """The results of a call, then its array arguments as it leaves them."""
    result = function(*arguments)
    results = result if isinstance(result, tuple) else (result,)
    return [value for value in (*results, *arguments) if isinstance(value, np.ndarray)]


@each_workload
@pytest.mark.parametrize("make_plan", [*thorough(fk.Plan), fk.auto_plan], ids=["unfused", "automatic"])
def test_matches_numpy(workload, make_plan):
    program = make_plan(fk.trace(workload.function, *workload.arguments("small"))).compile()
    actual = arrays_after(program, workload.arguments("small"))
    expected = arrays_after(workload.function, workload.arguments("small"))
    for ours, numpys in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, numpys, rtol=2e-5, atol=2e-5 * np.abs(numpys).mean(), strict=True)
    assert program.verify().ok


@each_workload
def test_can_be_fused_whole(workload):
    graph = fk.trace(workload.function, *workload.arguments("small"))
    program = fk.Plan(graph).fuse("*").compile()
    assert len(program.launches) == 1
    assert program.verify().ok


@each_workload
def test_arguments_are_seeded_and_never_shared(workload):
    for first, second in zip(workload.arguments("small"), workload.arguments("small"), strict=True):
        assert np.array_equal(first, second)
        assert not np.shares_memory(first, second)


@each_workload
def test_sizes_are_those_of_the_published_figures(workload):
    elements = {size: np.prod(shape) for size, shape in workload.shapes.items()}
    assert elements["small"] == 2**16
    assert elements["default"] in (2**19, 2**20)
    assert elements["large"] in (2**24, 2**25)
    main = workload.arguments()[0]
    assert (main.shape, main.dtype) == (workload.shapes["default"], np.float32)
    assert main.flags.c_contiguous


@pytest.mark.parametrize("name", ["in_place_pair", "adam"])
def test_repeated_calls_stay_finite_and_normal(name):
    workload = GALLERY[name]
    arguments = workload.arguments("small")
    for _ in range(1500):
        arrays = arrays_after(workload.function, arguments)
    for array in arrays:
        assert np.isfinite(array).all()
        assert np.abs(array[array != 0]).min() > 1e6 * np.finfo(np.float32).smallest_normal


def test_black_scholes_gives_the_textbook_prices():
    spot, strike, years = (np.array([value], np.float32) for value in (42, 40, 0.5))
    call, put = GALLERY["black_scholes"].function(spot, strike, years, 0.1, 0.2)
    assert (call[0], put[0]) == pytest.approx((4.7594, 0.8086), abs=1e-4)


def test_unsharp_mask_steepens_the_photographs_edges():
    image, amount = GALLERY["unsharp_mask"].arguments("small")
    sharp = GALLERY["unsharp_mask"].function(image, amount)
    assert np.abs(np.diff(sharp)).mean() > 1.3 * np.abs(np.diff(image)).mean()
    assert sharp.mean() == pytest.approx(image.mean(), abs=0.01)


def test_an_unknown_size_lists_the_sizes():
    with pytest.raises(fk.Error, match="small, default, large"):
        GALLERY["adam"].arguments("huge")
