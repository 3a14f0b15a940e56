import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from contexts import lasting_context
from running import TARGETS, assert_matches_numpy, assert_same, fused, normal

import fusion_kernels as fk
from fusion_kernels.graph.aligned import host_empty
from fusion_kernels.runtime.builds import build_program
from fusion_kernels.runtime.verify import verify


def pair(a, b):
    a += b
    return a * b


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "view", [np.s_[1:81], np.s_[::2], np.s_[80:0:-1]], ids=["unaligned", "strided", "reversed"]
)
def test_views_are_read_and_written_where_they_lie(view, target):
    ours, theirs, b = normal(160), normal(160), normal(80)
    result = fused(pair, ours[view], b, target=target)(ours[view], b)
    assert_same((result, ours), (pair(theirs[view], b), theirs))


def test_device_arrays_stay_on_the_device_and_results_do_not_share_memory():
    a, b = normal(1000), normal(1000, seed=1)
    program, on_device = fused(pair, a, b), (fk.to_device(a), fk.to_device(b))
    results = [program(*on_device) for _ in range(3)]
    assert all(isinstance(result, cl_array.Array) for result in results)
    assert_same([result.get() for result in results], [pair(a, b) for _ in range(3)])
    assert_same(on_device[0].get(), a)
    assert_same((results[0] + 1).get(), results[0].get() + 1)


def test_strided_arrays_of_another_context_work():
    queue = cl.CommandQueue(lasting_context(cl.get_platforms()[0].get_devices()[:1]))
    a, b = normal(100), normal(49)
    foreign = cl_array.to_device(queue, a)
    result = fused(pair, b.copy(), b)(foreign[3::2], b)
    assert_same((result.get(), foreign.get()), (pair(a[3::2], b), a))


def test_transfers_are_inserted_and_timed():
    a, b = normal(50_000), normal(50_000, seed=1)
    plan = fk.Plan(fk.trace(pair, a, b))
    other = next(device for device in fk.devices() if device != plan.device)
    program = plan.place("multiply_1", other).compile()
    assert_matches_numpy(program, pair, a, b)
    assert [launch.device for launch in program.launches] == [plan.device, other]
    timed = program.measure(budget_s=0).transfers
    assert [(t.node, t.source, t.destination, t.moved_bytes) for t in timed] == [
        (node, plan.device, other, a.nbytes) for node in ("b", "add_1")
    ]
    assert all(transfer.median_s > 0 for transfer in timed)


def test_measuring_counts_flops_and_bytes_and_leaves_arguments_alone():
    a, b = normal(4096), normal(4096, seed=1)
    plan = fk.Plan(fk.trace(pair, a, b))
    apart, together = (p.compile().measure(a, b, budget_s=0) for p in (plan, plan.fuse("*")))
    assert (apart.flops, apart.moved_bytes) == (2 * a.size, 6 * a.nbytes)
    assert (together.flops, together.moved_bytes) == (2 * a.size, 4 * a.nbytes)
    assert min(together.samples_s) <= together.median_s <= max(together.samples_s)
    assert together.launches[0].median_s > 0
    assert_same(a, normal(4096), 0)


def test_an_edit_builds_only_its_own_group():
    plan = fk.Plan(fk.trace(lambda x: np.sin(np.cos(x * 3.25) + 7.5), normal(1237)))
    assert len(plan.compile().built) == 4
    assert plan.fuse("cos_1", "add_1").compile().built == ("add_1",)
    assert plan.compile().built == ()


def test_a_new_float_builds_nothing():
    x = normal(100)
    program = fused(lambda x, dt: x + (dt / 2) * x, x, 0.1)
    assert_same(program(x, 0.7), x + 0.35 * x)


def test_the_shown_source_builds_whatever_the_names():
    arrays = {
        name: normal(40, seed=seed) for seed, name in enumerate(["float", "M_PI_2", "*/ é\n#error", "`0`"])
    }

    def function(d):
        with fk.scope("1 <b>"):
            return sum(d.values())

    program = fused(function, arrays)
    assert_matches_numpy(program, function, arrays)
    (launch,) = program.launches
    assert build_program(launch.device, [launch.source]).kernel_names.endswith("_kernel")


def test_threads_can_share_a_program():
    inputs = [normal(5000, seed=seed) for seed in range(16)]
    program = fk.Plan(fk.trace(lambda x: (x + 1) * 2 - x, inputs[0])).compile()
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(program, inputs)), [(x + 1) * 2 - x for x in inputs])


@pytest.mark.parametrize(
    ("dtype", "fault"), [("float32", 1e-3), ("float32", np.nan), ("float64", 1e-9), ("int64", 1)]
)
def test_verify_finds_one_wrong_element(dtype, fault):
    x = (normal(1000) + (2**60 if dtype == "int64" else 0)).astype(dtype)
    x[0] = x[0] if dtype == "int64" else 1e30
    graph = fk.trace(lambda x: x + 1, x)
    wrong = x + 1
    assert verify(graph, lambda _: [wrong], [x]).ok
    wrong[123] += fault
    outcome = verify(graph, lambda _: [wrong], [x])
    assert not outcome.ok and outcome.max_abs_error > 0
    assert "[123]" in outcome.failures[0]


