"""Formulas as SMT-LIB over the reals with two infinities and NaN, where nothing rounds.

A float is three terms: whether it is NaN, whether it is infinite, and its value. That of an
infinity only gives its sign. A function is known by its domain, its ends and its direction.
"""

from math import copysign, inf, isfinite, isinf, isnan, nan
from typing import Any, NamedTuple

from eqsat.checking.solving.bits import Bits, real
from eqsat.checking.solving.kernels import direction, number, value_at
from eqsat.checking.solving.solver import Model
from rewrites.meanings.kinds import Curve
from rewrites.meanings.scalars import FLOATS, OR_ZERO, Scalar, cone
from rewrites.ops import MEANINGS

SORTS = ("Bool", "Bool", "Real")
MAX_PAIRS = 40
"""Each use of a function is compared with so many before it."""


class Real(NamedTuple):
    nan: str
    inf: str
    value: str

    @property
    def finite(self) -> str:
        return f"(not (or {self.nan} {self.inf}))"

    def at(self, end: float) -> str:
        if isinf(end):
            return f"(and {self.inf} ({'<' if end < 0 else '>'} {self.value} 0))"
        return f"(and (not {self.inf}) (= {self.value} {real(end)}))"


def _constant(value: float) -> Real:
    size = value if isfinite(value) else copysign(1, value)
    return Real(str(isnan(value)).lower(), str(isinf(value)).lower(), real(size))


def _either(condition: str, a: Real, b: Real) -> Real:
    return Real(*(f"(ite {condition} {x} {y})" for x, y in zip(a, b, strict=True)))


def _less(a: Real, b: Real) -> str:
    infinite = f"(and (< {a.value} 0) (not {b.at(-inf)}))"
    order = f"(ite {a.inf} {infinite} (ite {b.inf} (> {b.value} 0) (< {a.value} {b.value})))"
    return f"(and (not {a.nan}) (not {b.nan}) {order})"


def _equal(a: Real, b: Real) -> str:
    same = f"(ite {a.inf} (= (> {a.value} 0) (> {b.value} 0)) (= {a.value} {b.value}))"
    return f"(and (not {a.nan}) (not {b.nan}) (= {a.inf} {b.inf}) {same})"


