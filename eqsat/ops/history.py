"""The oldest TensorFlow that has all that a model uses.

history.json lists what each release has brought: ops, attrs, and the values of an attr that it
allows and has a CPU kernel for. The first has all that is older. `benchmarks/history` makes it.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from eqsat.ops.definitions import defaults_of
from eqsat.tfapi import GraphDef, NodeDef, all_nodes, tf

HISTORY_FILE = Path(__file__).with_name("history.json")

Release = tuple[int, ...]

LENIENT: Release = (2, 5)
"""From this one on, an unknown attr is ignored. That is right if the attr has its default."""

TRIED: dict[str, Release] = {"_FusedQuantizedConv2D": (2, 13)}
"""The registry does not tell which fusions a private op's kernel takes, so a trial has to."""


class Least(NamedTuple):
    release: Release
    causes: list[str]
    """What sets it. Nothing if it is the oldest of which there is a record."""
    foreign: list[str]
    """The ops that the latest release lacks."""


def numbered(release: str) -> Release:
    return tuple(map(int, release.split(".")))


def form_of(op: str, attr: str, value: int | bytes | None = None) -> str:
    """A value is a dtype's enum, or a string."""
    if value is None:
        return f"{op}.{attr}"
    text = value.decode(errors="replace") if isinstance(value, bytes) else tf.as_dtype(value).name
    return f"{op}.{attr}={text}"


def least_release(graphs: Sequence[GraphDef]) -> Least:
    functions = {f.signature.name for graph in graphs for f in graph.library.function}
    causes: dict[Release, set[str]] = defaultdict(set)
    foreign = set()
    for node in all_nodes(*graphs):
        if node.op in _forms():
            for release, form in _needs(node):
                causes[release].add(form)
        elif node.op not in functions:
            foreign.add(node.op)
    consumer = max(graph.versions.min_consumer for graph in graphs)
    releases = [r for r, entry in _history().items() if entry["graph_version"] >= consumer]
    if releases:
        causes[releases[0]].add(f"GraphDef version {consumer}")
    least = max(causes, default=max(_history()))
    return Least(least, sorted(causes[least]) * (least > min(_history())), sorted(foreign))


def _needs(node: NodeDef) -> Iterator[tuple[Release, str]]:
    since = _forms()[node.op]
    yield TRIED.get(node.op, since[node.op]), node.op
    for key, value in node.attr.items() if len(since) > 1 else ():
        if (form := form_of(node.op, key)) in since:
            is_idle = value == defaults_of(node.op).get(key)
            yield min(since[form], LENIENT) if is_idle else since[form], form
        if (form := form_of(node.op, key, value.type or value.s)) in since:
            yield since[form], form


@cache
def _history() -> dict[Release, Any]:
    return {numbered(name): entry for name, entry in json.loads(HISTORY_FILE.read_text()).items()}


@cache
def _forms() -> dict[str, dict[str, Release]]:
    """By op, the release that has brought each of its forms."""
    found: dict[str, dict[str, Release]] = {}
    for release, entry in _history().items():
        for form in " ".join(entry["forms"]).split():
            found.setdefault(form.partition(".")[0], {})[form] = release
    return found
