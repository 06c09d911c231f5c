"""Pytrees: nests of tuples, lists, dicts, `None` and registered classes, with arrays as leaves.

A dict is read, and rebuilt, in the order of its sorted keys. `None` is a node without leaves.
`ftrans.tree` has shorter names for the functions that most programs need.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import optree

from ftrans import boundary as _boundary
from ftrans import pytrees

__all__ = [
    "DictKey",
    "FlattenedIndexKey",
    "GetAttrKey",
    "KeyPath",
    "Partial",
    "PyTreeDef",
    "SequenceKey",
    "all_leaves",
    "keystr",
    "register_dataclass",
    "register_pytree_node",
    "register_pytree_node_class",
    "register_pytree_with_keys",
    "register_pytree_with_keys_class",
    "register_static",
    "tree_all",
    "tree_broadcast",
    "tree_flatten",
    "tree_flatten_with_path",
    "tree_leaves",
    "tree_leaves_with_path",
    "tree_map",
    "tree_map_with_path",
    "tree_reduce",
    "tree_structure",
    "tree_transpose",
    "tree_unflatten",
    "treedef_children",
    "treedef_is_leaf",
    "treedef_tuple",
]

PyTreeDef = pytrees.Structure
KeyPath = tuple[Any, ...]
IsLeaf = Callable[..., bool] | None
Class = TypeVar("Class", bound=type)
_MISSING: Any = object()


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    """The step of a key path that goes to item `idx` of a list or tuple."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx}]"


@dataclasses.dataclass(frozen=True)
class DictKey:
    """The step of a key path that goes to the entry `key` of a dict."""

    key: Hashable

    def __str__(self) -> str:
        return f"[{self.key!r}]"


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    """The step of a key path that goes to the attribute `name`."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"


@dataclasses.dataclass(frozen=True)
class FlattenedIndexKey:
    """The step of a key path that goes to child `key` of a class that was registered unnamed."""

    key: int

    def __str__(self) -> str:
        return f"[<flat index {self.key}>]"


class _KeyedEntry(optree.PyTreeEntry):
    """Carries the key that a registered class gave to a child, for paths and error messages."""

    __slots__ = ()

    def codify(self, node: str = "") -> str:
        return f"{node}{self.entry}"


def _key_of(entry: optree.PyTreeEntry) -> Any:
    if isinstance(entry, _KeyedEntry):
        return entry.entry
    if isinstance(entry, optree.NamedTupleEntry):
        return GetAttrKey(entry.field)
    if isinstance(entry, optree.GetAttrEntry):
        return GetAttrKey(entry.name)
    if isinstance(entry, optree.MappingEntry):
        return DictKey(entry.key)
    if isinstance(entry, optree.SequenceEntry):
        return SequenceKey(entry.index)
    return FlattenedIndexKey(entry.entry)


def _paths(structure: PyTreeDef) -> list[KeyPath]:
    return [tuple(map(_key_of, accessor)) for accessor in structure.accessors()]


def keystr(keys: KeyPath, *, simple: bool = False, separator: str = "") -> str:
    """A key path as text, such as `['layers'][0].bias`; if `simple`, without the punctuation."""

    def bare(key: Any) -> str:
        if isinstance(key, (SequenceKey, DictKey, GetAttrKey, FlattenedIndexKey)):
            (key,) = vars(key).values()
        return str(key)

    return separator.join(map(bare if simple else str, keys))


def tree_flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], PyTreeDef]:
    """The leaves of `tree` and its structure. Subtrees for which `is_leaf` holds stay whole."""
    leaves, structure = pytrees.flatten(tree, is_leaf)
    return leaves, pytrees.with_sorted_keys(structure)


def tree_unflatten(treedef: PyTreeDef, leaves: Iterable[Any]) -> Any:
    """The tree that has this structure and these leaves."""
    if not isinstance(treedef, PyTreeDef):
        raise TypeError(
            f"unflatten takes the structure first and then the leaves, but its first argument "
            f"is a {type(treedef).__name__}."
        )
    return treedef.unflatten(leaves)


def tree_leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves of `tree`, in order."""
    return pytrees.flatten(tree, is_leaf)[0]


