"""Programs that grow one step at a time, and run eagerly as they do, so that each step fits."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

RUNS = 2
"""Each input has a value for so many runs, with other unknown sizes in each."""

MAX_SIZE, MAX_VALUE = 20_000, 1e4


class Unfit(Exception):
    """The step does not run on these tensors, or its result is of no use."""


@dataclass(frozen=True)
class Step:
    function: Callable
    """From the inputs by name, and all tensors so far, to a list of new ones."""
    controls: tuple[int, ...] = ()


@dataclass(frozen=True)
class Input:
    shape: tuple | None
    values: list[np.ndarray]
    bad: np.ndarray | None = None
    """A value on which a check fails."""


@dataclass(frozen=True)
class Slot:
    """A tensor of a program."""

    index: int
    values: list

    @property
    def dtype(self):
        return self.values[0].dtype

    @property
    def shape(self):
        """In the first run."""
        return tuple(self.values[0].shape)

    @property
    def rank(self):
        return len(self.shape)

    @property
    def sizes(self):
        """The shape, with None for what differs between runs."""
        if len({value.shape.rank for value in self.values}) > 1:
            return (None,) * self.rank
        columns = zip(*(value.shape for value in self.values), strict=False)
        return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in columns)


@dataclass
class Program:
    inputs: dict[str, Input] = field(default_factory=dict)
    slots: list[Slot] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def branch(self):
        """A program that goes on from this one, for the inside of a cond or loop."""
        return Program(self.inputs, list(self.slots))

    def feeds(self, run):
        return {name: given.values[run] for name, given in self.inputs.items()}

    def add(self, function, controls=()):
        try:
            runs = [
                function(self.feeds(run), [slot.values[run] for slot in self.slots])
                for run in range(RUNS)
            ]
        except (tf.errors.OpError, ValueError, TypeError) as error:
            raise Unfit from error
        outputs = [list(map(tf.convert_to_tensor, values)) for values in zip(*runs, strict=True)]
        if not all(_is_tame(value.numpy()) for values in outputs for value in values):
            raise Unfit
        new = [Slot(len(self.slots) + at, values) for at, values in enumerate(outputs)]
        self.steps.append(Step(function, tuple(controls)))
        self.slots += new
        return new

    def replay(self, inputs, tensors=()):
        """All tensors, be it eagerly or in a graph. `inputs["disturb"]` may change each."""
        tensors, disturb = list(tensors), inputs.get("disturb", lambda tensor: tensor)
        for step in self.steps:
            with tf.control_dependencies([tensors[at] for at in step.controls]):
                tensors += [
                    disturb(tf.convert_to_tensor(t)) for t in step.function(inputs, tensors)
                ]
        return tensors


def is_inexact(array):
    return array.dtype.kind in "fc" or array.dtype.name == "bfloat16"


def _is_tame(value):
    array = np.asarray(value)
    return array.size <= MAX_SIZE and not (is_inexact(array) and not (abs(array) < MAX_VALUE).all())
