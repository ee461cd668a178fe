"""Measure kernels on this machine, and fit the prices of its instruction set to them.

    TF_ENABLE_ONEDNN_OPTS=0 python -m benchmarks.costs build/eigen.json
    TF_ENABLE_ONEDNN_OPTS=1 python -m benchmarks.costs build/onednn.json

The argument keeps the measurements, so that a run can be resumed and a fit repeated for free.
"""

import argparse
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

os.environ["TF_OVERRIDE_GLOBAL_THREADPOOL"] = "1"

import numpy as np
from scipy.optimize import nnls

from benchmarks.costs.samples import samples
from eqsat.costs.kernels import Work, signature
from eqsat.costs.machine import PRICES_FILE, Machine
from eqsat.costs.work import work_of
from eqsat.options import Options
from eqsat.tuning.kernels import time_of


def fit(works: Sequence[Work], times: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
    """The prices, none negative, with the least relative errors; and predicted over measured."""
    kinds = sorted({kind for work in works for kind, amount in work.items() if amount})
    relative = np.array([[work.get(kind, 0) for kind in kinds] for work in works]) / times[:, None]
    scale = np.linalg.norm(relative, axis=0)
    weights = np.ones(len(works))
    for _ in range(6):
        # Reweighting makes half as bad as double, and keeps outliers from bending the rest.
        prices = nnls(relative / scale * weights[:, None], weights, maxiter=50_000)[0] / scale
        ratios = np.maximum(relative @ prices, 0.05)
        weights = (ratios * np.maximum(np.abs(np.log(ratios)), 0.15)) ** -0.5
    return {kind: float(f"{p:.4g}") for kind, p in zip(kinds, prices, strict=True)}, ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measurements", type=Path)
    parser.add_argument("--again", action="store_true", help="measure again, and keep the lesser")
    arguments = parser.parse_args()
    path = arguments.measurements
    known = json.loads(path.read_text()) if path.exists() else {}
    rows = []
    try:
        for family, kernels in samples():
            key = signature(kernels)
            if key not in known or arguments.again:
                known[key] = min(filter(None, (time_of(kernels), known.get(key))), default=None)
            if known[key]:
                rows.append((family, work_of(kernels), known[key]))
    finally:
        path.write_text(json.dumps(known, indent=0))
    families, works, times = zip(*rows, strict=True)
    prices, ratios = fit(works, np.array(times))
    stored, machine = json.loads(PRICES_FILE.read_text()), Machine.of(Options())
    stored["tables"][machine.table][machine.runtime] |= prices
    PRICES_FILE.write_text(json.dumps(stored, indent=1) + "\n")
    errors = defaultdict(list)
    for family, error in zip(families, np.expm1(np.abs(np.log(ratios))), strict=True):
        errors[family].append(error)
        errors["all"].append(error)
    print(f"{'family':22}kernels  median error  90th percentile")
    for family, found in sorted(errors.items()):
        print(f"{family:22}{len(found):7}{np.median(found):14.0%}{np.quantile(found, 0.9):17.0%}")


if __name__ == "__main__":
    main()
