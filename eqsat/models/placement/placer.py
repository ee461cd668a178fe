"""Choosing the weights that become variables, and making graphs read them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from hashlib import sha256
from itertools import chain
from math import prod

from eqsat.costs import CostModel
from eqsat.costs.weights import HEAVY_FILTERS, IN_FUNCTION, Role, least_rate, room
from eqsat.files import Model
from eqsat.files.checkpoints import stored_shapes
from eqsat.functions.bodies import Body
from eqsat.functions.callers import declared_shapes, retargeted
from eqsat.graphs.edits import (
    Nodes,
    control_inputs,
    data_inputs,
    edited,
    fresh_name,
    identity,
    insert,
    make_node,
    needed,
)
from eqsat.graphs.encoding import node_bytes
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import placeholder, variable
from eqsat.models.assembly import Flat
from eqsat.models.placement.uses import Uses, is_weight
from eqsat.models.weights import FROZEN_BYTES, checkpoint_bytes
from eqsat.ops.constants import Constant
from eqsat.ops.targets import TOOLS
from eqsat.options import Options
from eqsat.shields.hazards import Shielder
from eqsat.tfapi import NodeDef, TensorShapeProto, all_nodes, tf
from rewrites.ops import ENTERS, WHILES

_PLAIN = {Role.TABLE, Role.FILTER, Role.PACKED, Role.PRODUCT}
"""No hazard needs such an operand to be a variable."""

_SLOW_FILTERS = (
    "filters of convolutions are variables: with oneDNN, some CPUs then take hundreds of times as "
    "long for a batch of 1; `eqsat bench` shows it"
)


def _has_variables(model: Model, options: Options) -> bool:
    """Whether the result may have new ones.

    A converter would only freeze them again, and who keeps every variable may swap the checkpoint.
    """
    if options.weights == "auto":
        is_converted = options.target in TOOLS and options.target != "xla"
        return model.is_saved_model and options.freeze and not is_converted
    return model.is_saved_model and options.weights == "variables"


def has_heavy_filters(model: Model, options: Options) -> bool:
    """Whether they would take far more memory as Consts than the result may."""
    if not (_has_variables(model, options) and model.checkpoint):
        return False
    filters = (shape for shape in stored_shapes(model.checkpoint).values() if len(shape) == 4)
    allowed = HEAVY_FILTERS * _room(model) if options.weights == "auto" else 0
    return tf.float32.size * sum(map(prod, filters)) > allowed


class Placer:
    """A weight stays where the first graph that reads it has put it."""

    def __init__(self, model: Model, options: Options, costs: CostModel) -> None:
        self._options, self._costs = options, costs
        self.is_active = _has_variables(model, options)
        in_loops = any(node.op in ENTERS for graph in model.graphs for node in graph.node)
        self.frees_graph = self.is_active and not in_loops
        """Whether no large weight has to stay in the graph, as one in a v1 loop may."""
        self.variables: dict[str, Constant] = {}
        self._homes: dict[Hashable, str | None] = {}
        """The name of each weight's variable, or None for a Const."""
        self._filters: set[Hashable] = set()
        self._passable: set[Hashable] = set()
        """Those that are as safe and about as quick when they are a function's arguments."""
        self._spent = self._room = self._most = 0.0
        """Bytes of Const: so far, what the footprint allows, and what filters may take even so."""
        if self.is_active and options.weights == "auto":
            self._room, self._most = min(_room(model), FROZEN_BYTES), FROZEN_BYTES
        self._taken = {node.name for graph in model.graphs for node in graph.node}

    @property
    def is_crowded(self) -> bool:
        """Whether the Consts would take too much in a function that is loaded as usual."""
        return self._spent * IN_FUNCTION > self._room

    @property
    def notes(self) -> tuple[str, ...]:
        return (_SLOW_FILTERS,) if any(self._homes[key] for key in self._filters) else ()

    def belongs_in_main_graph(self, node: NodeDef) -> bool:
        """There a Const takes less, but Python passes it to a function as it does a variable."""
        return self.is_crowded and is_weight(node) and _identified(node)[0] in self._passable

    def place(self, graph: Flat, interface: Interface, shielder: Shielder) -> Nodes:
        """Its nodes, of which the chosen Consts are reads of variables."""
        if not self.is_active:
            return graph.nodes
        uses = Uses(shielder.library, self._options)
        microseconds = graph.cost if self._options.objective == "latency" else 0.0
        self._choose(uses.within(graph.nodes, interface), microseconds)
        nodes, moved = self._leaving(graph.nodes, interface, uses, shielder)
        if not moved:
            return nodes
        for name, home in moved.items():
            old, dtype = nodes[name], nodes[name].attr["dtype"]
            nodes[home] = variable(home, dtype.type, self.variables[home].shape)
            inputs = [Edge(home, 0), *control_inputs(old)]
            nodes[name] = make_node(name, "ReadVariableOp", inputs, old.device, dtype=dtype)
        return needed(nodes, nodes)

    def _choose(self, found: Iterable[tuple[NodeDef, set[Role]]], microseconds: float) -> None:
        constants: dict[Hashable, Constant] = {}
        roles: dict[Hashable, set[Role]] = defaultdict(set)
        for node, own in found:
            key, constant = _identified(node)
            constants[key] = constant
            roles[key] |= own
        sizes = {key: constant.size * constant.dtype.size for key, constant in constants.items()}
        rates = {k: self._costs.as_variable(roles[k], size) / size for k, size in sizes.items()}
        least = least_rate(sum(sizes[key] for key in sizes if rates[key]), microseconds)
        self._filters |= {key for key in roles if Role.FILTER in roles[key]}
        self._passable |= roles.keys() - self._homes.keys()
        self._passable -= {key for key in roles if not roles[key] <= _PLAIN - {Role.FILTER}}
        for key in sorted((k for k in sizes if k not in self._homes), key=lambda k: -rates[k]):
            limit = self._most if key in self._filters else self._room
            if rates[key] > least and self._spent + sizes[key] <= limit:
                self._spent += sizes[key]
                self._homes[key] = None
                continue
            name = fresh_name(f"weight_{sha256(repr(key).encode()).hexdigest()[:16]}", self._taken)
            self._homes[key], self.variables[name] = name, constants[key]

    def _leaving(
        self, nodes: Nodes, interface: Interface, uses: Uses, shielder: Shielder
    ) -> tuple[Nodes, dict[str, str]]:
        """A graph whose functions hold none of the chosen Consts, and the variable of each."""
        nodes = dict(nodes)
        for name, node in list(nodes.items()):
            nodes[name] = self._handing_over(node, nodes, uses, shielder)
        weights = uses.weights(nodes, interface).items()
        moved = {
            name: home for name, node in weights if (home := self._homes[_identified(node)[0]])
        }
        if moved and not _PLAIN.issuperset(chain(*map(uses.roles(nodes).__getitem__, moved))):
            nodes = shielder.as_variables(nodes, interface, moved)
        return nodes, moved

    def _handing_over(
        self, node: NodeDef, around: Nodes, uses: Uses, shielder: Shielder
    ) -> NodeDef:
        """The node whose functions take their chosen Consts, which are added `around` it."""
        if not (bodies := uses.callees(node)):
            return node
        inner = [self._leaving(body.nodes, body.interface, uses, shielder) for body in bodies]
        handed = {home: nodes[name] for nodes, moved in inner for name, home in moved.items()}
        if not handed:
            return node
        bodies = [
            _taking(replace(body, nodes=nodes), moved, handed, node.op in WHILES and at == 1)
            for at, (body, (nodes, moved)) in enumerate(zip(bodies, inner, strict=True))
        ]
        edges = [insert(around, edited(x, (), f"{node.name}/{home}")) for home, x in handed.items()]
        node = edited(node, [*data_inputs(node), *edges, *control_inputs(node)])
        if node.op in WHILES and declared_shapes(node):
            declared_shapes(node).extend(map(_shape, handed.values()))
        return retargeted(node, bodies, uses.library)


