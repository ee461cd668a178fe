"""Optimizing the signatures and methods of a SavedModel into functions that they share."""

from collections.abc import Sequence
from dataclasses import replace

from eqsat.files import Model
from eqsat.files.checkpoints import OBJECTS, Slice, stored_bytes, stored_slices
from eqsat.functions.callers import call_to
from eqsat.functions.handles import Tracer
from eqsat.graphs.edits import make_node, needed
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import placeholder
from eqsat.graphs.union import Union
from eqsat.models.manifest import (
    copy_loading,
    copy_restoring,
    copy_saver,
    copy_signature,
    loading_nodes,
)
from eqsat.models.nested import Engine, NestedOptimizer
from eqsat.models.objects.rebuilding import rebuild
from eqsat.models.objects.sharing import Shared, Sharing, Wrapper
from eqsat.models.objects.traces import Traces
from eqsat.models.objects.work import Work
from eqsat.models.placement.placer import Placer
from eqsat.models.placement.saving import add_restoring
from eqsat.models.weights import Slices, frozen, read_only, within_budget
from eqsat.options import Options
from eqsat.shields.mended import Mended
from eqsat.tfapi import MetaGraphDef, tf
from eqsat.tfapi.objects import TrackableObjectGraph
from eqsat.tfapi.saved_models import SavedModel

LISTED = 6


def shares_work(chosen: Sequence[Work]) -> bool:
    """Signatures that have nothing in common need no functions, and stay one plain graph."""
    has_methods = any(work.trace.is_method for work in chosen)
    keys = {work.key for work in chosen}
    has_casts = any(work.key_after_casts in keys - {work.key} for work in chosen)
    return has_methods or has_casts or len(keys) < len(chosen)


def optimize_object(
    traces: Traces,
    chosen: Sequence[Work],
    budget: int,
    options: Options,
    engine: Engine,
    placer: Placer,
) -> Model:
    model, meta, library = traces.model, traces.meta, traces.library
    assert model.saved_model is not None and model.checkpoint
    saved = SavedModel(saved_model_schema_version=model.saved_model.saved_model_schema_version)
    into = saved.meta_graphs.add()
    copy_loading(meta, into)
    loading = needed(traces.nodes, loading_nodes(meta, traces.nodes))
    mended = Mended()
    tracer, optimizer = Tracer(library), NestedOptimizer(library, options, engine, mended)
    slices: Slices = {}
    notes = []
    if options.freeze:
        entries = [work.as_entry for work in chosen]
        found = read_only(entries, loading, traces.restoring, tracer)
        slices = within_budget(found, model.checkpoint, budget, placer.frees_graph)
        notes += _variables_held(chosen, tracer)

    union = Union(into.graph_def)
    union.add(loading, {name: name for name in loading})
    sharing = Sharing(traces, union, placer, options.level < 2)
    room = meta.ByteSize() + stored_bytes(model.checkpoint) + options.fold_limit
    objects = {edge: at for work in chosen for edge, at in work.trace.captures.items()}
    done: list[tuple[Work, Shared]] = []
    wrappers: list[Wrapper] = []
    for work in chosen:
        shared = next((shared for first, shared in done if first.covers(work)), None)
        if shared is None:
            entry = work.as_entry
            nodes = optimizer.optimize(
                frozen(entry.nodes, slices, model.checkpoint, tracer),
                entry.interface,
                entry.examples,
            )
            is_inner = work.trace.is_method and len(work.trace.path) > 1
            if is_inner and done and sharing.bytes_with(nodes) > room:
                traces.lost[entry.signature.key] = "the file would grow by its weights"
                continue
            shared = sharing.share(work, nodes)
            done.append((work, shared))
            del nodes
        wrappers.append(sharing.wrap(work, shared, objects))
    for wrapper in wrappers:
        _connect(wrapper, traces, sharing, union, options, into)
    rebuilt = rebuild(traces, wrappers, sharing, into)
    read = copy_restoring(meta, traces.restoring, library, union, into)
    add_restoring(placer.variables, union, into)
    if not into.HasField("saver_def"):
        _restore_nothing(meta, union, into)
    sharing.complete(into.graph_def, rebuilt.functions)
    if rebuilt.attributes_lost:
        notes.append(f"attributes not kept: {_listed(rebuilt.attributes_lost)}")
    own = {work.trace.signature.key for work, _ in done if work.trace.is_method}
    keys = {wrapper.function: wrapper.work.trace.signature.key for wrapper in wrappers}
    return replace(
        model,
        graph=into.graph_def,
        saved_model=saved,
        restored=_restored(model, read, rebuilt.stored),
        checkpoint_objects=rebuilt.stored.SerializeToString(deterministic=True),
        methods={function: key for function, key in keys.items() if key in own},
        notes=(*methods_lost(traces), *notes, *mended.notes),
    )


