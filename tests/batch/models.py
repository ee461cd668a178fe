"""Small models for batches, and rule files that make a worker misbehave."""

import json
import time
from pathlib import Path

import numpy as np
import psutil
import tensorflow as tf

from eqsat.files import read_model
from tests.graph_making import build, ops, run, v1

RULE = """
from eqsat.rules import *

@rule(EXACT)
def softplus_is_positive(x):
    return op.Abs(op.Softplus(x)).to(op.Softplus(x))
"""

# Stops once, just before an output would be put in place, in native code that holds Python's lock.
STALLING = """
import ctypes, os, pathlib
here = pathlib.Path(__file__).parent
def stall(_):
    (here / f"stalled-{os.getpid()}").touch()
    ctypes.PyDLL(None).sleep(1000)
try:
    (here / "stall").unlink()
    os.fsync = stall
except FileNotFoundError:
    pass
"""


def network(shift=1.0):
    x = v1.placeholder(tf.float32, [None, 3], "x")
    return x, tf.tanh(tf.abs(tf.nn.softplus(tf.identity(x) + shift)), "y")


def write_graph(path, shift=1.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(build(lambda: network(shift)).SerializeToString())


def write_saved_model(path):
    with tf.Graph().as_default(), v1.Session() as session:
        x, y = network()
        v1.saved_model.simple_save(session, str(path), {"x": x}, {"y": y})


def write_manifest(path, models, **settings):
    Path(path).write_text(json.dumps({"version": 1, "settings": settings, "models": models}))


def checked_ops(path, shift=1.0):
    """The ops of an optimized model, once it is seen to compute what `network` does."""
    graph, x = read_model(path).graph, np.float32([[-2, 0, 3]])
    named = {node.op: f"{node.name}:0" for node in graph.node}
    [y] = run(graph, [named["Tanh"]], {named["Placeholder"]: x})
    np.testing.assert_allclose(y, np.tanh(np.log1p(np.exp(x + shift))), rtol=1e-5)
    return ops(graph)


def eventually(find):
    for _ in range(3000):
        if found := find():
            return found
        time.sleep(0.1)
    raise TimeoutError


def stalled_worker(folder):
    mark = eventually(lambda: next(folder.glob("stalled-*"), None))
    mark.unlink()
    return psutil.Process(int(mark.name.removeprefix("stalled-")))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
