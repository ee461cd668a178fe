"""How far a long task has come, and how long it will still take.

Work says what it consists of with `counted`, `counting` or `phases`, which cost next to nothing and
may nest. A thread of the task that is `tracked` logs the state, however silent the work is.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from operator import length_hint
from threading import Event, Thread
from time import monotonic
from typing import TypeVar

log = logging.getLogger(__name__)

PROGRESS = logging.INFO + 1
"""The level of these lines, by which they are known after a batch's worker has forwarded them."""
logging.addLevelName(PROGRESS, "PROGRESS")

EVERY = 10.0
"""The seconds before the first line, and between two."""

FEW = 5
"""Of more parts than so many, the first does not count for the pace."""

Item = TypeVar("Item")


@dataclass(eq=False)
class Count:
    """Work in parts, each with a name and its usual share of the time."""

    parts: Sequence[tuple[str, float]]
    abreast: int = 1
    """So many parts are under way at a time."""
    done: int = 0
    began: float = field(default_factory=lambda: monotonic())
    spent: float = 0.0
    """The seconds of those that are done."""
    first: float = 0.0
    """Of the first, which often has to load or warm up something for all."""

    def advance(self, parts: int = 1) -> None:
        self.done, self.spent = self.done + parts, monotonic() - self.began
        self.first = self.first or self.spent

    def seconds_left(self, of_this_part: float | None) -> float:
        """At the pace so far. What has no pace yet, or is overdue, is taken to be half done."""
        shares, now = [share for _, share in self.parts], monotonic() - self.began
        done, running = min(self.done, len(shares) - 1), now - self.spent
        skipped = int(len(shares) > FEW and self.abreast == 1)
        if skipped and done <= skipped:
            return now + (of_this_part or 0)
        past, shares, done = self.spent - self.first * skipped, shares[skipped:], done - skipped
        if of_this_part is None:
            usual = past / sum(shares[:done]) * shares[done] if done else 0
            of_this_part = usual - running if running < usual else running
        begun = max(done + 1, self.abreast)
        pace = (past + running + of_this_part) / sum(shares[:begun])
        return of_this_part + pace * sum(shares[begun:])

    def __str__(self) -> str:
        if self.abreast > 1:
            return f"{self.done} of {len(self.parts)} done"
        at = min(self.done, len(self.parts) - 1)
        return f"{self.parts[at][0]} {at + 1} of {len(self.parts)}"


@dataclass
class Task:
    name: str
    counts: list[Count] = field(default_factory=list)
    """Each is of the current part of the one before."""
    began: float = field(default_factory=lambda: monotonic())

    def __str__(self) -> str:
        counts, left = [*self.counts] or [Count([("step", 1)], began=self.began)], 0.0
        for count in reversed(counts):
            left = count.seconds_left(None if count is counts[-1] else left)
        head = f"{self.name} for {monotonic() - self.began:.0f} s"
        shown = [count for count in counts if len(count.parts) > 1] or counts[:1]
        return f"{head}, about {_rounded(left)} left: {' > '.join(map(str, shown))}"


_task: ContextVar[Task | None] = ContextVar("task", default=None)


@contextmanager
def tracked(name: str) -> Iterator[Task]:
    """Within another task, it is that one."""
    if task := _task.get():
        yield task
        return

    def tell() -> None:
        while not over.wait(EVERY):
            log.log(PROGRESS, "%s", str(task))

    task, over = Task(name), Event()
    teller = Thread(target=tell, daemon=True)
    token = _task.set(task)
    teller.start()
    try:
        yield task
    finally:
        over.set()
        _task.reset(token)
        teller.join()


@contextmanager
def _opened(count: Count) -> Iterator[Count]:
    counts = task.counts if (task := _task.get()) and count.parts else []
    counts.append(count)
    try:
        yield count
    finally:
        counts.remove(count)


@contextmanager
def counting(name: str, total: int, abreast: int = 1) -> Iterator[Count]:
    """So many like parts. Any thread may `advance` the count."""
    with _opened(Count([(name, 1.0)] * total, abreast)) as count:
        yield count


def counted(name: str, items: Iterable[Item], total: int = 0) -> Iterator[Item]:
    """The total is for items that have no length."""
    with counting(name, length_hint(items, total)) as count:
        for item in items:
            yield item
            count.advance()


@contextmanager
def phases(shares: Mapping[str, float]) -> Iterator[None]:
    """Unlike parts, of which the first starts at once. One without a share will not take place."""
    with _opened(Count([(f"{name}, step", share) for name, share in shares.items() if share])):
        yield


def begin(phase: str) -> None:
    """Of the innermost `phases` that have one of this name, if any do."""
    for count in reversed(task.counts if (task := _task.get()) else []):
        names = [name for name, _ in count.parts]
        if (name := f"{phase}, step") in names:
            return count.advance(names.index(name) - count.done)
    return None


def _rounded(seconds: float) -> str:
    if seconds < 90:
        return f"{max(5 * round(seconds / 5), 5)} s"
    return f"{seconds / 60:.0f} min"
