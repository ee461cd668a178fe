"""A lookup gives each empty row an id, mostly only to zero its vector. An empty segment is zero."""

from typing import NamedTuple

import numpy as np

from rewrites.language import *
from rewrites.language.slicing import WHOLE, indexed
from rewrites.ops import COUNTED_SEGMENTS, ELEMENTWISE, FILLS_ROWS, SELECTS, SPARSE_SEGMENTS
from rewrites.sparse.places import MAX_STEPS, ascend, is_in_row_order, places_of, rows_in
from rewrites.sparse.samples import column

columns = RuleSet("feature_columns", priority=Phase.COLUMNS)

COUNTED = {op: f"{op}WithNumSegments" for op in SPARSE_SEGMENTS - COUNTED_SEGMENTS}


class Filling(NamedTuple):
    """A matrix whose empty rows are filled. `at` holds its places, or if it is ragged its rows."""

    at: Value
    size: Value

    @classmethod
    def of(cls, x: Value, port: int) -> "Filling":
        node = next((node for node in x.nodes(*FILLS_ROWS) if node.port == port), None)
        if node is None:
            raise Declined("no empty rows are filled")
        return cls(node.inputs[0], node.inputs[2])

    @property
    def rows(self) -> Expr:
        return self.at if self.size.is_scalar else rows_in(self.at)

    @property
    def height(self) -> Expr:
        return self.size if self.size.is_scalar else indexed(self.size, [0])

    @property
    def is_ordered(self) -> bool:
        """Filling sorts the rows."""
        return ascend(self.at) if self.size.is_scalar else is_in_row_order(self.at)

    def gives(self, rows: Value) -> bool:
        wide = next((n.inputs[0] for n in rows.nodes("Cast") if rows.dtype == "int32"), rows)
        source = wide if self.size.is_scalar else places_of(wide)
        return source is not None and Filling.of(source, 0) == self

    def unfilled(self, x: Value, table: Value | None = None) -> Value:
        """The values as they were. If they are ids, the one that was filled in is in the table."""
        require(Filling.of(x, 1) == self, "other rows are filled")
        _, values, _, default = next(node for node in x.nodes(*FILLS_ROWS)).inputs
        is_known = table is None or (table.rank == 2 and 0 <= default.ints[0] < table.shape[0])
        require(is_known, "an empty row fails")
        return values

    def summed(self, data: Expr) -> Op:
        """UnsortedSegmentSum would drop a negative row, on which filling fails."""
        rows = self.rows
        if not self.is_ordered:
            rows = op.SelectV2(op.Less(rows, 0), np.iinfo(np.int64).max, rows)
        return op.UnsortedSegmentSum(data, rows, self.height)

    def counts(self, dtype: DType) -> Op:
        """Of the values in each row, as a column."""
        ones = op.Fill(op.Shape(self.rows), np.ones((), dtype.numpy))
        return op.ExpandDims(self.summed(ones), 1)


@computed
def counted(empty: Value, found: Value) -> Op | None:
    filling = Filling.of(empty, 2)
    node = found.node(*COUNTED)
    return _counted(node, filling) if node else None


def _counted(node: Node, filling: Filling) -> Op:
    table, ids, rows = node.inputs
    require(filling.gives(rows) and filling.is_ordered, "the rows may be in any order")
    return node.renamed(COUNTED)(table, filling.unfilled(ids, table), filling.rows, filling.height)


_COLUMN = column()
_UNORDERED = _COLUMN._replace(at=op.ReverseV2(_COLUMN.at, [0]))
_TABLE = f32[4, 2].const


def _filled(at: Expr, values: Expr, shape: Expr, default: object = np.int64(0)) -> Op:
    return op.SparseFillEmptyRows(at, values, shape, default)


def _found(filled: Op, f: str = "SparseSegmentMean") -> Op:
    return Op(f, _TABLE, filled[1], rows_in(filled[0]))


def _zeroed(filled: Op, found: Op) -> object:
    return case(empty=filled[2], column=[-1, 1], zero=0.0, found=found)


