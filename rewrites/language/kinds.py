"""Guards that ask only what kind of tensor a variable is, and so can be settled before matching."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from rewrites.language.declined import Declined
from rewrites.language.deferred import Attribute, Symbolic, Thunk, parts
from rewrites.language.dtypes import DType
from rewrites.language.evaluation import MANY_RULES, Evaluator, Match, evaluator
from rewrites.language.expressions import Expr, Rewrite
from rewrites.language.variables import Many, Result, Tensor


class Kind(NamedTuple):
    """The few facts of a `Value` that thousands of tensors share. None means not known."""

    known_dtype: DType | None
    known_rank: int | None
    is_const: bool
    is_uniform: bool
    is_literal: bool

    @property
    def dtype(self) -> DType:
        if self.known_dtype is None:
            raise Declined("the dtype is not known")
        return self.known_dtype

    @property
    def rank(self) -> int:
        if self.known_rank is None:
            raise Declined("the rank is not known")
        return self.known_rank

    @property
    def has_rank(self) -> bool:
        return self.known_rank is not None

    @property
    def is_scalar(self) -> bool:
        return self.known_rank == 0


_OF_KIND = frozenset({"dtype", "rank", "has_rank", "is_scalar", *Kind._fields})


@dataclass(frozen=True, eq=False)
class Screen:
    """A rule's guards on the kind of one tensor."""

    alias: str | None
    """None for the value of the whole pattern."""
    guards: tuple[Evaluator, ...]
    shown: str = ""

    @lru_cache(16 * MANY_RULES)  # noqa: B019
    def admits(self, kind: Kind) -> bool:
        match = Match(kind, {self.alias or "": kind})
        try:
            return all(guard(match) for guard in self.guards)
        except Declined:
            return False
        except Exception:  # The rule's fault, which is reported once it is tried on a node.
            return True


CONSTANT = Screen(None, (lambda match: match.result.is_const,))
UNIFORM = Screen(None, (lambda match: match.result.is_uniform,))


@lru_cache(MANY_RULES)
def screens_of(rewrite: Rewrite) -> list[Screen]:
    if rewrite.sibling_key is not None:
        return []
    guards: dict[str | None, list[Any]] = {}
    for guard in rewrite.guards + rewrite.profits:
        subjects = _subjects(guard)
        if subjects and len(subjects) == 1 and (None not in subjects or len(rewrite.patterns) == 1):
            guards.setdefault(subjects.pop(), []).append(guard)
    return [
        Screen(alias, tuple(map(evaluator, found)), " and ".join(f"`{g!r}`" for g in found))
        for alias, found in guards.items()
    ]


def _subjects(thing: Any) -> set[str | None] | None:
    """The variables whose kinds an expression reads; None if it reads anything else."""
    if isinstance(thing, Attribute) and isinstance(owner := thing._arguments[0], Tensor):
        if thing._attribute not in _OF_KIND or isinstance(owner, Many):
            return None
        return {None if isinstance(owner, Result) else owner.alias}
    if isinstance(thing, Symbolic | Expr) and not isinstance(thing, Thunk):
        return None
    subjects: set[str | None] = set()
    for found in map(_subjects, parts(thing)):
        if found is None:
            return None
        subjects |= found
    return subjects
