"""Finding where and why the runtime changes the answers of a model that eqsat has not touched."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from eqsat.checking.differential.counterparts import Slice
from eqsat.checking.differential.deviations import Judge, has_steps
from eqsat.checking.differential.first_difference import inlined, parts
from eqsat.checking.differential.record import Recording
from eqsat.checking.differential.replay import Mismatch, repeat
from eqsat.checking.differential.serving import SETTINGS, Servers
from eqsat.checking.tolerance import Regime
from eqsat.checking.verdict import Misserved
from eqsat.costs.machine import RUNTIMES
from eqsat.graphs.copies import origin
from eqsat.graphs.edits import needed
from eqsat.graphs.names import Edge
from eqsat.running.session import Failure, Outcome, Session, Subject
from eqsat.shields.hazards import hazards_in
from eqsat.tfapi import NodeDef
from eqsat.tfapi.runtime import Kernel, uses_onednn
from rewrites.ops import BLURS, COPIES, REDUCTIONS
from rewrites.runtime.entries import RuntimeRewrite

SEARCHES = 4
"""For each setting. Further outputs that are off are put down to the last node that was found."""
PROBES = 16
"""Each costs a load of the model."""
FUSED_DEPTH = 6
"""So far before the last node of a fused group, the telling part of its pattern may end."""


def cause_of(node: NodeDef, kernel: Kernel | None, failure: Failure | None) -> str:
    """Why the runtime gets this node wrong. `kernel` is what it made of the node, if that ran."""
    if failure:
        return f"the runtime's rewrite of this {node.op} does not run"
    if kernel is None:
        return f"the runtime replaces this {node.op}"
    if kernel.op == node.op:
        return f"the runtime rewrites the inputs of this {node.op}"
    fused = f" ({', '.join(kernel.fused_ops)})" if kernel.fused_ops else ""
    return f"the runtime puts {kernel.op}{fused} in the place of this {node.op}"


def find_misserved(
    subject: Subject, judge: Judge, servers: Servers
) -> tuple[tuple[Misserved, ...], list[str]]:
    """The faults in the served answers that the judge's recording holds, and notes."""
    found: dict[tuple[str | None, str], Misserved] = {}
    notes = []
    for onednn in servers.settings:
        finding = None
        for number, fault in enumerate(_faults(judge, onednn)):
            search = _Search(subject, judge.recording, servers, fault, onednn)
            if failure := search.lacking_kernel():
                notes.append(f"the first model needs oneDNN, and without it: {failure.message}")
                break
            if number < SEARCHES:
                finding = search.finding()
            elif finding:
                finding = replace(finding, outputs=search.outputs, signature=search.signature)
            if finding:
                key = finding.signature, finding.node
                found[key] = _merged(found.get(key, finding), finding)
    return tuple(found.values()), notes


def _faults(judge: Judge, onednn: bool) -> Iterator[Mismatch]:
    """For each output, and for failing, the first on an ordinary input."""
    seen = set[tuple[str, str | None]]()
    for index, call in enumerate(judge.recording.calls):
        if onednn not in call.served or call.probe.regime is not Regime.ORDINARY:
            continue
        answer = call.served[onednn]
        keys = [None] if isinstance(answer, Failure) else [*answer]
        if not {(call.entry, key) for key in keys} <= seen:
            for fault in judge.faults(index, answer):
                if (call.entry, fault.output) not in seen:
                    seen.add((call.entry, fault.output))
                    yield fault


def _merged(one: Misserved, other: Misserved) -> Misserved:
    return replace(
        one,
        onednn=tuple(onednn for onednn in SETTINGS if onednn in one.onednn + other.onednn),
        outputs=tuple(dict.fromkeys(one.outputs + other.outputs)),
    )


