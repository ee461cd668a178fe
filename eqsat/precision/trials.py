"""Running the lab with any of their forms in the place of its sites."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eqsat.graphs.edits import after, edges_of, edited, insert, make_node
from eqsat.graphs.names import CONTROL, Edge
from eqsat.graphs.specialize import variable
from eqsat.ops.attrs import encode
from eqsat.ops.constants import Constant, referent
from eqsat.ops.store import storing
from eqsat.precision.forms.lowering import alone
from eqsat.precision.forms.recipes import Menu, Plan, Recipe
from eqsat.precision.forms.sites import Site
from eqsat.precision.forms.view import FLOAT, INT, Draft
from eqsat.precision.lab import Lab
from eqsat.precision.picks import scoring_entries
from eqsat.precision.requests import Invocation
from eqsat.precision.scoring import Outputs
from eqsat.precision.sessions import answer
from eqsat.precision.witnesses import WITNESS
from eqsat.running.session import Entry

Trial = Callable[[Plan, Invocation], Outputs]

_LOAD = "\0\0weights"
PART_BYTES = 2**26


@dataclass(frozen=True)
class _Stored:
    """A session keeps its feeds, to repeat them after a crash. This one stays on disk."""

    constant: Constant

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        return self.constant.array


@contextmanager
def trying(lab: Lab, menu: Menu, witnesses: Mapping[str, Edge]) -> Iterator[Trial]:
    """One session runs any plan: a fed number switches each site between its forms."""
    draft, switches = Draft(lab.view), dict[str, Edge]()
    with storing():
        for site in (site for site in lab.sites if site.key in menu):
            draft.beside(site.name)
            if site.key not in switches:
                switches[site.key] = draft.op("Placeholder", dtype=INT)
            _switch(lab, draft, site, menu[site.key], switches[site.key])
        loading, weights = _as_variables(draft)
    entries = lab.also_fed(switches)
    entries |= scoring_entries(lab, draft, entries) | loading
    for name, edge in witnesses.items():
        entries[name] = replace(entries[name], fetches={**entries[name].fetches, WITNESS: edge})

    def trial(plan: Plan, call: Invocation) -> Outputs:
        chosen = {key: menu[key].index(plan[key]) + 1 if key in plan else 0 for key in switches}
        return answer(session, call, {key: np.array(n, np.int32) for key, n in chosen.items()})

    with lab.session(draft, entries) as session:
        for name, entry in loading.items():
            answer(session, Invocation("its weights", name, {k: weights[k] for k in entry.feeds}))
        yield trial


def _as_variables(draft: Draft) -> tuple[dict[str, Entry], dict[str, Any]]:
    """The entries that assign the new weights, and their feeds. A Const would be copied often."""
    weights, size = {}, 0
    parts: dict[str, tuple[dict[str, Edge], dict[str, Edge]]] = defaultdict(lambda: ({}, {}))
    for name, node in list(draft.nodes.items()):
        if node.op == "Const" and (value := referent(node.attr["value"].tensor)):
            dtype = node.attr["dtype"]
            home = insert(draft.nodes, variable(f"{name}/home", dtype.type, value.shape))
            draft.nodes[name] = make_node(name, "ReadVariableOp", [home], dtype=dtype)
            size += value.stored_bytes
            feeds, fetches = parts[f"{_LOAD} {size // PART_BYTES}"]
            weights[name], feeds[name] = _Stored(value), draft.op("Placeholder", dtype=dtype)
            assigned = draft.op("AssignVariableOp", home, feeds[name], dtype=dtype)
            fetches[name] = Edge(assigned.node, CONTROL)
    return {name: Entry(*part) for name, part in parts.items()}, weights


def _switch(lab: Lab, draft: Draft, site: Site, recipes: Sequence[Recipe], number: Edge) -> None:
    (x, *others), last = site.inputs, site.body[-1]
    within = after(lab.view.scopes[site.name][-1:])
    fork = draft.op("_SwitchN", x, number, *within, T=lab.dtype(x), num_outs=len(recipes) + 1).node
    results = [alone(draft, site, r, [Edge(fork, n), *others]) for n, r in enumerate(recipes, 1)]
    head = draft.nodes[site.name]
    draft.nodes[site.name] = edited(head, [Edge(fork, 0) if e == x else e for e in edges_of(head)])
    wide = edited(draft.nodes[last], name=f"{fork}/wide")
    draft.nodes[wide.name] = wide
    attrs = {"T": encode(FLOAT), "N": encode(len(recipes) + 1)}
    draft.nodes[last] = make_node(last, "Merge", [Edge(wide.name, 0), *results], "", **attrs)
