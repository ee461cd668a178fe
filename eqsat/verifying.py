"""Verifying a result, and rewriting again without a rule that has changed the answers."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

from eqsat.checking.verdict import Verdict
from eqsat.checking.verify import verify
from eqsat.errors import UnverifiedError, VerificationError
from eqsat.files import Model
from eqsat.models.objects.traces import with_methods
from eqsat.options import Options
from eqsat.rewriting import Candidate
from eqsat.rulebook.given import beyond_level
from eqsat.running.footprint import Footprint
from eqsat.running.race import Race, Raced, Untimed
from eqsat.tuning.tune import Rewrite
from rewrites.language import Numerics, Rule
from rewrites.registry import built_in_rules

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Attempt:
    candidate: Candidate
    verdict: Verdict | None
    footprint: Footprint | None = None
    raced: Raced | Untimed | None = None
    left_out: tuple[str, ...] = ()

    @property
    def is_wrong(self) -> bool:
        return self.verdict is not None and self.verdict.status == "different"


def verified(
    model: Model, candidate: Candidate, options: Options, rewrite: Rewrite, race: Race | None
) -> Attempt:
    """The candidate if it agrees with the model, or else one without the guilty rules."""
    attempt = _verified(model, candidate, options, race)
    if attempt.is_wrong:
        attempt = _without_the_guilty(model, options, rewrite, attempt)
    if options.strict and not attempt.verdict:
        reason = attempt.verdict.reason if attempt.verdict is not None else "verification is off"
        raise UnverifiedError(f"the result is unverified, which strict refuses: {reason}")
    return attempt


def _verified(
    model: Model, candidate: Candidate, options: Options, race: Race | None = None
) -> Attempt:
    log.info("verifying" if options.verify else "not verifying")
    if not options.verify:
        return Attempt(candidate, None)
    used = {name for run in candidate.runs for name in run.rules}
    looser = beyond_level(candidate.rules, used, options)
    level = int(max((rule.numerics for rule in looser), default=options.level))
    found = verify(*callable_alike(model, candidate.model, replace(options, level=level)), race)
    verdict = found.verdict
    if looser and verdict:
        names = ", ".join(rule.name for rule in looser if rule.numerics == level)
        held = f"held to level {level} ({Numerics(level).name}), the numerics of {names}"
        verdict = replace(verdict, reason=f"{verdict.reason}; {held}")
    return Attempt(candidate, verdict, found.footprint, found.raced)


def callable_alike(
    model: Model, result: Model, options: Options, *, every: bool = True
) -> tuple[Model, Model, Options]:
    """With methods as signatures: `every` one, or only if there is nothing else to call."""
    if result.methods and (every or not result.signatures):
        result = with_methods(result, set(result.methods.values()))
        options = replace(options, signatures=tuple(s.key for s in result.signatures))
        model = with_methods(model, options.signatures)
    return model, result, options


def _without_the_guilty(
    model: Model, options: Options, rewrite: Rewrite, wrong: Attempt
) -> Attempt:
    """Find the rules that change the results, and optimize again without them."""
    rules, costs = wrong.candidate.rules, wrong.candidate.costs
    sound: dict[frozenset[str], Attempt] = {}

    def agrees(without: frozenset[str]) -> bool:
        others = [rule for rule in rules if rule.name not in without]
        attempt = _verified(model, rewrite(others, costs), options)
        if not attempt.is_wrong:
            sound.clear()
            sound[without] = attempt
        return not attempt.is_wrong

    fired = {name for run in wrong.candidate.runs for name in run.fired}
    guilty = bisect_guilty(by_suspicion(rules, fired), agrees)
    if guilty is None or not (guilty in sound or agrees(guilty)):
        assert wrong.verdict is not None
        reason, place = wrong.verdict.reason, wrong.verdict.first_parting
        reason += f"; they first part at {place!r}" if place else ""
        raise VerificationError(f"the result differs from the original, and is not used: {reason}")
    return replace(sound[guilty], left_out=tuple(sorted(guilty)))


def by_suspicion(rules: Sequence[Rule], fired: Collection[str]) -> list[str]:
    """The names of the rules: those that fired first, and among them users' and the least exact.

    Leaving out a sound rule that clears the way for a wrong one also mends the result, and
    bisection blames whichever comes first. One that has not fired may, once another is left out.
    """
    trusted = {rule.name for rule in built_in_rules()}
    ordered = sorted(rules, key=lambda r: (r.name in trusted, -r.numerics, -r.priority, r.name))
    return sorted((rule.name for rule in ordered), key=lambda name: name not in fired)


def bisect_guilty(
    rules: Sequence[str], agrees: Callable[[frozenset[str]], bool]
) -> frozenset[str] | None:
    """A minimal set of rules without which the result agrees, or None if no set will do.

    `agrees(left_out)` optimizes without those rules and verifies; it is taken to fail for the
    empty set, and is asked about no set twice. It has accepted the set that is returned. A
    guilty rule at position n costs about 1.5 log2(n) calls.
    """
    ask = cache(agrees)
    guilty: frozenset[str] = frozenset()
    suspects = list(dict.fromkeys(rules))
    while suspects:
        # The last rule of the shortest prefix that mends the result is guilty.
        low = high = 1
        while not ask(guilty | frozenset(suspects[:high])):
            if high == len(suspects):
                return None
            low, high = high + 1, min(4 * high, len(suspects))
        while low < high:
            middle = (low + high) // 2
            if ask(guilty | frozenset(suspects[:middle])):
                high = middle
            else:
                low = middle + 1
        guilty |= {suspects[high - 1]}
        if ask(guilty):
            return guilty
        suspects = suspects[: high - 1]
    return None
