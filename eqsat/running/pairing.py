"""Matching the inputs and outputs of two models."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from eqsat.errors import InputError
from eqsat.files import Model, Signature
from eqsat.graphs.names import Edge
from eqsat.running.session import Entry, Subject
from eqsat.running.subjects import MAIN, graph_subject, saved_subject, self_initialized
from rewrites.ops import PLACEHOLDERS, VARIABLES


class Unlike(Exception):
    """The models differ in how they are called."""


@dataclass(frozen=True)
class Pair:
    """Two subjects with the same entries and keys. The second may ignore some inputs."""

    first: Subject
    second: Subject
    notes: tuple[str, ...] = ()


def pair_graphs(
    first: Model,
    second: Model,
    inputs: Collection[str] | None,
    outputs: Collection[str] | None,
    pinned: Iterable[str] = (),
) -> Pair:
    """Two plain graphs, whose tensors go by the same names. Only the first reads `pinned`."""
    ours = graph_subject(first, [*(inputs or ()), *pinned], outputs)
    ops = {node.name: node.op for node in second.graph.node}
    gone = {Edge.parse(name) for name in pinned}
    fed = [name for name in inputs or () if Edge.parse(name) not in gone]
    for role, names in (("input", fed), ("output", outputs or ())):
        for name in names:
            if Edge.parse(name).node not in ops:
                raise Unlike(f"the second model has no {role} {name!r}")
    fetched = {e.node for entry in ours.entries.values() for e in entry.fetches.values()}
    if not fetched | set(ours.setup) <= ops.keys():
        return pair_by_order(ours, graph_subject(second, inputs))
    if not outputs and not inputs and not pinned and _inputs_renamed(ours, ops):
        return pair_by_order(ours, graph_subject(second, None, [*sorted(fetched), *ours.setup]))
    theirs = replace(graph_subject(second, fed, fetched), setup=ours.setup)
    named = {Edge.parse(name) for name in fed}
    extra = {k: e for entry in theirs.entries.values() for k, e in entry.feeds.items()}
    extra = {k: e for k, e in extra.items() if ops[e.node] != "PlaceholderWithDefault"}
    idle = {node.name for node in first.graph.node if node.op in PLACEHOLDERS}
    for key, edge in extra.items():
        if edge.node not in idle and edge not in named:
            raise Unlike(f"the second model needs the input {key!r}, which the first lacks")
    entries = {n: replace(e, feeds={**e.feeds, **extra}) for n, e in ours.entries.items()}

    def reads(edge: Edge) -> bool:
        return edge in named or (edge not in gone and ops.get(edge.node) in PLACEHOLDERS)

    mirrored = {
        name: replace(entry, feeds={k: e for k, e in entry.feeds.items() if reads(e)})
        for name, entry in entries.items()
    }
    pair = Pair(replace(ours, entries=entries), replace(theirs, entries=mirrored))
    return pair if ours.setup or first.checkpoint or second.checkpoint else _initialized(pair)


def pair_signatures(
    first: Model, second: Model, signatures: list[Signature], pinned: Collection[str] = ()
) -> Pair:
    """These signatures of one MetaGraph, in two SavedModels. Only the first reads `pinned`."""
    found = []
    for model, label in ((first, "first"), (second, "second")):
        known = {s.key: s for s in model.signatures if {*s.tags} == {*signatures[0].tags}}
        for signature in signatures:
            if signature.key not in known:
                raise Unlike(f"the {label} model has no signature {signature.key!r}")
        found.append([known[signature.key] for signature in signatures])
    gone = {Edge.parse(name) for name in pinned}
    for ours, theirs in zip(*found, strict=True):
        free = {k for k, i in ours.inputs.items() if Edge.parse(i.name) not in gone} - {*pinned}
        for role, one, other in (
            ("inputs", free, set(theirs.inputs)),
            ("outputs", set(ours.outputs), set(theirs.outputs)),
        ):
            if one != other:
                raise Unlike(
                    f"signature {ours.key!r} has the {role} {sorted(one - other)} in the first "
                    f"model only, and {sorted(other - one)} in the second only"
                )
    return Pair(saved_subject(first, found[0]), saved_subject(second, found[1]))


def pair_by_order(first: Subject, second: Subject, *, positional: bool = False) -> Pair:
    """The main entries of unlike models. If `positional`, the names of inputs mean nothing."""
    (name, ours), (_, theirs) = main_entry(first), main_entry(second)
    notes: list[str] = []
    if positional and len(ours.feeds) == len(theirs.feeds):
        feeds = dict(zip(ours.feeds, theirs.feeds.values(), strict=True))
    else:
        feeds = rekeyed("input", ours.feeds, theirs.feeds, notes)
    entry = Entry(feeds, rekeyed("output", ours.fetches, theirs.fetches, notes), theirs.signature)
    return Pair(
        replace(first, entries={name: ours}), replace(second, entries={name: entry}), tuple(notes)
    )


def rekeyed(
    role: str, keys: Collection[str], edges: Mapping[str, Edge], notes: list[str]
) -> dict[str, Edge]:
    """The edges under these keys: by name, and the rest in order, which is added to the notes."""
    if len(keys) != len(edges):
        raise Unlike(f"the first model has the {role}s {[*keys]}, the second {[*edges]}")
    ours, theirs = [k for k in keys if k not in edges], [k for k in edges if k not in keys]
    partners = dict(zip(ours, theirs, strict=True))
    notes += [f"{role} {a!r} was paired with {b!r}" for a, b in partners.items()]
    return {key: edges[partners.get(key, key)] for key in keys}


def main_entry(subject: Subject) -> tuple[str, Entry]:
    """The default signature, or the entry that fetches a graph's outputs."""
    if not subject.entries:
        raise InputError("the outputs only initialize variables; name some that are computed")
    name = MAIN if MAIN in subject.entries else next(iter(subject.entries))
    return name, subject.entries[name]


def _inputs_renamed(ours: Subject, ops: Mapping[str, str]) -> bool:
    """Whether the second graph has placeholders, but none by the names of the first's inputs."""
    fed = [edge.node for entry in ours.entries.values() for edge in entry.feeds.values()]
    return bool(fed) and "Placeholder" in ops.values() and not any(name in ops for name in fed)


def _initialized(pair: Pair) -> Pair:
    """Unfrozen graphs can be compared from their initial values, if both still have them."""
    first, second = self_initialized(pair.first), self_initialized(pair.second)
    if not first.setup or not second.setup:
        return pair
    notes = ("the variables held their initial values",) if first.ops & VARIABLES else ()
    return Pair(first, second, notes)
