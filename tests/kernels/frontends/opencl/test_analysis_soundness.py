"""The analysis of random kernels, against the accesses that the device records."""

from collections import Counter, defaultdict

import islpy as isl
import numpy as np
import pyopencl as cl
from contexts import lasting_context
from traced_kernels import BUFFER_BYTES, random_sample, trace

from fusion_kernels.frontends.opencl.accesses import UnanalysableError
from fusion_kernels.frontends.opencl.analysis import analyse_call
from fusion_kernels.frontends.opencl.calls import Call, MemoryArgument, Range, ValueArgument
from fusion_kernels.frontends.opencl.counting import count
from fusion_kernels.frontends.opencl.parsing import describe_program


def analysed(sample, n=None, m=None):
    numbers = np.int32(n or sample.n), np.uint32(m or sample.m)
    arguments = (
        *(MemoryArgument(at, 0, BUFFER_BYTES) for at in (0, 1)),
        *(ValueArgument(None, number.tobytes()) for number in numbers),
    )
    items = Range(sample.size, sample.local, sample.offset, 3)
    return analyse_call(Call(describe_program(sample.source()), sample.name, items, arguments))


def missing(pairs, points):
    whole = pairs.wrap().flatten()

    def holds(coordinates):
        point = isl.Point.zero(whole.get_space())
        for at, number in enumerate(coordinates):
            point = point.set_coordinate_val(isl.dim_type.set, at, isl.Val(number))
        return not whole.intersect(isl.Set.from_point(point)).is_empty()

    return [point for point in sorted(points)[:: len(points) // 100 + 1] if not holds(point)]


def check(sample, events):
    """Says how exact the analysis was."""
    try:
        analysis = analysed(sample)
    except UnanalysableError as error:
        assert "may not reach the barrier" in error.reason
        return "refused"
    others = {name: 13 for at, name in ((2, "n"), (3, "m")) if at not in analysis.pinned}
    assert analysed(sample, **others) is analysis

    touched, exposed, written = defaultdict(set), defaultdict(set), set()
    barriers = {item: [] for item in np.ndindex(sample.size)}
    for event in events:
        key, point = (event.line, event.kind, event.parameter), (*event.item, event.address)
        if event.kind == "barrier":
            barriers[event.item].append(event.line)
        elif event.kind == "write":
            written.add((event.parameter, point))
        elif event.kind == "read" and (event.parameter, point) not in written:
            exposed[key].add(point)
        if event.kind in ("read", "write"):
            touched[key].add(point)

    for item, lines in barriers.items():
        assert (
            lines == barriers[tuple(at // size * size for at, size in zip(item, sample.local, strict=True))]
        )
    found = {(access.site.origin.line, access.kind, access.parameter): access for access in analysis.accesses}
    assert len(found) == len(analysis.accesses)
    for key in {*found, *touched}:
        access = found.get(key)
        points = touched[key]
        if access is None or not access.certain:  # a valid kernel stays inside its buffers
            points = {point for point in points if 0 <= point[3] <= BUFFER_BYTES - 4}
        if access is None:
            assert not points, key
            continue
        assert not missing(access.starts, points), key
        assert not missing(access.exposed, exposed[key] & points), key
        if access.certain:
            assert access.located and count(access.starts.wrap()) == len(points), key
    if analysis.flops is not None:
        assert analysis.flops >= sum(event.kind == "flop" for event in events)
    return "exact" if analysis.is_exact else "bounded"


def test_real_accesses_lie_in_the_sets_and_fill_the_certain_ones():
    queue = cl.CommandQueue(lasting_context(cl.get_platforms()[0].get_devices()[:1]))
    samples = [random_sample(seed) for seed in range(32)]
    outcomes = Counter()
    for sample, events in zip(samples, trace(queue, samples), strict=True):
        try:
            outcomes[check(sample, events)] += 1
        except AssertionError as error:
            raise AssertionError(f"{sample}\n{sample.text}") from error
    assert outcomes["exact"] >= 20 and outcomes["bounded"] >= 2
