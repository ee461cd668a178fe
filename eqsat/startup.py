"""Starting TensorFlow in a process of our own: quietly, and only as much of it as gets used.

Its kernels, messages and core modules load in a fifth of the time that `import tensorflow` takes,
which also brings in Keras, tf.data and SciPy. A program that calls eqsat as a library never comes
here, and keeps the ordinary import.
"""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from threading import RLock
from typing import Any

_INNER = ("python.pywrap_tensorflow", "compiler", "core", "dtensor", "security", "tsl")
"""The native library, and the empty packages through which TensorFlow's modules find each other."""


def load_tensorflow() -> None:
    """Import what `tfapi` needs. The rest follows once anything else is asked of the package."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "1")
    os.environ["KERAS_BACKEND"] = "tensorflow"  # Whichever the user trains with.
    if "tensorflow" not in sys.modules and (spec := find_spec("tensorflow")):
        package = sys.modules["tensorflow"] = module_from_spec(spec)
        os.environ["TF2_BEHAVIOR"] = "1"  # As its `__init__` begins.
        with _importing():
            for name in _INNER:
                import_module(f"tensorflow.{name}")
            import_module("eqsat.tfapi")
            gc.freeze()  # None of it will ever be garbage.
        _complete_on_demand(package)
        atexit.register(gc.freeze)  # Python would search a whole e-graph for garbage as it ends.
    logging.getLogger("tensorflow").setLevel(logging.ERROR)


def _complete_on_demand(package: Any) -> None:
    """Its `__path__` is withheld too, since `import tensorflow.compat.v1` asks for nothing else."""
    withheld, lock = [vars(package).pop("__path__")], RLock()

    def missing(name: str) -> Any:
        with lock:
            if withheld:
                package.__path__ = withheld.pop()
                with _importing():
                    package.__loader__.exec_module(package)
        return object.__getattribute__(package, name)

    package.__getattr__ = missing


@contextmanager
def _importing() -> Iterator[None]:
    """Without the noise that no setting switches off, and with no search for garbage."""
    sys.stderr.flush()
    stderr = os.dup(2)
    gc.disable()
    try:
        with open(os.devnull, "w") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        gc.enable()
        os.dup2(stderr, 2)
        os.close(stderr)
