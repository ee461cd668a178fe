"""Counting the decisions that change in an output that is no float."""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from eqsat.checking.model.flow import Flow, Value
from eqsat.graphs.names import Edge
from eqsat.graphs.order import reached
from rewrites.ops import ARG_EXTREMA, READS_NO_VALUES, names

Count = Callable[[np.ndarray, np.ndarray, Mapping[str, np.ndarray]], tuple[int, int]]
"""From the expected output, the actual one and the request: how many of how many have changed."""

_RANKINGS = names("TopK TopKV2")
_PICKS = _RANKINGS | ARG_EXTREMA | names("Multinomial StatelessMultinomial")


@dataclass(frozen=True)
class Choice:
    """How a model arrives at an output."""

    is_generated: bool
    """Its elements are chosen in view of the earlier ones."""
    scores: tuple[Edge, ...]
    """Those that are ranked for it, if it comes of rankings alone."""

    def count(self, output: np.ndarray, shapes: Sequence[Sequence[int]]) -> Count:
        """Given the scores' shapes. A ranking that leaves nothing out decides only the order."""
        if self.is_generated:
            return tokens
        selects = (tuple(s[:-1]) == output.shape[:-1] and s[-1] > output.shape[-1] for s in shapes)
        return members if output.ndim and shapes and all(selects) else labels


def choice_of(flow: Flow, output: Edge, hidden: Container[str]) -> Choice:
    """The `hidden` nodes cannot be observed."""

    def is_pick(value: Value) -> bool:
        return flow.op(value) in _PICKS

    def sources(value: Value) -> list[Value]:
        is_end = is_pick(value) or flow.op(value) in READS_NO_VALUES
        return [] if is_end else flow.aliases(value) or flow.operands(value)

    picks = {v._replace(port=0) for v in reached([Value("", *output)], sources) if is_pick(v)}
    rankings = [
        pick
        for pick in sorted(picks)
        if flow.op(pick) in _RANKINGS and not pick.scope and pick.node not in hidden
    ]
    if len(rankings) == len(picks):
        return Choice(False, tuple(Edge(*flow.operands(pick)[0][1:]) for pick in rankings))
    behind = flow.behind(operand for pick in picks for operand in flow.operands(pick))
    return Choice(not picks.isdisjoint(value._replace(port=0) for value in behind), ())


def labels(want: np.ndarray, got: np.ndarray, _: object) -> tuple[int, int]:
    if want.shape != got.shape:
        return (max(want.size, got.size, 1),) * 2
    return int((want != got).sum()), want.size


def members(want: np.ndarray, got: np.ndarray, request: object) -> tuple[int, int]:
    """Of each row, in any order."""
    if want.shape != got.shape or not want.size:
        return labels(want, got, request)
    rows = zip(*(side.reshape(-1, want.shape[-1]).tolist() for side in (want, got)), strict=True)
    return sum((Counter(ours) - Counter(theirs)).total() for ours, theirs in rows), want.size


def tokens(want: np.ndarray, got: np.ndarray, request: Mapping[str, np.ndarray]) -> tuple[int, int]:
    """Each row up to the first that differs. A prompt and the padding at the end are no choices."""
    if not (want.ndim and want.size and got.size) or want.shape[:-1] != got.shape[:-1]:
        return labels(want, got, request)
    fed = (x for x in request.values() if x.ndim == want.ndim)
    prompt = max(
        (x.shape[-1] for x in fed if np.array_equal(x, want[..., : x.shape[-1]])), default=0
    )
    changed = made = 0
    rows = (side.reshape(-1, side.shape[-1])[:, prompt:] for side in (want, got))
    for ours, theirs in zip(*rows, strict=True):
        ours, theirs = _unpadded(ours), _unpadded(theirs)
        common = min(len(ours), len(theirs))
        first = next(iter(np.flatnonzero(ours[:common] != theirs[:common])), common)
        differs = int(first < max(len(ours), len(theirs)))
        changed, made = changed + differs, made + int(first) + differs
    return changed, made


def _unpadded(row: np.ndarray) -> np.ndarray:
    """With one of the equal tokens at its end."""
    return row[: max(np.flatnonzero(row[1:] != row[:-1]), default=-1) + 2]
