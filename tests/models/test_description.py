import tensorflow as tf
from typer.testing import CliRunner

from eqsat.cli.app import app
from eqsat.files import Model, write_model
from eqsat.models.description import Tensor, endpoints_of
from tests.graph_making import save_module, v1, x_of


def test_the_likely_outputs_leave_training_and_saving_out(tmp_path):
    with tf.Graph().as_default() as graph:
        logits = tf.matmul(x_of(None, 3), v1.get_variable("w", [3, 2], use_resource=False))
        tf.nn.softmax(logits, name="scores")
        loss = tf.reduce_sum(logits, name="loss")
        v1.summary.scalar("summary", loss)
        v1.train.GradientDescentOptimizer(0.1).minimize(loss)
        v1.train.Saver()
    graph_def = graph.as_graph_def()
    graph_def.node.add(name="lone", op="Custom")
    [likely] = endpoints_of(Model(graph_def))
    assert likely.inputs == [Tensor("x", "float32", (None, 3))]
    assert [tensor.name for tensor in likely.outputs] == ["scores", "loss"]
    write_model(Model(graph_def), tmp_path / "m.pb")
    shown = CliRunner().invoke(app, ["inspect", str(tmp_path / "m.pb")]).output
    assert "Unknown ops: Custom\n" in shown


def test_inspect_shows_the_signatures_of_a_saved_model(tmp_path):
    weights = tf.Variable(tf.ones([3, 1000]))
    serve = (lambda x: {"[red]y": x @ weights}, tf.TensorSpec([None, 3], name="x"))
    result = CliRunner().invoke(
        app, ["inspect", str(save_module(tmp_path, {"f": serve}, w=weights))]
    )
    shown = " ".join(result.output.split())
    assert "Signature f (tags: serve) input x float32 [?, 3]" in shown
    assert "y float32 [?, 1000]" in shown
    assert "12." in shown and "MatMul 1" in shown
