"""An op on repeated rows is that op on the cores, repeated: `f(Tile(x))` is `Tile(f(x))`."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import groupby

import numpy as np

from rewrites.arithmetic.casts import is_movable
from rewrites.concats import concatenated
from rewrites.folding.bounds import are_places, bounds
from rewrites.language import *
from rewrites.language.dims import is_static, product
from rewrites.layout.products import reshaped
from rewrites.ops import DIVISIONS, PARSERS, RESHAPES
from rewrites.repeats.kinds import (
    Gathered,
    Repeat,
    Tiled,
    direct_repeats,
    forms_of,
    once,
    repeats_of,
)
from rewrites.repeats.lanes import WITH_LANES, Lane, joined_along, lanes_of
from rewrites.repeats.samples import CANDIDATES, OWNERS, per_candidate, picked

READING = PARSERS | {"StringToNumber"}
"""They fail on some strings."""


def _is_in_range(gather: Node) -> bool:
    table, ids, axis = gather.inputs
    return are_places(ids, table.shape[axis.ints[0]])


def _require_no_failure(f: Node) -> None:
    """A row that nothing repeats, as in an empty batch, must not make the request fail."""
    require(f.op not in READING, "a row that is left out may not parse")
    if f.op in DIVISIONS | {"Pow"} and f.output.dtype.is_integer:
        least = 0 if f.op == "Pow" else 1
        require(bounds(f.inputs[1])[0] >= least, "a row that is left out may be undefined")


def _on_cores(f: Node, lane: Lane, known: list[dict[int, Repeat]]) -> Expr:
    repeats = {at: known[at][own] for at, own in lane.sources.items() if own in known[at]}
    require(len({repeat.key for repeat in repeats.values()}) == 1, "its inputs do not repeat alike")
    (first, repeat), operands = next(iter(repeats.items())), list[Expr](f.inputs)
    for at in lane.sources:
        if at in repeats:
            operands[at] = repeats[at].core
        else:
            x = f.inputs[at]
            require(x.is_uniform and x.same_shape(f.inputs[first]), "an input does not repeat")
            operands[at] = op.Fill(op.Shape(repeat.core), np.array(x.fill, x.dtype.numpy))
    if not repeat.uses_all_rows:
        _require_no_failure(f)
        if f.op == "GatherV2" and not _is_in_range(f):
            table, _, axis = f.inputs
            require(1 in repeats and table.shape[axis.ints[0]] > 0, "an unused id would be checked")
            operands[1] = repeats[1].used_ids()
    return repeat.widened(f(*operands), lane.axis, f.output.shape)


@computed
def hoisted(f: Node) -> Expr:
    known = list(map(repeats_of, f.inputs))
    require(any(known) and is_movable(f), "no input repeats")
    done, declined = repeats_of(f.output), Declined("it mixes the rows that repeat")
    for lane in lanes_of(f):
        if lane.axis not in done and any(own in known[at] for at, own in lane.sources.items()):
            try:
                return _on_cores(f, lane, known)
            except Declined as reason:
                declined = reason
    raise declined


_ROW, _TABLE, _IDS = per_candidate(f32[1, 4]), f32[5, 2].const, i32[1, 3].between(0, 5)
_STACK = per_candidate(f32[1, 3, 4])
_FLAT = op.Reshape(_STACK, [-1, 4])


@once(
    ROUNDING,
    example=[
        *(
            case(f=f, xs=xs, port=0)
            for f, xs in [
                ("Tanh", [_ROW]),
                ("Sub", [_ROW, per_candidate(f32[1, 1])]),
                ("Select", [per_candidate(boolean[1]), _ROW, per_candidate(f32[1, 4])]),
                ("Softmax", [op.Tile(f32[2, 3], [3, 1])]),
                ("Mean", [picked(f32[2, 3, 4]), [1]]),
                ("MatMul", [_FLAT, f32[4, 2]]),
                (op.BatchMatMulV2(adj_y=True), [_STACK, _STACK]),
                ("Transpose", [_STACK, [1, 0, 2]]),
                ("Slice", [_STACK, [0, 1, 0], [-1, 2, -1]]),
                ("OneHot", [per_candidate(_IDS), 5, np.float32(1), np.float32(0)]),
                ("GatherV2", [_TABLE, per_candidate(_IDS), 0]),
                ("GatherV2", [_TABLE, picked(i32[2, 3].between(0, 5)), 0]),
                ("GatherV2", [_STACK, [2, 0], 1]),
            ]
        ),
        case(f=op.Unpack(num=3, axis=1), xs=[_STACK], port=2),
    ],
    declines=[
        case(f="Sum", xs=[_ROW, [0]], port=0),
        case(f="Softmax", xs=[op.Tile(f32[2, 1], [1, 3])], port=0),
        case(f="Mul", xs=[_ROW, f32[None, 4]], port=0),
        case(f="FloorMod", xs=[per_candidate(_IDS), per_candidate(i32[1, 3])], port=0),
    ],
)
def work_before_repeat(xs: Many, port: Attr, f: Like = like(WITH_LANES)) -> Rewrite:
    """Ids in rows that are not repeated at all, as in an empty batch, become 0 and do not fail."""
    return f(*xs)[port].to(hoisted(f))


def _repeating_axes(x: Value, repeat: Tiled | Gathered, out: Value) -> Iterator[tuple[int, Dim]]:
    """Where a reshape leaves the axis whole, or parts the copies. With the core's size there."""
    axis, size = repeat.axis, repeat.core.shape[repeat.axis]
    before, after = product(x.shape[:axis]), product(x.shape[axis + 1 :])
    is_implied = is_static([before, after]) and 0 not in (before, after)
    for at in set(range(out.rank)) - direct_repeats(out).keys():
        around = product(out.shape[:at]), product(out.shape[at + 1 :])
        if around == (before, after) and (is_implied or out.shape[at] == x.shape[axis]):
            yield at, size
        elif isinstance(repeat, Tiled) and out.shape[at] == repeat.times:
            yield from [(at, 1)] * (around == (before, size * after))


