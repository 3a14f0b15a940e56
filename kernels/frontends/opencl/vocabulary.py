"""The names that OpenCL C takes for itself."""

from __future__ import annotations

import functools
import math
from importlib import resources

from .lexing import lines_of, words_of
from .types import DTYPES

WIDTHS = ("", "2", "3", "4", "8", "16")
NUMBER_TYPES = tuple(name + width for name in DTYPES if name != "bool" for width in WIDTHS)

_QUALIFIERS = words_of("kernel global local constant private generic read_only write_only read_write inline")
_KEYWORDS = """
    auto break case char const continue default do double else enum extern float for goto if int long
    register restrict return short signed sizeof static struct switch typedef union unsigned void volatile
    while asm typeof bool true false half quad complex imaginary uniform pipe vec_step main defined size_t
    ptrdiff_t intptr_t uintptr_t sampler_t event_t queue_t clk_event_t ndrange_t reserve_id_t image1d_t
    image1d_array_t image1d_buffer_t image2d_t image2d_array_t image2d_depth_t image2d_array_depth_t
    image3d_t cl_mem_fence_flags memory_order memory_scope _Bool _Pragma _Alignas _Alignof _Static_assert
    _Generic __attribute__ __attribute __restrict __restrict__ __inline__ __const __volatile__ __typeof__
    __alignof__ __asm__ __asm __VA_ARGS__
"""
KEYWORDS = frozenset(
    (*_KEYWORDS.split(), *_QUALIFIERS, *(f"__{word}" for word in _QUALIFIERS), *NUMBER_TYPES)
)

_FUNCTION_NAMES = """
    acos acosh acospi asin asinh asinpi atan atan2 atanh atanpi atan2pi cbrt ceil copysign cos cosh cospi
    erf erfc exp exp2 exp10 expm1 fabs fdim floor fma fmax fmin fmod fract frexp hypot ilogb ldexp lgamma
    lgamma_r log log2 log10 log1p logb mad maxmag minmag modf nan nextafter pow pown powr remainder remquo
    rint rootn round rsqrt sin sincos sinh sinpi sqrt tan tanh tanpi tgamma trunc abs abs_diff add_sat
    hadd rhadd clamp clz ctz mad_hi mad_sat max min mul_hi rotate sub_sat upsample popcount mad24 mul24
    degrees mix radians step smoothstep sign cross dot distance length normalize fast_distance fast_length
    fast_normalize isequal isnotequal isgreater isgreaterequal isless islessequal islessgreater isfinite
    isinf isnan isnormal isordered isunordered signbit any all bitselect select shuffle shuffle2 printf
    prefetch barrier mem_fence read_mem_fence write_mem_fence wait_group_events get_work_dim
    get_num_groups get_group_id get_num_sub_groups get_max_sub_group_size get_fence to_global to_local
    to_private
"""
_FUNCTIONS = frozenset(_FUNCTION_NAMES.split())
_NEWER = frozenset({"ctz", "get_fence", "to_global", "to_local", "to_private", "atomic_work_item_fence"})
_FAMILIES = (
    *("atomic_", "atom_", "native_", "half_", "vload", "vstore", "read_image", "write_image", "get_image_"),
    *("get_global_", "get_local_", "get_enqueued_", "get_sub_group_", "async_work_group_"),
    *("work_group_", "sub_group_"),
)

_CONSTANTS = {
    **{"E": math.e, "LOG2E": math.log2(math.e), "LOG10E": 0.4342944819032518, "LN2": math.log(2)},
    **{"LN10": 2.302585092994046, "PI": math.pi, "PI_2": math.pi / 2, "PI_4": math.pi / 4},
    **{"1_PI": 1 / math.pi, "2_PI": 2 / math.pi, "2_SQRTPI": 1.1283791670955126},
    **{"SQRT2": math.sqrt(2), "SQRT1_2": math.sqrt(0.5)},
}


def may_be_builtin(name: str) -> bool:
    """True for every function of OpenCL C, and for names that look like one of a family of them."""
    if name.startswith(("as_", "convert_")):
        return name.split("_")[1] in KEYWORDS
    return name in _FUNCTIONS or name.startswith(_FAMILIES)


def is_standard_function(name: str) -> bool:
    """Whether a function that clang knows is in OpenCL C 1.2, where work-items share only memory."""
    is_newer = name in _NEWER or name.endswith("_linear_id") or name.startswith(("work_group", "get_enq"))
    return may_be_builtin(name) and not is_newer and "sub_group" not in name


@functools.cache
def prelude() -> str:
    """What a driver declares before any program: `prelude.cl`, and the macros that follow a pattern."""
    text = (resources.files(__package__) / "reader" / "prelude.cl").read_text(encoding="utf-8")
    lines = [f"#define {word} {word}" for word in words_of(text) if word.startswith(("CLK_", "FP_ILOGB"))]
    for name in (*NUMBER_TYPES, "size_t", "ptrdiff_t", "intptr_t", "uintptr_t"):
        lines.append(f"#define as_{name}(x) __builtin_astype((x), {name})")
    for condition, ending, suffix in (
        ("1", "_F", "f"),
        ("defined cl_khr_fp64", "", ""),
        ("defined cl_khr_fp16", "_H", "h"),
    ):
        lines.append(f"#if {condition}")
        lines += [f"#define M_{name}{ending} {value.hex()}{suffix}" for name, value in _CONSTANTS.items()]
        lines.append("#endif")
    return text + "\n".join(lines) + "\n"


@functools.cache
def standard_macros() -> frozenset[str]:
    return frozenset(
        line[2].text for line in lines_of(prelude()) if len(line) > 2 and line[1].text == "define"
    )