class Reals(Bits):
    """Unless it `is_thorough`, a product of unknowns is known by its sign alone, which is quick."""

    def __init__(self, *, is_thorough: bool = False) -> None:
        super().__init__()
        self._is_thorough = is_thorough
        self._reals: dict[str, Real] = {}
        self._tame: dict[Scalar, str] = {}
        self._uses: dict[str, list[tuple[str, str, str]]] = {}

    def real(self, x: Scalar) -> Real:
        return self._reals[self.name(x)]

    def finite(self, x: Scalar) -> str:
        return self.real(x).finite

    def tame(self, root: Scalar) -> str:
        """That every float on the way to it is finite. An option that is not chosen may be none."""
        for x in cone([root], self._tame):
            needs = [self._tame[arg] for arg in x.args]
            if x.op == "SelectV2":
                needs[1:] = [f"(ite {self.name(x.args[0])} {needs[1]} {needs[2]})"]
            needs += [self.finite(x)] if x.dtype in FLOATS and x.op != "Const" else []
            self._tame[x] = self._let("Bool", f"(and true {' '.join(needs)})")
        return self._tame[root]

    def is_due(self, a: Scalar, b: Scalar) -> str:
        """That the first has a value which the second must keep. An infinity may become NaN."""
        if a.dtype not in FLOATS:
            return "true"
        x, y = self.real(a), self.real(b)
        return f"(not (or {x.nan} (and {x.inf} {y.nan})))"

    def differ(self, a: Scalar, b: Scalar) -> str:
        if a.dtype not in FLOATS:
            return super().differ(a, b)
        x, y = self.real(a), self.real(b)
        return f"(not (or {_equal(x, y)} (and {x.nan} {y.nan})))"

    def _value(self, x: Scalar, model: Model) -> Any:
        if x.dtype not in FLOATS:
            return super()._value(x, model)
        is_nan, is_inf, value = (model.get(self._symbols[x, at], 0) for at in range(3))
        size = float(max(min(value, 10**300), -(10**300)))
        return nan if is_nan else copysign(inf, size) if is_inf else size

    def _arguments(self, x: Scalar) -> list[tuple[str, str]]:
        found: list[tuple[str, str]] = []
        for arg in x.args:
            is_float = arg.dtype in FLOATS
            plain = [] if is_float else [(self.name(arg), self._sort(arg.dtype))]
            found += zip(self.real(arg), SORTS, strict=True) if is_float else plain
        return found

    def _of_floats(self, x: Scalar, args: list[str]) -> str | None:
        compare = {"Less": _less, "Equal": _equal}.get(x.op)
        return compare(*map(self.real, x.args)) if compare else None

    def _define(self, x: Scalar) -> str:
        if x.dtype not in FLOATS:
            return super()._define(x)
        found = Real(*map(self._let, SORTS, self._meant(x) or self._free(x)))
        self._reals[found.value] = found
        return found.value

    def _free(self, x: Scalar) -> Real:
        key = x if x.op in ("Input", "Roughly") else (x.op, x.tag, *(arg.dtype for arg in x.args))
        args = self._arguments(x)
        found = Real(*(self._symbol((key, at), sort, args) for at, sort in enumerate(SORTS)))
        self.demand(f"(=> {found.inf} (distinct {found.value} 0))")
        return found

    def _meant(self, x: Scalar) -> Real | None:
        if x.op == "Const":
            return _constant(number(x))
        if x.op == "SelectV2":
            return _either(self.name(x.args[0]), *map(self.real, x.args[1:]))
        if not x.args or x.args[0].dtype not in FLOATS or x.op == "Opaque":
            return None
        a, b = self.real(x.args[0]), self.real(x.args[-1])
        p, q = a.value, b.value
        nans, infinite = f"{a.nan} {b.nan}", f"(or {a.inf} {b.inf})"
        match x.op:
            case "Cast":
                return a
            case "Roughly" if x.tag == OR_ZERO:
                is_zero = f"(and {a.nan} {self._symbol(x, 'Bool')})"
                return _either(is_zero, _constant(0.0), a)
            case "Roughly":
                return _either(self.tame(x.args[0]), a, self._free(x))
            case "Neg":
                return a._replace(value=f"(- {p})")
            case "Abs":
                return a._replace(value=f"(ite (< {p} 0) (- {p}) {p})")
            case "Floor" | "Ceil":
                sign = "-" if x.op == "Ceil" else "+"
                whole = f"({sign} 0 (to_real (to_int ({sign} 0 {p}))))"
                return a._replace(value=f"(ite {a.inf} {p} {whole})")
            case "AddV2":
                clash = f"(and {a.inf} {b.inf} (distinct (> {p} 0) (> {q} 0)))"
                value = f"(ite {a.inf} {p} (ite {b.inf} {q} {self._sum(p, q)}))"
                return Real(f"(or {nans} {clash})", infinite, value)
            case "Mul":
                clash = f"(and {infinite} (or (= {p} 0) (= {q} 0)))"
                return Real(f"(or {nans} {clash})", infinite, self._product(*x.args))
            case "RealDiv":
                clash = f"(and {a.inf} {b.inf}) (and (= {p} 0) (= {q} 0))"
                is_linear = self._is_thorough or x.args[1].op == "Const"
                quotient = f"(/ {p} {q})" if is_linear else self._signed("/", p, q)
                value = f"(ite {b.inf} 0 (ite (= {q} 0) {p} {quotient}))"
                return Real(f"(or {nans} {clash})", f"(or {a.inf} (= {q} 0))", value)
            case "Maximum" | "Minimum":
                wins = _less(b, a) if x.op == "Maximum" else _less(a, b)
                return _either(self._let("Bool", f"(or {a.nan} {wins})"), a, b)
        meaning = Curve() if x.op == "Rint" else MEANINGS.get(x.op)
        return self._curve(x, a, meaning) if isinstance(meaning, Curve) else None

    def _sum(self, p: str, q: str) -> str:
        return f"(+ {p} {q})"

    def _product(self, a: Scalar, b: Scalar) -> str:
        p, q = self.real(a).value, self.real(b).value
        if self._is_thorough or "Const" in (a.op, b.op):
            return f"(* {p} {q})"
        for x, other in ((a, b), (b, a)):
            if x.op == "SelectV2" and x.args[1].op == x.args[2].op == "Const":
                products = (self._product(option, other) for option in x.args[1:])
                return f"(ite {self.name(x.args[0])} {' '.join(products)})"
        return self._signed("*", p, q)

    def _signed(self, op: str, p: str, q: str) -> str:
        value = self._let("Real", self._symbol(op, "Real", [(p, "Real"), (q, "Real")]))
        signed = f"(ite (= (> {p} 0) (> {q} 0)) (> {value} 0) (< {value} 0))"
        self.demand(f"(ite (or (= {p} 0) (= {q} 0)) (= {value} 0) {signed})")
        return value

    def _curve(self, x: Scalar, a: Real, curve: Curve) -> Real:
        low, high = curve.domain
        within = f"(and {_less(_constant(low), a)} {_less(a, _constant(high))})"
        within = self._let("Bool", within)
        value = self._let("Real", self._symbol(x.op, "Real", [(a.value, "Real")]))
        self._describe(x, curve, within, a.value, value)
        found = _constant(nan)
        for end in curve.domain:
            is_there = f"(and (not {a.nan}) {a.at(end)})"
            found = _either(is_there, _constant(value_at(x.op, end, x.dtype)), found)
        return _either(within, Real("false", "false", value), found)

    def _describe(self, x: Scalar, curve: Curve, within: str, at: str, value: str) -> None:
        """What holds of the function at this place, and between it and the earlier ones."""
        facts, sign = [], direction(x.op)
        order = ("<" if sign > 0 else ">") + "=" * (x.op == "Rint")
        low, high = (value_at(x.op, end, x.dtype) for end in curve.domain)
        facts += [f"({order} {real(low)} {value})"] if sign and isfinite(low) else []
        facts += [f"({order} {value} {real(high)})"] if sign and isfinite(high) else []
        marks = [(n, value_at(x.op, n)) for n in (0.0, 1.0) if value_at(x.op, n) in (0, 0.5, 1)]
        uses = self._uses.setdefault(x.op, [])
        for holds, p, q in [("true", real(n), real(v)) for n, v in marks] + uses[-MAX_PAIRS:]:
            facts.append(f"(=> (and {holds} (= {p} {at})) (= {q} {value}))")
            if sign:
                facts.append(f"(=> (and {holds} (< {p} {at})) ({order} {q} {value}))")
                facts.append(f"(=> (and {holds} (< {at} {p})) ({order} {value} {q}))")
        for holds, p, q in self._uses.get({"Exp": "Log", "Log": "Exp"}.get(x.op, ""), []):
            facts.append(f"(=> {holds} (= (= {at} {q}) (= {value} {p})))")
        uses.append((within, at, value))
        if self._is_thorough and x.op == "Sqrt":
            facts.append(f"(= (* {value} {value}) {at})")
        if self._is_thorough and curve.definition:
            facts.append(f"(= {value} {self.real(curve.definition(x.args[0])).value})")
        self.demand(f"(=> {within} (and true {' '.join(facts)}))")


class Signs(Reals):
    """Sums too are known by their sign alone, which mostly tells where a NaN goes, and soon."""

    def _sum(self, p: str, q: str) -> str:
        value = self._symbol((p, q), "Real")
        for side in "<>":
            self.demand(f"(=> ({side} {value} 0) (or ({side} {p} 0) ({side} {q} 0)))")
        self.demand(f"(=> (= {value} 0) (and (= (< {p} 0) (> {q} 0)) (= (> {p} 0) (< {q} 0))))")
        return value
