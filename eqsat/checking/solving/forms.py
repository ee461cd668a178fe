"""Normal forms, which spare the solver: sums of products of atoms."""

from collections.abc import Container, Hashable, Iterable
from itertools import product
from math import exp, inf, isfinite, isnan, log, nan
from typing import NamedTuple

from eqsat.checking.solving.coefficients import (
    ARITHMETICS,
    MINUS,
    ONE,
    ZERO,
    Coefficient,
    Form,
    Monomial,
)
from eqsat.checking.solving.kernels import number, value_at
from eqsat.checking.solving.tensors import TooLarge
from rewrites.meanings.kinds import Curve
from rewrites.meanings.scalars import FLOATS, Scalar, cone
from rewrites.ops import MEANINGS

MAX_PRODUCTS = 20_000


class Atom(NamedTuple):
    op: str
    tag: Hashable
    args: tuple[Form, ...]


def fixed(value: float) -> Form:
    return {(): (value, 0.0, False)}


def varying(form: Form) -> Form:
    return {monomial: coefficient for monomial, coefficient in form.items() if monomial}


def is_fixed(form: Form) -> bool:
    return not form or (len(form) == 1 and () in form)


class Forms:
    """Careful forms are equal only if they also are for infinities and NaN. They neither multiply
    sums out nor cancel. The others take every value to be finite, and within its domain."""

    def __init__(
        self, originals: Iterable[Scalar], estimates: Container[Scalar] = (), *, is_careful: bool
    ) -> None:
        self._is_careful, self._estimates = is_careful, estimates
        self._exact = {abs(x.tag) for x in cone(originals) if x.op == "Const" and x.dtype in FLOATS}
        self._arithmetic = ARITHMETICS["float64"]
        """That of the step in hand."""
        self._forms: dict[Scalar, Form] = {}
        self._atoms: list[Atom] = [Atom("", None, ())]
        self._bases: dict[Monomial, dict[float, float]] = {}
        self._alike: dict[Hashable, list[int]] = {}

    def of(self, root: Scalar) -> Form:
        if root not in self._forms:
            for x in cone([root], self._forms):
                self._arithmetic = ARITHMETICS.get(x.dtype, self._arithmetic)
                form = self._form(x)
                tight = self._arithmetic.tightened(form)
                self._forms[x] = self._atom("Drowned", x.id) if tight is None else tight
        self._arithmetic = ARITHMETICS.get(root.dtype, self._arithmetic)
        return self._forms[root]

    def equal(self, a: Scalar, b: Scalar) -> bool:
        first, second = self.of(a), self.of(b)
        if self.same(first, second):
            return True
        difference = self._add(dict(first), second, MINUS)
        return not self._is_careful and self._vanishes(difference)

    def same(self, a: Form, b: Form) -> bool:
        for monomial in a.keys() | b.keys():
            (p, slack, is_spoilt), (q, other, is_too) = a.get(monomial, ZERO), b.get(monomial, ZERO)
            if not isfinite(p + q + slack + other):
                if monomial or not (p == q or (isnan(p) and isnan(q))):
                    return False
            elif abs(p - q) > slack + other:
                return False
            is_turned = not is_spoilt and (p > 0, p < 0) != (q > 0, q < 0)
            if self._is_careful and monomial and (is_spoilt != is_too or is_turned):
                return False
        return True

    def unit(self, form: Form) -> tuple[Coefficient, Form]:
        """A factor, and the rest, which is the same for all multiples of the form."""
        sure = [m for m, c in form.items() if m and self._arithmetic.is_sure(c)]
        if not sure:
            return ONE, form
        lead = (*form[min(sure)][:2], False)
        return lead, self._add({}, form, self._arithmetic.inverse(lead))

    def _add(self, total: Form, form: Form, factor: Coefficient = ONE) -> Form:
        return self._arithmetic.add_into(total, form, factor)

    def _trimmed(self, form: Form) -> Form:
        """Without what has cancelled."""
        return {
            m: c for m, c in form.items() if not abs(c[0]) <= c[1] < inf or (self._is_careful and m)
        }

    def _id(self, op: str, tag: Hashable, args: Iterable[Form]) -> int:
        atom = Atom(op, tag, tuple(args))
        shapes = (frozenset(filter(None, self._trimmed(form))) for form in atom.args)
        alike = self._alike.setdefault((op, tag, *shapes), [])
        for at in alike:
            if all(map(self.same, self._atoms[at].args, atom.args)):
                return at
        alike.append(len(self._atoms))
        self._atoms.append(atom)
        return alike[-1]

    def _atom(self, op: str, tag: Hashable, *args: Form) -> Form:
        return {((self._id(op, tag, args), 1),): ONE}

    def _alone(self, form: Form) -> Atom | None:
        """The atom of which a unit form is the first power."""
        (monomial, coefficient), *others = form.items() or [((), ZERO)]
        is_one = not others and len(monomial) == 1 and not coefficient[2]
        is_one = is_one and abs(coefficient[0] - 1) <= coefficient[1]
        is_one = is_one and monomial[0] > (0,) and monomial[0][1] == 1
        return self._atoms[monomial[0][0]] if is_one else None

    def _form(self, x: Scalar) -> Form:
        args = [self._forms[arg] for arg in x.args]
        if x.dtype not in FLOATS or (x.op == "Cast" and x.args[0].dtype not in FLOATS):
            if x.op in ("Equal", "LogicalAnd", "LogicalOr", "AddV2", "Mul"):
                args.sort(key=lambda form: self._id("", None, [form]))
            source = x.args[0].dtype if x.op == "Byte" else None  # Equal numbers, other bytes.
            return self._atom(x.op, (x.dtype, x.tag, source), *args)
        match x.op:
            case "Const" if x in self._estimates:
                return {(): self._arithmetic.of_function(number(x), 0)}
            case "Const" if abs(x.tag) in self._exact:
                return fixed(number(x))
            case "Const":
                return {(): self._arithmetic.folded(number(x))}
            case "Cast":
                return self._arithmetic.rounded(args[0])
            case "AddV2":
                return self._add(dict(args[0]), args[1])
            case "Neg":
                return self._add({}, args[0], MINUS)
            case "Mul" | "Dot":
                total: Form = {}
                for a, b in zip(args[: len(args) // 2], args[len(args) // 2 :], strict=True):
                    self._add_product(total, a, b)
                return total
            case "RealDiv":
                return self._add_product({}, args[0], self._inverted(args[1]))
            case "Maximum" | "Minimum":
                return self._extremum(x, *args)
            case "Roughly" if not self._is_careful or is_fixed(args[0]):
                return args[0]
            case "SelectV2" | "Pick" if all(self.same(args[1], other) for other in args[2:]):
                return args[1]
        return self._function(x, args)

    def _function(self, x: Scalar, args: list[Form]) -> Form:
        meaning = MEANINGS.get(x.op)
        if isinstance(meaning, Curve) or x.op in ("Abs", "Floor", "Ceil", "Rint"):
            if is_fixed(args[0]):
                at, slack, _ = args[0].get((), ZERO)
                value, near = value_at(x.op, at), value_at(x.op, at + slack)
                if not (isinstance(meaning, Curve) or x.op == "Abs"):
                    return fixed(value)
                return {(): self._arithmetic.of_function(value, abs(near - value))}
            factor, unit = self.unit(args[0])
            if x.op == "Abs":
                return self._add({}, self._atom("Abs", None, unit), (abs(factor[0]), *factor[1:]))
        if not isinstance(meaning, Curve):
            return self._atom(x.op, x.tag, *args)
        if meaning.definition:
            return self.of(meaning.definition(x.args[0]))
        if not self._is_careful and x.op in ("Sin", "Cos"):
            return self._waves(self._trimmed(args[0]))[x.op == "Cos"]
        if meaning.is_odd and factor[0] < 0:
            return self._add({}, self._atom(x.op, None, self._add({}, args[0], MINUS)), MINUS)
        if not self._is_careful and x.op == "Exp":
            return self._exponential(self._trimmed(args[0]))
        if not self._is_careful and x.op == "Log":
            return self._logarithm(args[0])
        return self._atom(x.op, None, *args)

    def _factored(self, form: Form) -> tuple[Coefficient, Monomial]:
        form = self._trimmed(form)
        if len(form) == 1:
            ((monomial, coefficient),) = form.items()
            if monomial and not (coefficient[2] and self._is_careful):
                return coefficient, monomial
        factor, unit = self.unit(form)
        return factor, ((self._id("Sum", None, [unit]), 1),)

    def _add_product(self, total: Form, a: Form, b: Form) -> Form:
        for factor, other in ((b, a), (a, b)):
            if is_fixed(factor) and (isfinite((c := factor.get((), ZERO))[0]) or is_fixed(other)):
                return self._add(total, other or fixed(0), c)
        if self._is_careful:
            (first, left), (second, right) = self._factored(a), self._factored(b)
            return self._add(total, {_times(left, right): first}, second)
        if len(a) * len(b) > MAX_PRODUCTS:
            raise TooLarge("its polynomial is too long")
        for left, coefficient in self._trimmed(a).items():
            self._add(total, {_times(left, right): c for right, c in b.items()}, coefficient)
        return total

    def _inverted(self, form: Form) -> Form:
        if is_fixed(form):
            return {(): self._arithmetic.inverse(form.get((), ZERO))}
        factor, monomial = self._factored(form)
        turned = ((-at, power) if self._is_careful else (at, -power) for at, power in monomial)
        return {tuple(sorted(turned)): self._arithmetic.inverse(factor)}

    def _exponential(self, form: Form) -> Form:
        shift, slack, _ = form.get((), ZERO)
        if not abs(shift) < 700:
            return self._atom("Exp", None, form)
        powers = [self._power(m, c) for m, c in form.items() if m]
        factor = self._arithmetic.of_function(exp(shift), exp(shift) * slack) if shift else ONE
        return {tuple(sorted(powers)): factor}

    def _power(self, monomial: Monomial, coefficient: Coefficient) -> tuple[int, float]:
        """The exponential of one term, as a power of an earlier one if their ratio is plain."""
        (value, slack, _), bases = coefficient, self._bases.setdefault(monomial, {})
        for base, own in (*bases.items(), (value, slack)):
            power = round(12 * value / base) / 12 if abs(value) < 100 * abs(base) else 0
            most = slack + abs(power) * own + self._arithmetic.rounding(power * base)
            if power and abs(power * base - value) <= most:
                break
        own = bases.setdefault(base, own)
        return self._id("Exp", base, [{monomial: (base, own, False)}]), power or 1

    def _waves(self, angle: Form) -> tuple[Form, Form]:
        """Its sine and cosine, in those of its terms."""
        sine, cosine = Form(), fixed(1)
        for monomial, (value, slack, _) in angle.items():
            term = {monomial: (abs(value), slack, False)}
            s, c = (self._atom(op, None, term) for op in ("Sin", "Cos"))
            s, minus = (self._add({}, s, ONE if n > 0 else MINUS) for n in (value, -value))
            sine, cosine = (
                self._add_product(self._add_product({}, sine, c), cosine, s),
                self._add_product(self._add_product({}, cosine, c), sine, minus),
            )
        return sine, cosine

    def _logarithm(self, form: Form) -> Form:
        """As a sum of the logarithms of absolute values."""
        (factor, slack, _), monomial = self._factored(form)
        total: Form = {(): self._arithmetic.of_function(log(abs(factor)), slack / abs(factor))}
        for at, power in monomial:
            atom = self._atoms[at]
            part = atom.args[0] if atom.op == "Exp" else self._atom("Log", at)
            self._add(total, part, (power, 0.0, False))
        return total

    def _extremum(self, x: Scalar, a: Form, b: Form) -> Form:
        a, b = (a, b) if self._is_careful else map(self._trimmed, (a, b))
        if self.same(a, b):
            return a
        if not (is_fixed(a) or is_fixed(b)):
            return self._of_unknowns(x.op, a, b)
        (value, form), bound = ((x.args[1], b), a) if is_fixed(a) else ((x.args[0], a), b)
        edge, choose = shift_of(bound), max if x.op == "Maximum" else min
        if isnan(edge) or is_fixed(form):
            other = shift_of(form)
            return fixed(nan) if isnan(edge) or isnan(other) else choose(form, bound, key=shift_of)
        if not self._is_careful and choose is max and edge <= 0 and self._is_square(value):
            return form
        factor, unit = self.unit(form)
        ends = [bound, fixed(inf)] if choose is max else [fixed(-inf), bound]
        low, high = (
            self._add({}, end, self._arithmetic.inverse(factor))
            for end in ends[:: 1 if factor[0] > 0 else -1]
        )
        if (inner := self._alone(unit)) and inner.op == "Clip":
            ends = [max(low, inner.args[1], key=shift_of), min(high, inner.args[2], key=shift_of)]
            if shift_of(ends[0]) <= shift_of(ends[1]):
                unit, (low, high) = inner.args[0], ends
        if (shift_of(low), shift_of(high)) == (-inf, inf):
            return form
        return self._add({}, self._atom("Clip", None, unit, low, high), factor)

    def _of_unknowns(self, op: str, a: Form, b: Form) -> Form:
        """An extremum, with a shift outside it if both have the same."""
        shift = Form()
        if shift_of(a) and shift_of(a) == shift_of(b) and isfinite(shift_of(a)):
            shift, a, b = {(): min(a[()], b[()])}, varying(a), varying(b)
        return shift | self._atom(op, None, *sorted((a, b), key=lambda f: self._id("", None, [f])))

    def _is_square(self, x: Scalar) -> bool:
        """Whether it is a sum of squares with positive weights."""
        if is_fixed(form := self._trimmed(self._forms[x])):
            return shift_of(form) >= 0
        if x.op == "Mul" and x.args[0] is x.args[1]:
            return True
        return x.op in ("AddV2", "Mul", "Dot") and all(map(self._is_square, x.args))

    def _vanishes(self, form: Form) -> bool:
        """Once denominators are cleared and roots squared, from the outermost."""
        at = len(self._atoms)
        while form := self._trimmed(form):
            left = (a for m in form for a, _ in m if a < at)
            at = max((a for a in left if self._atoms[a].op in ("Sum", "Sqrt", "Abs")), default=0)
            if not at:
                return False
            atom, powers = self._atoms[at], {m: int(dict(m).get(at, 0)) for m in form}
            base, period = atom.args[0], 1 if atom.op == "Sum" else 2
            base = self._add_product({}, base, base) if atom.op == "Abs" else base
            least, total = min(0, *powers.values()), Form()
            for monomial, coefficient in form.items():
                times, rest = divmod(powers[monomial] - least, period)
                term = {_times(monomial, ((at, rest - powers[monomial]),)): coefficient}
                for _ in range(times):
                    term = self._add_product({}, term, base)
                self._add(total, term)
            form = total
        return True


def shift_of(form: Form) -> float:
    return form.get((), ZERO)[0]


def _times(a: Monomial, b: Monomial) -> Monomial:
    powers = dict(a)
    for at, power in b:
        powers[at] = powers.get(at, 0) + power
    return tuple(sorted(item for item in powers.items() if item[1]))


def equal_integers(a: Scalar, b: Scalar, bits: int) -> bool:
    """Whether they are one polynomial, in arithmetic that wraps."""
    forms: dict[Scalar, dict[Monomial, int]] = {}
    for x in cone([difference := a - b]):
        total: dict[Monomial, int] = {}
        pairs = []
        if x.dtype != a.dtype or x.op not in ("Const", "AddV2", "Neg", "Mul", "Dot"):
            total = {((x.id, 1),): 1}
        elif x.op == "Const":
            total = {(): x.tag}
        elif x.op in ("Mul", "Dot"):
            args = [forms[arg] for arg in x.args]
            pairs = list(zip(args[: len(args) // 2], args[len(args) // 2 :], strict=True))
        else:
            pairs = [(forms[arg], {(): -1 if x.op == "Neg" else 1}) for arg in x.args]
        for left, right in pairs:
            if len(left) * len(right) > MAX_PRODUCTS:
                return False
            for m, n in product(left, right):
                monomial = _times(m, n)
                total[monomial] = (total.get(monomial, 0) + left[m] * right[n]) % 2**bits
        forms[x] = total
    return not any(forms[difference].values())
