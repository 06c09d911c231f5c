from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, softmax

import ftrans
from ftrans import nn
from ftrans import numpy as jnp
from ftrans.testing import check_grads

rng = np.random.default_rng(0)
X, VALUES = 2 * rng.normal(size=(2, 15, 5))
LABELS, SHARES, WEIGHT = rng.integers(0, 5, 15), softmax(VALUES, 1), rng.random(5)
SOME_IGNORED = np.where(np.arange(15) % 4, LABELS, -100)
CASES = [
    ("cross_entropy", LABELS, {}),
    ("cross_entropy", SOME_IGNORED, {"weight": WEIGHT, "label_smoothing": 0.2}),
    ("cross_entropy", LABELS, {"ignore_index": 2, "label_smoothing": 1.0}),
    ("cross_entropy", SHARES, {}),
    ("cross_entropy", SHARES, {"weight": WEIGHT, "label_smoothing": 0.2}),
    ("nll_loss", SOME_IGNORED, {"weight": WEIGHT}),
    ("mse_loss", VALUES, {}),
    ("l1_loss", VALUES, {}),
    ("huber_loss", VALUES, {"delta": 1.5}),
    ("binary_cross_entropy_with_logits", SHARES, {}),
    ("binary_cross_entropy_with_logits", SHARES, {"weight": WEIGHT, "pos_weight": WEIGHT + 1}),
    ("kl_div", SHARES, {}),
    ("kl_div", np.log(SHARES), {"log_target": True}),
]
each_case = pytest.mark.parametrize(("name", "target", "options"), CASES)
each_mode = pytest.mark.parametrize(
    "transform", [lambda f: f, ftrans.grad, ftrans.jit], ids=["eager", "grad", "jit"]
)


@each_case
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_passes_the_gradient_checker_through_a_broadcast(name, target, options, reduction):
    def loss(x, j):
        prediction = j * jnp.log(jnp.exp(x) + 1)
        return getattr(nn, name)(prediction, target, reduction=reduction, **options)

    x, j = X[:, :1], np.arange(5.0)
    check_grads(loss, (x, j), order=2, eps=1e-6, atol=1e-5)
    check_grads(partial(loss, j=j), (x,), order=2, eps=1e-6, atol=1e-5)


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore:reduction")
@each_case
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_agrees_with_pytorch(name, target, options, reduction):
    torch = pytest.importorskip("torch")
    x = torch.tensor(X, requires_grad=True)
    tensors = {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    theirs = getattr(torch.nn.functional, name)(
        x, torch.tensor(target), reduction=reduction, **tensors
    )
    theirs.sum().backward()
    loss = partial(getattr(nn, name), target=target, reduction=reduction, **options)
    assert_allclose(loss(X), theirs.detach(), atol=1e-12)
    assert_allclose(ftrans.grad(lambda x: loss(x).sum())(X), x.grad, atol=1e-12)


def test_values_from_the_formulas():
    error, picked = X - VALUES, log_softmax(X, 1)[np.arange(15), LABELS]
    assert_allclose(nn.mse_loss(X, VALUES), (error**2).mean())
    assert_allclose(nn.l1_loss(X, VALUES, reduction="none"), abs(error))
    assert_allclose(nn.huber_loss(np.array([0.5, -3]), np.zeros(2), reduction="none"), [0.125, 2.5])
    assert_allclose(nn.nll_loss(log_softmax(X, 1), LABELS, reduction="sum"), -picked.sum())
    assert_allclose(nn.kl_div(np.log(SHARES) - 1, SHARES, reduction="batchmean"), 1)
    stacked = nn.cross_entropy(X.reshape(3, 5, 5), SOME_IGNORED.reshape(3, 5), weight=WEIGHT)
    assert_allclose(stacked, -np.average(picked, weights=WEIGHT[LABELS] * (SOME_IGNORED >= 0)))
    assert_allclose(nn.cross_entropy(X[0], int(LABELS[0])), -picked[0])


def test_extreme_and_infinite_logits():
    logits = np.float32([[-np.inf, 1e30, 0], [-np.inf, 3, 3], [-np.inf, -np.inf, -np.inf]])
    slope = [[0, 0, 0], [0, 0.5, -0.5], [0, 0, 0]]
    loss = ftrans.value_and_grad(partial(nn.cross_entropy, reduction="sum"))
    for rows, target in (3, np.array([1, 2, -100])), (2, np.float32([[0, 1, 0], [0, 0, 1]])):
        for run in loss, ftrans.jit(loss):
            value, gradient = run(logits[:rows], target)
            assert_allclose(value, np.log(2), rtol=1e-6)
            assert_allclose(gradient, slope[:rows], atol=1e-7)
    binary = ftrans.value_and_grad(partial(nn.binary_cross_entropy_with_logits, reduction="sum"))
    value, gradient = binary(np.float32([-np.inf, np.inf, 1e4]), np.float32([0, 1, 0]))
    assert value == 1e4
    assert_array_equal(gradient, [0, 0, 1])
    assert nn.kl_div(np.array([-np.inf, 0]), np.array([0.0, 1])) == 0


@each_mode
@pytest.mark.parametrize("loss", [nn.cross_entropy, nn.mse_loss])
def test_training_goes_on_after_a_target_of_the_wrong_shape(loss, transform):
    model = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 3))
    params, x, target = model.init(ftrans.random.key(0)), np.float32(X[:3, :3]), jnp.eye(3)

    def cost(params, target):
        return loss(model(params, x), target)

    run, before = transform(cost), cost(params, target)
    for _ in range(3):
        with pytest.raises(ValueError, match=r"\(3, 3\).*\(3, 4\)"):
            run(params, jnp.ones((3, 4)))
        run(params, target)
        gradient = ftrans.grad(cost)(params, target)
        params = ftrans.tree.map(lambda p, g: p - 0.02 * g, params, gradient)
    assert cost(params, target) < before


