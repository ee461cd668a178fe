"""Finding out, by calling a model, which of its bags may be empty and which may be long.

One feature that must have exactly one value would otherwise fail every request.
"""

from collections.abc import Callable, Generator, Mapping
from dataclasses import replace
from itertools import groupby

import numpy as np

from eqsat.checking.inputs.bags import Bag
from eqsat.checking.inputs.domains import Domain, leaves
from eqsat.checking.inputs.effort import Effort
from eqsat.checking.inputs.packing import Bagging, Fill
from eqsat.checking.inputs.plan import Layout, Probe, make_probe
from eqsat.checking.inputs.values import Kind

LENGTHS = (9, 40, 300)
"""Of the longest row, in turn. Other calls keep to the first."""
TRIALS = 16
"""For each of the two questions."""


def explore(
    domains: Mapping[str, Domain],
    layout: Layout,
    kind: Kind,
    effort: Effort,
    rng: np.random.Generator,
    has_run: Callable[[], bool],
) -> Generator[Probe, None, Layout]:
    """Widen an opening that ran, and return it. `has_run` tells of the latest probe."""
    held = (domain.bag for domain in leaves(domains.values()) if domain.bag)
    bags = [*dict.fromkeys(outer for bag in held for outer in bag.outwards)]
    if layout.bagging is None:
        return layout
    free = sorted((bag for bag in bags if bag.total is None), key=_likeness)
    lean = effort is Effort.LEAN

    def accepts(bagging: Bagging) -> Generator[Probe, None, bool]:
        yield make_probe(domains, replace(layout, bagging=bagging), kind, rng)
        return has_run()

    def accepted(
        candidates: list[Bag], trial: Callable[[frozenset[Bag]], Bagging]
    ) -> Generator[Probe, None, frozenset[Bag]]:
        found, groups = frozenset[Bag](), [candidates] if candidates else []
        for _ in range(TRIALS // 2 if lean else TRIALS):
            if not groups:
                break
            group = groups.pop(0)
            if (yield from accepts(trial(found.union(group)))):
                found = found.union(group)
            elif len(group) > 1:
                groups += _parted(group)
        return found

    roomy = [bag for bag in free if bag.room > 1]
    long = yield from accepted(roomy, lambda of: Bagging(long=of, fill=Fill.SEVERAL))
    gapped = yield from accepted(free, lambda of: Bagging(gapped=of, fill=Fill.GAPS))
    bagging = Bagging(gapped, long)
    if gapped and (yield from accepts(replace(bagging, fill=Fill.EMPTY))):
        bagging = replace(bagging, ends_empty=True)
    if len(gapped | long) > 1 and (yield from accepts(replace(bagging, apart=True))):
        bagging = replace(bagging, apart=True)
    is_unsorted = any(bag.is_unsorted for bag in bags)
    if is_unsorted and (yield from accepts(replace(bagging, shuffled=True, fill=Fill.SEVERAL))):
        bagging = replace(bagging, shuffled=True)
    for length in LENGTHS[: 2 if lean else None] if long else ():
        if not (yield from accepts(replace(bagging, longest=length, fill=Fill.LONGEST))):
            break
        bagging = replace(bagging, longest=LENGTHS[0])
    return replace(layout, bagging=bagging)


def _likeness(bag: Bag) -> tuple[list[str], float]:
    return sorted(bag.readers), bag.room


def _parted(bags: list[Bag]) -> list[list[Bag]]:
    """Bags that the same ops read mostly accept the same, so those are parted last."""
    alike = [[*group] for _, group in groupby(bags, _likeness)]
    return alike if len(alike) > 1 else [bags[: len(bags) // 2], bags[len(bags) // 2 :]]
