"""Time recommenders as they are served, and print a table. Forms are kept for the next run."""

import argparse
import os
import sys
from pathlib import Path
from statistics import geometric_mean

from eqsat.startup import load_tensorflow


def table(rows: dict[str, dict[str, float]]) -> str:
    """The first figure of a row is a time, and the others are ratios."""
    labels = [*next(iter(rows.values()))]
    lines = [["Model", *labels], [":--", *["--:"] * len(labels)]]
    lines += [[name, *(f"{row[label]:.2f}" for label in labels)] for name, row in rows.items()]
    means = (geometric_mean(row[label] for row in rows.values()) for label in labels[1:])
    lines.append(["**Geometric mean**", "", *(f"**{mean:.2f}**" for mean in means)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.recommenders", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help="by default, all")
    parser.add_argument("--models", type=Path, default=Path("build/recommenders"), metavar="DIR")
    parser.add_argument("--results", type=Path, default=Path("build/forms"), metavar="DIR")
    parser.add_argument("--sessions", type=int, default=3, help="how often each form is loaded")
    parser.add_argument("--clients", type=int, default=4, help="on 2 threads; 0 for no such test")
    parser.add_argument("--onednn", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--prepare", action="store_true", help="build and optimize; time nothing")
    settings = parser.parse_args()
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(settings.onednn))
    load_tensorflow()
    from benchmarks.recommenders.models import MODELS
    from benchmarks.recommenders.trial import Trial, WrongAnswer

    if unknown := set(settings.names) - MODELS.keys():
        parser.error(f"no such name as {min(unknown)!r}; there is {', '.join(MODELS)}")
    rows = {}
    for name in settings.names or MODELS:
        trial = Trial(name, settings.models, settings.results)
        try:
            trial.prepare()
        except WrongAnswer as error:
            sys.exit(str(error))
        if not settings.prepare:
            rows[name] = trial.figures(settings.sessions, settings.clients)
        print(f"{name} done", file=sys.stderr)
    if rows:
        print(table(rows))


if __name__ == "__main__":
    main()
