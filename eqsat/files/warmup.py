"""The requests that TensorFlow Serving runs on loading. If one fails, the model is not loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from eqsat.files.model import Model
from eqsat.files.signatures import DEFAULT_SIGNATURE, Signature
from eqsat.tfapi import TensorProto, tf

WARMUP = Path("assets.extra", "tf_serving_warmup_requests")

_SCHEMA: dict[str, dict[str, tuple[int, str | None]]] = {
    "Log": {"classify": (2, "Call"), "regress": (3, "Call"), "multi": (4, "Multi")}
    | {"run": (5, "Predict"), "predict": (6, "Predict"), "streamed": (7, "Predict")},
    "Call": {"requests": (1, "Task")},
    "Multi": {"requests": (1, "Tasks")},
    "Predict": {"requests": (1, "Request")},
    "Tasks": {"tasks": (1, "Task"), "inputs": (2, "Held")},
    "Task": {"specs": (1, "Spec"), "inputs": (2, "Held")},
    "Held": {"alone": (1, "Examples"), "with_context": (2, "Examples")},
    "Examples": {"examples": (1, None), "contexts": (2, None)},
    "Request": {"specs": (1, "Spec"), "inputs": (2, "Input")},
    "Spec": {"signatures": (3, None)},
    "Input": {"keys": (1, None), "tensors": (2, None)},
}
"""What is needed of Serving's PredictionLog, which TensorFlow's wheel lacks.

Every field is a list, of messages or of bytes. Protobuf carries the others along unread.
"""


def with_valid_warmup(result: Model, original: Model) -> Model:
    """The result, with those of the original's requests that it can still answer."""
    before, after = (_served(model) for model in (original, result))
    file = original.path and original.path / WARMUP
    if before == after or not (file and file.is_file()):
        return result
    try:
        records = list(tf.compat.v1.io.tf_record_iterator(str(file)))
        adapted = [_adapted(record, before, after) for record in records]
    except (tf.errors.OpError, DecodeError):
        note = f"{WARMUP.as_posix()} cannot be read, and is copied as it is"
        return replace(result, notes=(*result.notes, note))
    if adapted == records:
        return result
    dropped = adapted.count(None)
    changed = sum(new not in (old, None) for old, new in zip(records, adapted, strict=True))
    counts = {
        "no longer send a pinned input": changed,
        "are dropped, since their signature is gone or takes other inputs": dropped,
    }
    notes = [f"{n} of {len(records)} warm-up requests {what}" for what, n in counts.items() if n]
    kept = tuple(record for record in adapted if record is not None)
    return replace(result, warmup=kept, notes=(*result.notes, *notes))


def write_warmup(records: Sequence[bytes], folder: Path) -> None:
    (folder / WARMUP).unlink()
    if records:
        with tf.io.TFRecordWriter(str(folder / WARMUP)) as writer:
            for record in records:
                writer.write(record)


def _served(model: Model) -> dict[str, Signature]:
    """Of two MetaGraphs with one key, that which Serving loads by default counts."""
    return {s.key: s for s in sorted(model.signatures, key=lambda s: s.tags == ("serve",))}


def _adapted(
    record: bytes, before: Mapping[str, Signature], after: Mapping[str, Signature]
) -> bytes | None:
    log = log_type().FromString(record)
    tasks = [task for call in (*log.classify, *log.regress) for task in call.requests]
    tasks += [task for multi in log.multi for request in multi.requests for task in request.tasks]
    for key in filter(before.__contains__, map(signature_key, tasks)):
        if key not in after or after[key].inputs != before[key].inputs:
            return None
    is_changed = False
    for request in (r for call in (*log.predict, *log.streamed) for r in call.requests):
        if (key := signature_key(request)) not in before:
            continue
        if key not in after:
            return None
        for entry in list(request.inputs):
            name = key_of(entry)
            if name in after[key].inputs:
                if after[key].inputs[name] != before[key].inputs[name]:
                    given = TensorProto.FromString(b"".join(entry.tensors)).tensor_shape
                    wanted = after[key].inputs[name].tensor_shape
                    if not tf.TensorShape(wanted).is_compatible_with(tf.TensorShape(given)):
                        return None
            elif name in before[key].inputs:
                request.inputs.remove(entry)
                is_changed = True
    return log.SerializeToString() if is_changed else record


def key_of(entry: Any) -> str:
    return b"".join(entry.keys).decode(errors="replace")


def signature_key(request: Any) -> str:
    names = [name for spec in request.specs for name in spec.signatures]
    return b"".join(names[-1:]).decode(errors="replace") or DEFAULT_SIGNATURE


@cache
def log_type() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="warmup.proto", syntax="proto3")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            added = message.field.add(name=field, number=number, type_name=kind)
            added.label = added.LABEL_REPEATED
            added.type = added.TYPE_MESSAGE if kind else added.TYPE_BYTES
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Log"))
