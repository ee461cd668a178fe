"""An entry of the catalogue: one rewrite that the runtime makes by itself."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from rewrites.language import Expr
from rewrites.language.rules import stated_by
from rewrites.language.search import Opening, opening
from rewrites.language.wellformed import heads, needed_ops

ONEDNN, BOTH = frozenset({"onednn"}), frozenset({"onednn", "eigen"})

AVOID = "extraction takes another form wherever a rule has made the outermost op"


class Outcome(StrEnum):
    FUSED = "runs as one kernel"
    WRONG = "gives wrong results"
    FAILS = "fails or aborts"
    UNFUSES = "keeps the whole graph from being fused"


FUSED, WRONG, FAILS, UNFUSES = Outcome


class Mark(NamedTuple):
    """The runtime must keep the node that this part of the pattern has matched."""

    part: str

    def __str__(self) -> str:
        return f"mark the {self.part}"


class Barrier(NamedTuple):
    """The pattern's nodes read this part through a marked Identity. Some rewrites ignore marks."""

    part: str
    op: str = "Identity"
    """A Snapshot also hides a constant's content from the runtime's shape inference."""

    def __str__(self) -> str:
        return f"a barrier on the {self.part}"


@dataclass(frozen=True, eq=False)
class RuntimeRewrite:
    name: str
    pattern: Any
    outcome: Outcome
    runtimes: frozenset[str]
    """Those under which it happens."""
    example: Expr
    """A test runs it, so that a TensorFlow which behaves otherwise shows."""
    way_round: str = ""
    """What extraction and emission do about it, if anything."""
    cause: str = ""
    dtypes: frozenset[str] | None = None
    """Those for which it happens, if not for all."""
    shield: Mark | Barrier | None = None
    """What is done to each occurrence in a finished graph."""
    is_inherited: bool = False
    """Whether levels 0 and 1 leave an occurrence that the original had too."""
    at: Callable[[Any], object] = bool
    """A test of the outermost tensor that comes first, where the pattern alone is common."""
    under_load: bool = False
    """Whether it does harm only among concurrent requests."""
    fetched: str = ""
    """An op of the example whose result is fetched as well, perhaps with a port."""

    @cached_property
    def ops(self) -> frozenset[str]:
        """Those that may be outermost."""
        return heads(self.pattern)

    @cached_property
    def needs(self) -> list[frozenset[str]]:
        """A graph in which it occurs has an op of each of these sets."""
        return needed_ops(self.pattern)

    @cached_property
    def ways(self) -> Opening:
        return opening(self.pattern)


def hazard(
    outcome: Outcome, runtimes: frozenset[str], shield: Mark | Barrier | None = None, **fields: Any
) -> Callable[[Callable[..., Expr]], RuntimeRewrite]:
    """Make an entry of a function that is written like a rule, but returns only the pattern."""

    def entry(f: Callable[..., Expr]) -> RuntimeRewrite:
        stated = f.__name__, stated_by(f), outcome, runtimes
        cause = " ".join((inspect.getdoc(f) or "").split())
        return RuntimeRewrite(*stated, cause=cause, shield=shield, **fields)

    return entry