def tree_structure(tree: Any, is_leaf: IsLeaf = None) -> PyTreeDef:
    """All of `tree` but its leaves."""
    return tree_flatten(tree, is_leaf)[1]


def _subtrees_at_leaves(structure: PyTreeDef, other: Any) -> list[Any]:
    try:
        return structure.flatten_up_to(other)
    except ValueError:
        path, wanted, found = _first_mismatch(structure, tree_structure(other))
        raise ValueError(
            f"The trees do not match at tree{path}: the first has {wanted} where another has "
            f"{found}. `None` is a node without leaves, unless `is_leaf` says otherwise."
        ) from None


def _first_mismatch(prefix: PyTreeDef, full: PyTreeDef) -> tuple[str, str, str]:
    """Where `prefix` fails to be a prefix of `full`, and what each has there."""
    top = prefix.one_level()
    if top is not None and top == full.one_level():
        for step, left, right in zip(
            pytrees.leaf_paths(top), prefix.children(), full.children(), strict=True
        ):
            if not left.is_prefix(right):
                path, wanted, found = _first_mismatch(left, right)
                return step + path, wanted, found
    return "", pytrees.describe(prefix), pytrees.describe(full)


def tree_map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """A tree like `tree`, of `f(leaf, *others)`, the others coming from that place in `rest`."""
    leaves, structure = tree_flatten(tree, is_leaf)
    others = [_subtrees_at_leaves(structure, other) for other in rest]
    return structure.unflatten([f(*row) for row in zip(leaves, *others, strict=True)])


def tree_reduce(
    function: Callable[[Any, Any], Any],
    tree: Any,
    initializer: Any = _MISSING,
    is_leaf: IsLeaf = None,
) -> Any:
    """Fold `function` over the leaves from the left, starting with `initializer` if given."""
    start = () if initializer is _MISSING else (initializer,)
    return functools.reduce(function, tree_leaves(tree, is_leaf), *start)


