import numpy as np
import pytest

import ftrans
from ftrans import numpy as jnp
from ftrans import random
from ftrans.approximations import APPROXIMATIONS
from ftrans.primitives.random import threefry

# Key, counter and result for Threefry-2x32 with 20 rounds: the known answers of Random123.
KNOWN_ANSWERS = [
    (0, 0, 0x6B200159_99BA4EFE),
    (2**64 - 1, 2**64 - 1, 0x1CB996FC_BB002BE7),
    (0x13198A2E_03707344, 0x243F6A88_85A308D3, 0xC4923A9C_483DF7A0),
]
HASHES = {"eager": threefry, "expanded": APPROXIMATIONS["threefry"], "jit": ftrans.jit(threefry)}


def words(keys):
    return np.asarray(random.key_data(keys)).tolist()


@pytest.mark.parametrize("repeats", [1, 100, 12000])
@pytest.mark.parametrize("way", HASHES)
def test_known_answers(way, repeats):
    keys, counters, expected = np.tile(np.array(KNOWN_ANSWERS, np.uint64).T, repeats)
    np.testing.assert_array_equal(HASHES[way](jnp.asarray(keys), jnp.asarray(counters)), expected)


@pytest.mark.parametrize("shapes", [((), ()), ((), (0,)), ((), (500,)), ((3, 1), (7,)), ((9,), ())])
def test_every_way_to_hash_broadcasts_alike(shapes):
    rng = np.random.default_rng(0)
    operands = [jnp.asarray(np.array(rng.integers(0, 2**64, s, np.uint64))) for s in shapes]
    for way in HASHES.values():
        np.testing.assert_array_equal(way(*operands), threefry(*operands), strict=True)


def test_a_seed_is_the_low_word_unless_it_has_64_bits():
    assert words(random.key(42)) == [0, 42]
    assert words(random.key(-1)) == words(ftrans.jit(random.key)(-1)) == [0, 2**32 - 1]
    assert words(random.key(np.uint64(2**32 + 5))) == [1, 5]
    with ftrans.enable_x64():
        assert words(random.key(2**33 + 5)) == [2, 5]


def test_split_and_fold_in_hash_the_position():
    assert words(random.split(random.key(0)))[0] == [0x6B200159, 0x99BA4EFE]
    key = random.key(7)
    assert words(random.split(key, (2, 3)))[1][2] == words(random.fold_in(key, 5))


def test_raw_and_typed_keys_agree_and_keep_their_kind():
    raw, typed = random.PRNGKey(3), random.key(3)
    assert random.split(raw, 4).dtype == random.fold_in(raw, 1).dtype == np.uint32
    assert random.split(raw, 4).tolist() == words(random.split(typed, 4))
    assert random.wrap_key_data(raw) == typed == random.clone(typed)
    assert random.uniform(np.asarray(raw)) == random.uniform(typed)
    assert random.key_impl(raw) == "threefry2x32"


@pytest.mark.parametrize("make", [random.key, random.PRNGKey])
def test_keys_pass_through_transformations(make):
    def step(key, _):
        key, used = random.split(key)
        return key, random.bits(used, (3,))

    def sequence(seed):
        return ftrans.lax.scan(step, make(seed), length=4)[1]

    key, expected = make(1), []
    for _ in range(4):
        key, drawn = step(key, None)
        expected.append(drawn)
    np.testing.assert_array_equal(ftrans.jit(ftrans.vmap(sequence))(jnp.arange(2))[1], expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64])
def test_each_bit_is_fair(dtype):
    drawn = np.asarray(random.bits(random.key(0), (20000, 1), dtype))
    assert drawn.dtype == dtype
    np.testing.assert_allclose(np.unpackbits(drawn.view(np.uint8), axis=1).mean(0), 0.5, atol=0.015)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: random.normal(0), TypeError, r"normal needs a random key.*random.key\(seed\)"),
        (lambda: random.normal((3,)), TypeError, "needs a random key"),
        (lambda: random.normal(random.split(random.key(0))), ValueError, "vmap"),
        (lambda: random.split(random.split(random.PRNGKey(0))), ValueError, "single key"),
        (lambda: random.key(0.5), TypeError, "integer"),
        (lambda: random.key(0, impl="rbg"), ValueError, "threefry2x32"),
        (lambda: random.fold_in(random.key(0), jnp.arange(2)), TypeError, "vmap"),
        (lambda: random.wrap_key_data(jnp.zeros(3, jnp.uint32)), TypeError, "last axis of 2"),
        (lambda: random.key(0) + 1, TypeError, "key"),
    ],
)
def test_misuse_is_explained(call, error, text):
    with pytest.raises(error, match=text):
        call()
