import numpy as np
import pytest

import ftrans
from ftrans import numpy as jnp
from ftrans import optim


def minimize(solver, objective, start, steps, **extra):
    def step(_, carry):
        x, state = carry
        value, grad = optim.value_and_grad_from_state(objective)(x, state=state, **extra)
        updates, state = solver.update(
            grad, state, x, value=value, grad=grad, value_fn=objective, **extra
        )
        return optim.apply_updates(x, updates), state

    return ftrans.lax.fori_loop(0, steps, step, (start, solver.init(start)))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-8)])
def test_lbfgs_finds_the_end_of_rosenbrocks_valley_and_stays(dtype, tolerance):
    def valley(p, steepness):
        return steepness * (p["y"] - p["x"] ** 2) ** 2 + (1 - p["x"]) ** 2

    start = {"x": np.array(-1.2, dtype), "y": np.array(1, dtype)}
    end, _ = minimize(optim.lbfgs(), valley, start, 60, steepness=100)
    assert end["x"].dtype == dtype
    np.testing.assert_allclose([end["x"], end["y"]], 1, atol=tolerance)


def test_lbfgs_meets_the_secant_equation():
    hessian, scaling = np.array([[3.0, 1.0], [1.0, 2.0]]), optim.scale_by_lbfgs(2)
    state = scaling.init(np.zeros(2))
    # The gradient is zero at the last point but one, so the last is its own change.
    for x in np.array([[1.0, 2.0], [-1.0, 0.5], [0.0, 0.0], [0.3, -0.7]]):
        direction, state = scaling.update(hessian @ x, state, x)
    np.testing.assert_allclose(direction, x, rtol=1e-12)


@pytest.mark.parametrize("rate", [1e-3, 1.0, 50.0])
def test_zoom_meets_the_wolfe_conditions_inside_the_domain(rate):
    def objective(x):
        return x - 2 * jnp.log(x)

    search = optim.scale_by_zoom_linesearch(30, curv_rtol=0.1)
    x, state = minimize(optim.chain(optim.sgd(rate), search), objective, np.array(5.0), 1)
    assert objective(x) < objective(5.0) and abs(1 - 2 / x) <= 0.1 * 0.6
    assert float(optim.tree.get(state, "value")) == pytest.approx(float(objective(x)))


def test_backtracking_takes_the_first_step_that_descends():
    search = optim.scale_by_backtracking_linesearch(10, decrease_factor=0.5, store_grad=True)
    x, state = minimize(optim.chain(optim.sgd(3.0), search), jnp.square, np.array(1.0), 1)
    assert x == -0.5 and optim.tree.get(state, "grad") == -1


@pytest.mark.parametrize(
    "search",
    [optim.scale_by_zoom_linesearch(3), optim.scale_by_backtracking_linesearch(3, store_grad=True)],
)
def test_a_search_that_never_gets_into_the_domain_stays_put(search):
    x, _ = minimize(optim.chain(optim.sgd(1e9), search), jnp.sqrt, np.array(1.0), 2)
    assert x == 1


def test_reuse_needs_a_line_search():
    with pytest.raises(ValueError, match="store_grad"):
        optim.value_and_grad_from_state(jnp.sum)(1.0, state=optim.adam(0.1).init(1.0))
