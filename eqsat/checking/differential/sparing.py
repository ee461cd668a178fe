"""Loading a large model few times.

The second model always answers every ordinary input as served, under both settings. What serves
only to explain a difference, or to find a rare one, is tried on an input or two until one shows.
"""

from collections.abc import Mapping, Sequence

from eqsat.checking.differential.deviations import Judge
from eqsat.checking.differential.record import Recording
from eqsat.checking.differential.serving import Answers, Servers
from eqsat.checking.inputs.effort import may_crawl
from eqsat.checking.tolerance import Tolerance
from eqsat.running.flow import Value
from eqsat.running.session import Failure, Subject
from eqsat.tfapi.runtime import uses_onednn

OWN_SHARE = 0.1
"""An entry with fewer nodes of its own does the work of another."""

SPARED = "; the first model is large, and was served on one of them"


def suits_eigen(subjects: Sequence[Subject], servers: Servers, tolerance: Tolerance) -> bool:
    """Whether to run them as written in the worker without oneDNN, which is needed anyway.

    Not if oneDNN's bits are promised, or if an op that is not public may have no other kernel.
    """
    if uses_onednn() and (
        tolerance.same_bits or any(op[0] == "_" for subject in subjects for op in subject.ops)
    ):
        return False
    crawls = uses_onednn() and any(may_crawl(subject.flows.values()) for subject in subjects)
    return (servers.is_large or crawls) and servers.is_remote(False)


def spares_single_rows(first: Subject, second: Subject, servers: Servers) -> bool:
    """Whether each made-up batch of one might take many seconds."""
    flows = [*first.flows.values(), *second.flows.values()]
    as_written = uses_onednn() and not servers.in_eigen and may_crawl(flows)
    return as_written or may_crawl(second.flows.values(), served=True)


def answers_all(subject: Subject, recording: Recording | Failure) -> bool:
    calls = () if isinstance(recording, Failure) else recording.calls
    answered = {call.entry for call in calls if not isinstance(call.outcome, Failure)}
    return all(entry.optional or name in answered for name, entry in subject.entries.items())


def leading(subjects: Sequence[Subject], recording: Recording) -> list[int]:
    """The calls to serve, headed by the one after which each model's footprint is taken."""
    calls = recording.served_calls
    if recording.stateful or not any(may_crawl(s.flows.values(), served=True) for s in subjects):
        return calls
    first = next((index for index in calls if _has_rows(recording, index)), None)
    return sorted(calls, key=lambda index: index != first)


def sampled(
    subject: Subject, recording: Recording, servers: Servers, calls: Sequence[int]
) -> dict[bool, Answers]:
    """Under one setting: with oneDNN, which gets more wrong, unless that might take minutes."""
    is_single = not all(_has_rows(recording, index) for index in calls)
    crawls = is_single and may_crawl(subject.flows.values(), served=True)
    settings = servers.settings[-1:] if crawls else servers.settings[:1]
    asked = servers.serve(subject, recording, calls, settings)
    return {onednn: future.result() for onednn, future in asked.items()}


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


def is_off(judge: Judge, answers: Mapping[bool, Answers]) -> bool:
    return any(judge.is_off(*answer) for of in answers.values() for answer in of.items())


def _has_rows(recording: Recording, index: int) -> bool:
    return all(value.shape[:1] != (1,) for value in recording.calls[index].probe.feeds.values())
