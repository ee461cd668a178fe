"""Optimizing a GraphDef, or a MetaGraph into one."""

from dataclasses import replace

from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.files.checkpoints import Slice
from eqsat.files.restoring import Restoring
from eqsat.functions.freeze import Freezer
from eqsat.functions.handles import Tracer
from eqsat.functions.idioms import with_idioms_protected
from eqsat.functions.library import Library
from eqsat.functions.marks import with_marks_protected
from eqsat.graphs.edits import Nodes, names_of, needed, nodes_of
from eqsat.graphs.interface import Interface, resolve_interface
from eqsat.graphs.limits import MAX_FILE_BYTES
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import find_tensor, pinned, shaped
from eqsat.graphs.variables import variable_key
from eqsat.models.nested import Engine, NestedOptimizer
from eqsat.models.weights import frozen_values, variables_in, within_budget
from eqsat.options import Options
from eqsat.shields.hazards import shield_in_place
from eqsat.shields.mended import Mended


def optimize_graph_model(model: Model, options: Options, engine: Engine) -> Model:
    if options.signatures or options.tags:
        raise InputError(f"--signature and --tags are for a SavedModel, not a {model.format}")
    if options.weights == "variables":
        raise InputError(
            f"--weights variables is for a SavedModel; the result of a {model.format} is one file, "
            "which holds its weights as constants"
        )
    graph = model.graph
    interface = resolve_interface(graph, options.inputs, options.outputs, options.protected)
    nodes, mended = nodes_of(graph), Mended()
    given = options.example_inputs.items()
    examples = {find_tensor(nodes, name, "example input").tensor: value for name, value in given}
    freezes = options.freeze and model.checkpoint is not None
    nests = graph.library.function or any(node.op == "Enter" for node in nodes.values())
    if not (nests or freezes or options.pin or options.input_shapes):
        interface = with_idioms_protected(nodes, interface, options.target)
        result = engine(graph, with_marks_protected(nodes, interface), examples)
        if result is not graph:  # That one is the caller's.
            shield_in_place(result, graph, interface, options, mended)
        return Model(result, model.path, notes=mended.notes)

    for name, sizes in options.input_shapes.items():
        nodes = shaped(nodes, find_tensor(nodes, name, "input"), sizes, graph.versions.producer)
    for name, value in options.pin.items():
        edge = find_tensor(nodes, name, "input")
        nodes = pinned(nodes, edge, value, graph.versions.producer)
        interface = replace(interface, feeds=tuple(e for e in interface.feeds if e != edge))
        examples.pop(edge.tensor, None)
    custom_ops = model.meta_graph.meta_info_def.stripped_op_list.op if model.meta_graph else ()
    library = Library(graph, custom_ops)
    nodes = needed(nodes, names_of(interface))
    nodes = NestedOptimizer(library, options, engine, mended).optimize(
        _frozen(model, nodes, interface, library) if freezes else nodes, interface, examples
    )
    return Model(library.graph(nodes), model.path, notes=mended.notes)


def _frozen(model: Model, nodes: Nodes, interface: Interface, library: Library) -> Nodes:
    """A GraphDef has no checkpoint beside it, so every variable that is not fed has to freeze."""
    assert model.checkpoint
    variables = variables_in([nodes])
    variables = {n: node for n, node in variables.items() if Edge(n, 0) not in interface.feeds}
    if model.meta_graph and model.meta_graph.saver_def.restore_op_name:
        slices = Restoring(model.meta_graph, nodes_of(model.graph), library).variables()
    else:
        slices = {
            variable_key(node): Slice(name.encode(), b"", node.attr["dtype"].type)
            for name, node in variables.items()
        }
    tracer = Tracer(library)
    written = tracer.written_variables(nodes, interface.fetches)
    for name, node in variables.items():
        if variable_key(node) in written:
            raise InputError(
                f"cannot freeze {name!r}, because the outputs write to it; "
                "name outputs that only read it, or export a SavedModel"
            )
    used = {key: slices[key] for key in map(variable_key, variables.values()) if key in slices}
    if len(within_budget(used, model.checkpoint, MAX_FILE_BYTES)) < len(used):
        raise InputError("the weights pass the 2 GB that a GraphDef holds; export a SavedModel")
    values = frozen_values(variables, used, model.checkpoint)
    if missing := [name for name in variables if name not in values]:
        raise InputError(f"cannot freeze {missing[0]!r}: {model.checkpoint} does not restore it")
    return Freezer(tracer).freeze(nodes, values)
