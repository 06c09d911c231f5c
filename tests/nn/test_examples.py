"""The claims that the network examples make, at a small size."""

import runpy
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import ftrans

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_generation_with_a_cache_equals_recomputing_every_token():
    gpt2 = example("gpt2")
    config, params, encode, _ = gpt2["tiny_model"]()
    tokens = prompt = np.int32([encode("one"), encode("two")])
    for _ in range(5):
        logits = gpt2["forward"](config, params, tokens)[0][:, -1] @ params["wte.weight"].T
        tokens = np.column_stack([tokens, np.asarray(logits).argmax(1)])
    generated = gpt2["generate"](config, params, prompt, ftrans.random.key(0), 5, 0.0)
    assert_array_equal(generated, tokens[:, 3:])


def test_a_resumed_run_ends_with_the_bits_of_an_unbroken_one(tmp_path, monkeypatch):
    main = example("digits_cnn")["main"]

    def checkpoint_after(folder, *options):
        monkeypatch.setattr(sys, "argv", ["", "--quick", f"--output={tmp_path / folder}", *options])
        main()
        return (tmp_path / folder / "digits_cnn.safetensors").read_bytes()

    halfway = checkpoint_after("broken", "--epochs=1")
    resumed = checkpoint_after("broken", "--epochs=2", "--resume")
    assert halfway != resumed == checkpoint_after("whole", "--epochs=2")


def test_character_errors_are_counted_by_edit_distance():
    distance = example("digit_strips_ctc")["edit_distance"]
    assert [distance("kitten", "sitting"), distance("", "12"), distance("123", "13")] == [3, 2, 1]
