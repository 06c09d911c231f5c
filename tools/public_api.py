"""The public names of ftrans and their signatures. The manual and the tests both read them here.

`make api` rewrites the snapshot in tests/public_api.txt, after a change that is meant.
"""

import enum
import inspect
import typing
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import ftrans

SNAPSHOT = Path(__file__).parent.parent / "tests" / "public_api.txt"
# `ndarray` is `Array` again, and the methods of a `Device` are for back ends.
_WITHOUT_METHODS = ("ndarray", "Device")


def namespaces(module: ModuleType = ftrans, path: str = "ftrans") -> Iterator[tuple[str, Any]]:
    """Every public module, with the path by which users reach it."""
    yield path, module
    # `strategies` needs an extra, so `from ftrans.testing import *` must not ask for it.
    optional = ["strategies"] if module is ftrans.testing else []
    for name in sorted({*module.__all__, *optional}):
        if inspect.ismodule(value := getattr(module, name)):
            yield from namespaces(value, f"{path}.{name}")


def is_ours(value: Any) -> bool:
    """Whether ftrans defines it. Others' signatures and docstrings change with their versions."""
    value = value.fget if isinstance(value, property) else value
    module = str(getattr(value, "__module__", ""))
    return module.partition(".")[0] == "ftrans" and typing.get_origin(value) is None


def methods(cls: type, public: list[Any]) -> Iterator[tuple[str, Any]]:
    """Its methods and properties, but for those that a public base class has too."""
    bases = [base for base in cls.__mro__[1:] if any(base is value for value in public)]
    for name, member in inspect.getmembers(cls):
        is_method = inspect.isroutine(member) or isinstance(member, property)
        is_new = not any(hasattr(base, name) for base in bases)
        if not name.startswith("_") and is_method and is_new and is_ours(member):
            yield name, member


def members(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """What a module offers beside modules; each class is followed by its methods."""
    names = sorted(module.__all__, key=lambda name: (name.lower(), name))
    values = [getattr(module, name) for name in names]
    for name, value in zip(names, values, strict=True):
        if not inspect.ismodule(value):
            yield name, value
        if inspect.isclass(value) and is_ours(value) and name not in _WITHOUT_METHODS:
            for attribute, member in methods(value, [ftrans.Array, *values]):
                yield f"{name}.{attribute}", member


class _Default(str):
    """A default value as text that holds no address and is the same in every Python."""

    def __new__(cls, value: Any) -> "_Default":
        text = getattr(value, "__name__", None) or repr(value)
        return super().__new__(cls, "..." if " at 0x" in text else text)

    __repr__ = str.__str__


def signature(value: Any) -> str:
    """The parameters with their defaults, or nothing for what is not our function or class."""
    if not callable(value) or not is_ours(value) or isinstance(value, enum.EnumType):
        return ""
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # a class that inherits a built-in constructor
        return ""
    plain = [
        each.replace(
            annotation=each.empty,
            default=each.empty if each.default is each.empty else _Default(each.default),
        )
        for each in parameters
    ]
    return str(inspect.Signature(plain))


def listing() -> list[str]:
    return [
        f"{path}.{name}{signature(value)}"
        for path, module in namespaces()
        for name, value in members(module)
    ]


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(listing()) + "\n", encoding="utf-8")
