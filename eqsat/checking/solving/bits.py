"""Formulas as SMT-LIB over IEEE floats and bit-vectors.

Names count up from the root, so that all elements of one form give one text, and one query.
"""

from collections.abc import Hashable, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from eqsat.checking.solving.kernels import FORMATS
from eqsat.checking.solving.solver import Model
from rewrites.language import DType
from rewrites.meanings.scalars import FLOATS, Scalar, cast, cone, equal, select

Witness = dict[Scalar, Any]
"""A value for some inputs."""

LOGIC = {"LogicalAnd": "and", "LogicalOr": "or", "LogicalNot": "not", "SelectV2": "ite"}
WHOLE = {"AddV2": "bvadd", "Mul": "bvmul", "Neg": "bvneg", "Invert": "bvnot", "Equal": "="}
WHOLE |= {"BitwiseAnd": "bvand", "BitwiseOr": "bvor", "BitwiseXor": "bvxor"}
SIGNED = {"Less": "bvslt", "TruncateDiv": "bvsdiv", "TruncateMod": "bvsrem", "FloorMod": "bvsmod"}
UNSIGNED = {"Less": "bvult", "TruncateDiv": "bvudiv", "TruncateMod": "bvurem", "FloorMod": "bvurem"}
ROUNDINGS = {"Floor": "RTN", "Ceil": "RTP", "Rint": "RNE"}


def width(dtype: str) -> int:
    return 32 if dtype == "string" else 8 * DType(dtype).size


def expanded(x: Scalar) -> Scalar | None:
    """In plainer ops, if it is an abbreviation."""
    if x.op == "Dot":
        half = len(x.args) // 2
        return reduce(add, (a * b for a, b in zip(x.args[:half], x.args[half:], strict=True)))
    if x.op == "Pick":
        index, *options, found = x.args
        for at in reversed(range(len(options))):
            found = select(equal(index, at), options[at], found)
        return found
    return None


