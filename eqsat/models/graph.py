"""A GraphDef or a MetaGraph: one flat graph, which becomes a GraphDef."""

from collections.abc import Iterator
from dataclasses import replace

from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.files.checkpoints import Slice
from eqsat.files.restoring import Restoring, Slices
from eqsat.functions.library import Library
from eqsat.graphs.edits import Nodes, needed, nodes_of
from eqsat.graphs.interface import Interface, resolve_interface
from eqsat.graphs.limits import MAX_FILE_BYTES
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import find_tensor, pinned, shaped
from eqsat.graphs.variables import variable_key
from eqsat.models.assembly import Assembly, Flat
from eqsat.models.weights import slice_of, unfed_variables, within_budget
from eqsat.options import Options
from eqsat.requests.repeats import repeating_inputs
from eqsat.requests.request import requests_for, typical_inputs


class GraphAssembly(Assembly):
    def __init__(self, model: Model, options: Options) -> None:
        if options.signatures or options.tags:
            raise InputError(f"--signature and --tags are for a SavedModel, not a {model.format}")
        if options.weights == "variables":
            raise InputError(
                f"--weights variables is for a SavedModel; the result of a {model.format} is one "
                "file, which holds its weights as constants"
            )
        custom_ops = model.meta_graph.meta_info_def.stripped_op_list.op if model.meta_graph else ()
        super().__init__(Library(model.graph, custom_ops), model.checkpoint)
        self._model, self._options, self._result = model, options, model.graph

    def graphs(self) -> Iterator[Flat]:
        graph, options = self._model.graph, self._options
        interface = resolve_interface(graph, options.inputs, options.outputs, options.protected)
        nodes, producer = nodes_of(graph), graph.versions.producer
        examples = {Edge.parse(key).tensor: x for key, x in typical_inputs(options).items()}
        runs = repeating_inputs(requests_for(options.example_inputs, None, ()))
        interface = replace(interface, repeating=frozenset(map(Edge.parse, runs)))
        freezes = options.freeze and self._model.checkpoint is not None
        nests = graph.library.function or any(node.op == "Enter" for node in nodes.values())
        is_whole = not (nests or freezes or options.pin or options.input_shapes)
        for name, sizes in options.input_shapes.items():
            nodes = shaped(nodes, find_tensor(nodes, name, "input"), sizes, producer)
        for name, value in options.pin.items():
            edge = find_tensor(nodes, name, "input")
            nodes = pinned(nodes, edge, value, producer)
            interface = replace(interface, feeds=tuple(e for e in interface.feeds if e != edge))
            examples.pop(edge.tensor, None)
        nodes = needed(nodes, interface.names)
        if freezes:
            self.slices = self._slices(nodes, interface)
        yield Flat(nodes, interface, examples, whole=graph if is_whole else None)

    def add(self, graph: Flat, placed: Nodes) -> None:
        if graph.whole is None:
            self._result = self.library.graph(placed)
        elif graph.whole is not self._model.graph:  # That one is the caller's.
            self._result, old = graph.whole, nodes_of(graph.whole)
            for name, node in placed.items():
                if node is not old.get(name):
                    (old[name] if name in old else self._result.node.add()).CopyFrom(node)

    def finish(self, result: Model) -> Model:
        return Model(self._result, result.path)

    def _slices(self, nodes: Nodes, interface: Interface) -> Slices:
        """A GraphDef has no checkpoint beside it, so each variable that is not fed must freeze."""
        meta, checkpoint = self._model.meta_graph, self._model.checkpoint
        assert checkpoint
        variables = unfed_variables(nodes, interface)
        if meta and meta.saver_def.restore_op_name:
            slices = Restoring(meta, self.library).variables()
        else:
            slices = {
                variable_key(node): Slice(name.encode(), b"", node.attr["dtype"].type)
                for name, node in variables.items()
            }
        written = self.tracer.written_variables(nodes, interface.fetches)
        for name, node in variables.items():
            if variable_key(node) in written:
                raise InputError(
                    f"cannot freeze {name!r}, because the outputs write to it; "
                    "name outputs that only read it, or export a SavedModel"
                )
        used = {key: slices[key] for key in map(variable_key, variables.values()) if key in slices}
        if len(within_budget(used, checkpoint, MAX_FILE_BYTES)) < len(used):
            raise InputError("the weights pass the 2 GB that a GraphDef holds; export a SavedModel")
        if missing := [name for name, node in variables.items() if not slice_of(node, used)]:
            raise InputError(f"cannot freeze {missing[0]!r}: {checkpoint} does not restore it")
        return used
