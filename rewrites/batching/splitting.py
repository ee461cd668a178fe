"""Many slices of one tensor are one Unpack or Split, and a Concat of neighbours is one slice."""

from collections.abc import Iterator
from itertools import pairwise

from rewrites.batching.pieces import Cut, Span, column, cut_by, cuts_of, joined
from rewrites.concats import concatenated
from rewrites.language import *
from rewrites.ops import SLICES, SPLITS

splitting = RuleSet("slice_merging", level=2, priority=Phase.BATCHING)


def _cut_from(x: Value, piece: Value) -> tuple[Cut, Span]:
    return cut_by(next(node for node in piece.nodes(*SLICES) if node.inputs[0] == x))


@computed
def cut(x: Value, piece: Value) -> Cut:
    require(is_written(piece), "a rule made it")
    return _cut_from(x, piece)[0]


@computed
def taken_apart(x: Value, pieces: list[Value]) -> list[Op | None]:
    cuts, spans = zip(*(_cut_from(x, piece) for piece in pieces), strict=True)
    _, axis, extent, drops_axis = cuts[0]
    kept: list[Span] = []
    for span in sorted(spans):
        kept += [span] if not kept or kept[-1][1] <= span[0] else []
    require(len(kept) > 1, "the slices overlap")
    require(2 * sum(stop - start for start, stop in kept) >= extent, "most would go unused")
    if drops_axis:
        parts = op.Unpack(x, num=extent, axis=axis)
        return [parts[start] for start, _ in spans]
    ports = {s: k for k, s in enumerate(pairwise(sorted({0, extent}.union(*kept))))}
    sizes = [stop - start for start, stop in ports]
    if len(set(sizes)) == 1:
        parts = op.Split(axis, x, num_split=len(sizes))
    else:
        parts = op.SplitV(x, sizes, axis, num_split=len(sizes))
    return [parts[ports[span]] if span in ports else None for span in spans]


@splitting(
    EXACT,
    example=[
        case(x=f32[3, 2], begins=[[0], [-1]], ends=[[1], [0]], steps=[1], drops=[1, 1]),
        case(x=f32[6, 2], begins=[[0], [3]], ends=[[2], [6]], steps=[1], drops=[0, 0]),
    ],
)
def split_for_strided_slices(
    x: Tensor, begins: Many, ends: Many, steps: Const, drops: Many, out: Result
) -> Rewrite:
    piece = Op("StridedSlice", x, begins, ends, steps, attrs={"shrink_axis_mask": drops})
    return siblings(piece, by=[cut(x, out)]).to(taken_apart(x, out))


@splitting(EXACT, example=case(x=f32[None, 4], begins=[[0, 0], [0, 2]], sizes=[[-1, 2], [-1, -1]]))
def split_for_slices(x: Tensor, begins: Many, sizes: Many, out: Result) -> Rewrite:
    return siblings(op.Slice(x, begins, sizes), by=[cut(x, out)]).to(taken_apart(x, out))


def _stretches(parts: list[Value], axis: int) -> Iterator[Expr]:
    """The parts, with each run of neighbouring pieces of one tensor as one."""
    # A size may be a piece of a thousand shapes, which are not worth reading if it stands alone.
    is_piece = [False, *[part.node(*SPLITS, *SLICES) is not None for part in parts], False]
    known = [
        {c: span for c, span in cuts_of(part).items() if c.axis == axis and not c.drops_axis}
        if is_piece[at] or is_piece[at + 2]
        else {}
        for at, part in enumerate(parts)
    ]
    at = 0
    while at < len(parts):
        runs = {}
        for c, span in known[at].items():
            runs[c] = spans = [span]
            while (k := at + len(spans)) < len(parts) and known[k].get(c, [-1])[0] == spans[-1][1]:
                spans.append(known[k][c])
        longest = max(runs.items(), key=lambda run: len(run[1]), default=None)
        yield joined(*longest) if longest and len(longest[1]) > 1 else parts[at]
        at += len(longest[1]) if longest else 1


@computed
def rejoined(parts: list[Value], axis: int) -> Expr:
    stretches = list(_stretches(parts, axis))
    require(len(stretches) < len(parts), "no inputs were neighbours in one tensor")
    return concatenated(stretches, axis)


_X = f32[None, 6]
_THIRDS = op.Split(1, _X, num_split=3)


@splitting(
    EXACT,
    example=[
        case(parts=[_THIRDS[0], _THIRDS[1], _THIRDS[2]], axis=1),
        case(parts=[f32[None, 1], column(_X, slice(1, 2)), column(_X, slice(2, 5))], axis=-1),
    ],
    declines=case(parts=[_THIRDS[0], _THIRDS[1], _THIRDS[2]], axis=0),
)
def concat_of_pieces(parts: Many, axis: Axis) -> Rewrite:
    return op.Concat(*parts, axis=axis).to(rejoined(parts, axis))
