"""Calibration: the ranges and shapes that the float32 result has on the requests."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from eqsat.errors import InputError, ResourceError
from eqsat.graphs.names import Edge
from eqsat.precision.decisions import Count, labels
from eqsat.precision.forms.sites import LayerSite, Shapes, Site
from eqsat.precision.forms.view import FLOAT, INT, Draft
from eqsat.precision.lab import Lab
from eqsat.precision.lengths import resized
from eqsat.precision.nesting import gathered
from eqsat.precision.ranges import Range, Slot
from eqsat.precision.requests import Invocation, default_entries, unvaried
from eqsat.precision.scoring import Outputs, is_float
from eqsat.precision.settling import Shown, settled
from eqsat.precision.state import SAVE
from eqsat.progress import counted
from eqsat.running.session import Failure, Session, patience

Split = tuple[list[Invocation], list[Invocation]]
"""The calls to calibrate on, and those to hold out."""

SAMPLE, SAMPLE_A_CALL = 2048, 128
"""Rows of a layer's input, by which its weights are rounded."""
WIDEST_SAMPLE = 1024
"""So few rows tell little of more channels than that."""


@dataclass
class Observations:
    calibrating: list[Invocation]
    held_out: list[Invocation]
    """These change a range only where they lie far from the others."""
    expected: dict[Invocation, Outputs] = field(default_factory=dict)
    ranges: dict[Slot, Range] = field(default_factory=dict)
    """A layer that is `unfit` may have none."""
    shapes: dict[Site, list[Shapes]] = field(default_factory=dict)
    """On each of its runs in the calls that calibrate, of the inputs and of the result."""
    calls: Counter[Site] = field(default_factory=Counter)
    """How many of those calls could have run it."""
    counts: dict[tuple[str, str], Count | None] = field(default_factory=dict)
    """For a `Measure`."""
    unfit: dict[str, str] = field(default_factory=dict)
    """By the key of a layer, why it has no form in int8."""
    unvaried: list[str] = field(default_factory=list)
    """The dynamic dimensions that had one size, in words."""


def observe(lab: Lab, calls: Callable[[Session], Split]) -> Observations:
    """`calls` is given the session, which knows the types of the inputs.

    Each entry gets a twin that also fetches the probes. A NUL starts all such names.
    """
    draft, entries, sites = Draft(lab.view), default_entries(lab.subject), {}
    probes = {site: _probes(lab, draft, site) for site in lab.sites}
    ranked = {e: [_shape(lab, draft, x) for x in c.scores] for e, c in lab.choices.items()}
    for name, entry in lab.subject.entries.items():
        live = lab.needed_by(entry)
        sites[name] = [site for site in lab.sites if site.name in live]
        edges = [edge for site in sites[name] for group in probes[site] for edge in group]
        edges += [shape for edge in entry.fetches.values() for shape in ranked.get(edge, ())]
        fetches = {**entry.fetches, **{f"\0{edge}": edge for edge in edges}}
        entries[f"\0{name}"] = replace(entry, fetches=fetches)
    shown: dict[Slot, Shown] = defaultdict(Shown)
    last: Outputs = {}
    with lab.session(draft, entries) as session:
        seen = Observations(*calls(session))
        every = sorted((*seen.calibrating, *seen.held_out), key=lambda call: call.number)
        fixed = unvaried(every, lab.subject, session)
        seen.unvaried = [f"axis {axis} of {key!r} is always {n}" for key, axis, n in fixed]
        for call in counted("request", every):
            outcome, is_held = _probed(session, call), call in seen.held_out
            # Signatures that differ only in their dtypes give the same answers, which may be large.
            answers = {k: v for k, v in outcome.items() if k[:1] != "\0"}
            answers |= {k: last[k] for k, v in answers.items() if _is_same(v, last.get(k))}
            seen.expected[call] = last = answers
            for site in sites[call.entry]:
                [sizes], *tensors = ([outcome[f"\0{e}"] for e in group] for group in probes[site])
                seen.calls[site] += not is_held
                if sizes.size and not is_held:
                    seen.shapes.setdefault(site, []).extend(_runs(sizes, len(site.inputs) + 1))
                for at, figures in enumerate(tensors):
                    both = shown[site.key, bool(at)]
                    own = both.held_out if is_held else both.calibrating
                    has_room = sum(len(x) for r in own for x in r.sample) < SAMPLE
                    own.append(_range(*figures[: None if has_room and not is_held else 6]))
            for key, value in seen.expected[call].items():
                edge = lab.outputs.get(output := (call.entry, key))
                if edge and is_float(value):
                    seen.counts[output] = None
                elif edge and seen.counts.get(output, labels) is labels:
                    scores = [outcome[f"\0{e}"].tolist() for e in ranked[edge] if not is_held]
                    seen.counts[output] = lab.choices[edge].count(value, scores)
        # These come last, since the model may not survive them.
        session.seconds = patience(session.slowest)
        for call in resized(every, lab.subject, session):
            try:
                found = session.call(f"\0{call.entry}", call.feeds)
            except ResourceError:  # No user has asked for a request of this size.
                continue
            if not isinstance(found, Failure):
                for site in (site for site in sites[call.entry] if isinstance(site, LayerSite)):
                    figures = [found[f"\0{edge}"] for edge in probes[site][1]]
                    shown[site.key, False].resized.append(_range(*figures[:6]))
    seen.ranges, seen.unfit = settled(lab, shown)
    return seen


