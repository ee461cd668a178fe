"""Rules as a page of reference."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from eqsat.authoring.proving.record import recorded
from eqsat.errors import listed
from rewrites.language import Like, Rule, Through
from rewrites.language.wellformed import walk

PREFACE = """\
# Rule reference

`eqsat rules --markdown > docs/rules.md` writes this page. A heading is a rule set, and
`--enable`, `--disable` and `--only` take its name or that of a rule. Each rule is given with its
[numerics](levels.md), the lowest level at which it runs, and its priority; lower ones run first.
[Writing rules](writing-rules.md) explains the notation.

Each rule ends with what [`eqsat rules prove`](proofs.md) has shown: that it keeps the promise of
its numerics for every input, in so many cases near its examples, whose inputs have the dtypes
named. Nothing is claimed for other dtypes, shapes, attrs or constants, or beyond the
[limits of a proof](proofs.md#limits)."""


def by_set(rules: Iterable[Rule]) -> Iterator[tuple[str, list[Rule]]]:
    ordered = sorted(rules, key=lambda rule: rule.ruleset)
    return ((name, list(group)) for name, group in groupby(ordered, lambda rule: rule.ruleset))


def terms(rule: Rule) -> str:
    limits = ["CPU only"] * rule.cpu_only + ["only when tuning"] * rule.tuned_only
    limits += ["only for --forbid-ops"] * rule.fallback
    return ", ".join(
        [rule.numerics.name, f"level {rule.level}", f"priority {rule.priority}", *limits]
    )


def identity(rule: Rule) -> str:
    """With the ops that each variable for a family stands for."""
    parts = walk(rule.rewrite.patterns)
    families = {
        part.alias: sorted(part.types) for part in parts if isinstance(part, Like | Through)
    }
    meanings = [
        f"{alias} {'in' if ops[1:] else 'is'} {listed(ops, 5 if len(ops) > 8 else 8)}"
        for alias, ops in families.items()
    ]
    return "; ".join([repr(rule.rewrite), *meanings])


def _proved(rule: Rule) -> str:
    if (proof := recorded(rule, identity(rule))) is None:
        return ""
    text = f"Proved in {proof.bounds}" if proof else f"{proof.status.title()}: {proof.reason}"
    return f"\\\n  {text}."


def markdown(rules: Iterable[Rule]) -> str:
    blocks = [PREFACE]
    for name, members in by_set(rules):
        items = (
            f"- **{rule.name}** ({terms(rule)}). {' '.join(rule.doc.split())}".rstrip()
            + f"\\\n  `{identity(rule)}`{_proved(rule)}"
            for rule in members
        )
        blocks += [f"## {name}", "\n".join(items)]
    return "\n\n".join(blocks) + "\n"
