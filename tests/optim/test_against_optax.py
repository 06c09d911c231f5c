"""The same calls give optax's updates, states, schedules and losses."""

import functools

import numpy as np
import pytest

import ftrans
from ftrans import optim
from tests.support.optimizers import NAMES

pytestmark = pytest.mark.peers

MASK = {"w": True, "b": False}
OPTIMIZERS = {
    **{name: lambda o, name=name: getattr(o, name)(0.1) for name in NAMES},
    "nesterov": lambda o: o.sgd(o.linear_schedule(0.5, 0.1, 4), 0.5, nesterov=True),
    "masked adamw": lambda o: o.adamw(0.1, eps_root=1e-3, weight_decay=0.3, mask=MASK),
    "decayed adabelief": lambda o: o.adabelief(0.1, weight_decay=0.3, nesterov=True),
    "decayed adadelta": lambda o: o.adadelta(weight_decay=0.3),
    "centered rmsprop": lambda o: o.rmsprop(0.1, centered=True, momentum=0.5, eps_in_sqrt=False),
    "unbiased rmsprop": lambda o: o.rmsprop(0.1, bias_correction=True, initial_scale=0.3),
    "unbiased stddev": lambda o: o.scale_by_stddev(bias_correction=True, eps=0.1),
    "factored": lambda o: o.adafactor(0.1, 3, momentum=0.5, weight_decay_rate=0.1),
    "clipping": lambda o: o.chain(
        o.clip(1.5), o.clip_by_global_norm(3.0), o.clip_by_block_rms(0.8)
    ),
    "ema": lambda o: o.chain(o.zero_nans(), o.ema(0.7), o.keep_params_nonnegative()),
    "scheduled decay": lambda o: o.add_decayed_weights(o.linear_schedule(0.5, 0.1, 4)),
    "partition": lambda o: o.partition(
        {"x": o.adam(0.1), "y": o.set_to_zero()}, {"w": "x", "b": "y"}
    ),
    "mean of steps": lambda o: o.MultiSteps(o.adam(0.1), 3),
    "sum of steps": lambda o: o.MultiSteps(o.sgd(0.1), lambda step: step + 1, use_grad_mean=False),
    "skipped steps": lambda o: o.MultiSteps(
        o.sgd(0.1), 2, True, functools.partial(o.skip_large_updates, max_squared_norm=28.0)
    ),
    "finite": lambda o: o.apply_if_finite(o.adam(0.1), 2),
    "injected": lambda o: o.inject_hyperparams(o.adamw)(0.1, b1=o.linear_schedule(0.9, 0.5, 5)),
    "lbfgs": lambda o: o.lbfgs(0.1, memory_size=3, linesearch=None),
}


def assert_close(ours, theirs, tolerance):
    import jax

    pairs = zip(ftrans.tree.leaves(ours), jax.tree.leaves(theirs), strict=True)
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, tolerance, tolerance / 100, strict=True)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_updates_and_states(name):
    jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")
    rng = np.random.default_rng(0)
    params, *gradients = (
        {"w": rng.normal(size=(4, 2, 3)), "b": rng.normal(size=3)} for _ in range(9)
    )
    with jax.enable_x64(), ftrans.enable_x64():
        ours, theirs = OPTIMIZERS[name](optim), OPTIMIZERS[name](optax)
        our_state, their_state = ours.init(params), theirs.init(jax.device_put(params))
        their_update = jax.jit(theirs.update)
        for gradient in gradients:
            found, our_state = ours.update(gradient, our_state, params)
            expected, their_state = their_update(gradient, their_state, params)
            assert_close(found, expected, 2e-5)
            params = optim.apply_updates(params, found)
            params = ftrans.tree.map(np.asarray, params)
    # These keep the same facts in other fields or at a higher precision.
    if name not in ("injected", "mean of steps", "sum of steps", "skipped steps"):
        assert_close(our_state, their_state, 2e-5)


