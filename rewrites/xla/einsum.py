"""XLA's Einsum."""

import re

from rewrites.language import *
from rewrites.xla import without_xla


@computed
def public(a: Value, b: Value, equation: str) -> Expr:
    if not (found := re.fullmatch(r"([a-zA-Z]*),([a-zA-Z]*)->([a-zA-Z]*)", equation)):
        raise Declined("the equation does not label every axis")
    left, right, _ = terms = found.groups()
    require(a.dtype.is_full_precision, "the kernels add up differently")
    require((len(left), len(right)) == (a.rank, b.rank), "the labels do not fit the ranks")
    require(all(len(set(term)) == len(term) for term in terms), "a label stands twice")
    pairs = [(a.shape[left.index(x)], b.shape[right.index(x)]) for x in left if x in right]
    require(all(m == n for m, n in pairs), "XLA may broadcast an axis, which Einsum does not")
    return op.Einsum(a, b, equation=equation)


@without_xla(
    ROUNDING,
    example=case(a=f32[None, 3], b=f32[3, 4], equation="ab,bc->ca"),
    declines=case(a=f32[2, 1], b=f32[3, 4], equation="ab,bc->ca"),
)
def public_einsum(a: Tensor, b: Tensor, equation: Attr) -> Rewrite:
    return op.XlaEinsum(a, b, equation=equation).to(public(a, b, equation)).one_way()
