"""From a row that matches the fixed top of a pattern to the rule's result."""

from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from typing import Any

from rewrites.language.declined import Declined, require
from rewrites.language.evaluation import MANY_RULES, Evaluator, Match, WholeMatch, evaluator
from rewrites.language.expressions import Either, Expr, Flexible, Head, Rewrite
from rewrites.language.search import Ways, all_of, opening, search
from rewrites.language.variables import Attr
from rewrites.language.wellformed import fixed, walk

MAX_WAYS = 256
"""In which the flexible parts of one pattern are tried."""


@lru_cache(MANY_RULES)
def answering(rewrite: Rewrite, *, searches_first: bool) -> Evaluator:
    """What the rewrite makes of a match. It raises `Declined` if that is nothing.

    A guard that needs no search makes the plainer reason, but may have to read weights for it.
    """
    top = list(fixed(rewrite.patterns))
    flexible = [_searching(part) for part in top if isinstance(part, Flexible | Head)]
    guards = [(guard, f"guard `{guard!r}`") for guard in rewrite.guards]
    guards += [(guard, f"pays_if `{guard!r}`") for guard in rewrite.profits]
    searched = {id(p) for p in walk(rewrite.patterns) if isinstance(p, Expr | Attr)}
    searched -= set(map(id, top))

    def waits(guard: Any) -> bool:
        return bool(flexible) and any(
            id(part) in searched or isinstance(part, WholeMatch) for part in walk(guard)
        )

    early = [(guard, name) for guard, name in guards if not waits(guard)]
    late = [(guard, name) for guard, name in guards if waits(guard)]
    if flexible and searches_first:
        early, late = [], early + late
    before, after = _checking(early), _checking(late)
    result = evaluator(rewrite.result)
    shown = " and ".join(f"`{part!r}`" for part in top if isinstance(part, Flexible | Head))

    def answer(match: Match) -> Any:
        before(match)
        if not flexible:
            return result(match)
        results: list[Any] = []
        reasons = []
        for _ in islice(all_of(match, [(ways,) for ways in flexible]), MAX_WAYS):
            try:
                after(match)
                results += found if isinstance(found := result(match), Either) else [found]
            except Declined as declined:
                reasons.append(str(declined))
        require(results, reasons[0] if reasons else f"nothing here matches {shown}")
        return Either(results)

    return answer


def _searching(part: Flexible | Head) -> Callable[[Match], Ways]:
    if isinstance(part, Head):
        opened = opening(part.pattern, is_bound=True)
        return lambda match: opened(match, match.ops[id(part)])
    ways = search(part, is_bound=True)
    return lambda match: ways(match, match.variables[part.alias or ""], None)


def _checking(named: list[tuple[Any, str]]) -> Callable[[Match], None]:
    guards = [(evaluator(guard), name) for guard, name in named]

    def check(match: Match) -> None:
        for guard, name in guards:
            try:
                holds = guard(match)
            except Declined as declined:
                raise Declined(f"{name}: {declined}") from None
            if not holds:
                raise Declined(f"{name} does not hold")

    return check
