"""Checkpoints: a pytree in a safetensors file, bit for bit and without pickle.

The leaves are the file's tensors. Its metadata holds the format's version and an outline of the
tree as JSON. `docs/checkpoints.md` defines the format.
"""

import collections
import contextlib
import functools
import json
import os
import stat
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from ftrans import optim, promotion, pytrees, tree_util
from ftrans.array import Array, HostArray, as_array, from_host, is_array_like, type_of
from ftrans.promotion import Weak
from ftrans.trace import Tracer

__all__ = ["load", "save"]

FORMAT_VERSION = "1"
_VERSION_KEY, _OUTLINE_KEY = "ftrans.version", "ftrans.tree"
_DTYPE_CODES = {
    promotion.bool_: "BOOL",
    promotion.bfloat16: "BF16",
    **{
        dtype: f"{dtype.kind.upper()}{8 * dtype.itemsize}"
        for dtype in promotion.KINDS
        if dtype.kind in "iuf" and dtype != promotion.bfloat16
    },
}

Outline = dict[str, Any]
FilePath = str | os.PathLike[str]


def _labels(path: tree_util.KeyPath) -> tuple[Any, ...]:
    """The dict keys, field names and positions along a key path."""
    return tuple(
        step.key if isinstance(step, tree_util.DictKey) else tree_util.keystr((step,), simple=True)
        for step in path
    )


def _dotted(path: tree_util.KeyPath) -> str:
    return tree_util.keystr(path, simple=True, separator=".")


def _place(path: tree_util.KeyPath) -> str:
    return f"tree{tree_util.keystr(path)}"


def _as_tensor(values: HostArray) -> HostArray:
    """Keys and complex numbers have no dtype in safetensors, so they get a last axis of two."""
    if values.dtype == promotion.key:
        state = values.view(np.uint64)
        return np.stack([state >> 32, state], axis=-1).astype(np.uint32)
    return np.stack([values.real, values.imag], axis=-1) if values.dtype.kind == "c" else values


def _from_pairs(pairs: HostArray, kind: str) -> HostArray:
    first, second = np.moveaxis(pairs, -1, 0)
    if kind == "key" and pairs.dtype == np.uint32:
        return np.asarray(first.astype(np.uint64) << 32 | second).view(promotion.key)
    if kind == "complex" and pairs.dtype in (np.float32, np.float64):
        return pairs.view(promotion.complex_dtype(pairs.dtype))[..., 0]
    raise ValueError(f"pairs of {pairs.dtype} cannot be of kind {kind!r}")


def _outline_leaf(leaf: Any, path: tree_util.KeyPath, tensors: dict[str, HostArray]) -> Outline:
    if type(leaf) in (bool, int, str):
        return {"value": leaf}
    if isinstance(leaf, Tracer):
        raise TypeError(
            f"save got a traced value at {_place(path)}. Return the tree from the transformed "
            "function and save it there."
        )
    if not is_array_like(leaf):
        raise TypeError(
            f"save stores arrays, numbers and strings, but {_place(path)} is a "
            f"{type(leaf).__name__}. If it is a container, register it with `ftrans.tree_util`."
        )
    array, name = as_array(leaf), _dotted(path) or "value"
    while name in tensors or name == "__metadata__":
        name += "'"
    tensors[name] = _as_tensor(np.asarray(array))
    details = {
        "pairs": {"k": "key", "c": "complex"}.get(array.type.kind),
        "weak": int(array.type.weak),
        "python": type(leaf) in (float, complex),
    }
    return {"tensor": name} | {key: detail for key, detail in details.items() if detail}


def _require_plain(key: Any, path: tree_util.KeyPath) -> Any:
    if type(key) is tuple:
        return [_require_plain(part, path) for part in key]
    if isinstance(key, np.integer):
        return int(key)
    if key is None or isinstance(key, (str, int, float)):
        return key
    raise TypeError(
        f"save stores dict keys that are strings, numbers or tuples of them, but {_place(path)} "
        f"has the key {key!r}."
    )


