"""Small ONNX models, written in ONNX's text syntax."""

import numpy as np
import onnx
import onnxruntime


def model(text, opset=18, **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]>\n'
    parsed = onnx.parser.parse_model(header + text)
    parsed.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()
    )
    return parsed


def reference(source, inputs):
    """What onnxruntime gives for a model or a file, by the names of the outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    given = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
    session = onnxruntime.InferenceSession(given, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))
