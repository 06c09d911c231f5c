"""`jit`: trace once for each kind of argument, and run compiled code."""

import contextlib
import os
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial, update_wrapper
from types import MethodType
from typing import Any, NamedTuple

from ftrans.boundary import user_facing
from ftrans.control.base import forget_executables
from ftrans.device import Device, devices_in_use, has_choice
from ftrans.settings import active, override
from ftrans.trace import Tracer
from ftrans.transforms.arguments import Arguments, Key
from ftrans.transforms.guards import Guard, Guards, watch
from ftrans.transforms.lowering import Lowered
from ftrans.transforms.placement import chosen_device, put_on
from ftrans.transforms.retracing import Advisor
from ftrans.transforms.routing import Router
from ftrans.transforms.selection import Selection, select
from ftrans.transforms.shortcut import Shortcut, write_shortcut
from ftrans.transforms.traces import Trace, forget_shared_code, runs_natively, trace
from ftrans.transforms.trees import name_of, require_callable

_MOST_ENTRIES = 256
# Entries with one key differ in what they captured, and each keeps its own captured arrays alive.
_MOST_ENTRIES_PER_KEY = 8
_MOST_SHORTCUTS_PER_ENTRY = 4


class CacheInfo(NamedTuple):
    hits: int
    misses: int
    maxsize: int
    currsize: int


@dataclass(eq=False)
class _Entry:
    trace: Trace
    guards: Guards | None  # `None` if the trace may not be used again
    statics: list[Any]
    dict_orders: list[list[Any]]
    # One for each order of dict keys in which the arguments have come.
    shortcuts: dict[str, Shortcut] = field(default_factory=dict)

    def stand_ins(self, arguments: Arguments) -> list[tuple[Any, Any]]:
        pairs = zip(self.statics, arguments.statics, strict=True)
        return [(old, new) for old, new in pairs if old is not new]


class _Cache:
    """The traces of one jitted function, and the long path of a call."""

    def __init__(
        self,
        owner: "Jitted",
        fun: Any,
        static: Selection,
        donated: Selection,
        device: Device | None,
    ) -> None:
        self.fun, self.static, self.donated, self.device = fun, static, donated, device
        self.entries: OrderedDict[Key, list[_Entry]] = OrderedDict()
        self.router = Router(owner, self.call, static)
        self.hits, self.misses, self.size = [0], 0, 0
        self.advisor = Advisor(fun)
        # Reentrant, as comparing keys runs the user's `__eq__`, and freeing them their `__del__`.
        self.lock = threading.RLock()

    @user_facing
    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        if active.settings.disable_jit:
            return self.fun(*args, **kwargs)
        arguments = Arguments(self.fun, self.static, args, kwargs)
        entry, is_new = self.find(arguments)
        if self.device is not None and has_choice():
            with override(default_device=self.device):
                result = entry.trace.run([put_on(self.device, x) for x in arguments.operands])
        else:
            if not is_new and runs_natively():
                self.add_shortcut(entry, arguments)
            result = entry.trace.run(arguments.operands)
        if is_new and entry.guards is not None and entry.trace.program.has_effects:
            # Callbacks run only now, and what they write is the function's own doing too.
            entry.guards = entry.guards.without_own_writes()
        return result

    def find(self, arguments: Arguments) -> tuple[_Entry, bool]:
        """The entry for these arguments, and whether it had to be traced."""
        with self.lock:
            candidates = list(self.entries.get(arguments.key, ()))
            if candidates:
                self.entries.move_to_end(arguments.key)
        broken: Guard | None = None
        for entry in candidates:
            guards = entry.guards
            if guards is None:
                continue
            if guards.sees_dict_order and entry.dict_orders != arguments.dict_orders():
                continue
            each = guards.for_arguments(entry.stand_ins(arguments))
            found = next((guard for guard in each if not guard.holds()), None)
            if found is None:
                self.hits[0] += 1
                return entry, False
            broken = broken or found
        self.misses += 1
        return self.add_entry(arguments, broken), True

    def add_entry(self, arguments: Arguments, broken: Guard | None) -> _Entry:
        before = watch(arguments.roots())
        traced = trace(arguments, self.donated)
        # A captured tracer belongs to one call of an enclosing transformation.
        is_reusable = not any(isinstance(x, Tracer) for x in traced.captured)
        guards = before.without_own_writes() if is_reusable else None
        entry = _Entry(traced, guards, arguments.statics, arguments.dict_orders())
        if guards is None:
            return entry
        with self.lock:
            others = self.entries.pop(arguments.key, [])
            self.entries[arguments.key] = kept = [entry, *others][:_MOST_ENTRIES_PER_KEY]
            self.size += len(kept) - len(others)
            while self.size > _MOST_ENTRIES:
                self.size -= len(self.entries.popitem(last=False)[1])
                self.router.clear()
        self.advisor.note_guards(guards)
        if broken or not others:  # or else several threads traced the same call at once
            self.advisor.note_trace(arguments, broken, self.hits[0])
        return entry

    def add_shortcut(self, entry: _Entry, arguments: Arguments) -> None:
        """Let later calls like this one take the short path."""
        assert entry.guards is not None
        orders = repr(arguments.dict_orders())
        if orders not in entry.shortcuts and len(entry.shortcuts) < _MOST_SHORTCUTS_PER_ENTRY:
            guards = entry.guards.for_arguments(entry.stand_ins(arguments))
            with contextlib.suppress(RecursionError):  # a very deep tree keeps to the long path
                entry.shortcuts[orders] = write_shortcut(arguments, guards, entry.trace, self.hits)
        if orders in entry.shortcuts:
            self.router.add(entry.shortcuts[orders], arguments.args, arguments.kwargs)

    def clear(self) -> None:
        with self.lock:
            self.entries.clear()
            self.size = 0
        self.advisor.forget_traces()
        self.router.clear()


