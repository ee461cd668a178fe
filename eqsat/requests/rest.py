"""The JSON of TensorFlow Serving's REST API: predict by rows or columns, classify and regress."""

import base64
import json
import re
import reprlib
from collections.abc import Container, Iterator, Mapping
from typing import IO, Any

import numpy as np

from eqsat.errors import InputError
from eqsat.given import MOST_BYTES
from eqsat.requests.sent import UNNAMED, Sent, serialized
from eqsat.requests.values import AS_JSON, Misfit
from eqsat.tfapi import tf

SIGNATURE, ROWS, COLUMNS = "signature_name", "instances", "inputs"
EXAMPLES, CONTEXT = "examples", "context"
FORMS = (ROWS, COLUMNS, EXAMPLES)

_CHUNK = 2**20
_SPACE = re.compile(r"[\s\ufeff]*")
"""Files that were joined keep their byte-order marks."""


def documents(stream: IO[str]) -> Iterator[tuple[int, Any]]:
    """Each value and the line on which it starts, read no further than they are wanted."""
    decoder, text, line = json.JSONDecoder(object_hook=_decoded), "", 1
    while True:
        more = stream.read(max(_CHUNK, 3 * len(text))) + stream.readline(MOST_BYTES)
        text, at = text + more, 0
        while (start := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            line, at = line + text.count("\n", at, start), start
            try:
                document, at = decoder.raw_decode(text, start)
            except json.JSONDecodeError as error:
                if len(text) - start > MOST_BYTES:
                    size = f"{MOST_BYTES // 10**6} MB"
                    raise InputError(
                        f"line {line}: over {size}; put one request on a line"
                    ) from None
                if more and not text[error.pos :].strip():  # No token goes on past a line's end.
                    break
                place = f"line {line + text.count(chr(10), start, error.pos)}, column {error.colno}"
                raise InputError(f"{place}: not JSON: {error.msg.removesuffix(' at')}") from None
            except (InputError, ValueError, RecursionError) as error:
                raise InputError(f"line {line}: {error}") from None
            yield line, document
            line += text.count("\n", start, at)
        if not more:
            return
        text = text[at:]


def signature_in(body: Mapping[str, Any]) -> str | None:
    name = body.get(SIGNATURE)
    return name if name and isinstance(name, str) else None


def sent_in(body: Mapping[str, Any], keys: Container[str]) -> Sent:
    """A body in one of Serving's forms, or else the inputs by name, as `keys` lets tell apart."""
    signature, rest = signature_in(body), dict(body)
    if isinstance(rest.get(SIGNATURE), str | None):
        rest.pop(SIGNATURE, None)
    is_plain = any(key in keys for key in rest)
    forms = [
        form
        for form in FORMS
        if form in rest and (_has_names(rest[form]) or not (is_plain or form == EXAMPLES))
    ]
    if not forms:
        return Sent(rest, signature)
    if len(forms) > 1:
        raise InputError(f"it has both {forms[0]!r} and {forms[1]!r}; keep one")
    held = rest.pop(form := forms[0])
    if form == EXAMPLES:
        context = _example(rest.pop(CONTEXT, {}))
        values: Mapping[str, Any] = serialized([*map(_example, held)], context)
    elif not _has_names(held):
        values = {UNNAMED: held}
    elif form == ROWS:
        values = _columns(held)
    elif isinstance(held, Mapping):
        values = held
    else:
        raise InputError(f"{COLUMNS!r} holds rows, which belong under {ROWS!r}")
    return Sent(values, signature, tuple(rest))


def body_of(inputs: Mapping[str, np.ndarray], signature: str | None) -> str:
    """One line, which Serving takes as it is."""
    if odd := [key for key, value in inputs.items() if value.dtype.kind == "c"]:
        raise InputError(f"JSON has no complex numbers, as {odd[0]!r} needs; use an .npz file")
    columns = {key: value.tolist() for key, value in inputs.items()}
    body = {SIGNATURE: signature} if signature else {}
    return json.dumps(body | {COLUMNS: columns}, default=_encoded) + "\n"


def _encoded(data: bytes) -> dict[str, str]:
    return {"b64": base64.b64encode(data).decode()}


def _decoded(item: Mapping[str, Any]) -> Any:
    if len(item) != 1 or not isinstance(text := item.get("b64"), str):
        return item
    digits = "".join(text.split()).rstrip("=")
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), b"-_", validate=True)
    except ValueError:
        raise InputError(f"{reprlib.repr(text)} is not base64; {AS_JSON}") from None


def with_bytes(value: Any) -> Any:
    """A body that was not read from a file still has its base64."""
    if isinstance(value, Mapping):
        return _decoded({key: with_bytes(item) for key, item in value.items()})
    is_nested = isinstance(value, list) and not {*map(type, value)}.isdisjoint((list, dict))
    return [*map(with_bytes, value)] if is_nested else value


def _has_names(held: Any) -> bool:
    first = held[0] if isinstance(held, list) and held else held
    return isinstance(first, Mapping)


def _columns(rows: Any) -> dict[str, Any]:
    if not isinstance(rows, list) or not all(isinstance(row, Mapping) for row in rows):
        raise InputError(f"{ROWS!r} must be a list with an object for each row")
    columns: dict[str, Any] = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        lacking = next((number for number, row in enumerate(rows, 1) if key not in row), None)
        misfit = lacking and Misfit(f"is missing from instance {lacking}")
        columns[key] = misfit or [row[key] for row in rows]
    return columns


def _example(features: Any) -> bytes:
    """As in Serving, a number is a float if it is written with a point."""
    if not isinstance(features, Mapping):
        raise InputError(f"{EXAMPLES!r} must be a list with an object for each example")
    example = tf.train.Example()
    for key, given in features.items():
        values, feature = (
            given if isinstance(given, list) else [given],
            example.features.feature[key],
        )
        try:
            if any(isinstance(value, str | bytes) for value in values):
                feature.bytes_list.value.extend(map(tf.compat.as_bytes, values))
            elif any(isinstance(value, float) for value in values):
                feature.float_list.value.extend(values)
            elif values:
                feature.int64_list.value.extend(map(int, values))
        except (TypeError, ValueError):
            kinds = "strings, floats or int64s"
            raise InputError(
                f"the feature {key!r} must be {kinds}, not {reprlib.repr(given)}"
            ) from None
    return example.SerializeToString(deterministic=True)
