"""`fk.kernel` as plain Python, and the errors that it raises with and without tracing."""

import pickle

import numpy as np
import pyopencl as cl
import pytest
from mixed_kernels import SOURCE, k
from running import normal

import fusion_kernels as fk

N = 16


def test_it_writes_into_numpy_arrays():
    x, y = normal(N), np.ones(N, np.float32)
    assert k.axpy((N,), None, 2, x, y, N - 3) is None
    np.testing.assert_array_equal(y, np.where(np.arange(N) < N - 3, 1 + 2 * x, 1))


def test_it_sees_any_view_in_c_order():
    x, y = normal(4, 6), np.zeros((6, 8), np.float32)
    k.ramp((4, 6), (2, 3), x.T, y[:, ::-2], 4)
    np.testing.assert_array_equal(
        y[:, ::-2], x.T + np.arange(6, dtype="f4")[:, None] - np.arange(4, dtype="f4")
    )
    assert not y[:, ::2].any()


def test_it_takes_device_arrays_and_their_views():
    x, y = normal(N), fk.to_device(np.zeros(2 * N, np.float32))
    k.twice(N, None, fk.to_device(x), y)
    k.twice(N // 2, None, x, y[N::2])
    expected = np.zeros(2 * N, np.float32)
    expected[:N], expected[N::2] = 2 * x, 2 * x[: N // 2]
    np.testing.assert_array_equal(y.get(), expected)


def test_one_array_passed_twice_is_one_buffer():
    x = normal(4, 4)
    expected = x + 1
    k.swap(N, None, x, x.reshape(-1))
    np.testing.assert_array_equal(x, expected)


def test_offsets_local_memory_vectors_and_null_pointers():
    x, y = normal(N), np.zeros(N, np.float32)
    k.twice(4, None, x, y, global_offset=(3,))
    np.testing.assert_array_equal(y, np.where((np.arange(N) >= 3) & (np.arange(N) < 7), 2 * x, 0))
    k.mirror(N, 4, x, y, cl.LocalMemory(16))
    np.testing.assert_array_equal(y, x.reshape(-1, 4)[:, ::-1].ravel())
    for by in ((1, 2, 3, 4), cl.cltypes.make_float4(1, 2, 3, 4)):
        k.quads(N // 4, None, x, y, by)
        np.testing.assert_array_equal(y, (x.reshape(-1, 4)[:, ::-1] * np.float32([1, 2, 3, 4])).ravel())
    k.optional(N, None, None, y)
    assert (y == 7).all()


def test_structs():
    weigh = fk.kernel("""typedef struct { float by; int plus; } Rule;
        __kernel void weigh(__global float2 *v, Rule rule, __global Rule *kept) {
            v[0] = v[0] * rule.by + rule.plus;
            kept[0] = rule;
        }""")
    rule = np.array((2, 3), [("by", "f4"), ("plus", "i4")])
    v, kept = np.float32([1, 2]), np.zeros(1, rule.dtype)
    weigh(1, None, v, rule, kept)
    assert (v.tolist(), kept.tolist()) == ([5, 7], [(2, 3)])


def test_it_waits_for_launches_that_are_held():
    x = fk.to_device(np.ones(N, np.float32))
    with fk.fusing():
        x *= 3
        k.bump(N, None, x, 1)
        x *= 2
    assert (x.get() == 8).all()


def test_options_and_pickling():
    fill = fk.kernel(
        "__kernel void fill(__global int *y) { y[get_global_id(0)] = A + B; }", options="-D A=1 -DB=2"
    )
    y = np.zeros(3, np.int32)
    pickle.loads(pickle.dumps(fill))(3, None, y)
    assert y.tolist() == [3, 3, 3]
    assert repr(fill) == "<kernel fill(y)>"


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("__kernel void f(__global int *y) {\n  y[0] = missing;\n}",), fk.DeviceError, r"(?s):2:.*missing"),
        (("__kernel void f(__global int *y {}",), fk.DeviceError, r":1:"),
        ((SOURCE,), fk.ArgumentError, "several kernels.*twice, bump"),
        ((SOURCE, "thrice"), fk.ArgumentError, "no kernel 'thrice'.*twice, bump"),
        (("int f(int x) { return x; }",), fk.ArgumentError, "defines no kernel"),
        ((b"bytes",), fk.ArgumentError, "text of an OpenCL program"),
        ((SOURCE, "twice", [3]), fk.ArgumentError, "options takes"),
    ],
)
def test_a_bad_source_is_refused_at_once(arguments, error, message):
    with pytest.raises(error, match=message):
        fk.kernel(*arguments)


