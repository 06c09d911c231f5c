"""Indexing and `.at[]` against NumPy, their modes, and the equations that they stage."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal

import ftrans
import ftrans.numpy as fnp
from ftrans import errors
from ftrans.testing import check_grads

UFUNCS = {
    "add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide,
    "min": np.minimum, "max": np.maximum,
}  # fmt: skip


@st.composite
def indexed(draw):
    """An array, and an index of any mixture of NumPy's kinds."""
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=1, max_side=4))
    block = draw(hnp.array_shapes(min_dims=1, max_dims=2, min_side=0, max_side=3))
    items, has_mask = [], draw(st.integers(0, 4)) == 0
    for extent in shape:
        kind, position = draw(st.sampled_from("ssfiaa0")), st.integers(-extent, extent - 1)
        if kind == "a" and has_mask:
            item = draw(hnp.arrays(bool, extent))
            kept = [x for x in items if isinstance(x, np.ndarray) and x.ndim]
            item = slice(None) if kept else item
        elif kind in "a0":
            own = [draw(st.sampled_from([1, n, n])) for n in block[draw(st.integers(0, 1)) :]]
            dtype = draw(st.sampled_from([np.int8, np.int32, np.int64]))
            item = draw(hnp.arrays(dtype, tuple(own) if kind == "a" else (), elements=position))
        else:
            item = draw({"s": st.slices(extent), "f": st.just(slice(None)), "i": position}[kind])
        items.append(item)
    if draw(st.booleans()):
        start = draw(st.integers(0, len(items)))
        items[start : draw(st.integers(start, len(items)))] = [...]
    for extra in draw(st.lists(st.sampled_from([None, None, True]), max_size=2)):
        items.insert(draw(st.integers(0, len(items))), extra)
    return np.random.default_rng(0).uniform(1, 2, shape), tuple(items)


def with_traced_positions(transform, function, x, index, *others):
    """`function(x, index, *others)`, with each integer array of the index passed as an argument."""
    places = [
        i for i, item in enumerate(index) if np.issubdtype(getattr(item, "dtype", bool), np.integer)
    ]

    def call(x, arrays, *others):
        items = dict(enumerate(index)) | dict(zip(places, arrays, strict=True))
        return function(x, tuple(items.values()), *others)

    return transform(call)(x, [index[i] for i in places], *others)


def mapped_once(function):
    """Traces the arguments, as `jit` does, without the time that compiling takes."""

    def call(*arguments):
        batch = ftrans.tree.map(lambda x: np.asarray(x)[None], arguments)
        return [x[0] for x in ftrans.vmap(function)(*batch)]

    return call


def updated_by_numpy(x, index, method, values):
    """One element at a time, in order."""
    result = x.copy().ravel()
    places = np.arange(x.size).reshape(x.shape)[index]
    for place, value in zip(np.ravel(places), np.ravel(values), strict=True):
        result[place] = value if method == "set" else UFUNCS[method](result[place], value)
    return result.reshape(x.shape)


def check_against_numpy(case, method, transform):
    x, index = case
    values = np.random.default_rng(1).uniform(1, 2, np.shape(x[index]))

    def both(x, index, values):
        return x[index], getattr(x.at[index], method)(values)

    if transform is None:
        read, written = both(fnp.asarray(x), index, values)
    else:
        read, written = with_traced_positions(transform, both, x, index, values)
    assert_array_equal(read, x[index], strict=True)
    assert_allclose(written, updated_by_numpy(x, index, method, values), strict=True)


METHODS = st.sampled_from(["set", "set", *UFUNCS])


@settings(max_examples=300)
@given(indexed(), METHODS)
def test_known_and_mapped_indices_act_as_numpys(case, method):
    check_against_numpy(case, method, None)
    check_against_numpy(case, method, mapped_once)


@settings(max_examples=60)
@given(indexed(), METHODS)
def test_compiled_indices_act_as_numpys(case, method):
    check_against_numpy(case, method, ftrans.jit)


@given(indexed(), METHODS)
def test_derivatives_of_reads_and_updates(case, method):
    x, index = case
    values = np.random.default_rng(1).uniform(1, 2, np.shape(x[index]))
    check_grads(lambda x, y: (x[index], getattr(x.at[index], method)(y)), (x, values), order=1)


@pytest.fixture(params=["known", "traced"])
def run(request):
    """Calls a function of a vector of four elements and of positions."""

    def call(function, positions):
        function = ftrans.jit(function) if request.param == "traced" else function
        return np.asarray(function(fnp.array([10.0, 11, 12, 13]), positions))

    return call


