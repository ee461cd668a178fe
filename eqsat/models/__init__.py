"""Optimizing a whole model around an engine that knows only flat graphs."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.models.graph import optimize_graph_model
from eqsat.models.nested import Engine
from eqsat.models.placement.placer import Placer
from eqsat.models.placement.saving import with_checkpoint
from eqsat.models.saved_model import optimize_saved_model
from eqsat.ops.store import fill_in, storing
from eqsat.options import Options
from eqsat.paths import reads
from eqsat.tfapi import tf

__all__ = ["load_op_libraries", "optimize_model"]


def optimize_model(
    model: Model, options: Options, optimize_graph: Engine, placer: Placer | None = None
) -> Model:
    """`optimize_graph` is given each signature's graph and each function's body in turn.

    With a placer, their large Consts may be references (`ops/store.py`). Without one, every weight
    is a plain Const and stays one.
    """
    if not model.is_saved_model:
        return optimize_graph_model(model, options, optimize_graph)
    is_seen = options.can_merge or options.can_fold or options.debug  # Users get whole nodes.
    with storing() if placer and not is_seen else nullcontext():
        placer = placer or Placer(model, replace(options, weights="constants"), float)
        result = optimize_saved_model(model, options, optimize_graph, placer)
        for graph in result.graphs:
            fill_in(graph)
        result = replace(result, notes=result.notes + placer.notes)
        return with_checkpoint(result, placer.variables)


def load_op_libraries(paths: Iterable[Path]) -> None:
    """Register the custom ops in these shared libraries, for the rest of the process."""
    for path in paths:
        reads(Path(path), "an op library")
        if not Path(path).is_file():
            raise InputError(f"{path}: no such op library")
        try:
            tf.load_op_library(str(Path(path).resolve()))
        except (tf.errors.OpError, RuntimeError) as error:
            raise InputError(f"{path}: cannot be loaded: {' '.join(str(error).split())}") from None
