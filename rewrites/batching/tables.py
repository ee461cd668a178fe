"""Work on each looked-up row is done once, on the table: `f(Gather(t, i))` is `Gather(f(t), i)`."""

from collections.abc import Callable

from rewrites.batching.products import flips
from rewrites.batching.stacking import reshaped
from rewrites.language import *
from rewrites.language.dims import product
from rewrites.ops import BINARY, DENSE, JOINS, LOOKUPS, REDUCTIONS, SELECTS, SOFTMAXES, UNARY

precomputing = RuleSet("table_precomputation", level=2, priority=Phase.REORDERING)

_TABLE, _IDS = f32[5, 3], i32[None].between(0, 5)


@computed
def lookup(table: Expr, ids: Value, out: Value) -> Op:
    """Of floats only: arithmetic on them cannot fail in a row that no run asks for."""
    require(out.dtype.is_floating, "the result is no float")
    is_given = is_written(out) or read_by(ids, LOOKUPS)
    require(is_given, "rules made both it and its ids, perhaps of tables that were merged")
    require(0 not in out.shape, "a gather of nothing checks no ids")
    require(not matches(out, Op("GatherV2", Any(), ids, Any())), "it is a lookup already")
    return op.GatherV2(table, ids, 0)


@precomputing(ROUNDING, example=case(table=_TABLE, ids=_IDS, f="Tanh"))
def unary_into_table(table: Const, ids: Tensor, out: Result, f: Like = like(UNARY)) -> Rewrite:
    return f(op.GatherV2(table, ids, 0)).to(lookup(f(table), ids, out))


@precomputing(
    ROUNDING,
    example=case(table=_TABLE, ids=_IDS, f="Softmax"),
    declines=case(table=f32[5], ids=_IDS, f="Softmax"),
)
def softmax_into_table(
    table: Const, ids: Tensor, out: Result, f: Like = like(SOFTMAXES)
) -> Rewrite:
    return f(op.GatherV2(table, ids, 0)).to(lookup(f(table), ids, out)).when(table.rank > 1)


@computed
def per_row(c: Value, table: Value, ids: Value) -> Expr:
    """A constant operand that is the same for every id, without its axes for the ids."""
    outer = c.rank - (table.rank - 1)
    require(outer <= ids.rank and product(c.shape[: max(outer, 0)]) == 1, "it varies by position")
    return reshaped(c, c.shape[outer:]) if outer > 0 else c


@precomputing(
    ROUNDING,
    example=[case(table=_TABLE, ids=_IDS, c=c, f="Sub") for c in (f32[3], f32[1, 3])],
    declines=case(table=_TABLE, ids=i32[2].between(0, 5), c=f32[2, 3], f="Sub"),
)
def operand_into_table(
    table: Const, ids: Tensor, c: Const, out: Result, f: Like = like(BINARY)
) -> Rewrite:
    rows = op.GatherV2(table, ids, 0)
    return Op(f, rows, c).to(lookup(f(table, per_row(c, table, ids)), ids, out))


@precomputing(ROUNDING, example=case(table=_TABLE, ids=_IDS, c=f32[3], f="Sub"))
def left_operand_into_table(
    table: Const, ids: Tensor, c: Const, out: Result, f: Like = like(BINARY)
) -> Rewrite:
    rows = op.GatherV2(table, ids, 0)
    return Op(f, c, rows).to(lookup(f(per_row(c, table, ids), table), ids, out))


@precomputing(
    ROUNDING,
    example=case(a=_TABLE, b=f32[5, 1], ids=_IDS, f="Mul"),
    declines=case(a=_TABLE, b=f32[6, 3], ids=_IDS, f="Mul"),
)
def tables_combined(
    a: Const, b: Const, ids: Tensor, out: Result, f: Like = like(BINARY)
) -> Rewrite:
    both = Op(f, op.GatherV2(a, ids, 0), op.GatherV2(b, ids, 0))
    return both.to(lookup(f(a, b), ids, out)).when(a.rank == b.rank, a.shape[0] == b.shape[0])


@computed
def is_one_a_row(one: Value, ids: Value) -> bool:
    return one.is_all(1) and (one.is_scalar or one.shape == (*ids.shape, 1))


def _clipped(
    x: Expr, scaled: Expr, limit: Expr, axes: object, one: Expr | float, select: Callable[..., Op]
) -> Op:
    """`tf.clip_by_norm`, which steps around the root of zero."""
    total = op.Sum(op.Square(x), axes, keep_dims=True)
    is_positive = op.Greater(total, 0.0)
    norm = select(is_positive, op.Sqrt(select(is_positive, total, one)), total)
    return scaled / op.Maximum(norm, limit)


_CLIPPED = {"table": _TABLE, "ids": _IDS, "select": "SelectV2", "one": 1.0}


