"""The ONNX package's own node tests, for every operator in the table. Many cases share one build."""

import functools
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import fusion_kernels as fk
from fusion_kernels.frontends.onnx.support import SUPPORTED, standard_opset
from fusion_kernels.graph.evaluate import evaluate

DOCS = Path(__file__).parents[4] / "docs" / "onnx.md"
# What docs/onnx.md gives as limits. Any other refusal fails.
LIMITS = re.compile(
    r".* the type (bfloat16|float[468]\w+|u?int[24]|string)|inputs of a type that is no tensor|Optional"
    r"|Dropout with training_mode|Scatter(Elements|ND) with the mean of integers"
)
BATCHES = 12


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict
    expected: dict
    tolerances: dict
    graph: fk.Graph

    def check(self, results):
        for name, expected in self.expected.items():
            pairs = (
                zip(results[name], expected, strict=True)
                if type(expected) is list
                else [(results[name], expected)]
            )
            for ours, theirs in pairs:
                assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), self.name
                if theirs.dtype.kind == "f":
                    np.testing.assert_allclose(ours, theirs, **self.tolerances, err_msg=self.name)
                else:
                    np.testing.assert_array_equal(ours, theirs, err_msg=self.name)


def by_name(declared, given):
    def converted(value):
        if isinstance(value, onnx.TensorProto):
            return numpy_helper.to_array(value)
        return value if value is None or type(value) is list else np.asarray(value)

    return {each.name: converted(value) for each, value in zip(declared, given, strict=True)}


@functools.cache
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        collected = collect_testcases(None)
    found, refused = [], set()
    for case in collected:
        graph = case.model.graph
        if "_expanded" in case.name or not {node.op_type for node in graph.node} <= SUPPORTED:
            continue
        inputs, expected = map(by_name, (graph.input, graph.output), case.data_sets[0])
        try:
            imported = fk.from_onnx(case.model, inputs)
        except fk.UnsupportedModelError as error:
            refused.update(error.operators)
        else:
            found.append(
                Case(
                    case.name, case.model, inputs, expected, {"rtol": case.rtol, "atol": case.atol}, imported
                )
            )
    return found, refused


def run_together(chosen, **options):
    """Each case is a function, with its own opset, in one model."""
    nodes, functions, examples, weights, outputs = [], [], {}, [], []
    for case in chosen:
        graph, own = (
            case.model.graph,
            [[f"{case.name}/{name}" for name in names] for names in (case.inputs, case.expected)],
        )
        body = [helper.make_node("Constant", [], [each.name], value=each) for each in graph.initializer]
        opset = [helper.make_opsetid("", standard_opset(case.model))]
        functions.append(
            helper.make_function(
                "test", case.name, [*case.inputs], [*case.expected], [*body, *graph.node], opset
            )
        )
        nodes.append(helper.make_node(case.name, *own, name=f"{case.name}/", domain="test"))
        for name, (short, value) in zip(own[0], case.inputs.items(), strict=True):
            if short in case.graph.inputs:
                examples[name] = value
            else:  # It decides a shape.
                weights.append(numpy_helper.from_array(value, name))
        outputs += map(helper.make_empty_tensor_value_info, own[1])
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in examples.items()
    ]
    model = helper.make_model(
        helper.make_graph(nodes, "cases", inputs, outputs, weights), functions=functions
    )
    results = fk.Plan(fk.from_onnx(model, examples)).with_options(**options).compile()(**examples)
    check_all(chosen, lambda case: {name: results[f"{case.name}/{name}"] for name in case.expected})


def check_all(chosen, results_of):
    failures = []
    for case in chosen:
        try:
            case.check(results_of(case))
        except AssertionError as error:
            failures.append(str(error))
    assert not failures, "\n".join(failures)


def test_only_the_documented_limits_are_refused():
    found, refused = cases()
    assert len(found) > 700
    assert [each for each in refused if not LIMITS.fullmatch(each)] == []


def test_the_docs_list_the_operators():
    section = DOCS.read_text().partition("## Operators")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| [^|]+ \| (.+) \|$", section.partition("\n### ")[0], re.MULTILINE)
    assert sorted(name for row in rows[1:] for name in row.split(", ")) == sorted(SUPPORTED)


def test_every_case_gives_a_graph_that_means_the_same():
    def evaluated(case):
        values = evaluate(case.graph, case.graph.signature.bind((), case.inputs))
        return case.graph.signature.results([values[name] for name in case.graph.outputs], (), {})

    check_all(cases()[0], evaluated)


def test_a_case_of_every_fourth_operator_on_the_device():
    last = {case.model.graph.node[-1].op_type: case for case in cases()[0] if case.graph.kernels}
    run_together([last[name] for name in sorted(last)[::4]])


@pytest.mark.thorough
def test_every_case_folds_when_its_inputs_are_weights():
    def folded(case):
        model = onnx.ModelProto.FromString(case.model.SerializeToString())
        model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in case.inputs.items())
        graph = fk.from_onnx(model)
        assert not graph.kernels, case.name
        return graph.signature.results([], (), {})

    check_all(cases()[0], folded)


@pytest.mark.thorough
@pytest.mark.parametrize("target", ["cpu", "gpu"])
@pytest.mark.parametrize("batch", range(BATCHES))
def test_every_case_on_the_device(batch, target):
    found = cases()[0]
    size = -(-len(found) // BATCHES)
    run_together(found[batch * size : (batch + 1) * size], target=target)
