"""The sites that stay float32 whatever the budget: those that make integers, and positions.

An error that is small beside its value still makes another id or index. And positions grow with
the request, so no calibration has seen the largest.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

import numpy as np

from eqsat.checking.model.flow import Flow, Value
from eqsat.graphs.order import reached
from eqsat.ops.attrs import dtype_named
from eqsat.ops.definitions import REF, input_dtypes
from eqsat.ops.rounding import carries
from eqsat.precision.forms.sites import Lookup, Site
from rewrites.ops import (
    COPIES,
    GATHERS,
    JOINS,
    MOVES,
    PADS,
    READS_NO_VALUES,
    SIZED_BY_FLOATS,
    SPLITS,
    SUMS,
    names,
)

_CONVERTING = SIZED_BY_FLOATS | names(
    "AsString Bitcast Bucketize Fingerprint HistogramFixedWidth LowerBound UpperBound Unique "
    "UniqueV2 UniqueWithCounts UniqueWithCountsV2"
)
"""They make integers or strings of floats, as a Cast may. Decisions such as ArgMax are measured."""
_PERIODIC = names("Sin Cos Tan")
_POSITIONS = names("Range Where Cumsum")
_GROWING = JOINS | SPLITS | names("Cast Mul Neg Abs Square")
"""Their result may grow with any operand."""
_ADDING = SUMS | names("BiasAdd Sub Maximum Minimum")
_GROWING_WITH_FIRST = COPIES | MOVES | PADS | GATHERS | names("Div RealDiv")


def exact_keys(flow: Flow, sites: Sequence[Site]) -> set[str]:
    """The keys of such sites. The flow is that of their graph."""
    converted = (v for at in flow.nodes if _converts(flow, at) for v in _floats(flow, at))
    counted = reached(converted, lambda v: () if _is_binary(flow, v) else _floats(flow, v))
    waves = (at for at, node in flow.nodes.items() if node.op in _PERIODIC)
    phases = reached(waves, lambda v: _floats(flow, v) if carries(flow.op(v)) else ())
    positions = _following(flow, _POSITIONS, _GROWING | _ADDING)
    # A slow wave is still small where a calibration ends, which matters unless it is only added.
    positions |= _following(flow, _PERIODIC, _GROWING)

    def is_exact(site: Site) -> bool:
        if (own := Value("", site.name)) in counted or own in phases:
            return True
        if isinstance(site, Lookup):
            return _holds_ids(site)
        return any(Value("", edge.node) in positions for edge in site.inputs)

    return {site.key for site in filter(is_exact, sites)}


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
    elif node and node.op not in READS_NO_VALUES:
        dtypes = [dtype_named(dtype % REF) for dtype in input_dtypes(node) or ()]
        for at, operand in enumerate(flow.operands(value)):
            dtype = dtypes[at] if dtypes else None
            if dtype is None or dtype.is_floating or dtype.is_complex or dtype == "variant":
                yield operand


def _following(flow: Flow, ops: Container[str], through: Container[str]) -> set[Value]:
    """The nodes of these ops, and those whose values may grow with theirs."""
    readers = defaultdict(list)
    for at, node in flow.nodes.items():
        count = None if node.op in through else int(node.op in _GROWING_WITH_FIRST)
        for operand in flow.operands(at)[:count]:
            readers[operand._replace(port=0)].append(at)
    return reached((at for at, node in flow.nodes.items() if node.op in ops), readers.__getitem__)


def _holds_ids(lookup: Lookup) -> bool:
    """Whether a column has whole numbers alone, and more than signs and flags."""
    rows = lookup.rows
    columns = rows[:, (rows[:64] % 1 == 0).all(0)]
    return bool(((columns % 1 == 0).all(0) & (np.abs(columns) > 1).any(0)).any())
