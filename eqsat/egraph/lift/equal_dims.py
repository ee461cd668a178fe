"""Unknown dimensions that are equal on every run that succeeds.

A ranker has a batch dimension for each of its inputs, and only the Concat that joins them says
that these are one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from eqsat.egraph.terms.enodes import Call, EClass
from eqsat.egraph.terms.rebuild import propagate
from eqsat.egraph.terms.table import TermTable
from rewrites.language.dims import Dim, Symbol, Unknown
from rewrites.ops import JOINS, SHAPE_QUERIES, SLICES, SPLITS

AGREEING = JOINS | {"AddN", "SparseCross"}
TAKES_APART = SLICES | SPLITS | SHAPE_QUERIES - {"ShapeN"}


def identify_dimensions(table: TermTable) -> None:
    """Give one symbol to the dimensions that a node demands to be equal.

    That node must run whenever one of them exists: in no branch or loop, and for the same fetches.
    """
    joins = [term for term in table.terms if term.call.op in AGREEING]
    if not joins:
        return
    reach: dict[int, int] = defaultdict(int)
    for term in table.terms:
        reach[term.call.id] |= term.eclass.reach
    oldest: dict[Symbol, Symbol] = {}
    for term in joins:
        eclass = term.eclass
        if eclass.frame or eclass.branch or eclass.loop or not eclass.reach:
            continue
        if table.census["Assert"] and _is_only_taken_apart(eclass):
            continue  # The node may go, and an Assert on these sizes would have gone before it.
        for dims in _demands(term.call):
            symbols = [s for s in map(_symbol, dims) if s and reach[s.origin[0]] == eclass.reach]
            if roots := sorted({_root(oldest, symbol) for symbol in symbols}):
                oldest |= dict.fromkeys(roots[1:], roots[0])
    stale: set[Call] = set()
    for eclass in (term.eclass for term in table.terms if oldest):
        facts = eclass.facts
        shape = facts.shape and tuple(_renamed(oldest, dim) for dim in facts.shape)
        items = facts.items and tuple(x if x is None else _renamed(oldest, x) for x in facts.items)
        if (shape, items) != (facts.shape, facts.items):
            eclass.facts = facts.joined(replace(facts, shape=shape, items=items))
            stale.update(eclass.readers)
    propagate(table, stale)


def _is_only_taken_apart(eclass: EClass) -> bool:
    return not eclass.is_output and all(reader.op in TAKES_APART for reader in eclass.readers)


def _demands(call: Call) -> Iterator[Sequence[Dim]]:
    """Each set of dimensions on which the call fails unless they are equal."""
    parts, axis = [x.eclass.facts for x in call.inputs], None
    if call.op.startswith("Concat"):
        axis = (parts.pop(0 if call.op == "Concat" else -1).items or [None])[0]
        if not isinstance(axis, int):
            return
    if call.op == "SparseCross":
        parts, axis = parts[3 * call.operation.all_attrs["N"] :], 1
    shapes = [part.shape for part in parts if part.shape]
    if len(set(map(len, shapes))) == 1:
        free = axis % len(shapes[0]) if isinstance(axis, int) else None
        yield from (dims for at, dims in enumerate(zip(*shapes, strict=True)) if at != free)


def _symbol(dim: Dim) -> Symbol | None:
    is_plain = isinstance(dim, Unknown) and dim.factor == len(dim.symbols) == 1
    return dim.symbols[0] if isinstance(dim, Unknown) and is_plain else None


def _root(oldest: dict[Symbol, Symbol], symbol: Symbol) -> Symbol:
    while symbol in oldest:
        symbol = oldest[symbol]
    return symbol


def _renamed(oldest: dict[Symbol, Symbol], dim: Dim) -> Dim:
    if not isinstance(dim, Unknown):
        return dim
    return Unknown(tuple(sorted(_root(oldest, symbol) for symbol in dim.symbols)), dim.factor)
