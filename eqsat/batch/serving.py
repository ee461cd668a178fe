"""A worker's own program: jobs come in on stdin; log lines and outcomes go out on stdout."""

import logging
import os
import pickle
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, BinaryIO

from eqsat.isolation import private_pipes

READY = "ready"


def serve() -> None:
    incoming, outgoing = private_pipes()
    jobs: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_receive, args=(incoming, jobs), daemon=True).start()
    lock = threading.Lock()

    def send(message: object) -> None:
        with lock:
            pickle.dump(message, outgoing)
            outgoing.flush()

    from eqsat.batch.task import perform  # Takes seconds, in which the parent may die.

    log = logging.getLogger("eqsat")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [_Forwarding(send)], False
    send(READY)
    while True:
        send(perform(jobs.get()))


def _receive(incoming: BinaryIO, jobs: SimpleQueue[Any]) -> None:
    """The pipe closes however the parent ends, and the worker ends with it."""
    try:
        while True:
            jobs.put(pickle.load(incoming))
    finally:
        os._exit(1)


class _Forwarding(logging.Handler):
    def __init__(self, send: Callable[[object], None]) -> None:
        super().__init__()
        self.send = send

    def emit(self, record: logging.LogRecord) -> None:
        self.send((record.levelno, record.getMessage()))


if __name__ == "__main__":
    serve()
