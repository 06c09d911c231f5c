"""Balance a pole on a cart with REINFORCE. Episodes and the update compile to one program.

Apart from its imports, this is a JAX and optax program.
"""

import argparse
import time
from typing import NamedTuple

import ftrans as jax
import ftrans.numpy as jnp
import ftrans.optim as optax

EPISODES, HORIZON, DISCOUNT = 64, 200, 0.99


class Cart(NamedTuple):
    position: jax.Array
    velocity: jax.Array
    angle: jax.Array
    spin: jax.Array


def advance(cart, action, dt=0.02):
    """A cart of 1 kg, pushed left or right with 10 N, carries a pole of 0.1 kg and 1 m."""
    sin, cos = jnp.sin(cart.angle), jnp.cos(cart.angle)
    push = (jnp.where(action == 1, 10.0, -10.0) + 0.05 * cart.spin**2 * sin) / 1.1
    turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    rates = Cart(cart.velocity, push - 0.05 * turn * cos / 1.1, cart.spin, turn)
    return jax.tree.map(lambda value, rate: value + dt * rate, cart, rates)


def policy(params, observations):
    return jnp.tanh(observations @ params["hidden"] + params["bias"]) @ params["output"]


def play(params, key):
    """One episode: what was seen and done, and a reward of 1 for each step before the fall."""

    def step(carry, key):
        cart, alive = carry
        observation = jnp.array(cart)
        action = jax.random.categorical(key, policy(params, observation))
        moved = advance(cart, action)
        survives = alive & (abs(moved.position) < 2.4) & (abs(moved.angle) < 0.21)
        cart = jax.lax.cond(survives, lambda: moved, lambda: cart)
        return (cart, survives), (observation, action, alive.astype(float))

    start_key, key = jax.random.split(key)
    cart = Cart(*jax.random.uniform(start_key, (4,), minval=-0.05, maxval=0.05))
    return jax.lax.scan(step, (cart, True), jax.random.split(key, HORIZON))[1]


def discounted(rewards):
    def step(later, reward):
        return (reward + DISCOUNT * later,) * 2

    return jax.lax.scan(step, 0.0, rewards, reverse=True)[1]


def surrogate(params, observations, actions, rewards):
    returns = jax.vmap(discounted)(rewards)
    advantages = (returns - returns.mean(axis=0)) / (returns.std() + 1e-6)
    log_policy = jax.nn.log_softmax(policy(params, observations))
    chosen = jnp.take_along_axis(log_policy, actions[..., None], axis=-1).squeeze(-1)
    return -jnp.mean(chosen * advantages, where=rewards > 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="train briefly")
    steps = 25 if parser.parse_args().quick else 200
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(0.02))

    @jax.jit
    def train_step(params, state, key):
        key, play_key = jax.random.split(key)
        episodes = jax.vmap(play, (None, 0))(params, jax.random.split(play_key, EPISODES))
        updates, state = optimizer.update(jax.grad(surrogate)(params, *episodes), state)
        return optax.apply_updates(params, updates), state, key, episodes[2].sum(axis=1).mean()

    key, init_key = jax.random.split(jax.random.PRNGKey(0))
    params = {
        "hidden": jax.random.normal(init_key, (4, 32)),
        "bias": jnp.zeros(32),
        "output": jnp.zeros((32, 2)),
    }
    state, seconds = optimizer.init(params), []
    for step in range(steps):
        start = time.perf_counter()
        params, state, key, length = jax.block_until_ready(train_step(params, state, key))
        seconds.append(time.perf_counter() - start)
        if step % (steps // 5) == 0 or step == steps - 1:
            print(f"step {step:3}  the pole stays up for {length:5.1f} of {HORIZON} steps")
    print(f"first step {seconds[0]:.2f} s, fastest step {1e3 * min(seconds):.3f} ms")


if __name__ == "__main__":
    main()
