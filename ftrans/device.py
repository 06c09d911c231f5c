"""The interface of a device. Back ends implement it and register themselves here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol


class Executable(Protocol):
    """A compiled program."""

    def __call__(self, operands: Sequence[Any]) -> list[Any]:
        """Run on concrete arrays, or NumPy arrays that are only read. Return concrete arrays.

        Donated arrays are deleted.
        """

    def attempt(self, operands: tuple[Any, ...]) -> Sequence[Any] | None:
        """The short path: run if every operand is at once seen to have the right type, device and
        layout. Otherwise do nothing and return `None`. Operands may be any objects."""


class Timing(NamedTuple):
    """Where the time of one call went. Steps are known by their position among those timed."""

    seconds: list[float]
    runs: list[int]
    timeline: list[tuple[int, float, float]]  # a step, its start and its end; it may be cut short


class Device:
    """A place where arrays live and programs run."""

    platform: str
    id: int = 0

    def compile(self, program: Any, donated: tuple[bool, ...]) -> Executable:
        """Compile a `Program` that may overwrite the inputs flagged in `donated`."""
        raise NotImplementedError

    def describe(self, program: Any, donated: tuple[bool, ...]) -> tuple[Any, str]:
        """The `Schedule` that `compile` would run, and the text of the code generated for it."""
        raise NotImplementedError(f"{self} cannot describe its code.")

    def timed(
        self, program: Any, schedule: Any, steps: Sequence[Any]
    ) -> Callable[[Sequence[Any]], Timing]:
        """Compile the schedule from `describe` to a function of operands that times `steps`."""
        raise NotImplementedError(f"{self} cannot time its kernels.")

    def put(self, array: Any) -> Any:
        """A concrete array with the elements of `array`, on this device."""
        raise NotImplementedError

    def apply(self, primitive: Any, operands: Sequence[Any], params: dict[str, Any]) -> Any:
        """Evaluate one primitive. The host does not need this: it evaluates with NumPy."""
        raise NotImplementedError

    def clear_caches(self) -> None:
        """Give back compiled code and pooled memory."""

    def __repr__(self) -> str:
        return f"{self.platform}:{self.id}"


_finders: dict[str, Callable[[], Sequence[Device]]] = {}
_in_use: set[str] = set()


def register_platform(name: str, find_devices: Callable[[], Sequence[Device]]) -> None:
    """`find_devices` is called on first use, so importing a back end can stay cheap."""
    _finders[name] = find_devices


def devices_in_use() -> list[Device]:
    """The devices of the platforms that have been asked for so far."""
    return [device for name in list(_in_use) for device in _finders[name]()]


def platform_devices(name: str) -> Sequence[Device]:
    if name not in _finders:
        raise RuntimeError(f"Unknown platform {name!r}. The platforms are {sorted(_finders)}.")
    devices = _finders[name]()
    _in_use.add(name)
    return devices


def host() -> Device:
    return platform_devices("cpu")[0]


def device_for(operands: Sequence[Any]) -> Device:
    """The device on which an operation on these operands runs."""
    return host()
