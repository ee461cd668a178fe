"""The weights of a graph and of its functions, and what reads each."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from eqsat.costs.weights import LEAST_BYTES, Role
from eqsat.functions.bodies import Body
from eqsat.functions.callers import bodies_of
from eqsat.functions.library import Library
from eqsat.functions.marks import is_for_another_tool
from eqsat.graphs.calls import first_argument
from eqsat.graphs.edits import Nodes, data_inputs, needed
from eqsat.graphs.encoding import node_bytes
from eqsat.graphs.index import Index
from eqsat.graphs.interface import Interface
from eqsat.ops.attrs import dtype_named, sizes_of
from eqsat.ops.constants import READABLE
from eqsat.ops.targets import may_reshape_loops
from eqsat.options import Options
from eqsat.tfapi import NodeDef
from rewrites import ops as traits
from rewrites.ops import names
from rewrites.runtime.kernels import HEEDS_CONST

_HANDS_ON = traits.COPIES | traits.RESHAPES | traits.ENTERS | traits.SWITCHES | {"Bitcast"}
_PACKING = ("_FusedQuantized", "_QuantizedMatMul", "_MklNativeFused")
"""They keep their packed weights, whether those come from a Const or not."""
_BIASES = names("BiasAdd Add AddV2")
_HELD = READABLE - {"string", "qint16", "quint16"}


@dataclass(frozen=True)
class Uses:
    library: Library
    options: Options

    def weights(self, nodes: Nodes, interface: Interface) -> Nodes:
        """The Consts of a flat graph that could be variables."""
        fixed = set(interface.names)
        if self.options.level < 2:
            heeding = (node for node in nodes.values() if node.op in HEEDS_CONST)
            fixed |= {data_inputs(node)[HEEDS_CONST[node.op]].node for node in heeding}
        # A Const that waits may lie in a v1 loop, which a handle could not enter.
        has_loops = any(node.op in traits.ENTERS for node in nodes.values())
        return {
            name: node
            for name, node in nodes.items()
            if is_weight(node) and name not in fixed and not (node.input and has_loops)
        }

    def callees(self, node: NodeDef) -> list[Body]:
        """The functions of a node, if they may take their weights as arguments."""
        is_fixed = (node.op in traits.CALLS and self.options.level < 2) or (
            node.op in traits.WHILES and not may_reshape_loops(self.options.target)
        )
        bodies = [] if is_fixed else bodies_of(node, self.library)
        return bodies if bodies and not is_for_another_tool(node, self.library) else []

    def within(self, nodes: Nodes, interface: Interface) -> Iterator[tuple[NodeDef, set[Role]]]:
        """The weights at any depth."""
        if weights := self.weights(nodes, interface):
            roles = self.roles(nodes)
            yield from ((node, roles[name]) for name, node in weights.items())
        for node in nodes.values():
            for body in self.callees(node):
                yield from self.within(body.nodes, body.interface)

    def roles(self, nodes: Nodes) -> dict[str, set[Role]]:
        """By the name of the node that is read."""
        graph = Index(needed(nodes, nodes))
        inputs = {name: [edge.node for edge in edges] for name, edges in graph.inputs.items()}
        folded = graph.constants()
        biased = {x for op in _BIASES for name in graph.by_op.get(op, ()) for x in inputs[name]}
        roles: dict[str, set[Role]] = defaultdict(set)
        for name, node in reversed(graph.nodes.items()):
            if bodies := bodies_of(node, self.library):
                for body in bodies:
                    inner = self.roles(body.nodes)
                    passed = inputs[name][first_argument(node) :]
                    for source, argument in zip(passed, body.arguments, strict=True):
                        roles[source] |= inner[argument]
                continue
            for at, source in enumerate(inputs[name]):
                if at == 0 and node.op in _HANDS_ON:
                    roles[source] |= roles[name]
                elif name in folded:
                    roles[source].add(Role.FOLDED)
                else:
                    roles[source].add(_role(node.op, at, name in biased))
        return roles


def is_weight(node: NodeDef) -> bool:
    """Not if it is written as a short list, which a checkpoint would spell out."""
    if node.op != "Const" or (size := node_bytes(node)) < LEAST_BYTES:
        return False
    tensor = node.attr["value"].tensor
    dtype = dtype_named(tensor.dtype)
    return bool(dtype and dtype in _HELD and prod(sizes_of(tensor) or ()) * dtype.size <= 2 * size)


def _role(op: str, at: int, is_biased: bool) -> Role:
    if at == 0 and (op in traits.GATHERS or op in traits.SPARSE_SEGMENTS):
        return Role.TABLE
    if at == 3 and op == "SparseTensorDenseMatMul":
        return Role.TABLE
    if at == 1 and op in ("Conv2D", "_FusedConv2D"):
        return Role.FILTER
    if at == 1 and (
        op in traits.CONVOLUTIONS or op == "_FusedMatMul" or (op == "MatMul" and is_biased)
    ):
        return Role.PACKED
    if at == 1 and op.startswith(_PACKING):
        return Role.PRODUCT
    return Role.PRODUCT if op in traits.MATRIX_PRODUCTS or op == "Einsum" else Role.OTHER
