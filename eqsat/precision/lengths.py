"""Requests cut short and drawn out, where all have one length. They show what it does to ranges."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from eqsat.precision.requests import Axis, Invocation, unvaried
from eqsat.running.session import Session, Subject

SHORT_CALLS = 4
STRETCH, LONGEST = 4, 512
"""Attention takes memory by the square of a length."""
MOST_RANK = 3
"""An image of one pixel would say nothing of those that are served."""


def resized(
    calls: Sequence[Invocation], subject: Subject, session: Session
) -> Iterator[Invocation]:
    """A mean is largest for one term, and a sum for many."""
    for entry in dict.fromkeys(call.entry for call in calls):
        own = [call for call in calls if call.entry == entry]
        axes = {
            (key, axis): size
            for (key, axis), size in unvaried(own, subject, session).items()
            if axis and size and all(axis < call.feeds[key].ndim <= MOST_RANK for call in own)
        }
        longest = max(axes.values(), default=0)
        if longest > 1:
            yield from (_taken(call, dict.fromkeys(axes, 1)) for call in own[:SHORT_CALLS])
        if longest and (times := min(STRETCH, LONGEST // longest)) > 1:
            yield _taken(own[0], {axis: size * times for axis, size in axes.items()})


def _taken(call: Invocation, sizes: dict[Axis, int]) -> Invocation:
    feeds = dict(call.feeds)
    for (key, axis), size in sizes.items():
        feeds[key] = feeds[key].take(np.arange(size), axis, mode="wrap")
    return replace(call, feeds=feeds)
