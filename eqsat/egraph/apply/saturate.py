"""Running rules, tier by tier, until nothing new is found or a limit is reached."""

import logging
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from enum import StrEnum

from eqsat.egraph.apply.fire import Rejected, fire
from eqsat.egraph.match.binding import Binding
from eqsat.egraph.match.groups import bindings, sibling_bindings
from eqsat.egraph.match.matcher import Matcher, Occurrence
from eqsat.egraph.terms.enodes import Firing, Term
from eqsat.egraph.terms.table import TermTable
from eqsat.egraph.terms.views import Trail
from eqsat.errors import RuleError
from eqsat.options import Options
from eqsat.progress import counted
from eqsat.resources import raise_if_short
from rewrites.language import Const, Declined, Op, Rule, Tensor
from rewrites.language.answers import answering
from rewrites.language.declined import Mismatch
from rewrites.language.evaluation import Evaluator

log = logging.getLogger(__name__)

GROWTH_OF_ALL, GROWTH_OF_ONE, HEADROOM = 20, 4, 10_000
"""By default the e-graph may hold so many times the graph's terms, and one rule may add so many
times as much, beside some headroom for small graphs."""


class StopReason(StrEnum):
    SATURATED = "saturated"
    ROUND_LIMIT = "round limit"
    NODE_LIMIT = "node limit"
    TIME_LIMIT = "time limit"


@dataclass
class Saturation:
    """What has happened so far."""

    stop_reason: StopReason = StopReason.SATURATED
    firings: list[Firing] = field(default_factory=list)
    growth: list[int] = field(default_factory=list)
    """The number of e-nodes at the start, and after each round."""
    backed_off: list[str] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)
    """For each rule that raised or gave an unfit result, the first such case."""


Observer = Callable[[Rule, Term, Firing | Declined], None]
"""Is told of each try of a rule at a root, and how it ended."""


