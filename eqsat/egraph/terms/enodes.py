"""What Python remembers about the e-graph. Which terms are equal is for egglog to say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from eqsat.ops.facts import Facts
from eqsat.ops.operations import Operation
from eqsat.tfapi import NodeDef
from rewrites.language import Rule
from rewrites.language.expressions import AFTER as AFTER
from rewrites.language.scans import STEP


@dataclass(eq=False, slots=True)
class Call:
    """An operation on inputs: a node of the graph, or one that a rule offers."""

    id: int
    operation: Operation
    op: str
    inputs: tuple[Term, ...]
    controls: tuple[Term, ...] = ()
    """Only a unique call has its own. Any other waits through an AFTER on one of its inputs."""
    is_unique: bool = False
    """It never merges with its like."""
    is_pinned: bool = False
    """No rule may replace it or look through it."""
    is_loaded: bool = False
    fold_bytes: int | None = None
    """How large a constant it may be folded into; None if its content is not followed."""
    outputs: Sequence[Facts] = ()
    needs: int = 0
    terms: dict[int, Term] = field(default_factory=dict)
    source: NodeDef | None = None
    """The node of the original graph that it is."""
    firing: Firing | None = None
    name: str | None = None
    """What the rule that made it would like to call it."""

    @property
    def loop(self) -> Call | None:
        """The step of the scan in each round of which it would run."""
        if self.op == STEP:
            return self
        for x in self.inputs + self.controls:
            if x.eclass.loop:
                return x.eclass.loop
        return None

    @property
    def key(self) -> tuple[Any, ...]:
        return (self.operation, *[term.eclass for term in self.inputs])


@dataclass(eq=False, slots=True)
class Term:
    """One output of a call, an e-node; or, with the port CONTROL, the fact that it has run."""

    id: int
    call: Call
    port: int
    eclass: EClass = field(init=False)
    is_loaded: bool = False
    is_duplicate: bool = False
    """An older term has the same operation and equal inputs."""
    retired_by: tuple[Rule, ...] = ()
    """They know a simpler form, so they and the built-in rules need not match it any more."""
    informs: bool = True
    """Its facts count as its class's."""
    wins: bool = False
    loses: bool = False

    def is_spent(self, rule: Rule) -> bool:
        """Whether the rule's pattern must pass it over, now and from now on."""
        if self.is_duplicate or not self.retired_by:
            return self.is_duplicate
        return self.loses if rule.literal else rule.is_built_in or rule in self.retired_by


Branch = frozenset[tuple[Term, int]]
"""For each Switch that a value lies behind, its predicate and the side."""


@dataclass(eq=False, slots=True)
class EClass:
    """Terms that are equal, with all that is known of their value."""

    id: int
    """That of its oldest term."""
    terms: list[Term]
    """The oldest comes first."""
    distinct: list[Term]
    """Those that were no duplicates when it last merged. Copies of a layer leave thousands."""
    facts: Facts
    needs: int
    """The anchors that have run whenever this value exists, as a bit set."""
    depth: int
    is_literal: bool
    """One of its terms is a Const."""
    frame: tuple[str, ...] = ()
    """The v1 loops that it lies in."""
    loop: Call | None = None
    """The step of the scan in which it is computed anew each round."""
    branch: Branch = frozenset()
    name: str = ""
    """That of the original node which computes it, or for whose sake it was made."""
    reach: int = 0
    """The fetches that need it, as a bit set. Those that need the same feeds share a bit."""
    is_output: bool = False
    must_be_exact: bool = False
    """Something downstream, such as a Floor, would amplify a change of rounding."""
    is_outranked: bool = False
    """It is about to merge with an older class, whose facts hold on more runs."""
    outranks: bool = False
    """It is that class, though it may be only a firing older."""
    readers: list[Call] = field(default_factory=list)
    node_watchers: list[Any] = field(default_factory=list)
    """Matches to try again when the class gains a term."""
    fact_watchers: list[Any] = field(default_factory=list)
    """Matches to try again when more is known of it."""


@dataclass(eq=False, slots=True)
class Firing:
    """One application of a rule."""

    rule: Rule
    matched: list[Term]
    equalities: list[tuple[Term, Term]] = field(default_factory=list)
    """Each root, and what it was found to equal."""
