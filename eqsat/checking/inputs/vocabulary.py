"""The keys and the boundaries that a model looks its inputs up in."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from eqsat.checking.inputs.bags import Role
from eqsat.checking.inputs.domains import Domain, moved_from
from eqsat.running.flow import Flow, Value
from eqsat.running.tables import FINDS, Tables, table_name
from eqsat.tfapi import tf
from rewrites.ops import COMPARISONS

MAX_THRESHOLD = 1e6
"""A comparison with more than this is a guard against overflow."""


def with_vocabularies(
    domains: Mapping[str, Domain], flow: Flow, tables: Tables, others: Tables
) -> dict[str, Domain]:
    """Give each input what it reaches. `others` are the tables of the model that it is held to."""
    refused = {name: _reserved(keys) for name, (keys, _) in tables.items()}
    by_others = {key for keys, _ in others.values() for key in _reserved(keys)}
    tables, others = ({name: _filled(*of[name]) for name in of} for of in (tables, others))
    disputed = _disputed(tables, others)
    keys = {name: _keys(content[0]) for name, content in tables.items()}
    lookups = [
        (flow.behind(operands[1:2]), flow.behind(operands[:1]))
        for operands in (flow.operands(site) for site, n in flow.nodes.items() if n.op in FINDS)
    ]
    steps = list(_boundaries(flow))
    splits = flow.behind(site for site, node in flow.nodes.items() if "Split" in node.op)

    def informed(domain: Domain) -> Domain:
        if domain.features:
            return replace(domain, features={f: informed(d) for f, d in domain.features.items()})
        if domain.encoding or domain.role is not Role.VALUES:
            return domain
        own = domain.sources
        handles = (handle for sources, table in lookups if own & sources for handle in table)
        names = sorted({table_name(handle.scope, handle.node) for handle in handles} & keys.keys())
        reserved = {key for name in names for key in refused[name]}
        reached = [keys[name] for name in names]
        usable = (_without(words, by_others - reserved) for words in [*disputed, *reached] if names)
        fitting = [_fitted(words, domain) for words in usable]
        fitting = [words for words in fitting if words.size]
        edges = {edge for sources, edges in steps if own & sources for edge in edges.tolist()}
        is_number = (domain.dtype.is_integer or domain.dtype.is_floating) and not domain.sizing
        return replace(
            domain,
            tables=tuple(fitting),
            boundaries=tuple(sorted(edges)) if is_number else (),
            is_text=bool(own & splits),
            reserved=(*reserved, *by_others) if fitting else (),
        )

    return {key: informed(domain) for key, domain in domains.items()}


def _rows(keys: np.ndarray) -> Counter[tuple]:
    """Those of a dense table, which alone lists its keys as a matrix."""
    return Counter(map(tuple, keys.tolist()) if keys.ndim == 2 else ())


def _reserved(keys: np.ndarray) -> list:
    return [part for row, count in _rows(keys).items() if count > 1 for part in row]


def _without(keys: np.ndarray, unwanted: set) -> np.ndarray:
    return keys[[key not in unwanted for key in keys.tolist()]] if unwanted and keys.size else keys


def _filled(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without the empty and the deleted buckets of a dense table."""
    if not (counts := _rows(keys)):
        return keys, values
    used = [at for at, row in enumerate(keys.tolist()) if counts[tuple(row)] == 1]
    return keys[used], values[used]


def _keys(keys: np.ndarray) -> np.ndarray:
    """In an order that repeats. The parts of one key stay together."""
    ordered = np.sort(keys) if keys.ndim == 1 else np.array(sorted(keys.tolist()), keys.dtype)
    return np.random.default_rng(0).permutation(ordered).ravel()


def _disputed(tables: Tables, others: Tables) -> list[np.ndarray]:
    """The keys that two models map otherwise: among thousands, a draw would miss them."""
    if not others:
        return []
    ours, theirs = (
        {
            (key, value.tobytes() if isinstance(value, np.ndarray) else repr(value))
            for keys, values in side.values()
            if keys.size == len(keys)
            for key, value in zip(keys.ravel().tolist(), values, strict=False)
        }
        for side in (tables, others)
    )
    keys = {key for key, _ in ours ^ theirs}
    words, numbers = ([k for k in keys if isinstance(k, kind)] for kind in (bytes, int))
    return [_keys(np.array(words, object)), _keys(np.array(numbers, np.int64))]


def _fitted(keys: np.ndarray, domain: Domain) -> np.ndarray:
    """The keys that this input can hold, if need be as the digits of a number."""
    if domain.dtype == tf.string:
        return keys if keys.dtype == object else np.array([b"%d" % key for key in keys], object)
    if not (domain.dtype.is_integer or domain.dtype.is_floating):
        return keys[:0]
    if keys.dtype == object:
        digits = [key for key in keys if key.removeprefix(b"-").isdigit() and len(key) < 19]
        keys = np.array([int(key) for key in digits], np.int64)
    low, high = domain.bounds
    return keys[(max(low, float(domain.dtype.min)) <= keys) & (keys <= min(high, domain.dtype.max))]


def _boundaries(flow: Flow) -> Iterator[tuple[set[Value], np.ndarray]]:
    """The values that are sorted into buckets or compared with a constant, and the limits."""
    for site, node in flow.nodes.items():
        operands = flow.operands(site)
        if node.op == "Bucketize":
            yield flow.behind(operands), np.array(node.attr["boundaries"].list.f)
        elif node.op in ("LowerBound", "UpperBound"):
            for source in moved_from(flow, operands[:1]):
                if (limits := flow.constant(source)) is not None:
                    yield flow.behind(operands[1:]), limits[np.isfinite(limits)]
        elif node.op in COMPARISONS:
            for source, other in (operands, operands[::-1]):
                if (limits := flow.constant(other)) is not None:
                    yield moved_from(flow, [source]), limits[np.abs(limits) <= MAX_THRESHOLD]
