"""Running a model as written or as served, with oneDNN or without."""

import atexit
from contextlib import closing
from functools import cache

import numpy as np
import tensorflow as tf

from tests.graph_making import v1
from tests.random_graphs.workers import Failure, Worker

PATIENCE = 60
"""Seconds."""


class GraphSession:
    """A function from fetches and feeds to values, or to a `Failure`."""

    def __init__(self, graph, *, is_served=False):
        with tf.Graph().as_default() as self._graph:
            tf.import_graph_def(graph, name="")
        self._session, self._config = None, v1.ConfigProto()
        if not is_served:
            self._config.graph_options.rewrite_options.disable_meta_optimizer = True
            self._config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0

    def __call__(self, fetches, feeds):
        self._session = self._session or v1.Session(graph=self._graph, config=self._config)
        try:
            return self._session.run(list(fetches), {f"{name}:0": x for name, x in feeds.items()})
        except tf.errors.OpError as error:
            return _failure(error)

    def close(self):
        """The next call draws from the start of each seeded sequence."""
        if self._session:
            self._session.close()
        self._session = None


def _failure(error):
    """A message starts with a stack, and ends with the cause."""
    lines = [line for line in error.message.splitlines() if line[:1].strip() or "(0)" in line]
    return Failure(" ".join(lines[-3:]))


def as_written(graph, requests):
    with closing(GraphSession(graph)) as session:
        return [session(*request) for request in requests]


def as_served(graph, requests):
    with closing(GraphSession(graph, is_served=True)) as session:
        return [session(*request) for request in requests]


def signature_key(at):
    return f"out{at}"


def by_session(folder, requests):
    """A SavedModel, as TensorFlow Serving runs it. Each request is for all of its outputs."""
    with v1.Session(graph=tf.Graph()) as session:
        signature = v1.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
        fetches = {key: info.name for key, info in signature.outputs.items()}

        def run(feeds):
            return session.run(fetches, {signature.inputs[key].name: x for key, x in feeds.items()})

        return [_outputs(run, feeds) for _, feeds in requests]


def by_loading(folder, requests):
    """Unlike a Session, this lets the runtime's optimizers know the shapes of the inputs."""
    model = tf.saved_model.load(folder)

    def run(feeds):
        return model.signatures["serving_default"](**{k: tf.constant(x) for k, x in feeds.items()})

    return [_outputs(run, feeds) for _, feeds in requests]


def _outputs(run, feeds):
    try:
        found = run(feeds)
    except tf.errors.OpError as error:
        return _failure(error)
    return [np.asarray(found[signature_key(at)]) for at in range(len(found))]


@cache
def _worker(onednn):
    worker = Worker(onednn, PATIENCE)
    atexit.register(worker.close)
    return worker


def answers(onednn, way, model, requests):
    """For each pair of fetches and feeds in turn, the values or a `Failure`."""
    found = _worker(onednn)(way, model, requests)
    if not isinstance(found, Failure):
        return found
    # An abort takes all answers with it, but may have been for the last request alone.
    return [*answers(onednn, way, model, requests[:-1]), found] if requests[1:] else [found]
