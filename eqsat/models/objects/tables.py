"""Constant tables among the objects that Python rebuilds."""

from collections.abc import Callable

from eqsat.files.objects import children_of, needs_of
from eqsat.functions.bodies import Body, returning
from eqsat.functions.handles import RESOURCE
from eqsat.graphs.edits import Nodes
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import placeholder
from eqsat.models.tables.vocabularies import Vocabulary
from eqsat.tfapi import NodeDef, tf
from eqsat.tfapi.objects import SavedObjectGraph, encode_structure


def stands_alone(objects: SavedObjectGraph, at: int) -> bool:
    """Whether a resource's initializer touches no other resource, and no variable."""
    children = children_of(objects.nodes[at])
    needs = (
        needs_of(objects.nodes[children["_initialize"]], objects)
        if "_initialize" in children
        else ()
    )
    kinds = {objects.nodes[other].WhichOneof("kind") for other in needs if other != at}
    return kinds <= {"constant", "asset"}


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