class Bits:
    """A script that grows as formulas are named."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._names: dict[Scalar, str] = {}
        self._symbols: dict[Hashable, str] = {}

    def name(self, root: Scalar) -> str:
        for x in cone([root], self._names):
            if x not in self._names:
                plain = expanded(x)
                self._names[x] = self._define(x) if plain is None else self.name(plain)
        return self._names[root]

    def demand(self, condition: str) -> None:
        self._lines.append(f"(assert {condition})")

    def differ(self, a: Scalar, b: Scalar) -> str:
        return f"(distinct {self.name(a)} {self.name(b)})"

    def finite(self, x: Scalar) -> str:
        return f"(not (or (fp.isNaN {self.name(x)}) (fp.isInfinite {self.name(x)})))"

    @property
    def text(self) -> str:
        return "\n".join(self._lines)

    def witness(self, model: Model) -> Witness:
        inputs = (x for x in self._names if x.op == "Input" and x.dtype != "string")
        return {x: self._value(x, model) for x in inputs}

    def _value(self, x: Scalar, model: Model) -> Any:
        found = model.get(self._symbols[x], 0)
        if x.dtype == "bool":
            return bool(found)
        return np.array(found, f"uint{width(x.dtype)}").view(DType(x.dtype).numpy)[()]

    def _sort(self, dtype: str) -> str:
        if dtype in FLOATS:
            return f"(_ FloatingPoint {FORMATS[dtype].exponent} {FORMATS[dtype].digits})"
        return "Bool" if dtype == "bool" else f"(_ BitVec {width(dtype)})"

    def _let(self, sort: str, expression: str) -> str:
        name = f"t{len(self._lines)}"
        self._lines.append(f"(define-fun {name} () {sort} {expression})")
        return name

    def _symbol(self, key: Hashable, sort: str, args: Sequence[tuple[str, str]] = ()) -> str:
        """Some constant, or some function applied to these arguments, each with its sort."""
        if key not in self._symbols:
            name = self._symbols[key] = f"s{len(self._symbols)}"
            self._lines.append(f"(declare-fun {name} ({' '.join(s for _, s in args)}) {sort})")
        name = self._symbols[key]
        return f"({name} {' '.join(a for a, _ in args)})" if args else name

    def _arguments(self, x: Scalar) -> list[tuple[str, str]]:
        return [(self._names[arg], self._sort(arg.dtype)) for arg in x.args]

    def _unknown(self, x: Scalar) -> str:
        key = (x.op, x.tag, x.dtype, *(arg.dtype for arg in x.args))
        return self._symbol(key, self._sort(x.dtype), self._arguments(x))

    def _define(self, x: Scalar) -> str:
        args = [self._names[arg] for arg in x.args]
        if not args and x.op in ("Input", "Const"):
            expression: str | None = self._leaf(x)
        elif x.op in LOGIC:
            expression = f"({LOGIC[x.op]} {' '.join(args)})"
        elif x.dtype in FLOATS or any(arg.dtype in FLOATS for arg in x.args):
            expression = self._of_floats(x, args)
        else:
            expression = self._of_integers(x, args) if args else None
        return self._let(self._sort(x.dtype), expression or self._unknown(x))

    def _leaf(self, x: Scalar) -> str:
        size = width(x.dtype)
        if x.dtype == "bool":
            return self._symbol(x, "Bool") if x.op == "Input" else str(x.tag).lower()
        if x.op == "Input":
            bits = self._symbol(x, f"(_ BitVec {size})")
        elif x.dtype == "string":
            bits = f"(_ bv{len(self._names)} {size})"
        else:
            bits = f"(_ bv{np.array(x.tag, x.dtype).view(f'uint{size}')} {size})"
        return f"({_to(x.dtype)} {bits})" if x.dtype in FLOATS else bits

    def _of_integers(self, x: Scalar, args: list[str]) -> str | None:
        source = x.args[0].dtype
        size, is_signed = width(source), source.startswith("int")
        a, b, zero = args[0], args[-1], f"(_ bv0 {size})"
        ordered = SIGNED if is_signed else UNSIGNED
        if name := WHOLE.get(x.op) or ordered.get(x.op):
            return f"({name} {' '.join(args)})"
        less = ordered["Less"]
        match x.op:
            case "Maximum" | "Minimum":
                return f"(ite ({less} {a} {b}) {f'{b} {a}' if x.op == 'Maximum' else f'{a} {b}'})"
            case "Abs":
                return f"(ite ({less} {a} {zero}) (bvneg {a}) {a})"
            case "FloorDiv" if is_signed:
                is_below = f"(distinct (bvsrem {a} {b}) (bvsmod {a} {b}))"
                return f"(bvsub (bvsdiv {a} {b}) (ite {is_below} (_ bv1 {size}) {zero}))"
            case "FloorDiv":
                return f"(bvudiv {a} {b})"
            case "LeftShift" | "RightShift":
                most = f"(_ bv{size - 1} {size})"
                by = f"(ite ({less} {b} {zero}) {zero} (ite ({less} {most} {b}) {most} {b}))"
                right = "bvashr" if is_signed else "bvlshr"
                return f"({'bvshl' if x.op == 'LeftShift' else right} {a} {by})"
            case "Cast" if (more := width(x.dtype) - size) > 0:
                return f"((_ {'sign' if is_signed else 'zero'}_extend {more}) {a})"
            case "Cast":
                return f"((_ extract {width(x.dtype) - 1} 0) {a})"
            case "Byte":
                return f"((_ extract {8 * x.tag + 7} {8 * x.tag}) {a})"
            case "Join":
                return f"(concat {' '.join(args[::-1])})" if args[1:] else a
        return None

    def _of_floats(self, x: Scalar, args: list[str]) -> str | None:
        if not args:
            return None
        source = x.args[0].dtype
        match x.op:
            case "Neg" | "Abs":
                return f"(fp.{x.op.lower()} {args[0]})"
            case "Cast":
                return self._cast(x, args[0])
            case "Join":
                return f"({_to(x.dtype)} (concat {' '.join(args[::-1])}))"
            case "Byte":
                # A NaN has many spellings, which SMT-LIB does not tell apart.
                bits = self._symbol(x.args[0], f"(_ BitVec {width(source)})")
                self.demand(f"(= ({_to(source)} {bits}) {args[0]})")
                return f"((_ extract {8 * x.tag + 7} {8 * x.tag}) {bits})"
        if source not in FLOATS:
            return None
        a, b = (self._flushed(arg, source) for arg in (args[0], args[-1]))
        match x.op:
            case "Less" | "Equal":
                return f"({'fp.lt' if x.op == 'Less' else 'fp.eq'} {a} {b})"
            case "AddV2":
                return self._flushed(f"(fp.add RNE {a} {b})", source)
            case "Mul" | "RealDiv" if x.tag is None:
                return self._scaled("fp.mul" if x.op == "Mul" else "fp.div", a, b, source)
            case "Floor" | "Ceil" | "Rint":
                return f"(fp.roundToIntegral {ROUNDINGS[x.op]} {a})"
            case "Maximum" | "Minimum":
                # Which zero wins, and whether a denormal is kept, depends on the place.
                first, keeps = (self._symbol((x.op, x.tag, at), "Bool") for at in range(2))
                beats = f"({'fp.gt' if x.op == 'Maximum' else 'fp.lt'} {a} {b})"
                wins = f"(or (fp.isNaN {a}) {beats} (and {first} (fp.eq {a} {b})))"
                return f"(ite {keeps} (ite {wins} {args[0]} {args[1]}) (ite {wins} {a} {b}))"
        return None

    def _flushed(self, value: str, dtype: str) -> str:
        if not FORMATS[dtype].flushes:
            return value
        sort, value = self._sort(dtype), self._let(self._sort(dtype), value)
        sizes = f"{FORMATS[dtype].exponent} {FORMATS[dtype].digits}"
        zero = f"(ite (fp.isNegative {value}) (_ -zero {sizes}) (_ +zero {sizes}))"
        return self._let(sort, f"(ite (fp.isSubnormal {value}) {zero} {value})")

    def _scaled(self, op: str, a: str, b: str, dtype: str) -> str:
        if not FORMATS[dtype].flushes:
            return f"({op} RNE {a} {b})"
        register = "float64" if dtype == "float64" else "float32"
        to = _to(register, more=1)
        return self._rounded(f"({op} RNE ({to} RNE {a}) ({to} RNE {b}))", register, dtype)

    def _rounded(self, value: str, register: str, dtype: str) -> str:
        """The processor rounds as if exponents had no end, and then flushes."""
        kind, to = FORMATS[register], _to(register, more=1)
        value = self._let(f"(_ FloatingPoint {kind.exponent + 1} {kind.digits})", value)
        normal = f"({to} RNE (/ 1.0 {int(1 / kind.normal)}.0))"
        sizes = f"{FORMATS[dtype].exponent} {FORMATS[dtype].digits}"
        zero = f"(ite (fp.isNegative {value}) (_ -zero {sizes}) (_ +zero {sizes}))"
        return f"(ite (fp.lt (fp.abs {value}) {normal}) {zero} ({_to(dtype)} RNE {value}))"

    def _cast(self, x: Scalar, a: str) -> str:
        source, target = x.args[0].dtype, x.dtype
        if target not in FLOATS:
            size, is_signed = width(target), target.startswith("int")
            low, high = (-(2 ** (size - 1)), 2 ** (size - 1)) if is_signed else (0, 2**size)
            whole = f"({_to('float64')} RNE (fp.roundToIntegral RTZ {a}))"
            ends = [f"({_to('float64')} RNE {real(n)})" for n in (low, high)]
            fits = f"(and (fp.leq {ends[0]} {whole}) (fp.lt {whole} {ends[1]}))"
            converted = f"((_ fp.to_{'s' if is_signed else 'u'}bv {size}) RTZ {a})"
            return f"(ite {fits} {converted} {self._unknown(x)})"
        if width(target) == 16 and source != "float32":
            return self.name(cast(cast(x.args[0], "float32"), target))
        if source not in FLOATS:
            return f"({_to(target, is_unsigned=source[0] == 'u')} RNE {a})"
        if source == "float64":
            return self._rounded(f"({_to(target, more=1)} RNE {a})", target, target)
        return f"({_to(target)} RNE {self._flushed(a, source) if target == 'float64' else a})"


def real(number: float) -> str:
    above, below = abs(number).as_integer_ratio()
    size = f"{above}.0" if below == 1 else f"(/ {above}.0 {below}.0)"
    return f"(- {size})" if number < 0 else size


def _to(dtype: str, more: int = 0, is_unsigned: bool = False) -> str:
    kind = FORMATS[dtype]
    return f"(_ to_fp{'_unsigned' * is_unsigned} {kind.exponent + more} {kind.digits})"
