"""Recognizing an LSTM cell by its arithmetic, however its weights are cut and ordered."""

import typing
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from rewrites.language import *
from rewrites.language.slicing import WHOLE

MAX_DEPTH = 8


@dataclass(frozen=True)
class Affine:
    """A sum of inputs times parts of constant matrices, plus parts of constant vectors."""

    width: int
    products: tuple[tuple[Value, Value, range, range], ...] = ()
    """An input, a matrix, and its rows and columns."""
    shifts: tuple[tuple[Value, range], ...] = ()

    def __add__(self, other: "Affine") -> "Affine":
        require(self.width == other.width, "the widths differ")
        return Affine(self.width, self.products + other.products, self.shifts + other.shifts)

    def __getitem__(self, columns: slice) -> "Affine":
        return Affine(
            len(range(self.width)[columns]),
            tuple((x, w, rows, own[columns]) for x, w, rows, own in self.products),
            tuple((b, own[columns]) for b, own in self.shifts),
        )

    def weights(self, x: Value) -> Expr:
        parts = [part for part in self.products if part[0] == x]
        require(len(parts) == 1, "a gate does not read each input once")
        _, w, rows, columns = parts[0]
        return op.Slice(w, [rows.start, columns.start], [len(rows), len(columns)])

    @property
    def bias(self) -> typing.Any:
        total: typing.Any = np.zeros(self.width, np.float32)
        for b, columns in self.shifts:
            flat = b.value.ravel()
            total = total + (flat if flat.size == 1 else flat[columns.start : columns.stop])
        return total


def affine(z: Value, depth: int = 0) -> Affine:
    """By the oldest way to compute each value that is of this form."""
    require(z.rank == 2 and depth < MAX_DEPTH, "a gate is not affine")
    width = int(z.shape[1])
    for node in z.nodes("MatMul", "AddV2", "AddN", "BiasAdd", "Split", "StridedSlice"):
        with suppress(Declined):
            return _affine_by(node, width, depth + 1)
    raise Declined("a gate is not affine")


def _affine_by(node: Node, width: int, depth: int) -> Affine:
    match node.op, node.inputs:
        case "MatMul", [x, w]:
            is_plain = not (node["transpose_a"] or node["transpose_b"])
            require(is_plain and w.is_const, "the weights are not constant")
            joined = next((n for n in x.nodes("ConcatV2") if n.inputs[-1].ints[0] % 2), None)
            xs = joined.inputs[:-1] if joined and len(joined.inputs) == 3 else [x]
            ends = list(accumulate(int(part.shape[1]) for part in xs))
            rows = map(range, [0, *ends], ends)
            parts = ((x, w, own, range(width)) for x, own in zip(xs, rows, strict=False))
            return Affine(width, tuple(parts))
        case "Split", [axis, whole]:
            require(axis.ints[0] % 2 == 1, "the split is not of columns")
            return affine(whole, depth)[node.port * width : (node.port + 1) * width]
        case "StridedSlice", [whole, *_]:
            kept, columns = (*node.index, None)[:2]
            is_stretch = isinstance(columns, slice) and columns.step == 1
            require(whole.rank == 2 and kept == WHOLE and is_stretch, "the slice is not of columns")
            assert isinstance(columns, slice)
            return affine(whole, depth)[columns]
    total = Affine(width)
    for x in node.inputs:
        if x.is_const:
            require(x.shape in ((), (1,), (width,), (1, width)), "the shift is no row")
            total += Affine(width, shifts=((x, range(width)),))
        else:
            require(x.same_shape(node.output), "a summand is broadcast")
            total += affine(x, depth)
    return total


@dataclass(frozen=True)
class Cell:
    """`c = sigmoid(f) * c_before + sigmoid(i) * tanh(g)`, and `h = sigmoid(o) * tanh(c)`."""

    h: Value
    c: Value
    c_before: Value
    gates: tuple[Affine, ...]
    """i, f, g and o, the order of BlockLSTMV2."""

    @property
    def inputs(self) -> list[Value]:
        return list(dict.fromkeys(p[0] for gate in self.gates for p in gate.products))

    def block(
        self, xs: Expr, count: typing.Any, start: tuple[Value, Value], x: Value, h_before: Value
    ) -> Op:
        """The cell over all of `xs`, from the states c and h. `x` and `h_before` are its inputs."""
        rows = [op.Concat(*(g.weights(v) for g in self.gates), axis=1) for v in (x, h_before)]
        bias = np.concatenate([gate.bias for gate in self.gates])
        peepholes = [np.zeros(self.gates[0].width, np.float32)] * 3
        return op.BlockLSTMV2(count, xs, *start, op.Concat(*rows, axis=0), *peepholes, bias)


C, H = 1, 6
"""The outputs of BlockLSTMV2 that hold the two states after each step."""


def cell_of(h: Value) -> Cell | None:
    """The cell that gives this output."""
    i, f, g, o, before = parts = [Tensor(name) for name in ("i", "f", "g", "o", "before")]
    c = CommutativeOp("AddV2", op.Sigmoid(f) * before, op.Sigmoid(i) * op.Tanh(g), alias="c")
    cell = (op.Sigmoid(o) * op.Tanh(c)).where(*(part.same_shape(h) for part in parts))
    if h.dtype != "float32" or not (found := match_of(h, cell)):
        return None
    return Cell(h, found["c"], found["before"], tuple(affine(found[gate]) for gate in "ifgo"))
