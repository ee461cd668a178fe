"""Where no rule joins two models: asking the solver about the parts in which they differ."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from eqsat.checking.proof.digits import Leaf, keep_digits
from eqsat.checking.proof.joint import INPUT, Joint
from eqsat.checking.solving.deciding import Answer, Decider
from eqsat.checking.solving.limits import Limit
from eqsat.checking.solving.sides import Side
from eqsat.checking.solving.tensors import BY_ELEMENT, MAX_ELEMENTS, Machine, Shape, TooLarge
from eqsat.checking.solving.trying import filled_in
from eqsat.checking.solving.walk import needed_by
from eqsat.egraph.lift.graph import lift
from eqsat.egraph.terms.enodes import Call, Term
from eqsat.graphs.order import reached
from eqsat.options import Options
from eqsat.running import Feeds
from rewrites.language import EXACT, ROUNDING, Declined, Numerics
from rewrites.language.dims import is_static
from rewrites.meanings.scalars import forget
from rewrites.ops import BLURS, ELEMENTWISE, MEANINGS, SHAPE_QUERIES

SECONDS = 10
MAX_CALLS, MAX_DEPTH, MAX_SUSPECTS = 200, 64, 6


@dataclass(frozen=True)
class Known:
    """What the user has said of the inputs, by key."""

    ranges: Mapping[str, tuple[float, float]]
    shapes: Mapping[str, Sequence[int | None]]


@dataclass
class Solved:
    is_proved: bool = False
    numerics: Numerics = EXACT
    limits: set[Limit] = field(default_factory=set)
    suspects: list[Feeds] = field(default_factory=list)
    """Inputs on which a part differs. Only running the models tells whether that shows."""


def solve(joints: Sequence[Joint], level: int, known: Known) -> Solved:
    solved, deadline = Solved(), time.monotonic() + SECONDS
    try:
        outcomes = [_Halves(joint, level, known, solved, deadline).are_equal() for joint in joints]
    finally:
        forget()
    solved.is_proved = bool(joints) and all(outcomes)
    solved.suspects = solved.suspects[::-1][:MAX_SUSPECTS]
    return solved


def _is_computed(call: Call) -> bool:
    return call.operation.is_pure and not call.is_unique


def _is_light(call: Call) -> bool:
    is_known = call.op in MEANINGS or call.op in ELEMENTWISE or call.op in SHAPE_QUERIES
    return _is_computed(call) and is_known and call.op not in BLURS


class _Halves:
    def __init__(
        self, joint: Joint, level: int, known: Known, solved: Solved, deadline: float
    ) -> None:
        self._joint, self._known, self._solved, self._deadline = joint, known, solved, deadline
        self._numerics = Numerics(level)
        self._lifted = lift(joint.graph, joint.interface, Options(level=level), {})
        self._machines = {n: Machine(is_exact=n is EXACT) for n in Numerics}
        self._deciders = {n: Decider(n, deadline) for n in Numerics}
        self._first_of: dict[Call, Call] = {}
        """For a call of the second half, one of the first that is known to equal it."""
        self._equal: dict[tuple[Term, Term], bool] = {}
        self._shared: set[Call] = set()

    def are_equal(self) -> bool:
        fetches, calls = self._lifted.fetches, self._lifted.calls
        pairs = [(fetches[a], fetches[b]) for a, b in self._joint.outputs]
        twins = [(calls[a], calls[b]) for b, a in self._joint.twins.items()]
        ends = [(a.call, b.call) for a, b in pairs] + twins
        first, second = (set(needed_by(*(end[at] for end in ends))) for at in (0, 1))
        self._shared = first & second
        self._pair_up(first - second, second - first)
        outcomes = [self._are_equal(a, b) for a, b in pairs]
        outcomes += [self._read_alike(a, b) for a, b in twins]
        return all(outcomes) and not self._lifted.back_edges

    def _pair_up(self, first: Iterable[Call], second: Iterable[Call]) -> None:
        """Layers, and whatever else the solver is spared, are equal if they read equal values."""
        candidates: dict[object, list[Call]] = {}

        def key(call: Call) -> object:
            return call.operation, *(x if x.call.operation.constant else None for x in call.inputs)

        for call in sorted(first, key=lambda call: call.id):
            if call.inputs and not call.is_unique and not _is_light(call):
                candidates.setdefault(key(call), []).append(call)
        for call in sorted(second, key=lambda call: call.id):
            waiting = [] if call.is_unique else candidates.get(key(call), [])
            if twin := next((x for x in waiting[:4] if self._read_alike(x, call)), None):
                self._first_of[call] = twin
                self._shared |= {call, twin}
                waiting.remove(twin)

    def _name(self, term: Term) -> tuple[Call, int]:
        return self._first_of.get(term.call, term.call), term.port

    def _read_alike(self, a: Call, b: Call, depth: int = 0) -> bool:
        if {*map(self._name, a.controls)} != {*map(self._name, b.controls)}:
            return False
        pairs = zip(a.inputs, b.inputs, strict=False)
        return len(a.inputs) == len(b.inputs) and all(self._are_equal(*p, depth) for p in pairs)

    def _are_equal(self, a: Term, b: Term, depth: int = 0) -> bool:
        if self._name(a) == self._name(b):
            return True
        if (a, b) not in self._equal:
            if time.monotonic() > self._deadline or a.eclass.facts.contradiction(b.eclass.facts):
                return False
            is_same_op = (a.call.operation, a.port) == (b.call.operation, b.port)
            may_descend = depth < MAX_DEPTH and _is_light(a.call) and _is_light(b.call)
            is_alike = is_same_op and may_descend and self._read_alike(a.call, b.call, depth + 1)
            self._equal[a, b] = is_alike or self._by_solver(a, b)
        return self._equal[a, b]

    def _by_solver(self, a: Term, b: Term) -> bool:
        """From where the two part; failing that from the last layer, and then from the inputs."""
        if a.port < 0 or b.port < 0 or (a.call.operation.constant and b.call.operation.constant):
            return False
        tried = []
        for opens in (lambda c: _is_light(c) and c not in self._shared, _is_light, _is_computed):
            regions = [_region(x, opens) for x in (a, b)]
            opened = {x for region in regions for x in region if opens(x.call)}
            if opened not in tried and sum(map(len, regions)) <= MAX_CALLS:
                tried.append(opened)
                if self._decide(a, b, regions, opens):
                    return True
        return False

    def _decide(
        self, a: Term, b: Term, regions: list[set[Term]], opens: Callable[[Call], bool]
    ) -> bool:
        both = regions[0] | regions[1]
        inner = {x.call for x in both if opens(x.call)}
        ends = [
            {x for x in region if not opens(x.call) and not x.call.operation.constant}
            for region in regions
        ]
        leaves = sorted(ends[0] | ends[1], key=lambda x: x.id)
        ours, theirs = ({*map(self._name, terms)} for terms in ends)
        apart = [x for x in leaves if self._name(x) in ours ^ theirs]
        # What one side alone reads may fail, or may broadcast the rest.
        if any(x.port < 0 or not x.eclass.facts.dtype for x in leaves) or None in map(_key, apart):
            return False
        is_each = all(call.op in BY_ELEMENT or call.operation.constant for call in inner)
        is_each &= all(map(_is_sized, [a, b, *leaves])) or all(
            x.eclass.facts.shape == () for x in apart
        )
        free = {x: self._leaf(x, is_each) for x in leaves}
        constants = (x.call.operation.constant for x in both)
        sizes = [c.size for c in constants if c and (c.size or c.dtype.is_floating)]
        sizes += [prod(leaf.shape) for leaf in free.values()]
        if not all(0 < size <= MAX_ELEMENTS for size in sizes):
            return False  # Some kernels abort on an empty tensor.
        must_be_exact = self._numerics < 3 and (a.eclass.must_be_exact or b.eclass.must_be_exact)
        dtypes = (str(x.eclass.facts.dtype) for x in both)
        has_floats = any(dtype.startswith(("float", "bfloat", "complex")) for dtype in dtypes)
        loosest = self._numerics if has_floats and not must_be_exact else EXACT
        for numerics in dict.fromkeys((loosest, EXACT)):
            answer = self._compare(a, b, free, numerics)
            if answer.doubt is None and not answer.is_void:
                if not (is_each or all(map(_is_sized, leaves))):
                    return False
                if numerics is ROUNDING and not keep_digits(a, b, free):
                    return False
                self._solved.numerics = max(self._solved.numerics, numerics)
                self._solved.limits |= answer.limits
                return True
            if answer.witnesses:
                if numerics is loosest and not answer.is_about_size:
                    self._suspect(leaves, answer, is_each)
                return False
        return False

    def _leaf(self, x: Term, is_each: bool) -> Leaf:
        shape, ends = () if is_each else self._shape(x), self._known.ranges.get(_key(x) or "")
        return Leaf(_key(x) or self._name(x), str(x.eclass.facts.dtype), shape, ends)

    def _compare(self, a: Term, b: Term, free: Mapping[Term, Leaf], numerics: Numerics) -> Answer:
        machine = self._machines[numerics]
        try:
            given = {x: machine.input(at.name, at.dtype, at.shape) for x, at in free.items()}
            want, got = (Side(machine, x, given) for x in (a, b))
        except (Declined, TooLarge) as obstacle:
            return Answer(str(obstacle))
        if want.failed or got.failed:
            return Answer("it fails")
        want.failures = dict.fromkeys(want.failures, True)
        within = [test for x in given for test in free[x].within(given[x].elements)]
        return self._deciders[numerics].compare(want, got, within)

    def _shape(self, leaf: Term) -> Shape:
        """With 1 for what is open, which serves to find a difference but not for a proof."""
        shape = leaf.eclass.facts.shape
        said = self._known.shapes.get(_key(leaf) or "", [None] * len(shape or ()))
        pairs = zip(said if shape is None else shape, said, strict=False)
        return tuple(
            own if isinstance(own, int) and own >= 0 else max(size or 1, 1) for own, size in pairs
        )

    def _suspect(self, leaves: list[Term], answer: Answer, spreads: bool) -> None:
        inputs = {key: x for x in leaves if (key := _key(x))}
        if len(inputs) < len(leaves) or any(prod(self._shape(x)) > 2**22 for x in leaves):
            return
        plain = {}
        for key, x in inputs.items():
            dtype, (low, high) = x.eclass.facts.dtype, self._known.ranges.get(key, (0, 0))
            if dtype and dtype != "string":
                plain[key] = np.full(self._shape(x), min(max(0, low), high)).astype(dtype.numpy)
        for witness in filter(None, answer.witnesses[:1] + answer.witnesses[1:][-1:]):
            feeds = filled_in(plain, witness, spreads=spreads)
            ranges = ((feeds[k], ends) for k, ends in self._known.ranges.items() if k in feeds)
            if all(((low <= x) & (x <= high)).all() for x, (low, high) in ranges):
                self._solved.suspects.append(feeds)


def _region(root: Term, opens: Callable[[Call], bool]) -> set[Term]:
    return reached([root], lambda x: x.call.inputs if opens(x.call) else ())


def _key(term: Term) -> str | None:
    """Of the input that it is."""
    name = term.call.source.name if term.call.source is not None else ""
    return name.removeprefix(INPUT) if name.startswith(INPUT) else None


def _is_sized(term: Term) -> bool:
    return (shape := term.eclass.facts.shape) is not None and is_static(shape)
