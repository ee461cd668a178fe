import numpy as np
import pytest
import tensorflow as tf
from tensorflow.lite.python import schema_py_generated as schema

import eqsat
from tests.graph_making import (
    assert_served_alike,
    calls_in,
    graph_of,
    ops_in,
    saved_graph,
    v1,
    x_of,
)

DETECTION = 'name: "TFLite_Detection_PostProcess"' + "".join(
    f' attr {{ key: "{key}" value {{ {value} }} }}'
    for key, value in {
        **dict.fromkeys(("max_detections", "max_classes_per_detection", "num_classes"), "i: 2"),
        **dict.fromkeys(("nms_score_threshold", "nms_iou_threshold"), "f: 0.5"),
        **dict.fromkeys(("y_scale", "x_scale", "h_scale", "w_scale"), "f: 5"),
        "use_regular_nms": "b: false",
    }.items()
)


def converted_ops(folder):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder))
    model = schema.ModelT.InitFromPackedBuf(converter.convert())
    codes = [model.operatorCodes[op.opcodeIndex] for op in model.subgraphs[0].operators or ()]
    return {code.customCode or code.builtinCode for code in codes}


@pytest.mark.parametrize("target", ["tflite", "portable"])
def test_a_detectors_stub_still_becomes_tflites_own_op(tmp_path, target):
    @tf.function(experimental_implements=DETECTION, autograph=False)
    def stub(boxes, scores, anchors):
        return tuple(tf.constant(0.0) for _ in range(4))

    @tf.function(input_signature=[tf.TensorSpec([1, 3, 4])], autograph=False)
    def detect(x):
        return stub(x * module.scale, tf.sigmoid(x[..., :3]), tf.ones([3, 4]))

    module = tf.Module()
    module.scale, module.detect = tf.Variable(2.0), detect
    tf.saved_model.save(module, str(tmp_path / "in"), detect)
    eqsat.optimize_file(tmp_path / "in", tmp_path / "out", target=target)
    assert "VarHandleOp" not in ops_in(saved_graph(tmp_path / "out"))
    wanted = {b"TFLite_Detection_PostProcess", schema.BuiltinOperator.LOGISTIC}
    assert wanted <= converted_ops(tmp_path / "out")


@pytest.mark.parametrize("mark", ["_implements", "tf_quant.composite_function", "_anyones_mark"])
def test_a_marked_function_stays_as_it_is_unless_that_is_lifted(mark):
    inner = tf.function(lambda x, unused: tf.negative(-x) * 2, autograph=False)
    graph = graph_of(lambda: inner(x_of(3), tf.constant(1.0)))
    graph.library.function[0].attr[mark].s = b"something"
    result = eqsat.optimize(graph, verify=False).graph_def
    assert list(result.library.function) == list(graph.library.function) and calls_in(result) == 1
    assert_served_alike(graph, result, x=np.float32([1, 2, 3]))
    assert calls_in(eqsat.optimize(graph, inline="marked", verify=False).graph_def) == 0


def test_a_stub_that_is_given_constants_is_not_folded():
    stub = tf.function(lambda k: tf.constant(0.0), experimental_implements="op", autograph=False)
    graph = graph_of(lambda: x_of(3) * stub(tf.constant(1.0)))
    assert calls_in(eqsat.optimize(graph, outputs="y").graph_def) == 1


def test_the_hints_of_tflite_stay_on_their_nodes():
    def hinted():
        hint = v1.lite.OpHint("swish")
        (x,) = hint.add_inputs(tf.identity(x_of(3)))
        return hint.add_outputs(x * tf.sigmoid(x))[0]

    def hints(graph):
        return {node.name: node for node in graph.node if "_tflite_function_name" in node.attr}

    graph = graph_of(hinted)
    result = eqsat.optimize(graph, verify=False).graph_def
    assert len(hints(graph)) == 2 and ops_in(result)["Identity"] == 3
    assert {n: h.attr for n, h in hints(result).items()} == {
        n: h.attr for n, h in hints(graph).items()
    }
