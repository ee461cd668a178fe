"""Loads a model and answers once, with nothing but TensorFlow: answer.py MODEL REQUEST.npz"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
model, request = Path(sys.argv[1]), np.load(sys.argv[2])

with tf.Graph().as_default(), v1.Session() as session:
    if model.is_dir():
        meta = v1.saved_model.load(session, ["serve"], str(model))
        signature = meta.signature_def["serving_default"]
        feeds = {signature.inputs[key].name: value for key, value in request.items()}
        fetches = [output.name for output in signature.outputs.values()]
    else:
        graph = v1.GraphDef.FromString(model.read_bytes())
        tf.import_graph_def(graph, name="")
        feeds = {f"{name}:0": value for name, value in request.items()}
        read = {source.lstrip("^").split(":")[0] for node in graph.node for source in node.input}
        fetches = [node.name for node in graph.node if node.name not in read]
    session.run(fetches, feeds)
