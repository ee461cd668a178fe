"""Compiling a rule's patterns to a query: what each op must be by itself, and how the ops join."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from eqsat.egraph.match.store import match_atom
from eqsat.egraph.terms.enodes import AFTER
from rewrites import language
from rewrites.language import Axes, Axis, Const, ConstValue, Like, Op, Rule, Uniform, Variadic
from rewrites.language.evaluation import MANY_RULES
from rewrites.language.kinds import CONSTANT, UNIFORM, Kind, Screen, screens_of
from rewrites.language.wellformed import aliases, fixed, op_types, walk
from rewrites.ops import COMMUTATIVE

ANY_OP = "*"
ANY_ARITY = -1

KNOWN = "#known"
"""In place of an op: any class whose content is known."""

Signature = tuple[str, Kind, *tuple[Kind, ...]]
"""A term's op, the kind of its output, and those of its inputs."""

Column = tuple[str, int, int]
"""What a column holds ("term", "flip" or "position"), of which pattern, and of which input."""


def arity(pattern: Op) -> int:
    has_run = any(isinstance(operand, Variadic) for operand in pattern.inputs)
    return ANY_ARITY if has_run or not pattern.inputs else len(pattern.inputs)


@lru_cache(MANY_RULES)
def op_patterns(rule: Rule) -> list[Op]:
    """Those that the query finds."""
    return [part for part in fixed(rule.rewrite.patterns) if isinstance(part, Op)]


@lru_cache(MANY_RULES)
def repeat_of(rule: Rule) -> Variadic | None:
    """The run of ops in the rule's pattern. Its members are found one row each."""
    runs = (part for part in walk(rule.rewrite.patterns) if isinstance(part, Variadic))
    return next((run for run in runs if isinstance(run.pattern, Op)), None)


@dataclass(eq=False)
class Slot:
    """What a query asks of one term by itself."""

    ops: frozenset[str]
    arity: int = ANY_ARITY
    commutes: bool = False
    strict: bool = False
    has_args: bool = False
    """The query joins on the inputs of a variadic op."""
    screens: list[tuple[int, Screen]] = field(default_factory=list)
    """Each with its place: 0 for the output, then the inputs."""
    below: list[frozenset[str]] = field(default_factory=list)
    """For each input that is an op, what that may be."""
    number: int = field(default_factory=count().__next__)

    def flips(self, signature: Signature) -> list[int]:
        """How such a term fits: 0 as it is, 1 with its inputs swapped."""
        op, out, *inputs = signature
        is_named = op in self.ops or (ANY_OP in self.ops and op not in (AFTER, KNOWN))
        if not is_named or self.arity not in (ANY_ARITY, len(inputs)):
            return []
        orders = [(out, *inputs)]
        if self.commutes and (op in COMMUTATIVE or not self.strict):
            orders.append((out, *inputs[::-1]))
        return [
            flip
            for flip, kinds in enumerate(orders)
            if all(screen.admits(kinds[place]) for place, screen in self.screens)
        ]


@dataclass(eq=False)
class Query:
    rule: Rule
    skips_repeat: bool
    """It finds the occurrences in which the run of ops is empty."""
    slots: list[Slot] = field(default_factory=list)
    joins: bool = False
    """Otherwise each term that fits its one slot is a row, with its flip if the op commutes."""
    atoms: list[str] = field(default_factory=list)
    columns: dict[Column, int] = field(default_factory=dict)
    variables: list[str] = field(default_factory=list)
    outer: list[int] = field(default_factory=list)
    """The columns on which all rows of one occurrence agree."""
    terms: list[int] = field(default_factory=list)
    """The columns that hold the term of an op."""


@lru_cache(MANY_RULES)
def compile_query(rule: Rule, *, skips_repeat: bool, is_screened: bool) -> Query:
    """A screened query leaves out what the rule's guards on dtypes and ranks would decline."""
    compiler = _Compiler(query := Query(rule, skips_repeat))
    pattern: Any
    for pattern in rule.rewrite.patterns:
        root = compiler.operand(pattern)
        if isinstance(pattern, Op):
            compiler.names[None] = root
        else:
            compiler.slot(Slot(frozenset([KNOWN])), compiler.column("term", pattern), [root])
    for screen in screens_of(rule.rewrite) if is_screened else ():
        compiler.screens.append((screen, compiler.names.get(screen.alias, "")))
    for screen, eclass in compiler.screens:
        for slot, place in compiler.places[eclass]:
            slot.screens.append((place, screen))
    is_shared = any(len(places) > 1 for places in compiler.places.values())
    query.joins = is_shared or len(query.slots) > 1 or query.slots[0].has_args
    return query


