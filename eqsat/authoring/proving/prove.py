"""Firing a rule on every graph within the bounds, and deciding each claim for all inputs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from eqsat.authoring.proving import every_shape
from eqsat.authoring.proving.bounds import around, broadcasts, fed_shapes
from eqsat.authoring.proving.replay import replayed
from eqsat.authoring.soundness.evaluation import formula
from eqsat.authoring.soundness.examples import sketches_of
from eqsat.authoring.soundness.guesses import guessed_examples
from eqsat.authoring.soundness.judging import Equality
from eqsat.authoring.soundness.search import check_rule
from eqsat.authoring.soundness.shrinking import refutation
from eqsat.authoring.soundness.sketch import Apply, Input, Shapes, Sketch
from eqsat.authoring.soundness.trial import Finding, Trial
from eqsat.authoring.verdict import Bounds, RuleVerdict
from eqsat.checking.solving.deciding import Answer, Decider
from eqsat.checking.solving.limits import Limit
from eqsat.checking.solving.sides import Side
from eqsat.checking.solving.tensors import MAX_ELEMENTS, Machine, Tensor, TooLarge
from eqsat.egraph.terms.enodes import Term
from eqsat.errors import RuleError
from rewrites.language import EXACT, FAST_MATH, ROUNDING, Declined, Numerics, Rule
from rewrites.language.scans import ENDS, STEP
from rewrites.meanings.scalars import forget
from rewrites.ops import SWITCHES

PROMISES = {
    EXACT: "the same bits",
    ROUNDING: "equal over the reals, no NaN hidden and nothing finite made infinite",
    FAST_MATH: "equal over the reals",
}


def prove_rule(rule: Rule, *, wide: bool = False) -> RuleVerdict:
    """If it is refuted, with the strictest numerics that it keeps."""

    def attempt(claimed: Rule) -> RuleVerdict:
        proof = Prover(claimed, is_wide=wide).proof()
        if wide and proof.status != "refuted":
            # A check also tries graphs that differ in several respects, and sees lost digits.
            verdict = check_rule(replace(claimed, declines=()))
            return replace(verdict, status="refuted") if verdict.counterexample else proof
        return proof

    proof = attempt(rule)
    for numerics in Numerics if proof.status == "refuted" else ():
        if numerics > rule.numerics and attempt(replace(rule, numerics=numerics)):
            return replace(proof, holds_at=numerics)
    return proof


class Prover:
    def __init__(self, rule: Rule, *, is_wide: bool) -> None:
        self._rule = replace(rule, rewrite=replace(rule.rewrite, profits=()))
        """It must hold also where it does not pay."""
        self._is_wide = is_wide
        self._machine = Machine(is_exact=rule.numerics is EXACT)
        self._decider = Decider(rule.numerics)
        self._seen: set[str] = set()
        self._fired: list[Sketch] = []
        self._obstacle = "its pattern gives no graph"
        self._doubt: tuple[str, tuple[str, ...]] | None = None
        self._is_elementwise = every_shape.ignores_shapes(rule)
        self._cases = 0
        self._shapes: set[tuple[int, ...]] = {()}
        self._dtypes: set[str] = set()
        self._limits: set[Limit] = set()

    def proof(self) -> RuleVerdict:
        forget()
        verdict = partial(RuleVerdict.of, self._rule)
        try:
            finding = next(filter(None, (self._try(*case) for case in self._graphs())), None)
        except RuleError as error:
            return verdict("undecided", str(error))
        if finding:
            return refutation(self._rule, "refuted", finding)
        if self._doubt:
            return verdict("undecided", self._doubt[0], counterexample=self._doubt[1])
        if not self._cases:
            reason = "no case gives finite values" if self._fired else self._obstacle
            return verdict("undecided", f"{reason}; give it an example=case(...)")
        bounds = Bounds(
            self._cases,
            sorted(self._dtypes),
            max(map(len, self._shapes)),
            max((size for shape in self._shapes for size in shape), default=1),
            self._is_elementwise,
            sorted(self._limits),
            self._is_wide,
        )
        return verdict("proved", f"{PROMISES[self._rule.numerics]} ({bounds})", bounds=bounds)

    def _graphs(self) -> Iterator[tuple[Sketch, bool]]:
        """Each with whether it is also run on samples, which show digits that are lost."""
        rule = self._rule
        examples, declines = ([*sketches_of(rule, x)] for x in (rule.examples, rule.declines))
        guesses = [] if examples else list(guessed_examples(rule))
        yield from ((sketch, True) for sketch in examples + declines + guesses)
        starts = examples or self._fired[:] or guesses
        operands = sum(not isinstance(x, Apply) for start in starts[:1] for x in start.parts)
        self._is_elementwise &= operands <= every_shape.MAX_OPERANDS
        yield from ((sketch, False) for sketch in around(rule, starts, is_wide=self._is_wide))
        if self._is_elementwise and self._fired:
            yield from ((sketch, False) for sketch in broadcasts(self._fired[0]))

    def _try(self, sketch: Sketch, is_sampled: bool) -> Finding | None:
        if (key := sketch.key) in self._seen:
            return None
        self._seen.add(key)
        if sketch.elements > MAX_ELEMENTS:
            self._doubt = self._doubt or (f"a graph has more than {MAX_ELEMENTS:,} elements", ())
            return None
        try:
            trial = Trial(self._rule, sketch)
        except Declined:
            return None
        if self._rule.rewrite.sibling_key and trial.failure():
            return None  # The key of a group may take a valid graph for granted.
        if finding := trial.fire():
            return finding if not trial.failure() and trial.loads() else None
        if not trial.equalities:
            self._obstacle = f"it fires on no graph ({trial.declined})"
            return None
        self._fired.append(sketch)
        for equality, shapes in product(trial.equalities, fed_shapes(sketch)):
            for answer in self._answers(sketch, equality, shapes):
                if answer.doubt is None:
                    self._note(sketch, equality, shapes, answer)
                elif trial.loads():
                    if finding := replayed(sketch, equality, shapes, answer):
                        return finding
                    if not self._doubt:
                        self._doubt = answer.doubt, _described(sketch, equality, shapes)
                        is_sampled = True
        finding = trial.run(np.random.default_rng(0), 1) if is_sampled else None
        return finding if finding and trial.loads() else None

    def _answers(self, sketch: Sketch, equality: Equality, shapes: Shapes) -> Iterator[Answer]:
        try:
            for given in self._inputs(sketch, equality, shapes):
                want = Side(self._machine, equality.original, given)
                if want.failed and not want.failed.is_check:
                    continue
                got = Side(self._machine, equality.result, given)
                if got.failed and got.failed.is_void:
                    return
                answer = self._decider.compare(want, got)
                if answer.doubt and (ops := sorted(want.unmeant | got.unmeant)):
                    answer = replace(answer, doubt=f"{', '.join(ops)} has no meaning here")
                yield answer
        except (Declined, TooLarge) as obstacle:
            yield Answer(str(obstacle), [{}])

    def _inputs(
        self, sketch: Sketch, equality: Equality, shapes: Shapes
    ) -> Iterator[Mapping[Term, Tensor]]:
        """Formulas; but each value in turn for a branch's predicate and for a loop's round."""
        machine, options = self._machine, dict[Term, list[Tensor]]()
        calls = equality.calls
        ops = {call.op for call in calls}
        dtypes = {x.name: x.dtype for x in sketch.every(Input)}
        for call in calls:
            name = call.source.name if call.source is not None else ""
            if call.op == "Placeholder" and name in shapes:
                is_flag = ops & SWITCHES and (dtypes[name], shapes[name]) == ("bool", ())
                flags = [machine.known(np.array(flag), "bool") for flag in (False, True)]
                free = [machine.input(name, dtypes[name], shapes[name])]
                options[call.terms[0]] = flags if is_flag else free
            elif call.op == STEP and not ops & ENDS:
                count = Side(machine, call.inputs[0], {x: o[0] for x, o in options.items()}).value
                rounds = range(0 if count.value is None or count.shape else int(count.value))
                steps = (np.array(n, "int32") for n in rounds)
                options[call.terms[0]] = [machine.known(n, "int32") for n in steps]
        return (dict(zip(options, choice, strict=True)) for choice in product(*options.values()))

    def _note(self, sketch: Sketch, equality: Equality, shapes: Shapes, answer: Answer) -> None:
        self._is_elementwise &= every_shape.is_elementwise(equality)
        if not answer.is_void:
            self._cases += 1
            self._shapes |= {shapes.get(x.name, x.shape) for x in sketch.every(Input)}
            dtypes = {str(x.dtype) for x in sketch.every(Input)}
            self._dtypes |= dtypes or {str(equality.original.eclass.facts.dtype)}
            self._limits |= answer.limits


def _described(sketch: Sketch, equality: Equality, shapes: Shapes) -> tuple[str, ...]:
    return (
        *(f"{x.name}: {x.dtype}{list(shapes[x.name])}" for x in sketch.fed),
        f"original: {formula(equality.original)}",
        f"result:   {formula(equality.result)}",
    )
