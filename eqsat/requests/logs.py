"""The requests in a record of Serving's warm-up file, or of its request log."""

import math
from typing import Any

from google.protobuf.message import DecodeError

from eqsat.files.warmup import key_of, log_type, signature_key
from eqsat.given import MOST_BYTES
from eqsat.requests.sent import Sent, serialized
from eqsat.requests.values import Misfit
from eqsat.tfapi import TensorProto, tf


def logged(record: bytes) -> list[Sent]:
    """Empty if the record is something else, such as a tf.Example."""
    try:
        log = log_type().FromString(record)
    except DecodeError:
        return []
    tasks = [task for call in (*log.classify, *log.regress) for task in call.requests]
    # A SequenceExample parses as a log of classify, with the name of a feature for the ModelSpec.
    if any(spec.SerializeToString()[:1] >= b" " for task in tasks for spec in task.specs):
        return []
    several = [request for multi in log.multi for request in multi.requests]
    calls = [(task, task) for task in tasks] + [(t, r) for r in several for t in r.tasks]
    found = [
        Sent(serialized([*given.examples], b"".join(given.contexts)), signature_key(task))
        for task, request in calls
        for held in request.inputs
        for given in (*held.alone, *held.with_context)
    ]
    for request in (r for call in (*log.predict, *log.streamed, *log.run) for r in call.requests):
        values = {key_of(entry): _array(b"".join(entry.tensors)) for entry in request.inputs}
        found.append(Sent(values, None if log.run else signature_key(request)))
    return found


def _array(data: bytes) -> Any:
    try:
        tensor = TensorProto.FromString(data)
        # One value may stand for any number of them.
        if math.prod(dim.size for dim in tensor.tensor_shape.dim) > MOST_BYTES:
            return Misfit(f"has more than {MOST_BYTES:,} values")
        return tf.make_ndarray(tensor)
    except (DecodeError, TypeError, ValueError) as error:
        return Misfit(f"is no valid tensor: {error}")
