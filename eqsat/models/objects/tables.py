"""Constant tables among the objects that Python rebuilds."""

from collections.abc import Callable

from eqsat.files.objects import children_of, traces_of
from eqsat.functions.bodies import Body, returning
from eqsat.functions.handles import RESOURCE
from eqsat.functions.library import Library, State
from eqsat.graphs.edits import Nodes
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import placeholder
from eqsat.models.tables.vocabularies import Vocabulary
from eqsat.tfapi import NodeDef, tf
from eqsat.tfapi.objects import SavedObjectGraph, encode_structure
from rewrites.ops import CALLS, FILLS_TABLE


def tables_filled_by(at: int, objects: SavedObjectGraph, library: Library) -> set[int] | None:
    """What a resource's initializer fills from constants and assets, if it does no more."""
    initializer = children_of(objects.nodes[at]).get("_initialize")
    if initializer is None:
        return None
    traces = traces_of(objects.nodes[initializer])
    functions = (library.functions[name] for name in library.used_by((), traces))
    effects = {n.op for f in functions for n in f.node_def if library.state(n) == State.EFFECT}
    captured = (x for name in traces for x in objects.concrete_functions[name].bound_inputs)
    kinds = {x: objects.nodes[x].WhichOneof("kind") for x in captured}
    if effects - CALLS - FILLS_TABLE or {*kinds.values()} - {"constant", "asset", "resource"}:
        return None
    return {other for other, kind in kinds.items() if kind == "resource"} or None


def add_table(
    objects: SavedObjectGraph,
    vocabulary: Vocabulary,
    define: Callable[[str, Body], str],
    constant: Callable[[NodeDef], int],
) -> int:
    """`define` adds a function to the library, and `constant` gives the object for a Const."""
    at, resource = len(objects.nodes), objects.nodes.add(resource={})
    *content, fill = vocabulary.initializer("table").values()
    arguments: Nodes = {"table": placeholder("table", RESOURCE)}
    arguments |= {x.name: placeholder(x.name, x.attr["dtype"].type) for x in content}
    table = vocabulary.table()
    handle = [("handle", Edge(table.name, 0), RESOURCE)]
    creator = returning({table.name: table}, (), handle, [table.name])
    initializer = returning(arguments | {fill.name: fill}, arguments, (), [fill.name])
    for name, body, captured, result in (
        ("_create_resource", creator, [], tf.TensorSpec((), tf.resource)),
        ("_initialize", initializer, [at, *map(constant, content)], None),
    ):
        function = define(name, body)
        saved = objects.concrete_functions[function]
        saved.bound_inputs[:] = captured
        saved.canonicalized_input_signature.CopyFrom(encode_structure(((), {})))
        saved.output_signature.CopyFrom(encode_structure(result))
        resource.children.add(local_name=name, node_id=len(objects.nodes))
        objects.nodes.add(bare_concrete_function={"concrete_function_name": function})
    return at
