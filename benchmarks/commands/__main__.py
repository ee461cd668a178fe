"""Time each command in a new process on one core, and print the seconds as a Markdown table.

In brackets is the ratio to a process that loads the model in TensorFlow and answers once.
"""

import argparse
import compileall
import os
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

BASELINE, COPIES = "load and answer once", 2
ANSWER = Path(__file__).with_name("answer.py")

ALONE = {
    "import TensorFlow": "-c __import__('tensorflow')",
    "--help": "-m eqsat --help",
    "rules": "-m eqsat rules",
    "demo": "-m eqsat demo",
}
ON_RULES = {
    "rules check": "-m eqsat rules check --only {rules}",
    "rules prove": "-m eqsat rules prove --only {rules}",
}
ON_MODELS = {
    BASELINE: "{answer} {model} {request}",
    "inspect": "-m eqsat inspect {model}",
    "optimize": "-m eqsat optimize {model} -o {result}",
    "optimize --no-verify": "-m eqsat optimize {model} -o {result} --no-verify --force",
    "check": "-m eqsat check {model} {result}",
    "bench": "-m eqsat bench {model} {result} --example-inputs {request}",
    "explain": "-m eqsat explain {model}",
    "rules ablate": "-m eqsat rules ablate {model} --seconds 0",
    f"batch of {COPIES}": "-m eqsat batch {copies} -o {results} --report {page}",
    f"batch of {COPIES}, all skipped": "-m eqsat batch {copies} -o {results}",
}
COMMANDS = ALONE | ON_MODELS | ON_RULES
READS = dict.fromkeys(("check", "bench"), ("optimize --no-verify", "result"))
READS[f"batch of {COPIES}, all skipped"] = (f"batch of {COPIES}", "results")
RULES = {"small": "convert_log1p", "large": "convert_pow"}


class Input:
    """A column of the table: a model with a request, and a folder for what the commands write."""

    def __init__(self, model: Path, request: Path, folder: Path, rules: str | None = None) -> None:
        self.name, self.rules = model.stem, rules
        self.places = {"answer": ANSWER, "model": model, "request": request, "rules": rules}
        self.places |= {name: folder / name for name in ("copies", "results")}
        self.places |= {"result": folder / model.name, "page": folder / "page.html"}
        (folder / "copies").mkdir(parents=True)
        for number in range(COPIES):
            (folder / "copies" / f"{number}{model.name}").symlink_to(model.absolute())

    def seconds(self, name: str, clock: Callable[[], float]) -> float:
        """What a command reads of another's output is made first, if that one was not chosen."""
        earlier, place = READS.get(name, ("", "model"))
        if earlier and not self.places[place].exists():
            self.seconds(earlier, clock)
        start = clock()
        python(*(word.format(**self.places) for word in COMMANDS[name].split()))
        return clock() - start


def python(*arguments: object) -> None:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(done.args)} has failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def cpu_time() -> float:
    return os.times().children_user + os.times().children_system


def print_table(names: list[str], inputs: list[Input], clock: Callable[[], float]) -> None:
    print(f"| Command | {' | '.join(each.name for each in inputs)} |\n|---{'|--:' * len(inputs)}|")
    baselines: dict[Input, float] = {}
    for name in names:
        cells = []
        for at, each in enumerate(inputs):
            if (name in ALONE and at) or (name in ON_RULES and not each.rules):
                cells.append("")
                continue
            seconds = each.seconds(name, clock)
            if name == BASELINE:
                baselines[each] = seconds
            ratio = f" ({seconds / baselines[each]:.1f})" if name in ON_MODELS else ""
            cells.append(f"{seconds:.1f} s{ratio}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.commands", description=__doc__)
    parser.add_argument("names", nargs="*", help="commands or their first words; small; large")
    parser.add_argument(
        "--model",
        nargs=2,
        type=Path,
        action="append",
        default=[],
        metavar=("MODEL", "REQUEST.npz"),
        help="a SavedModel or a GraphDef of your own, in place of small and large",
    )
    parser.add_argument("--cpu", action="store_true", help="CPU seconds, for a busy machine")
    arguments = parser.parse_intermixed_args()
    given = set(arguments.names)
    words = {name: {name, name.lstrip("-").split()[0]} for name in COMMANDS}
    if unknown := given.difference(RULES, *words.values()):
        parser.error(f"no such name as {min(unknown)!r}; there is {', '.join([*COMMANDS, *RULES])}")
    chosen = {name for name in COMMANDS if given & words[name]} or set(COMMANDS)
    chosen |= {BASELINE} if chosen & ON_MODELS.keys() else set()
    built = [name for name in RULES if name in given] or ([] if arguments.model else [*RULES])

    for package in ("eqsat", "extract", "rewrites"):  # As an installation does.
        compileall.compile_dir(Path(find_spec(package).origin).parent, quiet=1)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if built:
            python("-m", "benchmarks.commands.inputs", folder, *built)
        models = {"small": folder / "small.pb", "large": folder / "large"}
        inputs = [
            Input(models[n], folder / f"{n}.npz", folder / f"for_{n}", RULES[n]) for n in built
        ]
        inputs += [Input(*own, folder / str(at)) for at, own in enumerate(arguments.model)]
        clock = cpu_time if arguments.cpu else time.perf_counter
        print_table([name for name in COMMANDS if name in chosen], inputs, clock)


if __name__ == "__main__":
    main()
