"""From a model as a person gives it to a valid Model. None of its ops is run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path, PurePath
from typing import Any

from google.protobuf.message import DecodeError

from eqsat.errors import EqsatError, InputError, suggestion
from eqsat.files.checkpoints import find_checkpoint, listing
from eqsat.files.formats import CHECKPOINT, parse_file
from eqsat.files.keras.loading import export_file, export_model
from eqsat.files.keras.stored import format_of
from eqsat.files.links import own_files
from eqsat.files.model import Export, Model
from eqsat.files.signatures import assets_of, signatures_of
from eqsat.graphs.names import Edge
from eqsat.graphs.validate import validate
from eqsat.options import Options
from eqsat.paths import SAVED_MODEL_FILES, SOURCE, reads, reads_checkpoint, reads_layers
from eqsat.tfapi import GraphDef, MetaGraphDef, SavedModel, tf
from rewrites.ops import VARIABLES

COPIED_FOLDERS = ("assets", "assets.extra")


def read_model(source: Any, options: Options = Options()) -> Model:
    """Read and validate a GraphDef, a Keras model, or what a path holds."""
    load_op_libraries(options.op_libraries)
    reads_layers(options.custom_layers)
    if isinstance(source, str | PathLike):
        return _read_path(Path(source), options)
    if isinstance(source, GraphDef):
        validate(source)
        return Model(source)
    name = f"the Keras model {source.name!r}"
    try:
        return _exported(name, partial(export_model, source))
    except InputError as error:
        raise InputError(f"{name}: {error}") from error.__cause__


def load_op_libraries(paths: Iterable[Path]) -> None:
    """Register the custom ops in these shared libraries, for the rest of the process."""
    for path in paths:
        reads(path, "an op library")
        if not path.is_file():
            raise InputError(f"{path}: no such op library")
        try:
            tf.load_op_library(str(path.resolve()))
        except (tf.errors.OpError, RuntimeError) as error:
            raise InputError(f"{path}: cannot be loaded: {' '.join(str(error).split())}") from None


def _read_path(path: Path, options: Options) -> Model:
    """A graph file, a Keras file, a SavedModel, or a serving folder's newest."""
    checkpoint = options.checkpoint
    try:
        if not _saved_model_file(path) and (suffix := format_of(path)):
            model = _exported(str(path), partial(export_file, path, suffix, options.custom_layers))
        else:
            model = _read(_model_file(path))
        model = replace(model, checkpoint=find_checkpoint(checkpoint)) if checkpoint else model
    except (InputError, DecodeError) as error:
        raise InputError(f"{path}: {error}") from None
    except MemoryError:
        raise InputError(f"{path}: there is not enough memory to read it") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    reads(path if model.export else model.path or path, SOURCE)
    if model.checkpoint and (checkpoint or not model.export):
        reads_checkpoint(model.checkpoint)
    return model


@contextmanager
def naming(*models: object) -> Iterator[None]:
    """Errors from within speak of Keras models as their user does, not of their exports."""
    try:
        yield
    except EqsatError as error:
        for model in models:
            if isinstance(model, Model) and model.export:
                error.args = (str(error).replace(str(model.path), model.export.name),)
        raise


def _exported(name: str, write: Callable[[Path], None]) -> Model:
    export = Export(name)
    write(export.folder)
    return replace(_read(_model_file(export.folder)), export=export)


def _saved_model_file(folder: Path) -> Path | None:
    return next((folder / name for name in SAVED_MODEL_FILES if (folder / name).is_file()), None)


def _model_file(path: Path) -> Path:
    if path.is_file():
        return path
    if not path.exists():
        if Path(f"{path}.index").exists():
            raise InputError(f"this is {CHECKPOINT}")
        near = suggestion(path.name, (file.name for file in path.parent.glob("*")))
        raise InputError(f"no such file or folder{near}")
    if not path.is_dir():
        raise InputError("this is not a regular file")
    versions = [folder for folder in path.iterdir() if folder.name.isdecimal()]
    for folder in [path, *sorted(versions, key=lambda folder: -int(folder.name))]:
        if file := _saved_model_file(folder):
            return file
    if any(path.glob("*.index")):
        raise InputError(f"this is {CHECKPOINT}")
    raise InputError(f"the folder holds no saved_model.pb; it has {listing(path)}")


def _read(file: Path) -> Model:
    message = parse_file(file)
    if isinstance(message, GraphDef):
        validate(message)
        return Model(message, file)
    if isinstance(message, MetaGraphDef):
        validate(message.graph_def)
        return Model(message.graph_def, file, meta_graph=message)
    return _saved_model(message, file)


def _saved_model(saved: SavedModel, file: Path) -> Model:
    folder = file.parent
    own_files(file, (*COPIED_FOLDERS, "variables"))
    for meta in saved.meta_graphs:
        validate(meta.graph_def)
        _check_signatures(meta)
        _check_assets(meta, folder)
    prefix = folder / "variables" / "variables"
    has_checkpoint = Path(f"{prefix}.index").exists() or any(
        meta.saver_def.restore_op_name and any(n.op in VARIABLES for n in meta.graph_def.node)
        for meta in saved.meta_graphs
    )
    checkpoint = find_checkpoint(prefix) if has_checkpoint else None
    return Model(saved.meta_graphs[0].graph_def, folder, saved, checkpoint=checkpoint)


def _check_signatures(meta: MetaGraphDef) -> None:
    names = {node.name for node in meta.graph_def.node}
    for signature in signatures_of(meta):
        for info in (*signature.inputs.values(), *signature.outputs.values()):
            if Edge.parse(info.name).node not in names:
                raise InputError(
                    f"signature {signature.key!r} names {info.name!r}, which is not in the graph"
                )


def leads_out(name: PurePath) -> bool:
    """On Windows neither `/x` nor `C:x` is absolute, and yet each leaves any folder."""
    return bool(name.anchor) or ".." in name.parts or "\0" in str(name)


def _check_assets(meta: MetaGraphDef, folder: Path) -> None:
    for name in assets_of(meta).values():
        if leads_out(PurePath(name)):
            raise InputError(f"the asset {name!r} lies outside the model's folder")
        if not (folder / "assets" / name).exists():
            there = listing(folder / "assets")
            raise InputError(f"the asset {name!r} is missing from assets/, which has {there}")
