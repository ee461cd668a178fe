"""Flat float32 graphs, written as `name="Op input input"`. A number is a Const."""

import tensorflow as tf

from eqsat.graphs.edits import make_node, type_list
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import constant, placeholder
from tests.graph_making import run, v1

FLOAT = tf.float32.as_datatype_enum


def flat(**texts):
    return {name: _node(name, text) for name, text in texts.items()}


def _node(name, text):
    if not isinstance(text, str):
        return constant(name, tf.make_tensor_proto(text, tf.float32))
    op, *inputs = text.split()
    if op == "Placeholder":
        return placeholder(name, FLOAT)
    dtype = type_list([FLOAT] * len(inputs)) if op == "IdentityN" else v1.AttrValue(type=FLOAT)
    return make_node(name, op, edges(*inputs), **({} if op == "NoOp" else {"T": dtype}))


def edges(*texts):
    return tuple(map(Edge.parse, texts))


def ends(feeds, fetches, protected=()):
    return Interface(edges(*feeds.split()), edges(*fetches.split()), protected)


def values(nodes, *fetches, **feeds):
    graph = v1.GraphDef(node=nodes.values(), versions={"producer": tf.version.GRAPH_DEF_VERSION})
    given = {f"{name}:0": value for name, value in feeds.items()}
    return [x.tolist() for x in run(graph, [edge.tensor for edge in edges(*fetches)], given)]
