"""An Einsum with weights, which the float32 result has kept, written as a dense layer."""

from math import prod

from eqsat.graphs.names import Edge
from eqsat.precision.forms.moves import reshaped
from eqsat.precision.forms.view import FLOAT, INT, Draft
from rewrites.layout.einsum import HIDDEN


def from_einsum(draft: Draft, name: str) -> Edge | None:
    """Its product, if all rows share the weights. The nodes around that take its place."""
    view, inputs = draft.view, draft.view.inputs[name]
    if len(inputs) != 2:
        return None
    *terms, result = view.attr(name, "equation").replace("->", ",").split(",")
    at = int(not view.constant(inputs[0]))
    weights, theirs, x, own = view.constant(inputs[at]), terms[at], inputs[1 - at], terms[1 - at]
    if not (weights and weights.size) or view.constant(x):
        return None
    given = view.sizes(x)
    hidden = HIDDEN[: max(len(given) - len(own.replace("...", "")), 0)]
    own, result = own.replace("...", hidden), result.replace("...", hidden)
    rows, columns = [c for c in result if c in own], [c for c in result if c not in own]
    summed = [c for c in own if c not in result]
    if sorted(theirs) != sorted(summed + columns) or not len({*own}) == len(own) == len(given):
        return None
    if len({*result}) != len(result):
        return None
    sizes = dict(zip(theirs, weights.shape, strict=True))
    if not summed or any(given[own.index(c)] != sizes[c] for c in summed):
        return None

    def ordered(y: Edge, labels: str | list[str], wanted: str | list[str]) -> Edge:
        order = draft.constant([*map(labels.index, wanted)], INT)
        return y if [*labels] == [*wanted] else draft.op("Transpose", y, order, T=FLOAT)

    depth, x = prod(map(sizes.__getitem__, summed)), ordered(x, own, rows + summed)
    matrix = weights.array.transpose([*map(theirs.index, summed + columns)]).reshape(depth, -1)
    flat = draft.op("Reshape", x, draft.constant([-1, depth], INT), T=FLOAT)
    product = draft.op("MatMul", flat, matrix, *view.awaited([name]), T=FLOAT)
    ends = (draft.constant([at], INT) for at in (0, len(rows), 1))
    first = draft.op("StridedSlice", draft.op("Shape", x, T=FLOAT), *ends, T=INT, Index=INT)
    last = draft.constant([sizes[c] for c in columns], INT)
    shape = draft.op("ConcatV2", first, last, draft.constant(0, INT), T=INT, N=2)
    draft.replace(name, ordered(reshaped(draft, product, shape, FLOAT), rows + columns, result))
    return product
