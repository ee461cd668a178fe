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
class Cost:
    """An estimate, in the unit of the objective."""

    before: float = 0.0
    after: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.before + other.before, self.after + other.after)

    def __mul__(self, times: float) -> "Cost":
        return Cost(self.before * times, self.after * times)

    @property
    def saving(self) -> "Cost":
        """What to add where the cost afterwards is counted already."""
        return Cost(self.before - self.after)


@dataclass(frozen=True)
class Run:
    """One pass of the engine, over a model's graph or over the body of one of its functions."""

    origin: Origin
    cost_before: float
    cost_after: float
    """Both as extraction has priced them."""
    estimate: Cost
    """With the rounds of v1 loops. In a graph's last run, also with the functions that it runs."""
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


@dataclass(frozen=True)
class GraphRuns:
    """A model's graph, a signature or a function's body, with the runs that it took."""

    runs: tuple[Run, ...]

    @property
    def origin(self) -> Origin:
        return self.runs[0].origin

    @property
    def cost(self) -> Cost:
        """Only the last run has seen all that was inlined, and each run has saved its share."""
        return sum((run.estimate.saving for run in self.runs[:-1]), self.runs[-1].estimate)
