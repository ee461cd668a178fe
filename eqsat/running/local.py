"""A runtime in this process, whose every step has a deadline, as in a worker."""

import math
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Any

from eqsat.deadlines import Overdue, within
from eqsat.tfapi.runtime import Runtime

CANCELLING_SECONDS = 1


class Local:
    """Has the methods of a Runtime. Loops and waits are cancelled; other hangs are left behind."""

    def __init__(self) -> None:
        self.seconds, self.is_alive = math.inf, True
        self._runtime = Runtime()

    def __getattr__(self, method: str) -> Any:
        return partial(self._ask, method)

    def _ask(self, method: str, *arguments: Any) -> Any:
        ended = Event()

        def step() -> Any:
            try:
                return getattr(self._runtime, method)(*arguments)
            finally:
                ended.set()

        try:
            return within(self.seconds, step)
        except BaseException:
            if not ended.is_set():
                self.is_alive = False  # Closing it would free what the step still uses.
                with suppress(Overdue):
                    within(CANCELLING_SECONDS, self._runtime.cancel)
                    within(CANCELLING_SECONDS, ended.wait)
            raise
