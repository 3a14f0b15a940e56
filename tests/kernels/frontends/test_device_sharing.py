"""Device arrays that share memory behind different handles."""

import numpy as np
import pyopencl as cl
import pytest
from pyopencl.array import Array

import fusion_kernels as fk

N = 1024
PARENTS = []
"""Intel's CPU driver answers no question about a buffer that only its sub-buffers hold."""


def bump(a, b):
    a += b[::-1]


def over(like, buffer):
    return Array(like.queue, (N,), np.float32, data=buffer)


def over_host(like, host):
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
    return over(like, cl.Buffer(like.context, flags, hostbuf=host))


def sub_buffer(whole, start):
    PARENTS.append(whole)
    return over(whole, whole.base_data.get_sub_region(4 * start, 4 * N))


SHARED = {
    "two handles": lambda d, h: (d[:N], over(d, cl.Buffer.from_int_ptr(d.base_data.int_ptr))),
    "a sub-buffer and its parent": lambda d, h: (d[N:], sub_buffer(d, N)),
    "two sub-buffers": lambda d, h: (sub_buffer(d, 0), sub_buffer(d, N // 2)),
    "two buffers over the host": lambda d, h: (over_host(d, h), over_host(d, h[1:])),
    "a buffer and its host array": lambda d, h: (over_host(d, h), h[:N]),
}
SEPARATE = {
    "slices": lambda d, h: (d[:N], d[N:]),
    "sub-buffers": lambda d, h: (sub_buffer(d, 0), sub_buffer(d, N)),
    "a sub-buffer and the rest": lambda d, h: (d[:N], sub_buffer(d, N)),
    "buffers over the host": lambda d, h: (over_host(d, h), over_host(d, h[N:])),
}


def arrays(make):
    host = np.arange(2 * N, dtype=np.float32)
    return make(fk.to_device(host), host)


@pytest.fixture(scope="module")
def signature():
    return fk.trace(bump, np.ones(N, np.float32), np.ones(N, np.float32)).signature


@pytest.mark.parametrize("case", SHARED)
def test_sharing_is_noticed(signature, case):
    with pytest.raises(fk.ArgumentError, match="share memory"):
        signature.bind(arrays(SHARED[case]), {})


@pytest.mark.parametrize("case", SEPARATE)
def test_disjoint_parts_are_accepted(signature, case):
    a, b = arrays(SEPARATE[case])
    first, second = signature.bind((a, b), {})
    assert first is a
    assert second is b


def test_overlapping_sub_buffers_give_numpys_result():
    expected = np.arange(2 * N, dtype=np.float32)
    whole = fk.to_device(expected)
    bump(expected[:N], expected[N // 2 : N // 2 + N])
    fk.jit(bump)(sub_buffer(whole, 0), sub_buffer(whole, N // 2))
    np.testing.assert_array_equal(whole.get(), expected)