_caches: weakref.WeakSet[_Cache] = weakref.WeakSet()
_caches_lock = threading.RLock()


def _renew_locks() -> None:
    """A thread that held a lock at a fork does not exist in the child, and cannot release it."""
    global _caches_lock
    _caches_lock = threading.RLock()
    for cache in _caches:
        cache.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


class Jitted:
    """A function compiled by `jit`."""

    # With `__call__` in a slot, a call enters the generated short path with no method in between.
    __slots__ = ("__call__", "__dict__", "__weakref__", "_cache")
    __call__: Callable[..., Any]

    def __init__(
        self, fun: Callable[..., Any], static: Selection, donated: Selection, device: Device | None
    ) -> None:
        update_wrapper(self, fun, updated=())
        self._cache = _Cache(self, fun, static, donated, device)
        with _caches_lock:
            _caches.add(self._cache)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<jit of {name_of(self._cache.fun)}>"

    def __reduce__(self) -> Any:
        """A decorated function is pickled by its name, as plain ones are. Traces are left out."""
        cache, name = self._cache, vars(self).get("__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self:
            return name
        return Jitted, (cache.fun, cache.static, cache.donated, cache.device)

    def cache_info(self) -> CacheInfo:
        """How many calls reused a trace (`hits`) and how many traced the function (`misses`)."""
        cache = self._cache
        return CacheInfo(cache.hits[0], cache.misses, _MOST_ENTRIES, cache.size)

    def clear_cache(self) -> None:
        """Forget all traces, so that the next call traces again."""
        self._cache.clear()

    @user_facing
    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        """Trace for these arguments, which may hold `ShapeDtypeStruct`s, without running."""
        cache = self._cache
        arguments = Arguments(cache.fun, cache.static, args, kwargs, abstract=True)
        return Lowered(cache.find(arguments)[0].trace, arguments, cache.static, self)

    @user_facing
    def eval_shape(self, /, *args: Any, **kwargs: Any) -> Any:
        """The shapes and dtypes of the result, found without computing it."""
        return self.lower(*args, **kwargs).out_info


def trace_of(fun: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> tuple[Trace, Arguments]:
    """What `jit(fun)` would run, or `fun` itself if it is jitted. No cache is read or changed."""
    require_callable(fun, "jit")
    if isinstance(fun, MethodType) and isinstance(fun.__func__, Jitted):
        args, fun = (fun.__self__, *args), fun.__func__
    cache = (fun if isinstance(fun, Jitted) else jit(fun))._cache
    arguments = Arguments(cache.fun, cache.static, args, kwargs, abstract=True)
    return trace(arguments, cache.donated), arguments


@user_facing
def jit(
    fun: Callable[..., Any] | None = None,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
    keep_unused: bool = False,
    device: Device | None = None,
    backend: str | None = None,
    inline: bool = False,
) -> Any:
    """Compile `fun` to native code, once for each combination of shapes and dtypes.

    Static arguments are ordinary Python values while tracing, and each new one traces again.
    Whatever is neither an array nor a number, such as `self`, is static without being declared.
    A change to a variable or attribute that `fun` reads makes it trace again too.
    Donated arguments are deleted by the call, which may reuse their memory for its results.
    With a `device`, or the first one of a `backend`, the arguments are moved there for each call.
    `inline` and `keep_unused` are hints that change nothing here.
    """
    if fun is None:
        return partial(
            jit,
            static_argnums=static_argnums,
            static_argnames=static_argnames,
            donate_argnums=donate_argnums,
            donate_argnames=donate_argnames,
            device=device,
            backend=backend,
        )
    require_callable(fun, "jit")
    static = select(fun, static_argnums, static_argnames, "static")
    donated = select(fun, donate_argnums, donate_argnames, "donate")
    if static.positions & donated.positions or static.keywords & donated.keywords:
        raise ValueError(f"An argument of {name_of(fun)} cannot be both static and donated.")
    return Jitted(fun, static, donated, chosen_device(device, backend))


def clear_caches() -> None:
    """Forget every trace and all compiled code in memory, and give back pooled buffers."""
    with _caches_lock:
        caches = list(_caches)
    for cache in caches:
        cache.clear()
    forget_shared_code()
    forget_executables()
    for device in devices_in_use():
        device.clear_caches()
