import numpy as np
import pytest

import ftrans
from ftrans import numpy as jnp
from ftrans import optim

CYCLE = {"init_value": 0.0, "peak_value": 1.0, "warmup_steps": 1, "decay_steps": 3}


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (optim.constant_schedule(2.0), {0: 2, 9: 2}),
        (optim.linear_schedule(1.0, 3.0, 4, 2), {0: 1, 2: 1, 3: 1.5, 6: 3, 99: 3}),
        (optim.linear_schedule(1.0, 3.0, 0), {5: 1}),
        (optim.polynomial_schedule(1.0, 0.0, 2, 4), {2: 0.25, 4: 0}),
        (optim.exponential_decay(1.0, 2, 0.25, 1, end_value=0.1), {0: 1, 2: 0.5, 3: 0.25, 9: 0.1}),
        (optim.exponential_decay(1.0, 49, 0.5, staircase=True), {48: 1, 49: 0.5, 98: 0.25}),
        (optim.cosine_decay_schedule(2.0, 6, alpha=0.5), {0: 2, 2: 1.75, 6: 1, 7: 1}),
        (optim.piecewise_constant_schedule(1.0, {5: 0.1, 2: 0.5}), {1: 1, 2: 0.5, 5: 0.05}),
        (optim.warmup_cosine_decay_schedule(0.0, 1.0, 2, 6, 0.2), {1: 0.5, 2: 1, 4: 0.6, 8: 0.2}),
        (optim.warmup_cosine_decay_schedule(0.0, 1.0, 0, 6), {0: 1, 3: 0.5}),
        (optim.cosine_onecycle_schedule(10, 1.0, 0.2, 10, 10), {0: 0.1, 1: 0.55, 2: 1, 11: 0.01}),
        (optim.exponential_decay(2.0, 0, 0.5), {5: 2}),
        (optim.linear_onecycle_schedule(10, 1.0, 0.2, 0.6, 10, 10), {1: 0.55, 6: 0.1, 10: 0.01}),
        (optim.warmup_constant_schedule(0.0, 1.0, 2), {1: 0.5, 9: 1}),
        (optim.warmup_exponential_decay_schedule(0.0, 1.0, 2, 1, 0.5), {1: 0.5, 2: 1, 4: 0.25}),
        (optim.sgdr_schedule([CYCLE, CYCLE]), {1: 1, 2: 0.5, 3: 0, 4: 1, 5: 0.5}),
        (optim.join_schedules([lambda s: s, lambda s: 10 * s], [3]), {2: 2, 3: 0, 5: 20}),
    ],
)
def test_values_at_python_and_traced_steps(schedule, expected):
    traced = ftrans.jit(ftrans.vmap(schedule))(jnp.array(list(expected)))
    for found in [schedule(step) for step in expected], traced:
        np.testing.assert_allclose(found, list(expected.values()), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: optim.cosine_decay_schedule(1.0, 0), "positive"),
        (lambda: optim.warmup_cosine_decay_schedule(0.0, 1.0, 10, 5), "warm-up"),
        (lambda: optim.piecewise_constant_schedule(1.0, {3: -1}), "negative"),
        (lambda: optim.cosine_onecycle_schedule(0, 1.0), "positive"),
    ],
)
def test_impossible_schedules_are_refused(make, text):
    with pytest.raises(ValueError, match=text):
        make()
