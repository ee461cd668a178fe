"""The record of what the rules have done to one flat graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eqsat.graphs.interface import Origin
from rewrites.language.dims import Shape


class Node(NamedTuple):
    name: str
    op: str
    inputs: Sequence[str]
    """As a NodeDef spells them."""
    values: Sequence[int]
    """The e-class of each output that is read. Equal numbers are equal tensors, on either side."""
    shape: Shape | None
    """Of the output, if just one is read."""
    is_kept: bool
    """The other side has this node too."""
    rule: str | None = None
    """The one that made it."""


@dataclass(frozen=True)
class Outline:
    before: Sequence[Node]
    after: Sequence[Node]
    credits: Mapping[str, Sequence[str]]
    """For an original node, the rules that were applied for its sake and shaped the result."""


@dataclass(frozen=True)
class Run:
    """One pass of the engine, over a model's graph or over the body of one of its functions."""

    origin: Origin
    cost_before: float
    cost_after: float
    rules: dict[str, int]
    """How often each rule shaped the result."""
    fired: dict[str, int]
    """How often each rule found an equality, be it used or not."""
    outline: Outline = field(repr=False, compare=False)
    stop_reason: str
    growth: list[int]
    """The number of e-nodes at the start, and after each round."""
    backed_off: list[str]
    faults: dict[str, str]
    declined: dict[str, str] = field(default_factory=dict)
    """For the rules that the engine watches, where and why each first declined."""

    @property
    def made_by(self) -> dict[str, str]:
        """The rule behind each new node."""
        return {node.name: node.rule for node in self.outline.after if node.rule}