@computed
def reshaped_first(x: Value, out: Value) -> Expr | None:
    for source in (x, *(node.inputs[0] for node in forms_of(x, *RESHAPES))):
        for repeat in direct_repeats(source).values():
            for at, size in _repeating_axes(source, repeat, out):
                shape = (*out.shape[:at], size, *out.shape[at + 1 :])
                with suppress(Declined):
                    return repeat.widened(reshaped(repeat.core, shape, repeat.core), at, shape)
    return None


@once(
    EXACT,
    example=[
        case(x=_STACK, rest=[[-1, 12]], f="Reshape"),
        case(x=picked(f32[2, 3]), rest=[0], f="ExpandDims"),
        case(x=_FLAT, rest=[[-1, 3, 2, 2]], f="Reshape"),
        case(x=op.Tile(CANDIDATES, [1, 3]), rest=[[-1, 3, 4]], f="Reshape"),
    ],
    declines=case(x=_STACK, rest=[[-1, 6]], f="Reshape"),
)
def reshape_before_repeat(x: Tensor, rest: Many, out: Result, f: Like = like(RESHAPES)) -> Rewrite:
    return f(x, *rest).to(reshaped_first(x, out))


@computed
def joined_first(f: Node) -> Expr:
    (parts, joined), done = joined_along(f), direct_repeats(f.output)
    known = list(map(repeats_of, parts))
    lanes = (lane for lane in lanes_of(f) if lane.axis not in done)
    lane = max(lanes, key=lambda lane: sum(lane.sources[0] in k for k in known), default=None)
    if lane is None:
        raise Declined("it is known to repeat already")
    own, shape = lane.sources[0], f.output.shape

    def join(xs: list[Expr]) -> Expr:
        return op.Pack(*xs, axis=joined) if f.op == "Pack" else concatenated(xs, joined)

    def key(at: int) -> Hashable:
        return known[at][own].key if own in known[at] else None

    runs = [(shared, list(run)) for shared, run in groupby(range(len(parts)), key)]
    require(any(shared and len(run) > 1 for shared, run in runs), "no neighbours repeat alike")
    pieces: list[Expr] = []
    for shared, run in runs:
        if shared and len(run) > 1:
            size = len(run) if f.op == "Pack" else sum(int(parts[at].shape[joined]) for at in run)
            cores = join([known[at][own].core for at in run])
            whole = (*shape[:joined], size, *shape[joined + 1 :])
            pieces.append(known[run[0]][own].widened(cores, lane.axis, whole))
        else:
            pieces += (
                [join([parts[at] for at in run])] if f.op == "Pack" else [parts[at] for at in run]
            )
    return concatenated(pieces, joined)


_OTHER = per_candidate(f32[1, 4])


@once(
    EXACT,
    priority=Phase.REGROUPING,
    example=[
        case(xs=[_ROW, per_candidate(f32[1, 2]), 1], f="ConcatV2"),
        case(xs=[CANDIDATES, _ROW, _OTHER], f=op.Pack(axis=0)),
        case(
            xs=[
                picked(f32[2, 3]),
                picked(f32[2, 1]),
                op.ExpandDims(op.Cast(OWNERS, DstT="float32"), 1),
                -1,
            ],
            f="ConcatV2",
        ),
    ],
    declines=case(xs=[_ROW, _OTHER, 0], f="ConcatV2"),
)
def join_before_repeat(xs: Many, f: Like = like("ConcatV2", "Pack")) -> Rewrite:
    """Neighbours that repeat alike are joined first."""
    return f(*xs).to(joined_first(f))
