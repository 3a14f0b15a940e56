"""The examples of docs/training.md, which train a network on the device."""

import re
from pathlib import Path


def test_the_examples_run():
    page = (Path(__file__).parents[4] / "docs" / "training.md").read_text()
    names = {"__name__": "__main__"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["count"] == 1000
    assert names["scale"] > 2**15
