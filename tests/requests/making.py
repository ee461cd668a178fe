"""Requests in the forms that teams keep."""

import base64
import json
from pathlib import Path

import numpy as np
import tensorflow as tf

from eqsat.files import read_model
from eqsat.graphs.encoding import header
from eqsat.options import Options
from eqsat.running.requests import with_requests

BINARY = b"\xff\x01\0\0"
INPUTS = {"age": [1.5, 2.0], "ids": [[1, 2], [3, 4]], "word": ["café".encode(), BINARY]}
COLUMNS = INPUTS | {"word": ["café", {"b64": base64.b64encode(BINARY).decode()}]}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]


def read(model, given, **settings):
    """The requests, and the remarks on them."""
    options = Options.of(example_inputs=given, **settings)
    options, remarks = with_requests(read_model(model, options), options)
    return options.example_inputs, remarks


def plain(request):
    return {key: value.tolist() for key, value in request.inputs.items()}


def of_rows(count, **changed):
    return {"inputs": {key: value[:1] * count for key, value in COLUMNS.items()} | changed}


def lines(name, *bodies):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(json.dumps(body) + "\n" for body in bodies))
    return name


def records(name, items, compression=None):
    Path(name).parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(name), compression) as writer:
        for item in items:
            writer.write(item)
    return name


def example(age, n=0):
    """With the default `n`, its last byte is a zero."""
    message = tf.train.Example()
    message.features.feature["age"].float_list.value.append(age)
    message.features.feature["n"].int64_list.value.append(n)
    return message.SerializeToString(deterministic=True)


def field(number, *parts):
    return header(number, sum(map(len, parts))) + b"".join(parts)


def spec(key):
    return field(1, *[field(3, key.encode())] * bool(key), field(1, b"model"))


def predict(key, **inputs):
    """A PredictionLog, by the numbers of Serving's messages, with an output filter."""
    tensors = {k: tf.make_tensor_proto(v).SerializeToString() for k, v in inputs.items()}
    entries = (field(2, field(1, k.encode()), field(2, v)) for k, v in tensors.items())
    return field(6, field(1, spec(key), *entries, field(3, b"y")))


def classify(key, *examples):
    listed = field(1, *(field(1, each) for each in examples))
    return field(2, field(1, spec(key), field(2, listed)))


def arrays(**changed):
    return {
        key: np.array(value) for key, value in (INPUTS | {"word": ["a", "b"]} | changed).items()
    }
