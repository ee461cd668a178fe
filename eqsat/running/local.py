"""A runtime in this process, whose every step has a deadline, as in a worker."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event, Thread
from typing import Any

from eqsat.deadlines import Overdue, runs_out, within
from eqsat.tfapi import tf
from eqsat.tfapi.runtime import Runtime

CANCELLING_SECONDS = 1


class Local:
    """Has the methods of a Runtime. Loops and waits are cancelled; other hangs are left behind."""

    def __init__(self, seconds: float) -> None:
        self._runtime, self._seconds = Runtime(), seconds

    def __getattr__(self, method: str) -> Any:
        return partial(self._ask, method)

    def type_of(self, node: str, port: int) -> Any:
        return self._runtime.type_of(node, port)

    @contextmanager
    def repeated(self, handle: Callable[[], int], values: Sequence[Any]) -> Iterator[Callable]:
        """A call to be timed. After the first it stays in the caller's thread, and is watched."""
        runtime, over, gave_up = self._runtime, Event(), Event()
        prepared: int | None = None
        current: object = None

        def call() -> object:
            nonlocal prepared, current
            if prepared is None:
                prepared = handle()
                return self.run(prepared, values)
            current = object()
            try:
                return runtime.run(prepared, values)
            except tf.errors.OpError:
                if gave_up.is_set():
                    raise Overdue.after(self._seconds) from None
                raise
            finally:
                current = None

        def watch() -> None:
            if runs_out(self._seconds, over.wait, progress=lambda: current or object()):
                self._runtime = Runtime()
                gave_up.set()
                runtime.cancel()

        Thread(target=watch, daemon=True).start()
        try:
            yield call
        finally:
            over.set()

    def _ask(self, method: str, *arguments: Any) -> Any:
        runtime, ended = self._runtime, Event()

        def step() -> Any:
            try:
                return getattr(runtime, method)(*arguments)
            finally:
                ended.set()

        try:
            return within(self._seconds, step)
        except BaseException:
            if not ended.is_set():  # Closing it would free what the step still uses.
                self._runtime = Runtime()
                with suppress(Overdue):
                    within(CANCELLING_SECONDS, runtime.cancel)
                    within(CANCELLING_SECONDS, ended.wait)
            raise
