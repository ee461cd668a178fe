"""How far rounding alone may move a model's outputs."""

from collections.abc import Iterator, Mapping

import numpy as np

from eqsat.checking.differential.record import Recording
from eqsat.checking.inputs.plan import nudged
from eqsat.checking.tolerance import RTOL, distance
from eqsat.running.session import Failure, Session

Noise = Mapping[str, float]
"""For each output."""


class Rounding:
    """Estimates noise by how a model as written reacts to inputs that are a few roundings off."""

    def __init__(self, recording: Recording, written: Session) -> None:
        self._recording, self.written = recording, written
        self._known: dict[int, tuple[list[Noise], np.random.Generator]] = {}

    def estimates(self, index: int, nudges: int) -> Iterator[Noise]:
        """For a call, after each nudge. They only grow, so stop at one that excuses an answer."""
        known, rng = self._known.setdefault(index, ([{}], np.random.default_rng(index)))
        for count in range(1, nudges + 1):
            if count == len(known):
                moved = self._moved(index, rng)
                known.append(
                    {**known[-1], **{k: max(known[-1].get(k, 0), moved[k]) for k in moved}}
                )
            yield known[count]

    def _moved(self, index: int, rng: np.random.Generator) -> Noise:
        recording, written = self._recording, self.written
        calls, share = recording.leading_to(index), (recording.precision or RTOL["float32"]) / 16
        if recording.stateful:
            written.reset()
        *_, answer = (written.call(c.entry, nudged(c.probe.feeds, share, rng)) for c in calls)
        if isinstance(answer, Failure) or isinstance(wanted := calls[-1].outcome, Failure):
            return {}
        return {key: 4 * distance(value, answer[key]) for key, value in wanted.items()}
