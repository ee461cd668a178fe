"""The check inside `optimize`. It always runs: a proof by the rules would be circular."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from eqsat.checking.differential.trial import Findings, Standard, combined, try_pair
from eqsat.checking.inputs.feeds import Sampling
from eqsat.checking.tolerance import Tolerance
from eqsat.checking.verdict import Verdict
from eqsat.files import Model
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import declared_shape, pinned_value
from eqsat.ops.definitions import REF, output_dtypes
from eqsat.options import Options
from eqsat.running.pairing import Pair, Unlike, pair_graphs, pair_signatures
from eqsat.running.race import Race
from eqsat.running.session import Subject


def verify(
    original: Model, optimized: Model, options: Options, race: Race | None = None
) -> Findings:
    """Run both models. The footprint and the race are those of the first MetaGraph."""
    standard = Standard(
        Tolerance(options.level),
        replace(Sampling.of(options), vast=True, is_brief=True),
        options.allow_outside,
        every_failure=False,  # No level promises to keep an error of shapes.
    )
    try:
        pairs = verified_pairs(original, optimized, options)
        found = [try_pair(pair, standard, race if pair is pairs[0] else None) for pair in pairs]
    except Unlike as error:
        return Findings(Verdict("different", str(error)))
    verdict = combined([findings.verdict for findings in found])
    return replace(found[0], verdict=verdict) if found else Findings(verdict)


def verified_pairs(original: Model, optimized: Model, options: Options) -> list[Pair]:
    """One for each MetaGraph, with the original pinned as the result is."""
    pins = options.pin
    if original.is_saved_model:
        groups = (of for _, of in original.chosen(options.signatures, options.tags) if of)
        pairs = [pair_signatures(original, optimized, group, pins) for group in groups]
    else:
        pairs = [pair_graphs(original, optimized, options.inputs, options.outputs, pins)]
    return [replace(pair, first=_pinned(pair.first, pins)) for pair in pairs]


def _pinned(subject: Subject, pins: Mapping[str, Any]) -> Subject:
    """The original, with the pinned tensors always fed their value."""
    if not pins:
        return subject
    nodes = {node.name: node for node in subject.graph.node}
    values = {}
    for name, value in pins.items():
        keyed = {entry.feeds[name] for entry in subject.entries.values() if name in entry.feeds}
        for edge in keyed or {Edge.parse(name)}:
            if edge.node in nodes and (dtypes := output_dtypes(nodes[edge.node])):
                shape = declared_shape(nodes[edge.node], subject.graph.versions.producer)
                values[edge] = pinned_value(name, value, dtypes[edge.port] % REF, shape)
    entries = {
        name: replace(entry, feeds={k: e for k, e in entry.feeds.items() if e not in values})
        for name, entry in subject.entries.items()
    }
    return replace(subject, entries=entries, pinned=values)
