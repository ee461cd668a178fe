"""Putting rows together: the members of a run of ops, and groups of siblings.

egglog finds each member by itself, which is linear; asking it for pairs would be quadratic.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

from eqsat.egraph.match.binding import Binding
from eqsat.egraph.match.matcher import Occurrence
from eqsat.egraph.match.queries import ANY_ARITY, Query, arity, op_patterns, repeat_of
from eqsat.egraph.match.siblings import Groups
from eqsat.egraph.match.store import Row
from eqsat.egraph.terms.enodes import EClass, Term
from eqsat.egraph.terms.views import Trail, View
from rewrites.language import Attr, Declined, Many, Node, Result, Rule, Tensor
from rewrites.language.deferred import Attribute, parts
from rewrites.language.evaluation import MANY_RULES, Evaluator, Match, evaluator
from rewrites.language.leaves import is_same
from rewrites.language.wellformed import aliases, walk

OnDecline = Callable[[Term, Declined], None]

MAX_FORMS = 6
"""Of one member of a run. Where a result gives its members new forms, this ends the circle."""


def bindings(occurrence: Occurrence, trail: Trail, on_decline: OnDecline) -> list[Binding]:
    """Each complete way in which the occurrence binds its rule's variables."""
    rule, rows, search = trail.rule, occurrence.rows, occurrence.search
    found = []
    for row in sorted(rows) if len(rows) > 1 else rows:
        try:
            found.append(search.binder.bind(row, trail))
        except Declined as declined:
            on_decline(trail.table.terms[row[0]], declined)
    if found and repeat_of(rule) is not None:
        found = list(_runs(rule, found, on_decline))
    for binding in found:
        views = [trail.view(root.eclass) for root in binding.roots]
        binding.match.result = views if len(views) > 1 else views[0]
    return found


@lru_cache(MANY_RULES)
def _collected(rule: Rule) -> frozenset[str]:
    """The variables that hold one value for each member; members must agree on the others."""
    patterns = rule.rewrite.patterns
    repeated: Any = repeat_of(rule) or patterns
    inside, everywhere = aliases(repeated), aliases(patterns)
    typed = [part for part in walk(repeated) if isinstance(part, Tensor | Attr)]
    shared = {part.alias for part in typed if not isinstance(part, Many)}
    return frozenset(a for a in inside if inside.count(a) == everywhere.count(a)) - shared


def _shared(rule: Rule, binding: Binding) -> Hashable:
    variables, collected = binding.match.variables, _collected(rule)
    return tuple([_hashable(value) for name, value in variables.items() if name not in collected])


def _hashable(value: Any) -> Hashable:
    if type(value) is View:
        return value.eclass
    if isinstance(value, (list, tuple)):
        return tuple([x if type(x) is int else _hashable(x) for x in value])
    return (value.op, repr(value.attrs)) if isinstance(value, Node) else value


def _runs(rule: Rule, found: list[Binding], on_decline: OnDecline) -> Iterator[Binding]:
    outer = found[0]
    if not outer.span:
        yield _joined(rule, outer, [])
        return
    groups: dict[Hashable, dict[int, list[Binding]]] = defaultdict(lambda: defaultdict(list))
    for binding in found:
        member, bound = binding.member, outer.match.variables
        assert member
        if all(is_same(bound.get(k, v), v) for k, v in member.match.variables.items()):
            groups[_shared(rule, member)][binding.position].append(member)
    complete = [group for group in groups.values() if len(group) == len(outer.span)]
    if not complete:
        on_decline(outer.roots[0], Declined("not all of the inputs are alike"))
    for group in complete:
        # Of all combinations, two are likely to be alike throughout: as written, and as improved.
        forms = [sorted(group[at], key=lambda m: (_ids(m), m.flips)) for at in outer.span]
        oldest = [members[0] for members in forms]
        newest = [max(members[:MAX_FORMS], key=lambda m: (_ids(m), -m.flips)) for members in forms]
        yield _joined(rule, outer, oldest)
        if any(a is not b for a, b in zip(oldest, newest, strict=True)):
            yield _joined(rule, outer, newest)