def valley(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


@pytest.mark.parametrize(
    "make",
    [
        lambda o: o.lbfgs(),
        lambda o: o.chain(o.sgd(1.0), o.scale_by_zoom_linesearch(6)),
        lambda o: o.chain(o.sgd(1e-5), o.scale_by_zoom_linesearch(15, max_learning_rate=30.0)),
        lambda o: o.lbfgs(linesearch=o.scale_by_backtracking_linesearch(20, store_grad=True)),
    ],
)
def test_line_searches_take_the_same_steps(make):
    jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")

    def path(library, o):
        solver, x, steps = make(o), library.numpy.array([-1.2, 1.0, 0.5]), []

        @library.jit
        def step(x, state):
            value, grad = o.value_and_grad_from_state(valley)(x, state=state)
            updates, state = solver.update(grad, state, x, value=value, grad=grad, value_fn=valley)
            return o.apply_updates(x, updates), state

        state = solver.init(x)
        for _ in range(15):
            x, state = step(x, state)
            steps.append([*x.tolist(), int(o.tree.get(state, "num_linesearch_steps"))])
        return steps

    with jax.enable_x64(), ftrans.enable_x64():
        np.testing.assert_allclose(path(ftrans, optim), path(jax, optax), rtol=1e-6)


CYCLE = {"init_value": 0.1, "peak_value": 1.0, "warmup_steps": 2, "decay_steps": 7}


@pytest.mark.parametrize(
    "call",
    [
        ("linear_schedule", 1.0, 0.1, 10, 3),
        ("polynomial_schedule", 1.0, 0.1, 2.5, 10),
        ("exponential_decay", 1.0, 4, 0.5, 2, True, 0.1),
        ("exponential_decay", 1.0, 4, 1.5, 2, False, 3.0),
        ("cosine_decay_schedule", 1.0, 15, 0.1, 2.0),
        ("piecewise_constant_schedule", 1.0, {7: 0.1, 3: 0.5}),
        ("piecewise_interpolate_schedule", "linear", 1.0, {3: 0.5, 7: 4.0}),
        ("cosine_onecycle_schedule", 18, 1.0),
        ("linear_onecycle_schedule", 18, 1.0),
        ("warmup_constant_schedule", 0.0, 1.0, 4),
        ("warmup_cosine_decay_schedule", 0.0, 1.0, 4, 16, 0.1),
        ("warmup_exponential_decay_schedule", 0.0, 1.0, 4, 3, 0.5),
        ("sgdr_schedule", [CYCLE, CYCLE]),
    ],
    ids=lambda call: call[0],
)
def test_schedules(call):
    optax = pytest.importorskip("optax")
    ours, theirs = (getattr(o, call[0])(*call[1:]) for o in (optim, optax))
    expected = [float(theirs(step)) for step in range(22)]
    np.testing.assert_allclose([ours(step) for step in range(22)], expected, 1e-5, 1e-7)
    np.testing.assert_allclose(ours(ftrans.numpy.arange(22)), expected, 1e-5, 1e-7)


X, Y = np.random.default_rng(1).normal(size=(2, 3, 4)).astype(np.float32)
SHARES = np.float32([[0, 1, 0, 0], [0.1, 0.2, 0.3, 0.4], [0.5, 0, 0, 0.5]])
KEPT = np.array([[1, 1, 0, 1], [1, 1, 1, 1], [1, 0, 0, 1]], bool)


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        *[(name, [Y], {}) for name in ("l2_loss", "squared_error", "log_cosh", "hinge_loss")],
        ("huber_loss", [Y], {"delta": 0.7}),
        ("cosine_similarity", [Y], {"axis": 0, "epsilon": 1.5}),
        ("cosine_distance", [Y], {"where": KEPT}),
        ("sigmoid_binary_cross_entropy", [SHARES], {}),
        ("sigmoid_focal_loss", [SHARES], {"alpha": 0.25, "gamma": 0.5}),
        ("softmax_cross_entropy", [SHARES], {"where": KEPT}),
        ("softmax_cross_entropy_with_integer_labels", [np.int32([1, 2, 3])], {"where": KEPT}),
        ("softmax_cross_entropy_with_integer_labels", [np.int32([1, 2, 0, 0])], {"axis": 0}),
        ("softmax_cross_entropy_with_integer_labels", [np.int32(7)], {"axis": (1, 0)}),
        ("softmax_cross_entropy_with_integer_labels", [np.int32([1, 2, 3])], {"where": KEPT[:, 2]}),
        ("kl_divergence", [SHARES], {}),
        ("kl_divergence_with_log_targets", [Y], {}),
        ("smooth_labels", [0.1], {"where": KEPT}),
        ("smooth_labels", [0.1], {"axis": 0}),
    ],
)
def test_losses_and_their_gradients(name, arguments, options):
    jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")

    def value_and_gradient(library, losses):
        value, pull = library.vjp(lambda x: getattr(losses, name)(x, *arguments, **options), X)
        return value, pull(library.numpy.ones_like(value))

    assert_close(
        value_and_gradient(ftrans, optim.losses), value_and_gradient(jax, optax.losses), 5e-5
    )