def _outline(node: Any, path: tree_util.KeyPath, tensors: dict[str, HostArray]) -> Outline:
    """Describe `node` in JSON's terms, and add its arrays to `tensors`."""
    if node is None:
        return {"value": None}
    pairs, top = tree_util.tree_flatten_with_path(node, lambda child: child is not node)
    if top.is_leaf():
        return _outline_leaf(node, path, tensors)
    children = {_labels(step)[0]: _outline(child, path + step, tensors) for step, child in pairs}
    if type(node) in (list, tuple):
        return {type(node).__name__: list(children.values())}
    if type(node) in (dict, collections.OrderedDict, collections.defaultdict):
        kind = "ordered_dict" if type(node) is collections.OrderedDict else "dict"
        return {kind: [[_require_plain(key, path), children[key]] for key in node]}
    fields = [[_require_plain(label, path), child] for label, child in children.items()]
    return {"record": fields, "class": type(node).__name__}


@contextlib.contextmanager
def _replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once all of it is on the disk."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(f"save writes one regular file, and {os.fspath(path)!r} is something else.")
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".{name[:50]}.{os.urandom(6).hex()}.partial")
    try:
        with open(draft, "xb") as file:
            if os.path.exists(target):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def _write(file: BinaryIO, tensors: dict[str, HostArray], metadata: dict[str, str]) -> None:
    """Stream the tensors out. The library would copy them all first, or hide why a write failed."""
    # With the widest elements first, every tensor is aligned.
    ordered = sorted(tensors.items(), key=lambda item: -item[1].itemsize)
    header: dict[str, Any] = {"__metadata__": metadata}
    start = 0
    for name, x in ordered:
        span = [start, start + x.nbytes]
        header[name] = {"dtype": _DTYPE_CODES[x.dtype], "shape": x.shape, "data_offsets": span}
        start += x.nbytes
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for _, x in ordered:
        file.write(x.ravel().view(np.uint8).data)


def save(path: FilePath, tree: Any) -> None:
    """Write a pytree of arrays, random keys, numbers and strings to a safetensors file.

    If the save fails or the process is killed, a file that was at `path` stays whole.
    """
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(
            f"save takes the path and then the tree, but got a {type(path).__name__} first."
        )
    pytrees.flatten(tree)  # refuses a tree that contains itself
    tensors: dict[str, HostArray] = {}
    outline = json.dumps(_outline(tree, (), tensors), separators=(",", ":"))
    with _replacing(path) as file:
        _write(file, tensors, {_VERSION_KEY: FORMAT_VERSION, _OUTLINE_KEY: outline})


def _read(path: str) -> tuple[dict[str, HostArray], dict[str, str]]:
    import safetensors

    # Python's errors for a missing or forbidden file are better than the library's.
    with open(path, "rb"):
        pass
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            names = file.keys()
            for name in names:
                if (code := file.get_slice(name).get_dtype()) not in (
                    *_DTYPE_CODES.values(),
                    "C64",
                ):
                    raise ValueError(f"{name!r} in {path} has dtype {code}, which ftrans lacks.")
            return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
    except (safetensors.SafetensorError, OSError) as error:
        raise ValueError(f"{path} is cut short, or is not a safetensors file ({error}).") from None