class _Compiler:
    def __init__(self, query: Query) -> None:
        self.query = query
        self.names: dict[Any, str] = {}
        """The variable of each alias, and for None that of the root."""
        self.numbers = count()
        self.screens: list[tuple[Screen, str]] = []
        self.places: dict[str, list[tuple[Slot, int]]] = defaultdict(list)
        """Where the variable of each class occurs."""
        self.is_repeated = query.rule.rewrite.sibling_key is not None

    def variable(self, key: Any = None) -> str:
        name = f"v{next(self.numbers)}"
        return name if key is None else self.names.setdefault(key, name)

    def column(self, kind: str, pattern: Any, at: int = 0) -> str:
        query = self.query
        query.columns[kind, id(pattern), at] = len(query.variables)
        if not self.is_repeated:
            query.outer.append(len(query.variables))
        query.variables.append(self.variable())
        return query.variables[-1]

    def slot(
        self, slot: Slot, term: str, classes: list[str], op: str = "_", flip: str = "_"
    ) -> None:
        """Ask for a term that fits, with the classes of its output and inputs."""
        self.query.slots.append(slot)
        self.query.atoms.append(match_atom(slot.number, term, classes, op, flip))
        for place, eclass in enumerate(classes):
            self.places[eclass].append((slot, place))

    def operand(self, pattern: Any) -> str:
        """The variable for the class that the pattern matches."""
        is_named = isinstance(pattern, Op | language.Any) and pattern.alias
        key = pattern.alias if is_named else id(pattern) if isinstance(pattern, Op) else None
        eclass = self.variable(key)
        if isinstance(pattern, Op):
            if ("term", id(pattern), 0) not in self.query.columns:
                self._op(pattern, eclass)
        elif screen := _knowledge(pattern):
            self.screens.append((screen, eclass))
        return eclass

    def _op(self, pattern: Op, eclass: str) -> None:
        self.query.terms.append(len(self.query.variables))
        term, slot = self.column("term", pattern), Slot(op_types(pattern), arity(pattern))
        op = self.variable(("op", pattern.type.alias)) if isinstance(pattern.type, Like) else "_"
        slot.below = [op_types(x) for x in pattern.inputs if isinstance(x, Op)]
        if slot.arity == ANY_ARITY:
            self.slot(slot, term, [eclass], op)
            self._run(pattern, slot, term)
            return
        slot.commutes, slot.strict = pattern.commutes, pattern.strict
        flip = self.column("flip", pattern) if pattern.commutes else "_"
        self.slot(slot, term, [eclass, *map(self.operand, pattern.inputs)], op, flip)

    def _run(self, pattern: Op, slot: Slot, term: str) -> None:
        for at in _asked_inputs(self.query.rule, pattern):
            operand, was_repeated = pattern.inputs[at], self.is_repeated
            if isinstance(operand, Variadic):
                if self.query.skips_repeat:
                    continue
                operand, self.is_repeated = operand.pattern, True
                slot.below.append(op_types(operand))
            slot.has_args, position = True, self.column("position", pattern, at)
            eclass = self.operand(operand)
            if not isinstance(operand, Op) and _knowledge(operand):
                self.slot(Slot(frozenset([KNOWN])), self.variable(), [eclass])
            self.query.atoms.append(f"(Arg {term} {position} {eclass})")
            self.is_repeated = was_repeated


def _asked_inputs(rule: Rule, pattern: Op) -> list[int]:
    """Of a variadic op. Those that constrain nothing are left to the binder."""
    uses = Counter(aliases(rule.rewrite.patterns))
    runs = [at for at, operand in enumerate(pattern.inputs) if isinstance(operand, Variadic)]

    def constrains(at: int, operand: Any) -> bool:
        if isinstance(operand, Variadic):
            return isinstance(operand.pattern, Op)
        joins = isinstance(operand, language.Any) and uses[operand.alias or ""] > 1
        return isinstance(operand, Op) or runs[0] < at < runs[-1] or joins

    return [at for at, operand in enumerate(pattern.inputs) if runs and constrains(at, operand)]


def _knowledge(pattern: Any) -> Screen | None:
    """What must be known of a class for this leaf to match it."""
    if isinstance(pattern, Const | Axis | Axes):
        return CONSTANT
    if isinstance(pattern, Uniform):
        return UNIFORM
    if isinstance(pattern, language.Any) and not isinstance(pattern, ConstValue):
        return None
    value = pattern.value if isinstance(pattern, ConstValue) else pattern
    return CONSTANT if np.ndim(value) else UNIFORM
