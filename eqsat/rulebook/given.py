"""The rules that a user has asked for: what they admit, and why one was not used."""

import logging
from collections.abc import Collection, Mapping, Sequence

from eqsat.graphs.runs import Run
from eqsat.options import Options
from eqsat.rulebook.loading import installed_rules
from eqsat.rulebook.selecting import named
from rewrites.language import Rule
from rewrites.language.kinds import screens_of
from rewrites.layers.patches import SPARING
from rewrites.registry import built_in_rules

log = logging.getLogger(__name__)


def given_rules(options: Options, known: Sequence[Rule]) -> dict[str, list[Rule]]:
    """Each rule of `rules`, and each rule or set of `enable`, under the name that it was given."""
    present = {*built_in_rules(), *installed_rules()}
    own = {rule.name: [rule] for rule in known if rule not in present}
    enabled = {name: named([name], known) for name in options.enable}
    return own | {n: [r for r in known if r in rules] for n, rules in enabled.items() if rules}


def beyond_level(rules: Sequence[Rule], used: Collection[str], options: Options) -> list[Rule]:
    """The used rules that were asked for by name, and promise less than the level does."""
    names = {*options.enable, *options.only, *options.cleanup}
    asked = (r for r in rules if r.name in used and not names.isdisjoint((r.name, r.ruleset)))
    return [rule for rule in asked if rule.numerics > max(options.level, 1)]


def why_off(rule: Rule, options: Options) -> str:
    if not {rule.name, rule.ruleset}.isdisjoint(options.disable):
        return "It is switched off by --disable."
    if rule.tuned_only and not options.tune:
        return "It runs only with --tune."
    if rule.fallback:
        return "It runs only where --forbid-ops names its outermost op."
    if rule.level > options.level:
        return f"It runs from level {rule.level}: try --level {rule.level} or --enable {rule.name}."
    if rule.ruleset == SPARING and not options.only:
        return (
            "It runs only where a SavedModel's filters would take too much memory as constants: "
            f"try --enable {rule.name}."
        )
    return "It is switched off by --only."


def unused_rules(
    given: Mapping[str, Sequence[Rule]],
    ran: Sequence[Rule],
    runs: Sequence[Run],
    left_out: Collection[str],
    options: Options,
) -> dict[str, str]:
    """Why each shaped nothing, which is logged too. A set has the reason of its nearest rule."""
    names, unused = {rule.name for rule in ran}, {}

    def why(rule: Rule) -> tuple[int, str]:
        """With a rank: the lower, the nearer it came to being used."""
        if rule.name in left_out:
            return 0, "It changed the results, so verification left it out."
        if any(rule.name in run.fired for run in runs):
            return 1, "It applied, but lost on cost or size; `eqsat explain` says by how much."
        if faults := [run.faults[rule.name] for run in runs if rule.name in run.faults]:
            return 2, f"It failed {faults[-1]}."
        if places := [run.declined[rule.name] for run in runs if rule.name in run.declined]:
            return 3, f"It matched, but declined {places[-1]}."
        if rule.name in names:
            screens = " and ".join(screen.shown for screen in screens_of(rule.rewrite))
            where = screens and f" where {screens}"
            return 4, f"It found no match{where}; `eqsat explain` shows the nearest."
        return 5, why_off(rule, options)

    for name, rules in given.items():
        if not any(rule.name in run.rules for rule in rules for run in runs):
            _, unused[name] = min(map(why, rules))
            # Of a file of rules, most match nothing in any one model.
            is_odd = names.isdisjoint(r.name for r in rules) and not options.only + options.disable
            level = logging.WARNING if is_odd else logging.INFO
            log.log(level, "rule %s was not used. %s", name, unused[name])
    return unused
