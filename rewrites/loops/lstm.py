"""An LSTM, as a loop or written out step by step, becomes one BlockLSTMV2."""

import typing

import numpy as np

from rewrites.language import *
from rewrites.language.slicing import indexed
from rewrites.loops import loops
from rewrites.loops.cells import C, Cell, H, cell_of

MIN_STEPS = 3


def _fused(loop: Value, value: Value) -> tuple[Expr, Value]:
    """A state of the loop's LSTM after each round, and what it starts from."""
    step, *pairs = loop.nodes("ScanLoop")[0].inputs
    followings = dict(zip(pairs[::2], pairs[1::2], strict=True))
    for h_before, h in followings.items():
        cell = cell_of(h)
        if not cell or followings.get(cell.c_before) != cell.c:
            continue
        if value in (h, h_before, cell.c, cell.c_before):
            others = [x for x in cell.inputs if x != h_before]
            reads_rows = len(others) == 1 and others[0].node("ScanItem")
            require(reads_rows, "the cell does not read the rows of one tensor")
            count = op.Cast(_first_input(step, "ScanStep"), DstT="int64")
            c0, h0 = (_first_input(state, "ScanState") for state in (cell.c_before, h_before))
            rows = _first_input(others[0], "ScanItem")
            block = cell.block(rows, count, (c0, h0), others[0], h_before)
            return (block[H], h0) if value in (h, h_before) else (block[C], c0)
    raise Declined("it is no state of an LSTM")


def _first_input(x: Value, op: str) -> Value:
    return x.nodes(op)[0].inputs[0]


@computed
def all_rounds(loop: Value, x: Value) -> Expr:
    require(not x.node("ScanState"), "it is the state before the round")
    return _fused(loop, x)[0]


@computed
def last_round(loop: Value, x: Value, end: Node) -> Expr:
    require(bool(x.node("ScanState")) == (end.op == "ScanFinal"), "it is of another round")
    rounds, start = _fused(loop, x)
    count = _first_input(_first_input(loop, "ScanLoop"), "ScanStep")
    if not (count.is_const and count.ints[0] > 0):
        without = start if end.op == "ScanFinal" else op.ZerosLike(start)
        rounds = op.Concat(op.ExpandDims(without, 0), rounds, axis=0)
    return indexed(rounds, [-1])


def _example_cell(x: Expr, h: Expr, c: Expr, squash: str = "Tanh") -> tuple[Expr, Expr]:
    gates = op.Split(1, op.BiasAdd(x @ _W + h @ _U, _B), num_split=4)
    i, f, g, o = (gates[k] for k in range(4))
    c = op.Sigmoid(f) * c + op.Sigmoid(i) * op.Tanh(g)
    return op.Sigmoid(o) * Op(squash, c), c


def _example_loop(squash: str) -> dict[str, typing.Any]:
    step = op.ScanStep(3, loop="loop")
    h, c = (op.ScanState(f32[2, 2], step, slot=slot) for slot in (0, 1))
    h_next, c_next = _example_cell(op.ScanItem(f32[3, 2, 3], step), h, c, squash)
    return {"x": h_next, "loop": op.ScanLoop(step, h, h_next, c, c_next)}


def _example_steps(count: int) -> dict[str, typing.Any]:
    states: list[typing.Any] = [(f32[2, 2], f32[2, 2])]
    rows = op.Unpack(f32[count, 2, 3], num=count)
    for at in range(count):
        states.append(_example_cell(rows[at], *states[-1]))
    return {"o": [h.inputs[0].inputs[0] for h, _ in states[1:]], "c": [c for _, c in states[1:]]}


_W, _U, _B = (f32[shape].between(-1, 1).const for shape in ((3, 8), (2, 8), 8))


@loops(
    ROUNDING,
    cpu_only=True,
    example=case(**_example_loop("Tanh"), count=3),
    declines=case(**_example_loop("Relu"), count=3),
)
def lstm_loop(x: Tensor, loop: Tensor, count: Tensor) -> Rewrite:
    return op.ScanStack(x, loop, count).to(all_rounds(loop, x))


@loops(
    ROUNDING,
    cpu_only=True,
    example=case(**_example_loop("Tanh"), end="ScanLast"),
    declines=case(**_example_loop("Relu"), end="ScanLast"),
)
def lstm_loop_end(x: Tensor, loop: Tensor, end: Like = like("ScanLast", "ScanFinal")) -> Rewrite:
    return end(x, loop).to(last_round(loop, x, end))


def _follows(cell: Cell, before: Cell) -> Value | None:
    """The other input of a cell whose `c_before` is that cell's `c`, if it reads its `h` too."""
    others = [x for x in cell.inputs if x != before.h]
    return others[0] if len(others) == 1 < len(cell.inputs) else None


def _layout(cell: Cell, x: Value) -> list[typing.Any]:
    """Equal for cells with the same weights."""
    return [([(p[0] == x, *p[1:]) for p in gate.products], gate.shifts) for gate in cell.gates]


def _runs(outputs: list[Value]) -> list[list[tuple[Cell, Value]]]:
    """The cells that follow one another with the same weights, each with its input."""
    by_state: dict[Value, Cell] = {}
    runs: dict[Value, list[tuple[Cell, Value]]] = {}
    for h in sorted(outputs, key=lambda h: h.depth):
        try:
            cell = cell_of(h)
        except Declined:
            continue
        if cell and len(cell.inputs) == 2:
            by_state[cell.c], run = cell, []
            state = cell.c_before
            x = _follows(cell, by_state[state]) if state in by_state else None
            if x and state in runs and _layout(cell, x) == _layout(*runs[state][-1]):
                run = runs.pop(state)
            runs[cell.c] = [*run, (cell, x or cell.inputs[0])]
    return [run for run in runs.values() if len(run) >= MIN_STEPS]


@computed
def blocks(outputs: list[Value]) -> list[Expr | None]:
    results: dict[Value, Expr] = {}
    for run in _runs(outputs):
        (first, x), xs = run[0], [x for _, x in run]
        h = next(value for value in first.inputs if value != x)
        if h.same_shape(first.h) and all(x.same_shape(other) for other in xs):
            block = first.block(op.Pack(*xs), np.int64(len(run)), (first.c_before, h), x, h)
            rows = op.Unpack(block[H], num=len(run))
            results |= {cell.h: rows[at] for at, (cell, _) in enumerate(run)}
    return [results.get(h) for h in outputs]


@loops(
    ROUNDING, cpu_only=True, example=case(**_example_steps(3)), declines=case(**_example_steps(2))
)
def lstm_steps(o: Many, c: Many, hs: Result) -> Rewrite:
    return siblings(op.Sigmoid(o) * op.Tanh(c)).to(blocks(hs)).simplifying()
