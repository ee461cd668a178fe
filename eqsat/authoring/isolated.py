"""Checking and proving rules in another process, since a kernel may abort on odd inputs.

Only that process loads the rules and TensorFlow, so this module imports both late.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from eqsat.authoring.verdict import RuleVerdict, Status
from eqsat.deadlines import Overdue
from eqsat.isolation import Crashed, Interpreter
from eqsat.progress import counted
from eqsat.startup import load_tensorflow

if TYPE_CHECKING:
    from rewrites.language import Rule


class Judge(NamedTuple):
    function: str
    statuses: tuple[Status, Status, Status]
    """Of a right rule, a wrong one, and one of which it cannot tell."""
    seconds: float
    """For each graph of a rule."""


CHECK = Judge("eqsat.authoring.soundness.search:check_rule", ("passed", "wrong", "untested"), 30)
PROVE = Judge("eqsat.authoring.proving.prove:prove_rule", ("proved", "refuted", "undecided"), 600)


@dataclass(frozen=True)
class RuleSource:
    """Rules that a process can load for itself: those of the files, or the built-in ones."""

    files: tuple[Path, ...]
    only: tuple[str, ...]
    op_libraries: tuple[Path, ...]


def judge_apart(
    source: RuleSource,
    judge: Judge,
    settings: Mapping[str, Any],
    working_on: Callable[[str], AbstractContextManager],
) -> Iterator[RuleVerdict]:
    """A verdict for each rule, reached within the context that `working_on` gives for its name."""
    with closing(Interpreter(judge.seconds)) as interpreter:
        for at, (name, numerics) in enumerate(counted("rule", interpreter.call(_listed, source))):
            try:
                with working_on(name):
                    verdict = interpreter.call(_judged, source, at, judge, settings)
            except (Crashed, Overdue) as crash:
                reason = f"{crash} on one of its graphs"
                verdict = RuleVerdict(name, numerics, judge.statuses[2], reason)
            yield verdict


@cache
def _rules_of(source: RuleSource) -> list["Rule"]:
    load_tensorflow()
    from eqsat.files.read import load_op_libraries
    from eqsat.rulebook import known_rules, named
    from eqsat.rulebook.loading import load_rules

    load_op_libraries(source.op_libraries)
    rules = load_rules(source.files) if source.files else known_rules()
    wanted = named(source.only, rules) if source.only else rules
    return [rule for rule in rules if rule in wanted]


def _listed(source: RuleSource) -> list[tuple[str, str]]:
    return [(rule.name, rule.numerics.name) for rule in _rules_of(source)]


def _judged(source: RuleSource, at: int, judge: Judge, settings: Mapping[str, Any]) -> RuleVerdict:
    return resolve_name(judge.function)(_rules_of(source)[at], **settings)
