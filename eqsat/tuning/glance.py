"""A short timing of a result against its original, for the summary."""

from dataclasses import replace

from eqsat.checking.inputs.feeds import Sampling, input_domains, plausible_request
from eqsat.checking.verify import verified_pairs
from eqsat.costs import CostModel
from eqsat.costs.machine import this_cpu
from eqsat.deadlines import MISSED
from eqsat.errors import InputError, listed, number_of, onednn_text
from eqsat.files import Model
from eqsat.ops.purity import TOUCHES_OUTSIDE
from eqsat.options import Options
from eqsat.reports.latency import BUSY, Inputs, Timing
from eqsat.reports.report import Report
from eqsat.requests.request import Request, decides_size, requests_for
from eqsat.running import Feeds
from eqsat.running.footprint import Footprint
from eqsat.running.local import Local
from eqsat.running.obstacles import obstacle
from eqsat.running.race import Race, Raced, Untimed, was_busy
from eqsat.running.session import PATIENCE, SECONDS, Session, Subject, place_for
from eqsat.running.workers import hired
from eqsat.tfapi import all_nodes
from eqsat.tfapi.runtime import uses_onednn
from eqsat.tuning.bench import latencies_of
from rewrites.ops import names

RACE = Race(seconds=0.15, least_heats=1, budget=1.5, limit=5)
MOST_BYTES = 500_000_000
"""A larger model and its result are not in memory at once."""
LONGEST = 600
"""The seconds that a call may take on a user's own request, which is unlikely to hang."""

_HARMLESS = names("""
    ReadFile MatchingFiles ImmutableConst Restore RestoreV2 RestoreSlice DecodeProtoV2 EncodeProto
    InitializeTableFromTextFile InitializeTableFromTextFileV2 Print PrintV2
""")
"""They only read the outside, or print to a worker's stream, so they may run thousands of times."""


def race_while_verifying(size: int, options: Options) -> Race | None:
    """For an original of so many bytes, if the sessions that verify a result can also time it."""
    is_alike = options.threads == 1 and _onednn(options) == uses_onednn()
    return RACE if is_alike and size <= MOST_BYTES and not options.allow_outside else None


def for_timing(options: Options, signature: str | None) -> Options:
    """Where the user has given no example inputs, a typical request of the calibration is one."""
    if any(request.is_asked_for for request in options.example_inputs):
        return options
    typical = requests_for(options.calibration, signature, ())[:1]
    return replace(options, example_inputs=(*typical,) or options.example_inputs)


def glance(
    original: Model, result: Model, report: Report, options: Options, raced: Raced | Untimed | None
) -> Report:
    """The report with its timing. The models are loaded only if they have not raced already."""
    if report.verdict is None:
        reason = "--no-verify runs nothing, but `eqsat bench` measures it"
        return replace(report, timing=Timing(None, reason))
    has_examples = any(decides_size(r, options.batch_size) for r in options.example_inputs)
    footprint, is_apart = None, report.before.bytes > MOST_BYTES
    try:
        if not isinstance(raced, Raced):
            race = replace(RACE, apart=is_apart)
            seconds = LONGEST if has_examples else PATIENCE * SECONDS
            subjects = _subjects(original, result, options)
            raced, footprint = _raced(subjects, options, race, seconds)
    except InputError as error:
        reason = str(error).partition(";")[0]
        is_hasty = MISSED in reason and not has_examples
        reason += f"; a call on --example-inputs may take {LONGEST} s" * is_hasty
        return replace(report, timing=Timing(None, reason))
    heats, feeds, request = raced
    kind = _kind(request, options)
    threads = number_of(options.threads, "thread")
    remark = f"on {kind} inputs{_rows(feeds)}, {threads}, {onednn_text(_onednn(options))}"
    turns = [turn for heat in heats for times in heat for turn in times.turns]
    remark += _other_cpu(report, options) + BUSY * was_busy(turns)
    latency = replace(latencies_of(heats, options.threads)[0], is_apart=is_apart)
    timing = Timing(latency, remark, kind)
    return replace(report, timing=timing, footprint=footprint or report.footprint)


def _kind(request: Request | None, options: Options) -> Inputs:
    if request is None:
        return "generated"
    if request in options.calibration:
        return "calibration"
    return "example" if request.is_asked_for else "warm-up"


def _rows(feeds: Feeds) -> str:
    """A ranker takes one row for the user, and many for the candidates."""
    rows = {len(value) for value in feeds.values() if value.ndim}
    return (
        f" of up to {max(rows)} rows" if len(rows) > 1 else "".join(f" of batch {n}" for n in rows)
    )


def _onednn(options: Options) -> bool:
    """On the machine that the result is for, which a profile may describe."""
    return CostModel(options).machine.onednn


def _other_cpu(report: Report, options: Options) -> str:
    """Asking for this one's features is slow, and they matter most to a lower precision."""
    if not options.cpu_features:
        return ""
    is_lowered = report.precision and report.precision.needs
    if is_lowered and (lacking := {*options.cpu_features} - this_cpu()[1]):
        return f", on this CPU, which LACKS {', '.join(sorted(lacking))}"
    return ", on this CPU whatever --cpu-features says"


def _subjects(original: Model, result: Model, options: Options) -> tuple[Subject, Subject]:
    if not (pairs := verified_pairs(original, result, options)):
        raise Untimed("the model has no signature to call")
    subjects = pairs[0].first, pairs[0].second
    for subject in subjects:
        if reason := obstacle(subject, options.allow_outside):
            raise Untimed(f"the model {reason}")
        prints = (node for node in all_nodes(subject.graph) if node.op == "PrintV2")
        has_file = any(b"file://" in node.SerializeToString() for node in prints)
        harmless = _HARMLESS - {"PrintV2"} if has_file else _HARMLESS
        if effects := subject.ops & TOUCHES_OUTSIDE - harmless:
            raise Untimed(f"timing would run {listed(sorted(effects), 3)} thousands of times")
    return subjects


def _raced(
    subjects: tuple[Subject, Subject],
    options: Options,
    race: Race,
    seconds: float,
) -> tuple[Raced, Footprint | None]:
    """In a worker, which has the setting that is asked for, and may crash."""
    onednn = _onednn(options)
    with hired(onednn, subjects[0].all_ops | subjects[1].all_ops) as worker:
        where = place_for(subjects, worker)
        if where is Local and onednn != uses_onednn():
            raise Untimed(f"no process here can run it with {onednn_text(onednn)}")

        def session(subject: Subject, *, served: bool = True) -> Session:
            return Session(subject, where, served=served, seconds=seconds, threads=options.threads)

        with session(subjects[0]) as first, session(subjects[1]) as second:
            sampling = Sampling.of(options)
            with session(subjects[0], served=False) as written:  # Its tables can be read.
                if failure := written.start():
                    raise Untimed(f"the original does not load: {failure.message}")
                domains = input_domains(subjects[0], written, sampling)
            entry, probe = plausible_request(first, domains, sampling)
            heats = [*race.run([first, second], entry, probe.feeds)]
    before, after = first.usage, second.usage
    footprint = Footprint.of(before, after) if before and after else None
    return Raced(heats, probe.feeds, probe.request), footprint
