"""What every layer has in common, and the checks that layers share."""

import dataclasses
import operator
from collections.abc import Iterator, Mapping
from typing import Any

from ftrans import pytrees, random
from ftrans.array import Array, as_array
from ftrans.boundary import user_facing
from ftrans.trace import stage

Tree = dict[str, Any]


class Layer:
    """An immutable description of a function with parameters. It holds no arrays.

        params = layer.init(key)
        y = layer(params, x)

    Random keys and running statistics travel as keywords, also through containers:

        state = layer.init_state()
        y, state = layer.apply(params, x, key=key, state=state, training=True)
        y = layer(params, x, state=state)

    A new layer defines `init` and `forward`, or `apply` if it needs those keywords.
    """

    def init(self, key: Array) -> Tree:
        """Draw the parameters, a plain dict."""
        return {}

    def init_state(self) -> Tree:
        """The running statistics before any data has been seen, a plain dict."""
        return {}

    def forward(self, params: Tree, /, *inputs: Any, **options: Any) -> Any:
        """The output of a layer that needs no key and keeps no statistics."""
        raise NotImplementedError(f"{type(self).__name__} must define `forward` or `apply`.")

    def apply(
        self,
        params: Tree,
        /,
        *inputs: Any,
        key: Array | None = None,
        state: Tree | None = None,
        training: bool = False,
        **options: Any,
    ) -> tuple[Any, Tree | None]:
        """Return the output and the next state, which is `None` if `state` is."""
        return self.forward(params, *inputs, **options), state

    @user_facing
    def __call__(self, params: Tree, /, *inputs: Any, **options: Any) -> Any:
        """Like `apply`, but return only the output."""
        if not isinstance(params, Mapping):
            raise TypeError(
                f"{describe(self)} takes its parameters first, as in `layer(params, x)`, but got "
                f"a {type(params).__name__}. Make them with `layer.init(key)`."
            )
        return self.apply(params, *inputs, **options)[0]

    def children(self) -> Mapping[str, Any]:
        """The layers and functions that this one contains, by name."""
        return {}

    def parameter_count(self) -> int:
        """How many numbers `init` gives. Nothing is drawn or allocated to find out."""
        program, _ = stage(lambda: pytrees.flatten(self.init(random.key(0)))[0], [])
        return sum(output.type.size for output in program.outputs)

    def summary(self) -> str:
        """A table of the layers and their parameter counts, which `print(layer)` shows."""
        rows = [("name", "layer", "parameters"), *_rows(self, "")]
        rows.append(("total", describe(self), f"{self.parameter_count():,}"))
        names, layers, counts = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(f"{a:<{names}}  {b:<{layers}}  {c:>{counts}}" for a, b, c in rows)

    def __str__(self) -> str:
        return self.summary()


def _rows(layer: Layer, indent: str) -> Iterator[tuple[str, str, str]]:
    for name, child in layer.children().items():
        count = child.parameter_count() if isinstance(child, Layer) else 0
        yield indent + name, describe(child), f"{count:,}"
        if isinstance(child, Layer):
            yield from _rows(child, indent + "  ")


def describe(node: Any) -> str:
    """A layer or function in a few words, such as `Linear(3, 4, use_bias=False)`."""
    if not isinstance(node, Layer):
        return getattr(node, "__name__", type(node).__name__)
    if node.children() or not dataclasses.is_dataclass(node):
        return type(node).__name__
    shown = []
    for field in dataclasses.fields(node):
        value = getattr(node, field.name)
        if field.repr and field.default is dataclasses.MISSING:
            shown.append(repr(value))
        elif field.repr and value != field.default:
            shown.append(f"{field.name}={value!r}")
    return f"{type(node).__name__}({', '.join(shown)})"


def require_positive(layer: Layer, *names: str) -> None:
    """Check that the named fields hold positive integers, or tuples of them."""
    for name in names:
        value = getattr(layer, name)
        entries = value if isinstance(value, tuple) else (value,)
        if not entries or not all(
            hasattr(n, "__index__") and operator.index(n) > 0 for n in entries
        ):
            raise ValueError(
                f"{type(layer).__name__}: {name} must be a positive integer, not {value!r}."
            )


def checked_input(layer: Layer, x: Any, *axes: int | str) -> Array:
    """`x` as an array whose last axes are `axes`. A name stands for an axis of any extent."""
    array = as_array(x)
    pairs = zip(reversed(axes), reversed(array.shape), strict=False)
    if array.ndim < len(axes) or any(not isinstance(a, str) and a != b for a, b in pairs):
        raise ValueError(
            f"{describe(layer)} needs an input of shape (..., {', '.join(map(str, axes))}), "
            f"but got shape {array.shape}."
        )
    return array
