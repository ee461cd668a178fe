"""The work of the ops that turn raw features into ids, and ids into rows."""

from math import log2

from eqsat.costs.kernels import Kernel, Work


def hashing(kernel: Kernel) -> Work:
    kind = "keyed" if kernel.op == "StringToHashBucketStrong" else "plain"
    return {"hash.call": 1, f"hash.{kind}": kernel.inputs[0].size}


def as_string(kernel: Kernel) -> Work:
    return {"as_string.call": 1, "as_string.elements": kernel.outputs[0].size}


def distinct(kernel: Kernel) -> Work:
    return {"unique.call": 1, "unique.elements": kernel.inputs[0].size}


def buckets(kernel: Kernel) -> Work:
    is_listed = kernel.op == "Bucketize"
    count = len(kernel.attrs["boundaries"]) if is_listed else kernel.inputs[0].shape[-1]
    size = kernel.outputs[0].size
    return {"buckets.call": 1, "buckets.elements": size, "buckets.steps": size * log2(count + 1)}


def indicator(kernel: Kernel) -> Work:
    """The result is cleared, and then each id is written."""
    ids, out = kernel.inputs[0], kernel.outputs[0]
    return {"indicator.call": 1, "indicator.ids": ids.size, "indicator.bytes": out.bytes}
