"""The benchmark's models. Each is exported once, with its requests."""

import shutil
from pathlib import Path

import keras
import numpy as np
import tf_keras

from benchmarks.recommenders.estimator import weighted_columns
from benchmarks.recommenders.layered import keras_crosses, ragged_bags
from benchmarks.recommenders.plain import broadcast_attention, retrieval, transformed
from benchmarks.recommenders.traffic import write_requests

MODELS = {
    build.__name__: build
    for build in (
        *(keras_crosses, weighted_columns, ragged_bags),
        *(transformed, broadcast_attention, retrieval),
    )
}

BATCHES = (1, 100, 1000)
TYPICAL = 100
REQUESTS = 12
"""Of the typical size. The optimizer sees these, and the clients send them."""


def export(name: str, folder: Path) -> None:
    """NAME/ is the SavedModel, NAME.jsonl has typical requests, and NAME.N.jsonl one of N rows."""
    model, typical = folder / name, folder / f"{name}.jsonl"
    if typical.exists():
        return
    shutil.rmtree(model, ignore_errors=True)
    for library in (keras, tf_keras):
        library.utils.set_random_seed(0)
    traffic = MODELS[name](model, np.random.default_rng(0))
    for rows in BATCHES:
        write_requests(folder / f"{name}.{rows}.jsonl", traffic, [rows])
    # A retrieval model is asked for one user at a time.
    write_requests(typical, traffic, [1 if name == "retrieval" else TYPICAL] * REQUESTS)
