"""`eqsat rules`, and its commands."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Column, Table
from rich.text import Text

from eqsat.cli.explain import NOT_FOR_DRY_RUNS
from eqsat.cli.flags import names, with_settings
from eqsat.cli.terminal import console, plain, say, working
from eqsat.errors import InputError
from eqsat.progress import tracked
from eqsat.startup import load_tensorflow

if TYPE_CHECKING:
    from eqsat.authoring.isolated import Judge

COLOURS = ("green", "bold red", "yellow")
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
    from eqsat.rulebook import known_rules, named

    if files:
        load_tensorflow()
    rules = known_rules(files or ())
    wanted = named(names(only), rules) if only else rules
    rules = [rule for rule in rules if rule in wanted]
    if as_markdown:
        typer.echo(markdown(rules).encode(), nl=False)
        return
    for name, members in by_set(rules):
        console.print(plain(name, "bold"))
        for rule in members:
            console.print(
                Text.assemble(plain(f"  {rule.name}", "cyan"), (f"  {terms(rule)}", "dim"))
            )
            say(f"    {identity(rule)}")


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
    from eqsat.authoring.isolated import CHECK

    _judge(CHECK, {"graphs": graphs, "seed": seed}, files, only, libraries)


@commands.command()
def prove(
    files: Files = None,
    only: Only = None,
    wide: Annotated[
        bool | None,
        typer.Option("--wide/--narrow", help="By default wide for your rules, else narrow."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each rule's status as JSON.")
    ] = False,
    libraries: Libraries = None,
) -> None:
    """Prove that rules keep their numerics for every input, on all graphs near their examples.

    Exits with 1 if a rule is refuted, or else with 3 if one is undecided.
    """
    from eqsat.authoring.isolated import PROVE

    _judge(PROVE, {"wide": bool(files) if wide is None else wide}, files, only, libraries, as_json)


def _judge(
    judge: "Judge",
    settings: dict[str, Any],
    files: Files,
    only: Only,
    libraries: Libraries,
    as_json: bool = False,
) -> None:
    from eqsat.authoring.isolated import RuleSource, judge_apart

    source = RuleSource(tuple(files or ()), tuple(names(only or [])), tuple(libraries or ()))
    colours, width = dict(zip(judge.statuses, COLOURS, strict=True)), len(judge.statuses[2]) + 1
    verdicts = []
    with tracked("Judging"):
        for verdict in judge_apart(source, judge, settings, working):
            verdicts.append(verdict)
            if not as_json:
                status = (verdict.status.ljust(width), colours[verdict.status])
                console.print(Text.assemble(status, plain(verdict.headline)), soft_wrap=True)
                for line in verdict.details:
                    say(" " * width + line)
    counts = Counter(verdict.status for verdict in verdicts)
    if as_json:
        print(json.dumps({verdict.name: verdict.to_dict() for verdict in verdicts}, indent=2))
    else:
        console.print(", ".join(f"{counts[s]} {s}" for s in judge.statuses if counts[s]))
    _, wrong, untold = map(counts.get, judge.statuses)
    raise typer.Exit(WRONG if wrong else UNTESTED if untold else 0)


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
    from eqsat.files import read_model
    from eqsat.options import Options
    from eqsat.rewriting import rules_for

    options = Options.of(**settings)
    original = read_model(model, options)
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
