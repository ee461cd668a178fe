"""From what each call has shown to the ranges of layers, and to the layers that have none."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from eqsat.errors import number_of
from eqsat.precision.forms.sites import LayerSite
from eqsat.precision.lab import Lab
from eqsat.precision.ranges import Range, Slot, with_rare, with_room, with_sentinels
from eqsat.precision.tails import with_tails
from rewrites.ops import SELECTS

LEAST_ROWS = 16
"""In each half of the requests, for a layer that only some of them reach."""
LEAST_ROOM = 1.25
"""Times a range. A tail that takes no more is nothing to the layers behind it."""
MOST_GROWTH = 1.5
"""Times a range, on a request of another length."""
FAR, MOST_FAR = 2, 0.1
"""Or times a channel's own, for such a share of the channels."""


@dataclass
class Shown:
    """The range of one tensor on each call."""

    calibrating: list[Range] = field(default_factory=list)
    held_out: list[Range] = field(default_factory=list)
    resized: list[Range] = field(default_factory=list)

    @property
    def given(self) -> list[Range]:
        return self.calibrating + self.held_out


def settled(lab: Lab, shown: Mapping[Slot, Shown]) -> tuple[dict[Slot, Range], dict[str, str]]:
    """The ranges, and for each layer that has no form in int8, the reason by its key."""
    layers = [site for site in lab.sites if isinstance(site, LayerSite)]
    inputs = {layer.key: shown.get((layer.key, False), Shown()) for layer in layers}
    unfit = {key: why for key, own in inputs.items() if (why := _why_unfit(own))}
    fit = {slot: own for slot, own in shown.items() if slot[0] not in unfit and own.calibrating}
    ranges = _ranges(lab, layers, fit)
    # A Relu hands on a NaN with oneDNN off and may not with it on, so what was seen is not all.
    odd = {key for (key, _), own in shown.items() if not all(r.is_finite for r in own.given)}
    exposed = lab.view.following((a.name for a in layers if a.key in odd), SELECTS)
    for layer in layers:
        if not (found := ranges.get(slot := (layer.key, False))):
            continue
        if layer.name in exposed or (layer.summand and layer.summand.node in exposed):
            found = replace(found, is_finite=False)
            why = "a NaN or an infinity reaches it, which int8 would lose"
        elif _outgrows(found, inputs[layer.key].resized):
            found = replace(found, is_steady=False)
            why = "its input is far larger at a size that no request has"
        else:
            continue
        ranges[slot] = found
        if not layer.is_pointwise:  # Its rows can have no scales of their own.
            unfit[layer.key] = why
    return ranges, unfit


def _ranges(
    lab: Lab, layers: Sequence[LayerSite], shown: Mapping[Slot, Shown]
) -> dict[Slot, Range]:
    inner = lab.view.following(layer.name for layer in layers)
    first = {(layer.key, False) for layer in layers if layer.inputs[0].node not in inner}
    ranges, rooms = {}, defaultdict[Slot, float](lambda: 1.0)
    for slot, own in shown.items():
        found = reduce(Range.__or__, own.calibrating)
        if found.is_usable and any(other.rows for other in own.held_out):
            plain = with_room(with_rare(found, reduce(Range.__or__, own.held_out)))
            found = with_tails(plain, own.given)
            rooms[slot] = float(np.linalg.norm(found.sizes) / np.linalg.norm(plain.sizes))
            found = with_sentinels(found) if slot in first else found
        ranges[slot] = found
    for slot, room in _handed_on(lab, layers, rooms).items():
        if seen := ranges.get(slot):
            ranges[slot] = replace(seen, low=seen.low * room, high=seen.high * room)
    return ranges


def _handed_on(
    lab: Lab, layers: Sequence[LayerSite], rooms: Mapping[Slot, float]
) -> dict[Slot, float]:
    """The room that ranges still lack. A sum of many channels hides the tails that it has."""
    found: dict[Slot, float] = {}
    for start in sorted(layers, key=lambda layer: rooms[layer.key, False]):
        if (room := rooms[start.key, False]) > LEAST_ROOM:
            names = lab.growing_with(start.name)
            slots = [(a.key, False) for a in layers if a.name in names]
            slots += [(a.key, True) for a in layers if a.summand and a.summand.node in names]
            found |= {slot: max(room / rooms[slot], 1) for slot in slots}
    return found


def _outgrows(seen: Range, resized: Sequence[Range]) -> bool:
    """A few large channels that no length changes would hide the others."""
    own = seen.sizes
    sizes = np.max([0 * own, *(other.sizes for other in resized if other.rows)], 0)
    share = np.mean(sizes > FAR * np.maximum(own, np.median(own) / 4))
    return bool(sizes.max() > MOST_GROWTH * own.max() or share > MOST_FAR)


def _why_unfit(shown: Shown) -> str | None:
    """Given what a layer's input has shown."""
    halves = shown.calibrating, shown.held_out
    counts = [[seen.rows for seen in half] for half in halves if half]
    if not (rows := sum(map(sum, counts))):
        return "no request reaches it"
    is_rare = not all(map(all, counts)) and min(map(sum, counts)) < LEAST_ROWS
    if not shown.calibrating or is_rare:
        return f"the requests bring it only {number_of(rows, 'row')}"
    if not np.isfinite([seen.squares for seen in shown.given]).all():
        return "its input is too large for a scale"
    is_used = any(seen.squares.any() for seen in shown.calibrating)
    return None if is_used else "its input is always zero"
