"""The MetaGraphs of a SavedModel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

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
from eqsat.tfapi import MetaGraphDef, SavedModel


@dataclass(frozen=True)
class Blank:
    """What the MetaGraphs of a SavedModel share while they are assembled."""

    saved: SavedModel
    checkpoint: Path | None
    budget: int
    """The bytes that each may freeze."""
    options: Options
    placer: Placer


class MetaGraphAssembly(Assembly):
    """It loads and restores as the original does. A subclass gives it the signatures."""

    def __init__(
        self, blank: Blank, restoring: Restoring, nodes: Nodes, entries: Sequence[Entry]
    ) -> None:
        super().__init__(restoring.library)
        self._blank, self._restoring, self._meta = blank, restoring, restoring.meta
        self._into = blank.saved.meta_graphs.add()
        copy_loading(self._meta, self._into)
        loading = needed(nodes, loading_nodes(self._meta, nodes))
        if blank.options.freeze and blank.checkpoint:
            found = read_only(entries, loading, restoring, self.tracer)
            frees = blank.placer.frees_graph
            self.slices = within_budget(found, blank.checkpoint, blank.budget, frees)
        # Loaders find these nodes by name, so they go in first and as they are.
        self._union = Union(self._into.graph_def)
        self._union.add(loading, {name: name for name in loading})

    def _add_restoring(self) -> list[Slice] | None:
        """Returns what the result reads from the checkpoint, or None if that cannot be told."""
        read: list[Slice] | None = []
        if self._blank.checkpoint:
            read = copy_restoring(self._restoring, self._union, self._into)
        add_restoring(self._blank.placer.variables, self._union, self._into)
        return read


class SignatureAssembly(MetaGraphAssembly):
    """Each signature by itself, and then all of them in one plain graph."""

    def __init__(self, blank: Blank, meta: MetaGraphDef, signatures: Sequence[Signature]) -> None:
        library = Library(meta.graph_def, meta.meta_info_def.stripped_op_list.op)
        nodes, producer = nodes_of(meta.graph_def), meta.graph_def.versions.producer
        self._entries = [cut_entry(nodes, each, blank.options, producer) for each in signatures]
        super().__init__(blank, Restoring(meta, nodes, library), nodes, self._entries)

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
            copy_signature(self._meta, entry, renamed, self._blank.options, self._into)

    def finish(self, result: Model) -> Model:
        read, earlier = self._add_restoring(), result.restored
        self.library.complete(self._into.graph_def)
        restored = None if read is None or earlier is None else (*dict.fromkeys([*earlier, *read]),)
        return replace(result, graph=self._blank.saved.meta_graphs[0].graph_def, restored=restored)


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
