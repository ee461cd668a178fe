"""Which parts of a model are kept, and in which way they are put together again."""

from collections.abc import Sequence
from dataclasses import replace

from eqsat.errors import InputError, suggestion
from eqsat.files import Model, Signature
from eqsat.files.model import Chosen
from eqsat.files.restoring import Restoring
from eqsat.graphs.names import Edge
from eqsat.models.assembly import Assembly
from eqsat.models.graph import GraphAssembly
from eqsat.models.meta_graph import Blank
from eqsat.models.objects.choosing import choose
from eqsat.models.objects.optimizing import ObjectAssembly, methods_lost, shares_work
from eqsat.models.objects.traces import traces_in
from eqsat.models.placement.placer import Placer
from eqsat.models.saved_model import SignatureAssembly
from eqsat.models.weights import FROZEN_BYTES
from eqsat.options import Options
from eqsat.tfapi import SavedModel


def split(model: Model, options: Options, placer: Placer) -> tuple[Model, Sequence[Assembly]]:
    """An empty result, and the assemblies that fill it."""
    if model.saved_model is None:
        return model, [GraphAssembly(model, options)]
    traces = traces_in(model)
    methods = [trace.signature for trace in traces.methods.values()] if traces else []
    chosen = _chosen(model, options, methods)
    budget = (FROZEN_BYTES - sum(meta.ByteSize() for meta, _ in chosen)) // len(chosen)
    saved = SavedModel(saved_model_schema_version=model.saved_model.saved_model_schema_version)
    blank = Blank(saved, model.path, model.checkpoint, model.weights, budget, options, placer)
    result = replace(model, saved_model=saved, restored=(), weights=frozenset())
    work = choose(traces, chosen[0][1], options) if traces else []
    if traces and shares_work(work):
        return result, [ObjectAssembly(blank, traces, work)]
    notes = methods_lost(traces) if traces else []
    if not chosen[0][1]:
        cause = "; ".join(notes) or "export it with one"
        raise InputError(
            f"the SavedModel has no signatures, and no method that can be kept; {cause}"
        )
    # A library that was told of methods may have sealed a function for their sake.
    known = traces.restoring if traces and not traces.lost else None
    assemblies = [SignatureAssembly(blank, known or Restoring(meta), kept) for meta, kept in chosen]
    return replace(result, notes=(*notes,)), assemblies


def _chosen(model: Model, options: Options, methods: Sequence[Signature]) -> Chosen:
    """The MetaGraphs and signatures to keep. Every name in the options must be in one of them."""
    if options.inputs or options.outputs or options.checkpoint:
        raise InputError(
            "a SavedModel brings its own inputs, outputs and checkpoint; use --signature instead"
        )
    chosen = model.chosen(options.signatures, options.tags)
    chosen = [(meta, signatures) for meta, signatures in chosen if signatures] or chosen[:1]
    known = {key for _, signatures in chosen for s in signatures for key in s.inputs}
    known |= {key for method in methods for key in method.inputs}
    known |= {node.name for meta, _ in chosen for node in meta.graph_def.node}
    named = (options.pin, options.input_shapes, options.protected)
    for name in (name for names in named for name in names):
        if name not in known and Edge.parse(name).node not in known:
            raise InputError(f"{name!r} is no input or node{suggestion(name, sorted(known))}")
    return chosen
