"""Test a model that has its own derivative rule, and see what a wrong rule looks like."""

import argparse
from functools import partial

import numpy as np
from hypothesis import given, settings

import ftrans
import ftrans.numpy as jnp
from ftrans.testing import check_grads, check_transforms, strategies


@ftrans.custom_jvp
def softplus(x):
    return jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x)))


@softplus.defjvp
def softplus_rule(primals, tangents):
    (x,), (dx,) = primals, tangents
    return softplus(x), dx * jnp.exp(x - softplus(x))


@ftrans.custom_jvp
def faulty_softplus(x):
    return softplus(x)


@faulty_softplus.defjvp
def rule_with_a_wrong_sign(primals, tangents):
    (x,), (dx,) = primals, tangents
    return faulty_softplus(x), dx / (1 + jnp.exp(x))


def model(params, x, activation=softplus):
    return activation(x @ params["w"] + params["b"]).sum(axis=-1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="try fewer random cases")
    count = 5 if parser.parse_args().quick else 100
    rng = np.random.default_rng(0)
    params = {"w": jnp.array(rng.normal(size=(3, 2))), "b": jnp.array(rng.normal(size=2))}
    args = (params, rng.normal(size=(4, 3)))

    print(f"check_grads: relative error {check_grads(model, args).max_relative_error:.1e}")
    print("check_transforms:", *check_transforms(model, args), sep="\n  holds: ")

    batches = strategies.shapes(max_dims=2, max_side=5).map(lambda shape: (*shape, 3))

    @settings(max_examples=count, deadline=None, database=None, derandomize=True)
    @given(strategies.transformation_stacks(2, 3), strategies.arrays(batches, np.float64))
    def every_stack_agrees_with_plain_python(stack, x):
        stack.check(model, (params, x))

    every_stack_agrees_with_plain_python()
    print(f"{count} random stacks of transformations agree with plain Python")

    try:
        check_grads(partial(model, activation=faulty_softplus), args)
    except AssertionError as error:
        print(f"\nWith a wrong rule:\n{error}")
    else:
        raise SystemExit("The wrong rule should have been found.")


if __name__ == "__main__":
    main()