_FILLED, _SORTED = _filled(*_COLUMN), _filled(*_UNORDERED)
_RAGGED = op.RaggedFillEmptyRows(_COLUMN.rows, _COLUMN.values, np.int64(3), np.int64(0))


@columns(
    EXACT,
    example=[
        _zeroed(_FILLED, _found(_FILLED)),
        _zeroed(_RAGGED, op.SparseSegmentSum(_TABLE, _RAGGED[1], _RAGGED[0])),
    ],
    declines=_zeroed(_SORTED, _found(_SORTED)),
)
def leave_rows_empty(empty: Tensor, column: Const, zero: Uniform, found: Tensor) -> Rewrite:
    zeroed = op.SelectV2(op.Reshape(empty, column), zero, found)
    fits = zero.is_scalar, zero.is_positive_zero, column.ints == [-1, 1]
    return zeroed.to(counted(empty, found)).when(*fits).simplifying()


def _elements(x: Value, filling: Filling, lengths: set[Dim], steps: int = MAX_STEPS) -> Expr:
    """What it is without the values that were filled in."""
    if x.is_scalar:
        return x
    if x.nodes(*FILLS_ROWS):
        lengths.add((values := filling.unfilled(x)).shape[0])
        return values
    require(steps, "the terms take too many steps")
    for table, ids, axis in (node.inputs for node in x.nodes("GatherV2")):
        if axis.is_all(0) and ids.nodes(*FILLS_ROWS):
            lengths.add((values := filling.unfilled(ids, table)).shape[0])
            return op.GatherV2(table, values, 0)
    for node in x.nodes("Reshape", "ExpandDims"):
        if x.shape == (*node.inputs[0].shape, 1) and x.rank == 2:
            return op.ExpandDims(_elements(node.inputs[0], filling, lengths, steps - 1), 1)
    for base, exponent in (node.inputs for node in x.nodes("Pow")):
        if exponent.is_scalar and exponent.is_all(2):
            return op.Square(_elements(base, filling, lengths, steps - 1))
    for node in x.nodes(*ELEMENTWISE)[:1]:
        is_aligned = all(operand.rank in (0, x.rank) for operand in node.inputs)
        require(is_aligned and x.dtype.is_floating, "it is no arithmetic on each value")
        return node(*[_elements(operand, filling, lengths, steps - 1) for operand in node.inputs])
    raise Declined("the terms are not made of the filled values")


def _total(x: Value, filling: Filling) -> Op:
    """Of each row, where that is zero for an empty one."""
    for top, bottom in (node.inputs for node in x.nodes("DivNoNan")[:1]):
        if not (root := bottom.node("Sqrt")):
            return op.DivNoNan(_total(top, filling), _total(bottom, filling))
        # DivNoNan would demand the last bit of the root, which could then not be batched.
        squares = _total(root.inputs[0], filling)
        return op.SelectV2(op.Equal(squares, 0), 0, _total(top, filling) / op.Sqrt(squares))
    for node in x.nodes("SegmentSum")[:1]:
        require(filling.gives(node.inputs[1]), "the segments are not the rows")
        data = _elements(node.inputs[0], filling, lengths := set[Dim]())
        require(len(lengths) == 1, "ids and weights may differ in number, and must then fail")
        return filling.summed(data)
    for node in x.nodes(*COUNTED)[:1]:
        table, ids, rows = node.inputs
        require(filling.gives(rows) and not filling.is_ordered, "the rows are in order")
        total = filling.summed(op.GatherV2(table, filling.unfilled(ids, table), 0))
        if node.op == "SparseSegmentSum":
            return total
        counts = op.Maximum(filling.counts(x.dtype), 1)
        return total / (op.Sqrt(counts) if node.op == "SparseSegmentSqrtN" else counts)
    raise Declined("it is no sum over the rows")


@computed
def totalled(empty: Value, found: Value) -> Op:
    require(found.rank == 2 and found.dtype.is_full_precision, "the rows are no vectors of floats")
    return _total(found, Filling.of(empty, 2))


