"""What a check or a proof has found out about a rule."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from eqsat.checking.solving.limits import LIMITS, Limit
from eqsat.errors import number_of
from rewrites.language import Numerics, Rule

Status = Literal["passed", "wrong", "untested", "proved", "refuted", "undecided"]


@dataclass(frozen=True)
class Bounds:
    """How far the cases reach in which a proved rule fired."""

    cases: int
    dtypes: list[str]
    rank: int
    size: int
    every_shape: bool
    limits: list[Limit]
    wide: bool

    def __str__(self) -> str:
        shapes = (
            "every shape" if self.every_shape else f"up to rank {self.rank} and size {self.size}"
        )
        cases = f"{number_of(self.cases, 'case')} of {', '.join(self.dtypes)}"
        return "; ".join([cases, shapes, *(LIMITS[limit] for limit in self.limits)])


@dataclass(frozen=True)
class RuleVerdict:
    """True if the rule has passed, or is proved."""

    name: str
    numerics: str
    status: Status
    reason: str
    bounds: Bounds | None = None
    counterexample: tuple[str, ...] = ()
    """Its lines, for a person to read. If undecided, the graph that could not be decided."""
    inputs: Mapping[str, Any] | None = None
    """Those of the counterexample, as JSON data."""
    holds_at: Numerics | None = None
    """For a refuted rule, the strictest numerics with which it is proved."""

    @classmethod
    def of(cls, rule: Rule, status: Status, reason: str, **more: Any) -> "RuleVerdict":
        return cls(rule.name, rule.numerics.name, status, reason, **more)

    def __bool__(self) -> bool:
        return self.status in ("passed", "proved")

    def __str__(self) -> str:
        return "\n    ".join([f"{self.status}: {self.headline}", *self.details])

    @property
    def headline(self) -> str:
        return f"{self.name} ({self.numerics}): {self.reason}"

    @property
    def details(self) -> tuple[str, ...]:
        if self.holds_at:
            holds = f"it holds as {self.holds_at.name}, at level {self.holds_at.value}"
            return (*self.counterexample, holds)
        return self.counterexample + ("it is proved at no level",) * (self.status == "refuted")

    def to_dict(self) -> dict[str, Any]:
        data = {key: value for key, value in asdict(self).items() if key != "name"}
        return data | {"holds_at": self.holds_at and self.holds_at.name, "level": self.holds_at}
