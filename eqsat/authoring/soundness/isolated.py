"""Checking and proving rules in another process, since a kernel may abort on odd inputs."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from eqsat.authoring.proving.proof import Proof
from eqsat.authoring.proving.prove import prove_rule
from eqsat.authoring.soundness.search import check_rule
from eqsat.authoring.soundness.verdict import RuleVerdict
from eqsat.deadlines import Overdue
from eqsat.isolation import Crashed, Interpreter
from eqsat.models import load_op_libraries
from eqsat.rulebook import known_rules
from eqsat.rulebook.loading import load_rules
from rewrites.language import Rule

CHECKING_SECONDS, PROVING_SECONDS = 30, 600
"""For each graph of a rule."""


@dataclass(frozen=True)
class Shelf:
    """Rules that each process can load for itself: those of the files, or the built-in ones."""

    files: tuple[Path, ...]
    op_libraries: tuple[Path, ...]

    def rules(self) -> list[Rule]:
        load_op_libraries(self.op_libraries)
        return load_rules(self.files) if self.files else known_rules()


def check_apart(
    shelf: Shelf, chosen: Sequence[tuple[int, Rule]], graphs: int, seed: int
) -> Generator[RuleVerdict, None, None]:
    """A verdict for each rule, which comes with its place on the shelf."""
    with closing(Interpreter(CHECKING_SECONDS)) as interpreter:
        for at, rule in chosen:
            try:
                verdict = RuleVerdict(rule, **interpreter.call(_check, shelf, at, graphs, seed))
            except (Crashed, Overdue) as crash:
                verdict = RuleVerdict(rule, "untested", f"{crash} on one of its graphs")
            yield verdict


def prove_apart(
    shelf: Shelf, chosen: Sequence[tuple[int, Rule]], wide: bool
) -> Generator[Proof, None, None]:
    with closing(Interpreter(PROVING_SECONDS)) as interpreter:
        for at, rule in chosen:
            try:
                yield interpreter.call(_prove, shelf, at, wide)
            except (Crashed, Overdue) as crash:
                yield Proof("undecided", rule.numerics.name, f"{crash} on one of its graphs")


_rules_of = cache(Shelf.rules)


def _check(shelf: Shelf, at: int, graphs: int, seed: int) -> dict[str, Any]:
    verdict = check_rule(_rules_of(shelf)[at], graphs=graphs, seed=seed)
    return {name: value for name, value in vars(verdict).items() if name != "rule"}


def _prove(shelf: Shelf, at: int, wide: bool) -> Proof:
    return prove_rule(_rules_of(shelf)[at], wide=wide)
