"""The shapes that callers give to functions, followed through calls, branches and loops."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from math import prod
from typing import NamedTuple

import numpy as np

from eqsat.functions.bodies import Body
from eqsat.functions.library import Library
from eqsat.functions.marks import is_for_another_tool
from eqsat.graphs.calls import batched_inputs, callees_of, first_argument
from eqsat.graphs.edits import Nodes, data_inputs, needed
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import declared_shape, placeholder
from eqsat.ops.attrs import dims_of, dtype_named, sizes_of
from eqsat.ops.constants import SMALL, Constant
from eqsat.ops.definitions import output_dtypes
from eqsat.ops.facts import Facts
from eqsat.ops.inference import Inference, described
from eqsat.ops.operations import Operations
from eqsat.tfapi import NodeDef, tf
from rewrites.ops import PLACEHOLDERS, VARIABLES, WHILES

_UNKNOWN = Facts()


class Sketch(NamedTuple):
    """As much of a tensor as is told across the border of a function."""

    dims: tuple[int | None, ...] | None = None
    """True on every run."""
    example: tuple[int, ...] | None = None

    @classmethod
    def of(cls, facts: Facts) -> "Sketch":
        example = facts.example if facts.example or facts.shape == () else None
        return cls(_known(facts.shape), example)

    def of_any_batch(self) -> "Sketch":
        return Sketch((None, *self.dims[1:]) if self.dims else None, self.example)

    def widened(self, other: "Sketch") -> "Sketch":
        """What is true of both."""
        if self.dims is None or other.dims is None or len(self.dims) != len(other.dims):
            return Sketch(None, self.example)
        pairs = zip(self.dims, other.dims, strict=True)
        return Sketch(tuple(a if a == b else None for a, b in pairs), self.example)


def _known(sizes: Sequence[object] | None) -> tuple[int | None, ...] | None:
    if sizes is None:
        return None
    return tuple(size if isinstance(size, int) and size >= 0 else None for size in sizes)


def with_shapes(body: Body, given: Sequence[Sketch]) -> Nodes:
    """The nodes of the body, whose arguments declare what one caller gives them."""
    nodes = dict(body.nodes)
    for name, (dims, _) in zip(body.arguments, given, strict=True):
        shape = tf.TensorShape(dims).as_proto()
        nodes[name] = placeholder(name, nodes[name].attr["dtype"].type, shape)
    return nodes


class CallShapes:
    def __init__(self, library: Library) -> None:
        self.library = library
        self._inference, self.operations, self._origins = Inference(), Operations(), count()
        self._results: dict[object, list[Sketch] | None] = {}

    def arguments(
        self, nodes: Nodes, feeds: Sequence[Edge], examples: Mapping[str, np.ndarray]
    ) -> dict[str, list[Sketch]]:
        """What each call, If, Case and While hands to its functions; a loop, on every round."""
        calls = [name for name, node in nodes.items() if callees_of(node, self.library.functions)]
        return self.up_to(calls, nodes, feeds, examples)[1]

    def up_to(
        self,
        ends: Iterable[str],
        nodes: Nodes,
        feeds: Sequence[Edge],
        examples: Mapping[str, np.ndarray],
    ) -> tuple[dict[Edge, Facts], dict[str, list[Sketch]]]:
        """The facts of all that leads to these nodes, and the `arguments` of the calls there."""
        return self._follow(needed(nodes, ends), self._given(nodes, feeds, examples))

    def facts(
        self, nodes: Nodes, feeds: Sequence[Edge], examples: Mapping[str, np.ndarray] | None = None
    ) -> dict[Edge, Facts]:
        """The nodes must be in order."""
        fed = [edge for edge in feeds if edge.node in nodes]
        return self._follow(nodes, self._given(nodes, fed, examples or {}))[0]

    def tensors(
        self, nodes: Nodes, edges: Sequence[Edge], fed: Iterable[tuple[Edge, Sketch]] = ()
    ) -> list[Sketch]:
        live = needed(nodes, (edge.node for edge in edges))
        facts = self._follow(live, self._given(live, (), {}) | dict(fed))[0]
        return [Sketch.of(facts.get(edge, _UNKNOWN)) for edge in edges]

    def _given(
        self, nodes: Nodes, feeds: Sequence[Edge], examples: Mapping[str, np.ndarray]
    ) -> dict[Edge, Sketch]:
        given = {}
        for edge in [*feeds, *(Edge(n, 0) for n in nodes if nodes[n].op in PLACEHOLDERS)]:
            shape = declared_shape(nodes[edge.node], self.library.source.versions.producer)
            dims = _known(dims_of(shape))
            example = examples.get(edge.tensor)
            given[edge] = Sketch(dims, None if example is None else np.shape(example))
        return given

    def _follow(
        self, nodes: Nodes, given: Mapping[Edge, Sketch]
    ) -> tuple[dict[Edge, Facts], dict[str, list[Sketch]]]:
        facts: dict[Edge, Facts] = {}
        arguments: dict[str, list[Sketch]] = {}
        for name, node in nodes.items():
            # The back edge of a v1 loop has no facts yet, and its Merge is told so by its absence.
            edges = [edge for edge in data_inputs(node) if edge in facts or "Merge" not in node.op]
            inputs = [facts.get(edge, _UNKNOWN) for edge in edges]
            if functions := callees_of(node, self.library.functions):
                sketches = [Sketch.of(x) for x in inputs[first_argument(node) :]]
                arguments[name], results = self._through(node, functions, sketches)
                outputs = [self._facts(node, port, result) for port, result in enumerate(results)]
            else:
                outputs = self.outputs(node, inputs)
            for port, output in enumerate(outputs):
                edge = Edge(name, port)
                facts[edge] = self._facts(node, port, given[edge]) if edge in given else output
        return facts, arguments

    def outputs(self, node: NodeDef, inputs: list[Facts], fold_bytes: int = SMALL) -> list[Facts]:
        op, constant = node.op, None
        if op in VARIABLES or op in PLACEHOLDERS:
            return [self._facts(node, 0, Sketch())]
        if op == "Const":
            sizes = sizes_of(tensor := node.attr["value"].tensor) or ()
            if prod(sizes) > SMALL:
                return [self._facts(node, 0, Sketch(sizes, sizes))]
            constant = Constant.of_proto(tensor)
        if constant:
            operation = self.operations.of_constant(constant, node.device)
        else:
            operation = self.operations.of_node(node)
        return self._inference.outputs(operation, inputs, next(self._origins), fold_bytes)

    def _facts(self, node: NodeDef, port: int, sketch: Sketch) -> Facts:
        dtypes = output_dtypes(node)
        if dtypes is None:
            dtypes = tuple(a.type for a in self.library.functions[node.op].signature.output_arg)
        origin = (next(self._origins), port)
        return described(dtype_named(dtypes[port]), sketch.dims, sketch.example, origin)

    def _through(
        self, node: NodeDef, functions: Sequence[str], given: list[Sketch]
    ) -> tuple[list[Sketch], list[Sketch]]:
        """The arguments and the results. Nothing is known of the results of a sealed function."""
        if node.op in WHILES:
            while True:
                results = self._run(functions[1], given) or [Sketch()] * len(given)
                wider = [a.widened(b) for a, b in zip(given, results, strict=True)]
                if wider == given:
                    return given, given
                given = wider
        unknown = [Sketch()] * len(output_dtypes(node) or ())
        if is_for_another_tool(node, self.library):
            return given, unknown
        if count := batched_inputs(node):
            given = [sketch.of_any_batch() for sketch in given[:count]] + given[count:]
            return given, [x.of_any_batch() for x in self._run(functions[0], given) or unknown]
        first, *others = (self._run(function, given) for function in functions)
        for other in others:
            first = first and other and [a.widened(b) for a, b in zip(first, other, strict=True)]
        return given, first or unknown

    def _run(self, function: str, given: list[Sketch]) -> list[Sketch] | None:
        key = (function, *given)
        if key not in self._results:
            self._results[key] = None
            if body := self.library.body(function):
                fed = dict(zip(body.interface.feeds, given, strict=True))
                facts = self._follow(body.nodes, fed)[0]
                results = (facts.get(Edge(name, 0), _UNKNOWN) for name in body.results)
                self._results[key] = list(map(Sketch.of, results))
        return self._results[key]
