"""Transformations in sequence, and side by side on parts of the parameters."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from ftrans import tree_util
from ftrans.optim.base import (
    GradientTransformation,
    GradientTransformationExtraArgs,
    OptState,
    Params,
    Step,
    Updates,
    set_to_zero,
    with_extra_args_support,
)


class MaskedNode(NamedTuple):
    """Stands where a mask leaves a parameter out. It has no leaves, so it gets no state."""


class MaskedState(NamedTuple):
    """The state of the transformation inside a mask."""

    inner_state: OptState


class PartitionState(NamedTuple):
    """The state of each label's transformation."""

    inner_states: dict[Hashable, MaskedState]


def _foreign_state(length: int) -> ValueError:
    return ValueError(
        f"This chain of {length} transformations got a state that its `init` did not make. "
        "The order of arguments is `update(updates, state, params)`."
    )


def chain(*args: GradientTransformation) -> GradientTransformationExtraArgs:
    """Apply the transformations one after another. The state is a tuple of theirs."""
    links = [with_extra_args_support(link) for link in args]

    def init(params: Params) -> OptState:
        return tuple(link.init(params) for link in links)

    def update(updates: Updates, state: OptState, params: Params = None, **extra: Any) -> Step:
        if not isinstance(state, (tuple, list)) or len(state) != len(links):
            raise _foreign_state(len(links))
        states = []
        for link, link_state in zip(links, state, strict=True):
            updates, link_state = link.update(updates, link_state, params, **extra)
            states.append(link_state)
        return updates, tuple(states)

    return GradientTransformationExtraArgs(init, update)


def named_chain(*args: tuple[str, GradientTransformation]) -> GradientTransformationExtraArgs:
    """`chain` for pairs of a name and a transformation. The state is a dict by those names."""
    names = [name for name, _ in args]
    if len(set(names)) != len(names):
        raise ValueError(f"The names in a named_chain must differ, but they are {names}.")
    inner = chain(*(link for _, link in args))

    def init(params: Params) -> OptState:
        return dict(zip(names, inner.init(params), strict=True))

    def update(updates: Updates, state: OptState, params: Params = None, **extra: Any) -> Step:
        if not isinstance(state, Mapping) or set(state) != set(names):
            raise _foreign_state(len(names))
        updates, states = inner.update(updates, [state[name] for name in names], params, **extra)
        return updates, dict(zip(names, states, strict=True))

    return GradientTransformationExtraArgs(init, update)


def _resolve(tree_or_function: Any, params: Params) -> Any:
    # A model that is both callable and a pytree can serve as its own mask.
    leaves = tree_util.tree_leaves(tree_or_function)
    is_function = callable(tree_or_function) and all(map(callable, leaves))
    return tree_or_function(params) if is_function else tree_or_function


def _restrict(mask: Any, tree: Any) -> Any:
    return tree_util.tree_map(lambda keep, part: part if keep else MaskedNode(), mask, tree)


def _merge(mask: Any, changed: Any, tree: Any) -> Any:
    return tree_util.tree_map(lambda keep, new, old: new if keep else old, mask, changed, tree)


def masked(
    inner: GradientTransformation, mask: Any, *, mask_compatible_extra_args: bool = False
) -> GradientTransformationExtraArgs:
    """Apply `inner` where the mask is true. The other updates pass through unchanged, not zeroed.

    `mask` is a tree of Python booleans, which may be a prefix of the parameters, or a function
    from the parameters to one.
    """
    inner = with_extra_args_support(inner)

    def init(params: Params) -> MaskedState:
        return MaskedState(inner.init(_restrict(_resolve(mask, params), params)))

    def update(updates: Updates, state: MaskedState, params: Params = None, **extra: Any) -> Step:
        flags = _resolve(mask, updates)
        if mask_compatible_extra_args:
            structure = tree_util.tree_structure(updates)
            extra = {
                name: _restrict(flags, x) if tree_util.tree_structure(x) == structure else x
                for name, x in extra.items()
            }
        params = None if params is None else _restrict(flags, params)
        chosen = _restrict(flags, updates)
        changed, inner_state = inner.update(chosen, state.inner_state, params, **extra)
        return _merge(flags, changed, updates), MaskedState(inner_state)

    return GradientTransformationExtraArgs(init, update)


def freeze(mask: Any) -> GradientTransformationExtraArgs:
    """Zero the updates where the mask is true."""
    return masked(set_to_zero(), mask)


def partition(
    transforms: Mapping[Hashable, GradientTransformation],
    param_labels: Any,
    *,
    mask_compatible_extra_args: bool = False,
) -> GradientTransformationExtraArgs:
    """Give each parameter the transformation that `transforms` has for its label.

    `param_labels` is a tree of labels, which may be a prefix of the parameters, or a function
    from the parameters to one.
    """

    def groups(params: Params) -> dict[Hashable, GradientTransformation]:
        labels = _resolve(param_labels, params)
        for path, label in tree_util.tree_leaves_with_path(labels):
            if label not in transforms:
                raise ValueError(
                    f"params{tree_util.keystr(path)} has the label {label!r}, but there are "
                    f"transformations only for {list(transforms)}."
                )
        return {
            group: masked(
                inner,
                tree_util.tree_map(lambda label, group=group: label == group, labels),
                mask_compatible_extra_args=mask_compatible_extra_args,
            )
            for group, inner in transforms.items()
        }

    def init(params: Params) -> PartitionState:
        return PartitionState({group: part.init(params) for group, part in groups(params).items()})

    def update(
        updates: Updates, state: PartitionState, params: Params = None, **extra: Any
    ) -> Step:
        states = {}
        for group, part in groups(updates).items():
            own_state = state.inner_states[group]
            updates, states[group] = part.update(updates, own_state, params, **extra)
        return updates, PartitionState(states)

    return GradientTransformationExtraArgs(init, update)


multi_transform = partition
