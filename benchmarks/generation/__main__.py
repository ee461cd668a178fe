"""python -m benchmarks.generation {export,optimize,measure} WORK [NAME ...]"""

import argparse
import time
from pathlib import Path

import numpy as np

from benchmarks.generation.export import MODELS, PROMPT_TOKENS, export
from benchmarks.precision.requests import Request, passages
from benchmarks.pretrained.servers import tensorflow_loader

CALIBRATION, FRESH, TIMED = 32, 48, 6
BUDGET = 0.1
FORMS = ("jit_compile", "original", "float32", "auto")


def requests(name: str) -> list[Request]:
    """Those to calibrate on, and then the fresh ones."""
    (source, prompt, _), rng = MODELS[name], np.random.default_rng(0)
    every = passages(source.repository, PROMPT_TOKENS, CALIBRATION + FRESH, rng, prompt)
    return [{"input_ids": ids, "attention_mask": np.ones_like(ids)} for ids in every]


def optimize(name: str, work: Path) -> None:
    import eqsat

    settings = {"example_inputs": requests(name)[:CALIBRATION], "force": True}
    for form, more in (("float32", {}), ("auto", {"precision": "auto", "max_error": BUDGET})):
        report = eqsat.optimize_file(work / "original", work / form, **settings, **more).report
        print(name, form, f"{report.seconds:.0f} s", flush=True)


def measure(name: str, work: Path) -> None:
    """The least CPU time of interleaved calls, and the share of tokens that change."""
    from eqsat.precision.decisions import tokens

    fresh, load = requests(name)[CALIBRATION:], tensorflow_loader()
    runs = {form: load(work / form, 1) for form in FORMS}
    answers = {form: [run(request)[0] for request in fresh] for form, run in runs.items()}
    seconds = {form: np.full(TIMED, np.inf) for form in FORMS}
    for at in [*range(TIMED)] * 3:
        for form, run in runs.items():
            start = time.process_time()
            run(fresh[at])
            seconds[form][at] = min(seconds[form][at], time.process_time() - start)
    for form in FORMS:
        rows = zip(answers["original"], answers[form], fresh, strict=True)
        changed, made = np.sum([tokens(a, b, asked["input_ids"]) for a, b, asked in rows], 0)
        own, rival = seconds[form].mean(), seconds["jit_compile"].mean()
        print(name, form, f"{1e3 * own:.0f} ms, {rival / own:.2f}, {changed} of {made} tokens")


def main() -> None:
    steps = {step.__name__: step for step in (export, optimize, measure)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("work", type=Path)
    parser.add_argument("names", nargs="*")
    given = parser.parse_args()
    for name in given.names or MODELS:
        steps[given.step](name, given.work / name)


if __name__ == "__main__":
    main()
