"""What the files of requests hold. Their content tells the format, since shards have no suffix."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import IO, Any

from eqsat.errors import InputError
from eqsat.requests import npz, rest
from eqsat.tfapi import tf

FORMATS = (
    "Serving's REST JSON, a TFRecord file of tf.Examples or of Serving's logs, or an .npz file"
)

Items = Iterator[tuple[str, Any]]
"""The body of a request or a record, each with words for its place."""

_TELLING = re.compile(
    r"\.(npz|(nd)?jsonl?|tfrecords?(-\d+-of-\d+)?)(\.gz)?$|-\d+-of-\d+(\.gz)?$", re.I
)
_GZIP = b"\x1f\x8b"


class Foreign(InputError):
    """The file is in no format of requests."""


def is_named_as_requests(file: Path) -> bool:
    return bool(_TELLING.search(file.name))


def items_in(file: Path) -> Items:
    try:
        if not file.is_file():
            raise Foreign("this is not a regular file")
        with file.open("rb") as raw:
            # A checksum makes this the only format that cannot be mistaken.
            if (compression := _compression_of_records(file)) is not None:
                yield from _records(file, compression)
            else:
                is_packed = raw.peek().startswith(_GZIP)
                yield from _bodies(file, gzip.GzipFile(fileobj=raw) if is_packed else raw)
    except UnicodeDecodeError as error:
        raise InputError(f"{file}: is not {error.encoding} text; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{file}: cannot be read: {cause}") from None
    except InputError as error:
        raise type(error)(
            f"{file}{', ' if str(error).startswith(('line ', 'record ')) else ': '}{error}"
        ) from None


def _compression_of_records(file: Path) -> str | None:
    for compression in ("", "GZIP", "ZLIB"):
        try:
            next(_records(file, compression))
        except (InputError, StopIteration):
            continue
        return compression
    return None


def _records(file: Path, compression: str) -> Items:
    for number in count(1):
        try:
            if number == 1:
                records = tf.compat.v1.io.tf_record_iterator(bytes(file.absolute()), compression)
            record = next(records, None)
        except tf.errors.OpError:
            raise InputError(
                f"record {number}: it is damaged or cut off; copy the file again"
            ) from None
        if record is None:
            return
        yield f"{file}, record {number}", record


def _bodies(file: Path, stream: IO[bytes] | gzip.GzipFile) -> Items:
    head = stream.read(4096)
    stream.seek(0)
    if head.startswith(npz.MAGIC) and is_named_as_requests(file) | (b".npy" in head):
        yield str(file), npz.read_npz(stream)
        return
    encoding = json.detect_encoding(head)
    if head.decode(encoding, "ignore").lstrip()[:1] not in "{[":
        raise Foreign(f"this is not {FORMATS}, or it is damaged")
    for line, document in rest.documents(io.TextIOWrapper(stream, encoding)):
        is_list = isinstance(document, list)
        for number, body in enumerate(document if is_list else [document], 1):
            place = f"line {line}" + f", request {number}" * is_list
            if not isinstance(body, dict):
                raise Foreign(f'{place}: a request is an object, such as {{"instances": [...]}}')
            yield f"{file}, {place}", body
