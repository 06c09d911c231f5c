"""A bounded pool of large buffers, since fresh pages are slow to touch."""

from collections import deque
from typing import Any

import numpy as np

_MOST_IDLE_BYTES, _MOST_IDLE_BUFFERS = 2**30, 256
# (size, address, memory), the oldest first. Each use of it is one step, so it needs no lock.
_idle: deque[tuple[int, int, Any]] = deque()


class Lease(int):
    """The address of aligned memory, which returns to the pool when this object dies."""

    entry: tuple[int, int, Any]

    def __del__(self, idle: Any = _idle) -> None:
        if self.entry[0] <= _MOST_IDLE_BYTES:
            idle.append(self.entry)


def borrow(size: int) -> Lease:
    entry = next((entry for entry in reversed(tuple(_idle)) if entry[0] == size), None)
    try:
        _idle.remove(entry)  # type: ignore[arg-type]
    except ValueError:  # there is none, or another thread was quicker
        entry = _fresh(size)
    assert entry is not None
    lease = Lease(entry[1])
    lease.entry = entry
    return lease


def _fresh(size: int) -> tuple[int, int, Any]:
    idle = [entry[0] for entry in tuple(_idle)]
    total, count = sum(idle) + size, len(idle)
    while _idle and (total > _MOST_IDLE_BYTES or count > _MOST_IDLE_BUFFERS):
        total, count = total - _idle.popleft()[0], count - 1
    try:
        memory = np.empty(size + 64, np.uint8)
    except (MemoryError, ValueError, OverflowError):
        raise MemoryError(
            f"Unable to allocate {size} bytes ({size / 2**30:.1f} GiB) for a compiled call."
        ) from None
    return size, -(-memory.__array_interface__["data"][0] // 64) * 64, memory


def release_idle() -> None:
    _idle.clear()
