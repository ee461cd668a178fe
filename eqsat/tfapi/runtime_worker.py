"""A script that serves Runtimes: calls come in on stdin, results and errors go out on stdout."""

import ctypes
import pickle
import sys
from collections import defaultdict
from importlib.util import find_spec, module_from_spec
from typing import BinaryIO

from eqsat.isolation import private_pipes, serve

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4


def main() -> None:
    pipes = private_pipes()
    # These packages stay empty, since their __init__ imports all of TensorFlow's Python.
    for name in ("tensorflow", "eqsat.tfapi"):
        spec = find_spec(name)
        assert spec is not None
        sys.modules[name] = module_from_spec(spec)
    from eqsat.tfapi.runtime import Runtime, uses_onednn

    Runtime().warm_up()
    runtimes: dict[int, Runtime] = defaultdict(Runtime)
    is_pooling = False
    if "--server" in sys.argv:
        from eqsat.tfapi.server import Server  # Other workers need not wait for its imports.

        runtimes = defaultdict(Server)

    def answer(key: int, method: str, arguments: tuple) -> object:
        nonlocal is_pooling
        if uses_onednn() and method == ("trim" if is_pooling else "timed"):
            _pool(is_pooling := not is_pooling)
        try:
            runtime = runtimes.pop(key, Runtime()) if method == "close" else runtimes[key]
            return getattr(runtime, method)(*arguments)
        except Exception as error:
            return error

    def reply(incoming: BinaryIO, outgoing: BinaryIO) -> None:
        pickle.dump(answer(*pickle.load(incoming)), outgoing)

    serve(*pipes, reply)


def _pool(is_on: bool) -> None:
    """Have glibc keep freed tensors, as oneDNN's own allocator does in a server.

    A worker does without that allocator, and would be timed mapping each large tensor anew.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_MAX, 0 if is_on else 2**16)
        mallopt(_M_TRIM_THRESHOLD, -1 if is_on else 2**26)
        mallopt(_M_MMAP_THRESHOLD, 2**25)  # Both limits are where glibc's own would come to rest.


if __name__ == "__main__":
    main()