@precomputing(
    ROUNDING,
    example=case(**_CLIPPED, limit=1.0, axes=[1]),
    declines=case(**_CLIPPED, limit=0.5, axes=[0]),
)
def clipping_into_table(
    table: Const,
    ids: Tensor,
    limit: Const,
    axes: Axes,
    one: Uniform,
    out: Result,
    select: Like = like(SELECTS),
) -> Rewrite:
    """For `max_norm`. The test for zero keeps the rules for single ops from rounding anew."""
    rows = op.GatherV2(table, ids, 0)
    scaled = one_of(rows * limit, op.GatherV2(table, ids, 0).where(limit.is_all(1)))
    clipped = _clipped(rows, scaled, limit, axes, one, select)
    whole = _clipped(table, table * limit, limit, [1], 1.0, op.SelectV2)
    fits = table.rank == 2, ids.rank == 1, axes == (1,), limit.is_scalar
    return clipped.to(lookup(whole, ids, out)).when(*fits, is_one_a_row(one, ids)).simplifying()


@precomputing(
    ROUNDING,
    example=case(table=_TABLE, ids=_IDS, bias=f32[3]),
    declines=case(table=f32[5], ids=i32[2, 5].between(0, 5), bias=f32[5]),
)
def bias_into_table(table: Const, ids: Tensor, bias: Const, out: Result) -> Rewrite:
    biased = op.BiasAdd(op.GatherV2(table, ids, 0), bias)
    return biased.to(lookup(table + bias, ids, out)).when(table.rank > 1)


@computed
def times(f: Node, table: Value, w: Value) -> Op:
    require(table.rank == w.rank == 2 and not flips(f)[0], "it is no product of rows and a matrix")
    require(table.size, "a gather of nothing checks no ids")
    return op.MatMul(table, w, transpose_b=flips(f)[1])


@precomputing(
    ROUNDING,
    example=[
        case(table=_TABLE, ids=_IDS, w=f32[3, 2], f="MatMul"),
        case(table=_TABLE, ids=i32[2, 4].between(0, 5), w=f32[3, 2], f="BatchMatMulV2"),
    ],
    declines=case(
        table=_TABLE, ids=i32[3].between(0, 5), w=f32[3, 2], f=op.MatMul(transpose_a=True)
    ),
)
def matmul_into_table(
    table: Const, ids: Tensor, w: Const, out: Result, f: Like = like(DENSE)
) -> Rewrite:
    return Op(f, op.GatherV2(table, ids, 0), w).to(lookup(times(f, table, w), ids, out))


@computed
def within_rows(axes: tuple[int, ...], table: Value, ids: Value) -> list[int]:
    require(table.size, "a gather of nothing checks no ids")
    require(all(axis >= ids.rank for axis in axes), "it reduces over the ids")
    return [axis - ids.rank + 1 for axis in axes]


@precomputing(
    ROUNDING,
    example=case(table=_TABLE, ids=i32[2, 4].between(0, 5), axes=[-1], f=op.Mean(keep_dims=True)),
    declines=case(table=_TABLE, ids=_IDS, axes=[0], f="Sum"),
)
def reduction_into_table(
    table: Const, ids: Tensor, axes: Axes, out: Result, f: Like = like(REDUCTIONS)
) -> Rewrite:
    reduced = Op(f, op.GatherV2(table, ids, 0), axes)
    return reduced.to(lookup(f(table, within_rows(axes, table, ids)), ids, out))


@computed
def by_reshaped_ids(table: Value, ids: Value, out: Value) -> Op:
    outer = out.rank - (table.rank - 1)
    require(outer >= 0 and out.shape[outer:] == table.shape[1:], "the rows do not stay whole")
    require(table.size, "the table is empty")
    return op.GatherV2(table, reshaped(ids, out.shape[:outer]), 0)


_COLUMN = i32[None, 1].between(0, 5)


@precomputing(
    EXACT,
    example=case(table=_TABLE, ids=_COLUMN, shape=[-1, 3]),
    declines=case(table=_TABLE, ids=_COLUMN, shape=[-1]),
)
def reshape_onto_ids(table: Const, ids: Tensor, shape: Tensor, out: Result) -> Rewrite:
    """Only where work on the rows follows, which the reshape would keep from the table."""
    rows = op.Reshape(op.GatherV2(table, ids, 0), shape)
    return rows.to(by_reshaped_ids(table, ids, out)).pays_if(~read_only_by(out, JOINS))


@precomputing(EXACT, example=case(table=_TABLE, ids=_COLUMN, f=op.Squeeze(squeeze_dims=[1])))
def squeeze_onto_ids(table: Const, ids: Tensor, out: Result, f: Like = like("Squeeze")) -> Rewrite:
    rows = f(op.GatherV2(table, ids, 0))
    return rows.to(by_reshaped_ids(table, ids, out)).pays_if(~read_only_by(out, JOINS))
