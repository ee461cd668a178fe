"""A model in a worker that is set up as a server, with many clients calling it at once."""

from collections.abc import Sequence

from eqsat.running import Feeds
from eqsat.running.session import SLOWDOWN, Failure, Session, Subject
from eqsat.running.workers import Worker
from eqsat.tfapi.clients import Burst


class SharedSession(Session):
    """The worker must be a server. `seconds` is the deadline of a request that has no company."""

    def __init__(
        self,
        subject: Subject,
        worker: Worker,
        entry: str,
        requests: Sequence[Feeds],
        *,
        clients: int,
        threads: int,
        seconds: float,
    ) -> None:
        seconds *= 1 + clients // SLOWDOWN  # A request may have to wait for all the others.
        super().__init__(subject, worker.runtime, served=True, seconds=seconds, threads=threads)
        self._entry, self._requests, self._clients = entry, requests, clients
        self._stocked: set[int] = set()

    def burst(self, numbers: Sequence[int]) -> Burst | Failure:
        """These requests. If any is new to the session, all are sent once before the clock runs."""
        return self._attempt(lambda: self._burst(numbers))

    def _load(self) -> None:
        self._stocked.clear()
        super()._load()

    def _burst(self, numbers: Sequence[int]) -> Burst:
        entry, runtime = self._entry, self._runtime
        handle, _ = self._prepare(entry, self._known(entry, self._requests[0]), "run")
        if new := {*numbers} - self._stocked:
            runtime.stock({n: [*self._known(entry, self._requests[n]).values()] for n in new})
            if not self._stocked:  # Each client that came at once would have the graph optimized.
                runtime.burst(handle, numbers[:1], 1)
            self._stocked |= new
            runtime.burst(handle, numbers, self._clients)
        return runtime.burst(handle, numbers, self._clients)
