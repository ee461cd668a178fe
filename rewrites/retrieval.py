"""The best few of many scores.

Where TopKV2 meets a NaN, its result depends on every score and on their order. So these rules
leave scores out only in a request that has none, and otherwise give the same kernel all of them.
"""

from math import sqrt

import numpy as np

from rewrites.language import *

retrieval = RuleSet("retrieval", level=2, priority=Phase.KERNEL_FORMS)

DTYPES = "float32", "float64", "int32", "int64"

SCORES_A_RESULT = 2**7
"""With fewer, the chosen blocks are too large a part. Costs cannot tell: their number varies."""

TYPICAL_K = 32
"""Assumed if a request gives it."""

WIDEST_BLOCK = 256


def _is_ranking(node: Node) -> bool:
    """Unsorted results come in the order of the kernel's heap."""
    return node["sorted"] and node.inputs[0].dtype in DTYPES


def _unless_nan(x: Value, few: Expr | int, every: Expr) -> Expr | int:
    """A sum is the quickest way to find one. Infinities of both signs only cost time."""
    if x.dtype.is_integer:
        return few
    return op.SelectV2(op.IsNan(op.Sum(x, list(range(x.rank)))), every, few)


def _typical(k: Value) -> int:
    return max(k.ints[0], 1) if k.is_const else TYPICAL_K


def _width(x: Value, k: Value) -> int:
    """The maxima and the chosen blocks are to take about as long. A divisor spares a copy."""
    size = x.example_shape[-1]
    best = min(max(round(1.5 * sqrt(size / _typical(k))), 2), WIDEST_BLOCK)
    nearby = sorted(
        range(max(best // 2, 2), 2 * best + 1), key=lambda w: (w % 8 > 0, abs(w - best))
    )
    is_known = isinstance(x.shape[-1], int)
    return next((width for width in nearby if is_known and size % width == 0), nearby[0])


@computed
def by_blocks(f: Node, x: Value, k: Value, port: int) -> Expr:
    """The best k lie in the k blocks with the greatest maxima. In their order, ties stay too."""
    require(x.rank > 0 and k.rank == 0, "the kernel fails")
    width, last, shape = _width(x, k), x.rank - 1, op.Shape(x)
    size = shape[..., -1]
    padded: Expr = x
    count = op.FloorDiv(size + (width - 1), width)
    if not (isinstance(x.shape[-1], int) and x.shape[-1] % width == 0):
        lowest = -np.inf if x.dtype.is_floating else np.iinfo(x.dtype.numpy).min
        at_end = np.array([[0, axis == last] for axis in range(x.rank)], np.int32)
        padded = op.PadV2(x, (count * width - size) * at_end, np.array(lowest, x.dtype.numpy))

    def in_rows(y: Expr, *sizes: Expr | int) -> Op:
        return op.Reshape(y, op.Concat(shape[:-1], op.Pack(*sizes), axis=0))

    blocks = in_rows(padded, count, width)
    chosen = _unless_nan(x, op.Minimum(op.Cast(k, DstT="int32"), count), count)
    best = op.TopKV2(op.Max(blocks, -1), chosen, sorted=False)[1]
    in_order = -op.TopKV2(-best, chosen)[0]
    scores = in_rows(op.GatherV2(blocks, in_order, last, batch_dims=last), chosen * width)
    if padded is not x:
        scores = op.StridedSlice(scores, [0, 0], op.Pack(0, size), [1, 1], ellipsis_mask=1)
    found = op.TopKV2(scores, k)
    if port == 0:
        return found[0]
    block = op.GatherV2(in_order, op.FloorDiv(found[1], width), last, batch_dims=last)
    return op.Cast(block * width + op.FloorMod(found[1], width), DstT=f["index_type"])


@computed
def has_many(x: Value, k: Value) -> bool:
    """The kernel for the best one is quick already."""
    return x.rank > 0 and 1 < _typical(k) <= x.example_shape[-1] / SCORES_A_RESULT


@retrieval(
    EXACT,
    cpu_only=True,
    example=[
        case(x=f32[None, 256], k=2, port=1, f="TopKV2"),
        case(x=f32[389], k=3, port=0, f="TopKV2"),
        case(x=i32[1, 4099], k=i32[()].between(0, 9), port=1, f=op.TopKV2(index_type="int64")),
    ],
    declines=case(x=f32[2, 64], k=2, port=1, f="TopKV2"),
)
def top_by_blocks(
    x: Tensor, k: Tensor, port: Attr, f: Like = like("TopKV2", where=_is_ranking)
) -> Rewrite:
    return f(x, k)[port].to(by_blocks(f, x, k, port)).pays_if(is_written(x), has_many(x, k))


@computed
def fewer_sorted(f: Node, take: Node, x: Value, k: Value, port: int) -> Expr:
    span = [item for item in take.index if item is not None][-1]
    span = slice(span, span + 1, 1) if isinstance(span, int) else span
    start, stop = span.start or 0, span.stop or 0
    require(0 <= start < stop and span.step > 0, "it keeps no leading part")
    require(k.rank == 0 and x.rank > 0, "the kernel fails")
    is_all = not k.is_const and k.items[0] == x.shape[-1]
    require(is_all or k.ints[0] <= int(x.shape[-1]), "the kernel fails")
    require(not k.is_const or 2 * stop <= k.ints[0], "most of it is kept")
    few = op.Minimum(k, np.array(stop, k.dtype.numpy))
    return take(op.TopKV2(x, _unless_nan(x, few, k), **f.attrs)[port], *take.inputs[1:])


def _first(k: int) -> dict[str, object]:
    rows = op.StridedSlice(begin_mask=3, end_mask=1)
    return {"f": "TopKV2", "take": rows, "spans": [[0, 0], [0, k], [1, 1]]}


@retrieval(
    EXACT,
    cpu_only=True,
    priority=Phase.FEWER_ROWS,
    example=[
        case(x=f32[None, 40], k=40, port=1, **_first(3)),
        case(x=i32[2, 9], k=8, port=0, **_first(1)),
    ],
    declines=case(x=f32[2, 9], k=4, port=1, **_first(3)),
)
def first_of_sorted(
    x: Tensor,
    k: Tensor,
    port: Attr,
    spans: Many,
    f: Like = like("TopKV2", where=_is_ranking),
    take: Like = like("StridedSlice", "Slice"),
) -> Rewrite:
    """`tf.argsort` and `tf.sort` ask for all of them."""
    return take(f(x, k)[port], *spans).to(fewer_sorted(f, take, x, k, port))
