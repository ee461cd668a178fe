"""A layer over shared and own columns is a product for each kind, and the shared one is small."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add

import numpy as np

from rewrites.batching.stacking import moved
from rewrites.concats import concatenated
from rewrites.language import *
from rewrites.layers.weighted import HEADROOM
from rewrites.ops import RESHAPES
from rewrites.repeats.kinds import bare, forms_of, once, repeats_of
from rewrites.repeats.parts import Group, Mixture, Part, groups_of, is_never_infinite, mixture_of
from rewrites.repeats.samples import CANDIDATES, per_candidate, picked

MAX_RATIO = 16
"""The weights of a difference may be so much larger than those of its operands."""


@dataclass
class Scaled:
    """`(x * scale) @ weights`, where the scale is one row for all the rows of `x`."""

    x: Value
    scale: Value
    weights: Expr


@dataclass
class Terms:
    """What adds up to the layer. No operand is tiled, so the terms broadcast."""

    mixture: Mixture
    plain: dict[Value, list[tuple[int, range]]] = field(default_factory=lambda: defaultdict(list))
    """For each operand, the rows of the weights that it meets, with their signs."""
    scaled: list[Scaled] = field(default_factory=list)

    @property
    def groups(self) -> list[Group]:
        return groups_of(self.plain, self.mixture.axis)


def _bare(x: Value) -> Value:
    return bare(x, x.rank - 1)


def _is_outweighed(w: np.ndarray, own: range, a: range, b: range) -> bool:
    """Whether the terms of the operands already round as coarsely as those of their difference."""
    sizes, others = np.abs(w[own]), np.abs(w[a]) + np.abs(w[b])
    with np.errstate(over="ignore"):
        return all((sizes.sum(axis) <= MAX_RATIO * others.sum(axis)).all() for axis in (0, 1))


def _summands(part: Part, columns: dict[Value, range], w: Value) -> list[tuple[int, Value]]:
    for node in forms_of(part.value, "AddV2", "Sub"):
        a, b = map(_bare, node.inputs)
        fits = {a, b} <= columns.keys() and len(columns[a]) == len(columns[b]) == len(part.columns)
        if fits and w.measure(_is_outweighed, part.columns, columns[a], columns[b]):
            return [(1, a), (-1 if node.op == "Sub" else 1, b)]
    return [(1, _bare(part.value))]


def _is_row(x: Value) -> bool:
    return all(size == 1 for size in x.shape[:-1])


def _is_outer(x: Value, scale: Value) -> bool:
    """Whether each row of one meets each row of the other, as candidates meet a history."""
    return x.rank == 3 and x.shape[1] == scale.shape[0] == 1 and not _is_row(scale)


def _factors(part: Value) -> tuple[Value, Value] | None:
    for node in forms_of(part, "Mul"):
        if any(x.is_const or x.rank != part.rank for x in node.inputs):
            continue
        a, b = map(_bare, node.inputs)
        if a.shape[-1] == b.shape[-1]:
            pairs = [(x, scale) for x, scale in ((a, b), (b, a)) if not _is_row(x)]
            outer = (pair for pair in pairs if _is_outer(*pair))
            by_rows = ((x, s) for x, s in pairs if _is_row(s) or s.shape[-2] == 1 != x.shape[-2])
            return next(outer, None) or next(by_rows, None)
    return None


def _terms_of(x: Value, w: Value) -> Terms:
    terms = Terms(mixture := mixture_of(x, x.rank - 1))
    may_regroup = not mixture.steps and w.magnitude < HEADROOM
    columns = {_bare(part.value): part.columns for part in mixture.parts if may_regroup}
    covered = {axis for axis, size in enumerate(x.shape) if size == 1}
    for part in mixture.parts:
        if may_regroup and not repeats_of(part.value) and (factors := _factors(part.value)):
            terms.scaled.append(Scaled(*factors, op.GatherV2(w, list(part.columns), 0)))
            sizes = enumerate(zip(part.value.shape, *(f.shape for f in factors), strict=True))
            covered |= {axis for axis, (size, *own) in sizes if size in own}
        else:
            for sign, operand in _summands(part, columns, w):
                terms.plain[operand].append((sign, part.columns))
                covered |= {axis for axis, size in enumerate(operand.shape) if size != 1}
    require(covered >= set(range(x.rank - 1)), "all of it repeats, and the layer moves as a whole")
    return terms


def _weights(w: Value, uses: Sequence[tuple[int, range]]) -> Iterator[Expr]:
    for sign, rows in uses:
        taken = op.GatherV2(w, list(rows), 0)
        yield taken if sign > 0 else -taken


def _times(x: Expr, rank: int, weights: Expr, bias: Expr | None) -> Op:
    product = x @ weights if rank == 2 else op.BatchMatMulV2(x, weights)
    return product if bias is None else op.BiasAdd(product, bias)


def _product(group: Group, terms: Terms, w: Value, bias: Expr | None) -> Expr:
    cores: list[Expr] = []
    rows: list[int] = []
    summed: list[tuple[Expr, Expr]] = []
    for x in group.operands:
        core, uses = group.core_of(x), terms.plain[x]
        if terms.mixture.steps or (len(uses) == 1 and uses[0][0] > 0):
            cores += [core] * len(uses)
            rows += (row for _, own in uses for row in own)
        elif is_never_infinite(x):
            summed.append((core, reduce(add, _weights(w, uses))))
        else:  # Inf times weights of both signs is NaN, but not so times their sum.
            summed += [(core, weights) for weights in _weights(w, uses)]
    blocks = [op.GatherV2(w, rows, 0)] * bool(rows) + [weights for _, weights in summed]
    first = group.operands[0]
    joined = terms.mixture.joined([*cores, *(core for core, _ in summed)], rows)
    found = _times(joined, first.rank, concatenated(blocks, 0), bias)
    return group.widened(found, (*first.shape[:-1], w.shape[1]))


def _scaled_product(term: Scaled, extra: Expr | None, width: int, bias: Expr | None) -> Expr:
    """`extra` are more weights for its operand. An outer product's bias is for a whole row."""
    x, scale, depth = term.x, term.scale, term.x.shape[-1]
    if not _is_outer(x, scale):
        swapped = moved(scale, scale.rank, scale.rank - 1, scale.rank - 2)
        column = op.Reshape(scale, [depth, 1]) if _is_row(scale) else swapped
        weights = column * term.weights
        return _times(x, x.rank, weights if extra is None else weights + extra, bias)
    columns, rows = op.Transpose(scale, [2, 1, 0]), [term.weights]
    if extra is not None:
        columns = op.PadV2(columns, [[0, 0], [0, 0], [0, 1]], np.ones((), scale.dtype.numpy))
        rows.append(extra)
    weights = op.BatchMatMulV2(columns, op.Pack(*rows, axis=1))  # It beats a Mul that broadcasts.
    wide = _times(op.Reshape(x, [-1, depth]), 2, op.Reshape(weights, [depth, -1]), bias)
    return op.Reshape(wide, op.Pack(op.Shape(x)[0, ...], op.Shape(scale)[1, ...], width))


