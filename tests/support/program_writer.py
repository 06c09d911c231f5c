"""Writes random Python, one statement at a time.

Each statement is run eagerly as soon as it is written, which gives the shape, dtype and size of
its value. A step below returns the text of an expression, or `None` if it does not apply.
Comparisons are with odd constants, so that rounding seldom decides one.
"""

import itertools
import math
import textwrap

import numpy as np

from tests.support import program_prelude

EXTENTS = (1, 1, 2, 2, 3, 3, 4, 5, 5, 7, 8, 9, 13, 16, 17, 33)
INTEGER_DTYPES = ("int32", "int32", "int64", "uint8", "int16", "uint32")


class Writer:
    """One block of statements. `values` holds a sample of everything in scope."""

    def __init__(self, rng, options, values, outer=None):
        self.rng, self.options, self.values = rng, options, dict(values)
        self.depth = outer.depth + 1 if outer else 0
        self.counter = outer.counter if outer else itertools.count()
        # A program that dwells on a few kinds of step finds faults in how those combine.
        self.emphasis = outer.emphasis if outer else rng.sample([*STEPS, *NESTED_STEPS], 3)
        self.statements = []  # pairs of the names that are assigned and the text

    def fresh(self, prefix="v"):
        return f"{prefix}{next(self.counter)}"

    def chance(self, probability):
        return self.rng.random() < probability

    def extent(self):
        if self.chance(0.03):
            return 0
        if self.options.limit > 10_000 and self.chance(0.4):
            huge = (384, 513, 701, 4099) if self.options.limit > 100_000 else ()
            return self.rng.choice((31, 64, 65, 127, 130, 257, *huge))
        return self.rng.choice(EXTENTS)

    def shape(self, rank=None):
        while True:
            count = self.rng.choice((0, 1, 1, 2, 2, 2, 3, 3, 4)) if rank is None else rank
            shape = tuple(self.extent() for _ in range(count))
            if math.prod(shape) <= self.options.limit:
                return shape

    def is_too_large(self, *shapes):
        """A value is cut down only once it exists, and an outer product can fill the memory."""
        return any(math.prod(shape) > 2**24 for shape in shapes)

    def pick(self, kinds="f", min_rank=0):
        """A name in scope, most often a recent one."""
        names = [name for name, x in self.values.items() if x.dtype.kind in kinds]
        if not names:
            threshold = f"({self.pick()} > 0.137)"
            return self.assign(threshold if "b" in kinds else f"{threshold}.astype('int32')")
        name = names[-1 - min(int(self.rng.expovariate(0.45)), len(names) - 1)]
        if self.values[name].ndim < min_rank:
            return self.assign(self.fitted(name, self.shape(min_rank)))
        return name

    def fitted(self, name, shape, dtype=None):
        x = self.values[name]
        text = name if x.shape == tuple(shape) else f"fit({name}, {tuple(shape)})"
        return text if dtype is None or dtype == x.dtype else f"{text}.astype('{dtype}')"

    def like(self, name):
        x = self.values[name]
        return self.fitted(self.pick(x.dtype.kind), x.shape, x.dtype)

    def partner(self, name, kinds="f"):
        """An operand that broadcasts with `name`."""
        other, shape = self.pick(kinds), self.values[name].shape
        own = self.values[other].shape
        fits = all(a == b or 1 in (a, b) for a, b in zip(shape[::-1], own[::-1], strict=False))
        if fits and math.prod(np.broadcast_shapes(shape, own)) <= self.options.limit:
            return other
        shape = shape[self.rng.randint(0, len(shape)) * self.chance(0.3) :]
        return self.fitted(other, [1 if self.chance(0.25) else n for n in shape])

    def axis(self, name):
        return self.rng.randrange(self.values[name].ndim)

    def index(self, extent, shape=()):
        """Indices that are in range, some of them negative."""
        if self.chance(0.25):
            values = [self.rng.randrange(-extent, extent) for _ in range(math.prod(shape))]
            return f"np.array({values}, 'int32').reshape({tuple(shape)})"
        if self.chance(0.4):
            source = f"({self.fitted(self.pick(), shape)} * 3 + 0.37).astype('int32')"
        else:
            source = self.fitted(self.pick("i"), shape, np.dtype("int32"))
        return f"({source} % {extent})"

    def condition(self):
        return f"{self.fitted(self.pick(), ())} > {self.rng.choice((-0.411, 0.137, 0.529))}"

    def state(self, names, text):
        scope = {**vars(program_prelude), **self.values}
        try:
            exec(text, scope)
        except Exception as error:
            types = {name: x.type for name, x in self.values.items() if name in text}
            error.add_note(f"in the statement\n{text}\nwith {types}")
            raise
        self.statements.append((names, text))
        self.values.update({name: scope[name] for name in names})

    def assign(self, expression):
        """State `v = expression`, cut down to the size and the magnitude that we work at."""
        name = self.fresh()
        self.state([name], f"{name} = {expression}")
        x = self.values[name]
        if x.size > 2 * self.options.limit or x.ndim > 5:
            return self.assign(f"{name}.reshape(-1)[::{x.size // self.options.limit + 1}]")
        if x.dtype.kind == "f":
            largest = np.max(np.abs(x), initial=0, where=np.isfinite(x)) if x.size else 0
            if largest > 6:
                return self.assign(f"{name} * {2.0 ** -math.ceil(math.log2(largest))}")
        return name

    def write(self, count):
        steps = dict(STEPS)
        if self.depth < self.options.nesting:
            steps.update(NESTED_STEPS)
        steps.update({step: 14 for step in self.emphasis if step in steps})
        while count > 0:
            (step,) = self.rng.choices(list(steps), list(steps.values()))
            before = len(self.statements)
            if (expression := step(self)) is not None:
                self.assign(expression)
            count -= len(self.statements) > before

    def body(self, parameters, closed=False):
        """A nested block, with some statements written, that takes these sample values."""
        values = parameters if closed else {**self.values, **parameters}
        inner = Writer(self.rng, self.options, values, self)
        inner.write(self.rng.randint(1, 3))
        return inner

    def definition(self, name, parameters, result):
        lines = [text for _, text in self.statements] + [f"return {result}"]
        return f"def {name}({', '.join(parameters)}):\n" + textwrap.indent("\n".join(lines), "    ")

    def next_carry(self, name):
        """A new value for a carry, which may be itself, its twin, or itself with a part changed."""
        if self.chance(0.15):
            return name
        twins = [c for c, x in self.values.items() if x.type is self.values[name].type]
        if self.chance(0.2):
            return self.rng.choice(twins)
        if self.values[name].dtype.kind == "f" and self.values[name].ndim and self.chance(0.3):
            return scattering(self, name) or name
        text = self.like(name)
        if self.values[name].dtype.kind == "f" and self.chance(0.6):
            return f"jnp.tanh({text} + {name})"
        return text


