"""Applying one rule to one match, with the safeguards that every rule gets."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from eqsat.egraph.apply.build import Builder
from eqsat.egraph.match.binding import Binding
from eqsat.egraph.terms.enodes import Firing, Term
from eqsat.egraph.terms.exactness import mark_amplified
from eqsat.egraph.terms.table import DOORS, TermTable
from eqsat.egraph.terms.views import Trail, View
from eqsat.graphs.names import CONTROL
from eqsat.ops.targets import TOOLS
from eqsat.options import Options
from rewrites.language import EXACT, Declined, Rule, require
from rewrites.language.evaluation import Evaluator
from rewrites.language.expressions import Either
from rewrites.ops import INDEX_CHECKS, MERGES


class Rejected(Declined):
    """The rule's result cannot be what the rule says it is: a fault of the rule."""


def fire(answer: Evaluator, binding: Binding, trail: Trail) -> tuple[Firing, list[Term]] | None:
    """Load the rule's results. Returns what it found equal and the new terms, or None for no news.

    Raises `Declined`, or whatever the rule raises, and then leaves the e-graph as it was.
    """
    table, rule = trail.table, trail.rule
    for root in binding.roots:
        _check_place(rule, root, trail.options)
    since, walked = len(table.terms), len(trail.walked)
    results = answer(binding.match)
    if results is binding.match.result:
        return None
    firing = Firing(rule, binding.terms + trail.walked[walked:])
    try:
        for root, result, is_bare in list(_results(trail, firing, binding, results)):
            _equate(table, firing, root, result, is_bare)
        loaded = table.load([result for _, result in firing.equalities])
    finally:
        table.forget_unloaded(since)
    origin = binding.roots[0].eclass
    for term in loaded:
        if term.call.source is None:
            term.call.firing = term.call.firing or firing
        eclass = term.eclass
        eclass.name, eclass.reach = eclass.name or origin.name, origin.reach
        is_inner = rule.same_terms and all(term is not result for _, result in firing.equalities)
        eclass.must_be_exact = origin.must_be_exact and not is_inner
    for call in sorted({term.call for term in loaded}, key=attrgetter("id"), reverse=True):
        mark_amplified(call)
    return (firing, loaded) if firing.equalities else None


def _check_place(rule: Rule, root: Term, options: Options) -> None:
    if rule.cpu_only:
        require("GPU" not in root.call.operation.device.upper(), "the node is placed on a GPU")
        require(options.target not in TOOLS, "the target does not run TensorFlow's CPU kernels")
    rounds_anew = rule.numerics is not EXACT and not (rule.literal or rule.same_terms)
    if root.eclass.must_be_exact and rounds_anew:
        require(options.level > 2, "a later op would amplify a change of rounding")


def _results(
    trail: Trail, firing: Firing, binding: Binding, results: Any
) -> Iterator[tuple[Term, Term, bool]]:
    """Each root with a term that equals it, and whether that term was simply part of the match."""
    rule, roots, table = firing.rule, binding.roots, trail.table
    anchors, is_single = table.anchors, len(roots) == 1
    # A rule answers for the ops that its pattern names. Whatever else it drops is handed on.
    named, checks, needs = 0, 0, table.needs_of(roots)
    for term in binding.terms if needs else ():
        named |= anchors.own(term)
    for term in firing.matched if needs & anchors.index_checks else ():
        if term.call.op in INDEX_CHECKS:
            checks |= term.call.needs & ~table.needs_of(term.call.inputs)
    builder = Builder(trail, roots[0], checks & needs & anchors.index_checks)
    for alternative in results if isinstance(results, Either) else [results]:
        if alternative is None:
            continue
        for root, result in zip(roots, [alternative] if is_single else alternative, strict=True):
            if result is None:
                continue
            try:
                term = builder.build(result)
            except Declined as declined:
                # A pass has spelled its nodes out, so it must hear if they are no graph.
                raise Rejected(str(declined)) if rule.literal else declined from None
            if term.eclass is (old := root.eclass):
                continue
            _check_fit(root, term)
            require(term.eclass.loop in (None, old.loop), "the result is within a loop")
            if root.call.op in MERGES and root.port == 0 and not rule.literal:
                live = (x for x in root.call.inputs if not x.eclass.facts.dead)
                kept = term.eclass.needs | named | anchors.gates | anchors.void
                require(not table.needs_of(live) & ~kept, "a branch does more than the result")
            if dropped := old.needs & ~term.eclass.needs & ~named:
                waits = anchors.covering(dropped)
                require(all(t.eclass is not old for t in waits), "the result would lose a check")
                term = table.after(term, waits)
            if old.frame and not term.eclass.frame:
                term = table.after(term, anchors.covering(table.needs_of(root.call.inputs)))
            if term.is_loaded and is_single and root.call.op not in DOORS:
                extra = term.eclass.needs & ~old.needs & ~anchors.void
                require(not extra, "the result waits for something that the pattern does not")
            if term.eclass is not old:
                yield root, term, isinstance(result, View)


def _check_fit(root: Term, result: Term) -> None:
    if (root.port == CONTROL) != (result.port == CONTROL):
        raise Rejected("the result has no output" if root.port >= 0 else "the result has an output")
    if contradiction := root.eclass.facts.contradiction(result.eclass.facts):
        raise Rejected(f"the result has {contradiction}")


def _equate(table: TermTable, firing: Firing, root: Term, result: Term, is_bare: bool) -> None:
    rewrite, old, new = firing.rule.rewrite, root.eclass, result.eclass
    if root.call.op in DOORS:
        old.needs = new.needs = old.needs | new.needs
    else:
        table.anchors.void |= table.anchors.bit(root) & ~new.needs
        old.needs = new.needs = old.needs & new.needs
    if result.is_loaded and not new.facts.constant:
        old.is_outranked = new.outranks = True
    is_leaf = is_bare or new.facts.constant is not None
    if rewrite.retires or (is_leaf and len(rewrite.patterns) == 1):
        root.retired_by += (firing.rule,)
    root.loses |= rewrite.wins
    result.wins |= rewrite.wins and not result.is_loaded
    firing.equalities.append((root, result))
