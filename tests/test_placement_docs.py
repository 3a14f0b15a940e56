import re
from pathlib import Path

import pytest

import fusion_kernels as fk

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("page", ["placement.md", "repeat.md"])
def test_the_examples_run(page):
    for language, text in re.findall(r"```(python|yaml)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
        if language == "yaml":
            assert fk.Rules.from_yaml(text).devices
        else:
            exec(text, {"__name__": "__main__"})
