"""Writes the models of the benchmark: python -m benchmarks.commands.inputs FOLDER NAME..."""

import sys
from pathlib import Path

import keras
import numpy as np

from benchmarks.commands.ranker import ranking_model
from benchmarks.speed.models import MODELS


def write_small(folder: Path) -> None:
    """A ranker, as a GraphDef of 349 nodes."""
    graph, request = ranking_model()
    (folder / "small.pb").write_bytes(graph.SerializeToString())
    np.savez(folder / "small.npz", **request)


def write_large(folder: Path) -> None:
    """ResNet50V2, a SavedModel with 95 MB of variables."""
    keras.utils.set_random_seed(0)
    model = MODELS["resnet50_v2"]()
    model.export(folder / "large", verbose=False)
    image = np.random.default_rng(0).random(model.inputs[0].shape, np.float32)
    np.savez(folder / "large.npz", image=image)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        {"small": write_small, "large": write_large}[name](Path(sys.argv[1]))