def tree_all(tree: Any, *, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf is true."""
    return all(tree_leaves(tree, is_leaf))


def tree_broadcast(prefix_tree: Any, full_tree: Any, is_leaf: IsLeaf = None) -> Any:
    """A tree like `full_tree`, in which each leaf of `prefix_tree` fills the subtree below it."""

    def fill(value: Any, subtree: Any) -> Any:
        return tree_map(lambda _: value, subtree)

    return tree_map(fill, prefix_tree, full_tree, is_leaf=is_leaf)


def tree_transpose(
    outer_treedef: PyTreeDef, inner_treedef: PyTreeDef | None, pytree_to_transpose: Any
) -> Any:
    """Turn a tree of trees inside out, such as a list of dicts into a dict of lists."""
    leaves, structure = pytrees.flatten(pytree_to_transpose)
    if inner_treedef is None:
        inner_treedef = tree_structure(_subtrees_at_leaves(outer_treedef, pytree_to_transpose)[0])
    width = inner_treedef.num_leaves
    if len(leaves) != outer_treedef.num_leaves * width:
        expected = pytrees.describe(outer_treedef.compose(inner_treedef))
        raise TypeError(
            f"transpose expected a tree like {expected}, but got {pytrees.describe(structure)}."
        )
    columns = [outer_treedef.unflatten(leaves[start::width]) for start in range(width)]
    return inner_treedef.unflatten(columns)


def _flatten_by_path(tree: Any, is_leaf: Callable[..., bool], path: KeyPath) -> PyTreeDef:
    """The structure of `tree` when `is_leaf` is told each subtree's path."""
    if is_leaf(path, tree):
        return tree_structure(0)
    # The first question is about the root; a child can be the very same object only in a cycle.
    children, top = pytrees.flatten(tree, lambda node: node is not tree)
    if top.is_leaf():
        return top
    parts = iter(
        [
            _flatten_by_path(child, is_leaf, path + step)
            for step, child in zip(_paths(top), children, strict=True)
        ]
    )
    return top.transform(None, lambda _: next(parts))


def tree_flatten_with_path(
    tree: Any, is_leaf: IsLeaf = None, is_leaf_takes_path: bool = False
) -> tuple[list[tuple[KeyPath, Any]], PyTreeDef]:
    """Like `tree_flatten`, with each leaf as a pair of its key path and itself."""
    if is_leaf is not None and is_leaf_takes_path:
        structure = _flatten_by_path(tree, is_leaf, ())
        leaves = structure.flatten_up_to(tree)
    else:
        leaves, structure = pytrees.flatten(tree, is_leaf)
    return list(zip(_paths(structure), leaves, strict=True)), pytrees.with_sorted_keys(structure)


def tree_leaves_with_path(
    tree: Any, is_leaf: IsLeaf = None, is_leaf_takes_path: bool = False
) -> list[tuple[KeyPath, Any]]:
    """The leaves of `tree`, each as a pair of its key path and itself."""
    return tree_flatten_with_path(tree, is_leaf, is_leaf_takes_path)[0]


def tree_map_with_path(
    f: Callable[..., Any],
    tree: Any,
    *rest: Any,
    is_leaf: IsLeaf = None,
    is_leaf_takes_path: bool = False,
) -> Any:
    """Like `tree_map`, but `f` gets the leaf's key path as its first argument."""
    pairs, structure = tree_flatten_with_path(tree, is_leaf, is_leaf_takes_path)
    others = [_subtrees_at_leaves(structure, other) for other in rest]
    return structure.unflatten([f(*pair, *row) for pair, *row in zip(pairs, *others, strict=True)])


def all_leaves(iterable: Iterable[Any], is_leaf: IsLeaf = None) -> bool:
    """Whether no item is a container."""
    return all(tree_structure(item, is_leaf).is_leaf() for item in iterable)


def treedef_children(treedef: PyTreeDef) -> list[PyTreeDef]:
    """The structures directly below the root."""
    return treedef.children()


def treedef_is_leaf(treedef: PyTreeDef) -> bool:
    """Whether the structure is a single node: a leaf, or an empty container."""
    return treedef.num_nodes == 1


def treedef_tuple(treedefs: Iterable[PyTreeDef]) -> PyTreeDef:
    """The structure of a tuple whose items have these structures."""
    return optree.treespec_tuple(treedefs, namespace=pytrees.NAMESPACE)


def _register(
    cls: Any, flatten: Callable[[Any], Any], unflatten: Callable[[Any, Any], Any], entry: Any
) -> None:
    optree.register_pytree_node(
        cls, flatten, unflatten, path_entry_type=entry, namespace=pytrees.NAMESPACE
    )


def register_pytree_node(
    nodetype: type,
    flatten_func: Callable[[Any], tuple[Iterable[Any], Any]],
    unflatten_func: Callable[[Any, Any], Any],
    flatten_with_keys_func: Callable[[Any], tuple[Iterable[tuple[Any, Any]], Any]] | None = None,
) -> None:
    """Make a class a container.

    `flatten_func(node)` returns `(children, static)`, where `static` is hashable and holds no
    array. `unflatten_func(static, children)` builds the node again, from children of any type.
    """
    if flatten_with_keys_func is None:
        _register(nodetype, flatten_func, unflatten_func, optree.FlattenedEntry)
    else:
        register_pytree_with_keys(nodetype, flatten_with_keys_func, unflatten_func, flatten_func)


def register_pytree_with_keys(
    nodetype: type,
    flatten_with_keys: Callable[[Any], tuple[Iterable[tuple[Any, Any]], Any]],
    unflatten_func: Callable[[Any, Any], Any],
    flatten_func: Callable[[Any], tuple[Iterable[Any], Any]] | None = None,
) -> None:
    """Like `register_pytree_node`, with each child given as a pair of its key and itself.

    `flatten_func` must agree with `flatten_with_keys`. Structures always record their keys, so
    it is never needed.
    """

    def flatten(node: Any) -> tuple[list[Any], Any, list[Any]]:
        keyed, static = flatten_with_keys(node)
        pairs = list(keyed)
        return [child for _, child in pairs], static, [key for key, _ in pairs]

    _register(nodetype, flatten, unflatten_func, _KeyedEntry)


def register_pytree_node_class(cls: Class) -> Class:
    """Decorate a class with `tree_flatten(self)` and `tree_unflatten(cls, static, children)`."""
    register_pytree_node(cls, cls.tree_flatten, cls.tree_unflatten)  # type: ignore[attr-defined]
    return cls


def register_pytree_with_keys_class(cls: Class) -> Class:
    """Decorate a class that has the methods `tree_flatten_with_keys` and `tree_unflatten`."""
    methods: Any = cls
    register_pytree_with_keys(cls, methods.tree_flatten_with_keys, methods.tree_unflatten)
    return cls


def register_static(cls: Class) -> Class:
    """Make the instances of a hashable class part of the structure: nodes without leaves."""
    register_pytree_node(cls, lambda node: ((), node), lambda node, _: node)
    return cls


def register_dataclass(
    nodetype: Class,
    data_fields: Sequence[str] | None = None,
    meta_fields: Sequence[str] | None = None,
    drop_fields: Sequence[str] = (),
) -> Class:
    """Make a dataclass a container of its `data_fields`; its `meta_fields` are static.

    If neither is given, the static fields are those with `field(metadata={"static": True})`.
    """
    if (data_fields is None) != (meta_fields is None):
        raise TypeError("register_dataclass needs both data_fields and meta_fields, or neither.")
    if dataclasses.is_dataclass(nodetype):
        fields = [f for f in dataclasses.fields(nodetype) if f.init and f.name not in drop_fields]
        if data_fields is None or meta_fields is None:
            data_fields = [f.name for f in fields if not f.metadata.get("static")]
            meta_fields = [f.name for f in fields if f.metadata.get("static")]
        expected, listed = sorted(f.name for f in fields), sorted([*data_fields, *meta_fields])
        if listed != expected:
            raise ValueError(
                f"data_fields and meta_fields must name each of the fields {expected} of "
                f"{nodetype.__name__} once, but they name {listed}."
            )
    elif data_fields is None or meta_fields is None:
        raise TypeError(f"{nodetype} is not a dataclass, so list its data_fields and meta_fields.")
    data, meta = tuple(data_fields), tuple(meta_fields)

    def flatten(node: Any) -> tuple[list[Any], tuple[Any, ...], tuple[str, ...]]:
        return [getattr(node, n) for n in data], tuple([getattr(node, n) for n in meta]), data

    def unflatten(static: tuple[Any, ...], children: Iterable[Any]) -> Any:
        return nodetype(**dict(zip((*meta, *data), (*static, *children), strict=True)))

    _register(nodetype, flatten, unflatten, optree.GetAttrEntry)
    return nodetype


class Partial(functools.partial[Any]):
    """`functools.partial` as a pytree: the function is static, and the arguments are children."""

    def __new__(cls, func: Callable[..., Any], /, *args: Any, **keywords: Any) -> "Partial":
        # `partial` would merge an inner partial's arguments, which may be static, into ours.
        self = super().__new__(cls, print)
        self.__setstate__((func, args, keywords, None))  # type: ignore[attr-defined]
        return self


register_pytree_node(
    Partial,
    lambda partial: ((partial.args, partial.keywords), partial.func),
    lambda func, children: Partial(func, *children[0], **children[1]),
)


_boundary.show_only_public(globals())
