"""A small language of kernels, which is printed as OpenCL C and traced in Python.

Indices and conditions are text that means the same in both languages. A work-item mixes all that it loads
into `v`, and stores that, so a load that comes too early or too late shows in the result.
"""

from collections import namedtuple
from dataclasses import dataclass, field
from itertools import product

Let = namedtuple("Let", "name value")
For = namedtuple("For", "name start stop step body")
If = namedtuple("If", "condition body")
IfOdd = namedtuple("IfOdd", "body")  # A test on data.
ReturnIf = namedtuple("ReturnIf", "condition")
Access = namedtuple("Access", "form pointer index")
GlobalBarrier = namedtuple("GlobalBarrier", "")
Text = namedtuple("Text", "code")  # It leaves global memory alone.

# The code, what it does, and to how many elements. `p` is the pointer and `i` the index.
FORMS = {
    "load": ("v = v * 31 + {p}[{i}];", "r", 1),
    "load through a pointer": ("{{ global const uint *at = {p} + ({i}); v = v * 29 + *at; }}", "r", 1),
    "load in a helper": ("v = v * 37 + fetch({p}, {i});", "r", 1),
    "load a byte": ("v = v * 41 + ((global const uchar *){p})[4 * ({i}) + 1];", "r", 1),
    "load a vector": ("v = v * 43 + fold(((global const uint4 *){p})[({i}) / 4]);", "r", 4),
    "vload": ("v = v * 47 + fold(vload4(0, {p} + ({i})));", "r", 4),
    "store": ("{p}[{i}] = scramble(v);", "w", 1),
    "store in a helper": ("put({p} + ({i}), v);", "w", 1),
    "store a vector": ("((global uint4 *){p})[({i}) / 4] = v * (uint4)(1, 3, 5, 7);", "w", 4),
    "vstore": ("vstore4(v + (uint4)(0, 1, 2, 3), ({i}) / 4, {p});", "w", 4),
    "update": ("{p}[{i}] += v;", "rw", 1),
    "atomic": ("atomic_add(&{p}[{i}], v);", "a", 1),
}
HELPERS = """\
uint scramble(uint v) { return (v ^ (v >> 7)) * SALT; }
uint fetch(global const uint *from, int at) { return from[at] + SALT; }
uint fold(uint4 q) { return q.x + 3 * q.y + 5 * q.z + 7 * q.w; }
void put(global uint *to, uint v) { *to = scramble(v) + 1; }
"""

View = namedtuple("View", "buffer start length")
Touch = namedtuple("Touch", "kind element item phase is_indirect")


@dataclass
class Step:
    """A launch. A copy or a fill is traced as a kernel with one work-item for each element."""

    kind: str
    size: tuple
    local: tuple | None
    offset: tuple
    pointers: dict
    body: list
    scalars: dict = field(default_factory=dict)
    cooperates: bool = False


def source(step, name):
    def lines(body):
        for statement in body:
            match statement:
                case Let(name, value):
                    yield f"int {name} = {value};"
                case For(name, start, stop, stride, inner):
                    yield from block(
                        f"for (int {name} = {start}; {name} < {stop}; {name} += {stride})", inner
                    )
                case If(condition, inner):
                    yield from block(f"if ({condition})", inner)
                case IfOdd(inner):
                    yield from block("if (v & 16)", inner)
                case ReturnIf(condition):
                    yield f"if ({condition}) return;"
                case Access(form, pointer, index):
                    yield FORMS[form][0].format(p=pointer, i=index)
                case GlobalBarrier():
                    yield "barrier(CLK_GLOBAL_MEM_FENCE);"
                case Text(code):
                    yield from code.splitlines()

    def block(head, body):
        return [f"{head} {{", *(f"    {line}" for line in lines(body)), "}"]

    parameters = [f"global {'int' if p == 'order' else 'uint'} *{p}" for p in step.pointers]
    parameters += [f"int {scalar}" for scalar in step.scalars]
    if step.cooperates:
        parameters.append("local uint *shared")
    return "\n".join(block(f"kernel void {name}({', '.join(parameters)})", step.body)) + "\n"


def trace(step, order):
    """Every touch of global memory, by running each work-item. An element is (buffer, index).

    What is under a test on data may or may not happen, so a store there also keeps, or reads, the old value.
    """
    touches, compiled = [], {}

    def value(text):
        if text not in compiled:
            python = str(text).replace("/", "//").replace("&&", "and").replace("||", "or")
            compiled[text] = compile(python.replace("(int)", ""), "<index>", "eval")
        return eval(compiled[text], names)

    def returns(body, is_certain=True):
        nonlocal phase
        for statement in body:
            match statement:
                case Let(name, text):
                    names[name] = value(text)
                case For(name, start, stop, stride, inner):
                    for names[name] in range(value(start), value(stop), value(stride)):
                        returns(inner, is_certain)
                case If(condition, inner) if value(condition):
                    returns(inner, is_certain)
                case IfOdd(inner):
                    returns(inner, False)
                case ReturnIf(condition) if value(condition):
                    return
                case GlobalBarrier():
                    phase += 1
                case Access(form, pointer, index):
                    _, kinds, width = FORMS[form]
                    view, first = step.pointers[pointer], value(index)
                    if not 0 <= first <= view.length - width:
                        raise IndexError(first)
                    for kind in "rw" if kinds == "w" and not is_certain else kinds:
                        for at in range(view.start + first, view.start + first + width):
                            touches.append(Touch(kind, (view.buffer, at), item, phase, "order" in index))

    for item in product(*map(range, step.size)):
        phase = 0
        names = step.scalars | {
            "order": order,
            "clamp": lambda x, low, high: min(max(x, low), high),
            "get_global_id": lambda d, item=item: item[d] + step.offset[d],
            "get_global_offset": lambda d: step.offset[d],
            "get_global_size": lambda d: step.size[d],
            "get_local_id": lambda d, item=item: item[d] % step.local[d],
            "get_group_id": lambda d, item=item: item[d] // step.local[d],
            "get_local_size": lambda d: step.local[d],
        }
        returns(step.body)
    return touches
