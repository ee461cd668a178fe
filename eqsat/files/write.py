"""Writing a Model: whole or not at all, the same bytes each time, and never over its source."""

import os
import shutil
from collections.abc import Container, Iterator
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.message import EncodeError

from eqsat.atomic import atomic_path
from eqsat.errors import InputError
from eqsat.files.checkpoints import copy_slices
from eqsat.files.model import Model
from eqsat.files.read import COPIED_FOLDERS
from eqsat.files.warmup import write_warmup
from eqsat.graphs.encoding import encoded_without, graph_pieces, header
from eqsat.graphs.limits import MAX_FILE_BYTES
from eqsat.paths import KERAS_SUFFIXES, SOURCE, check_unread, guarded, reads, real_path
from eqsat.tfapi import SavedModel
from eqsat.tfapi.objects import fingerprint_of

_TOO_LARGE = "the graph is larger than protobuf's 2 GB"


@guarded()
def check_target(model: Model, target: Path | str, *, force: bool = False) -> None:
    """Raise now what `write_model` would raise about this target."""
    target = Path(target)
    if model.path is not None and model.path.exists() and not model.export:
        reads(model.path, SOURCE)
    check_unread(target)
    try:
        fault = _target_fault(model, target, force)
    except OSError as error:
        fault = error.strerror
    if fault:
        raise InputError(f"cannot write {target}: {fault}")


def write_model(model: Model, target: Path | str, *, force: bool = False) -> None:
    """A SavedModel becomes a folder; any other model a GraphDef, as text if `target` is .pbtxt."""
    target = Path(target)
    check_target(model, target, force=force)
    with atomic_path(target) as staged:
        try:
            if model.is_saved_model:
                _write_saved_model(model, staged)
            elif target.suffix.lower() == ".pbtxt":
                with staged.open("w", encoding="utf-8", newline="\n") as stream:
                    text_format.PrintMessage(model.graph, stream)
            else:
                _write_binary(graph_pieces(model.graph), staged)
        except EncodeError:
            raise OSError(_TOO_LARGE) from None


def _target_fault(model: Model, target: Path, force: bool) -> str | None:
    real = real_path(target)
    parent = next(folder for folder in real.parents if folder.exists()) if real.name else real
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        return f"{parent} is not a folder that can be written to"
    if not model.is_saved_model:
        return "it is a folder, and a graph is written as one file" if real.is_dir() else None
    if target.suffix.lower() in (".pb", ".pbtxt"):
        return "a SavedModel is written as a folder, not as one file"
    if model.export and target.suffix.lower() in KERAS_SUFFIXES:
        return "a Keras model's result is a SavedModel, which is a folder"
    if Path.cwd().is_relative_to(real):
        return "that would replace the working directory"
    if not force and real.exists() and (not real.is_dir() or any(real.iterdir())):
        return "it exists; pass --force to replace it"
    return None


def _saved_model_pieces(saved: SavedModel) -> Iterator[bytes]:
    yield encoded_without(saved, "meta_graphs")
    for meta in saved.meta_graphs:
        size = sum(map(len, graph_pieces(meta.graph_def)))
        head = encoded_without(meta, "graph_def") + header(meta.GRAPH_DEF_FIELD_NUMBER, size)
        yield header(saved.META_GRAPHS_FIELD_NUMBER, len(head) + size) + head
        yield from graph_pieces(meta.graph_def)


def _write_binary(pieces: Iterator[bytes], file: Path) -> None:
    with file.open("wb") as stream:
        stream.writelines(pieces)
        if stream.tell() > MAX_FILE_BYTES:
            raise OSError(_TOO_LARGE)


def _write_saved_model(model: Model, folder: Path) -> None:
    assert model.saved_model is not None and model.path is not None
    variables = folder / "variables"
    variables.mkdir(parents=True)
    _write_binary(_saved_model_pieces(model.saved_model), folder / "saved_model.pb")
    unread = {model.path / "assets" / name for name in model.unread_assets}
    for name in COPIED_FOLDERS:
        if (model.path / name).is_dir():
            _copy_folder(model.path / name, folder / name, unread)
    if model.warmup is not None:
        write_warmup(model.warmup, folder)
    if model.checkpoint and model.restored is None:
        _copy_folder(model.checkpoint.parent, variables)
    elif model.checkpoint and (model.restored or model.checkpoint_objects):
        slices, objects = model.restored or (), model.checkpoint_objects
        copy_slices(model.checkpoint, slices, variables / "variables", objects)
    (folder / "fingerprint.pb").write_bytes(fingerprint_of(folder))


def _copy_folder(source: Path, target: Path, besides: Container[Path] = ()) -> None:
    """Contents only: with a read-only source's modes, the copy could never be replaced."""
    for folder, _, names in os.walk(source, followlinks=True):
        copy = target / Path(folder).relative_to(source)
        copy.mkdir(exist_ok=True)
        for name in names:
            if Path(folder, name) not in besides:
                shutil.copyfile(Path(folder, name), copy / name)