def test_verify_accepts_a_sum_that_is_better_than_numpys():
    x = np.full((200_000, 2), 0.1, np.float32)
    outcome = fused(lambda x: x.sum(0), x).verify()
    assert outcome.ok and outcome.max_rel_error > 1e-4


CANCELLING = {
    "variance": lambda x: ((x + 100) ** 2).mean(1) - (x + 100).mean(1) ** 2,
    "centred sum": lambda x: (x - x.mean(1, keepdims=True)).sum(1),
    "offset rows": lambda x: (x + 1000) - (x + 1000).mean(1, keepdims=True),
    "second difference": lambda x: np.diff(np.sin(1 + x / 100), 2),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CANCELLING)
def test_verify_allows_for_cancellation_and_no_more(name, dtype):
    x = normal(500, 300, dtype=dtype)
    program = fk.auto_plan(fk.trace(CANCELLING[name], x)).compile()
    assert program.verify().failures == ()
    wrong = program(x)
    wrong.flat[7] += 0.2 if dtype == "float32" else 1e-9
    assert "1 of " in verify(program.plan.graph, lambda _: [wrong], [x]).failures[0]


def test_verify_misses_no_term_of_a_long_sum():
    x = normal(1_000_000)
    x[-1] = 0.1
    assert not verify(fk.trace(np.sum, x), lambda _: [x[:-1].sum()], [x]).ok


def test_verify_takes_a_python_integer_of_any_size():
    assert fused(lambda x, n: (x + 1, n * n), normal(3), 2**40).verify().ok


def test_a_program_is_pickled_as_its_plan():
    a, b = normal(10), normal(10, seed=1)
    assert_matches_numpy(pickle.loads(pickle.dumps(fused(pair, a, b))), pair, a, b)


def test_to_device_takes_device_arrays_and_refuses_what_it_would_misread():
    x = normal(10)
    assert_same(fk.to_device(fk.to_device(x)[::2], fk.devices()[-1]).get(), x[::2], 0)
    for odd in (np.ma.masked_less(x, 0), [[1], [1, 2]], ["a"]):
        with pytest.raises(fk.ArgumentError):
            fk.to_device(odd)


def test_roofs_are_measured_once(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSION_EXPLORER_CACHE", str(tmp_path))
    roofs = fk.roofs()
    assert roofs.cache_bandwidth_bytes_per_s >= roofs.bandwidth_bytes_per_s > 0
    assert roofs.peak_flops_per_s["float32"] > 0 and roofs.near_cache_bandwidth_bytes_per_s > 0
    assert fk.roofs() == roofs


def test_devices_are_found_by_id_kind_and_name(monkeypatch):
    graph, last = fk.trace(np.exp, normal(3)), fk.devices()[-1]
    assert fk.Plan(graph, last.id).device == last
    assert fk.Plan(graph, "CPU").device.id == "cpu:0"
    assert fk.Plan(graph, last.name[2:].upper()).device.name == last.name
    for absent in ("gpu:9", "", dataclasses.replace(last, name="other")):
        with pytest.raises(fk.DeviceError, match="This machine has"):
            fk.Plan(graph, absent)
    monkeypatch.setenv("FUSION_EXPLORER_DEVICE", last.id)
    assert fk.Plan(graph).device == last
    monkeypatch.delenv("FUSION_EXPLORER_DEVICE")
    fk.Plan(graph, "cpu:1")  # Without it, the rest is skipped.
    monkeypatch.setenv("PYOPENCL_CTX", "portable:1")
    assert fk.Plan(graph).device.id == "cpu:1"


def test_a_changed_input_is_kept_beside_a_result_of_its_name():
    def function(result):
        doubled = result * 2
        result += 1
        return doubled

    found = fk.Plan(fk.trace(function, np.full(2, 3.0))).compile().evaluate()
    assert {name: value.tolist() for name, value in found.items()} == {
        "result": [6, 6],
        "result (input)": [4, 4],
    }


def test_a_bare_number_is_no_device():
    with pytest.raises(fk.DeviceError, match="needs its kind"):
        fk.to_device(np.ones(1), "1")


def test_a_device_array_over_unaligned_host_memory_is_safe_from_aligned_vectors():
    def function(x):
        x += 1
        return x * 2

    x = host_empty((4097,), np.dtype(np.float32))[1:]
    x[:] = start = normal(4096)
    queue = fk.to_device(x).queue
    buffer = cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=x)
    array = cl.array.Array(queue, x.shape, x.dtype, data=buffer)
    result = fk.Plan(fk.trace(function, start)).with_options(target="gpu").fuse("*").compile()(array)
    assert_same((result.get(), array.get()), ((start + 1) * 2, start + 1), 0)


def test_scalars_are_right_after_equal_ones_a_failure_and_a_measurement():
    x, zero = np.ones(4, np.float32), 0.0
    program = fk.auto_plan(fk.trace(lambda x, a, b: x * a * (1 / b), x, 2.0, 4.0)).compile()
    assert not np.signbit(program(x, zero, 1.0)).any()
    assert np.signbit(program(x, -zero, 1.0)).all()
    scalars = 3.0, 2.0
    assert program(x, *scalars).tolist() == [1.5] * 4
    program.measure(budget_s=0)
    assert program(x, *scalars).tolist() == [1.5] * 4
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            program(x, 3.0, zero)
    assert program(x, *scalars).tolist() == [1.5] * 4
