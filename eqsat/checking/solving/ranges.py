"""Showing that a result overflows, or meets a pole, only where its original does."""

from collections.abc import Sequence
from functools import cached_property
from math import inf, isfinite, isnan, sqrt

from eqsat.checking.solving.coefficients import LAST_DIGITS
from eqsat.checking.solving.forms import Forms, shift_of, varying
from eqsat.checking.solving.kernels import FORMATS, direction, number, value_at
from rewrites.meanings.kinds import Curve
from rewrites.meanings.scalars import FLOATS, Scalar, by_age, cone, make
from rewrites.ops import MEANINGS, STEEP, names

Range = tuple[float, float]
ANY: Range = (-inf, inf)

JUMPS = names("Floor Ceil Rint Less Equal Cast FloorMod TruncateMod Byte")
COPIES = names("Neg Abs Maximum Minimum SelectV2 Pick")
AT_ZERO = names("RealDiv Log Log1p Sqrt Rsqrt")


def pole_of(x: Scalar) -> Scalar | None:
    """The argument that must stay within a domain."""
    return x.args[1] if x.op == "RealDiv" else x.args[0] if x.op in STEEP else None


class Ranges:
    """Of finite values, if each input and step of the original is `room` times below the largest.

    They are counted in halves, so that a sum can exceed the largest float64.
    """

    def __init__(self, originals: Sequence[Scalar], forms: Forms, room: float) -> None:
        self._steps, self._forms, self._room = dict.fromkeys(cone(originals)), forms, room
        self._ranges: dict[Scalar, Range] = {}
        self._safe: set[Scalar] = set(self._steps)

    def risk(self, result: Scalar) -> Scalar | None:
        """The first step that may overflow, or may round onto a pole."""
        for x in cone([result], self._safe):
            is_step = x.dtype in FLOATS and x.args and x.op != "Opaque"
            if is_step and not (self._is_among_steps(x) or (self.fits(x) and self._avoids_pole(x))):
                return x
            self._safe.add(x)
        return None

    def is_new(self, x: Scalar) -> bool:
        return x not in self._steps

    def fits(self, x: Scalar) -> bool:
        kind = FORMATS[x.dtype]
        return _size(self._range(x)) <= kind.largest / 2 * (1 + LAST_DIGITS * kind.epsilon)

    def _is_among_steps(self, x: Scalar) -> bool:
        """Whether it is a function of an extremum, and the original has that of each candidate."""
        if x in self._steps:
            return True
        unknown = [arg for arg in x.args if arg.op != "Const"]
        if len(unknown) != 1 or unknown[0].op not in ("Maximum", "Minimum"):
            return False
        for candidate in unknown[0].args:
            args = tuple(candidate if arg is unknown[0] else arg for arg in x.args)
            order = sorted(args, key=by_age) if x.op in ("Mul", "AddV2") else args
            if not self._is_among_steps(make(x.op, x.dtype, tuple(order), x.tag)):
                return False
        return True

    def _avoids_pole(self, x: Scalar) -> bool:
        """Rounding may put a value onto a pole, which is no harm if the original has it too."""
        if pole_of(x) is None:
            return True
        pole, kind = _approach(x)
        steps = cone(x.args if x.op == "Log1p" else [pole])
        if all(step.op in COPIES or not step.args for step in steps) or (pole, kind) in self._poles:
            return True
        low, high = (2 * end for end in self._range(pole))
        if x.op == "RealDiv":
            return max(low, -high) >= FORMATS[x.dtype].smallest
        if not isinstance(curve := MEANINGS.get(kind), Curve):
            return False
        start, end = curve.domain
        return low - start >= FORMATS[x.dtype].smallest and (high < end or end == inf)

    @cached_property
    def _poles(self) -> set[tuple[Scalar, str]]:
        return {_approach(x) for x in self._steps if pole_of(x) is not None}

    def _range(self, root: Scalar) -> Range:
        for x in () if root in self._ranges else cone([root], self._ranges):
            found = ANY
            if x.dtype in FLOATS:
                found, limit = self._spread(x), FORMATS[x.dtype].largest / 2 / self._room
                found = ANY if isnan(found[0]) or isnan(found[1]) else found
                if x.op != "Const" and _size(found) > limit:
                    is_given = x in self._steps or not x.args
                    limit = limit if is_given else self._by_twin(x, limit)
                    found = _within(found, limit)
                if x in self._squared:
                    found = _within(found, sqrt(FORMATS[x.dtype].largest / self._room) / 2)
                found = (0.5, found[1]) if _holds_a_one(x) else found
            self._ranges[x] = found
        return self._ranges[root]

    @cached_property
    def _squared(self) -> set[Scalar]:
        """By the original. A difference has the same square either way round."""
        bases = {x.args[0] for x in self._steps if x.op == "Mul" and x.args[0] is x.args[1]}
        return bases | {-x.args[0] + -x.args[1] for x in bases if x.op == "AddV2"}

    @cached_property
    def _twins(self) -> dict[frozenset, list[Scalar]]:
        found: dict[frozenset, list[Scalar]] = {}
        for x in self._steps:
            if x.dtype in FLOATS and x.op != "Const":
                found.setdefault(frozenset(varying(self._forms.of(x))), []).append(x)
        return found

    def _by_twin(self, x: Scalar, limit: float) -> float:
        """A bound from a step of the original that differs by a factor and a shift."""
        forms, best = self._forms, inf
        form = forms.of(x)
        (factor, _, _), unit = forms.unit(varying(form))
        for twin in self._twins.get(frozenset(unit), ()):
            (own, _, _), other = forms.unit(varying(theirs := forms.of(twin)))
            if forms.same(unit, other):
                ratio, largest = factor / own, FORMATS[twin.dtype].largest / 2 / self._room
                # An infinite shift leaves no finite value to bound, nor any in a twin to go by.
                shift = shift_of(form) - ratio * shift_of(theirs) if isfinite(shift_of(form)) else 0
                best = min(best, abs(ratio) * largest + abs(shift) / 2)
                if best <= limit:
                    break
        return best

    def _spread(self, x: Scalar) -> Range:
        args = [self._ranges[arg] for arg in x.args if arg.dtype in FLOATS]
        match x.op:
            case "Const":
                return (number(x) / 2,) * 2 if isfinite(x.tag) else (0, 0)
            case "Cast" if not args:
                return -(2.0**63), 2.0**63
            case "Cast" | "Roughly" | "SelectV2" | "Pick":
                return _hull(args)
            case "Neg":
                return -args[0][1], -args[0][0]
            case "Abs":
                return 0, _size(args[0])
            case "AddV2":
                return args[0][0] + args[1][0], args[0][1] + args[1][1]
            case "Maximum" | "Minimum":
                # Either may be infinite, and so let any value of the other pass.
                found = _hull(args)
                choose = max if x.op == "Maximum" else min
                edges = [number(c) / 2 for c in x.args if c.op == "Const" and isfinite(c.tag)]
                return choose([found[0], *edges]), choose([found[1], *edges])
            case "Mul" | "Dot":
                half = len(args) // 2
                terms = list(map(_product, args[:half], args[half:]))
                is_square = x.op == "Mul" and x.args[0] is x.args[1]
                return 0 if is_square else sum(t[0] for t in terms), sum(t[1] for t in terms)
            case "RealDiv":
                least = max(2 * args[1][0], -2 * args[1][1], FORMATS[x.dtype].smallest)
                return -_size(args[0]) / least, _size(args[0]) / least
        return self._of_function(x, args[0]) if len(args) == 1 else ANY

    def _of_function(self, x: Scalar, given: Range) -> Range:
        curve = MEANINGS.get(x.op)
        if x.op in ("Sin", "Cos", "Softsign"):
            return -0.5, 0.5
        if not direction(x.op):
            return ANY
        low, high = curve.domain if isinstance(curve, Curve) else ANY
        low += FORMATS[x.dtype].smallest * (low == 0 and not isfinite(value_at(x.op, 0.0)))
        ends = [value_at(x.op, min(max(2 * end, low), high), x.dtype) for end in given]
        # An infinite argument may give a finite value too.
        ends += [value for end in ANY if isfinite(value := value_at(x.op, end, x.dtype))]
        return ANY if any(map(isnan, ends)) else (min(ends) / 2, max(ends) / 2)


