"""Bayesian logistic regression by Hamiltonian Monte Carlo, with several chains at once.

`grad` gives the force, `scan` runs the leapfrog steps and the chain, `vmap` runs the chains side
by side, and `jit` compiles it all. The curvature at the mode, from `hessian`, sets the masses.
"""

import argparse
from functools import partial

import ftrans as jax
import ftrans.numpy as jnp
from ftrans import lax, random

TRUE_WEIGHTS = (1.5, -2.0, 0.5, 0.0)
STEP_SIZE, LEAPFROG_STEPS, WARMUP = 0.3, 6, 100


def potential(weights, features, labels):
    """The negative log posterior, under a normal prior with deviation 5."""
    logits = features @ weights
    return jnp.sum(jnp.logaddexp(0, logits) - labels * logits) + jnp.sum(weights**2) / 50


def laplace_approximation(energy, start):
    """The mode, by Newton's method, and a square root of the covariance there."""

    def newton(_, x):
        return x - jnp.linalg.solve(jax.hessian(energy)(x), jax.grad(energy)(x))

    mode = lax.fori_loop(0, 10, newton, start)
    return mode, jnp.linalg.cholesky(jnp.linalg.inv(jax.hessian(energy)(mode)))


def transition(energy, position, key):
    """One proposal along a trajectory, accepted or refused by the Metropolis rule."""

    def leapfrog(state, _):
        x, momentum, slope = state
        momentum = momentum - STEP_SIZE / 2 * slope
        x = x + STEP_SIZE * momentum
        slope = jax.grad(energy)(x)
        return (x, momentum - STEP_SIZE / 2 * slope, slope), None

    momentum_key, accept_key = random.split(key)
    momentum = random.normal(momentum_key, position.shape)
    start = position, momentum, jax.grad(energy)(position)
    (proposal, final, _), _ = lax.scan(leapfrog, start, length=LEAPFROG_STEPS)
    gain = energy(position) - energy(proposal) + (momentum @ momentum - final @ final) / 2
    accepted = jnp.log(random.uniform(accept_key)) < gain
    position = jnp.where(accepted, proposal, position)
    return position, (position, accepted)


@partial(jax.jit, static_argnames=("chains", "draws"))
def sample(key, features, labels, chains, draws):
    energy = partial(potential, features=features, labels=labels)
    mode, scale = laplace_approximation(energy, jnp.zeros(features.shape[1]))

    def chain(key):
        start_key, key = random.split(key)
        step = partial(transition, lambda z: energy(mode + scale @ z))
        start = 2 * random.normal(start_key, mode.shape)
        _, (positions, accepted) = lax.scan(step, start, random.split(key, WARMUP + draws))
        return mode + positions[WARMUP:] @ scale.T, accepted[WARMUP:]

    return jax.vmap(chain)(random.split(key, chains))


def r_hat(samples):
    """Near 1 when the chains, along the first axis, agree with each other."""
    within = samples.var(axis=1, ddof=1).mean(axis=0)
    between = samples.mean(axis=1).var(axis=0, ddof=1)
    return jnp.sqrt(1 - 1 / samples.shape[1] + between / within)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="draw few samples")
    chains, draws = (4, 200) if parser.parse_args().quick else (8, 5000)

    feature_key, label_key, key = random.split(random.key(0), 3)
    features = random.normal(feature_key, (500, len(TRUE_WEIGHTS)))
    labels = random.bernoulli(label_key, jax.nn.sigmoid(features @ jnp.array(TRUE_WEIGHTS)))
    samples, accepted = sample(key, features, labels, chains, draws)

    print(f"accepted: {accepted.mean():.2f}")
    summary = samples.mean(axis=(0, 1)), samples.std(axis=(0, 1)), r_hat(samples)
    for truth, mean, deviation, agreement in zip(TRUE_WEIGHTS, *summary, strict=True):
        print(f"true {truth:5.2f}  mean {mean:5.2f}  sd {deviation:.2f}  r_hat {agreement:.3f}")


if __name__ == "__main__":
    main()
