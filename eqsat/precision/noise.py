"""Running the lab with noise in the place of its sites, to see which outputs they decide."""

import numpy as np

from eqsat.ops.attrs import encode
from eqsat.precision.decisions import tokens
from eqsat.precision.forms.view import FLOAT, INT, Draft
from eqsat.precision.lab import Lab
from eqsat.precision.observing import Observations
from eqsat.precision.requests import Invocation
from eqsat.precision.sessions import NotLowered, outcome_of
from eqsat.running.session import Failure

NOISES = [np.array(size, np.float32) for size in (100, -100)]
"""Enough to cross any usual threshold."""


def scrambled(lab: Lab, seen: Observations) -> dict[tuple[Invocation, str], np.ndarray]:
    """The outputs that are no floats, when each site gives noise. What stays, no site decides.

    A yes or no changes under the noise or under its opposite, so both are tried for such.
    """
    if not any(seen.counts.values()):
        return {}
    draft, found = Draft(lab.view), {}
    draft.beside(next(iter(lab.view.nodes)))
    size = draft.op("Placeholder", dtype=FLOAT, shape=encode((), "shape"))
    for seed, site in enumerate(lab.free):
        draft.beside(last := site.body[-1])
        shape = draft.op("Shape", draft.copy(last, lab.view.inputs[last]), T=FLOAT)
        seeds = draft.constant([seed, 0], INT)
        noise = draft.op("StatelessRandomNormal", shape, seeds, Tseed=INT)
        draft.replace(last, draft.op("Mul", noise, size, T=FLOAT))
    noises = NOISES[: 1 if {*seen.counts.values()} <= {tokens, None} else 2]
    with lab.session(draft, lab.also_fed({"\0": size})) as session:
        for call, expected in seen.expected.items():
            outcomes = [outcome_of(session, call, {"\0": n}) for n in noises]
            ones, others = outcomes[0], outcomes[-1]
            if isinstance(ones, Failure) or isinstance(others, Failure):
                raise NotLowered(
                    f"{call.name} fails on noise in the layers, by which the decisions in "
                    "its outputs are counted; give a metric"
                )
            for key in (key for key in expected if seen.counts.get((call.entry, key))):
                want, one, other = expected[key], ones[key], others[key]
                is_alike = want.shape == one.shape == other.shape
                odd = other if np.array_equal(want, one) else one
                found[call, key] = np.where(want != one, one, other) if is_alike else odd
    return found
