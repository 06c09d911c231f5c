"""The claims that the statistical examples make, at a small size."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

import ftrans
from ftrans import random

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_the_gaussian_process_finds_the_noise_and_its_likelihood_is_scipy_s():
    process, rng = example("gaussian_process"), np.random.default_rng(0)
    with ftrans.enable_x64(True):
        x = rng.uniform(-3, 3, 80)
        y = np.asarray(process["signal"](x)) + process["NOISE"] * rng.normal(size=80)
        params, result = process["fit"](x, y)
        noise = np.exp(params["log_noise"])
        covariance = np.asarray(process["covariance"](params, x, x)) + noise**2 * np.eye(80)
    assert result.success
    assert noise == pytest.approx(process["NOISE"], rel=0.25)
    assert -result.fun == pytest.approx(
        scipy.stats.multivariate_normal(cov=covariance).logpdf(y), 1e-5
    )


def test_hamiltonian_monte_carlo_matches_a_posterior_found_by_quadrature():
    sampler, rng = example("hamiltonian_monte_carlo"), np.random.default_rng(0)
    features = rng.normal(size=(20, 1)).astype(np.float32)
    labels = rng.random(20) < 1 / (1 + np.exp(-features[:, 0]))
    samples, accepted = sampler["sample"](random.key(0), features, labels, 4, 1000)
    grid = np.linspace(-10, 10, 2001)
    logits = grid[:, None] * features[:, 0]
    density = np.exp((labels * logits - np.logaddexp(0, logits)).sum(1) - grid**2 / 50)
    mean = np.average(grid, weights=density)
    deviation = np.sqrt(np.average((grid - mean) ** 2, weights=density))
    assert accepted.mean() > 0.9
    assert float(samples.mean()) == pytest.approx(mean, abs=0.1 * deviation)
    assert float(samples.std()) == pytest.approx(deviation, rel=0.1)


def test_the_kalman_filter_has_the_joint_likelihood_and_calls_no_library(monkeypatch):
    tracker, steps = example("kalman_filter"), 6
    motion, push, sensor = (
        np.asarray(tracker[name], float) for name in ("MOTION", "PUSH", "SENSOR")
    )
    # Each measurement is linear in the first state and the accelerations, all standard normal.
    state, rows = np.eye(4, 4 + 2 * steps), []
    for step in range(steps):
        state = motion @ state + push @ np.eye(2, 4 + 2 * steps, 4 + 2 * step)
        rows.append(sensor @ state)
    covariance = np.vstack(rows) @ np.vstack(rows).T + 0.25 * np.eye(2 * steps)
    measurements = np.random.default_rng(0).normal(size=(steps, 2)).astype(np.float32)
    expected = -scipy.stats.multivariate_normal(cov=covariance).logpdf(measurements.ravel()) / steps

    monkeypatch.setattr("ftrans.primitives.linalg_base.routine", lambda *_: pytest.fail("LAPACK"))
    differentiated = ftrans.value_and_grad(tracker["kalman_filter"], has_aux=True)
    (loss, _), gradient = ftrans.jit(differentiated)(np.log(np.float32([1, 0.5])), measurements)
    assert float(loss) == pytest.approx(expected, rel=1e-5)
    assert np.isfinite(gradient).all()