def unary(w):
    forms = (
        "jnp.tanh({0})", "jnp.sin({0})", "jnp.cos({0})", "jnp.exp({0} * 0.3)", "-{0}",
        "jnp.log1p({0} * {0})", "jnp.sqrt({0} * {0} + 0.5)", "lax.rsqrt({0} * {0} + 1)",
        "jnp.abs({0} - 0.137)", "jnp.maximum({0}, 0.137)", "{0} ** 2", "{0} * 0.7 + 0.2",
        "lax.logistic({0})", "lax.erf({0})", "jnp.clip({0}, -0.411, 0.529)", "{0} * 1.0",
    )  # fmt: skip
    return w.rng.choice(forms).format(w.pick())


def binary(w):
    forms = (
        "{0} + {1}", "{0} - {1}", "{0} * {1}", "{0} * {1}", "{0} / (1.5 + jnp.sin({1}))",
        "jnp.maximum({0}, {1} + 0.137)", "jnp.minimum({0} - 0.411, {1})", "jnp.logaddexp({0}, {1})",
        "jnp.where({0} > 0.137, {1}, {0})", "jnp.where({1} < 0.529, {0}, 0.25)",
    )  # fmt: skip
    x = w.pick()
    return w.rng.choice(forms).format(x, w.partner(x))


