"""Seeded edits of pairs of valid kernels. Gentle edits tend to leave OpenCL C, and rough ones do not."""

import random
import re

HEAD = """
typedef struct { int x; short tags[2]; char flag; } point;
typedef union { uint whole; uchar4 bytes; } both;
enum { FEW = 3, MORE };
constant int table[8] = {3, 1, 4, 1, 5, 9, 2, 6};
int folded(int x, int n) { if (x < 0) return -x; if (x >= n) return 2 * n - 2 - x; return x; }
void put(global int *p, int v) { *p++ = v; *p = ~v; }
void advance(int *x, int by) { if (by > 2) { *x -= 1; return; } *x += by; }
"""
# Each reads `a` and writes `b`. `i` is the global id, and `l` the local one.
BODIES = (
    "b[i] = a[i] * 3 + n;",
    "if (i > 0 && i < n - 1) b[i] = a[i - 1] + a[i + 1];",
    "if (i >= n) return; b[i] += a[folded(i - 2, n)] ^ table[i % 8];",
    "int s = 0; for (int k = 0; k < 4; k++) s += a[4 * i + k]; b[i] = s;",
    "for (int k = i; k < 2 * n; k += get_global_size(0)) b[k] = a[k] + 1;",
    "int k = i % 3; while (k > 0) { b[4 * i + k] = a[i + k]; k--; }",
    "int k = 0; do { if (k == 1) continue; b[4 * i + k] = a[i]; if (k > l) break; } while (++k < FEW);",
    "switch (i & 3) { case 0: b[i] = 1; break; case 1: b[i] = a[i]; case 2: b[i] += 2; default: b[i]++; }",
    "global int *p = b + 2 * i; put(p, a[i]); p[1] += a[i / 2];",
    "int j = i; advance(&j, l); b[i] = l < 4 ? a[j] : a[min(j + 1, n)];",
    "int4 v = vload4(i, a); v.xz = v.yw + 1; vstore4(v.wzyx, i, b);",
    "global int2 *p = (global int2 *)b; p[i].y = a[i]; p[i].x = a[2 * i] >> 1;",
    "point p = {a[i], {1, 2}, 3}; global point *q = (global point *)b; q[i].x = p.x; q[i].tags[l & 1] = 7;",
    "both u; u.whole = a[i]; global uchar *p = (global uchar *)b; p[4 * i + 1] = u.bytes.x;",
    "uchar j = i * 5; ushort k = j + 1u; b[i] = a[j] - a[k % MORE];",
    "int own[4] = {0}; own[l % 4] = a[i]; b[n - 1 - i] = own[0] + own[3];",
    "local int s[8]; s[l] = a[i]; barrier(CLK_LOCAL_MEM_FENCE); b[i] = s[7 - l];",
    "b[i] = a[i]; barrier(CLK_GLOBAL_MEM_FENCE); b[n + i] = b[i ^ 1];",
    "atomic_add(b + get_group_id(0), a[i] & 7);",
    "if (a[i] > 5 || l == 0) b[i] = a[clamp(mad24(l, 2, i), 0, n)]; else b[i] = sizeof(point);",
    "for (uint k = 1; k < 8; k <<= 1) b[8 * i + k] = a[i + k] / (l + 1);",
    "long j = i; j = (j << 1) + (i > 3); b[j] = (a[i], a[abs(l - 4)]);",
)
KINDS = [
    kind.split()
    for kind in (
        "+ - * / % & | ^ << >> < > <= >= == != && ||",
        "= += -= *= ^= |= &= >>= <<=",
        "++ --",
        "0 1 2 3 4 7 8 1u 2l 31 32 255 256 (-1) 0x7fffffff 4294967295u 1.5f",
        "i l n i i l",
        "a b",
        "int uint char uchar short ushort long ulong bool size_t float",
        "get_global_id get_local_id get_group_id get_global_size get_local_size get_num_groups",
        "min max abs_diff mul24 add_sat sub_sat rotate hadd mul_hi",
        "break continue return",
        "x y",
    )
]
AROUND_VALUES = (
    "(@ + 1)", "(@ - 1)", "(@ / 2)", "(@ % 3)", "(@ ^ 1)", "(@ & ~3)", "(-@)", "(!@)", "(uchar)(@ * 9)",
    "(char)(@ + 120)", "(@ - 4) / 3", "((@ - 5) % 4 + 4)", "((@ - 9) >> 1)", "(@ << 33)", "(@ > 4u)",
    "(l & 1 ? @ : 2)", "min((int)@, 5)", "abs(@ - 3)", "(int)(@ * 0.5f)", "convert_uchar_sat(@ - 2)",
    "select((int)@, 1, l & 2)", "(int2)(@, 1).x", "as_uint((int)@)", "table[@ & 7]", "(a[0] & 1 ? @ : 0)",
    "@++", "--@", "(@ += 1)", "sizeof(@++)", "(l > 2 && @++)", "popcount(@)", "(bool)@",
)  # fmt: skip
STATEMENTS = (
    "if (l == 3) return;", "if (l & 1)", "if (a[i] & 1)", "for (int r = 0; r < 2; r++)", "i ^= 1;", "a += 8;",
    "b++;", "n /= 2;", "b[i] += 1;", "a[i] = l;", "b = l ? b : a;", "barrier(CLK_GLOBAL_MEM_FENCE);",
    "{ int i = l; n += i; }", "{ int *w = &i; *w += 1; }", "i = n - 1 - i;", "while (i > 8) i -= 8;",
)  # fmt: skip
_WORDS = (
    "( ) [ ] { } ; , ? : . -> * & ~ ! # ## ... ' \" \\ /* // \0 é \udcff 1e999 0x 'ab' \"text\" "
    "void const volatile static extern typedef struct union enum kernel local constant private "
    "goto else case default sizeof vec_step half double int3 float16 image2d_t sampler_t event_t"
)
RUBBISH = (
    *_WORDS.split(),
    *("__attribute__((packed))", "__attribute__((aligned(64)))", "__attribute__((vector_size(16)))"),
    *("\n#if 0\n", "\n#endif\n", "\n#define i l\n", "\n#pragma unroll\n", "\n#line 9\n", "[0]", "[]", "{}"),
    *("18446744073709551615ul", "(1 / 0)", "[1 << 30]", ": 3", "for (;;)", "while (1)", "(void)", "(int *)"),
)  # fmt: skip
_TOKEN = re.compile(r"[\w.]*\d[\w.]*|\w+|<<=|>>=|[-+*/%&|^<>=!]=|\+\+|--|<<|>>|&&|\|\||\S")


