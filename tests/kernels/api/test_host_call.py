import pickle
import subprocess
import sys
import time

import numpy as np
import pytest
import scipy.linalg
from running import assert_same, normal, thorough

import fusion_kernels as fk

X = normal(6, 8)


def ranked(x):
    return np.exp(fk.host_call(np.sort, np.tanh(x) * 2, axis=0)) + x


def compiled(function, *args):
    return fk.auto_plan(fk.trace(function, *args)).compile()


def test_outside_a_trace_it_is_a_call():
    assert fk.host_call(dict, function=X)["function"] is X
    with pytest.raises(fk.ArgumentError, match="takes a function"):
        fk.host_call(X, np.sort)


def test_it_never_fuses_and_the_automatic_plan_fuses_on_each_side(tmp_path):
    graph = fk.trace(ranked, X)
    (refusal,) = fk.Plan(graph).check("*")
    assert (refusal.rule, refusal.nodes) == ("host", ("host_sort_1",)) and refusal.fix and refusal.nearest
    assert fk.Plan(graph).check("host_sort_1") == ()
    with pytest.raises(fk.FusionError, match="cannot recompute"):
        fk.Plan(graph).recompute("multiply_1")

    plan = fk.auto_plan(graph)
    assert [len(group.nodes) for group in plan.groups] == [2, 1, 2]
    plan.save(tmp_path / "plan.json")
    program = fk.Plan.load(tmp_path / "plan.json", graph).compile()
    assert len(program.launches) == 2 and program.verify().ok
    assert_same(program(-X), ranked(-X))
    assert_same(fk.jit(ranked)(fk.to_device(X)).get(), ranked(X))


def test_views_scalars_constants_and_several_results():
    shift = np.eye(6, dtype=np.float32) * 9

    def parts(pair, *, scale, k):
        assert type(scale) is float and type(k) is int
        return {"solved": scipy.linalg.solve(pair[0] + pair[1], pair[2]) * scale, "k": k, "unused": pair[0]}

    def function(x, scale, k):
        found = fk.host_call(parts, [x.T[1:7], shift, np.ones(6, np.float32)], scale=scale / 2, k=k)
        x[0] = fk.host_call(np.sort, x[1, ::-1])
        return found["solved"], x.ravel()[found["k"]], fk.host_call(np.argsort, x[:0])

    program, ours, theirs = compiled(function, X, 1.0, 3), -X, -X
    assert_same((program(ours, 5.0, 20), ours), (function(theirs, 5.0, 20), theirs))
    assert program.verify().ok


def test_complex_arrays_pass_both_ways():
    def function(z):
        return fk.host_call(np.fft.ifft, fk.host_call(np.fft.fft, z) * 2j)

    z = X[0] + 1j * X[1]
    np.testing.assert_allclose(compiled(function, z)(-z), -2j * z, atol=1e-5)


def test_tracing_gives_it_the_values_of_the_example():
    double = fk.kernel("__kernel void twice(__global float *a) { a[get_global_id(0)] *= 2; }")
    seen = []

    def function(x, n):
        y, t = fk.repeat(lambda state: (state[0] + state[1] * x, state[1] + 1.0), (x, 0.0), n)
        double((y.size,), None, y)
        y = fk.host_call(lambda y, t: seen.append((y, t)) or -y, y, t)
        double((y.size,), None, y)
        return y

    program = compiled(function, X, 3)
    assert_same(seen, [(8 * X, 3.0)])
    assert_same(program(X, 2), -8 * X)
    assert program.verify().ok


def test_a_closure_keeps_what_it_saw_at_its_call():
    def function(x):
        ramp = np.arange(8, dtype=np.float32)
        for k in (2, 3):
            x = fk.host_call(lambda a: a * k + ramp, x)  # noqa: B023
            ramp += 1
        return x

    assert_same(compiled(function, X)(X), function(X))


def stepped(x, n):
    def step(state):
        old, now, t = state
        return now, fk.host_call(np.roll, now, t, axis=1) + old / 2, t + 1

    side = fk.host_call(np.sort, np.sin(x))
    return fk.repeat(step, (x, np.cos(x), 0), n)[1] + side


@pytest.mark.parametrize("elsewhere", ["*host_*", *thorough(None, "*add_*")])
def test_in_a_loop_on_several_queues_and_devices(elsewhere):
    plan = fk.Plan(fk.trace(stepped, X, 2), "cpu:0").with_options(queues=3)
    program = (plan.place(elsewhere, "cpu:1") if elsewhere else plan).compile()
    for n in (0, 1, 5):
        assert_same(program(X, n), stepped(X, n))
    assert program.verify().ok
    counts = {call.node: call.count for call in program.measure(X, 4, budget_s=0).host_calls}
    assert sorted(counts.values()) == [1, 4]


