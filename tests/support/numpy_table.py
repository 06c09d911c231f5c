"""Uses of each function of `ftrans.numpy` that is not elementwise, as rows for `table_tests`.

A line is one expression over the arrays of `arrays_of`, evaluated with NumPy, ftrans or JAX as
`np`. Where NumPy spells it differently, its version follows `<=>`. A line starts with flags:

- `E`: eager only, as the shape depends on values
- `F`: only for floating arrays
- `R`: not for complex arrays
- `N`: no derivative is checked, because the function has a kink or a jump at these values
- `J`: JAX differs, or lacks it
- `T`: JAX cannot trace it
- `K`: as in JAX, counts are integers where NumPy's are floats, or the reverse
"""

import math

import numpy as np

import ftrans
from tests.support.table import Row

DTYPES = {
    "b": ["bool"], "i": ["int32"], "u": ["uint8"], "f": ["float32", "float64"], "c": ["complex64"],
}  # fmt: skip
VARYING = {
    "s": (), "v": (5,), "w": (5,), "u": (3,), "m": (3, 4), "n": (4, 3), "q": (3, 3),
    "t": (2, 3, 4), "one": (1, 3, 1), "long": (41,), "empty": (0,), "hollow": (3, 0),
}  # fmt: skip
FIXED = {
    "i": np.array([2, 0, -1, 2], np.int32),
    "ij": np.array([[1, 0], [3, -1], [2, 2]], np.int32),
    "k": np.array(2, np.int32),
    "counts": np.array([2, 0, 1, 3, 1], np.int32),
    "labels": np.array([3, 1, 3, 0, 5, 1, 3], np.int32),
    "mask": np.array([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 1]], bool),
    "rising": np.array([-2, -0.5, 0.25, 1, 3], np.float32),
    "holes": np.array([[1, np.nan, -2, 4], [np.nan] * 4, [0.5, 3, 7, -1]], np.float32),
    "edges": np.array([np.nan, 0, -np.inf, 1, -0.0, np.inf, 1, np.nan, -3], np.float32),
}


def arrays_of(dtype):
    """Within each floating array, all elements differ by more than a finite difference does."""
    rng, arrays = np.random.default_rng(0), dict(FIXED)
    if np.dtype(dtype) == np.float64:  # NumPy would subtract the coordinates in float32
        arrays["rising"] = FIXED["rising"].astype(dtype)
    for name, shape in VARYING.items():
        size = math.prod(shape)
        real, imaginary = ((rng.permutation(size) + rng.uniform(0.2, 0.8, size)) for _ in range(2))
        values = (real + 1j * imaginary) * 5 / max(size, 1) - 2
        kind = np.dtype(dtype).kind
        values = {"c": values, "b": values.real > 0, "u": real % 5}.get(kind, values.real)
        arrays[name] = values.astype(dtype).reshape(shape)
    return arrays


