"""Train a denoising diffusion model on a ring of eight Gaussians, and draw samples from it.

Apart from its imports, this is a JAX and optax program.
"""

import argparse
import time
from functools import partial

import ftrans as jax
import ftrans.numpy as jnp
import ftrans.optim as optax

LEVELS, BATCH, WIDTH = 100, 256, 128
BETAS = jnp.linspace(1e-3, 0.15, LEVELS)
SIGNAL = jnp.cumprod(1 - BETAS)
ANGLES = jnp.arange(8) * jnp.pi / 4
CENTRES = 2 * jnp.stack([jnp.cos(ANGLES), jnp.sin(ANGLES)], axis=1)


def draw_data(key, count):
    centre_key, noise_key = jax.random.split(key)
    centres = jax.random.choice(centre_key, CENTRES, (count,))
    return centres + 0.05 * jax.random.normal(noise_key, (count, 2))


def init_network(key, sizes=(2 + 16, WIDTH, WIDTH, WIDTH, 2)):
    initializer = jax.nn.initializers.lecun_normal()
    keys = jax.random.split(key, len(sizes) - 1)
    return [
        {"w": initializer(key, (m, n)), "b": jnp.zeros(n)}
        for key, m, n in zip(keys, sizes, sizes[1:], strict=False)
    ]


@partial(jax.vmap, in_axes=(None, 0, 0))
def predict_noise(params, x, level):
    phases = level / LEVELS * 2.0 ** jnp.arange(8)
    hidden = jnp.concatenate([x, jnp.sin(phases), jnp.cos(phases)])
    for layer in params[:-1]:
        hidden = jax.nn.silu(hidden @ layer["w"] + layer["b"])
    return hidden @ params[-1]["w"] + params[-1]["b"]


def loss(params, key):
    data_key, level_key, noise_key = jax.random.split(key, 3)
    levels = jax.random.randint(level_key, (BATCH,), 0, LEVELS)
    noise, signal = jax.random.normal(noise_key, (BATCH, 2)), SIGNAL[levels, None]
    noisy = jnp.sqrt(signal) * draw_data(data_key, BATCH) + jnp.sqrt(1 - signal) * noise
    return jnp.mean((predict_noise(params, noisy, levels) - noise) ** 2)


@partial(jax.jit, static_argnames="count")
def sample(params, key, count):
    def denoise(x, level):
        noise = predict_noise(params, x, jnp.full(count, level))
        beta = BETAS[level]
        mean = (x - beta / jnp.sqrt(1 - SIGNAL[level]) * noise) / jnp.sqrt(1 - beta)
        fresh = jax.random.normal(jax.random.fold_in(key, level), x.shape)
        return mean + jnp.where(level > 0, jnp.sqrt(beta), 0) * fresh, None

    start = jax.random.normal(jax.random.fold_in(key, LEVELS), (count, 2))
    return jax.lax.scan(denoise, start, jnp.arange(LEVELS), reverse=True)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="train briefly")
    steps = 300 if parser.parse_args().quick else 4000
    optimizer = optax.adam(optax.warmup_cosine_decay_schedule(0, 5e-3, 20, steps))

    @jax.jit
    def train_step(params, state, key):
        key, batch_key = jax.random.split(key)
        value, grads = jax.value_and_grad(loss)(params, batch_key)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, key, value

    key, init_key = jax.random.split(jax.random.key(0))
    params = init_network(init_key)
    state, seconds = optimizer.init(params), []
    for step in range(steps):
        start = time.perf_counter()
        params, state, key, value = jax.block_until_ready(train_step(params, state, key))
        seconds.append(time.perf_counter() - start)
        if step % (steps // 5) == 0:
            print(f"step {step:4}  loss {value:.4f}")

    distances = jnp.linalg.norm(sample(params, key, 1000)[:, None] - CENTRES, axis=-1)
    print(f"median distance to the nearest centre: {jnp.median(distances.min(axis=1)):.3f}")
    print(f"samples at each centre: {jnp.bincount(distances.argmin(axis=1), length=8)}")
    print(f"first step {seconds[0]:.2f} s, fastest step {1e3 * min(seconds):.3f} ms")


if __name__ == "__main__":
    main()