def test_a_failure_reaches_the_caller_and_the_program_goes_on():
    def positive(x):
        if np.isnan(x).any():
            raise KeyError("not a number")
        return x[x > 0]

    def function(x, i):
        return fk.host_call(positive, x[i] * 2) + 1

    x, i = np.float32([1, -1, 2, np.nan]), np.arange(3)
    program = fk.Plan(fk.trace(function, x, i)).with_options(queues=2).compile()
    with pytest.raises(KeyError, match="host_positive_1"):
        program(x, i + 1)
    with pytest.raises(fk.HostCallError, match=r"returned result: float32\[3\], but .* float32\[2\]"):
        program(x, i * 0)
    with pytest.raises(fk.OutOfRangeError):  # The function would have raised for the clamped index.
        program(x, i + 2)
    assert_same(program(x * 3, i), function(x * 3, i))


def test_its_time_is_measured_and_not_predicted():
    def slow(x):
        time.sleep(0.005)
        return x

    plan = fk.auto_plan(fk.trace(lambda x: fk.host_call(slow, x + 1) * 2, X))
    timing = plan.compile().measure(budget_s=0)
    assert timing.host_s >= 0.005 and len(timing.launches) == 2 and "in host calls" in repr(timing)
    before, call, _ = timing.timeline
    assert call.name == "host_slow_1" and before.end_s <= call.start_s <= call.end_s - 0.004

    prediction = plan.predict()
    assert prediction.unpredicted == ("host_slow_1",) and "not predicted" in repr(prediction)
    assert [span.name for span in prediction.timeline] == ["add_1", "multiply_1"]


@pytest.mark.thorough
def test_the_advisor_and_automatic_placement_leave_it_alone():
    plan = fk.Plan(fk.trace(ranked, X))
    assert plan.suggest()
    assert_same(fk.auto_plan(plan, devices=["cpu:0", "cpu:1"]).compile()(X), ranked(X))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (np.sort, "fk.host_call"),
        (lambda x: fk.host_call(lambda a: a + x, x), "not among its arguments"),
        (lambda x: fk.host_call(str, x), "is a str"),
        (fk.grad(lambda x: ranked(x).sum()), "numpy.sort, which has no derivative"),
    ],
)
def test_tracing_refuses(function, message):
    with pytest.raises(fk.TraceError, match=message):
        fk.trace(function, X[:, :6])


def test_compiled_code_that_rejects_a_traced_array_points_to_it():
    with pytest.raises((TypeError, fk.TraceError), match=r"fk\.host_call"):
        fk.trace(scipy.linalg.expm, X[:, :6])


def test_it_cannot_change_its_arguments():
    x = X.copy()
    with pytest.raises(ValueError, match="read-only"):
        fk.trace(lambda x: fk.host_call(lambda a: a.sort() or a, x), x)
    assert np.array_equal(x, X)


def test_a_gradient_passes_by_its_indices():
    gradient = fk.grad(lambda x: (x[fk.host_call(np.argsort, x)] * np.arange(8, dtype=np.float32)).sum())
    assert_same(gradient(X[0]), np.argsort(np.argsort(X[0])).astype(np.float32))


def test_an_export_is_refused(tmp_path):
    with pytest.raises(fk.PlanError, match="host_sort_1 would run Python"):
        fk.export(fk.Plan(fk.trace(ranked, X)), tmp_path / "out.py")
    assert not list(tmp_path.iterdir())


def test_a_pickle_names_its_function():
    assert_same(fk.Plan(pickle.loads(pickle.dumps(fk.trace(ranked, X)))).compile()(X), ranked(X))
    nameless = pickle.loads(fk.trace(lambda x: fk.host_call(lambda a: a, x), X).pickled())
    with pytest.raises(fk.HostCallError, match=r"has no name .* module of its own"):
        fk.Plan(nameless).compile()


@pytest.mark.thorough
def test_a_scripts_function_works_there_and_is_refused_elsewhere():
    script = """if True:
        import sys, numpy as np, fusion_kernels as fk
        def main(a): return -a
        graph = fk.trace(lambda x: fk.host_call(main, x), np.ones(2))
        assert fk.Plan(graph).compile()(np.ones(2))[0] == -1
        sys.stdout.buffer.write(graph.pickled())"""
    graph = pickle.loads(
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    )
    with pytest.raises(fk.HostCallError, match="main is defined in a script or a notebook"):
        fk.Plan(graph).compile()
