"""A node that parses tf.Examples or SequenceExamples as a list of features, and back."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from eqsat.graphs.edits import Nodes, control_inputs, data_inputs, insert, make_node
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import constant
from eqsat.ops.attrs import dims_of, encode
from eqsat.ops.definitions import attr_of, output_dtypes
from eqsat.ops.store import value_of
from eqsat.tfapi import NodeDef, registered_op, tf
from rewrites.ops import PARSERS, names

EXAMPLES, SEQUENCES = "ParseExampleV2", "ParseSequenceExampleV2"
READABLE = PARSERS | names(f"ParseSingleExample ParseSequenceExample {SEQUENCES}")

_LISTS, _CONTEXT = "feature_list_", "context_"
_KINDS = ("sparse", "dense", "ragged")
_MAY_LACK = "feature_list_dense_missing_assumed_empty"


@dataclass(frozen=True)
class Feature:
    group: str
    """`sparse`, `dense` or `ragged`, after `feature_list_` if it is a sequence."""
    key: bytes
    dtypes: tuple[int, ...]
    """Of its outputs."""
    shape: tuple[int, ...] | None = None
    default: Edge | None = None
    is_required: bool = False
    outputs: tuple[Edge, ...] = field(default=(), compare=False)

    @property
    def name(self) -> tuple[bool, bytes]:
        """A parser may have it only once."""
        return self.group.startswith(_LISTS), self.key


@dataclass(frozen=True)
class Parser:
    node: NodeDef
    op: str
    """The newest that does the same."""
    serialized: Edge
    labels: Edge | None
    """What errors call each example."""
    features: tuple[Feature, ...]
    waits: tuple[Edge, ...]


def read_parser(node: NodeDef, nodes: Nodes, fed: set[str]) -> Parser | None:
    """None unless its keys and defaults are constants."""
    given = _by_argument(node, "input_arg", data_inputs(node))
    (serialized,) = given.pop("serialized")
    labels = next(iter(given.pop("names", []) + given.pop("debug_name", [])), None)
    sources = {edge: nodes[edge.node] for edges in given.values() for edge in edges}
    if any(source.op != "Const" or source.name in fed for source in sources.values()):
        return None
    values = {name: [value_of(sources[edge]) for edge in edges] for name, edges in given.items()}
    features = tuple(_features(node, given, values))
    if len({feature.name for feature in features}) < len(features):
        return None
    waits = tuple(edge for n in (node, *sources.values()) for edge in control_inputs(n))
    op = SEQUENCES if "Sequence" in node.op else EXAMPLES
    return Parser(node, op, serialized, labels, features, waits)


def write_parser(parser: Parser, nodes: Nodes) -> dict[Edge, Edge]:
    """Add it under a new name. Returns the place of each output that a feature had."""
    name, definition = parser.node.name, registered_op(parser.op)
    assert definition
    groups = defaultdict(list)
    for feature in parser.features:
        groups[feature.group].append(feature)

    def listed(argument: str, values: list[Any], dtype: tf.DType = tf.string) -> Edge:
        tensor = tf.make_tensor_proto(values, dtype, [len(values)])
        return insert(nodes, constant(f"{name}/{argument}", tensor, parser.node.device))

    inputs = [parser.serialized, parser.labels or listed("names", [])]
    for argument in (x.name for x in definition.input_arg[2:]):
        features = groups[_group_of(argument)]
        if argument.endswith("_keys"):
            inputs.append(listed(argument, [x.key for x in features]))
        elif argument == _MAY_LACK:
            inputs.append(listed(argument, [not x.is_required for x in features], tf.bool))
        else:
            inputs += (x.default for x in features if x.default)
    attrs = {
        x.name: encode([f.shape for f in groups[_group_of(x.name)]], x.type)
        for x in definition.attr
        if x.type == "list(shape)"
    }
    outputs: list[Edge] = []
    seen: list[str] = []
    for output in definition.output_arg:
        group = _group_of(output.name)
        features, at = groups[group], seen.count(group)
        seen.append(group)
        outputs += (x.outputs[at] for x in features)
        if output.number_attr:
            attrs[output.number_attr] = encode(len(features))
        else:
            attrs[output.type_list_attr] = encode([x.dtypes[at] for x in features], "list(type)")
    node = make_node(name, parser.op, [*inputs, *parser.waits], parser.node.device, **attrs)
    insert(nodes, node)
    return {old: Edge(node.name, port) for port, old in enumerate(outputs)}


def _features(
    node: NodeDef, given: dict[str, list[Edge]], values: dict[str, list[Any]]
) -> Iterator[Feature]:
    """The ops agree on the names, but have some things as attrs and some as inputs."""
    dtypes = output_dtypes(node) or ()
    outputs = _by_argument(node, "output_arg", [Edge(node.name, at) for at in range(len(dtypes))])

    def listed(name: str) -> list[Any]:
        return [*attr_of(node, name).list.s, *(x for v in values.get(name, ()) for x in v.flat)]

    prefixes = (_CONTEXT, _LISTS) if "Sequence" in node.op else ("",)
    for prefix in (start + kind for start in prefixes for kind in _KINDS):
        group, keys = prefix.removeprefix(_CONTEXT), listed(f"{prefix}_keys")
        own = zip(*(x for name, x in outputs.items() if name.startswith(prefix)), strict=True)
        shapes, may_lack = attr_of(node, f"{prefix}_shapes").list.shape, listed(_MAY_LACK)
        for at, (key, edges) in enumerate(zip(keys, own, strict=True)):
            shape, default, is_required = dims_of(shapes[at]) if shapes else None, None, False
            if group == "dense":
                default = given[f"{prefix}_defaults"][at]
                is_required = not values[f"{prefix}_defaults"][at].size
            elif group == f"{_LISTS}dense":
                is_required = not may_lack[at] if node.op == SEQUENCES else key not in may_lack
            types = tuple(dtypes[edge.port] for edge in edges)
            yield Feature(group, key, types, shape, default, is_required, edges)


def _group_of(argument: str) -> str:
    start = _LISTS if argument.startswith(_LISTS) else ""
    return start + argument.removeprefix(_CONTEXT).removeprefix(_LISTS).split("_")[0]


def _by_argument(node: NodeDef, side: str, edges: Sequence[Edge]) -> dict[str, list[Edge]]:
    found, rest = {}, iter(edges)
    for argument in getattr(registered_op(node.op), side):
        count = 1
        if argument.number_attr:
            count = attr_of(node, argument.number_attr).i
        elif argument.type_list_attr:
            count = len(attr_of(node, argument.type_list_attr).list.type)
        found[argument.name] = [next(rest) for _ in range(count)]
    return found
