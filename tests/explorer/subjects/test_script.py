"""The script that rebuilds a plan."""

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_explorer.subjects.script import script
from fusion_explorer.subjects.subject import Subject


@pytest.mark.parametrize("name", ["a'''+str(1/0)+'''b", "a\\'", 'a"\\', "a\nb", "a\u2028\0é"])
@pytest.mark.parametrize("as_file", [False, True])
def test_names_stay_text(name, as_file):
    def function(x):
        with fk.scope(name):
            y = np.exp(x) + 1
        return np.sqrt(y)

    graph = fk.trace(function, np.ones(8, np.float32))
    plan = fk.Plan(graph).fuse("*exp_1", "*add_1").with_options(strict=as_file)
    text, names = script(Subject(plan, "", setup=("pass",)), plan), {"graph": graph}
    assert ("from_json" in text) == as_file
    exec(text.partition("program = ")[0], names)
    assert names["plan"] == plan
