"""`eqsat explain`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Column, Table

from eqsat.atomic import atomic_path
from eqsat.cli.flags import with_settings
from eqsat.cli.terminal import console, plain, say, working
from eqsat.errors import InputError
from eqsat.paths import uses_settings, will_write
from eqsat.startup import load_tensorflow

if TYPE_CHECKING:
    from eqsat.authoring.explaining.record import Record
    from rewrites.language import Rule

NOT_FOR_DRY_RUNS = ("verify", "force", "tune", "tune_budget", "profile", "time_limit", "log_file")


@with_settings(without=(*NOT_FOR_DRY_RUNS, "allow_outside"))
def explain(
    model: Annotated[Path, typer.Argument(help="A graph file, a SavedModel or a Keras file.")],
    rule: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where this rule or set fired, and why not.")
    ] = None,
    node: Annotated[
        str | None, typer.Option(metavar="NAME", help="The alternatives for this node.")
    ] = None,
    dot: Annotated[
        Path | None, typer.Option(metavar="FILE.dot", help="Draw the e-graph around --node.")
    ] = None,
    depth: Annotated[int, typer.Option(min=0, metavar="N", help="How far --dot reaches.")] = 2,
    limit: Annotated[
        int, typer.Option(min=1, metavar="N", help="Places to show of each kind.")
    ] = 5,
    *,
    settings: dict[str, Any],
) -> None:
    """Say what the rules did to a model, and why. Nothing is verified or written."""
    if dot and not (node and dot.suffix.lower() in (".dot", ".gv")):
        raise InputError("--dot takes a .dot file, and needs --node to say what to draw")
    load_tensorflow()
    from eqsat.authoring.explaining.record import record
    from eqsat.authoring.explaining.rules import explain_rule, tally
    from eqsat.files import read_model
    from eqsat.options import Options
    from eqsat.rewriting import rules_for
    from eqsat.rulebook import known_rules, named
    from eqsat.rulebook.given import why_off
    from eqsat.running.requests import with_requests

    options = Options.of(**settings)
    if dot:
        will_write(dot, "the drawing")
    uses_settings(vars(options))
    known = known_rules(options.rules)
    asked = named([rule] if rule else [], known)
    with working("Optimizing"):
        original = read_model(model, options)
        options, _ = with_requests(original, options)
        selected = {r.name: r for r in rules_for(original, options, known)}
        records = record(original, list(selected.values()), options)
    if rule and not asked:
        console.print(plain(f"{rule} is no rule: the e-graph merges equal nodes by itself."))
    for each in (r for r in known if r in asked):
        say(f"{each.name}: {each.rewrite!r}", "bold")
        ran = selected.get(each.name)
        lines = list(explain_rule(ran, records, limit)) if ran else [why_off(each, options)]
        is_idle_member = ran and len(asked) > 1 and not any(tally(ran, records))
        for line in lines[:1] if is_idle_member else lines:
            say(f"  {line}")
    if node:
        _show_node(node, records, limit, dot, depth)
    if not (rule or node):
        _show_tallies(list(selected.values()), records)


def _show_tallies(rules: Sequence[Rule], records: Sequence[Record]) -> None:
    from eqsat.authoring.explaining.rules import tally

    counts = (Column(name, justify="right") for name in ("used", "not used", "declined"))
    table = Table(Column("rule", overflow="fold"), *counts, box=None, pad_edge=False)
    tallies = {rule.name: tally(rule, records) for rule in rules}
    for name in sorted(tallies, key=tallies.__getitem__, reverse=True):
        if any(tallies[name]):
            table.add_row(plain(name), *map(str, tallies[name]))
    console.print(table)
    console.print("--rule NAME says where and why; --node NAME shows a node's alternatives.")


def _show_node(
    name: str, records: Sequence[Record], limit: int, dot: Path | None, depth: int
) -> None:
    from eqsat.authoring.explaining.drawing import draw
    from eqsat.authoring.explaining.nodes import alternatives, find_class, kind, refusals_at

    record, eclass = find_class(name, records)
    say(f"{name}: {kind(eclass)}", "bold")
    for formula, remark, is_chosen in alternatives(record, eclass, limit):
        say(f"  {formula}", "green" * is_chosen)
        say(f"    {remark}")
    for rule, reason in refusals_at(record, eclass).items():
        say(f"  {rule} declined: {reason}", "dim")
    if dot:
        with atomic_path(dot) as staged:
            staged.write_text(draw(record, eclass, depth), encoding="utf-8")
        say(f"Wrote {dot}; render it with `dot -Tsvg`.")
