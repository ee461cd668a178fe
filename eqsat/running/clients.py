"""A model in a worker that is set up as a server, with many clients calling it at once."""

from collections.abc import Mapping, Sequence

from eqsat.running import Feeds
from eqsat.running.session import Failure, Session, Subject
from eqsat.running.workers import Worker
from eqsat.tfapi.clients import Burst

CROWD = 10
"""For each so many clients, a request gets its deadline once more: it may wait for all of them."""


class SharedSession(Session):
    """The worker must be a server. `seconds` is the deadline of a request that has no company."""

    def __init__(
        self,
        subject: Subject,
        worker: Worker,
        entry: str,
        requests: Mapping[str, Feeds],
        *,
        seconds: float,
        threads: int,
    ) -> None:
        super().__init__(subject, worker.runtime, served=True, seconds=seconds, threads=threads)
        self._entry, self._requests = entry, requests
        self._stocked: set[str] = set()

    def burst(self, names: Sequence[str], clients: int) -> Burst | Failure:
        """These requests. If any is new to the session, all are sent once before the clock runs."""
        return self._attempt(lambda: self._burst(names, clients))

    def _load(self) -> None:
        self._stocked.clear()
        super()._load()

    def _burst(self, names: Sequence[str], clients: int) -> Burst:
        entry, runtime = self._entry, self._runtime
        handle, _ = self._prepare(entry, self._known(entry, self._requests[names[0]]), "run")
        new = {*names} - self._stocked
        runtime.stock({name: [*self._known(entry, self._requests[name]).values()] for name in new})
        if not self._stocked:  # Each client that came at once would have the graph optimized.
            runtime.burst(handle, names[:1], 1)
        self._stocked |= new
        runtime.seconds += self.seconds * (clients // CROWD)
        if new:
            runtime.burst(handle, names, clients)
        return runtime.burst(handle, names, clients)