def _is_same(one: np.ndarray, other: np.ndarray | None) -> bool:
    return other is not None and one.dtype == other.dtype and np.array_equal(one, other)


def _probed(session: Session, call: Invocation) -> Outputs:
    if SAVE in session.subject.entries and isinstance(state := session.call(SAVE, {}), Mapping):
        call.state.update(state)
    outcome = session.call(f"\0{call.entry}", call.feeds)
    if isinstance(outcome, Failure):
        raise InputError(f"{call.name}: the model fails on it: {outcome.message}")
    return outcome


def _probes(lab: Lab, draft: Draft, site: Site) -> list[list[Edge]]:
    """The shapes around a site, then the figures of a `Range` for its input and its summand."""
    draft.beside(site.name)
    edges = [*site.inputs, Edge(site.name, 0)]
    end = draft.constant([-1], INT)
    parts = [part for edge in edges for part in (_shape(lab, draft, edge), end)]
    sizes = draft.op("ConcatV2", *parts, draft.constant(0, INT), T=INT, N=len(parts))
    probes = [[gathered(draft, sizes, INT, site.name)]]
    if isinstance(site, LayerSite):
        for x, width in ((site.inputs[0], site.filter_shape[2]), (site.summand, site.width)):
            if x:
                key = x, width, lab.view.scopes[site.name]
                rows, *figures = draft.once(key, partial(_figures, draft, site, x, width))
                if x is site.inputs[0] and site.is_pointwise and width <= WIDEST_SAMPLE:
                    figures.append(_sampled(draft, rows))
                probes.append(figures)
    return probes


def _figures(draft: Draft, site: Site, x: Edge, width: int) -> list[Edge]:
    """The rows of a tensor, with zeros for what is not finite, and then what its `Range` needs."""
    values = gathered(draft, x, FLOAT, site.name)
    rows = draft.op("Reshape", values, draft.constant([-1, width], INT), T=FLOAT)
    finite = draft.op("IsFinite", rows, T=FLOAT)
    rows = draft.op("Select", finite, rows, draft.op("ZerosLike", rows, T=FLOAT), T=FLOAT)
    squares, axis = draft.op("Square", rows, T=FLOAT), draft.constant(0, INT)
    taken = (("Min", rows), ("Max", rows), ("Sum", rows), ("Sum", squares))
    figures = [draft.op(op, values, axis, T=FLOAT) for op, values in taken]
    finite = draft.op("All", finite, draft.constant([0, 1], INT))
    return [rows, draft.op("Shape", rows, T=FLOAT), finite, *figures]


def _runs(sizes: np.ndarray, count: int) -> list[Shapes]:
    """So many shapes for each run, each of which ends in -1."""
    shapes = [tuple(own[:-1].tolist()) for own in np.split(sizes, np.flatnonzero(sizes < 0) + 1)]
    return [shapes[at : at + count] for at in range(0, len(shapes) - 1, count)]


def _sampled(draft: Draft, rows: Edge) -> Edge:
    count = draft.op("Unpack", draft.op("Shape", rows, T=FLOAT), T=INT, num=2)
    step = draft.op("FloorDiv", count, draft.constant(SAMPLE_A_CALL, INT), T=INT)
    step, zero = draft.op("AddV2", step, draft.constant(1, INT), T=INT), draft.constant(0, INT)
    chosen = draft.op("Range", zero, count, step)
    return draft.op("GatherV2", rows, chosen, zero, Tparams=FLOAT, Tindices=INT, Taxis=INT)


def _shape(lab: Lab, draft: Draft, edge: Edge) -> Edge:
    return draft.op("Shape", edge, T=lab.dtype(edge))


def _range(shape: np.ndarray, is_finite: np.ndarray, *figures: np.ndarray) -> Range:
    low, high, sums, squares = np.array(figures[:4], float)
    return Range(int(shape[0]), low, high, sums, squares, bool(is_finite), figures[4:])