MISTAKES = {
    "takes 2 arguments, but got 1": lambda x, y: k.twice(N, None, x),
    "`x` of kernel twice points to float32, but the array holds float64": lambda x, y: k.twice(
        N, None, x.astype(float), y
    ),
    "`x` of kernel twice is a pointer, but got a value of type float": lambda x, y: k.twice(N, None, 1.0, y),
    "is a pointer, but got a value of type list": lambda x, y: k.twice(N, None, [1.0] * N, y),
    "`n` of kernel axpy has type int32, but got a value of type float": lambda x, y: k.axpy(
        N, None, 1, x, y, 2.0
    ),
    "has type float32, but got a value of type str": lambda x, y: k.bump(N, None, x, "1"),
    "int32, which cannot hold 2147483648": lambda x, y: k.axpy(N, None, 1, x, y, np.int64(2**31)),
    "uint8, which cannot hold -1": lambda x, y: k.label(N, None, np.zeros(N, np.int32), 0, -1),
    "float32, which cannot hold 1e\\+300": lambda x, y: k.bump(N, None, x, 1e300),
    r"local_size \(5,\) does not divide global_size \(16,\)": lambda x, y: k.twice(N, 5, x, y),
    "different numbers of dimensions": lambda x, y: k.twice((4, 4), (4,), x, y),
    "global_size must be one, two or three integers": lambda x, y: k.twice((1, 1, 1, 1), None, x, y),
    "local_size must be .* at least 1": lambda x, y: k.twice(N, 0, x, y),
    "(?s)bytes 64 to 67 of argument `[xy]` of kernel twice, which has 64 bytes.*:3: ": lambda x, y: k.twice(
        N + 1, None, x, y
    ),
    "reads bytes 0 to 3 of argument `x` of kernel twice, which has 0 bytes": lambda x, y: k.twice(
        N, None, x[:0], y
    ),
    "`x` and `y` of kernel twice overlap": lambda x, y: k.twice(N - 1, None, x[1:], x[:-1]),
    "`x` and `y` of kernel swap overlap": lambda x, y: k.swap(N, None, x[::-1], x),
    "may be written, but is read-only": lambda x, y: k.twice(N, None, x, np.broadcast_to(y[0], (N,))),
    "may be written, but is a scalar": lambda x, y: k.bump(1, None, x.sum(), 1),
    "points to local memory, but got a value of type int": lambda x, y: k.mirror(N, 4, x, y, 16),
    "is a vector, but got": lambda x, y: k.quads(4, None, x, y, (1, 2, 3)),
}


@pytest.mark.parametrize("run", [lambda f, *args: f(*args), fk.trace], ids=["plain", "traced"])
@pytest.mark.parametrize("message", MISTAKES)
def test_a_bad_call_is_refused_with_its_line(message, run):
    x, y = normal(N), normal(N, seed=1)
    with pytest.raises(fk.Error, match=message) as caught:
        run(MISTAKES[message], x, y)
    assert f"at {__file__}:" in str(caught.value)
    np.testing.assert_array_equal([x, y], [normal(N), normal(N, seed=1)])


def test_what_the_device_cannot_run_is_an_error():
    x = normal(N)
    with pytest.raises(fk.DeviceError, match="bytes of local memory"):
        k.mirror(N, 4, x, x.copy(), cl.LocalMemory(1 << 30))
    with pytest.raises(fk.DeviceError, match="could not run kernel bump"):
        k.bump(1 << 16, 1 << 16, np.zeros(1 << 16, np.float32), 1)


def test_images_are_left_to_capture():
    paint = fk.kernel("__kernel void paint(write_only image2d_t to) { write_imagef(to, (int2)(0), 1.0f); }")
    with pytest.raises(fk.ArgumentError, match=r"(?s)image2d_t.*fk\.capture"):
        paint(1, None, normal(2, 2))
