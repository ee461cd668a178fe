import pytest
import tensorflow as tf
from google.protobuf import text_format

from eqsat.errors import InputError
from eqsat.graphs.validate import validate
from tests.graph_making import graph_of, v1, x_of

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
X = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'


def node(op, *inputs, attrs=FLOAT, name="y"):
    return f'node {{ name: "{name}" op: "{op}" input: {list(inputs)} {attrs} }}'


def const(tensor):
    value = f'attr {{ key: "value" value {{ tensor {{ dtype: DT_FLOAT {tensor} }} }} }}'
    return node("Const", attrs=FLOAT.replace('"T"', '"dtype"') + value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (node("Neg", "x", name="x"), "two nodes are named 'x'"),
        (node("Neg", "z"), "'y' reads 'z', which is not in the graph"),
        (node("Neg", "x:1"), "'y'.*an output that 'x' does not have"),
        (node("Neg", "z") + node("Neg", "y", name="z"), "cycle"),
        (node("AddV2", "x"), "'y'.*takes 2 inputs, but has 1"),
        (node("Neg", "^x", "x"), "control input stands before"),
        (node("Neg", "x", attrs=""), "'y'.*'T' is missing"),
        (node("Neg", "x", attrs='attr { key: "T" value { i: 1 } }'), "must hold one type"),
        (node("Neg", "x", attrs=FLOAT.replace("FLOAT", "STRING")), "may not be 'string'"),
        (node("Neg", "x", attrs=FLOAT.replace("FLOAT", "INT32")), "'x' is float32, not int32"),
        (node("Unpack", "x", attrs=FLOAT + 'attr { key: "num" value { i: 9999999999 } }'), "limit"),
        (node("Identity", "x", attrs=FLOAT.replace("FLOAT", "FLOAT_REF")), "may not be"),
        (node("Neg", "x", name="a b"), "not a valid name"),
        (const("tensor_shape { dim { size: 1000000000000 } } float_val: 1"), "'y'.*2 GB"),
        (const("tensor_shape { dim { size: -1 } }"), "unknown shape"),
        (const('tensor_shape { dim { size: 2 } } tensor_content: "abc"'), "holds 3 bytes"),
        (const("float_val: [1, 2]"), "holds 2 values"),
    ],
    ids=lambda value: "" if "node {" in value else value,
)
def test_a_malformed_node_is_named_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        validate(text_format.Parse(X + text, v1.GraphDef()))


def test_unknown_ops_and_attrs_are_accepted():
    text = (
        X + node("Custom", "x", name="c") + node("Neg", "c:3", attrs=FLOAT + 'attr { key: "new" }')
    )
    assert validate(text_format.Parse(text, v1.GraphDef())) is None


def test_functions_are_checked_too():
    graph = graph_of(lambda: tf.function(tf.sin)(x_of()))
    graph.library.function[0].node_def[0].input[0] = "nowhere"
    with pytest.raises(InputError, match=r"in function .* node 'Sin' reads 'nowhere'"):
        validate(graph)
    graph.ClearField("library")
    with pytest.raises(InputError, match="not in the function library"):
        validate(graph)


@pytest.mark.parametrize(("depth", "calls", "cause"), [(5000, 1, "nest more"), (40, 2, "limit")])
def test_functions_that_nest_too_deep_or_multiply_are_refused(depth, calls, cause):
    graph = v1.GraphDef(node=[{"name": "y", "op": "f0"}])
    for level in range(depth):
        nodes = [{"name": f"call{i}", "op": f"f{level + 1}"} for i in range(calls)]
        graph.library.function.add(signature={"name": f"f{level}"}, node_def=nodes)
    with pytest.raises(InputError, match=cause):
        validate(graph)


@pytest.mark.parametrize(
    ("source", "result", "cause"),
    [
        ("Sin:y:0", "Sin:y:0", "'Sin' depends on itself"),
        ("Identity", "Sin:y:0", "'Sin' reads 'Identity'"),
        ("^Identity", "Sin:y:0", "depends on itself"),
        ("x", "Sin:z:0", "result 'identity' reads 'Sin:z:0', which is not in the function"),
    ],
)
def test_the_edges_of_a_function_are_checked_as_it_spells_them(source, result, cause):
    graph = graph_of(lambda: tf.function(lambda x: tf.sin(x), autograph=False)(x_of()))
    function = graph.library.function[0]
    function.node_def[0].input[0], function.ret["identity"] = source, result
    with pytest.raises(InputError, match=cause):
        validate(graph)
