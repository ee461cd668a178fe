"""The append-only table of terms. Each is made with its facts and its needs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from eqsat.egraph.terms.anchors import Anchors
from eqsat.egraph.terms.branches import branch_of
from eqsat.egraph.terms.enodes import AFTER, Call, EClass, Term
from eqsat.graphs.names import CONTROL
from eqsat.ops.constants import Constant
from eqsat.ops.facts import Facts
from eqsat.ops.inference import Inference, checks_indices
from eqsat.ops.operations import Operation, Operations
from eqsat.tfapi import NodeDef
from rewrites.language.scans import CLOSING, LOOP, STEP
from rewrites.ops import DRAWS, ENTERS, EXITS, INDEX_CHECKS, MERGES, SOURCES, SWITCHES

DOORS = ENTERS | EXITS | MERGES
"""What ran before one of these is out of reach behind it, or may not have run at all."""

OPENS = ENTERS | SWITCHES | {STEP}
"""A frame, a branch or a scan begins at one of these."""

FREE_BYTES = 1024
"""A constant of this size may always be folded: the nodes that it replaces take room too."""


class TermTable:
    def __init__(self, fold_limit: int = 0) -> None:
        self.operations = Operations()
        self.anchors = Anchors()
        self.terms: list[Term] = []
        self.calls: dict[tuple[Any, ...], Call] = {}
        """The calls that may merge, by their key."""
        self.made: list[Call] = []
        """Every call, by its id."""
        self.unsent: list[Term] = []
        """Loaded terms that egglog has not seen yet."""
        self.repeating: list[Term] = []
        """The feeds whose rows come in runs in the example requests, or their ids."""
        self._fold_limit = fold_limit
        self._inference = Inference()
        self._after = self.operations.of_node(NodeDef(op=AFTER))

    @cached_property
    def census(self) -> Counter[str]:
        """The ops of the original graph, once it has been lifted."""
        return Counter(call.op for call in self.made if call.source is not None)

    def call(
        self,
        operation: Operation,
        inputs: Sequence[Term],
        *,
        controls: Sequence[Term] = (),
        unique: bool = False,
        growth: int | None = 1,
        inherited: int = 0,
    ) -> Call:
        """Find or make a call.

        It may be folded into `growth` times the bytes of its inputs, or not at all if that is None.
        If it checks indices, it does so on behalf of the `inherited` anchors.
        """
        unique = unique or not (operation.is_pure or operation is self._after)
        waits = controls or (inputs and AFTER in [x.call.op for x in inputs])
        if waits and operation is not self._after and reads_all_inputs(operation):
            inputs, controls = self._without_implied(inputs, controls)
        if controls and not unique:
            # On a constant, a control edge hides nothing from the patterns.
            at = next((at for at, x in enumerate(inputs) if x.eclass.facts.constant), 0)
            inputs = [*inputs[:at], self.after(inputs[at], controls), *inputs[at + 1 :]]
            controls = ()
        key = (operation, *[x.eclass for x in inputs])
        if not unique and (known := self.calls.get(key)):
            return known
        call = Call(len(self.made), operation, operation.op, tuple(inputs), tuple(controls), unique)
        if not unique:
            self.calls[key] = call
        self.made.append(call)
        if growth is not None and not operation.constant:
            stored = 0
            for constant in {x.eclass.facts.constant for x in inputs}:
                stored += constant.stored_bytes if constant else 0
            call.fold_bytes = max(FREE_BYTES, growth * stored) + self._fold_limit
        call.outputs = self.infer(call)
        if not operation.constant:
            self._place(call, inherited)
        return call

    def constant(self, constant: Constant, device: str) -> Term:
        return self.term(self.call(self.operations.of_constant(constant, device), ()), 0)

    def after(self, value: Term, controls: Iterable[Term]) -> Term:
        """The value, once the controls have run."""
        if value.call.op == AFTER:
            value, controls = value.call.inputs[0], [*value.call.inputs[1:], *controls]
        kept = self._unimplied(controls, [value])
        return self.term(self.call(self._after, [value, *kept]), 0) if kept else value

    def term(self, call: Call, port: int) -> Term:
        if (term := call.terms.get(port)) is not None:
            return term
        term = call.terms[port] = Term(len(self.terms), call, port)
        self.terms.append(term)
        facts = call.outputs[port] if 0 <= port < len(call.outputs) else _unknown(call)
        depth, is_nested = 0, call.op in OPENS
        for x in call.inputs + call.controls:
            source = x.eclass
            depth = source.depth if source.depth > depth else depth
            is_nested = is_nested or bool(source.frame or source.branch or source.loop)
        terms, depth = [term], 0 if facts.constant else depth + 1
        is_literal = call.operation.constant is not None
        term.eclass = eclass = EClass(term.id, terms, terms, facts, call.needs, depth, is_literal)
        if is_nested:
            eclass.frame, eclass.branch = _frame(call), branch_of(call, port)
            eclass.loop = None if call.op in CLOSING else call.loop
        if call.op in SWITCHES and port >= 0 and not any(out.dead for out in call.outputs):
            gate = self.anchors.add(term)
            self.anchors.gates |= gate
            eclass.needs |= gate
        elif call.operation.calls_function and port >= 0:
            # The runtime computes a result of a function, and its checks, only if it is read.
            eclass.needs |= self.anchors.add(term)
        return term

    def completion(self, call: Call) -> Term:
        """The term that a control edge from this call waits for."""
        operation = call.operation
        is_single = len(operation.dtypes or ()) == 1 and not operation.calls_function
        is_value = is_single or operation.is_pure or call.op in MERGES
        return self.term(call, 0 if is_value else CONTROL)

    def infer(self, call: Call) -> list[Facts]:
        inputs = [term.eclass.facts for term in call.inputs]
        is_cut_off = call.controls and any(term.eclass.facts.dead for term in call.controls)
        if is_cut_off and call.op not in MERGES:
            return [Facts(dtype, dead=True) for dtype in call.operation.dtypes or ()]
        if call.op == AFTER:
            is_dead = any(x.dead for x in inputs)
            return [Facts(inputs[0].dtype, dead=True) if is_dead else inputs[0]]
        if call.op == "LookupTableFindV2" and _is_hash_table(call.inputs[0]):
            # Other tables may have vectors for keys or values.
            return [Facts(call.operation.all_attrs["Tout"], inputs[1].shape, inputs[1].example)]
        return self._inference.outputs(call.operation, inputs, call.id, call.fold_bytes)

    def load(self, roots: Iterable[Term]) -> list[Term]:
        """Make these terms, and all that they read, part of the e-graph. Returns the new ones."""
        loaded, pending = [], list(roots)
        while pending:
            term = pending.pop()
            if term.is_loaded:
                continue
            call = term.call
            if not call.is_loaded:
                call.is_loaded = True
                reads = call.inputs + call.controls
                pending += reads
                pending += filter(self.anchors.bit, call.terms.values())
                for x in reads:
                    readers = x.eclass.readers
                    if not readers or readers[-1] is not call:
                        readers.append(call)
            term.is_loaded = True
            loaded.append(term)
        self.unsent += loaded
        return loaded

    def forget_unloaded(self, since: int) -> None:
        """Drop what a rule made but did not use, from term number `since` on."""
        for term in self.terms[since:]:
            call = term.call
            if not call.is_loaded and not call.is_unique and self.calls.get(call.key) is call:
                del self.calls[call.key]

    def close(self) -> None:
        """Break the cycles among the terms, so that they are freed without a search for garbage."""
        for term in self.terms:
            term.eclass.node_watchers = term.eclass.fact_watchers = []
            del term.eclass
        for call in self.made:
            call.terms.clear()
            call.firing = None

    @staticmethod
    def needs_of(terms: Iterable[Term]) -> int:
        needs = 0
        for term in terms:
            needs |= term.eclass.needs
        return needs

    def _place(self, call: Call, inherited: int) -> None:
        """Work out the call's needs, and make it an anchor if it is one."""
        reads = call.inputs + call.controls
        if call.op in MERGES:
            live = [x for x in call.inputs if not x.eclass.facts.dead]
            if len(live) == 1 and call.outputs[1].constant and not call.controls:
                call.needs = live[0].eclass.needs
                return
        for term in () if call.op in DOORS else reads:
            if term.eclass.needs | call.needs != call.needs:
                call.needs = call.needs | term.eclass.needs if call.needs else term.eclass.needs
        if call.operation.calls_function:
            call.needs = call.needs & self.anchors.gates | self.needs_of(call.controls)
        if call.op == AFTER or call.op in SWITCHES or call.op in SOURCES or call.op in DRAWS:
            return
        may_skip = call.op == STEP and call.operation.all_attrs["may_skip"]
        if call.op in CLOSING and call.loop:
            has_checks = call.needs & self.anchors.in_scans & ~call.loop.needs
            call.needs &= ~self.anchors.in_scans
            if has_checks and call.op == LOOP:
                self._anchor(call)
        elif may_skip or not call.operation.is_pure or any(map(is_ref, call.inputs)):
            self._anchor(call)
        elif call.op in INDEX_CHECKS and not call.outputs[0].constant and _may_fail(call):
            call.needs |= inherited
            self.anchors.index_checks |= inherited or self._anchor(call)

    def _anchor(self, call: Call) -> int:
        term = self.completion(call)
        bit = self.anchors.add(term)
        term.eclass.needs = call.needs = call.needs | bit
        return bit

    def _without_implied(
        self, inputs: Sequence[Term], controls: Sequence[Term]
    ) -> tuple[Sequence[Term], Sequence[Term]]:
        """Drop the control edges that other inputs already stand for."""
        plain = [x for x in inputs if x.call.op != AFTER]
        if len(plain) < len(inputs):
            inputs, implied = list(inputs), self.needs_of(plain)
            for at, x in enumerate(inputs):
                if x.call.op != AFTER:
                    continue
                value, *waits = x.call.inputs
                if all(self.anchors.bit(wait) & implied for wait in waits):
                    inputs[at] = value
                implied |= x.eclass.needs
        return inputs, self._unimplied(controls, inputs) if controls else ()

    def _unimplied(self, controls: Iterable[Term], inputs: Sequence[Term]) -> list[Term]:
        implied, seen = self.needs_of(inputs), {x.eclass for x in inputs}
        kept = []
        for control in sorted(controls, key=lambda term: -term.id):
            if control.eclass not in seen and not self.anchors.bit(control) & implied:
                kept.append(control)
                seen.add(control.eclass)
                implied |= control.eclass.needs
        return kept[::-1]


