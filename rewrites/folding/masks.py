"""What sparse inputs and boolean masks do in vain, as feature columns have it."""

import numpy as np

from rewrites.folding.no_ops import no_op
from rewrites.language import *
from rewrites.language.dims import product, quotient
from rewrites.language.slicing import indexed
from rewrites.sparse.places import mask_of, positions


@computed
def is_same_shape(old: Value, new: Value) -> bool:
    """Whether the new one, in which one size may be -1, names the same sizes."""
    if old == new:
        return True
    sizes = [size for size in old.items if size is not None]
    given = [size for size in new.items if size is not None and size != -1]
    rest = quotient(product(sizes), product(given))
    return len(sizes) == len(old.items) and sizes == [rest if s == -1 else s for s in new.items]


def same_sizes(old: Value, new: Value) -> Expr:
    """A -1 fails beside a 0, as in an empty batch. One reshape of nothing keeps that for all."""
    if new.is_const or old == new or -1 not in new.items:
        return old
    require(new.items[1:] == (-1,), "it is no matrix whose width is left open")
    rows = op.SparseReshape(np.zeros((0, 2), np.int64), op.Abs(new), new)[1]
    return op.Pack(indexed(rows, [0]), indexed(old, [1]))


@computed
def output(k: int, at: Value, old: Value, new: Value) -> Expr:
    return same_sizes(old, new) if k else at


_AT, _SIZES = i64[None, 2].between(0, 1), np.array([4, 1])


@no_op(
    EXACT,
    example=[case(at=_AT, old=_SIZES, new=np.array([4, -1]), k=k) for k in (0, 1)],
    declines=case(at=_AT, old=_SIZES, new=np.array([2, -1]), k=0),
)
def sparse_reshape_nothing(
    at: Tensor, old: Tensor, new: Tensor, k: Attr, f: Like = like("SparseReshape")
) -> Rewrite:
    return f(at, old, new)[k].to(output(k, at, old, new)).when(is_same_shape(old, new))


_X = f32[None, 2]
_ALL = op.Fill(op.Slice(op.Shape(_X), [0], [1]), True)


@computed
def keeps_all(x: Value, ids: Value) -> bool:
    mask = mask_of(ids)
    return mask is not None and mask.is_all(True) and mask.shape == x.shape[:1]


@no_op(
    EXACT,
    example=[
        case(x=_X, ids=ids)
        for ids in (positions(_ALL), op.Squeeze(op.Where(_ALL), squeeze_dims=[1]))
    ],
    declines=case(x=_X, ids=positions(op.Fill(op.Shape(f32[None]), True))),
)
def mask_nothing(x: Tensor, ids: Tensor) -> Rewrite:
    return op.GatherV2(x, ids, 0).to(x).when(ids.rank == 1, ~ids.is_const, keeps_all(x, ids))


@computed
def selected(mask: Value, times: Value, a: Value, b: Value) -> Op:
    """Select demands one shape of all three, so only one of them has to keep it."""
    require(mask.rank == (a if a.has_rank else b).rank, "the mask picks whole rows")
    require(len(times.items) == mask.rank, "the tile fails")
    spreads = zip(mask.shape, times.items, strict=True)
    require(all(1 in pair for pair in spreads), "the tile is no broadcast")
    if a.is_uniform:
        return op.SelectV2(mask, np.array(a.fill), b)
    return op.SelectV2(mask, a, np.array(b.fill) if b.is_uniform else b)


@no_op(
    EXACT,
    example=case(mask=boolean[None, 1], times=[1, 2], a=op.ZerosLike(_X), b=_X),
    declines=case(mask=boolean[None, 2], times=[1, 2], a=f32[None, 4], b=f32[None, 4]),
)
def select_untiled(mask: Tensor, times: Tensor, a: Tensor, b: Tensor) -> Rewrite:
    return op.Select(op.Tile(mask, times), a, b).to(selected(mask, times, a, b)).simplifying()
