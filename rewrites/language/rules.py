"""Rules, the sets that they come in, and the decorator that makes one from a function."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

from rewrites.language import variables
from rewrites.language.deferred import computed, defining
from rewrites.language.examples import Case
from rewrites.language.expressions import MalformedRule, Rewrite
from rewrites.language.patterns import OneOf, Through
from rewrites.language.wellformed import check_rewrite, needed_ops, rooted, walk


class Phase(IntEnum):
    """A phase's rules start once those before have saturated. The number is their priority."""

    SPELLING = 0  # One spelling for each op; constants and known branches.
    FOLDING = 10  # What does nothing goes.
    WHOLE_BLOCKS = 15  # Patterns that simplifying a part of them would hide.
    SIMPLIFYING = 20
    COLUMNS = 21  # Sparse detours go. If that pays, all rules start again from the result.
    LEAN_FORMS = 22  # Activations and norms in fewer ops.
    FEWER_ROWS = 23
    CHANNELS_LAST = 24
    LAYOUT = 25  # Transposes and reshapes move, and cancel.
    ACTIVATIONS = 27  # Those that depend on the layer after them, which the layout has uncovered.
    PADDING = 28
    ABSORBING = 30  # A layer or a concat takes in its neighbours.
    INPUT_SCALING = 35  # What the layer before has not taken goes into the one after.
    REPEATS = 36  # Work on repeated rows moves ahead of the repeating.
    REGROUPING = 37  # If one of these pays, all other rules start again from the result.
    REORDERING = 40
    KERNEL_FORMS = 45  # The shapes and spellings that kernels are fastest on.
    BATCHING = 50  # Also the default.
    STEERING = 60  # Into the runtime's fusions, or around them.
    ESCAPING = 90  # Ways round what the runtime gets wrong, for all that earlier phases made.


class Numerics(IntEnum):
    """How far the two sides of a rule may differ. The value is the first level that admits it."""

    EXACT = 1
    ROUNDING = 2
    FAST_MATH = 3


EXACT, ROUNDING, FAST_MATH = Numerics


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    ruleset: str
    rewrite: Rewrite
    numerics: Numerics
    level: int
    priority: int = Phase.BATCHING
    doc: str = ""
    examples: tuple[Case, ...] = ()
    declines: tuple[Case, ...] = ()
    cpu_only: bool = False
    """It pays because of how CPU kernels work, so nodes that are placed on a GPU are left alone."""
    tuned_only: bool = False
    """It pays on some machines only, so it runs only where costs are measured."""
    fallback: bool = False
    """Its result is worse, so it runs only where the user forbids the op at its root."""
    same_terms: bool = False
    """It only changes the order in which a matrix product sums, which no kernel fixes."""
    literal: bool = False
    """It sees every node that matches, even where a sound rule would have no business."""
    is_built_in: bool = False
    """Only these pass over what another rule has simplified, which keeps the e-graph small."""

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "rewrite", rooted(self.rewrite))
            check_rewrite(self.rewrite)
        except MalformedRule as error:
            raise MalformedRule(f"rule {self.name!r}: {error}") from None

    @cached_property
    def needs(self) -> list[frozenset[str]]:
        """It cannot match unless a graph has an op of each of these sets."""
        return needed_ops(self.rewrite.patterns)

    def __repr__(self) -> str:
        return f"<rule {self.name}: {self.rewrite!r}>"


def rule(
    numerics: Numerics,
    *,
    example: Case | Sequence[Case] = (),
    declines: Case | Sequence[Case] = (),
    ruleset: str | None = None,
    level: int | None = None,
    priority: int = Phase.BATCHING,
    cpu_only: bool = False,
    tuned_only: bool = False,
    fallback: bool = False,
    same_terms: bool = False,
) -> Callable[[Callable[..., Rewrite]], Rule]:
    """Make a rule of a function whose parameters are variables and that returns the identity."""
    if not isinstance(numerics, Numerics):
        raise MalformedRule("say how exact the rule is: @rule(EXACT), ROUNDING or FAST_MATH")

    def define(function: Callable[..., Rewrite]) -> Rule:
        name = function.__name__
        first = int(numerics) if level is None else level
        if first > 3 or first < (0 if numerics is EXACT else numerics):
            raise MalformedRule(f"rule {name!r}: level {first} does not admit {numerics.name}")
        rewrite = stated_by(function)
        return Rule(
            name=name,
            ruleset=ruleset or name,
            rewrite=rewrite,
            numerics=numerics,
            level=first,
            priority=int(priority),
            doc=inspect.getdoc(function) or "",
            examples=_for_each_alternative(example, rewrite),
            declines=(declines,) if isinstance(declines, Case) else tuple(declines),
            cpu_only=cpu_only,
            tuned_only=tuned_only,
            fallback=fallback,
            same_terms=same_terms,
            is_built_in=(function.__module__ or "").startswith("rewrites."),
        )

    return define


@dataclass(frozen=True)
class RuleSet:
    """Rules that users switch on and off under one name. Call it as you would `rule`."""

    name: str
    level: int = 1
    """No rule of the set runs below this level."""
    priority: int = Phase.BATCHING

    def __call__(
        self, numerics: Numerics, **options: Any
    ) -> Callable[[Callable[..., Rewrite]], Rule]:
        shared: dict[str, Any] = {"level": max(self.level, numerics), "priority": self.priority}
        return rule(numerics, ruleset=self.name, **(shared | options))


def _for_each_alternative(cases: Case | Sequence[Case], rewrite: Rewrite) -> tuple[Case, ...]:
    patterns = walk(getattr(rewrite, "patterns", ()))
    choices = range(max((len(p.parts) for p in patterns if isinstance(p, OneOf)), default=1))
    listed = [cases] if isinstance(cases, Case) else cases
    return tuple(replace(case, choice=choice) for case in listed for choice in choices)


def stated_by(function: Callable[..., Any]) -> Any:
    """What the function returns when its parameters are variables."""
    token = defining.set(True)
    try:
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        given = list(map(_variable, parameters))
        stated = function(*given)
        guards = [
            computed(f._where)(f) for f in given if isinstance(f, variables.Like) and f._where
        ]
        return stated.when(*guards) if guards else stated
    except (MalformedRule, TypeError) as error:  # The latter for an operator that has no op.
        raise MalformedRule(f"rule {function.__name__!r}: {error}") from error
    finally:
        defining.reset(token)


def _variable(parameter: inspect.Parameter) -> Any:
    if isinstance(parameter.default, variables.Like | Through):
        variable = copy.copy(parameter.default)
        variable.alias = parameter.name
        return variable
    kind = variables.Tensor if parameter.annotation is parameter.empty else parameter.annotation
    if maker := {variables.Like: "like", Through: "through"}.get(kind):
        raise MalformedRule(f"`{parameter.name}` needs its ops as a default: = {maker}(...)")
    if not (isinstance(kind, type) and issubclass(kind, variables.Tensor | variables.Attr)):
        raise MalformedRule(
            f"`{parameter.name}` must be a Tensor, Const, Uniform, Many, Result, Axis, Axes, "
            "Attr, Like or Through"
        )
    return kind(parameter.name)
