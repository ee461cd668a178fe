"""Building, optimizing and running small graphs and SavedModels in tests."""

from collections import Counter

import numpy as np
import tensorflow as tf

import eqsat

v1 = tf.compat.v1


def build(function):
    """The GraphDef of the v1 ops that the function makes."""
    with tf.Graph().as_default() as graph:
        function()
    return graph.as_graph_def()


def graph_of(function):
    """The same, with the function's result named y."""
    return build(lambda: tf.identity(function(), name="y"))


def x_of(*shape, dtype=tf.float32, name="x"):
    return v1.placeholder(dtype, shape, name=name)


def run(graph_def, fetches, feeds=None, init=()):
    """Run with TensorFlow's own optimizers off."""
    config = v1.ConfigProto(allow_soft_placement=True)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        tf.import_graph_def(graph_def, name="")
        session.run(list(init), feeds)
        return session.run(list(fetches), feeds)


def assert_same(want, got, exact):
    for a, b in zip(want, got, strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if a.dtype.kind not in "fcV":
            np.testing.assert_array_equal(b, a)
            continue
        rtol = 0 if exact else 2e-2 if a.dtype.itemsize == 2 else 1e-4
        a, b = a.astype(np.complex128), b.astype(np.complex128)
        scale = np.abs(a[np.isfinite(a)]).max(initial=0)
        np.testing.assert_allclose(b, a, rtol=rtol, atol=rtol * scale / 10)


def optimized(graph_def, outputs, feeds=None, *, level=2, **settings):
    """Optimize with verification off, assert that the results agree, and return the `Result`."""
    result = eqsat.optimize(
        graph_def, outputs=outputs, inputs=list(feeds or ()), level=level, verify=False, **settings
    )
    assert not result.report.faults
    want, got = (run(graph, outputs, feeds) for graph in (graph_def, result.graph_def))
    assert_same(want, got, exact=level <= 1)
    return result


def session_of(graph_def):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    return v1.Session(graph=graph)


def run_served(graph_def, fetch="y:0", **feeds):
    """One tensor, with TensorFlow's own optimizers on."""
    with session_of(graph_def) as session:
        return session.run(fetch, {f"{name}:0": value for name, value in feeds.items()})


def assert_served_alike(before, after, **feeds):
    want, got = run_served(before, **feeds), run_served(after, **feeds)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def ops(graph_def):
    return Counter(node.op for node in graph_def.node)


def ops_in(graph_def):
    inner = [node for function in graph_def.library.function for node in function.node_def]
    return Counter(node.op for node in [*graph_def.node, *inner])


def calls_in(graph_def):
    ops = ops_in(graph_def)
    return ops["PartitionedCall"] + ops["StatefulPartitionedCall"]


def saved_graph(folder):
    return tf.__internal__.saved_model.parse_saved_model(str(folder)).meta_graphs[0].graph_def


def serving_loader(folder, tags=("serve",)):
    """The signatures as functions, loaded into a session as TensorFlow Serving does."""
    session = v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        meta = v1.saved_model.load(session, tags, str(folder))

    def function(signature):
        fetches = {key: info.name for key, info in signature.outputs.items()}
        return lambda **feeds: session.run(
            fetches, {signature.inputs[key].name: value for key, value in feeds.items()}
        )

    return {key: function(s) for key, s in meta.signature_def.items() if not key.startswith("__")}


def python_loader(folder, tags=("serve",)):
    loaded = tf.saved_model.load(str(folder), list(tags))

    def function(key):
        return lambda **feeds: {
            name: value.numpy()
            for name, value in loaded.signatures[key](
                **{name: tf.constant(value) for name, value in feeds.items()}
            ).items()
        }

    return {key: function(key) for key in loaded.signatures}


def save_module(folder, functions, **trackables):
    """`functions` maps each signature's key to a Python function and the specs of its inputs."""
    module = tf.Module()
    for name, trackable in trackables.items():
        setattr(module, name, trackable)
    signatures = {
        key: tf.function(function, autograph=False).get_concrete_function(*specs)
        for key, (function, *specs) in functions.items()
    }
    tf.saved_model.save(module, str(folder), signatures)
    return folder


def save_large_layer(folder):
    """Its weight is rewritten, and is large enough to go through a scratch file."""
    module = tf.Module()
    module.kernel = tf.Variable(np.random.default_rng(0).normal(size=(400, 400)).astype("float32"))
    spec = [tf.TensorSpec([None, 400])]
    module.serve = tf.function(lambda x: x @ (module.kernel * 2), input_signature=spec)
    tf.saved_model.save(module, folder, module.serve)
