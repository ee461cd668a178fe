"""Whether one side may stand in for another, element by element, as some numerics promise."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from math import inf, isfinite
from operator import or_
from typing import TypeVar

import numpy as np

from eqsat.checking.solving import trying
from eqsat.checking.solving.bits import Bits, Witness, width
from eqsat.checking.solving.coefficients import LAST_DIGITS
from eqsat.checking.solving.forms import Forms, equal_integers
from eqsat.checking.solving.kernels import FORMATS
from eqsat.checking.solving.limits import Limit
from eqsat.checking.solving.ranges import JUMPS, Ranges, jumps, pole_of
from eqsat.checking.solving.reals import Reals, Signs
from eqsat.checking.solving.sides import Side
from eqsat.checking.solving.solver import solve
from eqsat.checking.solving.tensors import TooLarge
from eqsat.checking.solving.trying import Values
from rewrites.language import EXACT, FAST_MATH, Numerics
from rewrites.layers.weighted import HEADROOM
from rewrites.meanings.scalars import FLOATS, Scalar, cone, parts

MAX_STEPS, MAX_NONLINEAR_STEPS = 3000, 40
"""Of the formulas that the solver is given."""

PATIENCE, SECONDS = 3, 120
"""After so many questions that it cannot answer, the solver is asked no more."""

Script = TypeVar("Script", bound=Bits)


@dataclass
class Answer:
    doubt: str | None = None
    """None if the claim is proved."""
    witnesses: list[Witness] = field(default_factory=list)
    """Inputs on which it may well be wrong. Only real kernels can tell."""
    limits: set[Limit] = field(default_factory=set)
    is_void: bool = False
    """The original never gives a value that the numerics speak of."""
    is_about_size: bool = False
    """All but overflow, NaN and infinity has been proved."""


class _Doubt(Exception):
    def __init__(self, reason: str, witnesses: Iterable[Witness] = (), size: bool = False) -> None:
        self.answer = Answer(reason, list(witnesses), is_about_size=size)


class Decider:
    """It remembers its answers, and how often the solver has given up."""

    def __init__(self, numerics: Numerics, deadline: float = inf) -> None:
        self.numerics, self._deadline, self._patience = numerics, deadline, PATIENCE
        self._answers: dict[object, Answer] = {}

    def compare(self, want: Side, got: Side, given: Sequence[Scalar] = ()) -> Answer:
        """`given` are conditions that the inputs meet."""
        if want.failed:
            if not want.failed.is_check or got.failed or want.met_empty or got.met_empty:
                return Answer(is_void=not got.failed)
            return Answer("the result may run where a check fails", [{}])
        if got.failed:
            is_void = got.failed.is_check and got.met_empty
            return Answer(is_void=True) if is_void else Answer("the result fails", [{}])
        key = (want.value, got.value, *given, frozenset(want.failures), frozenset(got.failures))
        if key not in self._answers:
            try:
                self._answers[key] = _Claim(self, want, got, given).decide()
            except _Doubt as doubt:
                self._answers[key] = doubt.answer
            except (TooLarge, OverflowError, RecursionError) as error:
                self._answers[key] = Answer(str(error), [{}])
        return self._answers[key]

    def search(self, script: Bits, goal: str) -> list[Witness] | None:
        """No witness if there is none, and None if the solver cannot tell."""
        self.check_time()
        if not self._patience:
            return None
        script.demand(goal)
        answer = solve(script.text, min(SECONDS, self._deadline - time.monotonic()))
        self._patience -= answer == "unknown"
        if isinstance(answer, str):
            return [] if answer == "impossible" else None
        return [script.witness(answer)]

    def check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise TooLarge("the time is up")


class _Claim:
    def __init__(self, decider: Decider, want: Side, got: Side, given: Sequence[Scalar]) -> None:
        self._decider, self._want, self._got = decider, want, got
        self._numerics, self._answer = decider.numerics, Answer()
        self._given, self._estimates = list(given), want.estimates | got.estimates
        self._settled: set[str] = set()
        self._originals: list[Scalar] = []
        self._results: list[Scalar] = []
        self._suspects: list[Witness] | None = None

    def decide(self) -> Answer:
        want, got = self._want.value, self._got.value
        if want is not got and None in (want.shape, got.shape):
            raise _Doubt("a shape or a branch depends on values", [{}])
        if (want.dtype, want.shape) != (got.dtype, got.shape):
            raise _Doubt("the result has another type or shape", [{}])
        self._compare_failures()
        if want is not got:
            flat = [[p for x in side.elements.flat for p in parts(x)] for side in (want, got)]
            self._originals, self._results = flat
            for a, b in dict.fromkeys(zip(*flat, strict=True)):
                self._decider.check_time()
                if a is not b:
                    self._compare(a, b)
        return self._answer

    def _compare_failures(self) -> None:
        ours, theirs = self._want.failures, self._got.failures
        is_lax = self._want.met_empty or self._got.met_empty  # Then a gather may ignore its ids.
        lost = [x for x, is_check in ours.items() if is_check and x not in theirs and not is_lax]
        new = [x for x, is_check in theirs.items() if x not in ours and not (is_check and is_lax)]
        for conditions, others, reason in (
            (new, ours, "the result may fail where the original runs"),
            (lost, theirs, "the result may run where a check fails"),
        ):
            for condition in conditions:
                empty = Bits() if self._numerics is EXACT else Reals()
                script = self._script(empty, [condition], others)
                if (found := self._decider.search(script, script.name(condition))) != []:
                    raise _Doubt(reason, found or [{}])

    def _script(
        self, script: Script, roots: Sequence[Scalar], failures: Iterable[Scalar] | None = None
    ) -> Script:
        """It assumes what is given, and that nothing fails, as far as that bears on the roots."""
        if len(steps := cone(roots)) > MAX_STEPS:
            raise _Doubt("it is too large for the solver", self._tried(roots[0], roots[-1]))
        for root in roots:
            script.name(root)
        leaves = {x for x in steps if not x.args and x.op != "Const"}
        failures = self._want.failures if failures is None else failures
        for condition in (*self._given, *(~x for x in failures)):
            if not leaves.isdisjoint(cone([condition])):
                script.demand(script.name(condition))
        return script

    def _compare(self, a: Scalar, b: Scalar) -> None:
        if "int" in a.dtype and equal_integers(a, b, width(a.dtype)):
            return
        if self._numerics is EXACT or not (
            a.dtype in FLOATS or any(x.dtype in FLOATS for x in cone([a, b]))
        ):
            script = self._script(Bits(), [a, b])
            if (found := self._decider.search(script, script.differ(a, b))) != []:
                reason = "the bits may differ" if found else "the solver cannot compare the bits"
                raise _Doubt(reason, self._tried(a, b) + (found or []))
            return
        if self._is_coarser:
            raise _Doubt("the result computes in a coarser type", self._tried(a, b))
        is_alike = self._careful.equal(a, b)
        if not is_alike:
            self._compare_reals(a, b)
        if self._numerics is FAST_MATH:
            if not is_alike:
                self._check_domain(a, b)
        elif self._may_jump and jumps(a) != jumps(b):
            raise _Doubt("rounding may move a comparison or a step", self._tried(a, b))
        elif not (is_alike or self._keeps_specials(a, b)):
            self._enumerate(a, b, "it may hide a NaN, or make a finite value infinite")
        elif not self._stays_finite(a, b):
            self._enumerate(a, b, "it may make a finite value infinite")

    @cached_property
    def _may_jump(self) -> bool:
        return any(x.op in JUMPS for x in cone(self._originals + self._results))

    @cached_property
    def _epsilon(self) -> float:
        return _last_digit(self._originals)

    @cached_property
    def _is_coarser(self) -> bool:
        return _last_digit(self._results) > self._epsilon > 0

    @cached_property
    def _careful(self) -> Forms:
        return Forms(self._originals, self._estimates, is_careful=True)

    @cached_property
    def _field(self) -> Forms:
        return Forms(self._originals, self._estimates, is_careful=False)

    def _compare_reals(self, a: Scalar, b: Scalar) -> None:
        if self._numerics is FAST_MATH and _has_infinity(a):
            self._answer.is_void = True
            return
        is_plain = not (_has_infinity(a) or _has_infinity(b)) and self._compares_alike(a, b)
        if is_plain and self._field.equal(a, b):
            return

        def goal(script: Reals) -> str:
            counts = script.tame(a) if self._numerics is FAST_MATH else script.is_due(a, b)
            return f"(and {counts} {script.differ(a, b)})"

        if (found := self._ask(a, b, goal)) != []:
            reason = "it may differ" if found else "the solver cannot compare the sides"
            raise _Doubt(f"{reason} over the reals", self._tried(a, b) + (found or []))

    def _compares_alike(self, a: Scalar, b: Scalar) -> bool:
        """Algebra takes `x - x == 0` to be true, where it tests whether x is finite."""
        tests = [
            {m for x in cone([root]) if x.op in ("Less", "Equal") for m in self._careful.of(x)}
            for root in ((a, b) if self._may_jump and self._numerics is not FAST_MATH else ())
        ]
        return tests[:1] == tests[1:]

    def _ask(self, a: Scalar, b: Scalar, goal: Callable[[Reals], str]) -> list[Witness] | None:
        found: list[Witness] | None = None
        for is_thorough in (False, True)[: 1 + (len(cone([a, b])) <= MAX_NONLINEAR_STEPS)]:
            script = self._script(Reals(is_thorough=is_thorough), [a, b])
            if (more := self._decider.search(script, goal(script))) == []:
                return []
            found = (more or []) + (found or []) or None
        return found

    def _check_domain(self, a: Scalar, b: Scalar) -> None:
        """The result must be defined wherever the original is."""
        known = {(x.op, pole_of(x)) for x in cone([a])}
        poles = ((x.op, pole) for x in cone([b]) if (pole := pole_of(x)) is not None)
        if _has_infinity(a) or all(pole in known for pole in poles):
            return
        found = self._ask(a, b, lambda script: f"(and {script.tame(a)} (not {script.tame(b)}))")
        if found != []:
            reason = "the result may leave a function's domain"
            raise _Doubt(reason, self._tried(a, b) + (found or []))

    def _keeps_specials(self, a: Scalar, b: Scalar) -> bool:
        def goal(script: Reals) -> str:
            if a.dtype not in FLOATS:
                return script.differ(a, b)
            x, y = script.real(a), script.real(b)
            return f"(or (and {x.nan} (not {y.nan})) (distinct {x.finite} {y.finite}))"

        for kind in (Signs, Reals):
            script = self._script(kind(), [a, b])
            self._suspects = self._decider.search(script, goal(script))
            if self._suspects == []:
                return True
        return False

    @cached_property
    def _strict(self) -> Ranges:
        return Ranges(self._originals, self._careful, 1)

    @cached_property
    def _room(self) -> float:
        terms = max((len(x.args) for x in cone(self._originals)), default=0)
        return HEADROOM * max(terms, 2)

    @cached_property
    def _roomy(self) -> Ranges:
        return Ranges(self._originals, self._careful, self._room)

    def _stays_finite(self, a: Scalar, b: Scalar) -> bool:
        self._suspects = None
        if self._strict.risk(b) is None:
            return True
        if not self._want.sums or self._roomy.risk(b) is not None:
            return False
        if self._defers_a_factor(b) and (found := self._tried(a, b, room=1)):
            raise _Doubt("a factor below 1 comes too late to prevent an overflow", found, size=True)
        self._answer.limits.add("headroom")
        return True

    def _defers_a_factor(self, b: Scalar) -> bool:
        for x in cone([b]):
            if x.op in ("Mul", "RealDiv") and x.dtype in FLOATS and self._strict.is_new(x):
                for value, factor in (x.args, x.args[::-1])[: 1 + (x.op == "Mul")]:
                    shrinks = factor.op == "Const" and (abs(factor.tag) < 1) == (x.op == "Mul")
                    is_biased = value.op == "AddV2" and "Const" in [a.op for a in value.args]
                    is_product = value.op in ("Mul", "Dot") or is_biased
                    if shrinks and is_product and not self._strict.fits(value):
                        return True
        return False

    def _enumerate(self, a: Scalar, b: Scalar, reason: str) -> None:
        """The last means: every value of one input, or the solver in IEEE floats."""
        if (form := self._form_of(a, b)) in self._settled:
            return
        inputs, steps = trying.inputs_of([a, b]), cone([a, b])
        found = self._tried(a, b, self._room if self._want.sums else 1)
        if not found and len(inputs) == 1 and inputs[0].dtype in FLOATS and not self._want.sums:
            values = trying.every_value(inputs[0])
            every = trying.witnesses([a, b], values, partial(self._breaks, a, b, 1))
            if every == []:
                self._answer.limits.add("enumeration")
                self._settled.add(form)
                return
            found = every or []
        is_plain = not any(x.op == "Dot" or x.op == "Roughly" for x in steps)
        if not found and is_plain and len(steps) <= MAX_NONLINEAR_STEPS and a.dtype in FLOATS:
            script = self._script(Bits(), [a, b])
            tame = " ".join(script.finite(x) for x in cone([a]) if x.dtype in FLOATS)
            overflow = self._decider.search(script, f"(and {tame} (not {script.finite(b)}))")
            if overflow == [] and "NaN" not in reason:
                self._settled.add(form)
                return
            found = overflow or []
        raise _Doubt(reason, found + (self._suspects or []), size=True)

    def _form_of(self, a: Scalar, b: Scalar) -> str:
        """The same for pairs that differ in their inputs alone."""
        places = {x: at for at, x in enumerate(cone([a, b]))}
        steps = [
            (x.op, x.dtype if x.op == "Input" else x.tag, [places[arg] for arg in x.args])
            for x in places
        ]
        return repr((steps, places[a], places[b]))

    def _tried(self, a: Scalar, b: Scalar, room: float | None = None) -> list[Witness]:
        """Special values on which the sides differ; or with `room`, break level 2's promise."""
        inputs = trying.inputs_of([a, b])
        if not inputs or any(x.dtype == "string" for x in inputs):
            return [{}] if room is None else []
        is_wrong = (
            partial(self._differs, a, b) if room is None else partial(self._breaks, a, b, room)
        )
        return trying.witnesses([a, b], trying.some_values(inputs), is_wrong) or []

    def _differs(self, a: Scalar, b: Scalar, values: Values) -> np.ndarray:
        if a.dtype not in FLOATS:
            return values[a] != values[b]
        p, q = values[a].astype(np.float64), values[b].astype(np.float64)
        if self._numerics is EXACT:
            return ~(((p == q) & (np.signbit(p) == np.signbit(q))) | (np.isnan(p) & np.isnan(q)))
        is_close = np.abs(p - q) <= 100 * self._epsilon * np.abs(p)
        return (_peak(a, values) < 1e4) & ((np.abs(p) > 1e-6) | (p == 0)) & ~is_close

    def _breaks(self, a: Scalar, b: Scalar, room: float, values: Values) -> np.ndarray:
        if a.dtype not in FLOATS:
            return values[a] != values[b]
        kind, p, q = FORMATS[a.dtype], values[a].astype(np.float64), values[b].astype(np.float64)
        below = kind.largest * (1 - LAST_DIGITS * kind.epsilon) / room
        is_far = np.abs(p) < below if room == 1 else _peak(a, values) < below
        is_hidden = (np.isnan(p) & ~np.isnan(q)) | (np.isinf(p) & np.isfinite(q))
        return (is_hidden & ~_has_overflown(a, values)) | (is_far & ~np.isfinite(q))


