"""`eqsat rules`, and its commands."""

import json
import sys
from collections import Counter
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Column, Table
from rich.text import Text

from eqsat.cli.explain import NOT_FOR_DRY_RUNS
from eqsat.cli.flags import names, with_settings
from eqsat.cli.terminal import console, errors, plain, working
from eqsat.errors import InputError
from eqsat.startup import load_tensorflow

if TYPE_CHECKING:
    from rewrites.language import Rule

COLOURS = {"passed": "green", "wrong": "bold red", "untested": "yellow"}
PROOF_COLOURS = {"proved": "green", "refuted": "bold red", "undecided": "yellow"}
WRONG, UNTESTED = 1, 3

Only = Annotated[
    list[str] | None, typer.Option("--only", metavar="A,B", help="Just these rules or rule sets.")
]
Files = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[FILE.py]...", help="Your rules. By default, the built-in ones."),
]
Libraries = Annotated[
    list[Path] | None,
    typer.Option("--load-op-library", metavar="FILE.so", help="Register custom ops."),
]

commands = typer.Typer(rich_markup_mode=None)


def _chosen(rules: list["Rule"], only: list[str] | None) -> list["Rule"]:
    from eqsat.rulebook import named

    wanted = named(names(only), rules) if only else set(rules)
    return [rule for rule in rules if rule in wanted]


@commands.callback(invoke_without_command=True)
def listing(
    context: typer.Context,
    files: Annotated[
        list[Path] | None,
        typer.Option("--rules", metavar="FILE.py", help="List the rules of this file too."),
    ] = None,
    only: Only = None,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="As a page of docs.")] = False,
) -> None:
    """List the rules; or check or prove them, or weigh them on a model."""
    if context.invoked_subcommand:
        if files or only or as_markdown:
            raise InputError(f"options go after `{context.invoked_subcommand}`")
        return
    from eqsat.authoring.reference import by_set, identity, markdown, terms
    from eqsat.rulebook import known_rules

    if files:
        load_tensorflow()
    rules = _chosen(known_rules(files or ()), only)
    if as_markdown:
        typer.echo(markdown(rules).encode(), nl=False)
        return
    for name, members in by_set(rules):
        console.print(plain(name, "bold"))
        for rule in members:
            console.print(
                Text.assemble(plain(f"  {rule.name}", "cyan"), (f"  {terms(rule)}", "dim"))
            )
            console.print(plain(f"    {identity(rule)}"), soft_wrap=True)


@commands.command()
def check(
    files: Files = None,
    only: Only = None,
    graphs: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many graphs to try each rule on.")
    ] = 300,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="For other graphs and values.")] = 0,
    libraries: Libraries = None,
) -> None:
    """Test rules in TensorFlow against their declared numerics.

    Exits with 1 if a rule is wrong, or else with 3 if one could not be tested.
    """
    load_tensorflow()
    from eqsat.authoring.soundness.isolated import Shelf, check_apart

    shelf = Shelf(tuple(files or ()), tuple(libraries or ()))
    rules = shelf.rules()
    chosen = [(rules.index(rule), rule) for rule in _chosen(rules, only)]
    counts: Counter[str] = Counter()
    with closing(check_apart(shelf, chosen, graphs, seed)) as verdicts:
        for _, rule in chosen:
            with errors.status(plain(f"Checking {rule.name}")):
                verdict = next(verdicts)
            counts[verdict.status] += 1
            status = (f"{verdict.status:9}", COLOURS[verdict.status])
            console.print(Text.assemble(status, plain(verdict.headline)), soft_wrap=True)
            for line in verdict.counterexample:
                console.print(plain(f"{'':9}{line}"), soft_wrap=True)
    console.print(", ".join(f"{counts[status]} {status}" for status in COLOURS if counts[status]))
    raise typer.Exit(WRONG if counts["wrong"] else UNTESTED if counts["untested"] else 0)


@commands.command()
def prove(
    files: Files = None,
    only: Only = None,
    wide: Annotated[
        bool | None,
        typer.Option(
            "--wide/--narrow", help="Which bounds. By default wide for your rules, else narrow."
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each rule's status as JSON.")
    ] = False,
    libraries: Libraries = None,
) -> None:
    """Prove that rules keep their numerics for every input, on all graphs near their examples.

    Exits with 1 if a rule is refuted, or else with 3 if one is undecided.
    """
    load_tensorflow()
    from eqsat.authoring.soundness.isolated import Shelf, prove_apart

    shelf = Shelf(tuple(files or ()), tuple(libraries or ()))
    with redirect_stdout(sys.stderr):  # A file of rules may print.
        rules = shelf.rules()
    chosen = [(rules.index(rule), rule) for rule in _chosen(rules, only)]
    found = {}
    with closing(prove_apart(shelf, chosen, bool(files) if wide is None else wide)) as proofs:
        for _, rule in chosen:
            with errors.status(plain(f"Proving {rule.name}")):
                proof = found[rule.name] = next(proofs)
            if not as_json:
                status = (f"{proof.status:10}", PROOF_COLOURS[proof.status])
                headline = plain(f"{rule.name} ({proof.numerics}): {proof.reason}")
                console.print(Text.assemble(status, headline), soft_wrap=True)
                for line in proof.details:
                    console.print(plain(f"{'':10}{line}"), soft_wrap=True)
    counts = Counter[str](proof.status for proof in found.values())
    if as_json:
        print(json.dumps({name: proof.to_dict() for name, proof in found.items()}, indent=2))
    else:
        console.print(", ".join(f"{counts[s]} {s}" for s in PROOF_COLOURS if counts[s]))
    raise typer.Exit(WRONG if counts["refuted"] else UNTESTED if counts["undecided"] else 0)


@commands.command()
@with_settings(without=(*NOT_FOR_DRY_RUNS, "debug"))
def ablate(
    model: Annotated[Path, typer.Argument(help="A GraphDef, a MetaGraph or a SavedModel folder.")],
    seconds: Annotated[
        float, typer.Option(min=0, help="How long each session is timed; 0 for costs alone.")
    ] = 0.5,
    *,
    settings: dict[str, Any],
) -> None:
    """Show what each rule set contributes to a model.

    Each set that shapes the result is left out in turn; the rest are not listed.
    """
    load_tensorflow()
    from eqsat.authoring import ablation
    from eqsat.authoring.explaining.record import UNITS
    from eqsat.options import Options
    from eqsat.pipeline import read
    from eqsat.rewriting import rules_for

    options = Options.of(**settings)
    original = read(model, options)
    rules = rules_for(original, options)
    with working("Ablating"):
        full, *others = ablation.ablate(original, rules, options, seconds)
    headings = ("nodes", f"cost, {UNITS[options.objective]}", "relative", "measured latency")
    figures = (Column(heading, justify="right") for heading in headings)
    table = Table(Column(overflow="fold"), *figures, box=None, pad_edge=False)
    table.add_row(full.label, str(full.nodes), f"{full.cost:,.1f}", "1.00", style="bold")
    for row in [others[0], *sorted(others[1:], key=lambda row: -row.cost)]:
        change = f"{row.cost / full.cost:.2f}" if full.cost else ""
        measured = ""
        if timed := row.latency:
            mid, low, high = (1 / ratio for ratio in (timed.ratio, timed.high, timed.low))
            measured = f"{mid:.2f} ({low:.2f} to {high:.2f})"
        table.add_row(plain(row.label), str(row.nodes), f"{row.cost:,.1f}", change, measured)
    console.print(table)
    if any(row.latency for row in others):
        console.print("Latency is relative to that with all rules, with its range over sessions.")
