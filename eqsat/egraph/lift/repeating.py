"""Where to look for equal rows, given the feeds that have them."""

from eqsat.egraph.terms.enodes import Call, Term
from rewrites.ops import PARSERS, SHAPE_QUERIES

MAX_STEPS = 8


def compared_for(feed: Term) -> list[Term]:
    """The feed, or the ids that its words become: words take longer to compare than to hash."""
    return _ids_of(feed, MAX_STEPS) or [feed]


def _ids_of(x: Term, steps: int) -> list[Term] | None:
    if x.eclass.facts.dtype != "string":
        return [x]
    found = []
    for call in x.eclass.readers:
        if call.op not in SHAPE_QUERIES:
            if not (steps and _keeps_rows(call, x)):
                return None
            for term in call.terms.values():
                if (ids := _ids_of(term, steps - 1) if term.is_loaded else []) is None:
                    return None
                found += ids
    return found


def _keeps_rows(call: Call, x: Term) -> bool:
    rows = (x.eclass.facts.shape or ())[:1]
    others = (y.eclass.facts for y in call.inputs if y.eclass is not x.eclass)
    results = (term.eclass for term in call.terms.values())
    return (
        call.op not in PARSERS
        and all(facts.constant or facts.dtype == "resource" for facts in others)
        and all((y.facts.shape or ())[:1] == rows and not (y.branch or y.frame) for y in results)
    )
