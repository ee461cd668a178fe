"""However a model repeats a tensor, it becomes Tiles of one axis each, or a Gather."""

from collections.abc import Mapping

from rewrites.folding.shapes import size_of
from rewrites.language import *
from rewrites.repeats.kinds import (
    Count,
    Flattened,
    Tiled,
    count_in,
    once,
    repeats_of,
    tiled,
)
from rewrites.repeats.samples import CANDIDATES, COUNT
from rewrites.sparse.places import counts_up, repetition


def _tiled_by(x: Value, rank: int, counts: Mapping[int, Count]) -> Expr:
    """The first axis is repeated last, so that it is the first to move behind other ops."""
    require(counts and 0 not in [n for n in counts.values() if isinstance(n, int)], "none repeats")
    result: Expr = x
    for _ in range(rank - x.rank):
        result = op.ExpandDims(result, 0)
    for axis in sorted(counts, reverse=True):
        result = tiled(result, axis, rank, counts[axis])
    return result


def _widened_axes(x: Value, out: Value) -> list[int]:
    require(x.rank <= out.rank, "the ranks do not fit")
    pairs = list(zip((1,) * (out.rank - x.rank) + x.shape, out.shape, strict=True))
    is_known = all(own in (1, size) or isinstance(own, int) for own, size in pairs)
    require(is_known, "a size may or may not be 1")
    return [axis for axis, (own, size) in enumerate(pairs) if own == 1 != size]


@computed
def axis_by_axis(x: Value, multiples: Value) -> Expr:
    axes = [axis for axis, size in enumerate(multiples.items) if size != 1]
    require(len(axes) > 1 and len(multiples.items) == x.rank, "it repeats no more than one axis")
    return _tiled_by(x, x.rank, {axis: count_in(multiples, axis)[0] for axis in axes})


@once(
    EXACT,
    example=case(x=f32[1, 1, 2], multiples=op.Pack(COUNT, 3, 1)),
    declines=case(x=f32[1, 2], multiples=[3, 1]),
)
def tile_axis_by_axis(x: Tensor, multiples: Tensor) -> Rewrite:
    return op.Tile(x, multiples).to(axis_by_axis(x, multiples))


@computed
def tiled_to(x: Value, shape: Value, out: Value) -> Expr:
    return _tiled_by(x, out.rank, {at: count_in(shape, at)[0] for at in _widened_axes(x, out)})


@once(
    EXACT,
    example=[case(x=f32[1, 4], shape=op.Shape(CANDIDATES)), case(x=f32[2], shape=[3, 2, 2])],
    declines=case(x=f32[None, 4], shape=op.Shape(CANDIDATES)),
)
def broadcast_as_tile(x: Tensor, shape: Tensor, out: Result) -> Rewrite:
    return op.BroadcastTo(x, shape).to(tiled_to(x, shape, out)).pays_if(~x.is_scalar)


def _tiled_as(x: Value, out: Value) -> Expr:
    sizes = {axis: out.shape[axis] for axis in _widened_axes(x, out)}
    int32 = DType("int32")
    counts = {at: n if isinstance(n, int) else size_of(n, out, int32) for at, n in sizes.items()}
    return _tiled_by(x, out.rank, counts)  # type: ignore[arg-type]


@computed
def only_widened(f: Node, x: Value, number: Value) -> Expr:
    require(number.is_all(f.op != "AddV2") and x.dtype.is_real, "the values change")
    require(f.op != "MatMul" or x.shape[0] == 1, "rows are summed")
    return _tiled_as(x, f.output)


@once(
    ROUNDING,
    example=[
        case(x=f32[1, 4], number=op.ZerosLike(CANDIDATES), f="AddV2"),
        case(x=i32[2], number=op.Fill(op.Pack(COUNT, 1), 1), f="Mul"),
    ],
    declines=case(x=f32[1, 4], number=op.OnesLike(CANDIDATES), f="AddV2"),
)
def neutral_operand_as_tile(x: Tensor, number: Uniform, f: Like = like("AddV2", "Mul")) -> Rewrite:
    return f(x, number).to(only_widened(f, x, number))


@once(
    ROUNDING,
    example=case(x=f32[1, 3], ones=op.Fill(op.Pack(COUNT, 1), 1.0)),
    declines=case(x=f32[4, 3], ones=op.OnesLike(CANDIDATES)),
)
def column_of_ones_as_tile(x: Tensor, ones: Uniform, f: Like = like("MatMul")) -> Rewrite:
    is_plain = ~f["transpose_a"] & ~f["transpose_b"]
    return f(ones, x).to(only_widened(f, x, ones)).when(is_plain)


@computed
def only_row(x: Value, zeros: Value, out: Value) -> Expr:
    require(zeros.is_all(0) and zeros.rank == 1 and x.shape[0] == 1, "it does not take the one row")
    return _tiled_as(x, out)


@once(
    EXACT,
    example=case(x=f32[1, 3], zeros=op.ZerosLike(i32[None])),
    declines=case(x=f32[2, 3], zeros=op.ZerosLike(i32[None])),
)
def gather_of_zeros_as_tile(x: Tensor, zeros: Uniform, out: Result) -> Rewrite:
    return op.GatherV2(x, zeros, 0).to(only_row(x, zeros, out)).when(x.rank > 0)


@computed
def from_core(x: Value, ids: Value, out: Value) -> Op:
    repeat = repeats_of(x).get(0)
    if repeat is None or ids.rank != 1 or ids.is_const:
        raise Declined("it picks no rows of a repeated tensor")
    found = repetition(out)
    require(not (found and counts_up(found[0])), "it picks the numbers of the rows")
    inner = repeat.inner if isinstance(repeat, Flattened) else repeat
    require(isinstance(inner, Tiled), "it picks from no tiles")
    rows = op.Range(0, op.Shape(repeat.core)[0, ...], 1)
    return op.GatherV2(repeat.core, op.GatherV2(repeat.widened(rows, 0, x.shape[:1]), ids, 0), 0)


@once(
    EXACT,
    priority=Phase.FEWER_ROWS,
    example=case(
        x=op.Reshape(op.Tile(f32[2, 1, 3], [1, 4, 1]), [-1, 3]), ids=i64[None].between(0, 8)
    ),
    declines=case(x=f32[8, 3], ids=i64[None].between(0, 8)),
)
def gather_from_core(x: Tensor, ids: Tensor, out: Result) -> Rewrite:
    """With a count for each row, `tf.repeat` tiles all rows by the largest and picks from that."""
    return op.GatherV2(x, ids, 0).to(from_core(x, ids, out)).pays_if(is_written(out)).simplifying()
