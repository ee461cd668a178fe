"""The scores by which a model picks its tokens. They tell small harms apart, as tokens cannot."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from math import inf, sqrt

import numpy as np

from eqsat.graphs.names import Edge
from eqsat.precision.forms.view import FLOAT, INT, Draft
from eqsat.precision.lab import Lab
from eqsat.precision.nesting import gathered
from eqsat.precision.requests import Invocation
from eqsat.precision.scoring import Outputs
from eqsat.running.session import Entry

_TWIN = "\0\0scores of "
MASK = 1e4
"""A score that lies so far below the best of its row stands for a token that is ruled out."""
_LAST = {"T": INT, "Index": INT, "end_mask": 1}


def scoring(call: Invocation) -> Invocation:
    """The same call, for the scores."""
    return replace(call, entry=_TWIN + call.entry)


def scoring_entries(lab: Lab, draft: Draft, entries: Mapping[str, Entry]) -> dict[str, Entry]:
    probes = {}
    for name in lab.picks:
        draft.beside(name)
        if lab.view.is_float(x := lab.view.inputs[name][0]):
            last = draft.constant([-1], INT), draft.constant([0], INT), draft.constant([1], INT)
            width = draft.op("StridedSlice", draft.op("Shape", x, T=FLOAT), *last, **_LAST)
            probes[name] = gathered(draft, x, FLOAT, name), gathered(draft, width, INT, name)

    def fetches(entry: Entry) -> dict[str, Edge]:
        live = lab.needed_by(entry)
        return {f"{n}:{at}": probes[n][at] for n in probes if n in live for at in (0, 1)}

    return {_TWIN + n: replace(e, fetches=fetches(e)) for n, e in entries.items() if probes}


def score_error(pairs: Iterable[tuple[Outputs, Outputs]]) -> float:
    """The root mean square of the rows' errors, each about its mean and against its spread.

    Only while both runs have picked the same tokens do their scores answer the same question.
    """
    squares = []
    for want, got in pairs:
        for ours, theirs in _rows(want, got):
            squares.append(_squared(ours, theirs))
            if ours.argmax() != theirs.argmax():
                break
    return sqrt(np.mean(squares)) if squares else 0.0


def _rows(want: Outputs, got: Outputs) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for name in (key.removesuffix(":0") for key in want if key.endswith(":0")):
        width = int(want[f"{name}:1"].max(initial=1))
        sides = (side[f"{name}:0"] for side in (want, got))
        yield from zip(
            *(x[: len(x) // width * width].reshape(-1, width) for x in sides), strict=False
        )


def _squared(want: np.ndarray, got: np.ndarray) -> float:
    kept = (want > want.max() - MASK) & ~(got < got.max() - MASK)
    if not np.isfinite(got[kept]).all():
        return inf
    return float((got[kept] - want[kept]).var() / (want[kept].var() or 1)) if kept.any() else 0.0
