"""A large tensor on the way to a small answer. Its error ranks harms, as a few logits cannot."""

from collections.abc import Iterable
from math import prod, sqrt

import numpy as np

from eqsat.graphs.names import Edge
from eqsat.precision.forms.sites import LayerSite
from eqsat.precision.lab import Lab
from eqsat.precision.observing import Observations
from eqsat.precision.scoring import Outputs

WITNESS = "\0witness"
FEW_VALUES, MANY_VALUES = 16, 4096


def witnesses_of(lab: Lab, seen: Observations) -> dict[str, Edge]:
    """For each entry with small answers, the last input of a layer that is large."""
    found = {}
    for name, entry in lab.subject.entries.items():
        answers = (own for call, own in seen.expected.items() if call.entry == name)
        if 0 < max((sum(x.size for x in own.values()) for own in answers), default=0) <= FEW_VALUES:
            live = lab.needed_by(entry)
            for site, shapes in seen.shapes.items():
                is_plain = isinstance(site, LayerSite) and site.name in live and not site.depth
                if is_plain and max(prod(own[0]) for own in shapes) >= MANY_VALUES:
                    found[name] = site.inputs[0]
    return found


def witnessed_error(pairs: Iterable[tuple[Outputs, Outputs]]) -> float:
    """Relative, of the finite values."""
    above = below = 0.0
    for want, got in ((a[WITNESS], b[WITNESS]) for a, b in pairs if WITNESS in a):
        if want.shape == got.shape:
            is_finite = np.isfinite(want) & np.isfinite(got)
            above += np.square(got[is_finite] - want[is_finite], dtype=float).sum()
            below += np.square(want[is_finite], dtype=float).sum()
    return sqrt(above / below) if below else 0.0
