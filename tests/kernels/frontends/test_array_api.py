"""Code that is written for the array API standard traces as it runs on NumPy's arrays."""

import numpy as np
import pytest

from fusion_kernels.frontends.tracing import trace

X = np.linspace(0.1, 0.9, 12, dtype=np.float32).reshape(3, 4)

USES = [
    lambda xp, x: (xp.concat([x, x], axis=1), xp.permute_dims(x, (1, 0)), xp.matrix_transpose(x)),
    lambda xp, x: (xp.pow(x, 3), xp.acos(x), xp.atan2(x, 1 - x), xp.asinh(x), xp.bitwise_invert(x > 0.5)),
    lambda xp, x: (xp.astype(x, xp.float64), xp.asarray(x, dtype=xp.int8, device=x.device, copy=True)),
    lambda xp, x: (xp.zeros_like(x, device=x.device), xp.full((2,), x[0, 0], device=x.device)),
    lambda xp, x: (xp.linalg.matrix_norm(x), xp.linalg.matrix_norm(x[None], ord=1, keepdims=True)),
    lambda xp, x: (xp.linalg.vector_norm(x, axis=0), xp.vecdot(x, x), xp.std(x, correction=1)),
    lambda xp, x: x.to_device(x.device) + xp.finfo(x.dtype).eps * xp.isdtype(x.dtype, "real floating"),
    lambda xp, x: xp.arange(4, device=x.device)[xp.argmax(x, axis=1)],
]


@pytest.mark.parametrize("use", USES)
def test_use(use, agrees):
    agrees(lambda x: use(x.__array_namespace__(), x), X)


def test_a_new_array_takes_traced_data(agrees):
    def f(x):
        xp = x[x > 0].__array_namespace__(api_version="2022.12")
        out = xp.zeros(x.shape, dtype=x.dtype, device=x.device)
        out[1:] = x[:-1]
        return out

    agrees(f, X)


def test_scalars_have_a_namespace_if_numpys_do(agrees):
    def f(x, python, numpy):
        return x + hasattr(python, "__array_namespace__") + 2 * hasattr(numpy, "__array_namespace__")

    assert not agrees(f, X, 0.5, np.float32(2)).signature.guards


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.__array_namespace__(api_version="1999.12"),
        lambda x: x.to_device("gpu"),
        lambda x: np.zeros_like(x, device="gpu"),
    ],
)
def test_what_numpy_rejects(function):
    with pytest.raises(ValueError, match=r"1999\.12|gpu"):
        trace(function, X)