OUTSIDE = np.array([-5, -1, 2, 4])
NAN = np.nan


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, i: x.at[i].get(mode="clip"), [10, 13, 12, 13]),
        (lambda x, i: x.at[i].get(mode="promise_in_bounds"), [10, 13, 12, 13]),
        (lambda x, i: x.at[i].get(mode="fill"), [NAN, 13, 12, NAN]),
        (lambda x, i: x.at[i].get(fill_value=0), [0, 13, 12, 0]),
        (lambda x, i: x.at[i].get(mode="drop", wrap_negative_indices=False), [NAN, NAN, 12, NAN]),
        (lambda x, i: x.astype("int8").at[i].get(mode="fill"), [-128, 13, 12, -128]),
        (lambda x, i: x.at[i].add(1, mode="clip"), [11, 11, 13, 15]),
        (lambda x, i: x.at[i].add(1, mode="drop"), [10, 11, 13, 14]),
        (lambda x, i: x.at[i].set(0, mode="promise_in_bounds"), [10, 11, 0, 0]),
        (lambda x, i: x.at[i[3]].set(0, mode="drop"), [10, 11, 12, 13]),
        (lambda x, i: x.at[i[3]].set(0, mode="clip"), [10, 11, 12, 0]),
        (lambda x, i: x.at[i].apply(fnp.negative, mode="clip"), [-10, 11, -12, 13]),
        (lambda x, i: x.at[i].power(2, mode="drop"), [10, 11, 144, 169]),
        (lambda x, i: fnp.take(x, i, mode="clip"), [10, 10, 12, 13]),
        (lambda x, i: fnp.take(x, i, mode="wrap"), [13, 13, 12, 10]),
        (lambda x, i: fnp.take(x, i, fill_value=-1), [-1, 13, 12, -1]),
        (lambda x, i: fnp.take(x[:0], i, mode="fill"), [NAN] * 4),
        (lambda x, i: fnp.take_along_axis(x, i, 0, "fill"), [NAN, 13, 12, NAN]),
        (lambda x, i: fnp.take_along_axis(x, i, 0, "clip"), [10, 13, 12, 13]),
        (lambda x, i: fnp.put(x, i, x[:2], "wrap", inplace=False), [11, 11, 10, 11]),
    ],
)
def test_modes(run, function, expected):
    assert_array_equal(run(function, OUTSIDE), expected)


CHECKED = [
    (lambda x, i: x[i], [10, 13, 12, 13]),
    (lambda x, i: x[i[3]], 13),
    (lambda x, i: x.at[i].add(1), [10, 11, 13, 14]),
    (lambda x, i: x.at[i[0]].set(1), [10, 11, 12, 13]),
    (lambda x, i: fnp.take(x, i), [NAN, 13, 12, NAN]),
    (lambda x, i: fnp.take_along_axis(x, i, 0), [NAN, 13, 12, NAN]),
]


@pytest.mark.parametrize(("function", "as_in_jax"), CHECKED)
def test_positions_out_of_range_raise_unless_checks_are_off(run, function, as_in_jax):
    with pytest.raises(IndexError, match=r"out of bounds for axis 0 with size 4.*check_bounds"):
        run(function, OUTSIDE)
    with ftrans.check_bounds(False):
        assert_array_equal(run(function, OUTSIDE), as_in_jax)


@pytest.mark.parametrize("dtype", ["uint8", "uint32", "uint64", "int64"])
def test_huge_positions_do_not_wrap_into_range(run, dtype):
    positions = np.array([np.iinfo(dtype).max, 1], dtype)
    assert_array_equal(run(lambda x, i: x.at[i].get(fill_value=0), positions), [0, 11])
    with pytest.raises(IndexError):
        run(lambda x, i: x[i], positions)


def test_narrow_positions_reach_the_end_of_a_long_axis(run):
    assert_array_equal(run(lambda x, i: fnp.arange(300)[i], np.int8([-1, 127])), [299, 127])


def staged(function, *arguments):
    return [str(equation.primitive) for equation in ftrans.make_ir(function)(*arguments).equations]


