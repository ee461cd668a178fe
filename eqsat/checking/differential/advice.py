"""Why running a model shows nothing, and what its user can do about it."""

import numpy as np

from eqsat.checking.differential.record import Recording
from eqsat.checking.inputs.failing import failed_requests
from eqsat.checking.inputs.plan import Probe
from eqsat.checking.tolerance import Regime
from eqsat.running.session import Failure, Subject


def lack_of_evidence(subject: Subject, recording: Recording) -> str | None:
    """Why these calls would not have shown a difference in some entry."""
    for name, entry in subject.entries.items():
        calls = [c for c in recording.calls if c.entry == name and not c.probe.odd_sizes]
        outcomes = [call.outcome for call in calls if _is_telling(call.probe)]
        answers = [outcome for outcome in outcomes if not isinstance(outcome, Failure)]
        failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
        where = f" in signature {entry.signature!r}" if entry.signature else ""
        if entry.optional:
            continue
        if not answers:
            cause = failures[0].message if failures else "an earlier call did not end in time"
            unset = "uninitialized" in cause or "Could not find variable" in cause
            remedy = "a checkpoint" if unset else "example inputs or ranges"
            but = " but zeros or extremes" * any(not isinstance(c.outcome, Failure) for c in calls)
            return f"every input{but} failed{where}, the first with: {cause}; supply {remedy}"
        seen = {key: [a[key] for a in answers if a[key].size] for key in answers[0]}
        for key, values in seen.items():
            if values and all(np.all(value != value) for value in values):
                return (
                    f"output {key!r}{where} was NaN on every input; supply example inputs or ranges"
                )
        if entry.feeds and seen and not any(seen.values()):
            return f"every output{where} was empty on every input; supply example inputs"
        for key, values in seen.items():
            if entry.feeds and not values and (name, key) not in recording.hollow:
                return f"output {key!r}{where} was empty on every input; supply example inputs"
    if not subject.entries:
        return "the outputs only initialize variables; name some that are computed"
    return None


def notes_on_requests(subject: Subject, recording: Recording) -> list[str]:
    """On those that the model fails on. One that is at fault is an error."""
    return failed_requests(
        [(subject.entries[c.entry], c.probe, c.outcome) for c in recording.calls]
    )


def _is_telling(probe: Probe) -> bool:
    """Too much is excused on extremes, and most wrong models agree on zeros."""
    is_blank = probe.regime is Regime.EDGE and not any(map(np.count_nonzero, probe.feeds.values()))
    return probe.is_mild and not is_blank
