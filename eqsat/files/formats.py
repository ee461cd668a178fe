"""Telling from its bytes what a file is, since its name often misleads."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from eqsat.errors import InputError
from eqsat.graphs.limits import MAX_FILE_BYTES, MAX_NODES
from eqsat.tfapi import GraphDef, MetaGraphDef, SavedModel

Message: TypeAlias = GraphDef | MetaGraphDef | SavedModel
_MESSAGES = (GraphDef, MetaGraphDef, SavedModel)
_FIRST_FIELD = re.compile(r"(?:\s|#[^\n]*)*+(\w+)\s*[:{<]")
_TEXT_NODE = re.compile(r"node(?:_def)?[\s:]*[{<]")

CHECKPOINT = (
    "a checkpoint, which holds weights but no graph; "
    "give the .meta file and --checkpoint, or export a SavedModel"
)
_BY_CONTENT = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model; run `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)": (
        "a web page, not the model; download the raw file"
    ),
    rb"(?s).{4}TFL3": "a TFLite model; optimize the SavedModel that it was converted from",
    rb"PK\x03\x04|\x1f\x8b|(?s:.{257})ustar": "an archive; unpack it first",
    rb"\x80[\x02-\x05]": "a Python pickle, which is never loaded; export a SavedModel",
    rb"model_checkpoint_path:": CHECKPOINT,
    rb"\x08[\x03-\x10][\x12\x1a\x22\x28\x32\x3a]": (
        "an ONNX model; optimize the TensorFlow model that it was converted from"
    ),
    rb"\s*[{\[]": "JSON, not a TensorFlow graph; export a SavedModel",
}
_CHECKPOINT_NAME = re.compile(r".*\.(index|ckpt(-\d+)?|data-\d+-of-\d+)")


def parse_file(path: Path) -> Message:
    """The message in a file, binary or text."""
    if _CHECKPOINT_NAME.fullmatch(path.name):
        raise InputError(f"this is {CHECKPOINT}")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"the file has {size:,} bytes; protobuf's limit is {MAX_FILE_BYTES:,}")
    data = path.read_bytes()
    if not data or data.isspace():
        raise InputError("the file is empty")
    message = _parse_binary(data)
    if message is None:
        for pattern, kind in _BY_CONTENT.items():
            if re.match(pattern, data[:512]) and not re.match(rb"\n[{\[]\n", data):
                raise InputError(f"this is {kind}")
        message = _parse_text(data)
    if message is None:
        if re.match(rb"(?s)(\x08\x01\x12|\n).{1,5}[\n\x12]", data):
            raise InputError("the graph is cut off or damaged; copy or download it again")
        raise InputError("this is not a GraphDef, a MetaGraph, a SavedModel or a Keras model")
    if not _has_nodes(message):
        raise InputError("the graph has no nodes")
    return message


def _parse_binary(data: bytes) -> Message | None:
    for kind in _MESSAGES:
        with suppress(DecodeError):
            if _has_nodes(message := kind.FromString(data)):
                return message
    return None


def _parse_text(data: bytes) -> Message | None:
    encoding = json.detect_encoding(data)  # The standard library's reader of byte-order marks.
    first = _FIRST_FIELD.match(data[:65536].decode(encoding, errors="replace"))
    for kind in _MESSAGES:
        if first and first[1] in kind.DESCRIPTOR.fields_by_name:
            try:
                text = data.decode(encoding)
                # Parsing so many nodes would take minutes, only for them to be refused.
                if (count := sum(1 for _ in _TEXT_NODE.finditer(text))) > MAX_NODES:
                    raise InputError(f"the graph has {count:,} nodes; the limit is {MAX_NODES:,}")
                return text_format.Parse(text, kind())
            except (text_format.ParseError, ValueError, RecursionError) as error:
                cause = " ".join(str(error).split())[:200]
                raise InputError(f"the text graph is cut off or malformed: {cause}") from None
    return None


def _has_nodes(message: Message) -> bool:
    """Protobuf reads many a message as another, but then finds no ops in it."""
    if isinstance(message, SavedModel):
        return bool(message.meta_graphs) and all(map(_has_nodes, message.meta_graphs))
    graph = message.graph_def if isinstance(message, MetaGraphDef) else message
    return any(node.op.isidentifier() for node in graph.node)
