"""The examples of rules and of the run-time catalogue, set into a graph and read from within."""

from functools import cache, partial
from hashlib import blake2b

import numpy as np
import tensorflow as tf

from eqsat.authoring.soundness.examples import graph_of, sketches_of
from eqsat.authoring.soundness.sketch import sketch_of
from eqsat.graphs.names import CONTROL, Edge
from eqsat.ops.operations import Operations
from rewrites.registry import built_in_rules
from rewrites.runtime.fusions import FUSIONS
from rewrites.runtime.hazards import HAZARDS
from tests.random_graphs.programs import Unfit, is_inexact

RULES = {
    rule.name: {
        f"{kind}{at}": partial(graph_of, sketch)
        for kind in ("examples", "declines")
        for at, sketch in enumerate(sketches_of(rule, getattr(rule, kind)))
    }
    for rule in built_in_rules()
}
CATALOGUE = {
    f"runtime.{entry.name}": {"example": partial(graph_of, sketch_of([entry.example], {}))}
    for entry in FUSIONS + HAZARDS
}
SOURCES = RULES | CATALOGUE
"""By name, and by a name within that, what makes each example."""

FACTORS = [1.0001, 0.997, 1.005, 1.02, 0.5, 7, -1]


def _choice(g, names):
    """By the lowest hash, so that a new name changes only the choices that it wins."""
    token = g.random.getrandbits(64)
    return min(names, key=lambda name: blake2b(f"{token}{name}".encode()).digest())


@cache
def _example(source, name):
    example, operations = SOURCES[source][name](), Operations()
    return example, [operations.of_node(node) for node in example.graph.node]


def graft_rule(g, _):
    return graft(g, _choice(g, RULES))


def graft_entry(g, _):
    return graft(g, _choice(g, CATALOGUE))


def graft(g, source):
    """One of the catalogue is slightly off in a place or two, where the runtime may not look."""
    example, operations = _example(source, _choice(g, SOURCES[source]))
    if not all(
        o.op == "Placeholder" or (o.is_pure and hasattr(tf.raw_ops, o.op)) for o in operations
    ):
        raise Unfit
    made, share = {}, min(2 / len(operations), 0.3) if source in CATALOGUE else 0
    for node, operation in zip(example.graph.node, operations, strict=True):
        is_off = g.chance(share)
        if node.op == "Placeholder":
            spec = example.inputs[f"{node.name}:0"]
            made[node.name] = [_input_off(g, spec) if is_off else _tensor_for(g, spec)]
        elif node.op == "Const":
            value = tf.make_ndarray(node.attr["value"].tensor)
            made[node.name] = [g.constant(np.asarray(_value_off(g, value) if is_off else value))]
        else:
            edges = (edge for edge in map(Edge.parse, node.input) if edge.port != CONTROL)
            inputs = [made[edge.node][edge.port] for edge in edges]
            apply = partial(_op_off, g) if is_off else g.outputs
            made[node.name] = apply(node.op, *inputs, **_keywords(operation))
    return made[example.graph.node[-1].name][0]


def _keywords(operation):
    attrs = {name: value for name, value in operation.attrs.items() if not name.startswith("_")}
    if "squeeze_dims" in attrs:
        attrs["axis"] = attrs.pop("squeeze_dims")
    if operation.op == "SparseCross":  # It tells the sparse inputs from the dense ones.
        attrs["N"] = operation.all_attrs["N"]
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


def _input_off(g, spec):
    """One that broadcasts, has another batch, or is not the first output of its node."""
    if not spec.shape:
        return g.input(spec)
    shape, kind = list(spec.shape), g.random.randrange(3)
    if kind == 0:
        return g.outputs("Unpack", g.input(spec[(2, *shape)]), num=2, axis=0)[1]
    if kind == 1:
        shape[g.axis(len(shape))] = 1
    else:
        shape[0] = g.random.choice([None, 2, 3])
    return g.input(spec[tuple(shape)])


def _value_off(g, value):
    """Another number close by, or a shape that broadcasts otherwise."""
    if not is_inexact(value):
        return value[::-1] if value.ndim else value
    kind = g.random.randrange(4)
    if kind < 2 or value.ndim > 1 or not value.size:
        return (value * g.random.choice(FACTORS)).astype(value.dtype)
    if kind == 2:
        return value.reshape((1,) * g.random.randint(1, 5 - value.ndim) + value.shape)
    return g.random.choice([value.flat[0], value.ravel()[:1], value.reshape(-1, 1)])


def _op_off(g, op, *inputs, **attrs):
    """With another float attr, or behind ops that an optimizer sees through."""
    for name, value in attrs.items():
        if isinstance(value, float):
            return g.outputs(op, *inputs, **attrs | {name: value * g.random.choice(FACTORS[:-1])})
    first, *others = g.outputs(op, *inputs, **attrs)
    kind = g.random.randrange(3)
    if kind == 0:
        return [g.op("Reshape", first, g.op("Shape", first)), *others]
    if kind == 1:
        return [g.op("Mul", first, g.op("OnesLike", first)), *others]
    return [g.op("Snapshot", first), *others]
