"""Which model runs where, and on which calls, so that a large one is loaded few times.

The second model always answers every ordinary input as served, under both settings. What serves
only to explain a difference, or to find a rare one, is tried on an input or two until one shows.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from eqsat.checking.differential.record import Recording
from eqsat.checking.inputs.effort import is_large, may_crawl
from eqsat.checking.tolerance import Tolerance
from eqsat.running.flow import Value
from eqsat.running.session import Subject
from eqsat.tfapi.runtime import uses_onednn

OWN_SHARE = 0.1
"""An entry with fewer nodes of its own does the work of another."""


@dataclass(frozen=True)
class Schedule:
    subjects: tuple[Subject, ...]
    is_large: bool
    """Another copy would matter: one worker lives at a time, and few answers are kept."""
    in_eigen: bool
    """The models run as written without oneDNN, though this process has it."""
    crawls: bool
    """As written, oneDNN may take minutes for a batch of one."""
    crawl_as_served: Collection[Subject]

    @classmethod
    def of(cls, *subjects: Subject, tolerance: Tolerance | None = None) -> "Schedule":
        """Given a tolerance, Eigen is taken where that is quicker; its worker is needed anyway.

        Not if oneDNN's bits are promised, or if an op that is not public may have no other kernel.
        """
        flows = [flow for subject in subjects for flow in subject.flows.values()]
        large, crawls = is_large(flows), may_crawl(flows)
        is_public = not any(op[0] == "_" for subject in subjects for op in subject.ops)
        is_free = tolerance is not None and not tolerance.same_bits and is_public
        slow = [subject for subject in subjects if may_crawl(subject.flows.values(), served=True)]
        # Eigen is many times slower on a decoder's few rows by transposed weights.
        is_quicker = crawls or (large and not any(flow.loop_conditions for flow in flows))
        return cls(subjects, large, uses_onednn() and is_free and is_quicker, crawls, slow)

    @property
    def written_with_onednn(self) -> bool:
        return uses_onednn() and not self.in_eigen

    @property
    def has_single_rows(self) -> bool:
        """Whether batches of one are made up. A model that is recorded alone gets them anyway."""
        _, *seconds = self.subjects
        is_slow = self.crawls and self.written_with_onednn
        return not any(is_slow or second in self.crawl_as_served for second in seconds)

    def leading(self, recording: Recording, *subjects: Subject) -> list[int]:
        """The calls to serve, headed by the one after which each model's footprint is taken."""
        calls = recording.served_calls
        if recording.stateful or not any(s in self.crawl_as_served for s in subjects):
            return calls
        first = next((index for index in calls if _has_rows(recording, index)), None)
        return sorted(calls, key=lambda index: index != first)

    def samples_with_onednn(
        self, subject: Subject, recording: Recording, calls: Sequence[int]
    ) -> bool:
        """oneDNN gets more wrong, so a sample is served with it, unless that might take minutes."""
        return subject not in self.crawl_as_served or all(_has_rows(recording, i) for i in calls)


def one_of_each(subject: Subject, recording: Recording, calls: Sequence[int]) -> Sequence[int]:
    """The first call of each entry that has work of its own."""
    if recording.stateful:
        return calls
    chosen, seen = [], set[Value]()
    for index in calls:
        nodes = subject.flows[recording.calls[index].entry].nodes.keys()
        if len(nodes - seen) > OWN_SHARE * len(nodes):
            chosen.append(index)
            seen |= nodes
    return chosen


def _has_rows(recording: Recording, index: int) -> bool:
    return all(value.shape[:1] != (1,) for value in recording.calls[index].probe.feeds.values())
