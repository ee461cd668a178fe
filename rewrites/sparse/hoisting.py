"""A Concat of columns of unlike lengths moves above the like ops that compute them."""

from collections.abc import Callable, Collection
from typing import TypeVar

import numpy as np

from rewrites.batching.stacking import is_shared, stacked
from rewrites.columns.buckets import bucketized
from rewrites.columns.hashes import hashed
from rewrites.columns.packs import columns_of, makers
from rewrites.columns.vocabularies import looked_up
from rewrites.language import *
from rewrites.language.expressions import apply
from rewrites.language.lookups import LOOKUP
from rewrites.language.slicing import WHOLE, indexed
from rewrites.ops import HASHES, PARSERS, RESHAPES, ROUNDED_ALIKE, SELECTS
from rewrites.sparse.forms import ARITHMETIC, is_ragged, joined, ragged_columns
from rewrites.sparse.lengths import each_of, lengths, ranges, repeats, spread, wide
from rewrites.sparse.places import kept, mask_of, positions, repetition
from rewrites.sparse.samples import column, columns, masked, repeat
from rewrites.sparse.tables import in_one_table

Found = TypeVar("Found")

JOINT = dict.fromkeys(HASHES, hashed) | {"Bucketize": bucketized, LOOKUP: looked_up}
"""The ops that have a form for columns with attrs or constants of their own."""


def _like(parts: list[Value], ops: Collection[str]) -> list[Node]:
    require(is_ragged(parts), "these are no columns")
    return makers(parts, ops)


def _all(parts: list[Value], find: Callable[[Value], Found | None]) -> list[Found]:
    """What is found of each column."""
    require(is_ragged(parts) and find(parts[0]), "these are no such columns")
    found = [each for x in parts if (each := find(x))]
    require(len(found) == len(parts), "not all of the columns are alike")
    return found


def _stretched(operands: list[Value], parts: list[Value]) -> Expr:
    """Each operand is as long as its part, or has one element for all of it."""
    if all(x.shape[0] == part.shape[0] for x, part in zip(operands, parts, strict=True)):
        return joined(operands)
    own, wanted = lengths(operands), lengths(parts)
    ends = op.Cumsum(own, 0)
    places = op.Minimum(ranges(ends - own, wanted), spread(ends - 1, wanted))
    return op.GatherV2(joined(operands), places, 0)


def _operand(operands: list[Value], parts: list[Value]) -> Expr | np.ndarray:
    first = operands[0]
    if first.is_scalar and is_shared(operands):
        return first
    if all(x.is_uniform and (x.is_scalar or x.shape[1:] == parts[0].shape[1:]) for x in operands):
        return each_of(parts)(np.array([x.fill for x in operands], first.dtype.numpy))
    is_alike = all(x.rank == parts[0].rank and x.shape[1:] == first.shape[1:] for x in operands)
    require(is_alike, "an operand is shaped otherwise")
    return _stretched(operands, parts)


@computed
def computed_together(parts: list[Value], *, is_exact: bool) -> Expr:
    nodes = _like(parts, ARITHMETIC - JOINT.keys())
    keeps_bits = nodes[0].op in ROUNDED_ALIKE | SELECTS or not parts[0].dtype.is_floating
    require(keeps_bits == is_exact, "another rule takes this op")
    first, given = nodes[0], [list(xs) for xs in zip(*(n.inputs for n in nodes), strict=True)]
    require(not any(x.is_uniform for x in parts), "no operand would bring the length")
    rows = [x.shape[1:] for x in first.inputs if x.rank and not x.is_uniform]
    require(parts[0].shape[1:] in rows, "only a uniform operand has the shape of the rows")
    require(first.attrs.get("incompatible_shape_error", True), "unequal shapes give an answer too")
    operands = [_operand(xs, parts) for xs in given]
    if first.op != "Select":
        return first(*operands)
    is_even = all(x.same_shape(node.output) for node in nodes for x in node.inputs)
    require(is_even, "it picks rows, or may fail")
    return op.SelectV2(*operands)


def _with_default(ids: Expr, size: int) -> Op:
    return op.SelectV2(op.Less(ids, size), ids, 0)


@ragged_columns(
    EXACT,
    example=[
        case(parts=[_with_default(column().values, size) for size in (2, 3, 2)]),
        case(parts=[f32[None, 2] * weight for weight in (0.5, 2.0)]),
        case(parts=[op.LogicalAnd(boolean[None], boolean[None]) for _ in range(2)]),
    ],
    declines=case(parts=[f32[None, 2] * f32[2] for _ in range(2)]),
)
def concat_arithmetic(parts: Many) -> Rewrite:
    return op.Concat(*parts, axis=0).to(computed_together(parts, is_exact=True))


