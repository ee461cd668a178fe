"""Applying ops to tensors of formulas. Shapes, and whatever is known, come from the kernels."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from inspect import signature
from itertools import count, groupby
from math import prod
from typing import Any

import numpy as np

from eqsat.checking.solving.kernels import CHECKS, Failed, compute, elementwise_kernel
from eqsat.graphs.edits import edited
from eqsat.ops.attrs import dtype_enum
from eqsat.ops.operations import Operation, input_arguments
from eqsat.tfapi import tf
from eqsat.tfapi.ops import execute_op
from rewrites import ops
from rewrites.language import DType
from rewrites.meanings import scalars
from rewrites.meanings.elementwise import SPELLED
from rewrites.meanings.kinds import Curve, Each, Unmeant, Whole, mapped, numbers
from rewrites.meanings.scalars import FLOATS, PARTS, Scalar, literal, make

Shape = tuple[int, ...]

MAX_ELEMENTS = 20_000
BY_ELEMENT = ops.ELEMENTWISE | ops.COPIES | ops.names("SelectV2 OnesLike ZerosLike")

STEADY = ops.names("""
    Const Complex AddV2 Mul RealDiv Neg Abs SelectV2 Floor Ceil Rint FloorMod TruncateMod Cast
""")
"""Among formulas for floats, these give the same bits wherever in a tensor they stand."""
SMALL_INTEGERS = ops.names("int8 uint8 int16 uint16 uint32")
"""A float that does not fit one saturates in a vector register, and wraps outside one."""


class TooLarge(Exception):
    pass


@dataclass(eq=False)
class Tensor:
    """Equal ones are one object."""

    dtype: str
    shape: Shape | None
    """None if it depends on values. Then nothing is known of the elements either."""
    value: np.ndarray | None = None
    formulas: np.ndarray | None = None

    @cached_property
    def elements(self) -> np.ndarray:
        if self.value is None:
            assert self.formulas is not None
            return self.formulas
        with np.errstate(invalid="ignore"):
            plain = self.value.astype(np.float64) if self.dtype in FLOATS else self.value
        return mapped(lambda number: literal(number, self.dtype), plain.astype(object))

    def sample(self, number: int) -> tuple[np.ndarray, str]:
        if self.value is not None:
            return self.value, self.dtype
        filler = b"" if self.dtype == "string" else number
        return np.full(self.shape or (), filler, DType(self.dtype).numpy), self.dtype


@dataclass
class Step:
    """What one op has done."""

    outputs: list[Tensor] = field(default_factory=list)
    failures: list[Scalar] = field(default_factory=list)
    is_check: bool = False
    """Every level promises to keep its failures."""
    sums: bool = False
    lacks_meaning: bool = False
    estimates: set[Scalar] = field(default_factory=set)
    """Constants that it has computed, and that its vector path may round otherwise."""


class Machine:
    """With `is_exact` its formulas give bits, and otherwise real numbers."""

    def __init__(self, *, is_exact: bool) -> None:
        self.is_exact = is_exact
        self._tensors: dict[Hashable, Tensor] = {}
        self._steps: dict[Hashable, Step] = {}

    def input(self, name: Hashable, dtype: str, shape: Shape) -> Tensor:
        _check_size(shape)
        elements = [scalars.variable(name, at, str(dtype)) for at in range(prod(shape))]
        return self.tensor(np.array(elements, object).reshape(shape), str(dtype))

    def known(self, value: np.ndarray, dtype: str) -> Tensor:
        _check_size(value.shape)
        content = tuple(value.flat) if dtype == "string" else value.tobytes()
        tensor = Tensor(str(dtype), value.shape, value)
        return self._tensors.setdefault((dtype, value.shape, content), tensor)

    def tensor(self, formulas: Any, dtype: str) -> Tensor:
        formulas = np.asarray(formulas, object)
        flat = tuple(formulas.flat)
        if all(x.op == "Const" for x in flat):
            value = np.array([x.tag for x in flat], DType(dtype).numpy)
            return self.known(value.reshape(formulas.shape), dtype)
        tensor = Tensor(dtype, formulas.shape, formulas=formulas)
        return self._tensors.setdefault((formulas.shape, flat), tensor)

    def apply(
        self, operation: Operation, inputs: Sequence[Tensor], *, is_sized: bool, draw: Hashable
    ) -> Step:
        """`is_sized` if its shapes depend on no value. `draw` tells a random op from its like.

        Raises `Failed` if it fails whatever the values are.
        """
        meaning = ops.MEANINGS.get(operation.op)
        name = (isinstance(meaning, Whole) and meaning.kernel) or operation.op
        key = (name, repr(operation.attrs), draw, *inputs)
        if key not in self._steps:
            self._steps[key] = _Use(self, operation, inputs).run(is_sized)
        return self._steps[key]


def _check_size(shape: Shape) -> None:
    if prod(shape) > MAX_ELEMENTS:
        raise TooLarge(f"a tensor has more than {MAX_ELEMENTS:,} elements")


class _Use:
    _numbers = count()

    def __init__(self, machine: Machine, operation: Operation, inputs: Sequence[Tensor]) -> None:
        assert operation.definition
        self._machine, self._operation, self._inputs = machine, operation, inputs
        listed = operation.all_attrs.get("N")
        self._arguments = input_arguments(operation.definition, len(inputs), listed)
        self._dtypes = list(map(str, operation.dtypes or ()))
        self._meaning, self._number = ops.MEANINGS.get(operation.op), next(self._numbers)
        self._step = Step(is_check=operation.op in CHECKS)
        self._is_steady = operation.op in ops.ROUNDED_ALIKE or operation.op in ops.EXACTLY_ROUNDED
        self._samples: list[np.ndarray] = []
        self.op, self.attrs = operation.op, operation.all_attrs
        self.dtype, self.shape = self._dtypes[0] if self._dtypes else "", Shape()

    def run(self, is_sized: bool) -> Step:
        step, machine = self._step, self._machine
        if any(x.shape is None for x in self._inputs):
            return self._shapeless()
        is_each = isinstance(self._meaning, Each | Curve) or self.op in ops.ELEMENTWISE
        is_steered = not is_each and any(
            x.value is None and "int" in x.dtype and argument.type_attr not in ("T", "Tparams")
            for x, argument in zip(self._inputs, self._arguments, strict=True)
        )
        is_known = all(x.value is not None for x in self._inputs)
        try:
            self._sample()
        except Failed as failed:
            is_sure = self._meaning and (not is_steered or self.op in ops.GATHERS)
            if is_known or is_each or is_sure or failed.is_void:
                raise
            return self._shapeless()
        if (is_known and self.op not in ops.DRAWS) or self.op in ops.SHAPE_QUERIES:
            step.outputs = list(map(machine.known, self._samples, self._dtypes))
        else:
            try:
                meant = [self._by_element()] if is_each else self._as_a_whole()
            except Unmeant:
                if not (is_sized or is_known or (self._meaning and not is_steered)):
                    return self._shapeless()
                meant = []
                if is_steered or not self._meaning:
                    self._may_fail()
            meant += map(self.unknown, range(len(meant), len(self._dtypes)))
            step.outputs = list(map(machine.tensor, meant, self._dtypes))
        return step

    def moved(self, *inputs: np.ndarray) -> list[np.ndarray]:
        assert self._operation.definition
        node, kind = edited(self._operation.node), self._operation.definition.output_arg[0]
        node.attr[kind.type_attr].type = dtype_enum("int32")
        pool, operands = [scalars.constant(0, self.dtype)], []
        for x, given, argument in zip(inputs, self._inputs, self._arguments, strict=True):
            if argument.type_attr == kind.type_attr:
                places = np.arange(len(pool), len(pool) + x.size, dtype=np.int32)
                operands.append((places.reshape(x.shape), "int32"))
                pool += x.flat
            else:
                operands.append((numbers(x).astype(given.dtype), given.dtype))
        elements = np.array(pool, object)
        return [np.asarray(elements[at]) for at in execute_op(node, operands, len(self._dtypes))]

    def rounds(self) -> None:
        self._step.sums = True
        if self._machine.is_exact and (self.dtype in FLOATS or self.dtype in PARTS):
            raise Unmeant

    def unknown(self, port: int = 0) -> np.ndarray:
        shape, dtype = self._samples[port].shape, self._dtypes[port]
        places = range(prod(shape))
        elements = [make("Opaque", dtype, (), (self._number, port, at)) for at in places]
        return np.array(elements, object).reshape(shape)

    def fails(self, condition: Scalar) -> None:
        self._step.failures.append(condition)

    def _sample(self) -> None:
        """Run it on values that it is likely to take: no zero divides, and no id is a one."""
        try:
            self._samples = compute(self._operation, [x.sample(1) for x in self._inputs])
        except Failed:
            self._samples = compute(self._operation, [x.sample(0) for x in self._inputs])
        for sample in self._samples:
            _check_size(sample.shape)
        self.shape = self._samples[0].shape if self._samples else ()

    def _shapeless(self) -> Step:
        self._step.outputs = [Tensor(dtype, None) for dtype in self._dtypes]
        self._may_fail()
        return self._step

    def _may_fail(self) -> None:
        self._step.lacks_meaning = all(x.shape is not None for x in self._inputs)
        self.fails(make("Opaque", "bool", (), self._number))

    def _as_a_whole(self) -> list[np.ndarray]:
        if not isinstance(self._meaning, Whole):
            raise Unmeant
        if self._samples and not any(x.size for x in self._samples):
            return []
        try:
            found = self._meaning.formula(self, *(x.elements for x in self._inputs))
        except (tf.errors.OpError, ValueError, IndexError):
            raise Unmeant from None  # Some kernels let pass what their op does not define.
        arrays = found if isinstance(found, list) else [np.asarray(found, object)]
        if any(x.shape != sample.shape for x, sample in zip(arrays, self._samples, strict=False)):
            raise Unmeant
        return arrays

    def _by_element(self) -> np.ndarray:
        operands, meaning = [x.elements for x in self._inputs], self._meaning
        try:
            np.broadcast_shapes(*(x.shape for x in operands))
        except ValueError:  # Equal may be told to answer all the same.
            return self._machine.known(self._samples[0], self.dtype).elements
        if isinstance(meaning, Each) and meaning.fails and "int" in self.dtype:
            self._step.failures += mapped(meaning.fails, *operands).flat
        self._step.lacks_meaning = meaning is None
        formula = self._formula()
        if not self._machine.is_exact:
            return mapped(partial(self._folding, formula), *operands)
        if self._is_steady and not (self.op == "Cast" and self.dtype in SMALL_INTEGERS):
            return mapped(formula, *operands)
        layout = (meaning or self.op, _layout(self.shape, [x.shape for x in operands]))
        places = np.arange(prod(self.shape)).reshape(self.shape)
        return mapped(lambda at, *xs: _placed(formula(*xs), xs, (layout, at)), places, *operands)

    def _formula(self) -> Callable[..., Scalar]:
        meaning, is_real = self._meaning, not self._machine.is_exact
        if isinstance(meaning, Each):
            if is_real and meaning in SPELLED and "int" not in self.dtype:
                return SPELLED[meaning]
            wanted = signature(meaning.formula).parameters
            given = {k: str(v) if k == "DstT" else v for k, v in self.attrs.items() if k in wanted}
            return partial(meaning.formula, **given)
        spelled = isinstance(meaning, Curve) and (meaning.of_complex or meaning.definition)
        if spelled and is_real and self.dtype in PARTS:
            return spelled
        attrs = repr(self._operation.attrs) if self._operation.attrs else None
        return lambda *xs: make(self.op, self.dtype, xs, attrs)

    def _folding(self, formula: Callable[..., Scalar], *xs: Scalar) -> Scalar:
        """What a rule has folded into a table must come out as the same number here."""
        if all(x.op == "Const" and x.dtype in FLOATS for x in xs):
            value = elementwise_kernel(self._operation, [(x.tag, x.dtype) for x in xs])
            number = scalars.constant(value[()], self.dtype)
            self._step.estimates |= set() if self._is_steady else {number}
            return number
        found = scalars.lifted(partial(self._folding, formula), xs)
        return formula(*xs) if found is None else found


def _layout(shape: Shape, operands: list[Shape]) -> Hashable:
    """The shapes as a kernel sees them, which joins the axes that broadcast alike."""
    padded = [(1,) * (len(shape) - len(x)) + x for x in operands]
    axes = [(tuple(x[at] == 1 for x in padded), n) for at, n in enumerate(shape) if n != 1]
    return tuple((kind, prod(n for _, n in run)) for kind, run in groupby(axes, lambda a: a[0]))


def _placed(x: Scalar, operands: Sequence[Scalar], place: Hashable) -> Scalar:
    """A kernel's vector and scalar paths may differ, so what is not steady gets the place."""
    if not x.args or any(x is operand or x in scalars.parts(operand) for operand in operands):
        return x
    args = tuple(_placed(arg, operands, place) for arg in x.args)
    may_wrap = x.op == "Cast" and x.dtype in SMALL_INTEGERS and args[0].dtype in FLOATS
    is_loose = may_wrap or (x.dtype in FLOATS and x.op not in STEADY)
    return make(x.op, x.dtype, args, (x.tag, place) if is_loose else x.tag)
