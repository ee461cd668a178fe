"""Finding the models that a user means, and giving each its place in the output folder."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from eqsat.batch.manifest import Listed, read_manifest
from eqsat.config import Config
from eqsat.errors import InputError
from eqsat.paths import KERAS_PARTS, KERAS_SUFFIXES, SAVED_MODEL_FILES, real_path

log = logging.getLogger(__name__)

GRAPH_SUFFIXES = (".pb", ".pbtxt", ".meta", ".graphdef")


@dataclass(frozen=True)
class Placed:
    source: Path
    name: Path
    config: Config
    is_chosen: bool
    """Whether the user gave the name."""


def lay_out(paths: Sequence[Path], output: Path) -> list[Placed]:
    """The models in files, folders and manifests. One that is missing fails later, by itself."""
    entries = [entry for path in paths for entry in _entries(path, is_alone=len(paths) == 1)]
    distinct: dict[object, Placed] = {}
    for model in (model for entry in entries for model in _models(entry, output)):
        key = (model.source, model.is_chosen and model.name, repr(model.config))
        distinct.setdefault(key, model)
    models = list(distinct.values())
    if not any(os.path.lexists(model.source) for model in models):
        if models:
            raise InputError(f"{models[0].source}: no such file or folder")
        graphs, keras = ", ".join(GRAPH_SUFFIXES), ", ".join(KERAS_SUFFIXES)
        raise InputError(
            f"no SavedModel or graph ({graphs}) is in {', '.join(map(str, paths))}, "
            f"and no Keras model ({keras})"
        )
    if _clash(models):
        models = _told_apart(models)
    models = _as_saved_models(_as_graph_defs(models))
    if clash := _clash(models):
        raise InputError(
            f"{clash[0].source} and {clash[1].source} would both be written to "
            f'{output / clash[0].name}; list them in a manifest, each with a "name"'
        )
    return models


def absolute(path: str | os.PathLike[str]) -> Path:
    """Links keep their names, except before a `..`, which leads to the parent of their target."""
    parts = Path(path).absolute().parts
    end = max((at + 1 for at, part in enumerate(parts) if part == ".."), default=1)
    return real_path(Path(*parts[:end])).joinpath(*parts[end:])


def _entries(path: Path, is_alone: bool) -> list[Listed]:
    if path.suffix.lower() == ".json" and not path.is_dir():
        return read_manifest(path)
    return [Listed(path, root=path if is_alone else None)]


def _models(entry: Listed, output: Path) -> Iterator[Placed]:
    path = absolute(entry.path)
    if path.name in SAVED_MODEL_FILES and path.is_file():
        path = path.parent
    root = absolute(entry.root) if entry.root else path.parent
    for source in _search(path, output) if path.is_dir() else [path]:
        if entry.name:
            name = entry.name / source.relative_to(path)
        else:
            name = source.relative_to(root if root in source.parents else path.parent)
        yield Placed(source, name, entry.config, entry.name is not None)


def _search(top: Path, output: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be searched: {error.strerror}")

    real_output = output.resolve()
    for text, folders, files in os.walk(top, onerror=refuse, followlinks=True):
        folder = Path(text)
        is_saved_model = bool(set(files) & set(SAVED_MODEL_FILES))
        if is_saved_model or set(KERAS_PARTS) <= set(files):
            folders.clear()
            for file in sorted(folder.rglob("*")) if is_saved_model else ():
                if file.suffix.lower() in KERAS_SUFFIXES:
                    log.warning("%s lies in a SavedModel; optimize it by itself", file)
            yield folder
            continue
        for name in sorted(files):
            if name.lower().endswith(GRAPH_SUFFIXES + KERAS_SUFFIXES) and not name.startswith("."):
                yield folder / name
        closed = {real_output, *(above.resolve() for above in (folder, *folder.parents))}
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and (folder / name).resolve() not in closed
        )


def _clash(models: Sequence[Placed]) -> tuple[Placed, Placed] | None:
    """Two models of which one would be written over or into the other."""
    by_name = {model.name: model for model in models}
    for model in models:
        for place in (model.name, *model.name.parents):
            if by_name.get(place, model) is not model:
                return by_name[place], model
    return None


def _told_apart(models: list[Placed]) -> list[Placed]:
    """Named from the folder that holds them all."""
    folders = [model.source.parent for model in models if not model.is_chosen]
    root = os.path.commonpath(folders) if folders else ""
    return [m if m.is_chosen else replace(m, name=m.source.relative_to(root)) for m in models]


def _as_graph_defs(models: list[Placed]) -> list[Placed]:
    """A MetaGraph comes out as a GraphDef, and its name should say so."""
    taken = {model.name for model in models}

    def renamed(model: Placed) -> Placed:
        if model.is_chosen or model.name.suffix.lower() != ".meta" or model.source.is_dir():
            return model
        name = model.name.with_suffix(".pb")
        return replace(model, name=Path(f"{model.name}.pb") if name in taken else name)

    return list(map(renamed, models))


def _as_saved_models(models: list[Placed]) -> list[Placed]:
    """`m.keras` comes out as the folder `m`, or as `m_keras` if another model may want that."""

    def is_keras(model: Placed) -> bool:
        is_named_so = model.name.suffix.lower() in KERAS_SUFFIXES and not model.is_chosen
        return is_named_so and not any((model.source / f).exists() for f in SAVED_MODEL_FILES)

    plain = [m.name.with_suffix("") if is_keras(m) else m.name for m in models]
    wanted = Counter(place for name in plain for place in (name, *name.parents))
    return [
        replace(model, name=name if wanted[name] == 1 else Path(f"{name}_{model.name.suffix[1:]}"))
        if is_keras(model)
        else model
        for model, name in zip(models, plain, strict=True)
    ]
