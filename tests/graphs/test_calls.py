import tensorflow as tf

from eqsat.graphs.calls import function_edges, functions_named
from eqsat.graphs.names import Edge
from eqsat.tfapi import FunctionDef, NodeDef, registered_op


def test_a_function_may_be_named_by_any_op_and_any_attr():
    nested = {"name": "outer", "attr": {"inner": {"func": {"name": "inner"}}}}
    nodes = [
        NodeDef(op="direct"),
        NodeDef(op="Neg", attr={"_undeclared": {"func": {"name": "noted"}}}),
        NodeDef(op="Case", attr={"branches": {"list": {"func": [{"name": "branch"}] * 2}}}),
        NodeDef(op="Custom", attr={"T": {"func": nested}, "f": {"func": {"name": "absent"}}}),
    ]
    wanted = ["direct", "noted", "branch", "branch", "outer", "inner"]
    assert list(functions_named(nodes, set(wanted))) == wanted


def test_the_outputs_of_a_function_s_node_are_numbered_across_its_lists():
    attrs = {"num_sparse": {"i": 2}, "sparse_types": {"list": {"type": [1, 1]}}}
    node = NodeDef(name="p", op="ParseSingleExample", attr=attrs)
    node.attr["Tdense"].list.type.append(tf.float32.as_datatype_enum)
    edges = function_edges(FunctionDef(node_def=[node]), {node.op: registered_op(node.op)})
    spelled = ("p:sparse_indices:1", "p:sparse_values", "p:dense_values:0")
    assert [edges[text] for text in spelled] == [Edge("p", port) for port in (1, 2, 6)]
