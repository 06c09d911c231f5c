"""Trading computation for memory in the backward pass."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

from ftrans import pytrees
from ftrans.array import as_array
from ftrans.boundary import user_facing
from ftrans.control import call
from ftrans.transforms.shapes import trace_call
from ftrans.transforms.trees import as_positions


def checkpoint(
    fun: Callable[..., Any] | None = None,
    *,
    prevent_cse: bool = True,
    policy: None = None,
    static_argnums: int | Sequence[int] = (),
) -> Callable[..., Any]:
    """Make `fun` save only its arguments for the backward pass, which runs it a second time.

    `prevent_cse` is a hint that changes nothing here. Policies are not supported.
    """
    if policy is not None:
        raise NotImplementedError("checkpoint has no policies: it always saves only the arguments.")
    if fun is None:
        return partial(checkpoint, static_argnums=static_argnums)

    @wraps(fun, updated=())
    @user_facing
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        static = {position % len(args) for position in as_positions(static_argnums)}
        traced = [position not in static for position in range(len(args))]
        fixed, rest = pytrees.partition(traced, args)
        body, captured, operands, outputs = trace_call(
            lambda *given, **named: fun(*pytrees.merge(traced, fixed, given), **named), rest, kwargs
        )
        return outputs.unflatten(
            call.checkpoint.bind(*captured, *map(as_array, operands), body=body)
        )

    return checkpointed
