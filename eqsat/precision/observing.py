"""Calibration: the ranges and shapes that the float32 result has on the requests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from eqsat.errors import InputError
from eqsat.graphs.edits import needed
from eqsat.graphs.names import Edge
from eqsat.precision.decisions import Count, labels
from eqsat.precision.forms.sites import LayerSite, Site
from eqsat.precision.forms.view import FLOAT, INT, Draft
from eqsat.precision.lab import Lab
from eqsat.precision.requests import Invocation
from eqsat.precision.rounding import Range, Slot
from eqsat.precision.scoring import Outputs, is_float
from eqsat.progress import counted
from eqsat.running.session import Failure, Session

Split = tuple[list[Invocation], list[Invocation]]
"""The calls to calibrate on, and those to hold out."""


@dataclass
class Observations:
    calibrating: list[Invocation]
    held_out: list[Invocation]
    """These are only answered."""
    expected: dict[Invocation, Outputs] = field(default_factory=dict)
    ranges: dict[Slot, Range] = field(default_factory=dict)
    shapes: dict[Site, list[list[tuple[int, ...]]]] = field(default_factory=dict)
    """On each call, of the inputs and of the result."""
    counts: dict[tuple[str, str], Count | None] = field(default_factory=dict)
    """For a `Measure`."""


def observe(lab: Lab, calls: Callable[[Session], Split]) -> Observations:
    """`calls` is given the session, which knows the types of the inputs.

    Each entry gets a twin that also fetches the probes. A NUL starts all such names.
    """
    draft, entries, sites = Draft(lab.view), dict(lab.subject.entries), {}
    probes = {site: _probes(lab, draft, site) for site in lab.sites}
    ranked = {e: [_shape(lab, draft, x) for x in c.scores] for e, c in lab.choices.items()}
    for name, entry in lab.subject.entries.items():
        live = needed(lab.view.nodes, (edge.node for edge in entry.fetches.values()))
        sites[name] = [site for site in lab.sites if site.name in live]
        edges = [edge for site in sites[name] for group in probes[site] for edge in group]
        edges += [shape for edge in entry.fetches.values() for shape in ranked.get(edge, ())]
        fetches = {**entry.fetches, **{f"\0{edge}": edge for edge in edges}}
        entries[f"\0{name}"] = replace(entry, fetches=fetches)
    with lab.session(draft, entries) as session:
        seen = Observations(*calls(session))
        for call in counted("request", (*seen.calibrating, *seen.held_out)):
            is_probed = call in seen.calibrating
            outcome = session.call("\0" * is_probed + call.entry, call.feeds)
            if isinstance(outcome, Failure):
                raise InputError(f"{call.name}: the model fails on it: {outcome.message}")
            seen.expected[call] = {k: v for k, v in outcome.items() if k[:1] != "\0"}
            for site in sites[call.entry] if is_probed else ():
                _note(seen, site, [[outcome[f"\0{e}"] for e in g] for g in probes[site]])
            for key, value in seen.expected[call].items():
                edge = lab.outputs.get(output := (call.entry, key))
                if edge and is_float(value):
                    seen.counts[output] = None
                elif edge and seen.counts.get(output, labels) is labels:
                    shapes = [outcome[f"\0{e}"].tolist() for e in ranked[edge] if is_probed]
                    seen.counts[output] = lab.choices[edge].count(value, shapes)
    return seen


def _probes(lab: Lab, draft: Draft, site: Site) -> list[list[Edge]]:
    """The shapes around a site, then the figures of a `Range` for its input and its summand."""
    draft.beside(site.name)
    edges = [*site.inputs, Edge(site.name, 0)]
    probes = [[_shape(lab, draft, edge) for edge in edges]]
    if isinstance(site, LayerSite):
        for x, width in ((site.inputs[0], site.filter_shape[2]), (site.summand, site.width)):
            if x:
                rows = draft.op("Reshape", x, draft.constant([-1, width], INT), T=FLOAT)
                squares, axis = draft.op("Square", rows, T=FLOAT), draft.constant(0, INT)
                taken = (("Min", rows), ("Max", rows), ("Sum", rows), ("Sum", squares))
                figures = [draft.op(op, values, axis, T=FLOAT) for op, values in taken]
                probes.append([draft.op("Shape", rows, T=FLOAT), *figures])
    return probes


def _note(seen: Observations, site: Site, values: Sequence[Sequence[np.ndarray]]) -> None:
    seen.shapes.setdefault(site, []).append([tuple(shape.tolist()) for shape in values[0]])
    for at, (shape, *figures) in enumerate(values[1:]):
        slot, found = (site.key, bool(at)), Range(int(shape[0]), *np.array(figures, float))
        seen.ranges[slot] = seen.ranges[slot] | found if slot in seen.ranges else found


def _shape(lab: Lab, draft: Draft, edge: Edge) -> Edge:
    return draft.op("Shape", edge, T=lab.dtype(edge))
