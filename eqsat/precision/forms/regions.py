"""Regions in bfloat16, with casts at their edges.

A region holds layers and what lies between them. Means, norms and softmax end it, and so does a
sum with a term from outside, such as a mask or the residual stream of a transformer.

Matrix products and plain convolutions add up in float32. Other kernels round after each term.
"""

from collections.abc import Sequence
from math import prod

from eqsat.graphs.names import Edge
from eqsat.ops.definitions import output_dtypes
from eqsat.precision.forms.sites import DEPTHWISE, LayerSite, Site
from eqsat.precision.forms.view import FLOAT, Draft, FloatGraph
from rewrites.language import DType
from rewrites.ops import names

HALF = DType("bfloat16")
MOST_TERMS = 25
"""Of a sum that is rounded after each. Its error is then about 1%, and 50% for a thousand."""

_BETWEEN = names(
    "Identity Reshape ExpandDims Squeeze Transpose Split SplitV ConcatV2 StridedSlice Slice Pad "
    "MaxPool AvgPool BiasAdd Add AddV2 AddN Sub Mul Relu Relu6 LeakyRelu Elu Tanh Sigmoid Erf Erfc"
)


def is_long_sum(view: FloatGraph, name: str) -> bool:
    """Whether a node would add up too many terms in bfloat16, on some input."""
    op, inputs = view.nodes[name].op, view.inputs[name]
    if op == "AvgPool":
        return prod(view.attr(name, "ksize")) > MOST_TERMS
    if op == DEPTHWISE:
        return prod(size or 1 for size in view.sizes(inputs[1])[:2]) > MOST_TERMS
    return op == "AddN" and len(inputs) > MOST_TERMS


def copied(draft: Draft, site: Site, inputs: Sequence[Edge], dtype: DType) -> Edge:
    """The body of a layer or a product by itself, computed in this dtype."""
    cast = [x if dtype == FLOAT else draft.cast(x, FLOAT, dtype) for x in inputs]
    values = dict(zip(site.inputs, cast, strict=True))
    for name in site.body:
        operands = [values.get(e) or _constant(draft, e, dtype) for e in draft.view.inputs[name]]
        y = values[Edge(name, 0)] = draft.copy(name, operands, dtype)
    return y if dtype == FLOAT else draft.cast(y, dtype, FLOAT)


def write_regions(draft: Draft, sites: Sequence[Site]) -> None:
    view, region, halves = draft.view, _region(draft.view, sites), dict[Edge, Edge]()

    def operand(edge: Edge) -> Edge:
        if edge in halves or not view.is_float(edge):
            return halves.get(edge, edge)
        if view.constant(edge):
            return _constant(draft, edge, HALF)
        return draft.once((edge, HALF), lambda: draft.cast(edge, FLOAT, HALF))

    for name in filter(region.__contains__, view.nodes):
        draft.beside(name)
        copy = draft.copy(name, map(operand, view.inputs[name]), HALF)
        ports = range(len(output_dtypes(view.nodes[name]) or ()))
        halves |= {Edge(name, port): Edge(copy.node, port) for port in ports}
        draft.replace(name, *(draft.cast(Edge(copy.node, port), HALF, FLOAT) for port in ports))


def _constant(draft: Draft, edge: Edge, dtype: DType) -> Edge:
    constant = draft.view.constant(edge)
    assert constant
    return draft.once((edge, dtype), lambda: draft.constant(constant.array, dtype))


def _region(view: FloatGraph, sites: Sequence[Site]) -> set[str]:
    seeds = {name for site in sites for name in site.body}
    # The runtime fuses these into the layer.
    tails = {name for site in sites if isinstance(site, LayerSite) for name in site.tail}
    reached = set(seeds)
    for name, node in view.nodes.items():
        if node.op in _BETWEEN and name not in view.opaque and view.is_float(Edge(name, 0)):
            sources = {
                e.node for e in view.inputs[name] if view.is_float(e) and not view.constant(e)
            }
            if sources and sources <= reached and not is_long_sum(view, name):
                reached.add(name)
    region = seeds | (tails & reached)
    for name in reversed(view.nodes):
        if name in region:
            region |= {edge.node for edge in view.inputs[name]} & reached
    return region