def methods_lost(traces: Traces) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for key, reason in traces.lost.items():
        by_reason.setdefault(reason, []).append(key)
    return [f"not kept, since {reason}: {_listed(keys)}" for reason, keys in by_reason.items()]


def _listed(names: Sequence[str]) -> str:
    shown = [name if len(name) <= 80 else f"{name[:55]}…{name[-24:]}" for name in names[:LISTED]]
    return ", ".join(shown) + (f" and {len(names) - LISTED} more" if len(names) > LISTED else "")


def _variables_held(chosen: Sequence[Work], tracer: Tracer) -> list[str]:
    """Nothing else would tell a user why the weights were not frozen."""
    written = [tracer.written_variables(w.body.nodes, w.body.interface.fetches) for w in chosen]
    pairs = list(zip(chosen, written, strict=True))
    anyway = set().union(*(keys for work, keys in pairs if not work.trace.is_method))
    writers = [work.trace.signature.key for work, keys in pairs if keys - anyway]
    return [f"variables are not frozen, since written by {_listed(writers)}"] if writers else []


def _connect(
    wrapper: Wrapper,
    traces: Traces,
    sharing: Sharing,
    union: Union,
    options: Options,
    into: MetaGraphDef,
) -> None:
    """Give the main graph a signature's call, and the state of a method, which is restored too."""
    work, trace = wrapper.work, wrapper.work.trace
    if trace.is_method:
        for edge, at in wrapper.captures.items():
            if at is not None and not traces.objects.nodes[at].HasField("asset"):
                sharing.keep(edge)
        return
    captures = [edge if at is None else sharing.keep(edge) for edge, at in wrapper.captures.items()]
    feeds = needed(work.entry.nodes, (edge.node for edge in work.shapes))
    names = union.add(feeds, {edge.node: edge.node for edge in work.shapes})
    inputs = [*(Edge(names[edge.node], 0) for edge in work.shapes), *captures]
    call = call_to(traces.library.functions[wrapper.function], trace.call.name, inputs)
    names[call.name] = union.append(call)
    copy_signature(traces.meta, work.entry, names, options, into)


def _restore_nothing(meta: MetaGraphDef, union: Union, into: MetaGraphDef) -> None:
    """Python needs a checkpoint in any case, and an older Serving then runs a saver unasked."""
    prefix = union.append(placeholder("restored_prefix", tf.string.as_datatype_enum))
    copy_saver(meta, union.append(make_node("restore", "NoOp")), Edge(prefix, 0), into)


def _restored(
    model: Model, read: Sequence[Slice] | None, stored: TrackableObjectGraph
) -> tuple[Slice, ...]:
    """What a session reads of the checkpoint, and what Python does."""
    assert model.checkpoint
    every = [found for found in stored_slices(model.checkpoint) if found != OBJECTS]
    if read is None or any(node.HasField("registered_saver") for node in stored.nodes):
        return tuple(every)
    # A table is stored as its key followed by `-keys` and `-values`.
    keys = tuple(a.checkpoint_key.encode() for node in stored.nodes for a in node.attributes)
    in_parts = {wanted.key for wanted in read if wanted.part}
    whole = (found for found in every if found.key.startswith(keys) and found.key not in in_parts)
    return tuple(dict.fromkeys([*read, *whole]))
