"""A short timing of a result against its original, for the summary."""

from dataclasses import replace

from eqsat.checking.verify import verified_pairs
from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.options import Options
from eqsat.reports.latency import BUSY, Timing
from eqsat.reports.report import Report
from eqsat.running.race import Race, Raced, Untimed
from eqsat.running.session import Session
from eqsat.tfapi.runtime import uses_onednn
from eqsat.tuning.bench import latencies_of, request_to

RACE = Race(seconds=0.15, least_heats=1, budget=1.5, limit=20)
MOST_BYTES = 500_000_000
"""Both models are in memory at once."""
LEAST_SHARE = 0.75
"""Of a core. With less, other programs have had a part in the times."""


def race_while_verifying(size: int, options: Options) -> Race | None:
    """For an original of so many bytes, if the sessions that verify a result can also time it."""
    is_alike = options.threads == 1 and not options.allow_outside
    return RACE if is_alike and not _obstacle(size, options) else None


def glance(
    original: Model, result: Model, report: Report, options: Options, raced: Raced | Untimed | None
) -> Timing:
    """The models are loaded only if they have not raced already."""
    if report.verdict is None:
        return Timing(None, "--no-verify runs nothing")
    if not report.verified:
        return Timing(None, "the model could not be verified here")
    if any(finding.problem.startswith("the call fails") for finding in report.misserved):
        return Timing(None, "the original fails as served")
    if reason := _obstacle(report.before.bytes, options):
        return Timing(None, reason)
    try:
        if isinstance(raced, Untimed):
            raise raced
        heats, feeds = raced or _raced(original, result, options)
    except InputError as error:
        return Timing(None, str(error).partition(";")[0])
    rows = next((f" of batch {len(value)}" for value in feeds.values() if value.ndim), "")
    inputs = f"{'example' if options.example_inputs else 'generated'} inputs{rows}"
    threads = f"{options.threads} thread{'s' * (options.threads > 1)}"
    remark = f"on {inputs}, {threads}, oneDNN {'on' if uses_onednn() else 'off'}"
    turns = [turn for heat in heats for times in heat for turn in times.turns]
    is_busy = sum(t.on_a_core for t in turns) < LEAST_SHARE * sum(t.total for t in turns)
    return Timing(latencies_of(heats, options.threads)[0], remark + BUSY * is_busy)


def _raced(original: Model, result: Model, options: Options) -> Raced:
    pair = verified_pairs(original, result, options)[0]
    subjects = pair.first, pair.second
    # A model that writes files would do so on each of thousands of calls.
    entry, feeds, _ = request_to(subjects, replace(options, allow_outside=False))
    sessions = [Session(subject, served=True, threads=options.threads) for subject in subjects]
    return Raced([*RACE.run(sessions, entry, feeds)], feeds)


def _obstacle(size: int, options: Options) -> str | None:
    if options.onednn not in (None, uses_onednn()):
        return f"oneDNN is {'off' if options.onednn else 'on'} here"
    return "timing it takes long; `eqsat bench` does that" if size > MOST_BYTES else None
