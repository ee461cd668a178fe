"""Choosing and adding tensors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

import numpy as np
import tensorflow as tf

from eqsat.ops.operations import input_arguments
from eqsat.tfapi import registered_op
from rewrites.language import DType
from rewrites.language.examples import Spec
from rewrites.ops import BATCH_NORMS
from tests.examples import draw
from tests.random_graphs.programs import RUNS, Input, Program, Slot, Unfit

DTYPES = ["float32"] * 8 + ["int32"] * 3 + ["float64", "float16", "int64", "uint8", "bool"]
DTYPES += ["complex64", "bfloat16"]
NUMBERS = [0, 0, 1, 1, 1, -1, 2, 2, 3, 0.5, -0.5, -0.0, 6, 0.1]


@dataclass(frozen=True)
class Grower:
    random: Random
    program: Program
    batches: tuple[int, ...]
    """The usual unknown size, in each run."""
    moves: list[Callable]
    """Those that may come anywhere, also in a cond or a loop."""

    def inside(self):
        return replace(self, program=self.program.branch())

    def chance(self, share):
        return self.random.random() > 1 - share

    def pick(self, admits=lambda slot: True):
        """A recent tensor more often than an old one, so that chains form."""
        slots = [slot for slot in self.program.slots if admits(slot)]
        if not slots:
            raise Unfit
        return self.random.choice(slots[-2:] if self.chance(0.6) else slots)

    def step(self, function):
        slots = self.program.slots
        waits = self.random.sample(slots, 1) if slots and self.chance(0.04) else []
        return self.program.add(function, [slot.index for slot in waits])

    def call(self, function, *operands):
        """Apply a function of tensors to these slots."""
        return self.step(lambda _, pool: _listed(function(*[pool[x.index] for x in operands])))

    def op(self, op, *operands, **attrs):
        """An op's first output. Operands are slots, or what a constant can be made of."""
        return self.outputs(op, *operands, **attrs)[0]

    def outputs(self, op, *operands, **attrs):
        slots = [x if isinstance(x, Slot) else self.constant(x) for x in operands]
        definition = registered_op(op)
        arguments = input_arguments(definition, len(slots), attrs.get("N"))
        lists = [a for a in definition.input_arg if a.number_attr or a.type_list_attr]
        implied = {a.number_attr or a.type_list_attr for a in lists}
        attrs = {name: value for name, value in attrs.items() if name not in implied}

        def apply(*tensors):
            given = {argument.name: [] for argument in lists}
            for argument, tensor in zip(arguments, tensors, strict=True):
                is_list = argument in lists
                given[argument.name] = [*given[argument.name], tensor] if is_list else tensor
            results = getattr(tf.raw_ops, op)(**given, **attrs)
            return results[:3] if op in BATCH_NORMS else results  # The rest is scratch memory.

        return self.call(apply, *slots)

    def constant(self, value):
        is_plain = not isinstance(value, np.ndarray | np.generic)
        array = np.asarray(value, np.int32 if is_plain else None)
        return self.call(lambda: tf.constant(array))[0]

    def array(self, spec):
        return draw(spec, np.random.default_rng(self.random.getrandbits(16)))

    def number(self, dtype, shape=()):
        with np.errstate(all="ignore"):
            return np.full(shape, self.random.choice(NUMBERS)).astype(dtype.as_numpy_dtype)

    def input(self, spec=None, bad=None):
        """A new placeholder, which at times declares less than its spec says."""
        if spec is None:
            sizes = [self.random.choice([1, 2, 3, 4]) for _ in range(self.random.randint(0, 3))]
            shape = (None, *sizes) if self.chance(0.5) else tuple(sizes)
            spec = Spec(DType(self.random.choice(DTYPES)), shape)
        dims = (None, 3) if spec.shape is None else spec.shape
        batches = self.batches if self.chance(0.9) else (1, self.batches[1])
        shapes = [tuple(batches[run] if d is None else d for d in dims) for run in range(RUNS)]
        declared = spec.shape and tuple(None if self.chance(0.05) else d for d in dims)
        values = [self.array(replace(spec, shape=shape)) for shape in shapes]
        name = f"in{len(self.program.inputs)}"
        bad = None if bad is None else np.full_like(values[0], bad)
        self.program.inputs[name] = Input(None if self.chance(0.04) else declared, values, bad)
        return self.step(lambda inputs, _: [inputs[name]])[0]

    def partner(self, x, broadcasts=True):
        """An operand that goes with `x` in an elementwise op."""
        sizes = x.sizes
        if broadcasts and self.chance(0.7):
            sizes = sizes[self.random.randint(0, x.rank) :]
            sizes = tuple(1 if size is None or self.chance(0.2) else size for size in sizes)
            sizes = (2, *[1] * (x.rank - len(sizes)), *sizes) if self.chance(0.08) else sizes
        spec, kind = Spec(DType(x.dtype.name), sizes), self.random.randrange(10)
        if kind < 2 or x.dtype == tf.string:
            return self.pick(lambda slot: (slot.dtype, slot.sizes) == (x.dtype, x.sizes))
        if kind < 8 and None not in sizes:
            return self.constant(self.number(x.dtype, sizes) if kind < 6 else self.array(spec))
        if kind == 8 and self.chance(0.5):
            return self.op("Fill", self.op("Shape", x), self.number(x.dtype))
        if kind == 8:
            return self.op(self.random.choice(["OnesLike", "ZerosLike"]), x)
        return self.input(spec)

    def axis(self, rank):
        if not rank:
            raise Unfit
        return self.random.randrange(-rank, rank)


def _listed(outputs):
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]
