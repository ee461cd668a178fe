"""From the chosen terms to nodes with edges: AFTER becomes control edges again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eqsat.egraph.lift.graph import Lifted
from eqsat.egraph.select.selection import Selection
from eqsat.egraph.terms.enodes import AFTER, Call, EClass, Term
from eqsat.egraph.terms.table import DOORS, reads_all_inputs
from eqsat.graphs.names import CONTROL, Edge
from eqsat.graphs.order import reached
from eqsat.ops.operations import Operation
from rewrites.ops import MERGES, SWITCHES
from rewrites.runtime.hazards import MERGED
from rewrites.runtime.kernels import HEEDS_CONST


@dataclass(eq=False, slots=True)
class Step:
    """A node of the result, before it has a name."""

    operation: Operation
    inputs: list[tuple[Step, int]]
    controls: list[Step]
    eclass: EClass
    call: Call | None = None
    """None for an Identity or a Const that only the wiring needs."""
    pivot: Step | None = None
    """Within a v1 loop: a node of that frame which runs whenever this one does."""
    name: str = ""


class Port(NamedTuple):
    """Where a class's value comes from, and what else its readers must wait for."""

    step: Step | None
    port: int
    eclass: EClass
    controls: tuple[Step, ...] = ()


@dataclass
class Wiring:
    lifted: Lifted
    keeps_bits: bool
    ports: dict[EClass, Port] = field(default_factory=dict)
    steps: dict[Any, Step] = field(default_factory=dict)
    """In an order in which inputs come first, back edges aside."""
    has_frames: bool = False

    def add(self, term: Term, fused: dict[EClass, Port]) -> Port:
        call = term.call
        inputs = [fused.get(x.eclass) or self.ports[x.eclass] for x in call.inputs]
        if call.op == AFTER:
            waits = (*inputs[0].controls, *self._waits(inputs[1:]))
            return inputs[0]._replace(controls=waits)
        controls = self._waits(self.ports[x.eclass] for x in call.controls)
        if call.op == "NoOp" and not call.is_pinned and len(controls) < 2:
            return Port(None, CONTROL, term.eclass, tuple(controls))
        if call.op in MERGES:
            # A Merge ignores dead control inputs, so each input must wait for its own.
            inputs = [self.settled(port) for port in inputs]
        elif any(port.controls for port in inputs) and reads_all_inputs(call.operation):
            plain = (x for x, port in zip(call.inputs, inputs, strict=True) if not port.controls)
            implied = self.lifted.table.needs_of(plain)
            inputs = [self._without_implied(port, implied) for port in inputs]
        if _is_biased_convolution(call, inputs):
            waits = tuple(dict.fromkeys([*controls, *inputs[0].controls, *inputs[1].controls]))
            inputs, controls = [port._replace(controls=()) for port in inputs], []
            waiter = 0 if self._source_to_keep(call) == "Const" else 1
            inputs[waiter] = self.settled(inputs[waiter]._replace(controls=waits))
        step = self._step(call.operation, inputs, controls, term.eclass, call)
        return Port(step, term.port, term.eclass)

    def settled(self, port: Port) -> Port:
        """The value on a node that does the waiting itself."""
        if not port.controls:
            return port
        return Port(self._copy(port), 0 if port.step else CONTROL, port.eclass)

    def fetch(self, edge: Edge, term: Term) -> Step:
        """Make a node that has the fetch's name and device."""
        port = self.settled(self.ports[term.eclass])
        original = self.lifted.calls[edge.node]
        step = port.step
        if not (original.is_pinned or (step and port.port == 0 and _can_stand_for(step, original))):
            step = self._copy(port, original.operation.device, key=edge)
        assert step
        step.name = edge.node
        return step

    def _source_to_keep(self, call: Call | None) -> str | None:
        """The op that gave an input such as a filter, where the last bit depends on it."""
        if not (self.keeps_bits and call and call.op in HEEDS_CONST and call.source is not None):
            return None
        return self.lifted.calls[Edge.parse(call.source.input[HEEDS_CONST[call.op]]).node].op

    def _without_implied(self, port: Port, implied: int) -> Port:
        """Without the waits for anchors that have run anyway."""
        bit = self.lifted.table.anchors.bit
        kept = (
            step
            for step in port.controls
            if step.eclass.needs & ~implied or not any(bit(t) & implied for t in step.eclass.terms)
        )
        return port._replace(controls=tuple(kept))

    def _copy(self, port: Port, device: str | None = None, key: Any = None) -> Step:
        """An Identity of the value, or another Const, that takes over its control edges."""
        operations, facts = self.lifted.table.operations, port.eclass.facts
        if port.step is None:
            operation = operations.applied("NoOp", {}, [], device or "")
            return self._step(operation, [], port.controls, port.eclass, key=key)
        device = port.step.operation.device if device is None else device
        constant = port.step.operation.constant
        is_framed = any(control.pivot for control in port.controls) and not port.step.pivot
        if facts.constant and (is_framed or (constant and constant.stored_bytes < 256)):
            operation = operations.of_constant(facts.constant, device)
            waits = [*port.controls, *(port.step.controls if constant else ())]
            return self._step(operation, [], waits, port.eclass, key=key)
        return self._identity(port, device, key)

    def _identity(self, port: Port, device: str, key: Any = None) -> Step:
        dtypes = [port.eclass.facts.dtype]
        operation = self.lifted.table.operations.applied("Identity", {}, dtypes, device)
        return self._step(operation, [port], [], port.eclass, key=key)

    def _waits(self, ports: Iterable[Port]) -> list[Step]:
        waits: list[Step] = []
        for port in ports:
            step = port.step
            is_partial = step and (step.operation.op in SWITCHES or step.operation.calls_function)
            if is_partial and port.port != CONTROL:
                # An edge from the node itself would fire in both branches, or without the result.
                step = self._copy(port._replace(controls=()))
            waits += port.controls
            waits += [] if step is None else step.controls if step.operation.constant else [step]
        return list(dict.fromkeys(waits))

    def _step(
        self,
        operation: Operation,
        inputs: Sequence[Port],
        controls: Sequence[Step],
        eclass: EClass,
        call: Call | None = None,
        key: Any = None,
    ) -> Step:
        waits, pivot = dict.fromkeys(controls), None
        if self.has_frames:
            before = [*controls, *[s for port in inputs for s in (port.step, *port.controls)]]
            pivot = next((step.pivot for step in before if step and step.pivot), None)
        if pivot:
            inputs = [self._in_frame(port, pivot) for port in inputs]
        if self._source_to_keep(call) not in (None, "Const"):
            inputs, at = list(inputs), HEEDS_CONST[operation.op]
            if (source := inputs[at].step) and source.operation.constant:
                copy = self._identity(inputs[at], source.operation.device)
                inputs[at] = Port(copy, 0, copy.eclass)
        reads = []
        for port in inputs:
            reads += [(port.step, port.port)] if port.step else []
            if port.controls:
                waits |= dict.fromkeys(port.controls)
        controls = []
        if waits:
            sources = {source for source, _ in reads if source.operation.op not in SWITCHES}
            controls = [w for w in waits if w not in sources or not reads_all_inputs(operation)]
            controls = list(dict.fromkeys(map(self._awaitable, controls)))
        key = (key, call if call and call.is_unique else operation, *reads, *controls)
        if (step := self.steps.get(key)) is None:
            step = self.steps[key] = Step(operation, reads, controls, eclass, call, pivot)
            if operation.op in DOORS:
                step.pivot = step if eclass.frame else None
                self.has_frames |= bool(eclass.frame)
        step.call = step.call or call
        return step

    def _awaitable(self, step: Step) -> Step:
        """The way round the hazard `awaited_input`."""
        if step.operation.op not in MERGED:
            return step
        return self._identity(Port(step, 0, step.eclass), step.operation.device)

    def _in_frame(self, port: Port, pivot: Step) -> Port:
        """Constants belong to no frame in the e-graph. In a graph, a control edge puts them in."""
        if port.step is None or port.step.pivot or not port.eclass.facts.constant:
            return port
        is_placed = any(control.pivot for control in port.controls)
        return self.settled(port if is_placed else port._replace(controls=(*port.controls, pivot)))


