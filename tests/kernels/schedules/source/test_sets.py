import islpy as isl

from fusion_kernels.schedules.source import sets


def test_a_set_that_is_too_hard_to_subtract_is_left_out_and_the_rest_is_kept():
    strided = isl.Set("{ [e] : exists (i : e = 1000 + 3i and 0 <= i < 9) }")
    # The bytes of `a[i ^ 1]` under `if (i % 3 != 1)`, in two dimensions.
    tangled = isl.Set(
        "{ [e] : exists (x, y : 0 <= x <= 15 and 0 <= y <= 7 and 3 * floor((x + y - 1) / 3) <= x + y - 2"
        " and e + 4x - 64y - 7 <= 16 * floor(x / 2) <= e + 4x - 64y - 4) }"
    )
    assert sets.explicit_part(strided.union(tangled)).is_equal(strided)
    assert sets.is_tangled(tangled) and not sets.is_tangled(strided)


def test_a_difference_that_is_too_hard_removes_nothing():
    def unrolled(parts):
        """What `a[get_local_id(0) + 8192 * get_group_id(0) + 256 * k]` writes."""
        text = "[x] -> [e] : e = x mod 256 + 8192 * floor(x / 256) + 256 * {}"
        return sets.united(sets.box([8448]).apply(sets.relation(text.format(k))) for k in parts)

    whole = sets.box([33 * 8192])
    assert sets.without(whole, sets.box([100])).is_equal(isl.Set("{ [e] : 100 <= e < 33 * 8192 }"))
    assert sets.without(whole, unrolled(range(0, 32, 2))).is_equal(whole)
