"""A host that knows only the manifest, as one in another language would."""

import json
import operator

import numpy as np
import pyopencl as cl
from captured_programs import users_queue
from contexts import lasting_program
from running import assert_same, normal

import fusion_kernels as fk

WEIGHTS = normal(24, 8, seed=2)


def layer(x, gain):
    y = np.tanh(x @ WEIGHTS * (gain * 2))
    return y - y.mean(axis=0)


def test_a_plain_host_can_follow_it(tmp_path):
    x = normal(50, 24)
    index, *_ = fk.export(fk.auto_plan(fk.trace(layer, x, 1.0)), tmp_path / "layer")
    manifest, queue, given = json.loads(index.read_text()), users_queue(), {"x": x, "gain": 0.25}
    assert (manifest["format"], manifest["version"]) == ("fusion-explorer-manifest", 1)
    programs = [
        lasting_program(
            queue.context, "\n".join((index.parent / file).read_text() for file in own["files"])
        ).build(own["options"])
        for own in manifest["programs"]
    ]
    buffers = {}
    for own in manifest["buffers"]:
        buffers[own["name"]] = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, own["nbytes"])
        if "file" in own:
            cl.enqueue_copy(queue, buffers[own["name"]], (index.parent / own["file"]).read_bytes())
    scalars = {own["scalar"]: given[own["name"]] for own in manifest["inputs"] if "scalar" in own}
    for own in (own for own in manifest["inputs"] if own.get("buffer")):
        cl.enqueue_copy(queue, buffers[own["buffer"]], given[own["name"]])

    def value(operand):
        if "buffer" in operand:
            return buffers[operand["buffer"]]
        number = scalars[operand["scalar"]] if "scalar" in operand else json.loads(operand["value"])
        kind = operand.get("as") or operand.get("type", "")
        return getattr(np, kind.removeprefix("numpy."))(number) if kind.startswith("numpy.") else number

    for step in manifest["steps"]:
        if step["op"] == "scalar":
            function = step["function"].rpartition(".")[2]
            scalars[step["name"]] = (getattr(operator, function, None) or getattr(np, function))(
                *map(value, step["operands"])
            )
        else:
            kernel = cl.Kernel(programs[step["program"]], step["kernel"])
            kernel(queue, step["global"], step["local"], *map(value, step["arguments"]))
    (output,) = manifest["outputs"]
    result = np.empty(output["shape"], output["dtype"])
    cl.enqueue_copy(queue, result, buffers[output["buffer"]])
    assert_same(result, layer(x, 0.25))
