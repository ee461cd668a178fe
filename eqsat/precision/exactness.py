"""The sites that stay float32 whatever the budget: those that make integers, and positions.

An error that is small beside its value still makes another id or index. And positions grow with
the request, so no calibration has seen the largest.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod

import numpy as np

from eqsat.graphs.order import reached
from eqsat.ops.attrs import dtype_named
from eqsat.ops.definitions import REF, input_dtypes
from eqsat.ops.rounding import carries
from eqsat.ops.store import value_of
from eqsat.precision.forms.sites import Lookup, Site
from eqsat.precision.state import writers
from eqsat.running.flow import Flow, Value
from rewrites import ops as traits
from rewrites.ops import names

LEAST_RANGE = 16
"""So many constants in a row do not rise by chance."""

_CONVERTING = traits.SIZED_BY_FLOATS | names(
    "AsString Bitcast Bucketize Fingerprint HistogramFixedWidth LowerBound UpperBound Unique "
    "UniqueV2 UniqueWithCounts UniqueWithCountsV2"
)
"""They make integers or strings of floats, as a Cast may. Decisions such as ArgMax are measured."""
_PERIODIC = names("Sin Cos Tan")
_POSITIONS = traits.SHAPE_QUERIES | names("Range Where Cumsum")
_BOUNDED = (
    _PERIODIC
    | traits.COMPARISONS
    | names("Softmax Sigmoid Tanh Erf Erfc Relu6 Softsign Sign Mod FloorMod")
)
_DIVISIONS, _INVERSES = names("Div RealDiv DivNoNan FloorDiv"), names("Reciprocal Inv Rsqrt")
_ADDING = names("Add AddV2 AddN Sub")
_TOTALS = names("Sum Cumsum")
_SCALING = traits.JOINS | names("Cast Mul Neg Abs Square")
_HANDING_ON = traits.COPIES | traits.MOVES | traits.PADS | traits.GATHERS | _DIVISIONS
"""The values of their first operand."""


def exact_sites(flow: Flow, sites: Sequence[Site]) -> dict[Site, str]:
    """Each with the reason. The flow is that of their graph, with its scans closed."""
    converted = (v for at in flow.nodes if _converts(flow, at) for v in _floats(flow, at))
    counted = reached(converted, lambda v: () if _is_binary(flow, v) else _floats(flow, v))
    waves = {at for at, node in flow.nodes.items() if node.op in _PERIODIC}
    phases = reached(waves, lambda v: _floats(flow, v) if carries(flow.op(v)) else ())
    # A slow wave is still small where a calibration ends, which matters unless it is only added.
    starts = [at for at in flow.values if flow.op(at) in _POSITIONS or _cuts_a_range(flow, at)]
    positions = growing(flow, starts + _totals(flow)) | flow.following(
        waves, partial(_scaled, flow)
    )

    homes = {at.node: at for at in flow.nodes}

    def reason(site: Site) -> str | None:
        if (own := homes.get(site.name, Value("", site.name))) in counted:
            return "it leads to an integer"
        if own in phases:
            return "it makes the phase of a wave"
        if isinstance(site, Lookup):
            return "it has a column of whole numbers" if _holds_ids(site) else None
        grows = not positions.isdisjoint(flow.operands(own)[: len(site.inputs)])
        return "its input grows with a position, a size or a count" if grows else None

    reasons = {site: why for site in sites if (why := reason(site))}
    by_key = {site.key: why for site, why in reasons.items()}
    return {site: reasons.get(site, by_key[site.key]) for site in sites if site.key in by_key}


def _converts(flow: Flow, at: Value) -> bool:
    node = flow.nodes[at]
    target = dtype_named(node.attr["DstT"].type) if node.op == "Cast" else None
    return target.is_integer if target else node.op in _CONVERTING


def _is_binary(flow: Flow, value: Value) -> bool:
    """A sign or a rounded probability is a decision, whatever dtype it is then given."""
    op = flow.op(value)
    source = flow.origin(flow.operands(value)[0]) if op in ("Round", "Rint") else None
    return op == "Sign" or bool(source and source.op in ("Sigmoid", "Softmax"))


def _floats(flow: Flow, value: Value) -> Iterator[Value]:
    """What a value is made of, as far as that may hold floats."""
    node = flow.node(value)
    if aliases := flow.aliases(value):
        yield from aliases
    elif node and node.op not in traits.READS_NO_VALUES:
        dtypes = [dtype_named(dtype % REF) for dtype in input_dtypes(node) or ()]
        for at, operand in enumerate(flow.operands(value)):
            dtype = dtypes[at] if dtypes else None
            if dtype is None or dtype.is_floating or dtype.is_complex or dtype == "variant":
                yield operand


def growing(flow: Flow, starts: Sequence[Value]) -> set[Value]:
    """The nodes whose values grow with those of these, up to where they are normalized."""

    def sources(at: Value) -> list[Value]:
        op = flow.op(at)
        if op in _DIVISIONS:
            return flow.operands(at)[:1]
        if op in _BOUNDED or op in _INVERSES:
            return []
        is_arithmetic = op in traits.ELEMENTWISE or op in traits.SELECTS
        return flow.operands(at) if is_arithmetic else [*_scaled(flow, at), *_floats(flow, at)]

    def divisors(at: Value) -> list[Value]:
        op, operands = flow.op(at), flow.operands(at)
        inverses = (x for x in operands if op == "Mul" and flow.op(x) in _INVERSES)
        return operands[1:] if op in _DIVISIONS else [flow.operands(x)[0] for x in inverses]

    def unless_normalized(at: Value) -> list[Value]:
        if every.isdisjoint(divisors(at)):
            return sources(at)
        # A sum over its count is a mean, which grows if the terms do.
        return [
            x for total in sources(at) if flow.op(total) in _TOTALS for x in _floats(flow, total)
        ]

    every = flow.following(starts, sources)
    return flow.following(starts, unless_normalized)


def _totals(flow: Flow) -> list[Value]:
    """The variables to which each call adds."""

    def terms(at: Value) -> list[Value]:
        return flow.aliases(at) or (flow.operands(at) if flow.op(at) in _ADDING else [])

    found = []
    for at, held in writers(flow).items():
        own = [Value("", name) for name in held]
        is_added = "AssignAdd" in flow.op(at) or "AssignSub" in flow.op(at)
        if is_added or not reached(flow.operands(at)[1:], terms).isdisjoint(own):
            found += own
    return found


def _cuts_a_range(flow: Flow, at: Value) -> bool:
    if not (flow.op(at) in traits.SLICES or flow.op(at) in traits.GATHERS):
        return False
    node, shape = flow.origin(source := flow.operands(at)[0]), flow.declared_shape(source) or [0]
    if node is None or node.op != "Const" or not LEAST_RANGE <= prod(shape) == max(shape):
        return False
    values = value_of(node).ravel()
    steps = np.diff(values.astype(float)) if values.dtype.kind in "iuf" else np.zeros(1)
    return bool((steps > 0).all() or (steps < 0).all())


def _scaled(flow: Flow, at: Value) -> list[Value]:
    """The operands whose values a node hands on, or multiplies."""
    if (op := flow.op(at)) == "Split":
        return flow.operands(at)[1:]
    return flow.operands(at)[: None if op in _SCALING else int(op in _HANDING_ON)]


def _holds_ids(lookup: Lookup) -> bool:
    """Whether a column has whole numbers alone, and more than signs and flags."""
    rows = lookup.rows
    columns = rows[:, (rows[:64] % 1 == 0).all(0)]
    return bool(((columns % 1 == 0).all(0) & (np.abs(columns) > 1).any(0)).any())
