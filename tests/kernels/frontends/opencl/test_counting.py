import random

import islpy as isl
import pytest

from fusion_kernels.frontends.opencl.counting import count

N = 2**28


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[i] : false", 0),
        ("[]", 1),
        (f"[i, j] : 0 <= i < {N} and -3 <= j < {N}", N * (N + 3)),
        (f"[i] : 0 <= i < {N} and i mod 8 < 3", N // 8 * 3),
        (f"[i] : 0 <= i < {N} and (i mod 2 = 0 or i mod 3 = 0)", N // 2 + (N + 2) // 3 - (N + 5) // 6),
        ("[a] : exists x, y, z : a = 4x + 8192y + 16777216z and 0 < x, y, z < 1000", 999**3),
        (f"[i, a] : 0 <= i < {N} and 4i <= a < 4i + 12", 12 * N),
        (f"[x, k] : 0 <= x < 65536 and k >= 0 and x + 65536k < {N + 5}", N + 5),
        ("[i, j] : 0 <= j <= i < 65536", 65536 * 65537 // 2),
        (f"[i, j] : 0 <= i < 9 and 0 <= j < {2**70} - i", 9 * 2**70 - 36),
    ],
)
def test_large_sets(text, expected):
    assert count(isl.Set(f"{{ {text} }}")) == expected


def test_beyond_its_reach_it_gives_an_upper_bound():
    assert N * (N + 1) // 2 <= count(isl.Set(f"{{ [i, j] : 0 <= j <= i < {N} }}")) <= N * N


def test_an_unbounded_set_is_an_error():
    with pytest.raises(ValueError, match="not bounded"):
        count(isl.Set("{ [i] : i > 0 }"))


def test_random_sets_against_their_points():
    rng = random.Random(0)

    def constraint():
        form = " + ".join(f"{rng.randint(-3, 3)} * {axis}" for axis in "ijk")
        low = rng.randint(-9, 9)
        return rng.choice(
            [f"{form} >= {low}", f"{low} <= {form} <= {low + 3}", f"({form}) mod 5 < 2", f"{form} = {low}"]
        )

    for _ in range(80):
        shape = f"({constraint()} and {constraint()}) {rng.choice(['and', 'or'])} {constraint()}"
        points = isl.Set(f"{{ [i, j, k] : -2 <= i < 7 and 0 <= j < 9 and 0 <= k < 4 and ({shape}) }}")
        listed = []
        points.foreach_point(listed.append)
        assert count(points) == len(listed), shape