class Expression(Row):
    """A row whose operands are the arrays that its text names."""

    compiled_dtypes = jax_dtypes = ("float32",)

    def __init__(self, line):
        flags, _, rest = line.partition("|")
        ours, _, theirs = (part.strip() for part in rest.partition("<=>"))
        self.text = ours
        used = compile(ours, "<table>", "eval").co_names
        self.names = [name for name in used if name in VARYING or name in FIXED]
        super().__init__(
            name=ours[:60],
            call=lambda xp, *arrays: self.evaluate(ours, xp, arrays),
            shapes=[None],
            kinds=("f" if "F" in flags else "biuf") + ("" if "R" in flags else "c"),
            reference=lambda *arrays: self.evaluate(theirs or ours, np, arrays),
            widen=False,
            derivatives="N" not in flags,
            in_jax="J" not in flags,
            jax_traces="E" not in flags and "T" not in flags,
            eager_only="E" in flags,
            numpy_kinds="K" not in flags,
            slack=10,
        )

    def evaluate(self, text, xp, arrays):
        given = dict(zip(self.names, map(xp.asarray, arrays), strict=True))
        return eval(text, {"np": xp, **given})

    def dtypes(self):
        if VARYING.keys().isdisjoint(self.names):
            return [np.dtype("float32")]
        return [np.dtype(name) for kind in self.kinds for name in DTYPES[kind]]

    def operands(self, dtype, shapes):
        arrays = arrays_of(dtype)
        return [arrays[name] for name in self.names]

    def other_operands(self, operands):
        pairs = zip(self.names, operands, strict=True)
        return [np.flip(x) if name in VARYING else x for name, x in pairs]

    def subject(self):
        """The expression as a function of its varying arrays, with float results in one vector."""
        given = dict(zip(self.names, self.operands("float64", None), strict=True))
        varying = [name for name in given if name in VARYING]

        def function(*arrays):
            operands = given | dict(zip(varying, arrays, strict=True))
            results = ftrans.tree.leaves(self.function()(*operands.values()))
            floats = [x for x in results if x.dtype == np.float64]
            return ftrans.numpy.concatenate([ftrans.numpy.zeros(1), *floats], None)

        return function, [given[name] for name in varying]


def table(text):
    return [Expression(line) for line in text.splitlines() if line.strip()]


