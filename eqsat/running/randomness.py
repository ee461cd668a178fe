"""Making a graph's random ops repeatable, whatever their names and their order."""

from collections.abc import Iterator, MutableSequence
from copy import deepcopy
from dataclasses import replace
from itertools import count

from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import constant
from eqsat.ops.definitions import attr_of
from eqsat.running.session import Subject
from eqsat.tfapi import GraphDef, NodeDef, registered_op, tf

# The stateless twin of an op, and where among its inputs the seed goes.
_STATELESS = {
    "RandomUniform": ("StatelessRandomUniform", 1),
    "RandomUniformInt": ("StatelessRandomUniformInt", 1),
    "RandomStandardNormal": ("StatelessRandomNormal", 1),
    "TruncatedNormal": ("StatelessTruncatedNormal", 1),
    "Multinomial": ("StatelessMultinomial", 2),
}


def is_random(op: str) -> bool:
    definition = registered_op(op)
    return definition is not None and any(attr.name == "seed2" for attr in definition.attr)


def repeatable(subject: Subject) -> Subject:
    """The subject, in which every unseeded draw of one kind and shape gives the same numbers.

    Two such graphs can be compared value by value even if one has inlined or unrolled what
    the other calls. Whether draws are independent is lost, and needs `with_separate_noise`.
    """
    if not any(map(is_random, subject.ops)):
        return subject
    copy = deepcopy(subject.graph)
    for nodes, in_function in _bodies(copy):
        for node in [node for node in nodes if is_random(node.op)]:
            seeds = [attr_of(node, "seed").i, attr_of(node, "seed2").i]
            if node.op in _STATELESS:
                nodes.append(_make_stateless(node, seeds, in_function))
            elif not any(seeds):
                node.attr["seed"].i = 1
    return replace(subject, graph=copy)


def with_separate_noise(graph: GraphDef) -> GraphDef:
    """A copy in which every unseeded op has a seed of its own."""
    copy, numbers = deepcopy(graph), count(1)
    for nodes, _ in _bodies(copy):
        for node in nodes:
            if is_random(node.op) and not (attr_of(node, "seed").i or attr_of(node, "seed2").i):
                node.attr["seed"].i = next(numbers)
    return copy


def _bodies(graph: GraphDef) -> Iterator[tuple[MutableSequence[NodeDef], bool]]:
    yield graph.node, False
    for function in graph.library.function:
        yield function.node_def, True


def _make_stateless(node: NodeDef, seeds: list[int], in_function: bool) -> NodeDef:
    """Turn the node into its stateless twin, and return the Const that it now reads."""
    seed = constant(f"{node.name}/eqsat_seed", tf.make_tensor_proto(seeds, tf.int64))
    if not in_function:
        seed.input.append(f"^{Edge.parse(node.input[0]).node}")  # Keeps it in the node's frame.
    node.op, position = _STATELESS[node.op]
    node.input.insert(position, f"{seed.name}:output:0" if in_function else seed.name)
    node.attr["Tseed"].type = tf.int64.as_datatype_enum
    if "Tout" in node.attr:
        node.attr["dtype"].type = node.attr["Tout"].type
    for name in ("seed", "seed2", "Tout"):
        if name in node.attr:
            del node.attr[name]
    return seed
