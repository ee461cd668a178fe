"""Rows that the client repeats: the distinct ones are found at run time, and worked on once."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from rewrites.language import *
from rewrites.ops import JOINS, RESHAPES
from rewrites.repeats.lanes import WITH_LANES

runs = RuleSet("repeated_rows", level=2, priority=Phase.REPEATS)

BITS = {"float16": "int16", "bfloat16": "int16", "float32": "int32", "float64": "int64"}
"""As integers, a NaN equals itself and the two zeros differ."""


@dataclass
class Block:
    """Inputs that stand side by side in one tensor."""

    inputs: list[Value]

    def joined(self) -> Expr:
        first, *others = self.inputs
        x: Expr = first
        if others:
            x = (op.Pack if first.rank == 1 else op.Concat)(first, *others, axis=1)
        return op.Bitcast(x, type=BITS[first.dtype]) if first.dtype in BITS else x

    def part(self, joined: Expr, x: Value) -> Expr:
        count, at = len(self.inputs), self.inputs.index(x)
        rows = op.Bitcast(joined, type=x.dtype) if x.dtype in BITS else joined
        if count == 1:
            return rows
        if x.rank == 1:
            return op.Unpack(rows, num=count, axis=1)[at]
        return op.SplitV(rows, [y.shape[1] for y in self.inputs], 1, num_split=count)[at]


def _blocks(inputs: Sequence[Value]) -> list[Block]:
    kinds: dict[Hashable, list[Value]] = defaultdict(list)
    for x in inputs:
        if x.dtype.is_integer or x.dtype in BITS or x.dtype in ("bool", "string"):
            is_flat = x.rank == 1 or (x.rank == 2 and isinstance(x.shape[1], int))
            kinds[(x.dtype, x.rank) if is_flat else x].append(x)
    return list(map(Block, kinds.values()))


def _from_distinct_rows(wanted: Sequence[Value], blocks: list[Block]) -> dict[Value, Op]:
    """The rows of several blocks are told apart by their places among the distinct ones of each."""
    found = [op.UniqueV2(block.joined(), [0]) for block in blocks]
    cores: list[Expr] = [unique[0] for unique in found]
    owners = found[0][1]
    if len(blocks) > 1:
        joint = op.UniqueV2(op.Pack(*[unique[1] for unique in found], axis=1), [0])
        places, owners = op.Unpack(joint[0], num=len(blocks), axis=1), joint[1]
        cores = [op.GatherV2(core, places[at], 0) for at, core in enumerate(cores)]
    return {
        x: op.GatherV2(block.part(core, x), owners, 0)
        for block, core in zip(blocks, cores, strict=True)
        for x in wanted
        if x in block.inputs
    }


@computed
def on_distinct_rows(f: Node) -> Op:
    spelled: dict[Value, Op] = {}
    for x in f.inputs:
        if x not in spelled and (blocks := _blocks(x.repeats_with)):
            spelled |= _from_distinct_rows(f.inputs, blocks)
    require(spelled, "the example requests repeat the rows of none of its inputs")
    return f(*[spelled.get(x, x) for x in f.inputs])


_IDS = i32[None].between(0, 2)


@runs(
    EXACT,
    cpu_only=True,
    example=[
        case(xs=[f32[None, 2].in_runs], f="Neg", port=0),
        case(xs=[f32[5, 2].const, _IDS.in_runs, 0], f="GatherV2", port=0),
        case(xs=[*(i64[None, k].between(0, 2).in_runs for k in (1, 2)), 1], f="ConcatV2", port=0),
        case(xs=[_IDS.in_runs for _ in range(3)], f="Pack", port=0),
        case(xs=[boolean[4].in_runs, f32[4, 2].in_runs, f32[4, 2]], f="Select", port=0),
    ],
    declines=case(xs=[f32[None, 2]], f="Neg", port=0),
)
def read_distinct_rows(
    xs: Many, port: Attr, f: Like = like(WITH_LANES, RESHAPES, JOINS)
) -> Rewrite:
    """An input is a Gather from its distinct rows, and work moves ahead of that."""
    return f(*xs)[port].to(on_distinct_rows(f))
