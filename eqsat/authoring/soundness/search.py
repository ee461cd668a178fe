"""Looking for a counterexample: the examples first, then their neighbours, then further out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest
from random import Random

import numpy as np

from eqsat.authoring.soundness import variations
from eqsat.authoring.soundness.examples import sketches_of
from eqsat.authoring.soundness.following import other_elements
from eqsat.authoring.soundness.guesses import guessed_examples
from eqsat.authoring.soundness.shrinking import refutation, shrunk
from eqsat.authoring.soundness.sketch import Sketch
from eqsat.authoring.soundness.trial import Finding, Trial, unknown_op
from eqsat.authoring.soundness.variations import VARIATIONS, other_ops, repaired
from eqsat.authoring.verdict import RuleVerdict
from eqsat.egraph.match.queries import ANY_OP, op_types
from eqsat.errors import RuleError, suggestion
from eqsat.tfapi import registered_op, tf
from rewrites.language import Declined, Op, Rule
from rewrites.language.wellformed import walk

GRAPHS = 300
"""How many variations of its examples a rule is tried on, unless the user says otherwise."""

QUICK = 30
"""Up to so many graphs, each gets only some of the flavours of input, and no sizes follow."""

ELEMENTS = 2**22
"""A variation is left out if its inputs hold more than this, and more than twice an example's."""


def check_rule(rule: Rule, *, graphs: int = GRAPHS, seed: int = 0) -> RuleVerdict:
    search = _Search(rule, seed)
    try:
        finding = search.examples() or search.varied(graphs)
    except RuleError as error:
        return RuleVerdict.of(rule, "wrong", str(error))
    if finding:
        return refutation(rule, "wrong", shrunk(finding, partial(search.attempt, repeats=4)))
    if search.runs:
        reason = f"{search.runs} runs of {len(search.fired)} graphs agree"
        return RuleVerdict.of(rule, "passed", reason)
    if search.unknown:
        op = search.unknown[0]
        near = suggestion(op, dir(tf.raw_ops)) or "; a custom op needs --load-op-library"
        return RuleVerdict.of(rule, "untested", f"TensorFlow knows no op {op!r}{near}")
    if search.fired:
        return RuleVerdict.of(rule, "untested", "no run gave finite values to compare")
    return RuleVerdict.of(rule, "untested", f"{search.obstacle}; give it an example=case(...)")


class _Search:
    def __init__(self, rule: Rule, seed: int) -> None:
        self.rule = rule
        self._identity = replace(rule, rewrite=replace(rule.rewrite, profits=()))
        """It must hold also where it does not pay."""
        self.fired: list[Sketch] = []
        self.runs = 0
        self.obstacle = ""
        patterns = [part for part in walk(rule.rewrite.patterns) if isinstance(part, Op)]
        ops = {op for pattern in patterns for op in op_types(pattern)} - {ANY_OP}
        self.unknown = [op for op in sorted(ops) if not registered_op(op)]
        self._declined: list[Sketch] = []
        self._seen: set[str] = set()
        self._room = ELEMENTS
        self._random, self._rng = Random(seed), np.random.default_rng(seed)
        self._families = variations.families_of(rule)

    def examples(self) -> Finding | None:
        """Raises `RuleError` if one does not do what it says."""
        rule = self.rule
        for kind, cases in (("example", rule.examples), ("declines", rule.declines)):
            for number, sketch in enumerate(sketches_of(rule, cases), 1):
                self._room = max(self._room, 2 * sketch.elements)
                try:
                    trial = Trial(rule, sketch)
                except Declined as error:
                    raise RuleError(f"{kind} {number} is no graph: {error}") from None
                if kind == "example" and (failure := trial.failure()):
                    raise RuleError(f"example {number} does not run: {failure.message}")
                if finding := self._judge(trial, repeats=2):
                    return finding
                if kind == "example" and not trial.equalities:
                    raise RuleError(f"it does not fire on example {number}: {trial.declined}")
                if kind == "declines" and trial.equalities:
                    raise RuleError(f"it fires on declines {number}")
        return None if rule.examples else self._first_finding(guessed_examples(rule), repeats=2)

    def varied(self, graphs: int) -> Finding | None:
        """Each member of the pattern's op families is tried, however few graphs are asked for."""
        repeats = 1 if graphs > QUICK else 0.4
        starts = self.fired + self._declined
        members = (repaired(s) for start in starts[:1] for s in other_ops(start, self._families))
        elements = map(other_elements, self.fired[:] if graphs > QUICK else ())
        return self._first_finding(chain(members, *elements, self._others(starts, graphs)), repeats)

    def attempt(self, sketch: Sketch, repeats: float) -> Finding | None:
        if sketch.elements > self._room:
            return None
        try:
            trial = Trial(self._identity, sketch)
        except Declined as declined:
            self.obstacle = self.obstacle or f"its pattern gives no graph ({declined})"
            return None
        if failure := trial.failure():
            self.obstacle = self.obstacle or f"no generated graph runs ({failure.message})"
        return None if failure else self._judge(trial, repeats)

    def _first_finding(self, sketches: Iterable[Sketch], repeats: float) -> Finding | None:
        for sketch in sketches:
            if (key := sketch.key) not in self._seen:
                self._seen.add(key)
                if finding := self.attempt(sketch, repeats):
                    return finding
        return None

    def _judge(self, trial: Trial, repeats: float) -> Finding | None:
        finding = trial.fire() or trial.run(self._rng, repeats)
        self._seen.add(trial.sketch.key)
        self.runs += sum(equality.runs for equality in trial.equalities)
        (self.fired if trial.equalities else self._declined).append(trial.sketch)
        if not self._declined[1:]:
            self.obstacle = f"it fires on no generated graph ({trial.declined})"
        self.unknown += filter(None, (unknown_op(e.result) for e in trial.equalities))
        return finding if finding and trial.loads() else None

    def _others(self, starts: list[Sketch], graphs: int) -> Iterator[Sketch]:
        """Until so many more have been seen."""
        goal, nearby = len(self._seen) + graphs, self._neighbours(starts)
        for step in range(5 * graphs if starts else 0):
            yield (step % 3 < 2 and next(nearby, None)) or self._wandered()
            if len(self._seen) >= goal:
                return

    def _neighbours(self, starts: list[Sketch]) -> Iterator[Sketch]:
        """One kind of variation after the other, so that a short check has some of each."""
        columns = []
        for vary in VARIATIONS:
            found = [list(vary(start)) for start in starts]
            column = [sketch for row in zip_longest(*found) for sketch in row if sketch]
            # The first ones of each kind are the likeliest to tell.
            lead = max(3, len(starts))
            columns.append(column[:lead] + self._random.sample(column[lead:], len(column[lead:])))
        return (sketch for row in zip_longest(*columns) for sketch in row if sketch)

    def _wandered(self) -> Sketch:
        """A few steps away from a graph on which the rule has fired, or nearly has."""
        random = self._random
        is_known = self.fired and (not self._declined or random.random() < 0.85)
        sketch = random.choice(self.fired if is_known else self._declined)
        kinds = [*VARIATIONS, variations.other_op_once]
        kinds.append(partial(other_ops, families=self._families))
        for vary in random.sample(kinds, random.randint(2, 4)):
            sketch = random.choice(list(vary(sketch)) or [sketch])
        return sketch
