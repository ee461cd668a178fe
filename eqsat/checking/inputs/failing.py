"""What it means that the original fails on a request."""

import re
from collections.abc import Sequence

from eqsat.checking.inputs.plan import Probe
from eqsat.errors import InputError, listed
from eqsat.requests.request import Request
from eqsat.requests.values import AS_JSON
from eqsat.running.session import Entry, Failure, Outcome

_NOT_HERE = re.compile(
    r"uninitialized|not initialized|Could not find (variable|callback|device)|No OpKernel"
    r"|only supports|not (currently |yet )?(supported|implemented)|[Uu]nimplemented"
)
"""The model lacks its weights, or this machine a kernel."""
_UNREADABLE = re.compile(r"[Pp]ars(e|ing) .*(example|proto)|[Dd]ecod|[Uu]nknown image|multiple of")


def failed_requests(
    calls: Sequence[tuple[Entry, Probe, Outcome]], *, is_all: bool = True
) -> list[str]:
    """Raise if a user's request fails wherever it is sent, and else return notes on those that do.

    Where a request leaves inputs out, the made-up ones may be to blame, unless `is_all` says that
    these are all the calls that were tried, and none has run.
    """
    failures: dict[Request, tuple[list[str], Failure]] = {}
    answered = {probe.request for _, probe, outcome in calls if not isinstance(outcome, Failure)}
    for entry, probe, outcome in calls:
        request = probe.request
        if request and request not in answered and entry.signature in request.signatures:
            assert isinstance(outcome, Failure)
            if not (entry.optional or outcome.timed_out or _NOT_HERE.search(outcome.message)):
                made_up = [key for key in probe.feeds if key not in request.inputs]
                failures.setdefault(request, (made_up, outcome))
    is_hopeless = is_all and not answered
    refused = [r for r, f in failures.items() if r.is_asked_for and (is_hopeless or not f[0])]
    if refused:
        first = refused[0]
        is_binary = any(value.dtype == object for value in first.inputs.values())
        is_garbled = is_binary and _UNREADABLE.search(failures[first][1].message)
        way_out = f"if its strings were changed as it was saved, {AS_JSON}; otherwise "
        raise InputError(
            f"{_described(refused, *failures[first])}; "
            f"{way_out * bool(is_garbled)}correct it or leave it out"
        )
    return [_described([*failures], *next(iter(failures.values())))] if failures else []


def _described(requests: Sequence[Request], made_up: Sequence[str], failure: Failure) -> str:
    more = f" and {len(requests) - 1} more" * (len(requests) > 1)
    lacks = f", with made-up values for {listed(map(repr, made_up), 3)}" * bool(made_up)
    return f"the original fails on {requests[0].name}{more}{lacks}: {failure.message.rstrip('.')}"