def _gently(rng, tokens):
    at, roll = rng.randrange(len(tokens)), rng.random()
    if roll < 0.15:
        starts = [0, *(place + 1 for place, token in enumerate(tokens) if token in ";{")]
        return tokens.insert(rng.choice(starts), rng.choice(STATEMENTS))
    if roll < 0.6:
        at = rng.choice([place for place, token in enumerate(tokens) if token in set("ijkln0123")] or [at])
        tokens[at] = rng.choice(AROUND_VALUES).replace("@", tokens[at])
    elif places := [(place, kind) for place, token in enumerate(tokens) for kind in KINDS if token in kind]:
        at, kind = rng.choice(places)
        tokens[at] = rng.choice(kind)


def _roughly(rng, tokens):
    at, other = rng.randrange(len(tokens)), rng.randrange(len(tokens))
    match rng.choice(["insert", "insert", "replace", "drop", "move", "repeat"]):
        case "insert":
            tokens.insert(at, rng.choice(RUBBISH))
        case "replace":
            tokens[at] = rng.choice([rng.choice(RUBBISH), tokens[other]])
        case "drop":
            tokens[at : at + rng.choice([1, 1, 3, 999])] = [""]
        case "move":
            tokens[at], tokens[other] = tokens[other], tokens[at]
        case "repeat":
            tokens[at:at] = tokens[at : at + rng.randint(1, 6)] * rng.choice([1, 2, 40])


def mutated_pair(seed, roughly=False):
    """The source of the kernels `f` and `g`."""
    rng, parts = random.Random(seed), [HEAD]
    for name in "fg":
        tokens = _TOKEN.findall(rng.choice(BODIES))
        for _ in range(rng.choice([0, 1] if roughly else [0, 1, 1, 2, 3])):
            _gently(rng, tokens)
        parts.append(
            f"kernel void {name}(global int *a, global int *b, int n) {{\n"
            f"int i = get_global_id(0), l = get_local_id(0);\n{' '.join(tokens)}\n}}"
        )
    for _ in range(rng.choice([1, 1, 2]) if roughly else 0):
        tokens = _TOKEN.findall(parts[at := rng.randrange(3)]) or [""]
        _roughly(rng, tokens)
        parts[at] = " ".join(tokens)
    return "\n".join(parts)
