"""python -m benchmarks.precision {optimize,measure} MODELS WORK [NAME ...]

MODELS holds NAME/ and NAME.npz for each pretrained model. WORK keeps the forms.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np

import eqsat
from benchmarks.precision.requests import Request, requests_for
from benchmarks.precision.rival import Run, rivals
from benchmarks.pretrained.servers import tensorflow_loader

CALIBRATION, FRESH = 32, 16
PRECISIONS = ("float32", "bfloat16", "int8", "auto")


def requests(given: argparse.Namespace, name: str) -> tuple[list[Request], list[Request]]:
    """To calibrate on, and fresh ones."""
    if not given.requests:
        made = requests_for(given.models, name, CALIBRATION + FRESH)
        return made[:CALIBRATION], made[CALIBRATION:]
    folders = (given.requests / name / part for part in ("calibration", "fresh"))
    calibration, fresh = ([dict(np.load(f)) for f in sorted(x.glob("*.npz"))] for x in folders)
    return calibration, fresh


def optimize(given: argparse.Namespace, name: str) -> None:
    calibration, _ = requests(given, name)
    (work := given.work / name).mkdir(parents=True, exist_ok=True)
    for precision in given.precisions:
        settings = {"example_inputs": calibration[0], "verify": given.verify, "force": True}
        if precision != "float32":
            settings |= {"precision": precision, "calibration": calibration}
        report = eqsat.optimize_file(given.models / name, work / precision, **settings).report
        found = report.precision
        forms = found and (found.declined or dict(Counter(p.precision for p in found.lowered)))
        print(name, precision, f"{report.seconds:.0f} s", forms or "", flush=True)


def measure(given: argparse.Namespace, name: str) -> None:
    """The least CPU time of interleaved calls, and the error on requests that were never seen."""
    (calibration, fresh), load = requests(given, name), tensorflow_loader()
    runs: dict[str, Run] = {"original": load(given.models / name, 1)}
    runs |= {form: load(given.work / name / form, 1) for form in given.precisions}
    runs |= rivals(given.models / name, given.work / name, calibration)
    expected, seconds = _answers(runs["original"], fresh), dict.fromkeys(runs, np.inf)
    errors = {label: _error(expected, _answers(run, fresh)) for label, run in runs.items()}
    for label in given.rounds * [label for label in runs for _ in range(2)]:
        start = time.process_time()
        runs[label](fresh[0])
        seconds[label] = min(seconds[label], time.process_time() - start)
    wide = seconds.pop("original")
    cells = (f"{label} {wide / own:.2f} ({errors[label]:.3f})" for label, own in seconds.items())
    print(name, f"{1e3 * wide:.1f} ms", *cells, sep=" | ", flush=True)


def _answers(run: Run, sent: list[Request]) -> list[np.ndarray]:
    return [np.concatenate(values, None) for values in zip(*map(run, sent), strict=True)]


def _error(expected: list[np.ndarray], actual: list[np.ndarray]) -> float:
    pairs = zip(expected, actual, strict=True)
    return max(float(np.linalg.norm(b - a) / np.linalg.norm(a)) for a, b in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("step", choices=("optimize", "measure"))
    parser.add_argument("models", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--requests", type=Path, help="with NAME/calibration and NAME/fresh")
    parser.add_argument("--verify", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--rounds", type=int, default=12)
    given = parser.parse_args()
    for name in given.names or sorted(file.stem for file in given.models.glob("*.npz")):
        (optimize if given.step == "optimize" else measure)(given, name)


if __name__ == "__main__":
    main()
