"""Kernels by the layers and name scopes that they lie in, as a tree of the dearest."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from statistics import median
from typing import NamedTuple

from eqsat.breakdown.sites import LOWERED
from eqsat.precision.forms.view import NARROW

ALIKE = 4
"""So many siblings whose names differ only in their numbers share a row."""
STANDS_OUT, NOTABLE = 3, 0.05
"""But not one with so many times their median, and with that share of the request."""
LEAST_SHARE, MOSTLY = 0.01, 0.9

_CALLS = r"Func|(?:Stateful)?PartitionedCall(?:_\d+)*"
_OPTIMIZERS = rf"ArithmeticOptimizer|ConstantFolding\w*|LayoutOptimizer|[^/]+/{NARROW}"
_HELPED = r"[^/]+/(?=(?:ReadVariableOp)?_\d+$|ReadVariableOp$|unary_ops_composition$)"
"""These are named after the node that they serve."""
_PLUMBING = re.compile(rf"(?<![^/])(?:{LOWERED}|(?:{_CALLS}|{_OPTIMIZERS})/|{_HELPED})")
_NUMBER = re.compile(r"(?:(?<!\d)\d+)(?![dD](?![a-zA-Z]))(?!\d)")
"""But not that of `conv2d`."""

Scope = tuple[str, ...]


def scope_of(name: str) -> Scope:
    """Without the node's own name, and without what calls and optimizers have added."""
    return _once(_PLUMBING.sub("", name).rpartition("/")[0])


@lru_cache(2**14)
def _once(scope: str) -> Scope:
    """The nodes of a loop or a branch repeat the scope that it lies in."""
    kept: Scope = ()
    for segment in filter(None, scope.split("/")):
        kept += (segment,)
        repeated = (n for n in range(1, len(kept) // 2 + 1) if kept[-n:] == kept[-2 * n : -n])
        kept = kept[: len(kept) - next(repeated, 0)]
    return kept


class Item(NamedTuple):
    """A kernel of one of the models."""

    scope: Scope
    model: int
    seconds: float
    runs: int


class Row(NamedTuple):
    """A scope with all that lies in it."""

    path: Scope
    name: str
    """The end of the path, after that of the row that it lies in."""
    depth: int
    alike: int
    """For how many siblings it stands."""
    items: Sequence[Item]


def share_of(items: Sequence[Item], latencies: Sequence[float]) -> float:
    """The greatest that they have in one model."""
    shares = [0.0] * len(latencies)
    for item in items:
        shares[item.model] += item.seconds / latencies[item.model]
    return max(shares)


def scope_rows(items: Sequence[Item], latencies: Sequence[float]) -> list[Row]:
    """The dearest first, each followed by those within it."""
    return _within((), 0, items, latencies)


def _within(
    path: Scope, depth: int, items: Sequence[Item], latencies: Sequence[float]
) -> list[Row]:
    named: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        if len(item.scope) > len(path):
            named[item.scope[len(path)]].append(item)
    found = []
    for name, members in _grouped({n: share_of(named[n], latencies) for n in named}).items():
        inside = [item for member in members for item in named[member]]
        if (share := share_of(inside, latencies)) >= LEAST_SHARE:
            found.append((share, Row((*path, name), name, depth, len(members), inside)))
    rows = []
    for share, row in sorted(found, key=lambda pair: -pair[0]):
        inner = _within(row.path, depth + 1, row.items, latencies)
        if len(inner) == 1 and share_of(inner[0].items, latencies) > MOSTLY * share:
            rows.append(row)  # The other would say nothing new.
        elif inner and row.alike == 1 and len(inner[0].items) == len(row.items):
            # A scope that holds nothing but one other shares a row with it.
            inner[0] = inner[0]._replace(name=f"{row.name}/{inner[0].name}")
            rows += [each._replace(depth=each.depth - 1) for each in inner]
        else:
            rows += [row, *inner]
    return rows


def _grouped(shares: Mapping[str, float]) -> dict[str, list[str]]:
    """The siblings that each row stands for."""
    patterns = defaultdict(list)
    for name in shares:  # Keras leaves the number off the first of a kind.
        patterns[re.sub(r"(_\*)+$", "", _NUMBER.sub("*", name))].append(name)
    groups: dict[str, list[str]] = {}
    for names in patterns.values():
        limit = max(STANDS_OUT * median(shares[name] for name in names), NOTABLE)
        usual = [name for name in names if shares[name] <= limit]
        is_folded = len(usual) >= ALIKE
        groups |= {name: [name] for name in names if not is_folded or shares[name] > limit}
        if is_folded:
            groups[max((_NUMBER.sub("*", name) for name in usual), key=len)] = usual
    return groups
