"""Gaussian-process regression, with its hyperparameters fitted by `scipy.optimize`.

SciPy's L-BFGS calls a compiled function for the marginal likelihood and its gradient, which is
differentiated through a Cholesky factorisation.
"""

import argparse

import numpy as np
import scipy.optimize

import ftrans as jax
import ftrans.numpy as jnp
from ftrans.flatten_util import ravel_pytree
from ftrans.scipy.linalg import cho_solve, solve_triangular

NOISE = 0.1


def signal(x):
    return jnp.sin(2 * x) + 0.5 * jnp.cos(5 * x)


def covariance(params, xs, ys):
    def kernel(x, y):
        distance = (x - y) / jnp.exp(params["log_length"])
        return jnp.exp(2 * params["log_amplitude"] - distance**2 / 2)

    return jax.vmap(lambda x: jax.vmap(lambda y: kernel(x, y))(ys))(xs)


def noisy_factor(params, x):
    variance = jnp.exp(2 * params["log_noise"]) + 1e-8
    return jnp.linalg.cholesky(covariance(params, x, x) + variance * jnp.eye(len(x)))


def negative_log_likelihood(params, x, y):
    factor = noisy_factor(params, x)
    whitened = solve_triangular(factor, y, lower=True)
    log_determinant = 2 * jnp.sum(jnp.log(jnp.diag(factor)))
    return (whitened @ whitened + log_determinant + len(x) * jnp.log(2 * jnp.pi)) / 2


def fit(x, y):
    start, unravel = ravel_pytree({"log_amplitude": 0.0, "log_length": -1.0, "log_noise": -1.0})
    objective = jax.jit(jax.value_and_grad(lambda v: negative_log_likelihood(unravel(v), x, y)))
    result = scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B")
    return unravel(result.x), result


@jax.jit
def predict(params, x, y, queries):
    """The posterior mean and standard deviation of the signal."""
    factor, cross = noisy_factor(params, x), covariance(params, x, queries)
    explained = jnp.sum(solve_triangular(factor, cross, lower=True) ** 2, axis=0)
    mean = cross.T @ cho_solve((factor, True), y)
    return mean, jnp.sqrt(jnp.exp(2 * params["log_amplitude"]) - explained)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use few observations")
    count = 80 if parser.parse_args().quick else 500
    jax.config.update("jax_enable_x64", True)

    x_key, noise_key = jax.random.split(jax.random.key(0))
    x = jax.random.uniform(x_key, (count,), minval=-3, maxval=3)
    y = signal(x) + NOISE * jax.random.normal(noise_key, (count,))
    params, result = fit(x, y)
    print(f"negative log likelihood {result.fun:.2f} after {result.nfev} evaluations")
    for name, value in params.items():
        print(f"{name.removeprefix('log_')}: {np.exp(value):.3f}")

    queries = jnp.linspace(-3, 3, 200)
    mean, deviation = predict(params, x, y, queries)
    errors = mean - signal(queries)
    print(f"error of the mean: {jnp.sqrt(jnp.mean(errors**2)):.3f}")
    print(f"within two deviations: {jnp.mean(jnp.abs(errors) < 2 * deviation):.2f}")


if __name__ == "__main__":
    main()
