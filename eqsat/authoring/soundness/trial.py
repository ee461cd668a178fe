"""Firing a rule on one sketch, and running both sides of what it claims."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np

from eqsat.authoring.soundness.evaluation import Evaluation
from eqsat.authoring.soundness.examples import graph_of
from eqsat.authoring.soundness.flavours import Flavour, sample
from eqsat.authoring.soundness.judging import ROUND_ONCE, Equality
from eqsat.authoring.soundness.sketch import Apply, Feeds, Input, Literal, Sketch
from eqsat.checking.solving.kernels import Failed
from eqsat.checking.solving.walk import needed_by
from eqsat.egraph.apply.saturate import Saturator
from eqsat.egraph.lift.graph import Lifted, lift
from eqsat.egraph.match.queries import op_patterns, op_types
from eqsat.egraph.terms.enodes import AFTER, Firing, Term
from eqsat.errors import InputError, RuleError
from eqsat.graphs.interface import resolve_interface
from eqsat.graphs.names import Edge
from eqsat.isolation import progressed
from eqsat.options import Options
from eqsat.tfapi import tf
from rewrites.identities import identity_removal
from rewrites.language import ROUNDING, Declined, Rule
from rewrites.language.scans import SCANS
from rewrites.ops import ARG_EXTREMA, ELEMENTWISE, PERMUTES, REDUCTIONS, SELECTS, names

SIZE_BLIND = (ELEMENTWISE | REDUCTIONS | PERMUTES | ARG_EXTREMA | SELECTS) | names(
    "AddN Bitcast ConcatV2 Identity MatMul Pack"
)
"""No value of an input makes them allocate much, so they can be given huge integers."""

OPTIONS = Options(level=3, strict=True, target="cpu", round_limit=1)


@dataclass(frozen=True)
class Finding:
    """A sketch on which the rule is wrong."""

    sketch: Sketch
    original: Term
    problem: str
    """With an equality, what is said of its result."""
    equality: Equality | None = None
    """None if the rule failed before there was anything to run."""
    feeds: Feeds = field(default_factory=dict)
    flavour: Flavour = Flavour.ORDINARY


class Trial:
    """Raises `Declined` if the sketch is no graph."""

    def __init__(self, rule: Rule, sketch: Sketch) -> None:
        progressed()
        self.rule, self.sketch, self._inputs = rule, sketch, sketch.fed
        self._lifted = _lifted(sketch)
        self.equalities: list[Equality] = []
        self.declined = "the pattern does not match"

    def failure(self) -> Failed | None:
        """Why the sketch cannot run, if it cannot."""
        rng, failed = np.random.default_rng(0), None
        for flavour in (Flavour.ORDINARY, Flavour.POSITIVE):
            run = Evaluation(self._feeds(flavour, rng))
            outcomes = map(run.value, self._lifted.fetches.values())
            failed = next((x for x in outcomes if isinstance(x, Failed)), None)
            if failed is None or failed.is_check:
                return None
        return failed

    def loads(self) -> bool:
        """Some kernels let pass what TensorFlow refuses when it loads the graph."""
        if any(node.op in SCANS for node in self._lifted.graph.node):
            return True
        try:
            with tf.Graph().as_default():
                tf.import_graph_def(deepcopy(self._lifted.graph))
        except (tf.errors.OpError, ValueError):
            return False
        return True

    def fire(self) -> Finding | None:
        """Collect what the rule claims. It is at fault already if it raises or does not fit."""
        table = self._lifted.table
        # A graph can only spell After as an Identity, which has to go before the pattern shows.
        waits = any(AFTER in op_types(pattern) for pattern in op_patterns(self.rule))
        rules = [identity_removal, self.rule] if waits else [self.rule]
        try:
            Saturator(table, rules, OPTIONS, observer=self._observe, is_screened=False).run()
        except RuleError as error:
            root = next(iter(self._lifted.fetches.values()))
            cause = str(error).partition("': ")[2]
            return Finding(self.sketch, (*root.call.inputs, root)[0], cause)
        return None

    def run(self, rng: np.random.Generator, repeats: float) -> Finding | None:
        """Each flavour of input so many times, on average."""
        runnable = [e for e in self.equalities if not unknown_op(e.result)]
        for flavour, feeds in self._runs(rng, repeats) if runnable else ():
            for claim in runnable:
                if problem := claim.problem(feeds, flavour):
                    return Finding(self.sketch, claim.original, problem, claim, feeds, flavour)
        return None

    def _observe(self, rule: Rule, _: Term, outcome: Firing | Declined) -> None:
        if rule is not self.rule:
            return
        if isinstance(outcome, Declined):
            self.declined = str(outcome)
        else:
            self.equalities += [Equality(*pair, rule.numerics) for pair in outcome.equalities]

    def _runs(self, rng: np.random.Generator, repeats: float) -> Iterator[tuple[Flavour, Feeds]]:
        if not self._inputs:
            yield Flavour.ORDINARY, {}
            return
        is_arithmetic = all(node.op in ROUND_ONCE for node in self.sketch.every(Apply))
        if repeats > 1 and is_arithmetic and self.rule.numerics is ROUNDING:
            # It takes luck for just the right inputs to cancel.
            yield from ((Flavour.OPPOSED, self._feeds(Flavour.OPPOSED, rng)) for _ in range(40))
        for done in range(ceil(repeats)):
            for flavour in Flavour:
                if flavour is Flavour.ORDINARY or rng.random() < repeats - done:
                    yield flavour, self._feeds(flavour, rng)
            if any(x.hidden != frozenset() for x in self._inputs):
                for size in (1, 0, None, None, None):
                    yield Flavour.ORDINARY, self._resized_feeds(size, rng)

    def _feeds(self, flavour: Flavour, rng: np.random.Generator) -> Feeds:
        is_safe = all(node.op in SIZE_BLIND for node in self.sketch.every(Apply))
        tame = Flavour.ORDINARY if flavour is Flavour.VAST and not is_safe else flavour
        return {
            x.name: sample(x.spec, x.shape, tame if x.dtype.is_integer else flavour, rng)
            for x in self._inputs
        }

    def _resized_feeds(self, size: int | None, rng: np.random.Generator) -> Feeds:
        """With this size wherever the graph leaves it open; for None, with unequal ones."""

        def shape(x: Input) -> tuple[int, ...]:
            if size is not None:
                return x.sized(size)
            sizes = tuple(
                int(rng.choice([1, own, own, 2 * own])) if x.is_open(at) else own
                for at, own in enumerate(x.shape)
            )
            return sizes[rng.integers(2) :] if x.hidden is None else sizes

        return {x.name: sample(x.spec, shape(x), Flavour.ORDINARY, rng) for x in self._inputs}


def _lifted(sketch: Sketch) -> Lifted:
    example = graph_of(sketch)
    interface = resolve_interface(example.graph, example.inputs, example.outputs)
    runs = (Edge.parse(name) for name, spec in example.inputs.items() if spec.has_runs)
    interface = replace(interface, repeating=frozenset(runs))
    try:
        return lift(example.graph, interface, OPTIONS, {})
    except InputError as error:
        raise Declined(str(error)) from None


def shapes_of(sketch: Sketch) -> dict[tuple[int, int], tuple[int, ...]]:
    """On ordinary inputs, by part and port. Left out are literals, and what does not run."""
    read = {*sketch.roots, *(x for node in sketch.every(Apply) for x in node.inputs)}
    edges = sorted(x for x in read if not isinstance(sketch.parts[x[0]], Literal))
    try:
        terms = _lifted(replace(sketch, roots=tuple(edges))).fetches.values()
    except Declined:
        return {}
    run = Evaluation(sketch.ordinary_feeds({}))
    values = zip(edges, map(run.value, terms), strict=True)
    return {edge: value.shape for edge, value in values if isinstance(value, np.ndarray)}


def unknown_op(term: Term) -> str | None:
    """One that the term needs and that is not registered."""
    ops = (call.op for call in needed_by(term.call) if not call.operation.definition)
    return next((op for op in ops if op != AFTER), None)