def _summed(terms: Terms, w: Value, bias: Expr | None) -> Expr:
    """Each term that is the same for all rows of the next is that one's bias."""
    extras = {}
    for at, term in enumerate(terms.scaled):
        if term.x in terms.plain and is_never_infinite(term.x) and is_never_infinite(term.scale):
            extras[at] = reduce(add, _weights(w, terms.plain.pop(term.x)))
    groups, found = terms.groups, []
    if groups and _is_row(groups[0].operands[0]):
        bias = op.Reshape(_product(groups.pop(0), terms, w, bias), [-1])
    for at, term in enumerate(terms.scaled):
        own: Expr | None = None
        if _is_outer(term.x, term.scale):
            alike = (g for g in groups if g.operands[0].shape[:2] == term.scale.shape[:2])
            if group := next(alike, None):
                groups.remove(group)
                own, bias = op.Reshape(_product(group, terms, w, bias), [-1]), None
        elif not groups:
            own, bias = bias, None
        found.append(_scaled_product(term, extras.get(at), int(w.shape[1]), own))
    biases = [bias, *[None] * len(groups)]
    if isinstance(bias, Value) and len(groups) == 2:
        biases = [bias * 0.5] * 2  # With oneDNN, a product is faster if it has a bias.
    products = [_product(group, terms, w, b) for group, b in zip(groups, biases, strict=False)]
    total = reduce(add, [*products, *found])
    return total if groups or bias is None else op.BiasAdd(total, bias)


