"""The stage that parses only what is read, each input once, and with the quickest kernel.

It follows the rules, which know the outputs of the parsers that exporters write.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from eqsat.graphs.controls import in_v1_flow
from eqsat.graphs.edits import Nodes, data_inputs, insert, make_node, needed, rewired
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import CONTROL, Edge
from eqsat.graphs.parsers import (
    EXAMPLES,
    READABLE,
    SEQUENCES,
    Feature,
    Parser,
    read_parser,
    write_parser,
)
from eqsat.graphs.specialize import constant
from eqsat.models.assembly import Flat
from eqsat.ops.targets import TOOLS
from eqsat.stages.context import Context
from eqsat.tfapi import tf

FEWEST_EXAMPLES, MOST_THREADS = 4, 2
"""Within these the parser of sequences wins. It takes a third less work, all on one thread."""


def parse_less(graph: Flat, context: Context) -> None:
    options, interface = context.options, graph.interface
    is_plain = options.level >= 2 and options.target not in TOOLS
    if not is_plain or not any(node.op in READABLE for node in graph.nodes.values()):
        return
    nodes = needed(graph.nodes, interface.names)
    parsers, moves = [*_parsers(nodes, interface)], dict[Edge, Edge]()
    read = {edge for node in nodes.values() for edge in data_inputs(node)}
    for alike in _groups(parsers, nodes, interface):
        features: dict[Feature, list[Feature]] = defaultdict(list)
        for feature in (feature for parser in alike for feature in parser.features):
            if feature.is_required or not read.isdisjoint(feature.outputs):
                features[feature].append(feature)
        parser = replace(alike[0], features=tuple(features))
        if _is_quicker_as_context(parser, graph, context):
            parser = _as_context(parser, nodes)
        is_new = len(alike) > 1 or parser != alike[0]
        if is_new and features and parser.op not in options.forbid_ops:
            moves |= write_parser(parser, nodes)
            for first, *others in features.values():
                for other in others:
                    moves |= zip(other.outputs, map(moves.__getitem__, first.outputs), strict=True)
            done = Edge(moves[parser.features[0].outputs[0]].node, CONTROL)
            moves |= {Edge(old.node.name, CONTROL): done for old in alike}
    if moves:
        graph.nodes, graph.whole = needed(rewired(nodes, moves), interface.names), None


def _parsers(nodes: Nodes, interface: Interface) -> Iterator[Parser]:
    fixed = {*interface.names, *in_v1_flow(nodes)}
    for name, node in nodes.items():
        if node.op in READABLE and name not in fixed:
            yield from filter(None, [read_parser(node, nodes, interface.opaque)])


def _groups(parsers: list[Parser], nodes: Nodes, interface: Interface) -> list[list[Parser]]:
    """Those of one input that always run together, and agree on the features that they share."""

    @cache
    def needs(fetch: str) -> Nodes:
        return needed(nodes, [fetch])

    def place(parser: Parser) -> object:
        fetches = [edge for edge in interface.fetches if parser.node.name in needs(edge.node)]
        return parser.op, parser.labels, parser.node.device, parser.waits, fetches

    def agree(a: Parser, b: Parser) -> bool:
        both = {*a.features, *b.features}
        return len({feature.name for feature in both}) == len(both) and place(a) == place(b)

    found: dict[Edge, list[list[Parser]]] = defaultdict(list)
    for parser in parsers:
        groups = found[parser.serialized]
        if group := next((g for g in groups if all(agree(parser, other) for other in g)), None):
            group.append(parser)
        else:
            groups.append([parser])
    return [group for groups in found.values() for group in groups]


def _is_quicker_as_context(parser: Parser, graph: Flat, context: Context) -> bool:
    """An Example has the bytes of a SequenceExample that has only a context.

    A dense feature with a default rules this out: a context fails if that is there without a list.
    It also refuses some unusual encodings, which only level 3 may take to be outside the domain.
    """
    options, edge = context.options, parser.serialized
    is_allowed = options.level > 2 and SEQUENCES not in options.forbid_ops
    if parser.op != EXAMPLES or not is_allowed or options.threads > MOST_THREADS:
        return False
    dense = (feature for feature in parser.features if feature.default)
    if not all(
        x.is_required and x.shape is not None and min(x.shape, default=1) > 0 for x in dense
    ):
        return False
    feeds = graph.interface.feeds
    facts = context.shapes.up_to([edge.node], graph.nodes, feeds, graph.examples)[0].get(edge)
    if not facts or facts.shape is None or len(facts.shape) != 1:
        return False
    is_open = not (graph.examples or isinstance(facts.shape[0], int))
    return ((is_open and options.batch_size) or facts.example[0]) >= FEWEST_EXAMPLES


def _as_context(parser: Parser, nodes: Nodes) -> Parser:
    """A context cannot require a feature of an empty batch, so then each gets a default."""
    name, device, index = f"{parser.node.name}/defaults", parser.node.device, tf.int32

    def make(op: str, *inputs: Edge, **attrs: object) -> Edge:
        return insert(nodes, make_node(f"{name}/{op}", op, inputs, device, **attrs))

    def given(value: object, dtype: tf.DType = index) -> Edge:
        return insert(nodes, constant(name, tf.make_tensor_proto(value, dtype), device))

    @cache
    def sizes(shape: tuple[int, ...]) -> Edge:
        """The shape, followed by 0 if there is any example."""
        count = make("Shape", parser.serialized, T=tf.string, out_type=index)
        end = make("AddV2", count, given([len(shape)]), T=index)
        bounds = given([0]), end, given([1])
        return make("StridedSlice", given([*shape, 0]), *bounds, T=index, Index=index)

    @cache
    def default(shape: tuple[int, ...], enum: int) -> Edge:
        dtype = tf.as_dtype(enum)
        value = given(b"" if dtype == tf.string else 0, dtype)
        return make("Fill", sizes(shape), value, T=dtype, index_type=index)

    features = [
        replace(x, default=default(x.shape, x.dtypes[0])) if x.default else x
        for x in parser.features
    ]
    return replace(parser, op=SEQUENCES, features=tuple(features))
