"""The rules' own examples, set into a graph so that their inner tensors are read and shared."""

from functools import cache

import tensorflow as tf

from eqsat.authoring.examples import example_of
from eqsat.graphs.names import CONTROL, Edge
from eqsat.ops.operations import Operations
from rewrites.registry import built_in_rules
from tests.random_graphs.programs import Unfit

CASES = [(rule, case) for rule in built_in_rules() for case in rule.examples + rule.declines]


@cache
def _example(at):
    example, operations = example_of(*CASES[at]), Operations()
    return example, [operations.of_node(node) for node in example.graph.node]


def graft(g, _):
    example, operations = _example(g.random.randrange(len(CASES)))
    if not all(
        o.op == "Placeholder" or (o.is_pure and hasattr(tf.raw_ops, o.op)) for o in operations
    ):
        raise Unfit
    made = {}
    for node, operation in zip(example.graph.node, operations, strict=True):
        if node.op == "Placeholder":
            made[node.name] = [_tensor_for(g, example.inputs[f"{node.name}:0"])]
        elif node.op == "Const":
            made[node.name] = [g.constant(tf.make_ndarray(node.attr["value"].tensor))]
        else:
            edges = (edge for edge in map(Edge.parse, node.input) if edge.port != CONTROL)
            inputs = [made[edge.node][edge.port] for edge in edges]
            made[node.name] = g.outputs(node.op, *inputs, **_keywords(operation))
    return made[example.graph.node[-1].name][0]


def _keywords(operation):
    attrs = dict(operation.attrs)
    if "squeeze_dims" in attrs:
        attrs["axis"] = attrs.pop("squeeze_dims")
    return attrs


def _tensor_for(g, spec):
    def is_near(slot):
        """Of other sizes too: what does not fit fails to run, and is dropped."""
        is_shaped = spec.shape in (None, slot.sizes) or (loosely and slot.rank == len(spec.shape))
        return slot.dtype.name == spec.dtype and is_shaped

    loosely = g.chance(0.3)
    if spec.low is None and g.chance(0.6) and any(map(is_near, g.program.slots)):
        return g.pick(is_near)
    if spec.shape is not None and None not in spec.shape and g.chance(0.1):
        return g.constant(g.array(spec))
    return g.input(spec)
