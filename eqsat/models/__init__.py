"""Taking a model apart into flat graphs, and putting it together again."""

from collections.abc import Iterable
from pathlib import Path

from eqsat.errors import InputError
from eqsat.paths import reads
from eqsat.tfapi import tf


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