_WEIGHTS = op.Cast(_COLUMN.values, DstT="float32") * 0.5
_FILLED_WEIGHTS = op.Reshape(_filled(_COLUMN.at, _WEIGHTS, _COLUMN.shape, 1.0)[1], [-1, 1])


def _sum(data: Expr) -> Op:
    return op.SegmentSum(data, op.Cast(rows_in(_FILLED[0]), DstT="int32"))


_WEIGHTED = _sum(op.GatherV2(_TABLE, _FILLED[1], 0) * _FILLED_WEIGHTS)


@columns(
    ROUNDING,
    example=[
        _zeroed(_FILLED, op.DivNoNan(_WEIGHTED, _sum(_FILLED_WEIGHTS))),
        _zeroed(_FILLED, op.DivNoNan(_WEIGHTED, op.Sqrt(_sum(op.Square(_FILLED_WEIGHTS))))),
        *(_zeroed(_SORTED, _found(_SORTED, f)) for f in sorted(COUNTED)),
    ],
    declines=_zeroed(_FILLED, _WEIGHTED / _sum(_FILLED_WEIGHTS)),
)
def sum_without_filling(empty: Tensor, column: Const, zero: Uniform, found: Tensor) -> Rewrite:
    """For values with weights, and for those that a caller feeds in any order."""
    zeroed = op.SelectV2(op.Reshape(empty, column), zero, found)
    fits = zero.is_scalar, zero.is_all(0), column.ints == [-1, 1]
    return zeroed.to(totalled(empty, found)).when(*fits).simplifying()


@computed
def with_default_row(f: Node) -> Op:
    table, ids, _ = f.inputs
    filling = Filling.of(ids, 1)
    found, default = _counted(f, filling), ids.nodes(*FILLS_ROWS)[0].inputs[3]
    is_empty = op.Equal(filling.counts(DType("int32")), 0)
    return op.SelectV2(is_empty, op.GatherV2(table, default, 0), found)


@columns(
    ROUNDING,
    example=case(table=_TABLE, ids=_FILLED[1], rows=rows_in(_FILLED[0]), f="SparseSegmentSqrtN"),
    declines=case(table=_TABLE, ids=_SORTED[1], rows=rows_in(_SORTED[0]), f="SparseSegmentSum"),
)
def select_default_row(
    table: Tensor, ids: Tensor, rows: Tensor, out: Result, f: Like = like(COUNTED)
) -> Rewrite:
    """Where the vector of the id that was filled in is kept."""
    rewrite = f(table, ids, rows).to(with_default_row(f))
    return rewrite.pays_if(read_by(out, SELECTS) == 0).simplifying()


@computed
def takes_rows(take: Node) -> bool:
    return take.index == [WHOLE, 0]


_WIDE = _COLUMN._asdict() | {
    "table": _TABLE,
    "default": np.int64(0),
    "take": op.StridedSlice(begin_mask=1, end_mask=1, shrink_axis_mask=2),
    "f": "SparseSegmentMean",
}


@columns(
    EXACT,
    priority=Phase.SIMPLIFYING,
    example=case(**_WIDE, spans=[[0, 0], [0, 1], [1, 1]]),
    declines=case(**_WIDE, spans=[[0, 1], [0, 2], [1, 1]]),
)
def keep_rows_wide(
    table: Tensor,
    at: Tensor,
    values: Tensor,
    shape: Tensor,
    default: Tensor,
    spans: Many,
    take: Like = like("StridedSlice"),
    f: Like = like(COUNTED),
) -> Rewrite:
    """Every row is there, so a number too large for the cast would turn negative, and fail."""
    filled = op.SparseFillEmptyRows(at, values, shape, default)
    found, rows = filled[1], take(filled[0], *spans)
    narrowed = f(table, found, op.Cast(rows, DstT="int32"))
    return narrowed.to(f(table, found, rows)).when(takes_rows(take))
