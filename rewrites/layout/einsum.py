"""Einsum as a matrix product between transposes and reshapes, which other rules can then move."""

from collections.abc import Sequence

from rewrites.arithmetic.transposes import permutation
from rewrites.language import *
from rewrites.language.dims import product
from rewrites.layout.products import reshaped
from rewrites.layout.transposes import inverse

lowering = RuleSet("lower_einsum", level=2, priority=Phase.SIMPLIFYING)

HIDDEN = "0123456789"
"""Labels for the axes behind an ellipsis."""


def _labels(equation: str, *values: Value) -> list[str]:
    """One label for each axis of the two operands and of the result."""
    terms = equation.replace("->", ",").split(",")
    require(len(terms) == len(values), "the equation does not fit")
    spelled = []
    for term, value in zip(terms, values, strict=True):
        hidden = value.rank - len(term.replace("...", ""))
        labels = term.replace("...", HIDDEN[len(HIDDEN) - hidden :])
        require(len(set(labels)) == len(labels) == value.rank, "it takes a diagonal")
        spelled.append(labels)
    return spelled


def _ordered(x: Expr, labels: Sequence[str], wanted: Sequence[str]) -> Expr:
    return x if list(labels) == list(wanted) else op.Transpose(x, list(map(labels.index, wanted)))


@computed
def as_product(equation: str, a: Value, b: Value, out: Value) -> Expr:
    left, right, result = _labels(equation, a, b, out)
    require(all(x in result for x in set(left) ^ set(right)), "an operand is summed by itself")
    last = result[-1:]
    if a.is_const or (last in left and last not in right and not b.is_const):
        a, b, left, right = b, a, right, left
    sizes = dict(zip(right, b.shape, strict=True)) | dict(zip(left, a.shape, strict=True))
    batch = [x for x in result if x in left and x in right]
    rows, columns = [x for x in result if x not in right], [x for x in result if x not in left]
    summed = [x for x in left if x not in result]
    require(summed and 0 not in sizes.values(), "nothing is summed")
    agreed = {x for x, size in zip(right, b.shape, strict=True) if size == sizes[x]}
    require(agreed.issuperset(x for x in batch if x in HIDDEN), "the batch may be broadcast")
    require(agreed.issuperset(summed), "a summed size may be 0, which Einsum lets fit any other")

    def matrices(x: Value, labels: str, first: list[str], second: list[str]) -> Expr:
        ordered = _ordered(x, labels, batch + first + second)
        if len(first) == len(second) == 1:
            return ordered
        own = dict(zip(labels, x.shape, strict=True))
        groups = [*([label] for label in batch), first, second]
        return reshaped(ordered, [product(own[label] for label in g) for g in groups], x)

    operands = matrices(a, left, rows, summed), matrices(b, right, summed, columns)
    found = op.BatchMatMulV2(*operands) if batch else op.MatMul(*operands)
    order = batch + rows + columns
    if not len(rows) == len(columns) == 1:
        found = reshaped(found, [out.shape[result.index(label)] for label in order], out)
    return _ordered(found, order, result)


@lowering(
    ROUNDING,
    same_terms=True,
    example=[
        case(a=f32[None, 2, 3], b=f32[3, 2, 4].const, equation="abc,cde->abde"),
        case(a=f32[None, 5, 2, 3], b=f32[None, 4, 2, 3], equation="aecd,abcd->acbe"),
        case(a=f32[None, None, 2, 3], b=f32[2, 3, 4], equation="abcd,cde->abe"),
        case(a=f32[2, 4, 3], b=f32[5, 3], equation="...i,oi->...o"),
        case(a=f32[2, 3], b=f32[2, 3], equation="bi,bi->b"),
    ],
    declines=[
        case(a=f32[3, 3], b=f32[3, 2], equation="ii,ij->j"),
        case(a=f32[2, None], b=f32[3, 2], equation="ij,jk->ik"),
        case(a=f32[1, 2, 3], b=f32[4, 3, 2], equation="...ij,...jk->...ik"),
    ],
)
def lower_einsum(a: Tensor, b: Tensor, equation: Attr, out: Result) -> Rewrite:
    rewrite = op.Einsum(a, b, equation=equation).to(as_product(equation, a, b, out))
    return rewrite.when(out.dtype.is_floating)


@computed
def relabelled(equation: str, a: Value, b: Value, out: Value) -> Op:
    terms, operands = _labels(equation, a, b, out), [a, b]
    require("." not in equation, "the equation has an ellipsis")
    for at, x in enumerate((a, b)):
        if (turn := x.node("Transpose")) and x.is_in_loop:
            perm = permutation(turn.inputs[1])
            terms[at] = "".join(terms[at][axis] for axis in inverse(perm))
            operands[at] = turn.inputs[0]
    require(operands != [a, b], "no operand is transposed")
    return op.Einsum(*operands, equation="{},{}->{}".format(*terms))


_CACHE = op.ScanState(f32[2, 3, 4], op.ScanStep(3, loop="loop"), slot=0)


@lowering(
    ROUNDING,
    same_terms=True,
    example=case(a=op.Transpose(_CACHE, [1, 2, 0]), b=f32[2, 4], equation="kdb,bd->bk"),
    declines=case(a=_CACHE, b=f32[2, 4], equation="bkd,bd->bk"),
)
def transpose_into_einsum(a: Tensor, b: Tensor, equation: Attr, out: Result) -> Rewrite:
    """For a loop's cache, which has been given the layout that the kernel reads in place."""
    return op.Einsum(a, b, equation=equation).to(relabelled(equation, a, b, out))