SHAPES = table("""
   | np.reshape(t, (4, -1)), t.reshape(6, 4, order="F"), s.reshape(1, 1), hollow.reshape(0, 7)
   | np.ravel(t), t.flatten("F"), np.ravel(s)
   | np.transpose(t), t.transpose(1, 2, 0), t.T, t.mT, np.permute_dims(t, (2, 0, 1)), s.T
   | np.matrix_transpose(t), np.swapaxes(t, 0, -1), t.swapaxes(1, 1)
   | np.moveaxis(t, (0, 1), (-1, 0)), np.rollaxis(t, 2), np.rollaxis(t, 0, 3), np.rollaxis(t, 0, -1)
   | np.expand_dims(m, (0, -1)), np.expand_dims(s, 0), np.squeeze(one), one.squeeze(-1)
   | np.atleast_1d(s), np.atleast_2d(s, v), np.atleast_3d(s, v, m, t)
   | np.broadcast_to(u, np.broadcast_shapes((2, 1, 3), (4, 1))), np.broadcast_arrays(one, m, s)
   | np.flip(t), np.flip(t, -2), np.fliplr(m), np.flipud(m), np.flip(hollow), np.flip(s)
   | np.rot90(m), np.rot90(t, 2, (2, 0)), np.rot90(t, -1, (1, 2)), np.rot90(m, 4)
   | np.tile(m, 2), np.tile(v, (2, 1, 3)), np.tile(s, 3), np.tile(m, (0, 2)), np.tile(s, ())
   | np.resize(v, (3, 4)), np.resize(m, 5)
   | np.concatenate([m, q, hollow], -1), np.concatenate([m, v], None), np.concat([v, empty])
   | np.concatenate(t), np.concatenate(t, 1), np.stack(t, -1), np.append(m, s), np.append(m, q, 1)
   | np.stack([v, w], -1), np.stack([s, s]), np.stack([m]), np.unstack(t, axis=1)
   | np.vstack([u, n]), np.hstack([v, s, u]), np.hstack([m, q]), np.dstack([m, m]), np.vstack(m)
   | np.column_stack([u, m]), np.block([[m, q], [n.T, q]]), np.block([s, v]), np.block([[v], [w]])
   | np.split(t, 2, -1), np.array_split(v, 3), np.array_split(u, 5)
J  | np.split(v, [1, 1, 9]), np.split(v, [3, -4])
   | np.vsplit(n, 2), np.hsplit(m, [1]), np.hsplit(v, 5), np.dsplit(t, 2)
   | np.pad(m, 1), np.pad(m, ((0, 2), (1, 0)), constant_values=(1, 0)), np.pad(empty, 2)
   | np.pad(m, (2, 1), constant_values=s), np.pad(t, 0)
   | np.pad(m, (2, 9), "edge"), np.pad(m, (7, 2), "wrap")
   | np.pad(m, (8, 1), "reflect"), np.pad(one, 2, "reflect"), np.pad(u, (2, 7), "symmetric")
F  | np.pad(u, 6, "reflect", reflect_type="odd"), np.pad(u, 7, "symmetric", reflect_type="odd")
F  | np.pad(m, (2, 3), "linear_ramp", end_values=(1, -1)), np.pad(m, 1, "mean", stat_length=2)
FR | np.pad(v, 2, "maximum"), np.pad(v, 1, "minimum", stat_length=(1, 3)), np.pad(v, 1, "median")
   | np.pad(m, 1, lambda row, *_: np.flip(row)) <=> np.pad(np.flip(m), 1)
   | np.roll(m, 5), np.roll(t, (1, -2), (0, 2)), np.roll(m, 1, (0, 1)), np.roll(empty, 1)
   | np.roll(m, k, 1), np.roll(v, -7 * k), np.roll(m, i[:2], (1, 0))
   | np.repeat(m, 2), m.repeat(3, -1), np.repeat(s, 2), np.repeat(m, 0, 0)
E  | np.repeat(v, counts)
   | np.repeat(v, counts, total_repeat_length=7) <=> np.repeat(v, counts)
   | np.repeat(v, counts, total_repeat_length=8) <=> np.append(np.repeat(v, counts), v[-1])
T  | np.delete(m, 1, 1), np.delete(long, slice(1, None, 3)), np.delete(v, k), np.delete(v, -1)
E  | np.delete(v, i), np.delete(m, mask[0], 1)
   | np.delete(v, i[:3], assume_unique_indices=True) <=> np.delete(v, i[:3])
   | np.insert(v, 1, u), np.insert(m, 1, u, 1), np.insert(v, i, s), np.insert(m, k, s, 0)
   | np.insert(v, slice(0, 5, 2), u), np.insert(v, 5, s), np.insert(v, i[1:], u)
   | np.tril(t), np.triu(m, 1), np.tril(n, -1), np.tri(3, 4, 1), np.triu(hollow)
J  | np.tril(m, k), np.triu(m, -k)
   | np.diag(v), np.diag(u, -2), np.diag(u, 1), np.diag(m, 1), np.diagflat(q, 1), np.diag(empty)
   | np.diagonal(t, -1, 2, 1), m.diagonal(5), np.diagonal(n, -1), np.diagonal(hollow)
   | np.trace(t, 1, -2, -1), q.trace(), np.trace(m, k)
   | np.tril_indices(4, -1, 3), np.triu_indices(3, 1), np.diag_indices(2, 3)
   | np.tril_indices_from(m), np.triu_indices_from(n, 1), np.diag_indices_from(q)
E  | np.mask_indices(3, np.triu, 1)
   | np.meshgrid(v, u, w), np.meshgrid(v, u, indexing="ij", sparse=True), np.meshgrid(v)
   | np.indices((2, 3)), np.indices((2, 3), sparse=True), np.ix_(i, counts), np.indices(())
   | np.mgrid[0:3, 0:1:3j], np.ogrid[1:3, :4:2], np.mgrid[-1:1:5j], m[np.s_[1:, ::2]]
   | np.r_[v, s, u], np.c_[v, w], np.c_[m, u], np.r_["0,2", v, w], np.r_["1,2,0", v, w]
   | np.r_[1:4, 0, 7], np.r_[0:1:3j, 2.5], np.c_[1:3, 4:6], m[np.index_exp[1]]
   | np.unravel_index(labels, (2, 1, 3)), np.unravel_index(7, (3, 4))
   | np.ravel_multi_index((i, i), (2, 3), "wrap"), np.ravel_multi_index((i, k), (2, 3), "clip", "F")
J  | np.ravel_multi_index((counts, counts), (4, 5))
   | np.packbits(mask), np.packbits(mask, 0, "little"), np.unpackbits(labels.astype("u1"), count=-3)
   | np.unpackbits(ij.astype("u1"), 1, 19, "little")
""")

