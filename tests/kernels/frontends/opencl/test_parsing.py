import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from fusion_kernels.frontends.opencl import syntax as s
from fusion_kernels.frontends.opencl.accesses import UnanalysableError
from fusion_kernels.frontends.opencl.calls import Code
from fusion_kernels.frontends.opencl.parsing import describe_program, kernel_names, parameters, parse
from fusion_kernels.frontends.opencl.types import INT, Pointer, Scalar

HEAD = "__kernel void k(__global int *a)"


def stored(source, options=()):
    """The literals of the kernel's last statement, without the index."""
    return literals(parse(describe_program(source, options), "k"))


def literals(routine):
    value = routine.kernel.body.statements[-1].expression.value
    return [node.value for node in s.walk(value) if isinstance(node, s.Literal)]


@pytest.mark.parametrize(
    ("before", "body", "reason", "line"),
    [
        ("", "goto end; end: ;", "goto", 2),
        ("", '__asm__("nop");', "assembly", 2),
        ("", "a[0] = ({ 1; });", "statement as an expression", 2),
        ("", "a[0] = a[1] ?: 2;", "expression", 2),
        ("", "a[0] = missing;", "undeclared identifier 'missing'", 2),
        ("", "a[0] = a[1] * 3ULL >> 40;", "long long", 2),
        ("", "a[0] /= 3ULL;", "long long", 2),
        ("", "a[0] = a[1] - 3ULL > 0;", "long long", 2),
        ("", "switch (a[0]) { case 0: while (a[1]) { case 1: a[1]--; } }", "`case`", 2),
        ("", "switch (a[0]) { case 0 ... 3: a[1] = 0; }", "range", 2),
        ("", "switch (a[0]) { case CLK_RGBA: a[1] = 0; }", "driver chooses", 2),
        ("", "int4 v = (int4)(true); a[0] = v.x;", "bool", 2),
        ("", '{ a[0] = 1; { _Pragma("OPENCL FP_CONTRACT OFF") a[1] = 2; } }', "rounding", 2),
        ("", "int own; int *p = a[0] ? (int *)a : &own; *p = 1;", "or .* memory", 2),
        ("", "a[0] = get_global_linear_id();", "get_global_linear_id", 2),
        ("int f(int x) { return x ? f(x - 1) : 0; }", "a[0] = f(3);", "recursive", 1),
        ("int f(int x);", "a[0] = f(3);", "neither defined", 2),
        ("int f(int x) { return y; }", "a[0] = f(3);", "'y'", 1),
        ("int f(unknown x) { return 1; }", "a[0] = f(3);", "unknown", 1),
        ("typedef unknown T;", "T x = 1; a[0] = x;", "unknown", 1),
        ("typedef struct { int x; } half2;", "a[0] = sizeof(half2);", "redefinition", 1),
        ("struct S { unknown x; };", "struct S x; a[0] = sizeof x;", "unknown", 1),
        ("__constant int t[] = {unknown};", "a[0] = t[0];", "unknown", 1),
        ("__global int count = 0;", "a[0] = count++;", "keeps its value", 1),
        ("typedef int4 __attribute__((aligned(4))) T;", "*(__global T *)a = 0;", "alignment", 2),
        ('#include "absent.h"', "", "absent.h", 1),
        ("#error not for this device", "", "not for this device", 1),
        pytest.param("", "a[0] = " + " + ".join(["a[1]"] * 1000) + ";", "nested", 2, id="long"),
        pytest.param("", "a[0] = " + " + ".join(["a[1]"] * 40_000) + ";", "too long", 2, id="endless"),
        pytest.param("", "{" * 300 + "}" * 300, "nest", 2, id="deep"),
        pytest.param("__constant char t[] = {[9999999] = 1};", "a[0] = t[0];", "terms", 1, id="sparse"),
    ],
)
def test_what_is_not_certain_is_refused_with_its_line(before, body, reason, line):
    code = describe_program(f"{before}\n{HEAD} {{ {body} }}", label="mine.cl")
    with pytest.raises(UnanalysableError, match=reason) as raised:
        parse(code, "k")
    assert (raised.value.origin.file, raised.value.origin.line) == ("mine.cl", line)


def test_faults_that_the_kernel_does_not_reach_do_not_matter():
    source = f"""
    typedef unknown T;
    T bad_signature(T x) {{
    #define SEVEN 7
        return x; }}
    int bad_body(int x) {{ return bad_signature(x) + é; }}
    __kernel void jumps(__global const float *restrict in, int n) {{ goto end; end: bad_body(1); }}
    {HEAD} {{ a[0] = SEVEN; }}"""
    assert stored(source) == [7]
    code = describe_program(source)
    assert kernel_names(code) == ("jumps", "k")
    found = [(each.name, each.type) for each in parameters(code, "jumps")]
    assert found == [("in", Pointer(Scalar("float"), "global", const=True)), ("n", INT)]


