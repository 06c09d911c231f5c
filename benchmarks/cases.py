"""What `targets.py` times. Each case takes a library's name and returns `advance(count)`."""

import importlib
import sys
from functools import partial
from pathlib import Path

import numpy as np
import run
import workloads

# The operands' shapes as they are stored, and which of them the product reads transposed.
PRODUCTS = {
    **{f"square {n}": ((n, n), (n, n), "") for n in (16, 32, 64, 128, 256, 512, 1024, 2048)},
    "odd 37": ((37, 53), (53, 29), ""),
    "odd 257": ((257, 263), (263, 251), ""),
    "odd 1001": ((1001, 777), (777, 515), ""),
    "few rows": ((16, 1024), (1024, 1024), ""),
    "few columns": ((2048, 512), (512, 16), ""),
    "short sum": ((1024, 16), (16, 1024), ""),
    "long sum": ((32, 2048), (2048, 32), ""),
    "batched small": ((256, 16, 16), (256, 16, 16), ""),
    "batched": ((32, 128, 64), (32, 64, 128), ""),
    "left transposed": ((512, 512), (512, 512), "left"),
    "right transposed": ((512, 512), (512, 512), "right"),
    "matrix-vector 256": ((256, 256), (256,), ""),
    "matrix-vector 2048": ((2048, 2048), (2048,), ""),
    "vector-matrix 2048": ((2048,), (2048, 2048), ""),
}
OPERATIONS = {
    "x + y": lambda xp, x, y: x + y,
    "2.0 * x": lambda xp, x, y: 2.0 * x,
    "sin(x)": lambda xp, x, y: xp.sin(x),
    "x.sum()": lambda xp, x, y: x.sum(),
    "x @ y": lambda xp, x, y: x @ y,
}
PROMPT_TOKENS, NEW_TOKENS, TUNING_BATCH, TUNING_LENGTH = 8, 32, 2, 64


def repeated(function, *arguments, finish=np.asarray):
    def advance(count):
        for _ in range(count):
            result = function(*arguments)
        return finish(result)

    return advance


def import_library(library):
    workloads.Library(library)


def step(library, name):
    if library == "jax" and name == "ctc":
        importlib.import_module("optax")  # or its import would count as part of the first call
    stepper = run.torch_stepper if library.startswith("torch") else run.functional_stepper
    return stepper(library, name, workloads.SIZES["cpu"][name], "cpu")


def jit_hit(library, leaves):
    lib = workloads.Library(library)
    x = lib.np.ones(8)
    tree = x if leaves == 1 else {f"leaf {number}": x + number for number in range(leaves)}
    add_one = lib.top.jit(lambda tree: lib.map(lambda leaf: leaf + 1, tree))
    return repeated(add_one, tree, finish=lambda tree: np.asarray(lib.top.tree.leaves(tree)))


def eager(library, name):
    xp = importlib.import_module(f"{library}.numpy")
    x, y = map(xp.asarray, workloads.Data().normal(2, 8))
    return repeated(OPERATIONS[name], xp, x, y)


def eager_grad(library, links):
    xp = importlib.import_module(f"{library}.numpy")

    def chain(x):
        for _ in range(links):
            x = xp.tanh(x) * 0.9 + x * x * 0.1
        return xp.sum(x)

    gradient = importlib.import_module(library).grad(chain)
    return repeated(gradient, xp.array(workloads.Data().normal(8)))


def product(library, name, dtype):
    *shapes, transposed = PRODUCTS[name]
    rng = np.random.default_rng(0)
    operands = [rng.random(shape).astype(dtype) for shape in shapes]
    multiply = {"left": lambda a, b: a.T @ b, "right": lambda a, b: a @ b.T}.get(
        transposed, lambda a, b: a @ b
    )
    if library != "numpy":
        top = importlib.import_module(library)
        multiply, operands = top.jit(multiply), top.device_put(operands)

    def sample(result):
        return np.asarray(result).flat[:: result.size // 61 + 1]

    return repeated(multiply, *operands, finish=sample)


def _gpt2_example():
    sys.path.append(str(Path(__file__).parent.parent / "examples"))
    return importlib.import_module("gpt2")


def find_gpt2(name):
    return _gpt2_example().find_model(name)


def _torch_gpt2(folder):
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # `eval` switches off dropout, which the ftrans model does not have.
    return transformers.GPT2LMHeadModel.from_pretrained(folder).float().eval()


def gpt2_generate(library, folder):
    prompt = workloads.Data().ints(300, 3000, 1, PROMPT_TOKENS)
    if library == "torch":
        import torch

        generate = partial(
            torch.inference_mode()(_torch_gpt2(folder).generate),
            max_new_tokens=NEW_TOKENS,
            do_sample=False,
            eos_token_id=None,
        )
        prompt = torch.from_numpy(prompt).long()
        return repeated(generate, prompt, finish=lambda out: out.numpy()[:, PROMPT_TOKENS:])
    gpt2 = _gpt2_example()
    config, params, _, _ = gpt2.load_model(folder)
    return repeated(gpt2.generate, config, params, prompt, None, NEW_TOKENS, 0)


def gpt2_fine_tune(library, folder):
    tokens = workloads.Data().ints(300, 3000, TUNING_BATCH, TUNING_LENGTH + 1)
    make_step = _torch_tuning_step if library == "torch" else _ftrans_tuning_step
    return repeated(make_step(folder, tokens), finish=float)


def _torch_tuning_step(folder, tokens):
    import torch

    model, tokens = _torch_gpt2(folder), torch.from_numpy(tokens).long()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, weight_decay=1e-4, fused=True)

    def step():
        optimizer.zero_grad()
        logits = model(tokens[:, :-1], use_cache=False).logits
        value = torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        value.backward()
        optimizer.step()
        return value.detach()

    return step


def _ftrans_tuning_step(folder, tokens):
    import ftrans
    from ftrans import optim

    gpt2 = _gpt2_example()
    config, params, _, _ = gpt2.load_model(folder)
    optimizer = optim.adamw(1e-5, weight_decay=1e-4)
    state = [params, optimizer.init(params)]

    @partial(ftrans.jit, donate_argnums=(0, 1))
    def update(params, moments, tokens):
        value, grads = ftrans.value_and_grad(partial(gpt2.loss, config))(params, tokens)
        updates, moments = optimizer.update(grads, moments, params)
        return optim.apply_updates(params, updates), moments, value

    def step():
        *state[:], value = update(*state, tokens)
        return value

    return step
