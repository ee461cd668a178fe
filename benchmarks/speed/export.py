"""A Keras model as a frozen graph with a dynamic batch, and a request for it."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from benchmarks.exporting import convert_variables_to_constants_v2
from benchmarks.speed.models import MODELS, VOCABULARY
from eqsat.files import Model, write_model


def export(name: str, graph_file: Path, request_file: Path) -> None:
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    model, rng = MODELS[name](), np.random.default_rng(0)
    for weight in model.weights:
        value = weight.numpy()
        # An optimizer would drop a scale of 1 or a bias of 0, which no trained model has.
        if value.dtype == np.float32 and np.ptp(value) == 0:
            weight.assign(value + rng.uniform(-0.2, 0.2, value.shape))
    specs = [tf.TensorSpec((None, *x.shape[1:]), x.dtype, x.name) for x in model.inputs]

    @tf.function(input_signature=specs, autograph=False)
    def serve(*inputs: tf.Tensor) -> tf.Tensor:
        answers = model(keras.tree.pack_sequence_as(model.input, inputs), training=False)
        return tf.concat(keras.tree.flatten(answers), -1)

    request = {
        x.name: rng.uniform(0, VOCABULARY if x.dtype == "int32" else 1, x.shape).astype(x.dtype)
        for x in model.inputs
    }
    graph_file.parent.mkdir(parents=True, exist_ok=True)
    np.savez(request_file, **request)
    function = serve.get_concrete_function()
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
    write_model(Model(frozen.graph.as_graph_def()), graph_file)
