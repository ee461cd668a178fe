"""Running the original on inputs with teeth, and keeping what it answered."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, takewhile, zip_longest

import numpy as np

from eqsat.checking.differential.coverage import Coverage
from eqsat.checking.inputs.effort import Effort, effort_for, is_small, most_examples
from eqsat.checking.inputs.feeds import Domains, Sampling
from eqsat.checking.inputs.leeway import explore
from eqsat.checking.inputs.plan import (
    Layout,
    Probe,
    example_probes,
    make_probe,
    openings,
    plan,
    row_elements,
)
from eqsat.checking.inputs.values import Kind
from eqsat.checking.tolerance import RTOL, Regime, peak
from eqsat.given import MOST_BYTES, size_of
from eqsat.graphs.order import reached
from eqsat.resources import asks_too_much
from eqsat.running.flow import Flow
from eqsat.running.session import PATIENCE, SECONDS, Failure, Outcome, Session, Subject
from eqsat.running.state import changes_state
from eqsat.tfapi import tf
from rewrites.ops import BLURS


@dataclass(frozen=True, eq=False)
class Exchange:
    entry: str
    probe: Probe
    outcome: Outcome
    served: Mapping[bool, Outcome] = field(default_factory=dict)
    """What the same model answers under the default runtime, by the setting of oneDNN."""


@dataclass(frozen=True, eq=False)
class Recording:
    calls: Sequence[Exchange] = field(repr=False)
    stateful: bool
    """The calls form one sequence, which starts anew after each failure."""
    precision: float
    """The RTOL of the coarsest dtype that the model computes in."""
    notes: tuple[str, ...] = ()
    """On the parts of the model that the calls did not reach."""
    hollow: frozenset[tuple[str, str]] = frozenset()
    """The entries and keys of the outputs whose static shapes leave no room for a value."""
    domains: Domains = field(default_factory=dict, repr=False)
    """From which the inputs were drawn."""
    seconds: float = PATIENCE * SECONDS
    """The deadline of a small model that makes these calls again."""
    convolves: bool = False
    """On an empty batch, oneDNN then gives outputs of any empty shape."""

    @cached_property
    def typical(self) -> dict[tuple[str, str], float]:
        """The usual size of each output of each entry."""
        peaks: dict[tuple[str, str], list[float]] = {}
        for call in self.calls:
            if call.probe.regime is Regime.ORDINARY and not isinstance(call.outcome, Failure):
                for key, value in call.outcome.items():
                    peaks.setdefault((call.entry, key), []).append(peak(value))
        return {output: statistics.median_low(sizes) for output, sizes in peaks.items()}

    @property
    def served_calls(self) -> list[int]:
        """The calls that are made as served too: the runtime promises nothing for extremes."""

        def is_usual(index: int) -> bool:
            probe = self.calls[index].probe
            # What oneDNN makes of an empty batch depends on the spelling.
            is_empty = probe.odd_sizes and not all(value.size for value in probe.feeds.values())
            return probe.is_mild and not is_empty

        usual = (takewhile if self.stateful else filter)(is_usual, range(len(self.calls)))
        return [index for index in usual if not isinstance(self.calls[index].outcome, Failure)]

    def leading_to(self, index: int) -> Sequence[Exchange]:
        """The calls that it takes to repeat this one, itself included."""
        start = index
        while self.stateful and start and not isinstance(self.calls[start - 1].outcome, Failure):
            start -= 1
        return self.calls[start : index + 1]


def record(
    subject: Subject,
    runner: Session,
    coverage: Coverage,
    domains: Domains,
    sampling: Sampling,
    level: int,
) -> Recording:
    """Call each entry in turn, so that what one writes is seen by the others.

    The runner is that of the coverage's subject.
    """
    calls: list[Exchange] = []
    stateful = changes_state(op for flow in subject.flows.values() for op in flow.ops)
    rng = np.random.default_rng(sampling.seed)

    def probes(name: str) -> Iterator[Probe]:
        """The entry's inputs. After each yield, `latest` holds the answer."""

        def has_run() -> bool:
            return not isinstance(latest[name].outcome, Failure)

        inputs = domains[name]
        effort = effort_for(subject.flows[name], row_elements(inputs))
        opening = None
        for attempt in openings(inputs, batch=2 if effort is Effort.LEAN else 3):
            yield make_probe(inputs, *attempt, rng)
            outcome = latest[name].outcome
            if not isinstance(outcome, Failure):
                opening = attempt
                if not outcome or any(value.size for value in outcome.values()):
                    break
        answer = {} if isinstance(outcome, Failure) else outcome
        size = sum(v.size for v in (*latest[name].probe.feeds.values(), *answer.values()))
        if effort is not Effort.LEAN and is_small(subject.flows.values(), size):
            effort = Effort.THOROUGH
        if opening:
            layout = yield from explore(inputs, *opening, effort, rng, has_run)
            opening = layout, opening[1]
        if opening and sampling.batch_size:
            batch = replace(opening[0], batch=sampling.batch_size)
            yield make_probe(inputs, batch, opening[1], rng)
        if opening or effort is Effort.THOROUGH:
            start = opening or (Layout(3), Kind.UNIT)
            finite = level == 2 and _overflows_on_nan(subject.flows[name])
            wishes = {"finite": finite, "vast": sampling.vast, "single": sampling.single}
            yield from plan(inputs, start, level, effort, rng, **wishes)

    def examples() -> Iterator[tuple[str, Probe]]:
        """As far as there is room for their answers. With state, they keep their order."""
        given = [*_in_turn({name: example_probes(domains[name], rng) for name in domains})]
        if stateful:
            places: dict[object, int] = {r: at for at, r in enumerate(sampling.examples)}
            given.sort(key=lambda call: places[call[1].request])
        size, most = 0, most_examples(subject.flows.values()) if sampling.is_brief else math.inf
        for at, (name, probe) in enumerate(given):
            if (size >= MOST_BYTES or at >= most) and name in latest:
                run, known = (len({p.request for _, p in of}) for of in (given[:at], given))
                limit = f"their answers fill {MOST_BYTES // 10**6} MB"
                limit = "the model is large and has a loop" if at >= most else limit
                notes.append(f"only {run} of {known} requests were run, since {limit}")
                return
            yield name, probe
            size += size_of(latest[name].outcome)

    latest: dict[str, Exchange] = {}
    notes: list[str] = []
    spoiled = False
    for name, probe in chain(examples(), _in_turn({name: probes(name) for name in domains})):
        spoiled |= stateful and probe.regime is Regime.HUGE
        if spoiled and probe.regime is Regime.VAST:
            continue
        probe = replace(probe, regime=Regime.HUGE) if spoiled else probe
        outcome = runner.call(name, probe.feeds)
        if probe.is_bagged and isinstance(outcome, Failure):
            probe = replace(probe, odd_sizes=True)
        latest[name] = Exchange(name, probe, outcome)
        calls.append(latest[name])
        if isinstance(outcome, Failure) and (outcome.is_fatal or _is_insatiable(calls)):
            return Recording(calls, stateful, _precision(subject))
        if isinstance(outcome, Failure) and stateful:
            coverage.collect(runner)
            runner.reset()
    coverage.collect(runner)
    hollow = _hollow(subject, calls, runner)
    return Recording(calls, stateful, _precision(subject), (*notes, *coverage.notes), hollow)


