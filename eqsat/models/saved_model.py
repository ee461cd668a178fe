"""Optimizing a SavedModel: each signature by itself, and then all of them back into one graph."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from eqsat.errors import InputError, suggestion
from eqsat.files import Model, Signature
from eqsat.files.checkpoints import Slice
from eqsat.files.objects import object_graph
from eqsat.files.restoring import Restoring
from eqsat.files.signatures import signatures_of
from eqsat.files.warmup import with_valid_warmup
from eqsat.functions.handles import Tracer
from eqsat.functions.inline import Inliner
from eqsat.functions.library import Library
from eqsat.graphs.edits import names_of, needed, nodes_of
from eqsat.graphs.fingerprint import fingerprint
from eqsat.graphs.names import Edge
from eqsat.graphs.union import Union
from eqsat.models.entries import Entry, cut_entry
from eqsat.models.manifest import copy_loading, copy_restoring, copy_signature, loading_nodes
from eqsat.models.nested import Engine, NestedOptimizer
from eqsat.models.objects.choosing import choose
from eqsat.models.objects.optimizing import methods_lost, optimize_object, shares_work
from eqsat.models.objects.traces import Traces
from eqsat.models.placement.placer import Placer
from eqsat.models.placement.saving import add_restoring
from eqsat.models.weights import FROZEN_BYTES, Slices, frozen, read_only, within_budget
from eqsat.options import Options
from eqsat.shields.mended import Mended
from eqsat.tfapi import MetaGraphDef
from eqsat.tfapi.saved_models import SavedModel

Chosen = list[tuple[MetaGraphDef, list[Signature]]]


def optimize_saved_model(model: Model, options: Options, engine: Engine, placer: Placer) -> Model:
    objects = object_graph(model)
    traces = None if objects is None else Traces(model, objects)
    chosen = _chosen(
        model, options, [t.signature for t in traces.methods.values()] if traces else []
    )
    budget = (FROZEN_BYTES - sum(meta.ByteSize() for meta, _ in chosen)) // len(chosen)
    work = choose(traces, chosen[0][1], options) if traces else []
    if traces and shares_work(work):
        result = optimize_object(traces, work, budget, options, engine, placer)
        return with_valid_warmup(result, model)
    notes = methods_lost(traces) if traces else []
    if not chosen[0][1]:
        cause = "; ".join(notes) or "export it with one"
        raise InputError(
            f"the SavedModel has no signatures, and no method that can be kept; {cause}"
        )
    result = _optimize_signatures(model, chosen, budget, options, engine, placer)
    return with_valid_warmup(replace(result, notes=(*notes, *result.notes)), model)


def _optimize_signatures(
    model: Model, chosen: Chosen, budget: int, options: Options, engine: Engine, placer: Placer
) -> Model:
    assert model.saved_model is not None
    saved = SavedModel(saved_model_schema_version=model.saved_model.saved_model_schema_version)
    restored: list[Slice] | None = []
    mended = Mended()
    for meta, signatures in chosen:
        into = saved.meta_graphs.add()
        read = _optimize_meta_graph(
            meta, signatures, model.checkpoint, budget, options, engine, placer, mended, into
        )
        restored = None if read is None or restored is None else restored + read
    return replace(
        model,
        graph=saved.meta_graphs[0].graph_def,
        saved_model=saved,
        restored=None if restored is None else tuple(dict.fromkeys(restored)),
        notes=mended.notes,
    )


def _chosen(model: Model, options: Options, methods: Sequence[Signature]) -> Chosen:
    """The MetaGraphs and signatures to keep. Every name in the options must be in one of them."""
    if options.inputs or options.outputs or options.checkpoint:
        raise InputError(
            "a SavedModel brings its own inputs, outputs and checkpoint; narrow it with --signature"
        )
    metas = [model.tagged(options.tags)] if options.tags else model.meta_graphs
    keys = dict.fromkeys(signature.key for meta in metas for signature in signatures_of(meta))
    for key in options.signatures:
        if key not in keys:
            raise InputError(
                f"there is no signature {key!r}; there is {', '.join(map(repr, keys)) or 'none'}"
            )
    wanted = options.signatures or keys
    chosen = [(meta, [s for s in signatures_of(meta) if s.key in wanted]) for meta in metas]
    chosen = [(meta, signatures) for meta, signatures in chosen if signatures] or chosen[:1]
    known = {key for _, signatures in chosen for s in signatures for key in s.inputs}
    known |= {key for method in methods for key in method.inputs}
    known |= {node.name for meta, _ in chosen for node in meta.graph_def.node}
    named = (options.pin, options.input_shapes, options.example_inputs, options.protected)
    for name in (name for names in named for name in names):
        if name not in known and Edge.parse(name).node not in known:
            raise InputError(f"{name!r} is no input or node{suggestion(name, sorted(known))}")
    return chosen


def _optimize_meta_graph(
    meta: MetaGraphDef,
    signatures: Sequence[Signature],
    checkpoint: Path | None,
    budget: int,
    options: Options,
    engine: Engine,
    placer: Placer,
    mended: Mended,
    into: MetaGraphDef,
) -> list[Slice] | None:
    """Returns what the result reads from the checkpoint, or None if that cannot be told."""
    nodes = nodes_of(meta.graph_def)
    library = Library(meta.graph_def, meta.meta_info_def.stripped_op_list.op)
    producer = meta.graph_def.versions.producer
    entries = [cut_entry(nodes, signature, options, producer) for signature in signatures]
    loading = needed(nodes, loading_nodes(meta, nodes))
    restoring = Restoring(meta, nodes, library)
    tracer, optimizer = Tracer(library), NestedOptimizer(library, options, engine, mended)
    slices: Slices = {}
    if options.freeze and checkpoint:
        found = read_only(entries, loading, restoring, tracer)
        slices = within_budget(found, checkpoint, budget, placer.frees_graph)

    # Loaders find these nodes by name, so they go in first and as they are.
    union = Union(into.graph_def)
    union.add(loading, {name: name for name in loading})
    for twins in _twins(entries, library):
        first = twins[0]
        # No name holds the weights here, so that each copy is freed once the next is made.
        optimized = optimizer.optimize(
            frozen(first.nodes, slices, checkpoint, tracer), first.interface, first.examples
        )
        optimized = placer.place(optimized, first.interface, library)
        for entry in twins:
            own = dict(zip(names_of(first.interface), names_of(entry.interface), strict=True))
            names = union.add(optimized, own)
            copy_signature(meta, entry, {own[name]: names[name] for name in own}, options, into)
        del optimized
    read = copy_restoring(meta, restoring, library, union, into) if checkpoint else []
    add_restoring(placer.variables, union, into)
    copy_loading(meta, into)
    library.complete(into.graph_def)
    return read


def _twins(entries: list[Entry], library: Library) -> list[list[Entry]]:
    """Signatures that do the same are optimized once."""
    if len(entries) == 1:
        return [entries]
    groups: dict[bytes, list[Entry]] = {}
    unwrapper = Inliner(library, wrappers_only=True)
    for entry in entries:
        key = fingerprint(unwrapper.inline(entry.nodes, entry.interface), entry.interface)
        groups.setdefault(key, []).append(entry)
    return list(groups.values())
