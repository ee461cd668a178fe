"""Strings that a model decodes: Examples, sounds and images."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Literal

import numpy as np

from eqsat.ops.definitions import attr_of, output_dtypes
from eqsat.running.flow import Flow, Value
from eqsat.tfapi import tf
from rewrites.ops import PARSERS, names

Encoding = Literal["wav", "jpeg"]

ENCODINGS: Mapping[str, Encoding] = {
    "DecodeWav": "wav",
    "DecodeJpeg": "jpeg",  # Each of the three reads any format.
    "DecodePng": "jpeg",
    "DecodeImage": "jpeg",
}
_PARSERS = PARSERS | names(
    "ParseSingleExample ParseSequenceExample ParseSequenceExampleV2 ParseSingleSequenceExample"
)
_MAY_LACK = "feature_list_dense_missing_assumed_empty"


@dataclass(frozen=True)
class Feature:
    """One of a tf.train.Example or SequenceExample, as a parser asks for it."""

    key: bytes
    dtype: tf.DType
    values: Value
    partition: Value | None
    """The indices or the row splits that come with the values."""
    count: int
    """How many values make one entry."""
    is_fixed: bool
    """It has one entry, or in a list one for each step."""
    is_required: bool
    is_list: bool


def features_read(flow: Flow) -> Iterator[tuple[Value, list[Feature]]]:
    """What each parser is given, and what it looks for there."""
    for site, node in flow.nodes.items():
        if node.op in _PARSERS:
            groups = ("context_", "feature_list_") if "Sequence" in node.op else ("",)
            kinds = [(group, kind) for group in groups for kind in ("sparse", "dense", "ragged")]
            features = [feature for kind in kinds for feature in _features(flow, site, *kind)]
            yield flow.operands(site)[0], features


def encoded(encoding: Encoding, rng: np.random.Generator) -> bytes:
    """A random file in this encoding."""
    with tf.init_scope():
        if encoding == "wav":
            return tf.audio.encode_wav(rng.uniform(-0.5, 0.5, (16000, 1)), 16000).numpy()
        return tf.io.encode_jpeg(rng.integers(256, size=(64, 64, 3), dtype=np.uint8)).numpy()


def list_of(feature: Any, dtype: tf.DType) -> Any:
    """The list in which a tf.train.Feature holds values of this type."""
    if dtype is tf.string:
        return feature.bytes_list
    return feature.int64_list if dtype is tf.int64 else feature.float_list


def _features(flow: Flow, site: Value, group: str, kind: str) -> Iterator[Feature]:
    """The six parsers agree on the names, but have some things as attrs and some as inputs."""
    node, arguments, results = flow.nodes[site], flow.arguments(site), flow.results(site)
    dtypes, is_list, prefix = output_dtypes(node) or (), group == "feature_list_", group + kind

    def listed(name: str) -> list[Any]:
        sources = (flow.origin(operand) for operand in arguments.get(name, ()))
        tensors = (n.attr["value"].tensor for n in sources if n and n.op == "Const")
        return [*attr_of(node, name).list.s, *(x for t in tensors for x in tf.make_ndarray(t).flat)]

    keys, may_lack = listed(f"{prefix}_keys"), listed(_MAY_LACK)
    partitions = results.get(f"{prefix}_indices") or results.get(f"{prefix}_row_splits")
    parts = zip(keys, results.get(f"{prefix}_values", ()), partitions or repeat(None), strict=False)
    for at, (key, values, partition) in enumerate(parts):
        count, is_fixed, is_required = 1, False, False
        if kind == "dense":
            sizes = [dim.size for dim in attr_of(node, f"{prefix}_shapes").list.shape[at].dim]
            count, is_fixed = abs(math.prod(sizes)), -1 not in sizes
            if not is_list:
                default = flow.declared_shape(arguments[f"{prefix}_defaults"][at])
                is_required = is_fixed and 0 in (default or ())
            elif node.op.endswith("V2"):
                is_required = not any(may_lack[at : at + 1])
            else:
                is_required = key not in may_lack
        dtype = tf.as_dtype(dtypes[values.port])
        yield Feature(key, dtype, values, partition, count, is_fixed, is_required, is_list)