INDEXING = table("""
   | t[1], t[-1, ::-2], t[..., None, 1:3], t[:, i, 1], t[k - 1, :, k], t[ij[0], :, ij[1]], s[None]
E  | m[mask], t[:, mask], t[True], t[1, mask[:, 0]], list(m)
   | np.take(t, ij, -1), m.take(i), np.take(v, k), np.take(m, 1, 1), np.take(v, i[:0])
   | np.take(u, labels - 2, mode="clip"), np.take(u, labels - 4, mode="wrap")
   | np.take_along_axis(m, ij, 1), np.take_along_axis(m, i[None], 0), np.take_along_axis(m, i, None)
   | np.take_along_axis(m[:1], ij, -1), np.take_along_axis(m, ij[:1], 1)
J  | np.choose(counts, [v, w, s, v])
   | np.choose(i[:3], q, mode="wrap"), i.choose(n.T, mode="clip")
   | np.select([mask, ~mask[0]], [m, n.T], s)
E  | np.nonzero(mask), np.flatnonzero(labels), np.argwhere(mask), np.argwhere(k), empty.nonzero()
   | np.nonzero(mask, size=3) <=> [x[:3] for x in np.nonzero(mask)]
   | np.flatnonzero(counts, size=6, fill_value=-1) <=> np.append(np.flatnonzero(counts), [-1, -1])
   | np.argwhere(mask, size=9) <=> np.vstack([np.argwhere(mask), [0, 0]])
E  | np.compress(mask[0], m, 1), np.extract(mask, m), v.compress(mask[1])
   | np.compress(mask[1], m, 1, size=3) <=> np.c_[m[:, 1:3], np.zeros_like(m[:, 0])]
E  | np.trim_zeros(np.pad(labels, 2)), np.trim_zeros(np.pad(labels, 2), "b"), np.trim_zeros(0 * i)
""")