def _ids(binding: Binding) -> list[int]:
    return [term.id for term in binding.terms]


def sibling_bindings(
    occurrence: Occurrence, trail: Trail, on_decline: OnDecline
) -> Iterator[Binding]:
    """One for each group that a row has joined."""
    query, binder = occurrence.search.query, occurrence.search.binder
    rule, columns, terms = query.rule, query.terms, trail.table.terms
    (of_result, by), places = _sibling_keys(rule), _shared_places(query)

    def state(row: Row) -> Hashable:
        found: list[object] = [len(terms[row[0]].eclass.terms)]
        for at in columns:
            for x in (term := terms[row[at]], *term.call.inputs):
                found += x.eclass, x.eclass.facts
        return tuple(found)

    @cache
    def member(row: Row) -> Binding | None:
        try:
            binding = binder.bind(row, trail)
        except Declined as declined:
            on_decline(terms[row[0]], declined)
            return None
        binding.match.result = trail.view(binding.roots[0].eclass)
        return binding

    def rough_key(row: Row) -> Hashable | None:
        root = terms[row[0]]
        eclass, firing = root.eclass, root.call.firing
        if (firing and firing.rule is rule) or eclass.facts.constant or eclass.facts.dead:
            return None
        try:
            given = of_result and _hashable(of_result(Match(trail.view(eclass), {}, {})))
        except Declined as declined:
            on_decline(root, declined)
            return None
        shared = [terms[row[column]].call.inputs[at].eclass for column, at in places]
        # Siblings run together from now on, so they must have been needed on the same runs.
        runs = (eclass.reach, eclass.frame, eclass.branch, eclass.loop, eclass.must_be_exact)
        return given, runs, root.call.operation.device, *shared

    def key(row: Row) -> Hashable | None:
        try:
            binding = member(row)
            return binding and (_shared(rule, binding), _hashable(by(binding.match)))
        except Declined as declined:
            on_decline(terms[row[0]], declined)
            return None

    occurrence.groups = occurrence.groups or Groups()
    for rows in occurrence.groups.update(occurrence.rows, terms, state, rough_key, key):
        group: dict[EClass, Binding] = {}
        for binding in sorted(filter(None, map(member, rows)), key=lambda m: (_ids(m), m.flips)):
            group.setdefault(binding.roots[0].eclass, binding)
        if len(members := list(group.values())) > 1:
            joined = _joined(rule, Binding(Match(), [m.roots[0] for m in members], []), members)
            joined.match.result = [m.match.result for m in members]
            yield joined


@lru_cache(MANY_RULES)
def _sibling_keys(rule: Rule) -> tuple[Evaluator | None, Evaluator]:
    """The parts of `by` that are attributes of the member's value, if any are, and all of it."""
    by = rule.rewrite.sibling_key or ()
    plain = [p for p in by if isinstance(p, Attribute) and isinstance(parts(p)[0], Result)]
    return evaluator(plain) if plain else None, evaluator(by)


def _shared_places(query: Query) -> list[tuple[int, int]]:
    """For the tensors that siblings share: the column of a reader, and which input it is."""
    return [
        (query.columns["term", id(pattern), 0], at)
        for pattern in op_patterns(query.rule)
        if not pattern.commutes and arity(pattern) != ANY_ARITY
        for at, operand in enumerate(pattern.inputs)
        if isinstance(operand, Tensor) and not isinstance(operand, Many)
    ]


def _joined(rule: Rule, outer: Binding, members: Sequence[Binding]) -> Binding:
    first = members[0].match if members else Match()
    collected = {name: [m.match.variables[name] for m in members] for name in _collected(rule)}
    ops = {key: [m.match.ops[key] for m in members] for key in first.ops}
    match = Match(None, first.variables | outer.match.variables | collected, ops | outer.match.ops)
    return Binding(match, outer.roots, outer.terms + [t for m in members for t in m.terms])
