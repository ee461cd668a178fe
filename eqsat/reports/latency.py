"""How fast a result is: what was measured, and what is said where nothing was."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

LEAST_GAIN = 1.02
"""A model that is timed against itself can read up to so much."""
LITTLE = 1.15
"""Two sessions of one graph can differ by so much, and so can one pair of calls."""
SLIGHT = 1.05
"""Even a rough or noisy timing that reads less has not missed much."""
BUSY = ", on a busy machine"

Inputs = Literal["example", "calibration", "warm-up", "generated"]
"""Where the request that was timed came from."""


class Compared:
    """How many times as fast a second model was, with the spread of that."""

    ratio: float
    low: float
    high: float

    @property
    def _margin(self) -> float:
        return LEAST_GAIN

    @property
    def is_gain(self) -> bool:
        return self.low > 1 and self.ratio > self._margin

    @property
    def is_loss(self) -> bool:
        return self.high < 1 and self.ratio < 1 / self._margin


@dataclass(frozen=True)
class Latency(Compared):
    """Two models under TensorFlow's default runtime. Times are in seconds."""

    before: float
    after: float
    ratio: float
    """Of before to after, so that above 1 is faster."""
    low: float
    high: float
    """The least and the greatest ratio of a session, or the quartiles of the only one's rounds."""
    first_call_before: float
    first_call_after: float
    """They include the runtime's own optimization of the graph."""
    threads: int
    is_single: bool = False
    """Only one pair of calls was timed, so that nothing is known of the spread."""
    is_apart: bool = False
    """One model was timed after the other, so that a drift of the machine is not in the spread."""

    @property
    def _margin(self) -> float:
        return LITTLE if self.is_single or self.is_apart else LEAST_GAIN

    @property
    def is_unsure(self) -> bool:
        """Whether the noise may hide a gain that would be worth having."""
        return not self.is_gain and self.ratio > SLIGHT

    @property
    def outcome(self) -> str:
        spread = "one pair of calls" if self.is_single else f"{self.low:.2f} to {self.high:.2f}"
        spread += ", one model after the other" * self.is_apart
        return f"{self.ratio:.2f} times as fast ({spread})"

    def __str__(self) -> str:
        return f"{duration(self.before)} → {duration(self.after)}, {self.outcome}"


@dataclass(frozen=True)
class Timing:
    latency: Latency | None
    remark: str
    """On what it was measured, or why it was not."""
    inputs: Inputs | None = None


@dataclass(frozen=True)
class Speed:
    """The latency of one request in seconds, with which summaries and pages begin."""

    before: float
    after: float
    ratio: float
    measured: bool
    outcome: str
    """The ratio in words."""
    remark: str

    @classmethod
    def timed(cls, latency: Latency, remark: str) -> "Speed":
        outcome = latency.outcome
        if latency.is_unsure:
            outcome += ", which is not certain: `eqsat bench` times it for longer"
        elif not latency.is_gain:
            outcome += ", which is SLOWER" if latency.is_loss else ", which is within the noise"
        return cls(latency.before, latency.after, latency.ratio, True, outcome, remark)

    @classmethod
    def estimated(cls, before: float, after: float, remark: str) -> "Speed":
        ratio = as_shown(before) / as_shown(after) if before and after else 1.0
        outcome = f"{ratio:.2f} times as fast" if after or not before else "nothing left to compute"
        return cls(before, after, ratio, False, outcome, remark)

    @classmethod
    def of(cls, report: Mapping[str, Any] | None) -> "Speed | None":
        """From a report's data, which in an early one has no `speed`."""
        if not report:
            return None
        if "speed" in report:
            return report["speed"] and cls(**report["speed"])
        if report["latency"]:
            return cls.timed(Latency(**report["latency"]), "while tuning")
        if (cost := report["cost"]) and report["objective"] == "latency":
            return cls.estimated(cost["before"] / 1e6, cost["after"] / 1e6, "of all signatures")
        return None

    @property
    def basis(self) -> str:
        return f"measured as served {self.remark}" if self.measured else f"ESTIMATED: {self.remark}"

    def times(self, arrow: str = "→") -> str:
        return f"{duration(self.before)} {arrow} {duration(self.after)}"


@dataclass(frozen=True)
class Tuning:
    outcome: str
    """Which model was kept and why, in a sentence."""
    kept_original: bool = False
    latency: Latency | None = None
    """Of the original and the fastest candidate; None if they could not be timed."""
    kernels: int = 0
    """How many candidate ops and fused groups could be measured."""
    measured: int = 0
    """How many of them were, in this run or in one that filled the profile."""


def as_shown(seconds: float) -> float:
    """Rounded to what `duration` shows, so that a ratio of such times is what a reader gets."""
    return float(f"{seconds:.3g}")


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:.{2 - (seconds >= 10) - (seconds >= 100)}f} s"