def integer(w):
    forms = (
        "{0} + {1}", "{0} * {1}", "{0} - {1}", "{0} ^ {1}", "{0} & {1}", "{0} // ({1} | 1)",
        "{0} % 7", "{0} >> 1", "{0} << 3", "jnp.maximum({0}, {1})", "{0} < {1}", "{0} == {1}",
    )  # fmt: skip
    x = w.pick("iu")
    return w.rng.choice(forms).format(x, f"({w.partner(x, 'iu')}).astype({x}.dtype)")


def conversion(w):
    x, dtype = w.pick("fiub"), w.options.dtype
    kind = w.values[x].dtype.kind
    if kind == "f":
        forms = ["{0} > 0.137", "({0} * 3 + 0.37).astype('int32')", "jnp.floor({0} + 0.137)"]
        forms += ["{0}.astype('float32')", "{0}.astype('float64')"] * w.options.mixed
        return w.rng.choice(forms).format(x)
    if w.chance(0.3):
        return f"{x}.astype('{w.rng.choice(INTEGER_DTYPES)}')"
    if kind == "b":
        return f"jnp.where({x}, {w.partner(x)}, -0.5)"
    return f"({x} % 5).astype('{dtype}') * {w.partner(x)}"


def _slice(w, extent):
    if w.chance(0.4) or not extent:
        return ":"
    start, stop = sorted(w.rng.sample(range(extent + 1), 2))
    step = w.rng.choice((1, 1, 1, 2, 3, -1, -2))
    return f"{start}:{stop}:{step}" if step > 0 else f"{stop - 1}::{step}"


def _slices(w, name):
    return ", ".join(_slice(w, extent) for extent in w.values[name].shape)


