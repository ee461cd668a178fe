"""What each input may hold, read from what the graph does with it."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from eqsat.checking.inputs.bags import Bag, Role, find_bags, is_composite, known_sizes
from eqsat.checking.inputs.encodings import ENCODINGS, Encoding, Feature, features_read
from eqsat.checking.inputs.shape_hints import completed, shape_hints
from eqsat.graphs.names import Edge
from eqsat.graphs.order import reached
from eqsat.requests.request import Request
from eqsat.requests.values import Shape
from eqsat.running.composites import Composite
from eqsat.running.flow import Flow, Value
from eqsat.tfapi import registered_op, tf
from rewrites.ops import (
    GATHERS,
    HASHES,
    JOINS,
    LOOKUPS,
    READS_NO_VALUES,
    RESHAPES,
    SELECTS,
    SLICES,
    SPARSE_SEGMENTS,
    names,
)

Range = tuple[float, float]

UNBOUNDED: Range = (-math.inf, math.inf)

_MOVING = RESHAPES | SLICES | GATHERS | names("Cast Transpose Unpack SplitV Tile Unique Max Min")
_MOVING |= names("TensorListFromTensor TensorListGetItem")
_JOINING = JOINS | SELECTS | {"Split", "Merge"}
_LOOKUPS = LOOKUPS - {"GatherNd"} | {op for op in SPARSE_SEGMENTS if "WithNum" not in op}
_SIZE_ARGUMENTS = frozenset(
    {"shape", "dims", "multiples", "size", "depth", "paddings", "limit", "delta", "start", "num"}
    | {"num_segments", "segment_ids", "num_samples", "num_elements", "output_shape", "dense_shape"}
    | {"input_sizes", "crop_size", "block_shape", "fft_length", "num_rows", "num_cols", "new_shape"}
)
_VALUE_BLIND = READS_NO_VALUES | {"Where"}
_WRAPPING = names("FloorMod Mod TruncateMod FloorDiv Bincount DenseBincount")
_CROSSES = names("SparseCross SparseCrossV2 SparseCrossHashed RaggedCross")
_ENTRIES = ("values", "dense", "dense_inputs", "result", "default_value")
"""How the ops on sparse and ragged tensors name what holds entries, and not their places."""


@dataclass(frozen=True, eq=False)
class Domain:
    """The values worth feeding to one input, or to one feature of an Example."""

    dtype: tf.DType
    shape: Shape
    bounds: Range = UNBOUNDED
    """Both ends are allowed."""
    guarded: bool = False
    """The graph checks the bounds, so a value outside them is a test of that check."""
    sizing: bool = False
    """The values decide the size of a tensor or the trips of a loop, so they must stay small."""
    examples: Mapping[Request, np.ndarray] = field(default_factory=dict)
    """Its value in each request, the typical one first."""
    landmarks: tuple[float | bytes, ...] = ()
    """Constants of the graph, at which it is likely to change its behaviour."""
    encoding: Encoding | None = None
    tables: tuple[np.ndarray, ...] = ()
    """The keys of each lookup table that the input reaches, the most telling first."""
    boundaries: tuple[float, ...] = ()
    """Of the buckets that it is sorted into, and the constants that it is compared with."""
    is_text: bool = False
    """A string is split, so it may hold many words."""
    is_id: bool = False
    """It is hashed, wrapped round or looked up, and no greatest value is known."""
    reserved: tuple[int | bytes, ...] = ()
    """Keys that a table refuses to look up."""
    sources: frozenset[Value] = frozenset()
    """Where its values enter the graph."""
    bag: Bag | None = None
    role: Role = Role.VALUES
    features: Mapping[Feature, "Domain"] = field(default_factory=dict)
    """Those of the Examples that it holds."""

    @property
    def example(self) -> np.ndarray | None:
        """What made-up values follow. Not a warm-up request, which is often all zeros."""
        return next((x for request, x in self.examples.items() if request.is_asked_for), None)


def leaves(domains: Iterable[Domain]) -> Iterator[Domain]:
    """The domains, with the features in the place of an Example."""
    for domain in domains:
        yield from leaves(domain.features.values()) if domain.features else [domain]


def infer_domains(
    flow: Flow,
    feeds: Mapping[str, Edge],
    types: Mapping[str, tuple[tf.DType, Shape]],
    composites: Sequence[Composite],
) -> dict[str, Domain]:
    """A domain for each of the feeds, whose dtypes and declared shapes are given."""
    bounds, sizing, hints, ids = _bounds(flow), _sizing(flow), shape_hints(flow), _ids(flow)
    numbers, words = _landmarks(flow)
    encodings = {
        source: ENCODINGS[node.op]
        for site, node in flow.nodes.items()
        if node.op in ENCODINGS
        for source in moved_from(flow, flow.operands(site)[:1])
    }
    parsed = [(moved_from(flow, [given]), features) for given, features in features_read(flow)]
    varying = [f for _, of in parsed for f in of if not (f.is_fixed or f.is_list)]
    shapes = {Value("", *edge): types[key][1] for key, edge in feeds.items()}
    parts = find_bags(flow, shapes, {f.values: f.partition for f in varying}, hints, composites)

    def domain_of(sources: Sequence[Value], dtype: tf.DType, shape: Shape) -> Domain:
        lows, highs = zip(*(bounds.get(value, UNBOUNDED) for value in sources), strict=True)
        low, high = max(lows), min(highs)
        if dtype.is_integer:
            low, high = float(np.ceil(low)), float(np.floor(high))
        usable = (low, high) != UNBOUNDED and low <= high
        bag, role = parts.get(sources[0], (None, Role.VALUES))
        read = [f for given, of in parsed if not given.isdisjoint(sources) for f in of]
        return Domain(
            dtype,
            completed(shape, hints.get(sources[0])),
            bounds=(low, high) if usable else UNBOUNDED,
            guarded=usable and role is Role.VALUES,
            sizing=not sizing.isdisjoint(sources),
            landmarks=words if dtype == tf.string else numbers,
            encoding=next(filter(None, map(encodings.get, sources)), None),
            is_id=high == math.inf and not ids.isdisjoint(sources),
            sources=frozenset(sources),
            bag=bag,
            role=role,
            features=dict(features_of(read)),
        )

    def features_of(read: Sequence[Feature]) -> Iterator[tuple[Feature, Domain]]:
        """A key that several parsers read must suit the strictest."""
        alike: dict[tuple[bytes, bool], list[Feature]] = {}
        for feature in sorted(read, key=lambda f: (not f.is_fixed, not f.is_required, f.key)):
            alike.setdefault((feature.key, feature.is_list), []).append(feature)
        steps = Bag()
        for feature, *others in alike.values():
            domain = domain_of([f.values for f in (feature, *others)], feature.dtype, (None,))
            yield feature, replace(domain, bag=_bag_of(feature, domain.bag, steps))

    return {key: domain_of([Value("", *edge)], *types[key]) for key, edge in feeds.items()}


def _bag_of(feature: Feature, found: Bag | None, steps: Bag) -> Bag | None:
    """All lists of a SequenceExample have the same steps. A default makes a bag of one or none."""
    if feature.is_list:
        return steps if feature.is_fixed else Bag(within=steps)
    if feature.is_fixed:
        return None if feature.is_required else Bag((None, 1))
    return found or Bag()


def _bounds(flow: Flow) -> dict[Value, Range]:
    """Carry the ranges that lookups and assertions demand back towards the inputs."""
    found: dict[Value, Range] = {}
    pending = [*_index_ranges(flow), *_asserted_ranges(flow)]
    while pending:
        value, (low, high) = pending.pop()
        old = found.get(value, UNBOUNDED)
        new = max(low, old[0]), min(high, old[1])
        if new == old or old[0] > old[1]:
            continue
        found[value] = new
        pending += [(source, new) for source in _movers(flow, value)]
        if flow.op(value) in ("Add", "AddV2"):
            pair = flow.operands(value)
            for source, other in (pair, pair[::-1]):
                if (shift := flow.constant(other)) is not None and shift.dtype.kind == "i":
                    pending.append((source, (new[0] - shift.min(), new[1] - shift.max())))
    return found


def _index_ranges(flow: Flow) -> Iterator[tuple[Value, Range]]:
    for site, node in flow.nodes.items():
        if node.op in _LOOKUPS:
            table, indices, *rest = flow.operands(site)
            axis = flow.constant(rest[0]) if node.op == "GatherV2" else np.array(0)
            shape = flow.declared_shape(table)
            if shape and axis is not None and -len(shape) <= axis.item() < len(shape):
                rows = shape[axis.item()]
                yield indices, (0, rows - 1 if rows > 0 else 1)
            else:
                yield indices, (0, math.inf)
        elif node.op == "SparseReorder":  # As a SparseFeature joins ids to the rows.
            indices, _, dense_shape = flow.operands(site)
            if flow.op(indices) == "ConcatV2" and (width := known_sizes(flow, dense_shape)[-1]):
                yield flow.operands(indices)[-2], (0, width - 1)
        elif node.op == "OneHot":
            indices, depth, *_ = flow.operands(site)
            if (size := flow.constant(depth)) is not None:
                yield indices, (0, int(size.max()) - 1)


def _ids(flow: Flow) -> set[Value]:
    def read_by(ops: Container[str], at: int) -> list[Value]:
        return [flow.operands(site)[at] for site, node in flow.nodes.items() if node.op in ops]

    crosses = [site for site, node in flow.nodes.items() if node.op in _CROSSES]
    indices = [*read_by(_WRAPPING, 0), *read_by(_LOOKUPS, 1)]
    return moved_from(flow, indices) | flow.behind([*read_by(HASHES, 0), *crosses])


def _asserted_ranges(flow: Flow) -> Iterator[tuple[Value, Range]]:
    pending = [flow.operands(site)[0] for site, node in flow.nodes.items() if node.op == "Assert"]
    seen = set(pending)
    for value in pending:
        op, operands = flow.op(value), flow.operands(value)
        conjuncts = operands if op in ("All", "LogicalAnd", "Squeeze") else flow.aliases(value)
        pending += [conjunct for conjunct in conjuncts if conjunct not in seen]
        seen.update(conjuncts)
        if op in ("Less", "LessEqual", "Greater", "GreaterEqual"):
            small, large = operands if op.startswith("Less") else operands[::-1]
            margin = 0 if op.endswith("Equal") else 1e-3
            if (limit := flow.constant(large)) is not None:
                yield small, (-math.inf, float(limit.min()) - margin)
            if (limit := flow.constant(small)) is not None:
                yield large, (float(limit.max()) + margin, math.inf)


def _sizing(flow: Flow) -> set[Value]:
    pending = list(flow.loop_conditions)
    for site, node in flow.nodes.items():
        if definition := registered_op(node.op):
            for argument, operand in zip(definition.input_arg, flow.operands(site), strict=False):
                if argument.name in _SIZE_ARGUMENTS or node.op == "LoopCond":
                    pending.append(operand)
    found = set()
    while pending:
        value = pending.pop()
        if value not in found and flow.op(value) not in _VALUE_BLIND:
            found.add(value)
            operands = flow.aliases(value) or flow.operands(value)
            is_places = is_composite(flow.op(value)) and not _holds_entries(flow, value)
            pending += {*operands} - {*_entries(flow, value)} if is_places else operands
    return found


def _holds_entries(flow: Flow, value: Value) -> bool:
    return flow.result_name(value).endswith(_ENTRIES)


def _entries(flow: Flow, site: Value) -> list[Value]:
    return [v for name, of in flow.arguments(site).items() if name.endswith(_ENTRIES) for v in of]


def _landmarks(flow: Flow) -> tuple[tuple[float, ...], tuple[bytes, ...]]:
    numbers: set[float] = set()
    words: set[bytes] = set()
    for node in flow.nodes.values():
        if node.op == "Const":
            tensor = node.attr["value"].tensor
            words.update(tensor.string_val[:20])
            numbers.update(*(v[:4] for v in (tensor.float_val, tensor.double_val, tensor.int_val)))
    return (
        tuple(sorted(number for number in numbers if 1e-3 <= abs(number) <= 1e4)),
        tuple(sorted(word for word in words if len(word) <= 40)),
    )


def _movers(flow: Flow, value: Value) -> list[Value]:
    """The values whose elements this one holds, in whatever arrangement."""
    op, operands = flow.op(value), flow.operands(value)
    if op in _JOINING:
        return operands
    if op in ("TensorArrayReadV3", "TensorArrayScatterV3"):
        return operands[2:3]
    if is_composite(op) and op not in _CROSSES and "Cwise" not in op:
        return _entries(flow, value) if _holds_entries(flow, value) else []
    return operands[:1] if op in _MOVING else flow.aliases(value)


def moved_from(flow: Flow, values: Iterable[Value]) -> set[Value]:
    return reached(values, lambda value: _movers(flow, value))
