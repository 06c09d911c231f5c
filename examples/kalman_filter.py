"""Track a point in the plane with a Kalman filter, and learn the filter's noise levels.

The filter is one `scan`. Its small factorisations and solves are compiled with the rest, so the
loop never returns to Python, and neither does its gradient.
"""

import argparse
import time

import ftrans as jax
import ftrans.numpy as jnp
from ftrans import lax, optim, random
from ftrans.scipy.linalg import cho_solve

DT = 0.1
TRUE_NOISE = (1.0, 0.5)  # the deviations of the acceleration and of each measurement
# The state is a position and a velocity; only the position is measured.
MOTION = jnp.eye(4) + DT * jnp.eye(4, k=2)
PUSH = jnp.vstack([DT**2 / 2 * jnp.eye(2), DT * jnp.eye(2)])
SENSOR = jnp.eye(2, 4)


def simulate(key, steps):
    def move(state, acceleration):
        state = MOTION @ state + PUSH @ acceleration
        return state, SENSOR @ state

    accelerations, errors = random.normal(key, (2, steps, 2))
    _, positions = lax.scan(move, jnp.zeros(4), TRUE_NOISE[0] * accelerations)
    return positions, positions + TRUE_NOISE[1] * errors


@jax.jit
def kalman_filter(log_noise, measurements):
    """The mean negative log likelihood of the measurements, and the estimated positions."""
    process_variance, sensor_variance = jnp.exp(2 * log_noise)

    def step(belief, measurement):
        mean, covariance = belief
        mean = MOTION @ mean
        covariance = MOTION @ covariance @ MOTION.T + process_variance * PUSH @ PUSH.T
        surprise = measurement - SENSOR @ mean
        factor = jnp.linalg.cholesky(SENSOR @ covariance @ SENSOR.T + sensor_variance * jnp.eye(2))
        gain = cho_solve((factor, True), SENSOR @ covariance).T
        # Joseph's form keeps the covariance positive definite despite rounding.
        kept = jnp.eye(4) - gain @ SENSOR
        covariance = kept @ covariance @ kept.T + sensor_variance * gain @ gain.T
        mean = mean + gain @ surprise
        loss = surprise @ cho_solve((factor, True), surprise) / 2 + jnp.log(jnp.diag(factor)).sum()
        return (mean, covariance), (loss, SENSOR @ mean)

    _, (losses, positions) = lax.scan(step, (jnp.zeros(4), jnp.eye(4)), measurements)
    return losses.mean() + jnp.log(2 * jnp.pi), positions


def learn_noise(measurements, updates):
    optimizer = optim.adam(optim.cosine_decay_schedule(0.2, updates))

    @jax.jit
    def update(log_noise, state):
        gradient, _ = jax.grad(kalman_filter, has_aux=True)(log_noise, measurements)
        change, state = optimizer.update(gradient, state)
        return optim.apply_updates(log_noise, change), state

    log_noise = jnp.log(jnp.array([3.0, 2.0]))
    state = optimizer.init(log_noise)
    for _ in range(updates):
        log_noise, state = update(log_noise, state)
    return log_noise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use a short track")
    steps, updates = (500, 60) if parser.parse_args().quick else (5000, 200)

    positions, measurements = simulate(random.key(0), steps)
    log_noise = learn_noise(measurements, updates)
    for name, found, truth in zip(
        ("process", "sensor"), jnp.exp(log_noise), TRUE_NOISE, strict=True
    ):
        print(f"{name} noise: {found:.2f} (true {truth})")

    _, estimates = kalman_filter(log_noise, measurements)
    for name, track in (("measured", measurements), ("filtered", estimates)):
        print(f"{name} error: {jnp.sqrt(jnp.mean((track - positions) ** 2)):.3f}")

    start = time.perf_counter()
    jax.block_until_ready(kalman_filter(log_noise, measurements))
    print(f"microseconds a step: {(time.perf_counter() - start) / steps * 1e6:.2f}")


if __name__ == "__main__":
    main()