@functools.lru_cache(maxsize=256)
def _record_class(name: str, fields: tuple[str, ...]) -> Any:
    """The optimizer state of this name and these fields, or else a named tuple that looks alike."""
    known = getattr(optim, name, None)
    if isinstance(known, type) and getattr(known, "_fields", None) == fields:
        return known
    return collections.namedtuple(name if name.isidentifier() else "Record", fields, rename=True)


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _rebuild(
    outline: Outline, tensors: dict[str, HostArray], labels: tuple[Any, ...], leaves: dict[Any, Any]
) -> Any:
    """The tree that `outline` describes. Its leaves are also put in `leaves`, by their labels."""

    def children(pairs: Any) -> dict[Any, Any]:
        keyed = [(_hashable(label), child) for label, child in pairs]
        return {label: _rebuild(child, tensors, (*labels, label), leaves) for label, child in keyed}

    match outline:
        case {"value": None}:
            return None
        case {"value": leaf}:
            pass
        case {"tensor": name}:
            values = tensors[name]
            values = _from_pairs(values, outline["pairs"]) if "pairs" in outline else values
            leaf = (
                values.item()
                if outline.get("python")
                else from_host(values, Weak(outline.get("weak", 0)))
            )
        case {"list": items} | {"tuple": items}:
            found = children((str(position), item) for position, item in enumerate(items))
            return list(found.values()) if "list" in outline else tuple(found.values())
        case {"dict": pairs}:
            return children(pairs)
        case {"ordered_dict": pairs}:
            return collections.OrderedDict(children(pairs))
        case {"record": pairs, "class": name}:
            found = children(pairs)
            return _record_class(name, tuple(map(str, found)))(*found.values())
        case _:
            raise ValueError(f"unknown node {str(outline)[:80]}")
    leaves[labels] = leaf
    return leaf


def _shape_of(leaf: Any) -> tuple[int, ...]:
    return type_of(leaf).shape if is_array_like(leaf) else tuple(getattr(leaf, "shape", ()))


def _is_key(leaf: Any) -> bool:
    return getattr(leaf, "dtype", None) == promotion.key


def _fill(like: Any, saved: dict[Any, Any], label_of: Any, file: str) -> Any:
    """`like`, with the leaves that `saved` has under `label_of(path)`."""
    unused = dict(saved)

    def take(path: tree_util.KeyPath, template: Any) -> Any:
        if label_of(path) not in unused:
            raise ValueError(f"`like` has a leaf at {_place(path)}, but {file} has none there.")
        leaf = unused.pop(label_of(path))
        if _shape_of(leaf) != _shape_of(template):
            raise ValueError(
                f"{_place(path)} has shape {_shape_of(leaf)} in {file}, "
                f"but shape {_shape_of(template)} in `like`."
            )
        if _is_key(leaf) != _is_key(template):
            raise ValueError(f"{_place(path)} is a random key in only one of {file} and `like`.")
        return leaf

    filled = tree_util.tree_map_with_path(take, like)
    if unused:
        names = [x if isinstance(x, str) else ".".join(map(str, x)) for x in unused]
        raise ValueError(f"{file} has {len(names)} leaves that `like` lacks, such as {names[:5]}.")
    return filled


def load(path: FilePath, like: Any = None) -> Any:
    """Read what `save` wrote, or another program's safetensors file as a flat dict.

    `like` is a tree of arrays or of `ShapeDtypeStruct`s with the same leaves and shapes. The
    result has its classes and static data, and the file's values and dtypes. Without it, a class
    other than an optimizer's state comes back as a named tuple of its children.
    """
    file = os.fspath(path)
    tensors, metadata = _read(file)
    if _VERSION_KEY not in metadata:
        flat: dict[str, Array] = {name: from_host(values) for name, values in tensors.items()}
        return flat if like is None else _fill(like, flat, _dotted, file)
    if metadata[_VERSION_KEY] != FORMAT_VERSION:
        raise ValueError(
            f"{file} has checkpoint format version {metadata[_VERSION_KEY]}, but this ftrans reads "
            f"only version {FORMAT_VERSION}. Upgrade ftrans to open it."
        )
    leaves: dict[Any, Any] = {}
    try:
        tree = _rebuild(json.loads(metadata[_OUTLINE_KEY]), tensors, (), leaves)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"The outline of the tree in {file} is damaged ({error!r}).") from None
    return tree if like is None else _fill(like, leaves, _labels, file)
