"""Many columns are hashed by one kernel, whatever their numbers of buckets."""

from collections.abc import Callable
from math import lcm

import numpy as np

from rewrites.batching.hoisting import several
from rewrites.batching.stacking import stacked
from rewrites.columns.layout import Each, along
from rewrites.columns.packs import columns_of, dense_columns, makers
from rewrites.language import *
from rewrites.ops import HASHES

MAX_BUCKETS = 2**63 - 1


def fingerprints(words: Expr) -> Op:
    """The 64 bits of each string in a vector."""
    return op.Bitcast(op.Fingerprint(words, np.array(b"farmhash64", object)), type="uint64")


def hashed(nodes: list[Node], x: Expr, each: Each) -> Expr:
    """A hash is a remainder of 64 bits, so it can be taken of a remainder by a multiple."""
    first, sizes = nodes[0], [node["num_buckets"] for node in nodes]
    common = lcm(*sizes)
    if len(set(sizes)) == 1:
        return first(x)
    if common <= MAX_BUCKETS:
        return op.FloorMod(first(x, num_buckets=common), each(np.array(sizes, np.int64)))
    require(first.op == "StringToHashBucketFast", "no op gives all the bits of this hash")
    require(first.output.may_use("Fingerprint"), "the target has no Fingerprint")
    bits = op.Reshape(fingerprints(op.Reshape(x, [-1])), op.Shape(x))
    return op.Cast(op.FloorMod(bits, each(np.array(sizes, np.uint64))), DstT="int64")


@computed
def packed_hashes(xs: list[Value], axis: int) -> Expr:
    nodes = makers(xs, HASHES)
    return hashed(nodes, stacked(columns_of(nodes), axis), along(axis, xs[0].rank + 1))


def _hashes(f: Callable[..., Op], spec: Expr, *sizes: int) -> list[Op]:
    return [f(x, num_buckets=n) for x, n in zip(several(spec, len(sizes)), sizes, strict=True)]


def _strong(x: Expr, num_buckets: int) -> Op:
    return op.StringToHashBucketStrong(x, num_buckets=num_buckets, key=[1, 2])


_PRIMES = 2**31 - 1, 2**61 - 1, 7


@dense_columns(
    EXACT,
    example=[
        case(xs=_hashes(op.StringToHashBucketFast, string[None], 5, 5, 5), axis=1),
        case(xs=_hashes(op.StringToHashBucketFast, string[2, 1], 4, 6, 7), axis=0),
        case(xs=_hashes(op.StringToHashBucketFast, string[None, 2], *_PRIMES), axis=1),
        case(xs=_hashes(_strong, string[2], 10, 4), axis=-1),
    ],
    declines=case(xs=_hashes(_strong, string[2], *_PRIMES), axis=0),
)
def pack_hashes(xs: Many, axis: Axis) -> Rewrite:
    return op.Pack(*xs, axis=axis).to(packed_hashes(xs, axis))


@dense_columns(EXACT, example=case(xs=several(i64[None]), axis=1))
def pack_as_string(xs: Many, axis: Axis, f: Like = like("AsString")) -> Rewrite:
    """Integers are written out before they are hashed."""
    return op.Pack(*each(f(xs)), axis=axis).to(f(op.Pack(*xs, axis=axis)))
