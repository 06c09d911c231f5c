"""Recover the stiffness of a hanging cloth, and the wind on it, by differentiating its simulation.

Apart from its imports, this is a JAX and optax program.
"""

import argparse
import dataclasses
import time

import numpy as np

import ftrans as jax
import ftrans.numpy as jnp
import ftrans.optim as optax

FRAMES, SUBSTEPS, DT = 10, 20, 0.004


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Cloth:
    """Unit masses joined by springs. The first `pinned` of them do not move."""

    start: jax.Array
    springs: jax.Array
    pinned: int = dataclasses.field(metadata={"static": True})

    @classmethod
    def square(cls, side):
        grid = np.arange(side * side).reshape(side, side)
        ends = [(grid[1:], grid[:-1]), (grid[:, 1:], grid[:, :-1]), (grid[1:, 1:], grid[:-1, :-1])]
        springs = np.concatenate([np.stack([a.ravel(), b.ravel()]) for a, b in ends], axis=1)
        rows, columns = jnp.divmod(jnp.arange(side * side), side)
        start = jnp.stack([columns, jnp.zeros_like(rows), -rows], axis=1).astype(float) / side
        return cls(start, jnp.asarray(springs, jnp.int32), side)

    def lengths(self, positions):
        first, second = self.springs
        return jnp.linalg.norm(positions[first] - positions[second], axis=-1)


def energy(positions, cloth, params):
    stretch = cloth.lengths(positions) - cloth.lengths(cloth.start)
    field = jnp.append(params["wind"], -9.8)
    return 0.5 * jnp.exp(params["log_stiffness"]) * jnp.sum(stretch**2) - jnp.sum(positions @ field)


def simulate(params, cloth):
    """The positions in each frame. The backward pass keeps only those, and replays the rest."""

    def substep(_, state):
        positions, velocities = state
        forces = -jax.grad(energy)(positions, cloth, params)
        velocities = (0.995 * velocities + DT * forces).at[: cloth.pinned].set(0)
        return positions + DT * velocities, velocities

    @jax.checkpoint
    def frame(state, _):
        state = jax.lax.fori_loop(0, SUBSTEPS, substep, state)
        return state, state[0]

    return jax.lax.scan(frame, (cloth.start, jnp.zeros_like(cloth.start)), length=FRAMES)[1]


def loss(params, cloth, observed):
    return jnp.mean((simulate(params, cloth) - observed) ** 2)


def describe(params):
    return f"stiffness {jnp.exp(params['log_stiffness']):6.0f}  wind {params['wind'].round(2)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use a small cloth")
    side, steps = (6, 100) if parser.parse_args().quick else (16, 200)
    cloth = Cloth.square(side)
    truth = {"log_stiffness": jnp.log(jnp.float32(4000)), "wind": jnp.array([1.0, 2.0])}
    observed = simulate(truth, cloth)
    optimizer = optax.adam(optax.cosine_decay_schedule(0.1, steps))

    @jax.jit
    def fit_step(params, state, cloth, observed):
        value, grads = jax.value_and_grad(loss)(params, cloth, observed)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, value

    params = {"log_stiffness": jnp.log(jnp.float32(2000)), "wind": jnp.zeros(2)}
    state, seconds = optimizer.init(params), []
    for step in range(steps):
        start = time.perf_counter()
        params, state, value = jax.block_until_ready(fit_step(params, state, cloth, observed))
        seconds.append(time.perf_counter() - start)
        if step % (steps // 5) == 0 or step == steps - 1:
            print(f"step {step:3}  loss {value:.2e}  {describe(params)}")
    print(f"the truth: {describe(truth)}")
    print(f"first step {seconds[0]:.2f} s, fastest step {1e3 * min(seconds):.3f} ms")


if __name__ == "__main__":
    main()
