"""The check inside `optimize`. It always runs: a proof by the rules would be circular."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from eqsat.checking.differential.trial import Standard, combined, try_pair
from eqsat.checking.inputs.feeds import Sampling
from eqsat.checking.tolerance import Tolerance
from eqsat.checking.verdict import Verdict
from eqsat.files import Model
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import declared_shape, pinned_value
from eqsat.ops.definitions import REF, output_dtypes
from eqsat.options import Options
from eqsat.running.footprint import Footprint
from eqsat.running.pairing import Pair, Unlike, pair_graphs, pair_signatures
from eqsat.running.session import Subject
from eqsat.running.subjects import chosen_signatures


def verify(
    original: Model,
    optimized: Model,
    options: Options,
    measured: Callable[[Footprint], object] | None = None,
) -> Verdict:
    """Run both models; the verdict is "tested", "different" or "unknown"."""
    examples = [options.example_inputs] if options.example_inputs else []
    standard = Standard(
        Tolerance(options.level),
        Sampling(examples, shapes=options.input_shapes, batch_size=options.batch_size, vast=True),
        options.allow_outside,
        every_failure=False,  # No level promises to keep an error of shapes.
        measured=measured,
    )
    try:
        pairs = verified_pairs(original, optimized, options)
        return combined([try_pair(pair, standard) for pair in pairs])
    except Unlike as error:
        return Verdict("different", str(error))


def verified_pairs(original: Model, optimized: Model, options: Options) -> list[Pair]:
    """One for each MetaGraph, with the original pinned as the result is."""
    pins = options.pin
    if original.is_saved_model:
        groups = chosen_signatures(original, options.signatures, options.tags)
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
