"""Work on each looked-up row is done once, on the table: `f(Gather(t, i))` is `Gather(f(t), i)`."""

import numpy as np

from rewrites.batching.products import flips
from rewrites.batching.stacking import reshaped
from rewrites.language import *
from rewrites.language.dims import product
from rewrites.ops import BINARY, COMPARISONS, DENSE, JOINS, LOOKUPS, REDUCTIONS, SELECTS, SOFTMAXES, UNARY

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
def selected(operands: list[Value], out: Value) -> Op | None:
    """`tf.clip_by_norm` picks around the root of zero."""
    rows = [match_of(x, op.GatherV2(Any("table"), Any("ids"), 0)) for x in operands]
    if not (first := rows[1] or rows[2]):
        return None
    ids, size = first["ids"], first["table"].shape[0]

    def whole(x: Value, steps: int = 1) -> Expr | np.ndarray:
        if x.is_uniform and x.broadcasts_into(out):
            return np.array(x.fill)
        for table, at, axis in (node.inputs for node in x.nodes("GatherV2")):
            if table.is_const and at == ids and axis.is_all(0) and table.shape[0] == size:
                require(x.same_shape(out), "an operand is shaped otherwise")
                return table
        tests = x.nodes(*COMPARISONS) if steps else []
        require(tests, "an operand is not looked up by the same ids")
        return tests[0](*[whole(operand, 0) for operand in tests[0].inputs])

    return lookup(op.SelectV2(*map(whole, operands)), ids, out)


_ROWS = op.GatherV2(_TABLE.const, _IDS, 0)


@precomputing(
    EXACT,
    example=case(operands=[op.Greater(_ROWS, 0.0), _ROWS, op.OnesLike(_ROWS)], f="Select"),
    declines=case(operands=[boolean[None, 3], _ROWS, op.OnesLike(_ROWS)], f="Select"),
)
def select_into_table(operands: Many, out: Result, f: Like = like(SELECTS)) -> Rewrite:
    return f(*operands).to(selected(operands, out)).when(out.dtype.is_floating)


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