def _is_biased_convolution(call: Call, inputs: Sequence[Port]) -> bool:
    """Whether it may be a part of one. One of its inputs must then do the waiting.

    Control edges keep the runtime from fusing the two ops, and equal ones make oneDNN abort.
    """
    layer = inputs[0].step if call.op == "BiasAdd" else None
    return (layer.operation.op if layer else call.op) == "Conv2D"


def _can_stand_for(step: Step, original: Call) -> bool:
    """Whether the step may take the name of a fetched node, without robbing another of its own."""
    call = step.call
    is_other = call and call.source is not None and step.operation is not original.operation
    is_free = not step.name and not (call and call.is_pinned)
    return is_free and not is_other and step.operation.device == original.operation.device


def wire(lifted: Lifted, selection: Selection, *, keeps_bits: bool = False) -> list[Step]:
    """The nodes of the result, inputs first. Only fetched ones have names yet."""
    wiring = Wiring(lifted, keeps_bits)
    for eclass, chain in selection.chains.items():
        fused: dict[EClass, Port] = {}
        for term in chain:
            fused[term.eclass] = wiring.add(term, fused)
        wiring.ports[eclass] = fused[eclass]
    for merge, ends in lifted.back_edges.items():
        ports = (wiring.ports.get(term.eclass) for term in merge.terms.values())
        if (port := next(filter(None, ports), None)) and port.step:
            for position, end in ends.items():
                source = wiring.ports[end.eclass].step
                assert source
                port.step.inputs.insert(position, (source, 0))
    roots = [wiring.fetch(edge, term) for edge, term in lifted.fetches.items()]
    roots += filter(None, (wiring.ports[term.eclass].step for term in lifted.kept))
    live = reached(roots, lambda step: [source for source, _ in step.inputs] + step.controls)
    return [step for step in wiring.steps.values() if step in live]
