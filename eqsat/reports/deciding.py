"""Whether a result is worth deploying, and on what. Only a measurement says that it is not."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.filesize import decimal

from eqsat.costs import Machine
from eqsat.errors import listed
from eqsat.files import Model
from eqsat.ops.targets import TOOLS, lacking_ops
from eqsat.options import Options
from eqsat.reports.latency import LITTLE
from eqsat.reports.needs import cpu_needs, needs_of
from eqsat.reports.report import Report, Worth
from eqsat.shields.mended import changes_answers, will_change_answers

NOTABLE_BYTES, NOTABLE_SECONDS = 10_000_000, 0.5
"""Less of memory, of a file or of loading is of no account, and partly noise."""
DOUBLED = 1.8
"""A second copy of the weights does not double what else a model takes."""


def with_decision(
    report: Report, original: Model, result: Model, options: Options, machine: Machine
) -> Report:
    needs, shed = needs_of(original.graphs, result.graphs)
    needs += cpu_needs(report.precision, machine.onednn if options.objective == "latency" else None)
    return replace(
        report,
        target=options.target,
        needs=() if options.target in TOOLS.keys() - {"xla"} else tuple(needs),
        worth=_worth(report, original, options, shed),
        lacking_ops=_lacking(original, result, options),
    )


def _lacking(original: Model, result: Model, options: Options) -> dict[str, list[str]]:
    """Who has named a target has no use for others, and none takes a lower precision."""
    if options.lowers_precision or options.target == "cpu":
        return {}
    targets = [options.target] if options.target in TOOLS else TOOLS
    lacking = lacking_ops(original.graphs, result.graphs)
    return {name: ops for name in targets if (ops := lacking.get(TOOLS[name].name))}


def _worth(report: Report, original: Model, options: Options, shed: Sequence[str]) -> Worth | None:
    """None if the speed-up speaks for itself, or is not known. `shed` is what it needs no more."""
    is_for_speed = options.objective == "latency" and options.target not in TOOLS
    if not is_for_speed or options.cpu_features or not (doubt := _doubt(report, original, options)):
        return None
    if merits := [*_merits(report, original, options), *(f"does without {x}" for x in shed)]:
        return Worth(True, f"{doubt[0]}, but the result {' and '.join(merits)}")
    fact, *ways_out = doubt
    fact += ", unless you need what it mends on unusual inputs" * changes_answers(report.notes)
    return Worth(False, "; ".join(filter(None, (fact, *ways_out))))


def _doubt(report: Report, original: Model, options: Options) -> tuple[str, ...] | None:
    """What speaks against the result, and the ways out, which may be empty."""
    latency, served = report.latency, report.footprint
    inputs = report.timing and report.timing.inputs
    caveat = f"that holds for {inputs} inputs, and --example-inputs judges it on your own"
    caveat *= inputs in ("generated", "warm-up")
    look = caveat or "`eqsat profile` shows where the time goes"
    if report.tuning and report.tuning.kept_original:
        return "tuning has found nothing faster than the original", look
    if not latency or latency.ratio > LITTLE:
        return None
    if not (latency.is_gain or latency.is_unsure):
        return "it is slower" if latency.is_loss else "the gain is within the noise", look
    if served and _is_half(served.memory_before, served.memory_after, NOTABLE_BYTES):
        before, after = decimal(served.memory_before), decimal(served.memory_after)
        fact = f"the memory goes from {before} to {after} for {latency.ratio - 1:.0%} more speed"
        may_keep = original.is_saved_model and options.weights == "auto"
        return fact, caveat, "--weights variables holds each weight once" * may_keep
    return None


def _merits(report: Report, original: Model, options: Options) -> Iterator[str]:
    if report.misserved or will_change_answers(report.notes):
        yield "mends answers that TensorFlow gets wrong"
    if (report.before.ops.keys() - report.after.ops.keys()) & {*options.forbid_ops}:
        yield "is rid of forbidden ops"
    if options.pin or options.input_shapes:
        yield "has the inputs that were asked for"
    if original.checkpoint and options.freeze and not original.is_saved_model:
        yield "holds the weights of the checkpoint"
    served = report.footprint
    if served and _is_half(served.memory_after, served.memory_before, NOTABLE_BYTES):
        yield "halves the memory"
    if served and _is_half(served.load_after, served.load_before, NOTABLE_SECONDS):
        yield "halves the load time"
    if _is_half(report.after.bytes, report.before.bytes, NOTABLE_BYTES):
        yield "halves the size"
    others = (part for part in report.entries[1:] if part.origin.kind == "signature")
    if faster := [p.origin.name for p in others if p.cost.before > LITTLE * p.cost.after]:
        yield f"is estimated to be faster on {listed(faster, 3)}, which was not timed"


def _is_half(small: float, large: float, notable: float) -> bool:
    return DOUBLED * small <= large and large - small > notable