REDUCTIONS = table("""
   | np.sum(t), t.sum((0, -1), keepdims=True), np.sum(s), hollow.sum(1), np.sum(t, ())
   | np.sum(m, 0, where=mask, initial=2), np.sum(mask, dtype="float32"), np.sum(m, where=mask[0])
   | np.prod(m, 1), v.prod(initial=2), np.prod(empty), np.prod(m, 0, where=mask)
R  | np.max(t, (0, 2)), t.min(-1, keepdims=True), np.amax(s), np.amin(m), hollow.max(0)
R  | np.max(m, 1, where=mask, initial=0), np.min(empty, initial=1)
   | np.max(holes, 1), np.min(holes, 0), np.argmax(holes, 1), np.argmin(edges), np.ptp(holes, 1)
R  | np.argmax(t), t.argmin(1), np.argmax(m, -1, keepdims=True), np.argmax(s), np.argmax(labels)
   | np.any(m, 0), m.all(), np.all(hollow, 1), np.any(m, 1, where=mask), np.count_nonzero(t, (0, 1))
   | np.mean(t), t.mean((0, 2), keepdims=True), np.mean(m, 1, where=mask), np.mean(s)
   | np.var(t), t.var(1, ddof=1), np.var(m, 1, where=mask), np.var(m, correction=1, keepdims=True)
F  | np.std(t, (0, 1)), m.std(ddof=1), np.std(m, 1, mean=m.mean(1, keepdims=True))
N  | np.mean(hollow, 1), np.var(empty)
   | np.cumsum(m), t.cumsum(-2), np.cumprod(m, 1), np.cumsum(s), np.cumsum(hollow, 1)
   | np.cumulative_sum(m, axis=1, include_initial=True), np.cumulative_prod(u, include_initial=True)
F  | np.average(m), np.average(m, 0, u + 3), np.average(t, (2, 1), n + 3, True, keepdims=True)
   | np.nansum(holes, 1), np.nanprod(holes, 0), np.nancumsum(holes), np.nancumprod(holes, 1)
   | np.nanmax(holes, 1), np.nanmin(holes), np.nanargmax(holes, 0), np.nanargmin(holes[::2], 1)
   | np.nanmean(holes, 1), np.nanvar(holes, 0, ddof=1), np.nanstd(holes[::2], 1, keepdims=True)
R  | np.nansum(m), np.nanmax(m, 0), np.nanmean(m, 1), np.nanargmin(v)
FR | np.median(m), np.median(t, (0, 2), keepdims=True), np.median(v), np.median(s)
   | np.median(holes, 1), np.nanmedian(holes, 1), np.median(labels), np.nanmedian(edges)
FR | np.quantile(m, np.asarray([0, 0.3, 1], m.dtype), 1)
FR | np.percentile(t, 35, (0, 1), keepdims=True)
FR | [np.quantile(v, 0.4, method=x) for x in ("lower", "higher", "nearest", "midpoint")], v
FRJ| np.quantile(m, 0.4, 1, method="inverted_cdf"), np.quantile(v, rising[2])
FRJ| np.quantile(v, np.asarray([0, 0.4, 0.9]), method="inverted_cdf", weights=counts)
   | np.nanquantile(holes, 0.3, 0), np.nanpercentile(holes, np.asarray([10, 80]), 1, keepdims=True)
F  | np.cov(m), np.cov(v, w), np.cov(m, rowvar=False, bias=True), np.cov(v), np.cov(m, ddof=2)
F  | np.cov(v, w, fweights=counts), np.cov(v, fweights=counts, aweights=rising + 3)
F  | np.corrcoef(m), np.corrcoef(v, w), np.corrcoef(v)
E  | np.bincount(labels), np.bincount(counts, rising), np.bincount(i[:0], minlength=2)
   | np.bincount(labels, length=4) <=> np.bincount(labels)[:4]
FRNK| np.histogram(long, 4), np.histogram(m, 3, (-1, 2), weights=m), np.histogram(s, 3)
FRN| np.histogram(long, rising, density=True), np.histogram_bin_edges(v, 3)
FRNJK| np.histogram(empty, 2), np.median(hollow, 1), np.trapezoid(empty)
FRNK| np.histogram2d(v, w, (2, 3)), np.histogram2d(v, w, rising)
FRN| np.histogramdd(n, 2, density=True)
""")

PRODUCTS = table("""
   | m @ n, u @ m, n @ u, v @ w, t @ n, n @ t, t @ t.mT, u @ t, t.mT @ u, hollow @ hollow.T
   | np.matmul(t[:, None], t.mT), np.matmul(t[:1], t.mT), t @ t.mT[:1]
   | np.dot(m, n), m.dot(s), np.dot(t, t.mT), np.dot(u, t), np.dot(n, u), np.dot(empty, empty)
   | np.inner(t, m), np.inner(s, v), np.vdot(m, n), np.outer(m, v), np.outer(s, u)
   | np.tensordot(t, m), np.tensordot(t, n, ((2, 1), (0, 1))), np.tensordot(u, v, 0)
   | np.vecdot(t, m), np.vecdot(m, q[:, :1], axis=0), np.matvec(t, m[:2]), np.vecmat(u, t)
   | np.kron(m, q), np.kron(u, t), np.kron(s, v)
F  | np.cross(u, q), np.cross(m, m[::-1], axis=0), np.cross(m, n, 0, 1, 0)
   | np.einsum("ij,jk", m, n), np.einsum("bij,bkj->kib", t, t), np.einsum("i,j->ji", u, v)
   | np.einsum("ii->i", q), np.einsum("ba", m), np.einsum("...j,jk->...k", t, n), np.einsum("", s)
   | np.einsum("ii", q), np.einsum("bij->j", t), np.einsum("ij,kl->i", m, q), np.einsum(",i", s, v)
   | np.einsum("bij,jk,kl,l->ib", t, n, q, u), np.einsum("i,ij,ik->jk", u, m, q, optimize=False)
   | np.einsum("...i,...i->...", one, t), np.einsum("ij,ij->", m, m[:1])
   | np.einsum("iji", t[..., :2]), np.einsum("iij,j", t[:, :2], m[0])
   | np.einsum(m, [0, 5], n, [5, 2], [2, 0]), np.einsum(t, [..., 1], n, [1, 0])
F  | np.convolve(v, u), np.convolve(m[0], v, "same"), np.convolve(long, u, "valid")
F  | np.correlate(v, u), np.correlate(m[0], v, "same"), np.correlate(u, v, "full")
F  | np.correlate(v, m[0], "same"), np.correlate(v, w, "full")
""")

