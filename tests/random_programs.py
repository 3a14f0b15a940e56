"""Seeded random NumPy programs, for checking tracing and kernels against NumPy itself.

A program is written line by line and run as it grows; a line that NumPy rejects, or whose result is large or
not finite, is dropped. Comparisons, roundings and casts to integers see only exact values, and float16 is
only stored, so a correct implementation agrees with NumPy to `rtol=1e-4, atol=1e-4`, and exactly on integers.
"""

import linecache
import math
import random
import warnings

import numpy as np

EXTENTS = (1, 2, 3, 3, 4, 5, 8, 16, 16, 17, 37, 64, 128)
FLOATS = ("float32", "float32", "float32", "float64")
INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "int32", "uint32", "int64", "uint64")
MAX_SIZE = 12_000
MAX_MAGNITUDE = 40

SMOOTH = (
    "{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} * 0.5 + {b}", "{a} / (abs({b}) + 1.5)", "-{a}", "abs({a})",
    "{a} ** 2", "np.maximum({a}, {b})", "np.minimum({a}, 1)", "np.clip({a}, -1, 2)", "np.hypot({a}, {b})",
    "np.exp({a} * 0.25)", "np.tanh({a})", "np.sin({a})", "np.cos({a})", "np.arctan({a})",
    "np.log1p(abs({a}))", "np.log({a} * {a} + 1.0)", "np.sqrt(abs({a}) + 1.0)", "(abs({a}) + 1.0) ** 0.75",
    "np.logaddexp({a}, {b})", "{a} * scale", "{a} + (1 - scale * scale)",
)  # fmt: skip
STEPWISE = (
    "{a} < {b}", "{a} >= 1", "{a} == {b}", "{a} != 0", "np.logical_xor({a}, {b})", "np.logical_not({a})",
    "np.floor({a})", "np.rint({a})", "np.sign({a})", "{a} // 2", "{a} % 3", "{a}.astype(np.int32)",
    "{a}.astype(bool)", "np.isfinite({a})",
)  # fmt: skip
INTEGRAL = (
    "{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} // {b}", "{a} % {b}", "{a} & {b}", "{a} | {b}", "{a} ^ {b}",
    "~{a}", "{a} << 2", "{a} >> 1", "{a} + count", "np.maximum({a}, {b})", "{a}.astype(np.uint8)",
)  # fmt: skip


def random_program(seed):
    """A function and its arguments, which it may change. `function.source` is its text."""
    return _Writer(seed).finish()


def random_network(seed):
    """The same, with matrix products, scans and sums by index. Its argument `w` holds all the weights."""
    return _NetworkWriter(seed).finish()


def copies(args):
    """Arguments for another run, with the same strides."""
    return tuple(_copy(arg) if isinstance(arg, np.ndarray) else arg for arg in args)


def _copy(array):
    if array.base is None or array.size == 0:
        return array.copy(order="K")
    offset = array.ctypes.data - array.base.ctypes.data
    return np.ndarray(array.shape, array.dtype, array.base.copy(), offset, array.strides)


