"""Counting the decisions that change in an output that is no float."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from eqsat.graphs.names import Edge
from eqsat.graphs.order import reached
from eqsat.precision.forms.view import FloatGraph
from eqsat.running.flow import Flow, Value
from rewrites.ops import ARG_EXTREMA, COMPARISONS, MOVES, READS_NO_VALUES, SPLITS, names

Count = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[int, int]]
"""How many of how many have changed from the expected output to the actual one.

The third is the output with every layer scrambled. What stays even then is no decision.
"""

_RANKINGS = names("TopK TopKV2 ApproxTopK")
_PICKS = _RANKINGS | ARG_EXTREMA | names("Multinomial StatelessMultinomial")
_ENDS = _PICKS | COMPARISONS | READS_NO_VALUES


@dataclass(frozen=True)
class Choice:
    """How a model arrives at an output."""

    is_generated: bool
    """Its elements are chosen in view of the earlier ones."""
    scores: tuple[Edge, ...] = ()
    """Those that are ranked for it, if it comes of rankings alone."""
    is_as_wide: bool = False
    """As one of those rankings, whatever the request."""
    picks: tuple[str, ...] = ()
    """The nodes that choose by scores on the way, if it is generated."""

    def count(self, output: np.ndarray, shapes: Sequence[Sequence[int]]) -> Count:
        """Given the scores' shapes. A ranking that leaves nothing out decides only the order."""

        def selects(shape: Sequence[int]) -> bool:
            is_by_row = self.is_as_wide or tuple(shape[:-1]) == output.shape[:-1]
            return is_by_row and shape[-1] > output.shape[-1]

        if self.is_generated:
            return tokens
        return members if output.ndim and shapes and all(map(selects, shapes)) else labels


def choice_of(flow: Flow, view: FloatGraph, output: Edge, hidden: Collection[str]) -> Choice:
    """The `hidden` nodes cannot be observed."""

    def sources(value: Value) -> list[Value]:
        op = flow.op(value)
        count = 0 if op in _ENDS else 1 if op in MOVES - SPLITS else None
        return flow.aliases(value) or flow.operands(value)[:count]

    path = reached([Value("", *output)], sources)
    picks = {value._replace(port=0) for value in path if flow.op(value) in _PICKS}
    rankings = sorted(p.node for p in picks if flow.op(p) in _RANKINGS and not p.scope)
    if len(rankings) == len(picks) and not any(name in hidden for name in rankings):
        widths = {size for name in rankings for size in view.sizes(Edge(name, 0))[-1:] if size}
        scores = tuple(view.inputs[name][0] for name in rankings)
        return Choice(False, scores, not widths.isdisjoint(view.sizes(output)[-1:]))
    behind = flow.behind(operand for pick in picks for operand in flow.operands(pick))
    if picks.isdisjoint(earlier := {value._replace(port=0) for value in behind}):
        return Choice(False)
    names = {value.node for value in picks | earlier if flow.op(value) in _PICKS} - {*hidden}
    return Choice(True, picks=tuple(name for name in view.nodes if name in names))


def labels(want: np.ndarray, got: np.ndarray, other: np.ndarray) -> tuple[int, int]:
    if want.shape != got.shape:
        return _entries(want, got)
    changed = want != got
    made = (changed | (want != other)).sum() if other.shape == want.shape else want.size
    return int(changed.sum()), int(made)


def _entries(want: np.ndarray, got: np.ndarray) -> tuple[int, int]:
    """Of a list whose length is decided too, such as that of a `Where`."""
    most = max(want.size, got.size, 1)
    if not (want.ndim and got.ndim) or want.shape[1:] != got.shape[1:]:
        return most, most
    width = prod(want.shape[1:])
    ours, theirs = (Counter(map(tuple, x.reshape(len(x), width).tolist())) for x in (want, got))
    if any(count > 1 for count in (ours | theirs).values()):  # Only its place tells one apart.
        return most, most
    return most - width * (ours & theirs).total(), most


def members(want: np.ndarray, got: np.ndarray, other: np.ndarray) -> tuple[int, int]:
    """Of each row, in any order."""
    if want.shape != got.shape or not want.size:
        return labels(want, got, other)
    rows = zip(*(side.reshape(-1, want.shape[-1]).tolist() for side in (want, got)), strict=True)
    missing = sum((Counter(ours) - Counter(theirs)).total() for ours, theirs in rows)
    return missing, labels(want, got, other)[1]


def tokens(want: np.ndarray, got: np.ndarray, other: np.ndarray) -> tuple[int, int]:
    """Each row up to the first that differs, without its prompt and the padding at its end."""
    if not (want.ndim and want.size and got.size) or want.shape[:-1] != got.shape[:-1]:
        return labels(want, got, other)
    if not other.size or other.shape[:-1] != want.shape[:-1]:
        other = want[..., :0]
    changed = made = 0
    for row in np.ndindex(want.shape[:-1]):
        ours, theirs = _unpadded(want[row]), _unpadded(got[row])
        agreed = _common(ours, theirs)
        differs = agreed < max(len(ours), len(theirs))
        changed += differs
        made += max(agreed - _common(ours, other[row]), 0) + differs
    return changed, made


def _common(one: np.ndarray, other: np.ndarray) -> int:
    """How many tokens both begin with."""
    length = min(len(one), len(other))
    return int(next(iter(np.flatnonzero(one[:length] != other[:length])), length))


def _unpadded(row: np.ndarray) -> np.ndarray:
    """With one of the equal tokens at its end."""
    return row[: max(np.flatnonzero(row[1:] != row[:-1]), default=-1) + 2]
