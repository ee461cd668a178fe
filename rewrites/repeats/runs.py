"""Rows that the client repeats: each run of equal rows is found at run time, and worked on once."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import reduce

from rewrites.language import *
from rewrites.ops import RESHAPES
from rewrites.repeats.lanes import WITH_LANES

runs = RuleSet("repeated_rows", level=2, priority=Phase.REPEATS)

BITS = {"float16": "int16", "bfloat16": "int16", "float32": "int32", "float64": "int64"}
"""As integers, a NaN equals itself and the two zeros differ."""

FEW = 2
"""So few inputs are compared one by one. More are joined first."""


def _blocks(inputs: Sequence[Value]) -> list[list[Value]]:
    """Those that can stand side by side in one matrix."""
    kinds: dict[Hashable, list[Value]] = defaultdict(list)
    for x in inputs:
        is_flat = x.rank == 1 or (x.rank == 2 and isinstance(x.shape[1], int))
        kinds[(x.dtype, x.rank) if is_flat else x].append(x)
    return [b for xs in kinds.values() for b in ([xs] if len(xs) > FEW else [[x] for x in xs])]


def _joined(block: list[Value]) -> Expr:
    if len(block) == 1:
        return block[0]
    return op.Pack(*block, axis=1) if block[0].rank == 1 else op.Concat(*block, axis=1)


def _taken_apart(joined: Op, block: list[Value]) -> list[Op]:
    if len(block) == 1:
        return [joined]
    if block[0].rank == 1:
        parts = op.Unpack(joined, num=len(block), axis=1)
    else:
        parts = op.SplitV(joined, [x.shape[1] for x in block], 1, num_split=len(block))
    return [parts[at] for at in range(len(block))]


def _changes(joined: Expr, block: list[Value]) -> Op:
    """For each row but the first, whether it differs from the one before."""
    dtype, rank = block[0].dtype, block[0].rank if len(block) == 1 else 2
    rows = op.Bitcast(joined, type=BITS[dtype]) if dtype in BITS else joined
    differs = op.NotEqual(rows[1:], rows[:-1])
    return op.Any(differs, list(range(1, rank))) if rank > 1 else differs


def _from_distinct_rows(inputs: Sequence[Value]) -> dict[Value, Op]:
    blocks = [(_joined(block), block) for block in _blocks(inputs)]
    changes = reduce(op.LogicalOr, [_changes(*block) for block in blocks])
    rows = op.Shape(inputs[0])[:1]  # An empty batch has no first row.
    starts = op.Slice(op.Concat([True], changes, axis=0), [0], rows)
    owners = op.Cumsum(op.Cast(starts, DstT="int32"), 0) - 1
    firsts = op.Reshape(op.Where(starts), [-1])
    return {
        x: op.GatherV2(distinct, owners, 0)
        for joined, block in blocks
        for x, distinct in zip(
            block, _taken_apart(op.GatherV2(joined, firsts, 0), block), strict=True
        )
    }


@computed
def on_distinct_rows(f: Node) -> Op:
    spelled: dict[Value, Op] = {}
    for x in f.inputs:
        if x not in spelled and (inputs := x.repeats_with):
            spelled |= _from_distinct_rows(inputs)
    require(spelled, "the example requests repeat the rows of none of its inputs")
    return f(*[spelled.get(x, x) for x in f.inputs])


@runs(
    EXACT,
    example=[
        case(xs=[f32[None, 2].in_runs], f="Neg", port=0),
        case(xs=[f32[5, 2].const, i32[None].between(0, 2).in_runs, 0], f="GatherV2", port=0),
        case(xs=[*(string[None, k].in_runs for k in (1, 2, 1)), 1], f="ConcatV2", port=0),
        case(xs=[i64[None].between(0, 2).in_runs for _ in range(3)], f="Pack", port=0),
    ],
    declines=case(xs=[f32[None, 2]], f="Neg", port=0),
)
def read_distinct_rows(
    xs: Many, port: Attr, f: Like = like(WITH_LANES, RESHAPES, "ConcatV2", "Pack")
) -> Rewrite:
    """An input is a Gather from the first rows of its runs, and work moves ahead of that."""
    return f(*xs)[port].to(on_distinct_rows(f))