def test_common_indices_stage_few_plain_equations():
    x, i = np.zeros((4, 5), np.float32), np.int32(1)
    assert staged(lambda x: x[:, ...], x) == []
    assert staged(lambda x: x[1, ::-2, None], x) == ["slice", "reshape"]
    assert staged(lambda x: x[np.array([3, -1])], x) == ["gather"]
    assert staged(lambda x: x.at[1:3].set(x[:2]), x) == ["slice", "dynamic_update_slice"]
    assert {"dynamic_slice", "fail"} <= set(staged(lambda x, i: x[i], x, i))
    assert "scatter" not in staged(lambda x, i: x.at[i, 1:].add(1), x, i)


@pytest.mark.parametrize(
    ("index", "error", "words"),
    [
        ((0, 0, 0), IndexError, "Too many"),
        ((..., ...), IndexError, "one ellipsis"),
        (1.0, TypeError, "must hold integers"),
        ("a", TypeError, "must hold integers"),
        (np.ones(2, bool), IndexError, "mask of shape"),
        (([0, 1], [0, 1, 2]), IndexError, "do not broadcast"),
        (slice(None, None, 0), ValueError, "zero"),
        (10**30, IndexError, "out of bounds"),
    ],
)
def test_bad_indices(index, error, words):
    with pytest.raises(error, match=words):
        fnp.zeros((3, 4))[index]


def test_what_cannot_be_done_says_what_to_write():
    x = fnp.arange(4.0)
    with pytest.raises(TypeError, match=r"x\.at\[index\]\.set"):
        x[0] = 1
    with pytest.raises(errors.NonConcreteBooleanIndexError, match="where"):
        ftrans.make_ir(lambda x: x[x > 1])(x)
    with pytest.raises(errors.TracerIntegerConversionError, match="dynamic_slice"):
        ftrans.make_ir(lambda i: x[i : i + 2])(1)
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        x.at[:2].set(x[:3])
    with pytest.raises(ValueError, match="mode"):
        x.at[0].get(mode="wrap")
    with pytest.raises(TypeError, match="modes"):
        x.at[0].set(1, modes="clip")
    with pytest.raises(ValueError, match="inplace=False"):
        fnp.put(x, 0, 1)


def test_a_mask_of_differentiated_values_is_known():
    gradient = ftrans.grad(lambda x: (x[x > 1] ** 2).sum())(fnp.arange(4.0))
    assert_array_equal(gradient, [0, 0, 4, 6])


def test_an_update_keeps_the_type_of_its_array():
    x = fnp.zeros(3, "float16")
    for result in (x.at[:].set(1.0), x.at[0].add(np.float32(1)), x.at[np.array([0])].max(2)):
        assert result.type is x.type
    assert fnp.full(3, 0.5).at[0].set(np.ones((), np.float64)).dtype == np.float64
    with pytest.warns(UserWarning, match="casting float64 values to the array's int32"):
        assert fnp.arange(2).at[0].set(2.5).tolist() == [2, 1]
    assert fnp.zeros(2, bool).at[np.array([0, 0])].add(True).tolist() == [True, False]


def test_derivatives_at_repeated_positions():
    x, twice = fnp.array([1.0, 2.0]), np.array([0, 0])

    def gradients(method, values):
        total = lambda x, y: getattr(x.at[twice], method)(y).sum()  # noqa: E731
        return [each.tolist() for each in ftrans.grad(total, (0, 1))(x, fnp.array(values))]

    assert ftrans.grad(lambda x: x[twice].sum())(x).tolist() == [2, 0]
    assert gradients("set", [3.0, 4.0]) == [[0, 1], [0, 1]]
    assert gradients("multiply", [0.0, 4.0]) == [[0, 1], [4, 0]]
    assert gradients("max", [3.0, 3.0]) == [[0, 1], [0.5, 0.5]]
    assert gradients("power", [2.0, 3.0]) == [[6, 1], [0, 0]]
    assert ftrans.grad(lambda x: x.at[twice + 1].apply(fnp.square).sum())(x).tolist() == [1, 32]


def test_functions_that_numpy_runs_in_place():
    x, rows = np.arange(15.0).reshape(5, 3), np.array([[0], [2], [1], [1], [-1]])
    for name, arguments in [
        ("put", (np.array([0, -1, 4]), np.array([7.0, 8]))),
        ("place", (x % 2 == 0, np.array([7.0, 8, 9]))),
        ("put_along_axis", (rows, -1.0, 1)),
        ("fill_diagonal", (np.array([7.0, 8]),)),
        ("fill_diagonal", (-1.0, True)),
    ]:
        expected = x.copy()
        getattr(np, name)(expected, *arguments)
        assert_array_equal(getattr(fnp, name)(x, *arguments, inplace=False), expected)
