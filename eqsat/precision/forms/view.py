"""Reading a flat graph, and drafting nodes for it."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from eqsat.functions.library import Library
from eqsat.functions.loops.scan import scopes_of
from eqsat.functions.shapes import CallShapes
from eqsat.graphs.controls import in_v1_flow
from eqsat.graphs.edits import Nodes, control_inputs, edited, insert, make_node
from eqsat.graphs.index import Index
from eqsat.graphs.interface import Interface
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import constant
from eqsat.ops.attrs import decode, encode
from eqsat.ops.constants import LARGE, Constant
from eqsat.ops.facts import Facts
from eqsat.ops.store import tensor_of
from eqsat.tfapi import NodeDef, TensorProto, tf
from rewrites.language import DType
from rewrites.language.dims import Shape
from rewrites.ops import COPIES

Made = TypeVar("Made")

FLOAT, INT = DType("float32"), DType("int32")
NARROW = "narrow"
"""The scope, within the name of a node, of those that stand in for it."""


def stand_ins(nodes: Nodes, stored: Mapping[str, Constant]) -> Nodes:
    """For each of the nodes that read a weight, a Const that has its shape and no content."""
    shapes = {name: tf.TensorShape(stored[name].shape) for name in stored if name in nodes}
    dtype = tf.float32.as_datatype_enum
    return {
        name: constant(name, TensorProto(dtype=dtype, tensor_shape=shape.as_proto()))
        for name, shape in shapes.items()
    }


class FloatGraph(Index):
    """A graph that is yet to be lowered, with the shapes of its tensors.

    The nodes must be in order. `stored` has those that read a weight from a checkpoint.
    """

    def __init__(
        self,
        nodes: Nodes,
        interface: Interface,
        library: Library,
        stored: Mapping[str, Constant] | None = None,
    ) -> None:
        super().__init__(nodes, interface)
        self._stored, self.shapes = stored or {}, CallShapes(library)
        self._facts = self.shapes.facts(nodes | stand_ins(nodes, self._stored), interface.feeds)

    def of(self, nodes: Nodes) -> "FloatGraph":
        return FloatGraph(nodes, self.interface, self.shapes.library, self._stored)

    @cached_property
    def hidden(self) -> set[str]:
        """The nodes that stay as they are. What lies in a v1 loop or branch cannot be observed."""
        elsewhere = {name for name, node in self.nodes.items() if "GPU" in node.device.upper()}
        return in_v1_flow(self.nodes) | self.opaque | elsewhere

    @cached_property
    def scopes(self) -> dict[str, tuple[str, ...]]:
        return scopes_of(self.nodes)

    def shape(self, edge: Edge) -> Shape | None:
        return self._facts.get(edge, Facts()).shape

    def sizes(self, edge: Edge) -> list[int | None]:
        """Empty if the rank is unknown."""
        return [size if isinstance(size, int) else None for size in self.shape(edge) or ()]

    def is_float(self, edge: Edge) -> bool:
        return self._facts.get(edge, Facts()).dtype == FLOAT

    def attr(self, name: str, key: str, default: Any = None) -> Any:
        attrs = self.nodes[name].attr
        return decode(attrs[key]) if key in attrs else default

    def constant(self, edge: Edge) -> Constant | None:
        """Also behind a shield."""
        node = self.nodes[edge.node]
        if node.op in COPIES and len(node.input) == 1 and node.name not in self.opaque:
            return self.constant(self.inputs[node.name][0])
        if node.op == "Const" and node.name not in self.opaque:
            return Constant.of_proto(node.attr["value"].tensor)
        return self._stored.get(node.name)

    def computed(self, name: str, operands: Iterable[Constant]) -> Constant | None:
        """What a node would give for these inputs."""
        return self.shapes.outputs(self.nodes[name], [*map(Facts.of, operands)], LARGE)[0].constant

    def only_reader(self, name: str) -> tuple[NodeDef, int] | None:
        """With the position of its input, if nothing else needs this node and both run as often."""
        readers = self.readers[Edge(name, 0)]
        if name in self.kept or len(readers) != 1 or readers[0][0] in self.hidden:
            return None
        reader, at = readers[0]
        return (self.nodes[reader], at) if self.scopes[reader] == self.scopes[name] else None

    def awaited(self, names: Iterable[str]) -> list[Edge]:
        """The control edges of these nodes, and of the constants that they read."""
        own = list(names)
        constants = (e.node for name in own for e in self.inputs[name] if self.constant(e))
        return [edge for name in (*own, *constants) for edge in control_inputs(self.nodes[name])]


class Draft:
    """A copy of a graph, to which nodes are added beside one of its own."""

    def __init__(self, view: FloatGraph) -> None:
        self.view, self.nodes = view, dict(view.nodes)
        self._scope = self._device = ""
        self._made: dict[object, Any] = {}

    def beside(self, name: str) -> None:
        self._scope, self._device = f"{name}/{NARROW}", self.view.nodes[name].device

    def op(self, op: str, *inputs: Edge | float | np.ndarray, **attrs: Any) -> Edge:
        """An input that is no edge becomes a float32 constant."""
        edges = [x if isinstance(x, Edge) else self.constant(x) for x in inputs]
        return insert(self.nodes, make_node(self._name(op), op, edges, self._device, **attrs))

    def copy(self, name: str, inputs: Iterable[Edge], dtype: str | None = None) -> Edge:
        """Of a node of the view, for other inputs, and perhaps of another dtype."""
        node = self.view.nodes[name]
        node = edited(node, [*inputs, *self.view.awaited([name])], self._name(node.op))
        if dtype:
            node.attr["T"].CopyFrom(encode(DType(dtype)))
        return insert(self.nodes, node)

    def constant(self, value: Any, dtype: str = FLOAT) -> Edge:
        array = np.asarray(value).astype(tf.as_dtype(str(dtype)).as_numpy_dtype, copy=False)
        tensor = tensor_of(Constant.of_array(array, DType(dtype)))
        return insert(self.nodes, constant(self._name("Const"), tensor, self._device))

    def once(self, key: object, make: Callable[[], Made]) -> Made:
        if key not in self._made:
            self._made[key] = make()
        made: Made = self._made[key]
        return made

    def cast(self, x: Edge, source: str, target: str) -> Edge:
        return self.op("Cast", x, SrcT=DType(source), DstT=DType(target))

    def replace(self, name: str, value: Edge) -> None:
        """A node that has just been made takes the name of one of the view, and so its readers."""
        self.nodes[name] = edited(self.nodes[value.node], name=name)

    def _name(self, op: str) -> str:
        return f"{self._scope}/{op.lstrip('_')}"
