"""A short timing of a result against its original, for the summary."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from eqsat.checking.verify import verified_pairs
from eqsat.egraph.lift.feeds import TYPICAL_BATCH
from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.options import Options
from eqsat.reports.latency import BUSY, Timing
from eqsat.reports.report import Report
from eqsat.tfapi.runtime import uses_onednn
from eqsat.tuning.bench import Untimed, contenders_of, running
from eqsat.tuning.race import LEAST_CALLS, Call, Contender, race

SECONDS_A_SESSION = 0.15
USUAL_SECONDS, MOST_SECONDS = 4, 20
"""No third session starts that would pass the first, and no call after the second."""
MOST_BYTES = 500_000_000
"""Both models are in memory at once."""
LEAST_SHARE = 0.75
"""Of a core. With less, other programs have had a part in the times."""

_TOO_SLOW = "timing it takes long; `eqsat bench` does that"


def glance(original: Model, result: Model, report: Report, options: Options) -> Timing:
    if reason := _obstacle(report, options):
        return Timing(None, reason)
    start, spent = time.monotonic(), time.process_time()
    try:
        pair = verified_pairs(original, result, options)[0]
        # A model that writes files would do so on each of thousands of calls.
        inside = replace(options, allow_outside=False)
        contenders, inputs = contenders_of([pair.first, pair.second], inside)
        bounded = [_bounded(contender, start + MOST_SECONDS) for contender in contenders]
        with running():
            [latency] = race(
                bounded, options.threads, SECONDS_A_SESSION, deadline=start + USUAL_SECONDS
            )
    except InputError as error:
        return Timing(None, str(error).partition(";")[0])
    is_busy = time.process_time() - spent < LEAST_SHARE * (time.monotonic() - start)
    threads = f"{options.threads} thread{'s' * (options.threads > 1)}"
    remark = f"on {inputs}, {threads}, oneDNN {'on' if uses_onednn() else 'off'}"
    return Timing(latency, remark + BUSY * is_busy)


def _obstacle(report: Report, options: Options) -> str | None:
    if report.verdict is None:
        return "--no-verify runs nothing"
    if not report.verified:
        return "the model could not be verified here"
    if any(finding.problem.startswith("the call fails") for finding in report.misserved):
        return "the original fails as served"
    if options.onednn not in (None, uses_onednn()):
        return f"oneDNN is {'off' if options.onednn else 'on'} here"
    estimate = report.estimate
    seconds = LEAST_CALLS * (estimate.before + estimate.after) if estimate else 0
    if not (options.batch_size or options.example_inputs):
        seconds /= TYPICAL_BATCH  # Costs assume that batch, and timing a single row.
    return _TOO_SLOW if seconds > MOST_SECONDS or report.before.bytes > MOST_BYTES else None


def _bounded(contender: Contender, deadline: float) -> Contender:
    @contextmanager
    def bounded() -> Iterator[Call]:
        with contender() as call:

            def in_time() -> object:
                if time.monotonic() > deadline:
                    raise Untimed(_TOO_SLOW)
                return call()

            yield in_time

    return bounded
