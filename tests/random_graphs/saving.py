"""A graph as a SavedModel whose weights are variables, which hide patterns from the runtime."""

import tensorflow as tf

from tests.graph_making import v1
from tests.random_graphs.sessions import signature_key


def save_with_variables(case, folder, random):
    """Most float constants become variables. Those with control inputs, as in a loop, stay."""
    values = {
        f"{node.name}:0": tf.make_ndarray(node.attr["value"].tensor)
        for node in case.graph.node
        if node.op == "Const"
        and not node.input
        and tf.as_dtype(node.attr["dtype"].type).is_floating
    }
    with tf.Graph().as_default() as graph, v1.Session() as session:
        reads = {
            name: tf.Variable(value, name=f"weights/w{at}").read_value()
            for at, (name, value) in enumerate(values.items())
            if random.random() < 0.8
        }
        tf.import_graph_def(case.graph, reads, name="model")
        session.run(v1.global_variables_initializer())
        inputs = {name: graph.get_tensor_by_name(f"model/{name}:0") for name in case.program.inputs}
        outputs = {
            signature_key(at): tf.identity(
                reads.get(name, graph.get_tensor_by_name(f"model/{name}"))
            )
            for at, name in enumerate(case.outputs)
        }
        v1.saved_model.simple_save(session, folder, inputs, outputs)