@computed
def split(rows: Value, w: Value, bias: Value | None) -> Expr:
    require(w.dtype.is_full_precision and w.size > 0, "partial sums would be rounded coarsely")
    require(bias is None or bias.shape == w.shape[1:], "the bias is no row")
    stacks = (node.inputs[0] for node in forms_of(rows, *RESHAPES))
    x = next((s for s in stacks if s.has_rank and s.rank > 2 and s.shape[-1] == w.shape[0]), rows)
    require(x.shape[-1] == rows.shape[-1] == w.shape[0], "the sizes are not known to fit")
    terms = _terms_of(x, w)
    require(terms.scaled or len(terms.groups) > 1, "no columns are shared")
    require(terms.scaled or not all(map(_is_row, terms.plain)), "there is only one row")
    found = _summed(terms, w, bias)
    return found if x == rows else op.Reshape(found, [-1, w.shape[1]])


def _interest(query: Expr, keys: Expr) -> Op:
    """As a deep interest network compares a candidate with each item of the history."""
    return op.Reshape(op.Concat(query, keys, query - keys, query * keys, axis=-1), [-1, 16])


_USER, _QUERY = per_candidate(f32[1, 4]), op.ExpandDims(CANDIDATES, 1)
_QUERIES, _KEYS = op.Tile(_QUERY, [1, 3, 1]), per_candidate(f32[1, 3, 4])
_FINITE = op.Tile(op.Tanh(f32[2, 1, 4]), [1, 3, 1])
_SCATTERED = op.Concat(_USER, CANDIDATES, per_candidate(f32[1, 2]), axis=1)
_EXAMPLES = [
    {"x": _SCATTERED, "w": f32[10, 3]},
    {"x": op.Relu(_SCATTERED * f32[10].const), "w": f32[10, 3]},
    {"x": op.Concat(picked(f32[2, 3]), f32[5, 2], axis=1), "w": f32[5, 3]},
    {"x": _USER * CANDIDATES, "w": f32[4, 3]},
    {"x": _interest(_QUERIES, _KEYS), "w": f32[16, 3]},
    {"x": _interest(_FINITE, op.Tile(op.Tanh(f32[1, 3, 4]), [2, 1, 1])), "w": f32[16, 3]},
    {"x": _interest(_FINITE, op.Tanh(f32[2, 3, 4])), "w": f32[16, 3]},
]
_UNSHARED = {"x": op.Concat(CANDIDATES, CANDIDATES, axis=1), "w": f32[8, 3]}


@once(
    ROUNDING,
    priority=Phase.REGROUPING,
    example=[case(**example) for example in _EXAMPLES],
    declines=case(**_UNSHARED),
)
def split_layer(x: Tensor, w: Const) -> Rewrite:
    """A shared factor goes into the weights. A difference is taken apart only where its operands
    are columns too, with weights of like size: their terms round as much as its own then do."""
    return (x @ w).to(split(x, w, None))


@once(
    ROUNDING,
    priority=Phase.REGROUPING,
    example=[case(**example, bias=f32[3], plus="BiasAdd") for example in _EXAMPLES],
    declines=case(**_UNSHARED, bias=f32[3], plus="AddV2"),
)
def split_biased_layer(
    x: Tensor, w: Const, bias: Const, plus: Like = like("BiasAdd", "AddV2")
) -> Rewrite:
    """The shared product joins the bias, which the runtime fuses into the other."""
    return plus(x @ w, bias).to(split(x, w, bias))
