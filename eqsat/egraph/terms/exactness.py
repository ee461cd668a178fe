"""Where a last-digit difference would become a large one, so that level 2 must not round anew."""

from collections.abc import Container, Iterable, Mapping, Sequence

from eqsat.egraph.terms.enodes import Call, Term
from eqsat.graphs.amplifying import is_step
from eqsat.ops.rounding import carries
from rewrites.language.scans import LOOP


def trace_amplified(
    calls: Sequence[Call], back_edges: Mapping[Call, Mapping[int, Term]], functions: Container[str]
) -> None:
    """Mark all that is amplified, also in a later round of a loop. The calls come inputs first."""
    rounds = [
        (state, following)
        for merge, ends in back_edges.items()
        for state in merge.terms.values()
        for following in ends.values()
    ]
    for knot in (call.inputs for call in calls if call.op == LOOP):
        rounds += zip(knot[1::2], knot[2::2], strict=True)
    while True:
        for call in reversed(calls):
            mark_amplified(call, functions)
        if not keep_exact(following for state, following in rounds if state.eclass.must_be_exact):
            return


def mark_amplified(call: Call, functions: Container[str] = ()) -> None:
    """Mark the call's inputs. Its readers must have been seen before."""
    if not call.inputs:
        return
    if call.operation.amplifies or (functions and is_step(call.operation.node, functions)):
        keep_exact(call.inputs[call.op == "DivNoNan" :])  # Its step is where the divisor is 0.
    if any(term.eclass.must_be_exact for term in call.terms.values()) and carries(call.op):
        keep_exact(call.inputs)


def keep_exact(terms: Iterable[Term]) -> bool:
    """Mark those that may hold floats, as a list may. Returns whether that is news."""
    is_news = False
    for eclass in (term.eclass for term in terms):
        dtype = eclass.facts.dtype
        if dtype is None or dtype.is_floating or dtype.is_complex or dtype == "variant":
            is_news |= not eclass.must_be_exact
            eclass.must_be_exact = True
    return is_news
