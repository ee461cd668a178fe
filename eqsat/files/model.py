"""A model in memory, whatever file it came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from eqsat.errors import InputError
from eqsat.files.checkpoints import Slice
from eqsat.files.signatures import Signature, signatures_of
from eqsat.scratch import Scratch
from eqsat.tfapi import GraphDef, MetaGraphDef, SavedModel


class Export(Scratch):
    """Holds a Keras model's export, or a result's variables, for as long as a model reads them."""

    def __init__(self, name: str, files: dict[Path, bytes] | None = None) -> None:
        super().__init__()
        self.name = name
        """What its user calls the Keras model."""
        for file, content in (files or {}).items():
            (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / file).write_bytes(content)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process may outlive this one, and gets a folder of its own."""
        files = filter(Path.is_file, self.folder.rglob("*"))
        return Export, (self.name, {f.relative_to(self.folder): f.read_bytes() for f in files})


Chosen = list[tuple[MetaGraphDef, list[Signature]]]


@dataclass(frozen=True)
class Model:
    """Its messages are shared with other models, so nobody changes them."""

    graph: GraphDef
    """The graph, or that of a SavedModel's first MetaGraph."""
    path: Path | None = None
    """The file, or the folder of a SavedModel, where its assets are."""
    saved_model: SavedModel | None = None
    meta_graph: MetaGraphDef | None = None
    """Set if the file is a MetaGraph on its own, which is optimized to a GraphDef."""
    checkpoint: Path | None = None
    """The prefix of the files from which variables are restored."""
    restored: tuple[Slice, ...] | None = None
    """What the model still reads of its checkpoint, or None for all of it."""
    checkpoint_objects: bytes = b""
    """Takes the place of the checkpoint's list of Python objects."""
    warmup: tuple[bytes, ...] | None = None
    """Takes the place of the warm-up requests in the folder."""
    unread_assets: frozenset[str] = frozenset()
    """The files in the folder's `assets/` that are no longer part of the model."""
    methods: Mapping[str, str] = field(default_factory=dict)
    """Of an optimized model: each function that runs a graph which no signature runs, with the
    key of its method in the original."""
    notes: tuple[str, ...] = ()
    """Of an optimized model: what it has lost or had to change, in a line each for its user."""
    export: Export | None = None
    """Of a Keras model: the owner of `path`, which is then a temporary folder."""
    scratch: Export | None = None
    """Of an optimized model with new variables: the owner of `checkpoint`."""
    weights: frozenset[str] = frozenset()
    """The names of those variables."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.export and self.path:
            for name in ("path", "checkpoint"):
                if state[name] and state[name].is_relative_to(state["path"]):
                    vars(self)[name] = self.export.folder / state[name].relative_to(state["path"])
        if self.scratch:
            vars(self)["checkpoint"] = self.scratch.folder / state["checkpoint"].name

    @property
    def name(self) -> str | None:
        """What messages call it."""
        name = self.export.name if self.export else self.path
        return None if name is None else str(name)

    @property
    def is_saved_model(self) -> bool:
        return self.saved_model is not None

    @property
    def format(self) -> str:
        if self.is_saved_model:
            return "Keras model" if self.export else "SavedModel"
        return "GraphDef" if self.meta_graph is None else "MetaGraph"

    @property
    def meta_graphs(self) -> list[MetaGraphDef]:
        if self.saved_model is not None:
            return list(self.saved_model.meta_graphs)
        return [] if self.meta_graph is None else [self.meta_graph]

    @property
    def graphs(self) -> list[GraphDef]:
        return [meta.graph_def for meta in self.meta_graphs] or [self.graph]

    @property
    def signatures(self) -> list[Signature]:
        return [signature for meta in self.meta_graphs for signature in signatures_of(meta)]

    def tagged(self, tags: Iterable[str]) -> MetaGraphDef:
        """The MetaGraph that has exactly these tags."""
        wanted = set(tags)
        for meta in self.meta_graphs:
            if set(meta.meta_info_def.tags) == wanted:
                return meta
        known = " and ".join(repr(",".join(meta.meta_info_def.tags)) for meta in self.meta_graphs)
        raise InputError(
            f"no MetaGraph has the tags {','.join(sorted(wanted))!r}; there is {known}"
        )

    def chosen(self, keys: Sequence[str], tags: Sequence[str]) -> Chosen:
        """The MetaGraph with these tags or all, each with its signatures of these keys or all."""
        metas = [self.tagged(tags)] if tags else self.meta_graphs
        known = dict.fromkeys(signature.key for meta in metas for signature in signatures_of(meta))
        for key in (key for key in keys if key not in known):
            listed = ", ".join(map(repr, known)) or "none"
            raise InputError(f"{self.name}: no signature {key!r}; there is {listed}")
        return [(m, [s for s in signatures_of(m) if s.key in (keys or known)]) for m in metas]