def _in_turn(probes: Mapping[str, Iterator[Probe]]) -> Iterator[tuple[str, Probe]]:
    for turn in zip_longest(*probes.values()):
        yield from ((name, probe) for name, probe in zip(probes, turn, strict=True) if probe)


def _is_insatiable(calls: Sequence[Exchange]) -> bool:
    """oneDNN's allocator waits ten seconds before it refuses, so the first two calls settle it."""
    refused = (isinstance(c.outcome, Failure) and asks_too_much(c.outcome.message) for c in calls)
    return len(calls) > 1 and all(refused)


def _hollow(
    subject: Subject, calls: Sequence[Exchange], runner: Session
) -> frozenset[tuple[str, str]]:
    empty = {
        (call.entry, key): subject.entries[call.entry].fetches[key]
        for call in calls
        if not isinstance(call.outcome, Failure)
        for key, value in call.outcome.items()
        if not value.size
    }
    if not empty or runner.start():
        return frozenset()
    return frozenset(key for key, edge in empty.items() if 0 in (runner.type_of(edge)[1] or ()))


def _overflows_on_nan(flow: Flow) -> bool:
    """Whether a layer may follow a MaxPool, which gives the lowest float for a window of NaN.

    The layer's sums then overflow or not as its weights are grouped, which level 2 leaves open.
    """
    if not any(op.startswith("MaxPool") for op in flow.ops):
        return False
    layers = [site for site, node in flow.nodes.items() if node.op in BLURS]
    operands = (x for site in layers for x in flow.operands(site))
    seen = reached(operands, lambda value: flow.operands(value) + flow.aliases(value))
    return any(flow.op(value).startswith("MaxPool") for value in seen)


def _precision(subject: Subject) -> float:
    dtypes = {
        node.attr["T"].type
        for flow in subject.flows.values()
        for node in flow.nodes.values()
        if "T" in node.attr and node.op != "Identity"
    }
    return max((RTOL.get(tf.as_dtype(dtype).name, 0) for dtype in dtypes if dtype), default=0)
