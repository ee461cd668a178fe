"""Work that a segment reduction does not need done for it."""

from rewrites.language import *
from rewrites.ops import SEGMENTS, SPARSE_SEGMENTS

lookup = RuleSet("simplify_embedding_lookup", priority=Phase.SIMPLIFYING)
casts = RuleSet("remove_cast_into_segment_reduction", priority=Phase.SIMPLIFYING)

REDUCTION = like(SPARSE_SEGMENTS, SEGMENTS)

TABLE, SEGMENT_IDS = f32[5, 2], [0, 0, 2]
IDS, LONG_IDS = i32[3].between(0, 5), i64[3].between(0, 5)


@computed
def has_content(table: Value) -> bool:
    return all(size > 0 for size in table.shape[1:])


@lookup(
    EXACT,
    example=case(table=TABLE, ids=LONG_IDS, axis=0, rest=[SEGMENT_IDS], f="SparseSegmentMean"),
    declines=case(table=f32[5, 5], ids=IDS, axis=1, rest=[SEGMENT_IDS], f="SparseSegmentSum"),
)
def reduce_from_table(
    table: Tensor, ids: Tensor, axis: Axis, rest: Many, f: Like = like(SPARSE_SEGMENTS)
) -> Rewrite:
    """The reduction checks the range of the ids as the Gather did, unless the rows are empty."""
    rows, positions = op.GatherV2(table, op.Unique(ids)[0], axis), op.Unique(ids)[1]
    rewrite = f(rows, positions, *rest).to(f(table, ids, *rest)).simplifying()
    return rewrite.when(axis == 0, has_content(table))


@lookup(
    EXACT,
    example=case(table=TABLE, ids=LONG_IDS, axis=0),
    declines=case(table=f32[5, 5], ids=IDS, axis=1),
)
def gather_from_table(table: Tensor, ids: Tensor, axis: Axis) -> Rewrite:
    """A weighted lookup fetches each distinct row, and then each row from those."""
    rows = op.GatherV2(op.GatherV2(table, op.Unique(ids)[0], axis), op.Unique(ids)[1], 0)
    return rows.to(op.GatherV2(table, ids, 0)).when(axis == 0).simplifying()


@computed
def is_ids(f: Node, before: list[Value]) -> bool:
    return len(before) in ((1, 2) if f.op in SPARSE_SEGMENTS else (1,))


@casts(
    EXACT,
    example=case(head=[TABLE], ids=IDS, tail=[SEGMENT_IDS], f="SparseSegmentSum"),
    declines=case(head=[TABLE], ids=f32[3].between(0, 5), tail=[SEGMENT_IDS], f="SparseSegmentSum"),
)
def widened_segment_ids(head: Many, ids: Tensor, tail: Many, f: Like = REDUCTION) -> Rewrite:
    widened = f(*head, op.Cast(ids, DstT="int64"), *tail)
    return widened.to(f(*head, ids, *tail)).when(is_ids(f, head), ids.dtype == "int32")


@casts(
    FAST_MATH,
    example=case(head=[TABLE], ids=LONG_IDS, tail=[SEGMENT_IDS], f="SparseSegmentSum"),
    declines=case(head=[], ids=i64[3], tail=[SEGMENT_IDS], f="SegmentSum"),
)
def narrowed_segment_ids(head: Many, ids: Tensor, tail: Many, f: Like = REDUCTION) -> Rewrite:
    """An id beyond 32 bits, which the cast could wrap into range, is outside the domain."""
    narrowed = f(*head, op.Cast(ids, DstT="int32"), *tail)
    return narrowed.to(f(*head, ids, *tail)).when(is_ids(f, head), ids.dtype == "int64")
