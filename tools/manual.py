"""MkDocs hooks: the front page comes from the README, and the API reference from the docstrings.

The reference reads the imported package, since several namespaces are assembled at import time.
"""

import inspect
import re
import sys
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from tools import public_api  # noqa: E402


def front_page():
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    return re.sub(r"\[([^]]+)\]\(LICENSE\)", r"\1", text).replace("](docs/", "](")


def page_of(path):
    """The many small modules of `scipy.stats` share a page."""
    return "ftrans.scipy.stats" if path.startswith("ftrans.scipy.stats.") else path


def escaped(docstring):
    """Outside code, keep `a[i][j]` and `a[i](x)` from being read as links."""
    parts = re.split(r"(`[^`]*`|^    .*$)", docstring, flags=re.MULTILINE)
    parts[::2] = [re.sub(r"([\[<*])", r"\\\1", part) for part in parts[::2]]
    return "".join(parts)


def entry(path, name, value, level):
    lines = [f"{'#' * (level + name.count('.'))} `{name}`"]
    if public_api.is_ours(value):
        lines.append(f"```python\n{path}.{name}{public_api.signature(value)}\n```")
        lines.append(escaped(inspect.getdoc(value) or ""))
    elif inspect.isclass(value) or inspect.isroutine(value):
        lines.append(f"The same as `{value.__module__}.{value.__name__}`.")
    else:
        lines.append(f"`{value!r}`")
    return lines


def reference_pages():
    pages = {}
    for path, module in public_api.namespaces():
        level = 1 if page_of(path) == path else 2
        # A package's first paragraph is for users, and the rest for those who edit its folder.
        summary = inspect.getdoc(module).split("\n\n")[0]
        lines = pages.setdefault(page_of(path), [])
        lines += [f"{'#' * level} `{path}`", escaped(summary)]
        for name, value in public_api.members(module):
            lines += entry(path, name, value, level + 1)
    return {page: "\n\n".join(lines) for page, lines in pages.items()}


def on_config(config):
    config.nav.append({"API reference": [{page: f"api/{page}.md"} for page in reference_pages()]})


def on_files(files, config):
    files.append(File.generated(config, "index.md", content=front_page()))
    for page, text in reference_pages().items():
        files.append(File.generated(config, f"api/{page}.md", content=text))
