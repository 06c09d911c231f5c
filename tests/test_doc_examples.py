"""The Python blocks of each page run, in the order in which they are shown, as one script.

A block below a line such as `<!-- needs gpu -->` or `<!-- needs jax optax -->` is left out where
that is missing. Functions named `test_*` are called at the end.
"""

import importlib.util
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import ftrans

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(?:<!-- needs ([\w ]+) -->\s*)?```python\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CALL_TESTS = """
for name, test in list(globals().items()):
    if name.startswith("test_") and callable(test):
        test()
"""


def has(need):
    if need != "gpu":
        return importlib.util.find_spec(need) is not None
    try:
        return bool(ftrans.devices("gpu"))
    except (ImportError, RuntimeError):
        return False


def script_of(text):
    """The code, on the same lines as in the page; and what the blocks that were left out need."""
    script, missing = "", set()
    for block in BLOCK.finditer(text):
        lacking = {need for need in (block[1] or "").split() if not has(need)}
        missing |= lacking
        if not lacking:
            script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n"))
            script += textwrap.dedent(block[2])
    return script, missing


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text(encoding="utf-8")],
    ids=lambda page: page.stem,
)
def test_code_blocks_run(page, tmp_path):
    script, missing = script_of(page.read_text(encoding="utf-8"))
    path = tmp_path / f"page_{page.stem}.py"
    path.write_text(f"{script}\n{CALL_TESTS}\n", encoding="utf-8")
    finished = subprocess.run(
        [sys.executable, path],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(Path(ftrans.__file__).parent.parent)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    if missing:
        pytest.skip(f"the other blocks passed, but some need {', '.join(sorted(missing))}")


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/(\w+\.md)", PAGES[0].read_text(encoding="utf-8")))
    assert listed == {page.name for page in PAGES[1:]}
