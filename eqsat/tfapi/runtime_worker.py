"""A script that serves Runtimes: calls come in on stdin, results and errors go out on stdout."""

import pickle
import sys
from collections import defaultdict
from importlib.util import find_spec, module_from_spec
from typing import BinaryIO

from eqsat.isolation import private_pipes, serve


def main() -> None:
    pipes = private_pipes()
    # These packages stay empty, since their __init__ imports all of TensorFlow's Python.
    for name in ("tensorflow", "eqsat.tfapi"):
        spec = find_spec(name)
        assert spec is not None
        sys.modules[name] = module_from_spec(spec)
    from eqsat.tfapi.runtime import Runtime

    Runtime().warm_up()
    runtimes: dict[int, Runtime] = defaultdict(Runtime)

    def answer(key: int, method: str, arguments: tuple) -> object:
        try:
            runtime = runtimes.pop(key, Runtime()) if method == "close" else runtimes[key]
            return getattr(runtime, method)(*arguments)
        except Exception as error:
            return error

    def reply(incoming: BinaryIO, outgoing: BinaryIO) -> None:
        pickle.dump(answer(*pickle.load(incoming)), outgoing)

    serve(*pipes, reply)


if __name__ == "__main__":
    main()