class Saturator:
    """Saturates the e-graph of a term table."""

    def __init__(
        self,
        table: TermTable,
        rules: Sequence[Rule],
        options: Options,
        *,
        deadline: float | None = None,
        observer: Observer | None = None,
        is_screened: bool = True,
    ) -> None:
        """If `is_screened`, the observer does not hear what guards on kinds of tensor decline."""
        self._table, self._options = table, options
        self._deadline, self._observer = deadline, observer
        ordered = sorted(rules, key=lambda rule: rule.priority)
        self._order = {rule: position for position, rule in enumerate(ordered)}
        self._matcher = Matcher(table, ordered, is_screened=is_screened)
        self._size = len(table.unsent)
        usual = GROWTH_OF_ALL * self._size + 5 * HEADROOM
        self._node_limit = usual if options.node_limit is None else options.node_limit
        self._budget = GROWTH_OF_ONE * self._size + HEADROOM
        self._spent = dict.fromkeys(rules, 0)
        folds = any(isinstance(rule.rewrite.patterns[0], Const) for rule in rules)
        self._skip_constants = {rule for rule in rules if folds and _rebuilds(rule)}
        """They need not be tried on what is about to be folded."""
        self.saturation = Saturation(growth=[self._size])

    def run(self) -> Saturation:
        for _ in self.tiers():
            pass
        return self.saturation

    def tiers(self) -> Generator[int, None, None]:
        """Saturate, pausing with the priority of each tier once it is done."""
        with closing(self._matcher) as matcher:
            matcher.rebuild()
            for priority in counted("tier", sorted({rule.priority for rule in self._order})):
                matcher.activate(rule for rule in self._order if rule.priority == priority)
                reason = self._saturate()
                matcher.rebuild()
                log.info("priority %d: %s at %d e-nodes", priority, reason, self._size)
                if reason is not StopReason.SATURATED:
                    self.saturation.stop_reason = reason
                yield priority
                if reason in (StopReason.NODE_LIMIT, StopReason.TIME_LIMIT):
                    return

    def _saturate(self) -> StopReason:
        for _ in range(self._options.round_limit):
            fired = len(self.saturation.firings)
            reason = self._round()
            has_grown = len(self.saturation.firings) > fired
            if has_grown:
                self.saturation.growth.append(self._size)
                log.debug("round %d, %d e-nodes", len(self.saturation.growth) - 1, self._size)
            if reason or not has_grown:
                return reason or StopReason.SATURATED
        return StopReason.ROUND_LIMIT

    def _round(self) -> StopReason | None:
        found = self._matcher.occurrences()
        order = self._order
        for search in sorted(found, key=lambda s: (order[s.query.rule], s.query.skips_repeat)):
            rule = search.query.rule
            is_quiet = rule.is_built_in and not self._observer
            answer = answering(rule.rewrite, searches_first=is_quiet)
            for occurrence in found[search]:
                if self._size > self._node_limit:
                    return StopReason.NODE_LIMIT
                if self._deadline is not None and time.monotonic() > self._deadline:
                    return StopReason.TIME_LIMIT
                is_spent = occurrence.root and occurrence.root.is_spent(rule)
                if self._spent[rule] <= self._budget and not is_spent:
                    self._try(rule, answer, occurrence)
        return None

    def _try(self, rule: Rule, answer: Evaluator, occurrence: Occurrence) -> None:
        trail = Trail(self._options, self._table, rule)
        may_apply_later = False

        def decline(root: Term, declined: Declined) -> None:
            nonlocal may_apply_later
            may_apply_later |= not isinstance(declined, Mismatch)
            if self._observer and str(declined):
                self._observer(rule, root, declined)

        if rule.rewrite.sibling_key is None:
            found: Iterable[Binding] = bindings(occurrence, trail, decline)
        else:
            found = self._guarded(sibling_bindings(occurrence, trail, decline), occurrence)
        for binding in found:
            root = binding.roots[0]
            facts = root.eclass.facts
            if facts.dead or (facts.constant and rule in self._skip_constants):
                continue
            try:
                if news := fire(answer, binding, trail):
                    self._record(rule, root, *news)
            except Declined as declined:
                if isinstance(declined, Rejected):
                    self._report(rule, root, declined)
                decline(root, declined)
            except Exception as error:  # A rule is a user's code, and must not end the run.
                self._report(rule, root, error)
        for eclass in trail.opened:
            eclass.node_watchers.append(occurrence)
        for eclass in trail.views if may_apply_later else ():
            if not eclass.facts.constant:
                eclass.fact_watchers.append(occurrence)
        trail.close()

    def _guarded(self, found: Iterable[Binding], occurrence: Occurrence) -> Iterator[Binding]:
        """The keys by which siblings are grouped are a user's code too."""
        try:
            yield from found
        except Exception as error:
            root = self._table.terms[next(iter(occurrence.rows))[0]]
            self._report(occurrence.search.query.rule, root, error)

    def _record(self, rule: Rule, at: Term, firing: Firing, loaded: list[Term]) -> None:
        for root, result in firing.equalities:
            self._matcher.equate(root, result)
        self.saturation.firings.append(firing)
        self._size += len(loaded)
        self._spent[rule] += len(loaded) + sum(len(c.inputs) // 8 for c in {t.call for t in loaded})
        if self._spent[rule] > self._budget and rule.name not in self.saturation.backed_off:
            log.warning("rule %s keeps growing the e-graph, and is backed off", rule.name)
            self.saturation.backed_off.append(rule.name)
        if self._observer:
            self._observer(rule, at, firing)

    def _report(self, rule: Rule, root: Term, error: Exception) -> None:
        raise_if_short(error)
        cause = error if isinstance(error, Rejected) else f"{type(error).__name__}: {error}"
        message = f"at node {root.eclass.name!r}: {cause}"
        if self._options.strict:
            raise RuleError(f"rule {rule.name!r} failed {message}") from error
        if rule.name not in self.saturation.faults:
            log.warning("rule %s failed %s", rule.name, message)
            log.debug("where rule %s failed", rule.name, exc_info=error)
            self.saturation.faults[rule.name] = message


def _rebuilds(rule: Rule) -> bool:
    rewrite = rule.rewrite
    is_op = isinstance(rewrite.patterns[0], Op) and not isinstance(rewrite.result, Tensor)
    return is_op and not rule.literal
