"""The lookup tables of a graph, and nodes that read them out."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from eqsat.graphs.edits import data_inputs, make_node, type_list
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import constant
from eqsat.ops.definitions import attr_of
from eqsat.tfapi import GraphDef, NodeDef, tf
from rewrites.ops import names

Tables = dict[str, tuple[np.ndarray, np.ndarray]]
"""The keys and the values of each table."""

_BY_REFERENCE = names("HashTable MutableHashTable MutableHashTableOfTensors MutableDenseHashTable")
TABLES = _BY_REFERENCE | {f"{op}V2" for op in _BY_REFERENCE}
LOG = "eqsat_coverage"
"""The table in which a check notes the branches that are taken."""
FINDS = names("LookupTableFind LookupTableFindV2")


def table_name(scope: str, node: str) -> str:
    return f"{scope}/{node}" if scope else node


def export_name(table: str) -> str:
    return f"{table}/eqsat_export"


def tables_of(graph: GraphDef) -> dict[str, NodeDef]:
    """A node for each table. One in a function is reached by a twin that shares its name."""
    return {name: nodes[-1] for name, nodes in _handles(graph)}


def exports(graph: GraphDef) -> Iterator[NodeDef]:
    """They give keys and values, whether these came from constants, assets or a checkpoint.

    The keys that a dense table reserves, and refuses to look up, come more than once.
    """
    for name, nodes in _handles(graph):
        table = nodes[-1]
        yield from nodes if table.name != name else ()
        export = make_node(
            export_name(table.name),
            "LookupTableExport" if table.op in _BY_REFERENCE else "LookupTableExportV2",
            [Edge(table.name, 0)],
            Tkeys=table.attr["key_dtype"],
            Tvalues=table.attr["value_dtype"],
        )
        reserved = data_inputs(table)
        yield from _with_keys(export, [*reserved, *reserved]) if reserved else [export]


def _handles(graph: GraphDef) -> Iterator[tuple[str, list[NodeDef]]]:
    """The node of each table comes last, after the constants that a twin needs."""
    for node in graph.node:  # Each place that writes the log has a handle of its own.
        is_log = node.op in TABLES and attr_of(node, "shared_name").s == LOG.encode()
        if node.op in TABLES and (node.name == LOG or not is_log):
            yield node.name, [node]
    twins = (f"eqsat_twin_{number}" for number in count())
    for function in graph.library.function:
        for node in function.node_def:
            if node.op not in TABLES or attr_of(node, "shared_name").s in (b"", LOG.encode()):
                continue
            constants = {n.name: n for n in function.node_def if n.op == "Const"}
            read = [text.partition(":")[0] for text in node.input if not text.startswith("^")]
            if constants.keys() >= {*read}:
                keys = [make_node(next(twins), "Const", **constants[name].attr) for name in read]
                twin = make_node(next(twins), node.op, [Edge(k.name, 0) for k in keys], **node.attr)
                yield table_name(function.signature.name, node.name), [*keys, twin]


def _with_keys(export: NodeDef, more: list[Edge]) -> list[NodeDef]:
    """Nodes that stand for a dense table's export, and give further rows of keys."""
    name, key, value = export.name, export.attr["Tkeys"], export.attr["Tvalues"]
    buckets, packed, shape, rows, axis, keys = (Edge(f"{name}/{at}", 0) for at in range(6))
    export.name, both = buckets.node, type_list([key.type, value.type])
    return [
        export,
        make_node(packed.node, "Pack", more, T=key, N=len(more)),
        constant(shape.node, tf.make_tensor_proto([len(more), -1])),
        make_node(rows.node, "Reshape", [packed, shape], T=key),
        constant(axis.node, tf.make_tensor_proto(0)),
        make_node(keys.node, "ConcatV2", [buckets, rows, axis], T=key, N=2),
        make_node(name, "IdentityN", [keys, Edge(buckets.node, 1)], T=both),
    ]
