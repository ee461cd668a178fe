"""The profile of an optimization, for its report."""

from dataclasses import replace
from typing import Any

from eqsat.breakdown.data import profile_of
from eqsat.checking.verify import verified_pairs
from eqsat.errors import EqsatError
from eqsat.files import Model
from eqsat.options import Options
from eqsat.reports.report import Report
from eqsat.running.pairing import Unlike

SECONDS, MOST_KERNELS = 0.3, 50


def profile_for(report: Report, original: Model, result: Model, options: Options) -> dict[str, Any]:
    """The keys of a report's data. That is written even if the models do not run."""
    if report.verdict is None:
        return {"not_profiled": "--no-verify runs nothing"}
    if not (report.verified or report.latency):
        return {"not_profiled": "the model could not be verified here"}
    latencies = (report.latency.before, report.latency.after) if report.latency else ()
    # A model that writes files would do so on each of thousands of calls.
    options = replace(options, allow_outside=False)
    try:
        pair = verified_pairs(original, result, options)[0]
        subjects = pair.first, pair.second
        data = profile_of(
            subjects, options, SECONDS, latencies=latencies, most_kernels=MOST_KERNELS
        )
    except (EqsatError, Unlike) as error:
        return {"not_profiled": str(error).partition(";")[0]}
    return {"profile": data}