@ragged_columns(ROUNDING, example=case(parts=[op.Log1p(op.Abs(f32[None])) for _ in range(3)]))
def concat_functions(parts: Many) -> Rewrite:
    """Their last digit may depend on where in a tensor an element stands."""
    return op.Concat(*parts, axis=0).to(computed_together(parts, is_exact=False))


@computed
def prepared_together(parts: list[Value]) -> Expr:
    nodes = _like(parts, JOINT)
    require(parts[0].rank == 1, "the columns are no vectors")
    return JOINT[nodes[0].op](nodes, joined(columns_of(nodes)), each_of(parts))


@ragged_columns(
    EXACT,
    example=[
        case(parts=[op.StringToHashBucketFast(string[None], num_buckets=n) for n in (4, 6, 7)]),
        case(parts=[op.Bucketize(f32[None], boundaries=b) for b in ([0.0], [-1.0, 0.5])]),
    ],
    declines=case(parts=[op.Bucketize(f32[None, 2], boundaries=[b]) for b in (0.0, 1.0)]),
)
def concat_preparation(parts: Many) -> Rewrite:
    """Hashes, buckets and vocabularies."""
    return op.Concat(*parts, axis=0).to(prepared_together(parts))


@computed
def filled_together(parts: list[Value]) -> Op:
    fills = [x.fill for x in _all(parts, lambda x: x if x.is_uniform else None)]
    require(len({np.asarray(fill).tobytes() for fill in fills}) == 1, "the numbers differ")
    total, row = op.Sum(lengths(parts), 0), [np.int64(int(size)) for size in parts[0].shape[1:]]
    require(all(x.shape[1:] == parts[0].shape[1:] for x in parts), "the rows differ")
    return op.Fill(op.Pack(total, *row), np.array(fills[0], parts[0].dtype.numpy))


@ragged_columns(
    EXACT,
    example=case(parts=columns(lambda c: op.OnesLike(c.at))),
    declines=case(parts=[op.OnesLike(f32[None]), op.ZerosLike(f32[None])]),
)
def concat_uniform(parts: Many) -> Rewrite:
    return op.Concat(*parts, axis=0).to(filled_together(parts))


@computed
def cut_together(parts: list[Value]) -> Op:
    nodes, row = _like(parts, {"StridedSlice", *RESHAPES}), parts[0].shape[1:]
    first, sources = nodes[0], [node.inputs[0] for node in nodes]
    require(all(x.shape[1:] == sources[0].shape[1:] for x in sources), "the rows differ")
    require(all(x.shape[1:] == row for x in parts), "the rows differ")
    require(all(n.inputs[0].shape[:1] == n.output.shape[:1] for n in nodes), "rows come or go")
    if first.op != "StridedSlice":
        require(0 not in row, "empty rows do not tell their number")
        return op.Reshape(joined(sources), [-1, *map(int, row)])
    is_alike = all(node.index == first.index for node in nodes)
    require(is_alike and first.index[0] == WHOLE, "the slices differ")
    return indexed(joined(sources), first.index)


@ragged_columns(
    EXACT,
    example=[
        case(parts=columns(lambda c: c.rows)),
        case(parts=columns(lambda c: op.ExpandDims(c.values, 1))),
    ],
    declines=case(parts=[indexed(i64[None, 2], [WHOLE, at]) for at in (0, 1)]),
)
def concat_within_rows(parts: Many) -> Rewrite:
    """Slices and reshapes that keep the first axis."""
    return op.Concat(*parts, axis=0).to(cut_together(parts))


@computed
def gathered_together(parts: list[Value]) -> Op:
    nodes = _like(parts, {"GatherV2"})
    require(not repetition(parts[0]), "repeats have a form of their own")
    is_plain = all(n.inputs[2].is_all(0) and n.inputs[1].rank == 1 for n in nodes)
    require(is_plain and not nodes[0]["batch_dims"], "they are no gathers of rows")
    wholes, masks = zip(*[kept(x) or (None, None) for x in parts], strict=True)
    if all(mask and x.shape[0] == mask.shape[0] for x, mask in zip(wholes, masks, strict=True)):
        return op.GatherV2(joined(wholes), positions(joined(masks)), 0)
    tables, ids = ([node.inputs[at] for node in nodes] for at in (0, 1))
    return op.GatherV2(*in_one_table(tables, ids, lengths(ids)), 0)


@ragged_columns(
    EXACT,
    example=[
        case(parts=columns(lambda c: masked(c.at, op.Greater(c.values, 0)))),
        case(parts=[op.GatherV2(f32[n, 2].const, column().values, 0) for n in (4, 6)]),
        case(parts=columns(lambda c: op.GatherV2(op.Pad(i32[None], [[0, 3]]), c.values, 0))),
    ],
    declines=case(parts=columns(lambda c: op.GatherV2(f32[None, 4], c.values, 1))),
)
def concat_gathers(parts: Many) -> Rewrite:
    """What masks keep, and rows of tables."""
    return op.Concat(*parts, axis=0).to(gathered_together(parts))


