"""A SavedModel whose signatures become one plain graph, and the files of any SavedModel."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from eqsat.files import Model, Signature
from eqsat.files.restoring import Restoring
from eqsat.files.signatures import assets_of
from eqsat.files.warmup import with_valid_warmup
from eqsat.functions.inline import Inliner
from eqsat.functions.library import Library
from eqsat.graphs.edits import Nodes, nodes_of
from eqsat.graphs.fingerprint import fingerprint
from eqsat.models.assembly import Flat
from eqsat.models.meta_graph import Blank, MetaGraphAssembly
from eqsat.models.placement.placer import Placer
from eqsat.models.placement.saving import with_checkpoint
from eqsat.models.signatures import SignatureGraph, cut_signature
from eqsat.ops.store import fill_in


class SignatureAssembly(MetaGraphAssembly):
    """Each signature by itself, and then all of them in one plain graph."""

    def __init__(self, blank: Blank, restoring: Restoring, signatures: Sequence[Signature]) -> None:
        graph = restoring.meta.graph_def
        nodes, producer = nodes_of(graph), graph.versions.producer
        self._cuts = [cut_signature(nodes, each, blank.options, producer) for each in signatures]
        super().__init__(blank, restoring, nodes, [cut.flat for cut in self._cuts])
        self._groups = _twins(self._cuts, self.library)
        self.size = len(self._groups)

    def graphs(self) -> Iterator[Flat]:
        for twins in self._groups:
            self._twins = twins
            yield twins[0].flat

    def add(self, graph: Flat, placed: Nodes) -> None:
        first = self._twins[0].interface.names
        for cut in self._twins:
            own = dict(zip(first, cut.interface.names, strict=True))
            names = self._union.add(placed, own)
            self._add_signature(cut, {own[name]: names[name] for name in own})

    def finish(self, result: Model) -> Model:
        read, earlier = self._add_restoring(), result.restored
        self._finish_loading()
        self.library.complete(self._into.graph_def)
        restored = None if read is None or earlier is None else (*dict.fromkeys([*earlier, *read]),)
        return replace(result, graph=self._blank.saved.meta_graphs[0].graph_def, restored=restored)


def with_files(result: Model, original: Model, placer: Placer) -> Model:
    """The assembled SavedModel with its weights, its warm-up requests and its checkpoint."""
    for graph in result.graphs:
        fill_in(graph)
    had, has = (
        {f for m in x.meta_graphs for f in assets_of(m).values()} for x in (original, result)
    )
    result = replace(result, unread_assets=original.unread_assets | (had - has))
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