def _room(model: Model) -> float:
    nodes = [*all_nodes(model.graph)]
    constant_bytes = sum(map(node_bytes, filter(is_weight, nodes)))
    return room(checkpoint_bytes(model), constant_bytes, len(nodes))


def _identified(node: NodeDef) -> tuple[Hashable, Constant]:
    """A variable lies on the device of its readers."""
    constant = Constant.of_proto(node.attr["value"].tensor)
    assert constant
    return (constant.key, node.device), constant


def _shape(constant: NodeDef) -> TensorShapeProto:
    return constant.attr["value"].tensor.tensor_shape


def _taking(body: Body, moved: Mapping[str, str], handed: Nodes, returns: bool) -> Body:
    """With an argument for each of the `handed`, which the body of a loop `returns`."""
    nodes, arguments, results = dict(body.nodes), list(body.arguments), list(body.results)
    for home, constant in handed.items():
        dtype = constant.attr["dtype"].type
        argument = insert(nodes, placeholder(home, dtype, _shape(constant)))
        arguments.append(argument.node)
        for name in (name for name in moved if moved[name] == home):
            inputs = [argument, *control_inputs(nodes[name])]
            nodes[name] = identity(name, inputs, dtype, nodes[name].device)
        if returns:
            results.append(insert(nodes, identity(f"{home}/result", [argument], dtype)).node)
    body = replace(body, nodes=nodes, arguments=tuple(arguments), results=tuple(results))
    return body.holding(nodes)
