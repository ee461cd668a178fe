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
from eqsat.graphs.edits import Nodes, needed, nodes_of
from eqsat.graphs.fingerprint import fingerprint
from eqsat.graphs.union import Union
from eqsat.models.assembly import Assembly, Flat
from eqsat.models.manifest import copy_loading, copy_restoring, copy_signature, loading_nodes
from eqsat.models.placement.placer import Placer
from eqsat.models.placement.saving import add_restoring, with_checkpoint
from eqsat.models.signatures import SignatureGraph, cut_signature
from eqsat.models.weights import read_only, within_budget
from eqsat.ops.store import fill_in
from eqsat.options import Options
from eqsat.tfapi.saved_models import SavedModel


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

    def __init__(self, blank: Blank, restoring: Restoring, nodes: Nodes, flats: list[Flat]) -> None:
        super().__init__(restoring.library, blank.checkpoint)
        self._blank, self._restoring, self._meta = blank, restoring, restoring.meta
        self._into = blank.saved.meta_graphs.add()
        copy_loading(self._meta, self._into)
        loading = needed(nodes, loading_nodes(self._meta, nodes))
        if blank.options.freeze and blank.checkpoint:
            found = read_only(flats, loading, restoring, self.tracer)
            frees = blank.placer.frees_graph
            self.slices = within_budget(found, blank.checkpoint, blank.budget, frees)
        # Loaders find these nodes by name, so they go in first and as they are.
        self._union = Union(self._into.graph_def)
        self._union.add(loading, {name: name for name in loading})

    def _add_restoring(self) -> list[Slice] | None:
        """Returns what the result reads from the checkpoint, or None if that cannot be told."""
        read = copy_restoring(self._restoring, self._union, self._into) if self.checkpoint else []
        add_restoring(self._blank.placer.variables, self._union, self._into)
        return read


class SignatureAssembly(MetaGraphAssembly):
    """Each signature by itself, and then all of them in one plain graph."""

    def __init__(self, blank: Blank, restoring: Restoring, signatures: Sequence[Signature]) -> None:
        graph = restoring.meta.graph_def
        nodes, producer = nodes_of(graph), graph.versions.producer
        self._cuts = [cut_signature(nodes, each, blank.options, producer) for each in signatures]
        super().__init__(blank, restoring, nodes, [cut.flat for cut in self._cuts])

    def graphs(self) -> Iterator[Flat]:
        for twins in _twins(self._cuts, self.library):
            self._twins = twins
            yield twins[0].flat

    def add(self, graph: Flat, placed: Nodes) -> None:
        first = self._twins[0].interface.names
        for cut in self._twins:
            own = dict(zip(first, cut.interface.names, strict=True))
            names = self._union.add(placed, own)
            renamed = {own[name]: names[name] for name in own}
            copy_signature(self._meta, cut, renamed, self._blank.options, self._into)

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


def _twins(cuts: list[SignatureGraph], library: Library) -> list[list[SignatureGraph]]:
    """Signatures that do the same are optimized once."""
    if len(cuts) == 1:
        return [cuts]
    groups: dict[bytes, list[SignatureGraph]] = {}
    unwrapper = Inliner(library, wrappers_only=True)
    for cut in cuts:
        key = fingerprint(unwrapper.inline(cut.nodes, cut.interface), cut.interface)
        groups.setdefault(key, []).append(cut)
    return list(groups.values())
