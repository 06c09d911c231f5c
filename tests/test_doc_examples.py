"""The code on these pages runs, in the order in which it is shown."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/transformations.md", "docs/testing.md", "docs/jit.md", "docs/debugging.md"],
)
def test_code_blocks_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    scope = {"__name__": "page"}
    exec(compile("\n".join(blocks), page, "exec"), scope)
    for name, test in scope.items():
        if name.startswith("test_"):
            test()
