"""What the settings ask of this stage, checked before any work is done."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

from eqsat.costs import CostModel
from eqsat.costs.machine import this_cpu
from eqsat.errors import InputError
from eqsat.ops.targets import TOOLS
from eqsat.options import Options
from eqsat.precision.metrics import named
from eqsat.precision.requests import distinct
from eqsat.precision.scoring import Metric
from eqsat.requests.request import Request

DEFAULT_ERROR = 0.05


@dataclass(frozen=True)
class Goal:
    precision: str
    budget: float
    requests: list[Request]
    metric: Metric | None
    costs: CostModel

    @property
    def has_bfloat16(self) -> bool:
        return self.costs.machine.has_bfloat16


def goal_of(options: Options) -> Goal | None:
    """None if the result is to stay as it is."""
    if options.precision is None:
        for name in ("calibration", "max_error", "metric"):
            if getattr(options, name) not in (None, ()):
                raise InputError(f"{name} has no use without a precision, such as --precision auto")
    if not options.lowers_precision:
        return None
    if not (requests := options.calibration or options.example_inputs):
        raise InputError(
            f"precision {options.precision} needs requests to measure its error on: "
            "give --example-inputs or --calibration"
        )
    if options.level < 2:
        raise InputError(f"level {options.level} keeps every bit, which no lower precision does")
    if options.target in TOOLS:
        raise InputError(
            f"a lower precision is for TensorFlow's kernels, not for the target {options.target}"
        )
    Thread(target=this_cpu, daemon=True).start()  # It mostly sleeps, and the answer is kept.
    return Goal(
        str(options.precision),
        DEFAULT_ERROR if options.max_error is None else options.max_error,
        distinct(requests),
        _metric_of(options.metric),
        CostModel(options),
    )


def _metric_of(given: str | Path | Callable[..., float] | None) -> Metric | None:
    if isinstance(given, str):
        return named(given)
    return _metric_in(given) if isinstance(given, Path) else given


def _metric_in(path: Path) -> Callable[..., float]:
    if path.suffix != ".py" and not path.is_file():
        raise InputError(
            "metric must be one of top1, kl, cosine, recall@K with K from 1 up, or a Python file: "
            f"{path.name!r}"
        )
    try:
        metric = runpy.run_path(str(path)).get("metric")
    except (Exception, SystemExit) as error:  # A user's own code.
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"the metric in {path} does not load: {cause}") from None
    if not callable(metric):
        raise InputError(f"{path} must define a function metric(expected, actual)")
    return metric