ORDER = table("""
   | np.sort(t), np.sort(m, 0), np.sort(m, None), np.sort(empty), np.sort(edges), np.sort_complex(u)
   | np.argsort(t, 1, stable=True), edges.argsort(stable=True), np.argsort(labels, stable=True)
   | np.sort(v, descending=True) <=> np.sort(v)[::-1]
   | np.argsort(labels, descending=True) <=> np.argsort(-labels, stable=True)
   | np.lexsort((v, counts)), np.lexsort(t, 0), np.lexsort(mask)
R  | np.partition(v, 2)[2], v[np.argpartition(v, -2)[-2]], np.sort(np.partition(m, 1, 0)[:2], 0)
   | np.searchsorted(np.sort(long), m), np.searchsorted(np.sort(long), long, "right")
   | np.searchsorted(v, s, sorter=np.argsort(v)), np.searchsorted(empty, u)
   | np.searchsorted(np.sort(edges), edges), np.sort(edges).searchsorted(edges, "right")
   | np.searchsorted(np.sort(np.tile(edges, 5)), edges, "right")
R  | np.digitize(m, rising), np.digitize(rising, rising[::-1]), np.digitize(rising, rising, True)
E  | np.unique(labels, True, True, True), np.unique(t), np.unique(empty, True, True, True)
E  | np.unique(mask, True, True, True, axis=1), np.unique(ij, return_inverse=True)
E  | np.unique(edges, return_counts=True), np.unique(edges, equal_nan=False)
E  | np.unique_all(labels), np.unique_counts(labels), np.unique_inverse(ij)
E  | np.sort(np.unique_values(labels))
   | np.unique(labels, size=6) <=> np.append(np.unique(labels), [0, 0])
   | np.unique(labels, return_counts=True, size=3) <=> [x[:3] for x in np.unique_counts(labels)]
   | np.unique(counts, size=5, fill_value=9) <=> np.append(np.unique(counts), 9)
   | np.isin(ij, labels), np.isin(m, t, invert=True), np.isin(v, empty), np.isin(edges, edges)
   | np.isin(long, np.tile(long[::2], 4)), np.isin(edges, np.tile(edges, 8))
E  | np.union1d(labels, i), np.setdiff1d(labels, i), np.setxor1d(labels, i), np.setdiff1d(i, i)
E  | np.intersect1d(labels, counts, return_indices=True), np.intersect1d(i[:0], i)
   | np.setdiff1d(labels, i, size=4) <=> np.append(np.setdiff1d(labels, i), 0)
   | np.intersect1d(labels, counts, size=2) <=> np.intersect1d(labels, counts)[:2]
""")