def _approach(x: Scalar) -> tuple[Scalar, str]:
    """The value that may reach the step's pole, and an op with that pole: `Log` for one at zero."""
    pole = x.args[0] + 1 if x.op == "Log1p" else x.args[x.op == "RealDiv"]
    if x.op not in AT_ZERO:
        return pole, x.op
    while pole.op in ("Sqrt", "Neg", "Abs") or _is_mean_of_one(pole):
        pole = pole.args[-1]
    return pole, "Log"


def _is_mean_of_one(x: Scalar) -> bool:
    return x.op == "Dot" and x.args[:-1] == (x.like(1),)


def _size(found: Range) -> float:
    return max(-found[0], found[1])


def _hull(ranges: Sequence[Range]) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _within(found: Range, limit: float) -> Range:
    return min(max(found[0], -limit), limit), max(min(found[1], limit), -limit)


def _product(a: Range, b: Range) -> Range:
    corners = [p * q * 2 if p and q else 0.0 for p in a for q in b]
    return min(corners), max(corners)


def _candidates(x: Scalar) -> set[Scalar]:
    """Of which it is the greatest."""
    return set().union(*map(_candidates, x.args)) if x.op == "Maximum" else {x}


def _holds_a_one(x: Scalar) -> bool:
    """Whether it sums the exponentials of some values less their greatest, as Softmax does."""
    half = len(x.args) // 2
    weights, terms = (x.args[:half], x.args[half:]) if x.op == "Dot" else ((), (x,))
    if any(w is not x.like(1) for w in weights) or any(term.op != "Exp" for term in terms):
        return False
    powers = {term.args[0] for term in terms}
    tops = (arg.args[0] for arg in terms[0].args[0].args if arg.op == "Neg")
    return any({value - top for value in _candidates(top)} <= powers for top in tops)


def jumps(root: Scalar) -> set[Scalar]:
    """The steps that turn the last digit of a rounded value into a whole step.

    A choice between two functions of what is compared, as in LeakyRelu, is taken to be none.
    """
    rounded, found = set[Scalar](), set[Scalar]()
    inputs: dict[Scalar, frozenset[Scalar]] = {}
    for x in cone([root]):
        inputs[x] = frozenset([x] * (x.op == "Input")).union(*(inputs[arg] for arg in x.args))
        is_copy = x.op in COPIES or _is_mean_of_one(x)
        if x.dtype in FLOATS and x.args and not (is_copy and rounded.isdisjoint(x.args)):
            rounded.add(x)
        if x.op in JUMPS and (x.op != "Cast" or x.dtype not in FLOATS):
            found |= set() if rounded.isdisjoint(x.args) else {x}
        elif x.op == "SelectV2" and all(inputs[x.args[0]] & inputs[arg] for arg in x.args[1:]):
            found.discard(x.args[0])
    return found