def _last_digit(roots: Sequence[Scalar]) -> float:
    """Of the coarsest type on the way."""
    dtypes = {x.dtype for x in cone(roots)} & FLOATS
    return max((FORMATS[dtype].epsilon for dtype in dtypes), default=0)


def _has_infinity(root: Scalar) -> bool:
    """Whether it computes with a constant that is not finite, other than to compare with it."""
    used = [root, *(arg for x in cone([root]) if x.dtype in FLOATS for arg in x.args)]
    return any(x.op == "Const" and x.dtype in FLOATS and not isfinite(x.tag) for x in used)


def _peak(root: Scalar, values: Values) -> np.ndarray:
    steps = (values[x] for x in cone([root]) if x.dtype in FLOATS)
    return reduce(np.maximum, (np.abs(value.astype(np.float64)) for value in steps))


def _has_overflown(root: Scalar, values: Values) -> np.ndarray:
    """Whether a step has made an infinity or a zero of numbers that were neither."""

    def is_plain(x: Scalar) -> np.ndarray:
        size = np.abs(values[x].astype(np.float64))
        return (size >= FORMATS[x.dtype].smallest) & (size < inf)

    found = [np.array(False)]
    for x in cone([root]):
        if x.dtype in FLOATS and (args := [arg for arg in x.args if arg.dtype in FLOATS]):
            is_lost = np.isinf(values[x]) | ((values[x] == 0) & (x.op in ("Mul", "RealDiv", "Exp")))
            found.append(reduce(np.logical_and, map(is_plain, args), is_lost))
    return reduce(or_, found)
