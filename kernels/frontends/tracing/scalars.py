"""The stand-in for a scalar argument, and for what is computed from such arguments alone."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...graph import host
from ...graph.node import DType
from . import values
from .recorder import DTYPES, Value, active, current, escaped
from .stand_in import StandIn, call, concrete


def is_scalar(item: Any) -> bool:
    """Whether this is a Python or NumPy scalar of a supported type, and no stand-in."""
    kind = type(item)
    return kind in (bool, int, float, complex) or (issubclass(kind, np.generic) and item.dtype in DTYPES)


def on_host(function: str, operands: Sequence[Any], dtype: DType | None = None) -> Any:
    """Apply a function of `graph.host` to host scalars and real ones."""
    examples = [each.example if isinstance(each, HostScalar) else each for each in operands]
    with np.errstate(all="ignore"):
        if not is_scalar(host.apply(function, dtype, examples)):
            return host.apply(function, dtype, concrete(list(operands)))
    inputs = [each.read() if isinstance(each, HostScalar) else values.literal(each) for each in operands]
    result = values.host_scalar(function, inputs, dtype)
    if function == "operator.pow" and _type_depends_on_values(*examples):
        current().pin(result, only_type=True)
    return HostScalar(result)


def _type_depends_on_values(base: Any, exponent: Any) -> bool:
    """Among Python's powers, 2 ** -1 is no int and (-1.0) ** 0.5 no float."""
    if isinstance(base, np.generic) or isinstance(exponent, np.generic):
        return False
    return not (type(base) is float and isinstance(exponent, int))


def _binary(name: str, ufunc: np.ufunc, *, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: HostScalar, other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        if isinstance(other, HostScalar) or is_scalar(other):
            return on_host(f"operator.{name}", operands)
        is_sequence = isinstance(other, list | tuple)
        if isinstance(other, StandIn | np.ndarray) or (is_sequence and not self.is_python):
            return call(ufunc, *operands)
        return getattr(operator, name)(*(self.concrete() if each is self else each for each in operands))

    return method


def _both(name: str, ufunc: np.ufunc) -> tuple[Any, Any, Any]:
    """An operator, its reflection, and its in-place form, which for a scalar makes a new one."""
    return _binary(name, ufunc), _binary(name, ufunc, reflected=True), _binary(name, ufunc)


def _unary(function: str) -> Any:
    return lambda self, *rest: on_host(function, (self, *rest))


def _pinned(function: Callable[..., Any]) -> Any:
    return lambda self, *rest: function(self.concrete(), *rest)


class HostScalar(StandIn):
    """Arithmetic makes `scalar` nodes. Whatever needs the value itself gets it, and leaves a guard."""

    __slots__ = ("_recorder", "_value")

    def __init__(self, value: Value) -> None:
        self._value = value
        self._recorder = current()

    @property
    def example(self) -> Any:
        return self._value.example

    @property
    def is_python(self) -> bool:
        return not isinstance(self.example, np.generic)

    @property
    def is_knowable(self) -> bool:
        return not self._value.from_arrays

    def read(self) -> Value:
        if self._recorder is not active():
            raise escaped()
        return self._value

    def concrete(self) -> Any:
        return self._recorder.pin(self.read())

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance(dt, float)` answer as it would without tracing."""
        return type(self.example)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__array_namespace__":
            raise AttributeError(name)
        found = getattr(self.example, name)
        if name in ("dtype", "shape", "ndim", "size", "itemsize", "nbytes", "device", "__array_namespace__"):
            return found
        if name == "astype":
            return lambda dtype: on_host("convert", [self], np.dtype(dtype))
        if name in ("real", "imag") and self._value.dtype.kind == "c":
            return on_host(f"numpy.{name}", [self])
        return self if name in ("real", "T") else getattr(self.concrete(), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.concrete(), dtype)

    def __bool__(self) -> bool:
        """Pins only the truth, so that `if dt:` holds for every other non-zero `dt`."""
        truth = self if self._value.dtype.kind == "b" else on_host("operator.truth", [self])
        return bool(truth.concrete())

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __copy__(self) -> HostScalar:
        return self

    def __deepcopy__(self, memo: Any) -> HostScalar:
        return self

    def __repr__(self) -> str:
        if not self.is_knowable:
            return f"<traced {type(self.example).__name__}>"
        return repr(self.concrete() if self._recorder is active() else self.example)

    __add__, __radd__, __iadd__ = _both("add", np.add)
    __sub__, __rsub__, __isub__ = _both("sub", np.subtract)
    __mul__, __rmul__, __imul__ = _both("mul", np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _both("truediv", np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _both("floordiv", np.floor_divide)
    __mod__, __rmod__, __imod__ = _both("mod", np.remainder)
    __pow__, __rpow__, __ipow__ = _both("pow", np.power)
    __lshift__, __rlshift__, __ilshift__ = _both("lshift", np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _both("rshift", np.right_shift)
    __and__, __rand__, __iand__ = _both("and_", np.bitwise_and)
    __or__, __ror__, __ior__ = _both("or_", np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _both("xor", np.bitwise_xor)
    __lt__ = _binary("lt", np.less)
    __le__ = _binary("le", np.less_equal)
    __gt__ = _binary("gt", np.greater)
    __ge__ = _binary("ge", np.greater_equal)
    __eq__ = _binary("eq", np.equal)
    __ne__ = _binary("ne", np.not_equal)
    __neg__ = _unary("operator.neg")
    __pos__ = _unary("operator.pos")
    __abs__ = _unary("operator.abs")
    __invert__ = _unary("operator.invert")
    __round__ = _unary("builtins.round")
    __index__ = _pinned(operator.index)
    __int__ = _pinned(int)
    __float__ = _pinned(float)
    __complex__ = _pinned(complex)
    __floor__ = _pinned(math.floor)
    __ceil__ = _pinned(math.ceil)
    __trunc__ = _pinned(math.trunc)
    __hash__ = _pinned(hash)
    __str__ = _pinned(str)
    __format__ = _pinned(format)