def test_a_missing_kernel_or_source_is_named():
    with pytest.raises(UnanalysableError, match=r"no kernel 'f'.*: k"):
        parse(describe_program(f"void f() {{}} {HEAD} {{}}"), "f")
    with pytest.raises(UnanalysableError, match="binary"):
        parse(Code("", binary=b"\0"), "k")
    for rubbish in ("", "\0\udcff include", '/* "', "#include\n}{"):
        assert kernel_names(describe_program(rubbish, '-D "')) == ()


def test_headers_are_kept_as_they_were(tmp_path, monkeypatch):
    folder = tmp_path / "my headers"
    (folder / "deep").mkdir(parents=True)
    (folder / "deep" / "outer.h").write_text('#include "../inner.h"\nint f(void) {\n  return VALUE; }\n')
    (folder / "inner.h").write_text("#pragma once\n#define VALUE 5\n")
    (tmp_path / "here.h").write_text("#define HERE 6\n")
    monkeypatch.chdir(tmp_path)
    source = f'#include <deep/outer.h>\n#include "here.h"\n{HEAD} {{ a[0] = f() + HERE; }}'
    code = describe_program(source, ["-I", '"my headers"'])
    shutil.rmtree(folder)
    (tmp_path / "here.h").write_text("#define HERE 0\n")
    monkeypatch.chdir("/")

    routine = parse(pickle.loads(pickle.dumps(code)), "k")
    five = routine.helpers[0].body.statements[0].value
    assert (five.value, literals(routine)) == (5, [6])
    assert (five.origin.file, five.origin.line) == (str(folder / "deep" / "outer.h"), 3)
    assert five.origin.text == "return VALUE; }"


def test_options_apply_in_order_and_libclangs_macros_do_not_leak():
    tested = ("A", "B", "__clang__", "__SPIR__", "__x86_64__", "__GNUC__", "__FAST_RELAXED_MATH__")
    terms = "".join(f"\n#ifdef {name}\n+ {number}\n#endif\n" for number, name in enumerate(tested))
    source = f"{HEAD} {{ a[0] = {terms}; }}"
    assert stored(source, "-DA -D B -U A") == [1]
    assert stored(source, [b"-DA", "-cl-fast-relaxed-math", "-cl-nv-verbose"]) == [0, 6]


def test_a_helper_with_pointers_stands_once_for_each_path():
    source = f"""int pure(int x) {{ return x; }}
    void leaf(__global int *p) {{ *p = pure(1); }}
    void both(__global int *p) {{ leaf(p); leaf(p + 1); }}
    {HEAD} {{ both(a); both(a + pure(2)); }}"""
    routine = parse(describe_program(source), "k")
    names = [helper.name for helper in routine.helpers]
    assert names == ["pure", "leaf", "leaf_2", "both", "leaf_3", "leaf_4", "both_2"]
    nodes = [node for function in (*routine.helpers, routine.kernel) for node in s.walk(function)]
    assert len(set(nodes)) == len(nodes)
    assert all(node.origin for node in nodes)


def test_threads_can_parse_at_once():
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: stored(f"{HEAD} {{ a[0] = {n % 6}; }}"), range(24)))
    assert found == [[n % 6] for n in range(24)]


def test_two_headers_of_one_name_are_refused_for_an_unknown_driver(tmp_path, monkeypatch):
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "k.h").write_text("#define K 3\n")
    (tmp_path / "k.h").write_text("#define K 5\n")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UnanalysableError, match="where the driver looks first"):
        parse(describe_program(f'#include "k.h"\n{HEAD} {{ a[0] = K; }}', "-I more"), "k")


@pytest.mark.parametrize(("term", "doublings"), [("!", 13), ("1,", 17)])
def test_macros_cannot_overflow_the_parsers_stack(term, doublings):
    macros = f"#define M0 {term}\n" + "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(doublings))
    with pytest.raises(UnanalysableError, match="nested"):
        parse(describe_program(f"{macros}{HEAD} {{ a[0] = (M{doublings} 1); }}"), "k")


def test_structs_that_double_at_each_level_are_refused():
    types = "typedef int S0;" + "".join(f"typedef struct {{ S{n} x, y[1]; }} S{n + 1};" for n in range(26))
    assert stored(f"{types} {HEAD} {{ S6 own; a[0] = 7; }}") == [7]
    with pytest.raises(UnanalysableError, match="more than 10,000 fields"):
        parse(describe_program(f"{types} {HEAD} {{ S26 own; a[0] = 7; }}"), "k")
