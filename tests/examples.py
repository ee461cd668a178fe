"""Graphs and inputs from the notation of a rule's examples."""

import numpy as np

from eqsat.authoring.soundness import examples
from eqsat.authoring.soundness.flavours import Flavour, sample
from eqsat.authoring.soundness.sketch import sketch_of


def graph_of(roots):
    """Of ops on specs and numbers, such as `op.Relu(f32[2] + 1)`."""
    return examples.graph_of(sketch_of(roots, {}))


def draw(spec, rng):
    (x,) = sketch_of([spec], {}).parts
    return sample(spec, x.shape, Flavour.ORDINARY, rng)


def feeds_of(example):
    rng = np.random.default_rng(0)
    return {name: draw(spec, rng) for name, spec in example.inputs.items()}
