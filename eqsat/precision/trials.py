"""Running the lab with something else in the place of its sites: their forms, or noise."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from eqsat.graphs.edits import edges_of, edited, make_node
from eqsat.graphs.names import Edge
from eqsat.ops.attrs import encode
from eqsat.precision.forms.lowering import alone
from eqsat.precision.forms.recipes import Plan, Recipe
from eqsat.precision.forms.sites import Site
from eqsat.precision.forms.view import FLOAT, INT, Draft
from eqsat.precision.lab import Lab
from eqsat.precision.menu import Worths
from eqsat.precision.observing import Observations
from eqsat.precision.requests import Invocation
from eqsat.precision.scoring import Outputs
from eqsat.precision.sessions import NotLowered, answer
from eqsat.running.session import Entry, Failure

NOISES = [np.array(size, np.float32) for size in (100, -100)]
"""Enough to cross any usual threshold."""

Trial = Callable[[Plan, Invocation], Outputs]


@contextmanager
def trying(lab: Lab, worths: Worths) -> Iterator[Trial]:
    """One session runs any plan: a fed number switches each site between its forms."""
    draft, switches = Draft(lab.view), dict[str, Edge]()
    menu = {key: list(own) for key, own in worths.items()}
    for site in lab.sites:
        if site.key in menu:
            draft.beside(site.name)
            if site.key not in switches:
                switches[site.key] = draft.op("Placeholder", dtype=INT)
            _switch(lab, draft, site, menu[site.key], switches[site.key])

    def trial(plan: Plan, call: Invocation) -> Outputs:
        chosen = {key: menu[key].index(plan[key]) + 1 if key in plan else 0 for key in switches}
        return answer(session, call, {key: np.array(n, np.int32) for key, n in chosen.items()})

    with lab.session(draft, _fed(lab, switches)) as session:
        yield trial


def _switch(lab: Lab, draft: Draft, site: Site, recipes: Sequence[Recipe], number: Edge) -> None:
    (x, *others), last = site.inputs, site.body[-1]
    fork = draft.op("_SwitchN", x, number, T=lab.dtype(x), num_outs=len(recipes) + 1).node
    results = [alone(draft, site, r, [Edge(fork, n), *others]) for n, r in enumerate(recipes, 1)]
    head = draft.nodes[site.name]
    draft.nodes[site.name] = edited(head, [Edge(fork, 0) if e == x else e for e in edges_of(head)])
    wide = edited(draft.nodes[last], name=f"{fork}/wide")
    draft.nodes[wide.name] = wide
    attrs = {"T": encode(FLOAT), "N": encode(len(recipes) + 1)}
    draft.nodes[last] = make_node(last, "Merge", [Edge(wide.name, 0), *results], "", **attrs)


def scrambled(lab: Lab, seen: Observations) -> dict[tuple[Invocation, str], np.ndarray]:
    """The outputs that are no floats, when each site gives noise. What stays, no site decides.

    A yes or no changes under the noise or under its opposite, so both are tried.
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
    with lab.session(draft, _fed(lab, {"\0": size})) as session:
        for call, expected in seen.expected.items():
            ones, others = (session.call(call.entry, {**call.feeds, "\0": n}) for n in NOISES)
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


def _fed(lab: Lab, more: Mapping[str, Edge]) -> dict[str, Entry]:
    entries = lab.subject.entries.items()
    return {name: replace(entry, feeds={**entry.feeds, **more}) for name, entry in entries}
