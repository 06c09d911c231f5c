"""Fit a predator-prey model by differentiating through a solver that chooses its own steps.

The solver is a `while_loop` inside a `scan`, mapped over several starting points. Reverse mode
goes straight through it, though each trajectory takes a different number of steps.
"""

import argparse

import numpy as np
from scipy.integrate import solve_ivp

import ftrans
import ftrans.numpy as jnp
from ftrans import lax, optim

TOLERANCE = 1e-6


def velocity(y, rates):
    prey, predators = y
    return jnp.stack([rates[0] - rates[1] * predators, rates[2] * prey - rates[3]]) * y


def bogacki_shampine(y, dt, rates):
    """A third-order step, and its difference from a second-order one."""
    k1 = velocity(y, rates)
    k2 = velocity(y + dt / 2 * k1, rates)
    k3 = velocity(y + dt * 3 / 4 * k2, rates)
    new = y + dt * (2 * k1 + 3 * k2 + 4 * k3) / 9
    return new, dt * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * velocity(new, rates)) / 72


def solve(rates, start, intervals):
    """The state after each interval, and the number of steps tried."""

    def attempt(state):
        remaining, y, dt, steps = state
        step = jnp.minimum(dt, remaining)
        new, error = bogacki_shampine(y, step, rates)
        # The size of a step is a choice of the solver, not a part of the solution.
        ratio = lax.stop_gradient(jnp.max(jnp.abs(error) / (1 + jnp.abs(y)))) / TOLERANCE
        remaining, y = lax.cond(ratio <= 1, lambda: (remaining - step, new), lambda: (remaining, y))
        return remaining, y, step * jnp.clip(0.9 * ratio ** (-1 / 3), 0.2, 5), steps + 1

    def advance(carry, interval):
        _, *carry = lax.while_loop(lambda state: state[0] > 0, attempt, (interval, *carry))
        return carry, carry[0]

    (_, _, steps), states = lax.scan(advance, [start, 0.1, 0], intervals)
    return states, steps


def loss(log_rates, starts, intervals, observed):
    states, steps = ftrans.vmap(solve, (None, 0, None))(jnp.exp(log_rates), starts, intervals)
    return jnp.mean(jnp.log(states / observed) ** 2), steps


def observe(rates, starts, times, rng):
    """Trajectories from SciPy's solver, with 2% noise."""

    def exact(start):
        return solve_ivp(
            lambda _, y: velocity(y, rates), (0, times[-1]), start, t_eval=times, rtol=1e-8
        )

    states = np.stack([exact(start).y.T for start in starts])
    return states * rng.lognormal(0, 0.02, states.shape)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take fewer steps")
    iterations = 300 if parser.parse_args().quick else 500
    rng, truth = np.random.default_rng(0), np.array([1.5, 1.0, 0.8, 2.0])
    starts, intervals = rng.uniform(0.5, 3, (4, 2)), np.full(12, 0.25)
    observed = observe(truth, starts, np.cumsum(intervals), rng)
    optimizer = optim.adam(optim.cosine_decay_schedule(0.1, iterations))

    @ftrans.jit
    def update(log_rates, state):
        differentiated = ftrans.value_and_grad(loss, has_aux=True)
        (value, steps), gradient = differentiated(log_rates, starts, intervals, observed)
        changes, state = optimizer.update(gradient, state)
        return optim.apply_updates(log_rates, changes), state, value, steps

    log_rates = jnp.zeros(4, jnp.float64)
    state = optimizer.init(log_rates)
    for iteration in range(iterations):
        log_rates, state, value, steps = update(log_rates, state)
        if iteration % 50 == 0:
            print(f"iteration {iteration:3}  loss {value:.5f}  solver steps {steps}")
    fitted = np.exp(np.asarray(log_rates))
    print(f"fitted rates {fitted.round(3)}, true rates {truth}")
    if not np.allclose(fitted, truth, rtol=0.05):
        raise SystemExit("They should agree to 5%.")


if __name__ == "__main__":
    main()
