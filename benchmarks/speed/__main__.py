"""Time the benchmark's models, and write table.md and plot.png. A second run resumes the first."""

import argparse
import os
from pathlib import Path

from eqsat.startup import load_tensorflow


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help="by default, all")
    parser.add_argument("--models", type=Path, default=Path("build/models"), metavar="DIR")
    parser.add_argument("--results", type=Path, default=Path("build/speed"), metavar="DIR")
    parser.add_argument("--rivals", default="grappler,xla,eqsat", help="of these, and tuned")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--sessions", type=int, default=3, help="how often each form is loaded")
    parser.add_argument("--onednn", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--prepare", action="store_true", help="build and optimize; time nothing")
    arguments = parser.parse_args()
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(arguments.onednn))
    load_tensorflow()
    from benchmarks.speed.forms import RIVALS
    from benchmarks.speed.models import MODELS
    from benchmarks.speed.summary import plot, read_results, table
    from benchmarks.speed.trial import Trial

    rivals = arguments.rivals.split(",")
    for given, known in ((arguments.names, MODELS), (rivals, RIVALS)):
        if unknown := set(given) - known.keys():
            parser.error(f"no such name as {min(unknown)!r}; there is {', '.join(known)}")
    for name in arguments.names or MODELS:
        trial = Trial(name, arguments.models, arguments.results, arguments.threads)
        for rival in rivals:
            if failure := trial.prepare(rival)["failure"]:
                print(f"{name} with {rival}: {failure}")
        if not arguments.prepare:
            trial.time(rivals, arguments.sessions)
        print(f"{name} done", flush=True)
    if not arguments.prepare:
        results = read_results(arguments.results, [*MODELS])
        (arguments.results / "table.md").write_text(table(results))
        plot(results, arguments.results / "plot.png")
        print(table(results))


if __name__ == "__main__":
    main()
