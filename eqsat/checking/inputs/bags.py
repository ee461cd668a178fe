"""Which inputs are the parts of one sparse or ragged tensor.

What the model does not declare is read from the ops that take them.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from itertools import pairwise

from eqsat.graphs.order import reached
from eqsat.ops.definitions import attr_of
from eqsat.requests.values import Shape
from eqsat.running.composites import Composite
from eqsat.running.flow import Flow, Value
from eqsat.tfapi import tf
from rewrites.ops import (
    BLURS,
    DENSE,
    ELEMENTWISE,
    HASHES,
    JOINS,
    LOOKUPS,
    READS_NO_VALUES,
    REDUCTIONS,
    RESHAPES,
    SEGMENTS,
    SELECTS,
    SLICES,
    SOFTMAXES,
    SPARSE_SEGMENTS,
    names,
)

_ROW_BY_ROW = (ELEMENTWISE | SELECTS | HASHES | RESHAPES | JOINS | DENSE | SOFTMAXES) | names(
    "AddN AsString BiasAdd Bucketize ClipByValue LookupTableFind LookupTableFindV2 Merge OneHot "
    "OnesLike StaticRegexReplace StringJoin StringLower StringStrip StringToNumber Where ZerosLike"
)
_KEEPING_ROLE = RESHAPES | SLICES | names("BroadcastTo Cast Unpack")
_SEGMENTS = SEGMENTS | SPARSE_SEGMENTS
_READERS = _SEGMENTS | {"GatherV2"}


class Role(Enum):
    VALUES = auto()
    INDICES = auto()
    SHAPE = auto()
    """The dense shape, or the number of rows alone."""
    ROWS = auto()
    """The row of each entry: segment ids."""
    SPLITS = auto()
    LENGTHS = auto()


_RANKS = {**dict.fromkeys(Role, (1,)), Role.INDICES: (2,), Role.SHAPE: (0, 1)}


@dataclass(eq=False)
class Bag:
    """Rows that hold any number of entries each."""

    dims: tuple[int | None, ...] = (None, None)
    """Of the dense tensor that it stands for."""
    total: int | None = None
    """The number of entries, if a shape fixes it."""
    length: int | None = None
    """Of every row, if they are uniform."""
    within: "Bag | None" = None
    """The bag whose entries are its rows."""
    roles: set[Role] = field(default_factory=set)
    readers: set[str] = field(default_factory=set)
    """The ops that take it as a whole."""

    @property
    def room(self) -> float:
        """How many entries fit into one row."""
        return math.prod(size or math.inf for size in self.dims[1:])

    @property
    def is_unsorted(self) -> bool:
        return Role.ROWS in self.roles and all(op.startswith("Unsorted") for op in self.readers)

    @property
    def outwards(self) -> list["Bag"]:
        """Itself, and those that it is within."""
        return [self, *(self.within.outwards if self.within else ())]


@dataclass(frozen=True)
class _Use:
    """What one op takes for one level of a sparse or ragged tensor."""

    partition: Value
    role: Role
    entries: Sequence[Value]
    shape: Sequence[Value] = ()
    inner: "_Use | None" = None


def is_composite(op: str) -> bool:
    """Whether the op takes sparse or ragged tensors, as parts whose names tell what they are."""
    return op.startswith(("Sparse", "Ragged", "SerializeManySparse")) and op not in _SEGMENTS


def find_bags(
    flow: Flow,
    feeds: Mapping[Value, Shape],
    features: Mapping[Value, Value | None],
    hints: Mapping[Value, Shape],
    composites: Sequence[Composite],
) -> dict[Value, tuple[Bag, Role]]:
    """The feeds and features that are a part of something. A feature may bring its partition."""
    shapes = {**feeds, **{v: None for pair in features.items() for v in pair if v}}
    bags: dict[Value, Bag] = {}
    roles: dict[Value, Role] = {}
    nested: list[tuple[Value, Value]] = []
    tracer = _Tracer(flow, shapes)
    for spec, arguments in composites:
        fed = [reached([argument], flow.aliases) & feeds.keys() for argument in arguments]
        if all(len(leaves) == 1 for leaves in fed):
            nested += _declare(bags, roles, spec, [leaves.pop() for leaves in fed])
    declared = dict(roles)
    for values, partition in features.items():
        _joined(bags, [values, partition or values])
    for site, node in flow.nodes.items():
        for use in _uses(flow, site) if node.op in _READERS or is_composite(node.op) else ():
            parts = tracer.partitions(use.partition, use.role)
            if any(declared.get(leaf, role) is not role for leaf, role in parts.items()):
                continue
            members, inner = tracer.members([use.partition, *use.entries])
            if use.inner:
                inner.update(tracer.partitions(use.inner.partition, use.inner.role))
            if parts:
                nested += [(leaf, next(iter(parts))) for leaf in sorted(inner)]
                for shape in use.shape:
                    parts = tracer.partitions(shape, Role.SHAPE) | parts
            roles = parts | roles
            bag = _joined(bags, sorted(members | {*parts}))
            bag.readers.add(node.op)
            # An op that takes only its values may take them transposed, or reshaped.
            is_whole = parts or members.isdisjoint(declared)
            if is_whole and any(dims := _dims(flow, site, use, hints)):
                bag.dims = dims
    for leaf, bag in bags.items():
        _take_shape(bag, roles.setdefault(leaf, Role.VALUES), shapes[leaf])
    for leaf, outer in nested:
        if leaf in bags and bags[leaf] not in bags[outer].outwards:
            bags[leaf].within = bags[outer]
    for values in features:
        if roles[values] is not Role.VALUES:  # It parts another feature within each Example.
            bags[values].within = bags[values].within or Bag()
    # Without a partition among the inputs, the model has made the rows itself.
    parsed = {bags[values] for values in features}
    return {
        leaf: (bag, roles[leaf])
        for leaf, bag in bags.items()
        if (bag not in parsed and bag.roles - {Role.VALUES, Role.SHAPE}) or leaf in features
    }


def _declare(
    bags: dict[Value, Bag], roles: dict[Value, Role], spec: tf.TypeSpec, leaves: Sequence[Value]
) -> list[tuple[Value, Value]]:
    """Returns each inner partition with the one round it."""
    if isinstance(spec, tf.SparseTensorSpec):
        roles.update(zip(leaves, (Role.INDICES, Role.VALUES, Role.SHAPE), strict=True))
        _joined(bags, leaves).dims = tuple(spec.shape) if spec.shape.rank else Bag.dims
        return []
    values, *splits = leaves
    roles |= {values: Role.VALUES, **dict.fromkeys(splits, Role.SPLITS)}
    for axis, level in enumerate(splits, 1):
        _joined(bags, [level, values] if level == splits[-1] else [level]).length = spec.shape[axis]
    return [(inner, outer) for outer, inner in pairwise(splits)]


def _joined(bags: dict[Value, Bag], leaves: Collection[Value]) -> Bag:
    """One bag for these, and for all that share a bag with any of them."""
    bag, *others = dict.fromkeys(bags[leaf] for leaf in leaves if leaf in bags) or [Bag()]
    for other in others:
        bag.readers |= other.readers
        bag.length = bag.length or other.length
        bag.dims = bag.dims if any(bag.dims) else other.dims
        bags |= {leaf: bag for leaf in bags if bags[leaf] is other}
    bags |= dict.fromkeys(leaves, bag)
    return bag


def _take_shape(bag: Bag, role: Role, shape: Shape) -> None:
    """What the static shape of one part fixes for all."""
    bag.roles.add(role)
    first, second, *_ = *(shape or ()), None, None
    rank = second if role is Role.INDICES else first if role is Role.SHAPE else None
    if rank and rank != len(bag.dims):
        bag.dims = (None,) * rank
    if first is not None and role in (Role.SPLITS, Role.LENGTHS):
        bag.dims = (first - (role is Role.SPLITS), *bag.dims[1:])
    elif first is not None and role is not Role.SHAPE:
        bag.total = first


def _uses(flow: Flow, site: Value) -> Iterator[_Use]:
    node, given = flow.nodes[site], flow.arguments(site)

    def named(*ends: str) -> list[Value]:
        return [value for name, values in given.items() if name.endswith(ends) for value in values]

    if node.op in _SEGMENTS or "value_rowids" in given:
        entries = named("indices") or named("data", "values")
        ids, count = named("segment_ids", "value_rowids"), named("num_segments", "nrows")
        yield _Use(ids[0], Role.ROWS, entries, count)
    elif node.op == "GatherV2":  # A slice of each row gathers ranges that start from its splits.
        ranges = given["indices"][0]
        starts = flow.operands(ranges)[:1] if flow.op(ranges) == "RaggedRange" else []
        terms = reached(starts, lambda v: flow.operands(v) if flow.op(v) in _ROW_BY_ROW else ())
        for term in sorted(terms):
            if flow.op(term) in SLICES:
                yield _Use(term, Role.SPLITS, given["params"])
    elif node.op == "RaggedCross":
        for splits, values in zip(given["ragged_row_splits"], given["ragged_values"], strict=True):
            yield _Use(splits, Role.SPLITS, [values])
    elif node.op.startswith("Ragged"):
        levels = named("splits", "row_partition_tensors")
        kinds = [*attr_of(node, "row_partition_types").list.s] or [b"ROW_SPLITS"] * len(levels)
        count = [levels.pop(0)] if kinds[:1] == [b"FIRST_DIM_SIZE"] else []
        use = None
        for depth in reversed(range(len(levels))):
            role = Role.SPLITS if kinds[depth + len(count)] == b"ROW_SPLITS" else Role.ROWS
            entries = [] if use else named("values", "weights")
            yield (use := _Use(levels[depth], role, entries, [] if depth else count, use))
    for name in given:
        prefix = name.removesuffix("indices")
        keys = (f"{prefix}shape", f"{prefix}shapes", "dense_shape", "output_shape")
        if prefix != name and (shapes := next(filter(None, map(given.get, keys)), None)):
            for at, indices in enumerate(given[name]):
                entries = given.get(f"{prefix}values", [])[at : at + 1]
                yield _Use(indices, Role.INDICES, entries, shapes[at : at + 1])


def known_sizes(flow: Flow, shape: Value) -> list[int | None]:
    """The elements of a shape that is put together in the graph. What is computed counts as one."""
    op, operands = flow.op(shape), flow.operands(shape)
    if (sizes := flow.constant(shape)) is not None:
        return [int(size) if size > 0 else None for size in sizes.flat]
    if op in ("Cast", "Identity", "Pack", "ConcatV2"):
        parts = operands[:-1] if op == "ConcatV2" else operands
        return [size for part in parts for size in known_sizes(flow, part)]
    return [None]


def _dims(
    flow: Flow, site: Value, use: _Use, hints: Mapping[Value, Shape]
) -> tuple[int | None, ...]:
    """The sizes that constants and weights demand."""
    node = flow.nodes[site]
    for shape in use.shape:
        if any(dims := known_sizes(flow, shape)):
            return (*dims,) if use.role is Role.INDICES else (dims[0], None)
    if node.op == "SparseTensorDenseMatMul" and not attr_of(node, "adjoint_a").b:
        weights = flow.declared_shape(flow.operands(site)[3]) or ()
        if len(weights) == 2 and min(weights) > 0:
            return None, weights[attr_of(node, "adjoint_b").b]
    return hints.get(site) or ()


class _Tracer:
    """Walks back from an op's operands to the leaves."""

    def __init__(self, flow: Flow, shapes: Mapping[Value, Shape]) -> None:
        self._flow, self._shapes = flow, shapes
        self.partitions = cache(self._partitions)

    def members(self, values: Sequence[Value]) -> tuple[set[Value], set[Value]]:
        """The leaves that are as long as these values, and those that have as many rows."""
        flow, pending, seen, inner = self._flow, list(values), set(values), set[Value]()
        for value in pending:
            node = None if value in self._shapes else flow.node(value)
            if node and node.op in _SEGMENTS:
                inner.update(self.partitions(flow.arguments(value)["segment_ids"][0], Role.ROWS))
            elif value not in self._shapes:
                fresh = set(flow.aliases(value) or self._as_long(value)) - seen
                seen |= fresh
                pending += fresh
        leaves = (leaf for leaf in seen if leaf in self._shapes)
        # A scalar or a single row is broadcast.
        return {v for v in leaves if (s := self._shapes[v]) is None or (*s, 1)[0] != 1}, inner

    def _as_long(self, value: Value) -> list[Value]:
        """The operands that have a row for each of this one's, though a mask may drop some."""
        flow = self._flow
        op, operands = flow.op(value), flow.operands(value)
        if op in LOOKUPS:
            return operands[:2] if self._is_mask(operands[1]) else operands[1:2]
        if is_composite(op):
            given = flow.arguments(value)
            is_entries = flow.result_name(value).endswith(("indices", "values"))
            is_single = is_entries and op != "RaggedGather" and "Cross" not in op
            lists = (given[name] for name in given if name.endswith(("indices", "values")))
            return [of[0] for of in lists if len(of) == 1] if is_single else []
        if op in RESHAPES or op in DENSE or (op == "Unique" and value.port):
            return operands[:1]
        if op == "StridedSlice":
            return operands[:1] if self._takes_columns(value) else []
        if op in REDUCTIONS:
            axes = flow.constant(operands[1])
            return operands[:1] if axes is not None and axes.all() else []
        return operands if op in _ROW_BY_ROW else []

    def _is_mask(self, indices: Value) -> bool:
        op = self._flow.op(indices)
        return self._is_mask(self._flow.operands(indices)[0]) if op in RESHAPES else op == "Where"

    def _takes_columns(self, value: Value) -> bool:
        node = self._flow.nodes[value]
        whole = attr_of(node, "begin_mask").i & attr_of(node, "end_mask").i
        return bool((whole | attr_of(node, "ellipsis_mask").i) & 1)

    def _partitions(self, start: Value, role: Role) -> dict[Value, Role]:
        """The leaves that this partition is made from, and what each of them is."""
        found: dict[Value, Role] = {}
        pending: list[tuple[Value, Role | None]] = [(start, role)]
        seen = set(pending)
        for value, given in pending:
            if value not in self._shapes:
                fresh = [step for step in self._steps(value, given) if step not in seen]
                seen.update(fresh)
                pending += fresh
            elif given and ((shape := self._shapes[value]) is None or len(shape) in _RANKS[given]):
                found.setdefault(value, given)
        return found

    def _steps(self, value: Value, role: Role | None) -> list[tuple[Value, Role | None]]:
        """Without a role, a value only helps to compute the partition."""
        flow = self._flow
        op, operands = flow.op(value), flow.operands(value)
        if aliases := flow.aliases(value):
            return [(alias, role) for alias in aliases]
        if op == "RaggedGather" and flow.result_name(value).endswith("values"):
            return [(flow.arguments(value)["params_dense_values"][0], role)]
        if not op or op in READS_NO_VALUES | BLURS or is_composite(op):
            is_indices = role is Role.INDICES and is_composite(op)
            return [(source, role) for source in self._as_long(value)[:1] if is_indices]
        if op == "StridedSlice" and role is Role.ROWS and self._takes_columns(value):
            return [(operands[0], Role.INDICES)]
        if op in _KEEPING_ROLE or (op in LOOKUPS and self._is_mask(operands[1])):
            return [(operands[0], role)]
        if role is Role.SHAPE:
            return [(operands[0], role)] if op in ("Pack", "ConcatV2") else []
        if op == "Sub" and (splits := self._differenced(operands)):
            return [(splits, Role.SPLITS)]
        if op == "Cumsum" or op.endswith("Bincount"):
            return [(operands[0], Role.LENGTHS if op == "Cumsum" else Role.ROWS)]
        if role is Role.INDICES:
            return []
        # The partitions of single Examples are shifted and joined to make that of the batch.
        keeps = op in ("AddV2", "ConcatV2") or (op in LOOKUPS and role is Role.SPLITS)
        varying = [operand for operand in operands if flow.constant(operand) is None]
        return [(x, role if keeps and not at else None) for at, x in enumerate(varying)]

    def _differenced(self, operands: Sequence[Value]) -> Value | None:
        """The x of `x[1:] - x[:-1]`."""
        flow = self._flow
        sliced = [flow.operands(v)[0] for v in operands if flow.op(v) in SLICES]
        return sliced[0] if len(sliced) == 2 and sliced[0] == sliced[1] else None