def reads_all_inputs(operation: Operation) -> bool:
    """Whether they have all run once it has. The runtime prunes those that a function ignores."""
    return operation.op not in MERGES and not operation.calls_function


def is_ref(term: Term) -> bool:
    """Whether it is a v1 variable itself, rather than a value."""
    return term.port in term.call.operation.ref_ports


def _may_fail(call: Call) -> bool:
    facts = [x.eclass.facts for x in call.inputs]
    if call.op == "GatherNd" and (places := call.inputs[1].call).op == "Where":
        is_own_mask = not places.is_pinned and facts[0].shape == places.inputs[0].eclass.facts.shape
        return facts[0].shape is None or not is_own_mask
    return checks_indices(call.operation, facts)


def _is_hash_table(handle: Term) -> bool:
    while handle.call.op in ("Identity", AFTER) and not handle.call.is_pinned:
        handle = handle.call.inputs[0]
    return handle.call.op == "HashTableV2"


def _unknown(call: Call) -> Facts:
    """The facts of an output of an unregistered op, or of no output at all."""
    dead = [x.eclass.facts.dead for x in call.inputs + call.controls]
    if call.op in MERGES:
        return Facts(dead=call.outputs[0].dead)
    likeliest = call.inputs[0].eclass.facts.example if call.inputs else ()
    return Facts(example=likeliest, dead=any(dead) and call.op != "ControlTrigger")


def _frame(call: Call) -> tuple[str, ...]:
    frame = max((x.eclass.frame for x in call.inputs + call.controls), key=len, default=())
    if call.op in ENTERS:
        return (*frame, call.operation.attrs["frame_name"])
    return frame[:-1] if call.op in EXITS else frame