@each_case
def test_no_target_is_broadcast(name, target, options):
    with pytest.raises(ValueError, match=r"\(15, 5\).*\(1,"):
        getattr(nn, name)(X, target[:1], **options)


@each_mode
def test_a_flat_target_does_not_fit_a_column(transform):
    with pytest.raises(ValueError, match=r"\(3, 1\).*\(3,\)"):
        transform(nn.mse_loss)(np.zeros((3, 1)), np.zeros(3))


@each_mode
@pytest.mark.parametrize("label", [5, -1, 2**32])
def test_a_label_out_of_range_is_an_index_error(label, transform):
    with pytest.raises(IndexError, match=f"label {label} "):
        transform(nn.cross_entropy)(X[:2], np.array([0, label]))


def test_unsigned_labels_are_not_mistaken_for_the_ignored_one():
    assert_allclose(nn.cross_entropy(np.zeros((1, 200)), np.uint8([156])), np.log(200))


@pytest.mark.parametrize(
    ("misuse", "error", "text"),
    [
        (lambda: nn.mse_loss(X, X, reduction="average"), ValueError, "'average'"),
        (lambda: nn.cross_entropy(X, LABELS.astype(float)), ValueError, "astype"),
        (lambda: nn.cross_entropy(X, LABELS, weight=np.ones(4)), ValueError, "class weights"),
        (lambda: nn.cross_entropy(1.0, 0), ValueError, "not a scalar"),
        (lambda: nn.nll_loss(X, LABELS.astype(float)), TypeError, "integer labels"),
        (lambda: nn.cross_entropy(X, LABELS, label_smoothing=2), ValueError, "label_smoothing"),
        (lambda: nn.cross_entropy(X, SHARES, ignore_index=0), ValueError, "ignore_index"),
        (lambda: nn.huber_loss(X, X, delta=0), ValueError, "delta"),
        (lambda: nn.huber_loss(1j * X, X), TypeError, "real numbers"),
        (lambda: nn.kl_div(X, SHARES, reduction="all"), ValueError, "batchmean"),
    ],
)
def test_misuse_is_explained(misuse, error, text):
    with pytest.raises(error, match=text):
        misuse()
