import numpy as np
import pytest

import ftrans


@pytest.mark.parametrize("row", [(16,), (37,), (3, 20)])
def test_a_large_scatter_of_rows_applies_its_updates_in_order(row):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(101, *row)).astype(np.float32)
    updates = rng.normal(size=(20_000, *row)).astype(np.float32)
    places = rng.integers(0, 101, 20_000).astype(np.int32)
    added, replaced = table.copy(), table.copy()
    np.add.at(added, places, updates)
    replaced[places] = updates
    found = ftrans.jit(lambda t, i, u: (t.at[i].add(u), t.at[i].set(u)))(table, places, updates)
    np.testing.assert_array_equal(found[0], added)
    np.testing.assert_array_equal(found[1], replaced)