class _Search:
    """For the node behind one fault."""

    def __init__(
        self,
        subject: Subject,
        recording: Recording,
        servers: Servers,
        fault: Mismatch,
        onednn: bool,
    ) -> None:
        self._subject, self._recording, self._servers = subject, recording, servers
        self._fault, self._onednn = fault, onednn
        self._call = recording.calls[fault.index]
        entry, served = subject.entries[self._call.entry], self._call.served[onednn]
        self._failure = served if isinstance(served, Failure) else None
        self.signature, self._fetches = entry.signature, entry.fetches
        self.outputs = (fault.output,) if fault.output else (*entry.fetches,)

    def lacking_kernel(self) -> Failure | None:
        """Without oneDNN some graphs do not even run as written, such as those in NCHW."""
        if self._failure and not self._onednn and uses_onednn():
            written = self._run(self._fetches, False, served=False)
            return written if isinstance(written, Failure) else None
        return None

    def finding(self) -> Misserved | None:
        """None if it turns out to be rounding."""
        self._subject = inlined(self._subject)
        ways = [Slice(self._subject, self._call.entry, key) for key in self.outputs]
        if self._failure:
            node, kernel = ways[0].nodes[self._failing(ways, self._failure)], None
            problem = f"the call fails: {self._failure.message}"
        else:
            if (name := self._parting(ways[0])) is None:
                return None
            node, problem = ways[0].nodes[name], self._fault.problem
            with self._session(self._subject, self._onednn, served=True) as runner:
                kernel = runner.kernels(self._call.entry, self._call.probe.feeds).get(node.name)
            # With its own kernel and inputs that agree, such a node only magnifies their rounding.
            is_kept = kernel is not None and kernel.op == node.op
            if has_steps(node) or (is_kept and node.op in REDUCTIONS | BLURS):
                return None
        cause = cause_of(node, kernel, self._failure)
        if known := self._known_hazard(ways[0], node.name):
            cause += f" ({known.name}: {known.cause.splitlines()[0]})"
        return Misserved(node.name, cause, (self._onednn,), problem, self.outputs, self.signature)

    def _known_hazard(self, way: Slice, name: str) -> RuntimeRewrite | None:
        """The entry of the catalogue that occurs at the node, or nearest before it."""
        runtime = RUNTIMES[self._onednn]
        hazards = hazards_in(self._subject.graph, way.interface)
        found = [(entry, root) for entry, root in hazards if runtime in entry.runtimes]
        near = {name}
        for _ in range(FUSED_DEPTH):
            if entry := next((entry for entry, root in found if root in near), None):
                return entry
            near = {edge.node for node in near for edge in way.sources(Edge(node, 0))}
        return None

    def _failing(self, ways: list[Slice], failure: Failure) -> str:
        named = re.search(r"\(at node (\S+)\)$", failure.message)
        if named and named[1] in ways[0].nodes:
            return named[1]
        if failure.timed_out:  # Each probe would wait as long.
            return ways[0].output.node

        def fails(edge: Edge) -> bool:
            return isinstance(self._run({edge.tensor: edge}, self._onednn), Failure)

        way = next((way for way in ways[:PROBES] if len(ways) > 1 and fails(way.output)), ways[0])
        return _earliest(way, fails)

    def _parting(self, way: Slice) -> str | None:
        """None if the values part by no more than rounding, which later nodes magnify."""
        watched = {edge.tensor: edge for edge in way.fetchable if edge.node in way.varying}
        written = self._run(watched, False, served=False)
        if isinstance(written, Failure):
            written = self._run(watched, uses_onednn(), served=False)

        slight = set()

        def differs(edge: Edge, onednn: bool) -> bool:
            # A fetched tensor is fused into nothing that follows it, so only one at a time is.
            got = self._run({**self._fetches, edge.tensor: edge}, onednn)
            if isinstance(written, Failure) or isinstance(got, Failure):
                return False
            one, other = written.get(edge.tensor), got.get(edge.tensor)
            if parts(one, other, self._recording, level=3, share=1) is False:
                slight.add(edge.node)
            return bool(parts(one, other, self._recording, level=3))

        if not self._onednn and uses_onednn() and not differs(way.output, False):
            self._onednn = True  # It is the recording that is off: oneDNN has kernels of its own.
        node = _earliest(way, lambda edge: differs(edge, self._onednn))
        if node in slight and node != way.output.node:
            return None
        # Fetching a node can keep the runtime from rewriting it, so that only its copy is wrong.
        return origin(way.nodes, Edge(node, 0), COPIES).node

    def _run(self, fetches: Mapping[str, Edge], onednn: bool, served: bool = True) -> Outcome:
        watching = self._subject.fetching(self._call.entry, fetches)
        with self._session(watching, onednn, served=served) as runner:
            return repeat(self._recording, self._fault.index, runner)

    def _session(self, subject: Subject, onednn: bool, *, served: bool) -> Session:
        return self._servers.session(subject, onednn, self._recording.seconds, served=served)


def _earliest(way: Slice, is_wrong: Callable[[Edge], bool]) -> str:
    """By bisection, a node on the way to a wrong output that is wrong while its inputs are not."""
    wrong = way.output
    suspects = [e for e in way.fetchable if e.node in way.varying and way.sources(e)]
    suspects.sort(key=lambda edge: way.position[edge.node])
    for _ in range(PROBES):
        before = needed(way.nodes, [wrong.node]).keys() - {wrong.node}
        if not (suspects := [edge for edge in suspects if edge.node in before]):
            break
        middle = suspects[len(suspects) // 2]
        if is_wrong(middle):
            wrong = middle
        else:
            cleared = needed(way.nodes, [middle.node])
            suspects = [edge for edge in suspects if edge.node not in cleared]
    return wrong.node
