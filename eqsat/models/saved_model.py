"""A MetaGraph of a SavedModel: each signature by itself, and then all of them in one graph."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from eqsat.files import Model, Signature
from eqsat.files.checkpoints import Slice
from eqsat.files.restoring import Restoring
from eqsat.files.warmup import with_valid_warmup
from eqsat.functions.inline import Inliner
from eqsat.functions.library import Library
from eqsat.graphs.edits import Nodes, names_of, needed, nodes_of
from eqsat.graphs.fingerprint import fingerprint
from eqsat.graphs.union import Union
from eqsat.models.assembly import Assembly, Flat
from eqsat.models.entries import Entry, cut_entry
from eqsat.models.manifest import copy_loading, copy_restoring, copy_signature, loading_nodes
from eqsat.models.placement.placer import Placer
from eqsat.models.placement.saving import add_restoring, with_checkpoint
from eqsat.models.weights import read_only, within_budget
from eqsat.ops.store import fill_in
from eqsat.options import Options
from eqsat.tfapi import MetaGraphDef
from eqsat.tfapi.saved_models import SavedModel


class SignatureAssembly(Assembly):
    """It adds one MetaGraph to `saved`."""

    def __init__(
        self,
        model: Model,
        meta: MetaGraphDef,
        signatures: Sequence[Signature],
        budget: int,
        options: Options,
        placer: Placer,
        saved: SavedModel,
        notes: Sequence[str],
    ) -> None:
        super().__init__(Library(meta.graph_def, meta.meta_info_def.stripped_op_list.op))
        self._meta, self._options, self._placer, self._notes = meta, options, placer, notes
        self._saved, self._into = saved, saved.meta_graphs.add()
        nodes, producer = nodes_of(meta.graph_def), meta.graph_def.versions.producer
        self._entries = [cut_entry(nodes, signature, options, producer) for signature in signatures]
        loading = needed(nodes, loading_nodes(meta, nodes))
        self._restoring = Restoring(meta, nodes, self.library)
        if options.freeze and model.checkpoint:
            found = read_only(self._entries, loading, self._restoring, self.tracer)
            self.slices = within_budget(found, model.checkpoint, budget, placer.frees_graph)
        # Loaders find these nodes by name, so they go in first and as they are.
        self._union = Union(self._into.graph_def)
        self._union.add(loading, {name: name for name in loading})

    def graphs(self) -> Iterator[Flat]:
        for twins in _twins(self._entries, self.library):
            self._twins, first = twins, twins[0]
            yield Flat(first.nodes, first.interface, first.examples)

    def add(self, graph: Flat, placed: Nodes) -> None:
        first = names_of(self._twins[0].interface)
        for entry in self._twins:
            own = dict(zip(first, names_of(entry.interface), strict=True))
            names = self._union.add(placed, own)
            renamed = {own[name]: names[name] for name in own}
            copy_signature(self._meta, entry, renamed, self._options, self._into)

    def finish(self, result: Model) -> Model:
        meta, union, into = self._meta, self._union, self._into
        read: Sequence[Slice] | None = []
        if result.checkpoint:
            read = copy_restoring(meta, self._restoring, self.library, union, into)
        add_restoring(self._placer.variables, union, into)
        copy_loading(meta, into)
        self.library.complete(into.graph_def)
        earlier = result.restored if result.saved_model is self._saved else ()
        restored = None if read is None or earlier is None else (*dict.fromkeys([*earlier, *read]),)
        return replace(
            result,
            graph=self._saved.meta_graphs[0].graph_def,
            saved_model=self._saved,
            restored=restored,
            notes=tuple(self._notes),
        )


def with_files(result: Model, original: Model, placer: Placer) -> Model:
    """The assembled SavedModel with its weights, its warm-up requests and its checkpoint."""
    for graph in result.graphs:
        fill_in(graph)
    result = with_valid_warmup(result, original)
    return with_checkpoint(replace(result, notes=result.notes + placer.notes), placer.variables)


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