def view(w):
    x = w.pick("fib" if w.chance(0.2) else "f", min_rank=1)
    shape = list(w.values[x].shape)
    order = w.rng.sample(range(len(shape)), len(shape))
    axis = w.axis(x)
    merged = [*shape[:axis], math.prod(shape[axis : axis + 2]), *shape[axis + 2 :]]
    factor = next((n for n in (4, 3, 2) if shape[axis] % n == 0), 1)
    split = [*shape[:axis], shape[axis] // factor, factor, *shape[axis + 1 :]]
    spread = [*shape[:axis], w.rng.choice((1, 2, 3, 5)), *shape[axis:]]
    forms = (
        f"{x}.transpose({order})",
        f"{x}.T",
        f"{x}.reshape({[shape[i] for i in order]})",
        f"{x}.reshape({merged})",
        f"{x}.reshape({split})",
        f"{x}[{_slices(w, x)}]",
        f"{x}[{_slices(w, x)}]",
        f"jnp.flip({x}, {axis})",
        f"jnp.broadcast_to(jnp.expand_dims({x}, {axis}), {tuple(spread)})",
        f"jnp.roll({x}, {w.rng.randint(-3, 3)}, {axis})",
    )
    return w.rng.choice(forms)


def reduction(w):
    x = w.pick("fib" if w.chance(0.2) else "f", min_rank=1)
    value = w.values[x]
    axes = tuple(sorted(w.rng.sample(range(value.ndim), w.rng.randint(1, value.ndim))))
    count = math.prod(value.shape[axis] for axis in axes)
    where = f"axis={axes}, keepdims={w.chance(0.5)}"
    if value.dtype.kind == "b":
        return f"jnp.{w.rng.choice(('any', 'all', 'sum'))}({x}, {where})"
    if value.dtype.kind == "i":
        if count and w.chance(0.3):
            return f"jnp.argmax({x}, axis={axes[0]})"
        return f"jnp.{w.rng.choice(('sum', 'max', 'min')) if count else 'sum'}({x}, {where})"
    if not count:
        return f"jnp.{w.rng.choice(('sum', 'prod'))}({x}, {where})"
    kept = f"axis={axes}, keepdims=True"
    forms = [
        f"jnp.sum({x}, {where})" if count < 40 else f"jnp.mean({x}, {where})",
        f"jnp.mean({x}, {where})",
        f"jnp.{w.rng.choice(('max', 'min'))}({x}, {where})",
        f"nn.softmax({x}, axis={axes})",
        f"nn.logsumexp({x}, {where})",
        f"({x} - jnp.mean({x}, {kept})) * lax.rsqrt(jnp.var({x}, {kept}) + 0.5)",
    ]
    forms += [f"jnp.prod(1 + jnp.sin({x}) / 4, {where})"] * (count < 20)
    return w.rng.choice(forms)


def cumulative(w):
    x = w.pick("fi" if w.chance(0.2) else "f", min_rank=1)
    axis = w.axis(x)
    name, where = w.rng.choice(("cumsum", "cummax", "cummin")), f"{axis}, reverse={w.chance(0.3)}"
    if w.values[x].dtype.kind == "f" and w.values[x].shape[axis] < 20 and w.chance(0.4):
        if w.chance(0.5):
            return f"lax.cumprod(1 + jnp.sin({x}) / 4, {where})"
        return f"lax.associative_scan(jnp.add, {x}, axis={where})"
    return f"jnp.sort({x}, axis={axis})" if w.chance(0.15) else f"lax.{name}({x}, {where})"


def product(w):
    x = w.pick(min_rank=w.rng.choice((1, 2, 2)))
    value, letters = w.values[x], "abcdefgh"
    if w.chance(0.5):
        columns = (w.extent(),) if w.chance(0.85) else ()
        if w.is_too_large(value.shape[:-1] + columns, value.shape[-1:] + columns):
            return None
        right = w.fitted(w.pick(), (value.shape[-1], *columns), value.dtype)
        return f"({x} @ {right}) * {max(value.shape[-1], 1) ** -0.5:.3f}"
    left = letters[: value.ndim]
    roles = {letter: w.rng.choice(("batch", "own", "own", "summed", "summed")) for letter in left}
    extents = dict(zip(left, value.shape, strict=True), z=w.extent())
    right = [letter for letter in left if roles[letter] != "own"] + ["z"] * w.chance(0.8)
    result = [letter for letter in left if roles[letter] != "summed"] + ["z"] * ("z" in right)
    w.rng.shuffle(right)
    w.rng.shuffle(result)
    if w.is_too_large(*([extents[letter] for letter in side] for side in (right, result))):
        return None
    other = w.fitted(w.pick(), [extents[letter] for letter in right], value.dtype)
    count = math.prod(extents[letter] for letter in left if roles[letter] == "summed")
    formula = f"{left},{''.join(right)}->{''.join(result)}"
    return f"jnp.einsum('{formula}', {x}, {other}) * {max(count, 1) ** -0.5:.3f}"


def _some(w, count, *choices):
    return tuple(w.rng.choice(choices) for _ in range(count))


def convolution(w):
    rank, groups = w.rng.choice((1, 2, 2)), w.rng.choice((1, 1, 1, 2))
    inputs, outputs = _some(w, 2, 1, 2, 3, 9 if w.options.limit > 1000 else 1)
    dtype = np.dtype(w.options.dtype)
    x = w.fitted(w.pick(), (w.rng.randint(1, 3), inputs * groups, *_some(w, rank, 5, 6, 9)), dtype)
    kernel = w.fitted(w.pick(), (outputs * groups, inputs, *_some(w, rank, 1, 2, 3, 3)), dtype)
    padding = [_some(w, 2, 0, 0, 1, 2) for _ in range(rank)]
    dilations = f"{_some(w, rank, 1, 1, 1, 2)}, {_some(w, rank, 1, 1, 2)}"
    return (
        f"lax.conv_general_dilated({x}, {kernel}, {_some(w, rank, 1, 1, 2)}, {padding}, "
        f"{dilations}, feature_group_count={groups}) * 0.25"
    )


def pooling(w):
    x = w.pick(min_rank=1)
    shape = w.values[x].shape
    if 0 in shape:
        return None
    window = tuple(w.rng.randint(1, min(n, 3)) if w.chance(0.6) else 1 for n in shape)
    how = w.rng.choice(("0.0, lax.add", "-np.inf, lax.max", "np.inf, lax.min"))
    padding = w.rng.choice(("VALID", "SAME"))
    return f"lax.reduce_window({x}, {how}, {window}, {_some(w, len(shape), 1, 2)}, '{padding}')"


def joining(w):
    x = w.pick("fi" if w.chance(0.2) else "f", min_rank=1)
    value, axis = w.values[x], w.axis(x)
    if w.chance(0.35):
        widths = [
            (w.rng.randint(-(n > 1), 2), w.rng.randint(0, 2), w.chance(0.2) * 1)
            for n in value.shape
        ]
        return f"lax.pad({x}, {w.fitted(w.pick(value.dtype.kind), (), value.dtype)}, {widths})"
    if w.chance(0.25):
        return f"jnp.stack([{x}, {w.like(x)}], axis={w.rng.randint(0, value.ndim)})"
    pieces = [x]
    for _ in range(w.rng.randint(1, 2)):
        shape = (*value.shape[:axis], w.rng.choice((0, 1, 2, 3, 8)), *value.shape[axis + 1 :])
        pieces.append(w.fitted(w.pick(value.dtype.kind), shape, value.dtype))
    w.rng.shuffle(pieces)
    return f"jnp.concatenate([{', '.join(pieces)}], axis={axis})"


def _selection(w, x):
    """The text of an index of integer arrays, and the shape that it selects."""
    shape, axis = w.values[x].shape, w.axis(x)
    picked = _some(w, w.rng.choice((0, 1, 1, 2)), 1, 2, 3, 5, 9)
    count = 2 if axis + 1 < len(shape) and w.chance(0.3) else 1
    indices = [w.index(extent, picked) for extent in shape[axis : axis + count]]
    return ", ".join([":"] * axis + indices), (*shape[:axis], *picked, *shape[axis + count :])


def gathering(w):
    x = w.pick("fi" if w.chance(0.15) else "f", min_rank=1)
    shape, axis = w.values[x].shape, w.axis(x)
    if 0 in shape:
        return None
    if w.chance(0.3):
        picked = (*shape[:axis], w.rng.choice((1, 2)), *shape[axis + 1 :])
        return f"jnp.take_along_axis({x}, {w.index(shape[axis], picked)}, axis={axis})"
    return f"{x}[{_selection(w, x)[0]}]"


def scattering(w, x=None):
    x = x or w.pick(min_rank=1)
    value = w.values[x]
    if 0 in value.shape:
        return None
    if w.chance(0.3):
        where = _slices(w, x)
        shape = eval(f"x[{where}]", {"x": np.empty(value.shape)}).shape
    else:
        where, shape = _selection(w, x)
    update, target = w.fitted(w.pick(), shape, value.dtype), x
    method = w.rng.choice(("set", "set", "add", "add", "add", "max", "multiply"))
    if method == "add" and w.chance(0.3):
        target = f"jnp.zeros_like({x})"
    update = {"max": f"{update} + 0.137", "multiply": f"jnp.cos({update})"}.get(method, update)
    return f"{target}.at[{where}].{method}({update})"


def dynamic_window(w):
    x = w.pick(min_rank=1)
    value = w.values[x]
    if 0 in value.shape:
        return None
    sizes = tuple(w.rng.choice((n, 1, w.rng.randint(1, n))) for n in value.shape)
    starts = ", ".join(w.index(n + 1) if w.chance(0.7) else "0" for n in value.shape)
    if w.chance(0.4):
        return f"lax.dynamic_slice({x}, [{starts}], {sizes})"
    return f"lax.dynamic_update_slice({x}, {w.fitted(w.pick(), sizes, value.dtype)}, [{starts}])"


def _carries(w):
    """Parameters for a loop's body with their samples, and the names that they start from."""
    starts = [w.pick()] + [w.pick("fi") for _ in range(w.rng.randint(0, 2))]
    starts += [starts[0]] * w.chance(0.3)
    return {w.fresh("c"): w.values[start] for start in starts}, _listed(starts)


def _listed(texts):
    return f"[{', '.join(texts)}]"


def _unpacking(inner, names, source):
    inner.statements.insert(0, ([], f"{_listed(names)} = {source}"))


def scan(w):
    (carries, start), xs = _carries(w), w.pick(min_rank=1)
    row, name = w.fresh("x"), w.fresh("step")
    inner = w.body({**carries, row: program_prelude.fit(w.values[xs], w.values[xs].shape[1:])})
    result = f"{_listed([inner.next_carry(c) for c in carries])}, {inner.pick()}"
    _unpacking(inner, carries, "carry")
    names = [w.fresh() for _ in range(len(carries) + 1)]
    w.state(
        names,
        f"{inner.definition(name, ['carry', row], result)}\n{_listed(names[:-1])}, {names[-1]} = "
        f"lax.scan({name}, {start}, {xs}[:{w.rng.choice((1, 3, 4))}], reverse={w.chance(0.3)})",
    )


def loop(w):
    carries, start = _carries(w)
    count, name = w.fresh("i"), w.fresh("step")
    inner = w.body({count: program_prelude.jnp.int32(0), **carries})
    result = _listed([inner.next_carry(c) for c in carries])
    _unpacking(inner, carries, "carry")
    inner.statements.insert(0, ([], f"{count} = jnp.asarray({count}, 'int32')"))
    # A bound that is traced makes this a while_loop.
    bound = f"({w.fitted(w.pick(), ())} * 3 + 0.37).astype('int32') % 4"
    names = [w.fresh() for _ in carries]
    w.state(
        names,
        f"{inner.definition(name, [count, 'carry'], result)}\n{_listed(names)} = "
        f"lax.fori_loop(0, {bound if w.chance(0.7) else w.rng.randint(0, 3)}, {name}, {start})",
    )


def branch(w):
    operand, wanted = w.pick(), [w.pick() for _ in range(w.rng.randint(1, 2))]
    functions, definitions = [w.fresh("branch") for _ in range(w.rng.choice((2, 2, 3)))], []
    for name in functions:
        parameter = w.fresh("x")
        inner = w.body({parameter: w.values[operand]})
        result = _listed([model if w.chance(0.15) else inner.like(model) for model in wanted])
        definitions.append(inner.definition(name, [parameter], result))
    if len(functions) == 2:
        call = f"lax.cond({w.condition()}, {', '.join(functions)}, {operand})"
    else:
        call = f"lax.switch({w.index(4)}, {_listed(functions)}, {operand})"
    names = [w.fresh() for _ in wanted]
    w.state(names, "\n".join([*definitions, f"{_listed(names)} = {call}"]))


def wrapped(w):
    """A nested function under `jit`, `checkpoint`, a custom rule, `vmap` or `grad`."""
    wrappers = ["ftrans.jit", "ftrans.checkpoint", "with_custom_jvp", "ftrans.vmap", "ftrans.grad"]
    wrappers += ["saving_products"] + ["with_custom_vjp"] * w.options.custom_vjp
    wrapper = w.rng.choice(wrappers)
    operands = [w.pick(), w.pick(min_rank=wrapper == "ftrans.vmap")]
    samples, options = [w.values[name] for name in operands], ""
    if wrapper == "ftrans.vmap":
        axis, shape = w.axis(operands[1]), samples[1].shape
        # Every value in the body gets this axis, so a long one would exhaust the memory.
        operands[1] += f"[{':, ' * axis}:{17 if w.options.limit < 10_000 else 3}]"
        samples[1] = program_prelude.fit(samples[1], shape[:axis] + shape[axis + 1 :])
        options = f", in_axes=(None, {axis}), out_axes={w.rng.choice((0, -1))}"
    parameters, name = {w.fresh("x"): sample for sample in samples}, w.fresh("inner")
    inner = w.body(parameters, closed="custom" in wrapper)
    result = inner.pick()
    if wrapper == "ftrans.grad":
        result, options = (
            f"jnp.sum(jnp.sin({result})) / {max(inner.values[result].size, 4) / 4}",
            ", 1",
        )
    value = w.fresh()
    w.state(
        [value],
        f"{inner.definition(name, parameters, result)}\n"
        f"{value} = {wrapper}({name}{options})({', '.join(operands)})",
    )
    return f"jnp.tanh({value})"


STEPS = {
    unary: 5, binary: 7, integer: 1, conversion: 1.5, view: 6, reduction: 5, cumulative: 1,
    product: 3, convolution: 0.7, pooling: 0.8, joining: 2, gathering: 1.5, scattering: 1.5,
    dynamic_window: 1.5,
}  # fmt: skip
NESTED_STEPS = {scan: 1.5, loop: 1, branch: 1.2, wrapped: 2.5}