@computed
def found_together(parts: list[Value]) -> Op:
    if mask_of(parts[0]):
        masks = _all(parts, mask_of)
        return op.GatherV2(ranges(0, lengths(masks)), positions(joined(masks)), 0)
    nodes = _like(parts, {"Where", "GatherNd"})
    if nodes[0].op == "GatherNd":
        masks = [node.inputs[0] for node in makers(columns_of(nodes), {"Where"})]
        require(all(n.inputs[0].same_shape(masks[0]) for n in nodes), "the masks may not fit")
        return op.GatherNd(stacked([n.inputs[0] for n in nodes], 0), op.Where(stacked(masks, 0)))
    return indexed(op.Where(stacked(columns_of(nodes), 0)), [WHOLE, slice(1, None)])


@ragged_columns(
    EXACT,
    example=[
        case(parts=[positions(boolean[None]) for _ in range(3)]),
        case(parts=columns(lambda c: c.at)),
        case(parts=columns(lambda c: c.values)),
    ],
    declines=case(parts=[op.Where(boolean[2, width]) for width in (2, 3)]),
)
def concat_places(parts: Many) -> Rewrite:
    """Where masks are true, and what stands there."""
    return op.Concat(*parts, axis=0).to(found_together(parts))


def _repeated(found: list[tuple[Value, Value]]) -> Op:
    xs, counts = map(list, zip(*found, strict=True))
    require(xs[0].dtype.is_integer, "they are no integers")
    require(xs[0].dtype == "int32" or all(x.nodes("Range") for x in xs), "they may overflow")
    require(all(x.same_shape(xs[0]) for x in xs), "the vectors may differ in length")
    copies = spread(op.Reshape(wide(op.Pack(*xs)), [-1]), op.Reshape(repeats(counts), [-1]))
    return op.Cast(copies, DstT=xs[0].dtype)


@computed
def repeated_together(parts: list[Value]) -> Op:
    return _repeated(_all(parts, repetition))


_COUNTS = i32[3].between(-1, 4)
_HALVES = op.Range(0.5, op.Cast(op.Size(f32[None]), DstT="float32") + 1, 1.0)


def _counts_for(x: Op, below: int) -> Op:
    return op.FloorMod(op.Cast(x, DstT="int32"), below)


@ragged_columns(
    EXACT,
    example=case(parts=[repeat(i32[3], i32[3].between(-1, 4)) for _ in range(2)]),
    declines=[
        case(parts=[repeat(i64[3], _COUNTS) for _ in range(2)]),
        case(parts=[repeat(_HALVES, _counts_for(_HALVES, n)) for n in (2, 3)]),
    ],
)
def concat_repeats(parts: Many) -> Rewrite:
    return op.Concat(*parts, axis=0).to(repeated_together(parts))


def _parsed_values(counts: Value) -> Op | None:
    """If they are the lengths of the rows of a parsed ragged feature: its values."""
    narrowed = counts.node("Cast")
    if not (found := match_of(narrowed.inputs[0] if narrowed else counts, _LENGTHS)):
        return None
    for parser in found["splits"].nodes(*PARSERS):
        sparse, dense = len(parser["sparse_types"]), len(parser["dense_shapes"])
        ragged = len(parser.attrs.get("ragged_value_types", ()))
        if parser.port >= 3 * sparse + dense + ragged:
            return apply(parser.op, *parser.inputs, **parser.attrs)[parser.port - ragged]
    return None


@computed
def by_ranges(out: Value) -> Op | None:
    if not (found := repetition(out)):
        return None
    copies, values = _repeated([found]), _parsed_values(found[1])
    # The Reshape does nothing, but tells that there is a row for each value.
    return op.Reshape(copies, op.Shape(values)) if values else copies


_SPLITS = Any("splits")
_LENGTHS = indexed(_SPLITS, [slice(1, None)]) - indexed(_SPLITS, [slice(None, -1)])
_TILED, _PLACES, _ = repeat(i32[3], _COUNTS).inputs


@ragged_columns(
    EXACT,
    priority=Phase.KERNEL_FORMS,
    example=case(tiled=_TILED, mask=_PLACES.inputs[0].inputs[0], flat=op.Squeeze(squeeze_dims=[1])),
    declines=case(tiled=i32[4], mask=boolean[4], flat=op.Squeeze(squeeze_dims=[1])),
)
def repeat_by_ranges(
    tiled: Tensor, mask: Tensor, out: Result, flat: Like = like("Squeeze")
) -> Rewrite:
    """A ragged tensor finds the row of each value by a mask as wide as its longest row."""
    return op.GatherV2(tiled, flat(op.Where(mask)), 0).to(by_ranges(out))
