"""Public names and signatures change only on purpose, and each of them is documented."""

import pytest

from tools import public_api

NAMESPACES = dict(public_api.namespaces())


def test_names_and_signatures_match_the_snapshot():
    pinned = set(public_api.SNAPSHOT.read_text(encoding="utf-8").splitlines())
    found = set(public_api.listing())
    changes = [f"- {line}" for line in pinned - found] + [f"+ {line}" for line in found - pinned]
    shown = "\n".join(sorted(changes, key=lambda line: line[2:]))
    assert not changes, f"If these changes are meant, run `make api`:\n{shown}"


def test_every_public_name_has_a_docstring():
    def is_documented(name, value):
        # A named tuple or a dataclass without a docstring is given its signature as one.
        return (value.__doc__ or f"{name}(").partition("(")[0] != name

    bare = [path for path, module in NAMESPACES.items() if not module.__doc__]
    for path, module in NAMESPACES.items():
        bare += [
            f"{path}.{name}"
            for name, value in public_api.members(module)
            if public_api.is_ours(value) and not is_documented(name, value)
        ]
    assert bare == []


@pytest.mark.parametrize("path", NAMESPACES)
def test_a_namespace_shows_only_its_public_names(path):
    module = NAMESPACES[path]
    shown = {name for name in dir(module) if name[0].isalpha()}
    assert shown - {"strategies"} == set(module.__all__)