NUMERICS = table("""
   | np.diff(t), np.diff(m, 2, 0), np.diff(v, prepend=s, append=u), np.diff(u, 4), np.diff(m, 0)
F  | np.ediff1d(m), np.ediff1d(v, u, s)
F  | np.gradient(m), np.gradient(t, 0.5, axis=-1), np.gradient(v, rising), np.gradient(m, 2.0, 3.0)
FJ | np.gradient(v, edge_order=2), np.gradient(v, rising, edge_order=2)
F  | np.trapezoid(m), np.trapezoid(v, rising), np.trapezoid(t, dx=0.5, axis=1)
F  | np.trapezoid(m, u, axis=0), np.trapezoid(m, n.T, axis=0)
FR | np.unwrap(3 * long), np.unwrap(m, axis=0, period=1.5), np.unwrap(3 * v, 5.0)
FR | np.interp(m, rising, v), np.interp(2 * w, rising, v, -7, 7), np.interp(long, v, w, period=3)
   | np.interp(edges, rising, rising**2), np.interp(rising, rising[:1], rising[1:2])
F  | np.polyval(v, m), np.polyval(empty, u), np.polyval(m, s), np.polyadd(v, u), np.polysub(u, v)
F  | np.polymul(v, u), np.polyder(v, 2), np.polyint(u), np.polyint(u, 2, v[:2]), np.polydiv(v, u)[0]
F  | np.vander(v), np.vander(u, 5, True), np.vander(u, 0), np.poly(u)
FRE| np.sort(np.roots(np.poly(u)).real), np.poly(q).real
E  | np.roots(np.asarray([0.0, 2.0, -1.0])).real
   | np.roots(np.r_[0, rising[:2]], strip_zeros=False).real <=> np.asarray([-0.25, np.nan])
FR | np.polyfit(v, w, 2), np.polyfit(rising, np.c_[v, w], 1, w=counts + 1.0, cov=True)
F  | np.piecewise(v, [counts > 0, counts > 2], [np.sin, 2, lambda x: x * x])
FJ | np.piecewise(v, counts > 1, [np.exp])
   | np.apply_along_axis(np.cumsum, 1, t), np.apply_along_axis(np.diag, 0, m)
   | np.apply_along_axis(np.sum, -1, t), np.apply_over_axes(np.sum, t, (0, 2))
   | np.fromfunction(lambda a, b: a * 10 + b, (2, 3))
   | np.vectorize(np.multiply)(one, m), np.vectorize(np.dot, signature="(a),(a)->()")(t, m)
   | np.vectorize(np.roll, excluded={1}, signature="(a)->(a)")(t, 1) <=> np.roll(t, 1, -1)
""")

RARE_OPTIONS = table("""
FR | np.stack([v, w], dtype="float32"), np.concatenate(t, None), np.block(m), np.r_[v, 1:3]
J  | np.resize(empty, 2)
J  | np.pad(m, {-1: (1, 0)}) <=> np.pad(m, [(0, 0), (1, 0)])
   | np.r_["r", v], np.r_["c", v] <=> v[None], v[:, None]
EJ | m[np.ix_(mask[:, 0], mask[0])], list(reversed(m)), m[[k, k - 1]]
J  | np.take_along_axis(hollow, ij, 1, fill_value=1) <=> np.ones((3, 2), hollow.dtype)
F  | np.max(m, 1, where=mask, initial=0), np.min(m, initial=1), np.argmax(m, 1), np.argmin(v)
FR | np.mean(m, 0, "float32"), np.std(labels, dtype="float32"), np.digitize(v, rising[:1])
FJ | np.cross(m[:, :2], q) <=> np.cross(np.pad(m[:, :2], [(0, 0), (0, 1)]), q)
FJ | np.cross(v[:2], w[:2]) <=> v[0] * w[1] - v[1] * w[0]
FRJ| np.quantile(m, 0.6, 0, method="inverted_cdf", weights=counts[2:])
FE | np.polymul(np.r_[0, u], u, trim_leading_zeros=True) <=> np.polymul(u, u)
FRJ| np.polyfit(v, w, 1, full=True)[:4]
""")

EXPRESSIONS = SHAPES + INDEXING + REDUCTIONS + PRODUCTS + ORDER + NUMERICS + RARE_OPTIONS