class _Writer:
    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        self.data = np.random.default_rng(seed)
        self.extents = self._extents()
        arrays = {f"x{place}": self._argument(place) for place in range(self.random.randint(2, 4))}
        self.arguments = {**arrays, "scale": self.random.choice([0.5, -1.25, 0.3]), "count": 3}
        self.constants = {"np": np, "TABLE": self._values((11,), "float32")}
        self.state = {
            **self.constants,
            **dict(zip(self.arguments, copies(self.arguments.values()), strict=True)),
        }
        self.names = list(arrays)
        self.rounded = set()
        self.lines = []

    def moves(self):
        return (
            *[self.smooth] * 5, *[self.view, self.reduce, self.assign, self.move] * 2,
            self.stepwise, self.integral, self.choose, self.gather, self.normalise, self.create,
            self.assign_masked,
        )  # fmt: skip

    def finish(self):
        moves, length = self.moves(), self.random.randint(4, 14)
        for _ in range(200):
            if len(self.lines) >= length:
                break
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("error")
                try:
                    self.random.choice(moves)()
                except (ValueError, TypeError, IndexError, OverflowError, Warning):
                    continue
        text = " ".join(line.partition("=")[2] for line in self.lines).translate(
            {ord(c): " " for c in "()[],.-~"}
        )
        unused = [name for name in self.names if name not in text.split() and name not in self.arguments]
        results = dict.fromkeys([*unused[-4:], self.names[-1], self.random.choice(self.names)])
        body = [*self.lines, f"return {', '.join(results)},"]
        source = f"def program({', '.join(self.arguments)}):\n" + "".join(f"    {line}\n" for line in body)
        file = f"<random program {self.seed}>"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        namespace = {**self.constants, "__name__": __name__}
        exec(compile(source, file, "exec"), namespace)
        namespace["program"].source = source
        return namespace["program"], tuple(self.arguments.values())

    # Arguments

    def _extents(self):
        while True:
            extents = [self.random.choice(EXTENTS) for _ in range(self.random.choice([1, 2, 2, 2, 3, 3]))]
            if self.random.random() < 0.04:
                extents[self.random.randrange(len(extents))] = 0
            if math.prod(extents) <= MAX_SIZE:
                return extents

    def _values(self, shape, dtype):
        """Floats are multiples of 1/8, so that every dtype holds them exactly."""
        kind = np.dtype(dtype).kind
        if kind == "f":
            return np.array(self.data.integers(-16, 17, shape) / 8, dtype)
        return np.array(self.data.integers(-7 if kind == "i" else 0, 2 if kind == "b" else 8, shape), dtype)

    def _argument(self, place):
        shape, dtype = self.extents, self.random.choice(FLOATS)
        if place:
            dtype = self.random.choice([*FLOATS * 3, *INTEGERS, "bool", "float16"])
            if self.random.random() < 0.4:
                shape = [
                    1 if self.random.random() < 0.3 else n
                    for n in shape[self.random.randint(0, len(shape)) :]
                ]
        layout = self.random.random()
        if shape and layout < 0.1:
            return self._values(shape[::-1], dtype).T
        if shape and layout < 0.2:
            return self._values([*shape[:-1], 2 * shape[-1]], dtype)[..., ::2]
        return self._values(shape, dtype)

    # Writing and running lines

    def pick(self, kinds="biuf", *, exact=False, rank=0):
        fitting = [
            name
            for name in self.names
            if self.state[name].dtype.kind in kinds
            and self.state[name].ndim >= rank
            and not (exact and name in self.rounded)
        ]
        return self.random.choice(fitting[-3:] if self.random.random() < 0.6 else fitting)

    def operand(self, name):
        return f"{name}.astype(np.float32)" if self.state[name].dtype == np.float16 else name

    def axis(self, name):
        return self.random.randrange(self.state[name].ndim)

    def index(self, name):
        parts = []
        for extent in self.state[name].shape[: self.random.randint(1, 3)]:
            options = [":", ":", "1:", ":-1", "1:-1", "::2", "1::3", "::-1", "-2::-2", f":{extent // 2}"]
            parts.append(self.random.choice([*options, "0", "-1", str(extent // 2)]))
        if self.random.random() < 0.15:
            parts.insert(self.random.randint(0, len(parts)), "None")
        if self.random.random() < 0.2:
            parts.insert(0, "...")
        return ", ".join(parts)

    def _check(self, value):
        if value.size > MAX_SIZE or (value.dtype.kind == "f" and not np.all(abs(value) <= MAX_MAGNITUDE)):
            raise ValueError

    def define(self, expression, *read, rounds=False):
        """`rounds` says that a float result is computed, where otherwise it is only moved."""
        value = eval(expression, self.state)
        self._check(value)
        if rounds and value.dtype == np.float16:
            raise TypeError
        name = f"v{len(self.lines)}"
        self.state[name] = value
        self.names.append(name)
        if value.dtype.kind == "f" and (rounds or self.rounded.intersection(read)):
            self.rounded.add(name)
        self.lines.append(f"{name} = {expression}")

    def mutate(self, target, statement):
        array = self.state[target]
        if not isinstance(array, np.ndarray) or not array.flags.writeable or array.dtype == np.float16:
            raise TypeError
        before = array.copy()
        try:
            exec(statement, self.state)
            self._check(array)
        except BaseException:
            array[...] = before
            raise
        if array.dtype.kind == "f":
            self.rounded.update(name for name in self.names if np.may_share_memory(self.state[name], array))
        self.lines.append(statement)

    def formula(self, templates, a, b, *, rounds):
        template = self.random.choice(templates)
        self.define(template.format(a=self.operand(a), b=self.operand(b)), a, b, rounds=rounds)

    # The kinds of line

    def smooth(self):
        a, b = self.pick("f"), self.pick()
        if self.state[b].dtype.kind != "f":
            self._check(self.state[b].astype(float))
        self.formula(SMOOTH, a, b, rounds=True)

    def stepwise(self):
        self.formula(STEPWISE, self.pick(exact=True), self.pick(exact=True), rounds=False)

    def integral(self):
        self.formula(INTEGRAL, self.pick("biu"), self.pick("biu"), rounds=True)

    def choose(self):
        mask, a, b = self.pick(exact=True), self.pick(), self.pick()
        self.define(f"np.where({mask} > 0, {a}, {self.random.choice([b, b, '0', '1.5'])})", a, b)

    def view(self):
        a = self.pick(rank=1)
        shape = self.state[a].shape
        dtype = "float32" if a in self.rounded else self.random.choice(["float16", "float64"])
        options = [
            *[f"{a}[{self.index(a)}]"] * 4,
            f"{a}.T",
            f"{a}.swapaxes(0, {self.axis(a)})",
            f"{a}.copy().reshape({shape[::-1]})",
            f"{a}.copy().reshape(-1)",
            f"{a}[..., None]",
            f"np.flip({a}, {self.axis(a)})",
            f"np.broadcast_to({a}, {(2, *shape)})",
            f"{a}.astype(np.{dtype})",
        ]
        if a in self.arguments:
            options += [f"{a}.reshape(-1)", f"{a}.ravel()", f"{a}.T.reshape({shape})"]
        self.define(self.random.choice(options), a)

    def move(self):
        a, b = self.pick(rank=1), self.pick(rank=1)
        axis, mode = self.axis(a), self.random.choice(["constant", "edge", "wrap", "reflect", "symmetric"])
        widths = [(self.random.randint(0, 2), self.random.randint(0, 3)) for _ in self.state[a].shape]
        options = [
            f"np.concatenate([{a}, {b}], axis={axis})",
            f"np.concatenate([{a}[1:], {a}[:1], {a}])",
            f"np.stack([{a}, {b}], axis={self.random.choice([0, -1])})",
            f"np.pad({a}, {widths}, mode={mode!r})",
            f"np.pad({a}, 1, constant_values=1)",
            f"np.roll({a}, {self.random.randint(-5, 20)}, axis={self.random.choice([axis, None])})",
            f"np.diff({self.operand(a)}, axis={axis})",
        ]
        expression = self.random.choice(options)
        self.define(expression, a, b, rounds="diff" in expression)

    def gather(self):
        a, b = self.pick(rank=1), self.pick(exact=True)
        axis = self.axis(a)
        extent = self.state[a].shape[axis]
        if extent == 0:
            raise IndexError
        traced = f"({b}.astype(np.int32) % {extent})"
        fixed = [self.random.randrange(-extent, extent) for _ in range(self.random.randint(1, 5))]
        options = [
            f"{a}[{':, ' * axis}{fixed}]",
            f"np.take({a}, {traced}, axis={axis})",
            f"{a}[{':, ' * axis}{traced} - {extent}].copy()",
            f"TABLE[{b}.astype(np.int64) % 11]",
        ]
        self.define(self.random.choice(options), a)

    def reduce(self):
        op = self.random.choice(
            [
                "sum",
                "sum",
                "mean",
                "max",
                "min",
                "var",
                "std",
                "linalg.norm",
                "prod",
                "any",
                "all",
                "argmax",
                "argmin",
            ]
        )
        a = self.pick(exact=op in ("any", "all", "argmax", "argmin"), rank=1)
        axis = self.random.choice([None, -1, -1, 0, self.axis(a), (0, -1)])
        operand = self.operand(a)
        if op in ("var", "std", "mean", "linalg.norm"):
            self._check(self.state[a].astype(float))
        if op == "prod" and self.state[a].dtype.kind == "f":
            operand = f"1 + {operand} / 512"
            if self.state[a].size > 256:
                raise ValueError
        self.define(f"np.{op}({operand}, axis={axis}, keepdims={self.random.random() < 0.5})", a, rounds=True)

    def normalise(self):
        name = self.pick("f", rank=1)
        a, over = (
            self.operand(name),
            f"axis={self.random.choice([-1, -1, self.axis(name), None])}, keepdims=True",
        )
        options = [
            f"np.exp({a} - {a}.max({over})) / np.exp({a} - {a}.max({over})).sum({over})",
            f"({a} - {a}.mean({over})) / np.sqrt({a}.var({over}) + 0.5)",
        ]
        self.define(self.random.choice(options), name, rounds=True)

    def create(self):
        a = self.pick()
        shape, dtype = self.state[a].shape, self.random.choice(FLOATS)
        options = [
            f"np.zeros({shape}, np.{dtype})",
            f"np.ones_like({a})",
            f"np.full_like({a}, 2)",
            f"{a}.copy()",
        ]
        self.define(self.random.choice(options), a)

    def _source_for(self, target):
        """A float is never written into an integer array: that would round it."""
        return self.pick("biuf" if self.state[target].dtype.kind == "f" else "biu")

    def assign(self):
        a = self.pick(rank=1)
        b, index = self._source_for(a), self.index(a)
        options = [
            f"{a}[{index}] = {b}[{index}]",
            f"{a}[{index}] = {b}",
            f"{a}[{index}] = 1",
            f"{a}[{index}] += {b}[{index}]",
            f"{a}[{index}] *= 2",
            f"{a}[1:] = {a}[:-1]",
            f"{a}[...] = {a}[::-1] + 1",
            f"{a}[[0, -1, 0]] = {b}[[-1, 0, -1]]",
            f"{a} += {b}",
            f"np.multiply({a}, {b}, out={a})",
        ]
        self.mutate(a, self.random.choice(options))

    def assign_masked(self):
        a, tested = self.pick(rank=1), self.pick(exact=True, rank=1)
        b, mask = self._source_for(a), f"{tested} > 0"
        if self.state[tested].shape != self.state[a].shape[: self.state[tested].ndim]:
            raise IndexError
        options = [f"{a}[{mask}] = 0", f"{a}[{mask}] += 1"]
        if self.state[a].shape == self.state[b].shape:
            options.append(f"{a}[{mask}] = {self.operand(b)}[{mask}] * 2")
        self.mutate(a, self.random.choice(options))


class _NetworkWriter(_Writer):
    def __init__(self, seed):
        super().__init__(seed)
        self.arguments["w"] = self._values((140, 140), self.random.choice(FLOATS)) / 8
        self.state["w"] = self.arguments["w"].copy()

    def _extents(self):
        if self.random.random() < 0.25:
            return super()._extents()
        rows = self.random.choice([(7,), (16,), (50,), (64,), (131,), (3, 17), (4, 32)])
        return [*rows, self.random.choice([1, 2, 3, 8, 16, 19, 32, 45])]

    def moves(self):
        """Each program has a theme, since the three kinds do not fuse with each other."""
        themes = [self.layer, self.layer, self.product], [self.scan], [self.scatter]
        own = self.random.choice([*themes, themes[0], [move for theme in themes for move in theme]])
        return (
            *own * (12 // len(own)),
            *[self.along_rows] * 4,
            *super().moves()[:: self.random.choice([1, 3])],
        )

    def weights(self, rows, columns):
        first = self.random.randrange(12)
        plain, turned = f"w[{first}:{first + rows}, :{columns}]", f"w[:{columns}, {first}:{first + rows}].T"
        return self.random.choice([plain, plain, turned])

    def layer(self):
        a, width = self.pick("f", rank=1), self.random.choice([1, 3, 8, 16, 16, 24, 32, 37, 64])
        product = f"{self.operand(a)} @ {self.weights(self.state[a].shape[-1], width)}"
        options = [product, f"np.tanh({product} + w[-1, :{width}])", f"np.maximum({product}, 0)"]
        self.define(self.random.choice(options), a, rounds=True)

    def product(self):
        first, second = self.pick("f", rank=1), self.pick("f", rank=1)
        a, b, shape = self.operand(first), self.operand(second), self.state[first].shape
        options = [
            f"{a}.T @ {b} / 64",
            f"{a}.mT @ {b} / 64",
            f"{a} @ {b}.mT / 16",
            f"{a} @ {b} / 16",
            f"{self.weights(self.random.choice([2, 16, 33]), shape[-1])} @ {a}.mT",
            f"np.einsum('...i,...i->...', {a}, {b}) / 16",
            f"np.tensordot({a}, {b}, axes=(0, 0)) / 64",
        ]
        self.define(self.random.choice(options), first, second, rounds=True)

    def along_rows(self):
        first, second = self.pick("f", rank=2), self.pick("f", rank=2)
        a, b = self.operand(first), self.operand(second)
        options = [
            f"np.concatenate([{a}, np.sin({b})], axis=-1)",
            f"np.pad({a}[..., :-1], {[(0, 0)] * (self.state[first].ndim - 1) + [(1, 0)]}, constant_values=1)",
            f"{a} * {b}.mean(axis=-1, keepdims=True)",
            f"({a}[..., None] * w[0, :3]).sum(axis=-2)",
            f"{a}[..., ::-1] + {b}[..., -1:]",
            f"{a}.mean(axis=0)",
        ]
        self.define(self.random.choice(options), first, second, rounds=True)

    def scan(self):
        name = self.pick(rank=1)
        a, axis = self.operand(name), self.random.choice([-1, -1, -1, 0, self.axis(name), None])
        options = [f"np.cumsum({a}, {axis})", f"np.cumprod({a} | 1, {axis})"]
        if self.state[name].dtype.kind == "f":
            options[1] = f"np.cumprod(1 + np.sin({a}) / 64, {axis if axis is not None else -1})"
            options += [f"np.flip(np.cumsum(np.flip({a} / 8, {axis}), {axis}), {axis})"]
        self.define(self.random.choice(options), name, rounds=True)

    def scatter(self):
        table, tested = self.pick(rank=1), self.pick(exact=True, rank=1)
        if self.random.random() < 0.6:
            self.define(self.random.choice([f"np.zeros_like({table})", f"{table}[:5].copy()"]), table)
            table = self.names[-1]
        values, shape = self._source_for(table), self.state[table].shape
        if 0 in shape:
            raise IndexError
        cells = f"{tested}.astype(np.int32)"
        rows = f"{cells}[:{', 0' * (self.state[tested].ndim - 1)}] % {shape[0]}"
        each = f"({', '.join(f'({cells} + {n}) % {extent}' for n, extent in enumerate(shape))},)"
        index = self.random.choice([rows, f"{rows} - {shape[0]}", each])
        dtype = self.state[table].dtype
        amounts = self.random.choice([*[self.operand(values)] * 3, "np.int8(1)"])
        self.mutate(
            table, f"np.add.at({table}, {index}, {amounts}{f'.astype(np.{dtype})' * (dtype.kind != 'f')})"
        )
