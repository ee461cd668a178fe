"""Requests cut short and drawn out, where all have one length. They show what it does to ranges."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from eqsat.precision.requests import Invocation, unvaried
from eqsat.running.session import Session, Subject
from rewrites.ops import SOFTMAXES

SHORT_CALLS, STRETCH = 4, 4
LONGEST = 512
"""For a model with a softmax: attention takes memory by the square of a length."""
MOST_RANK = 3
"""An image of one pixel would say nothing of those that are served."""


def resized(calls: Sequence[Invocation], subject: Subject, session: Session) -> list[Invocation]:
    """A sum is largest for many terms, and a mean for one. Axes of one size change together."""
    long, short = [], list[Invocation]()
    for entry in dict.fromkeys(call.entry for call in calls):
        own, axes = [call for call in calls if call.entry == entry], defaultdict(list)
        for key, axis, size in unvaried(own, subject, session):
            is_length = size > 1 or (size and axis)
            if is_length and all(axis < call.feeds[key].ndim <= MOST_RANK for call in own):
                axes[size].append((key, axis))
        for size, alike in axes.items():
            times = STRETCH if SOFTMAXES.isdisjoint(subject.ops) else min(STRETCH, LONGEST // size)
            long += [_taken(own[0], alike, size * times)] if times > 1 else []
            short += [_taken(call, alike, 1) for call in own[:SHORT_CALLS] if size > 1]
    return long + short  # A loop is likelier never to end on a short one.


def _taken(call: Invocation, axes: Iterable[tuple[str, int]], size: int) -> Invocation:
    feeds = dict(call.feeds)
    for key, axis in axes:
        feeds[key] = feeds[key].take(np.arange(size), axis, mode="wrap")
    return replace(call, feeds=feeds)
