"""What became of a lower precision, as data and in words."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from eqsat.errors import listed, number_of

DEFAULT_MEASURE = "worst output: relative RMS, or share of changed decisions"
LISTED, REASONS = 3, 4


@dataclass(frozen=True)
class SitePrecision:
    """A layer, a lookup or a product."""

    name: str
    kind: str
    precision: str
    entry: str = ""
    """Its signature or method."""
    reason: str | None = None
    """Why it stays float32, if it does."""


@dataclass(frozen=True)
class Precision:
    asked: str
    max_error: float
    has_metric: bool
    parts: list[SitePrecision]
    declined: str | None = None
    """Why the result is float32, if it is."""
    error: float | None = None
    """On the held-out requests, as served."""
    held_out: int = 0
    speedup: float | None = None
    """Over the float32 result. None if it was not measured."""
    unmeasured: list[str] = field(default_factory=list)
    """The signatures and methods that no request fits, and that stay float32."""
    needs: list[str] = field(default_factory=list)
    """Of the server."""
    metric: str | None = None
    """Its name, if it has one."""
    unvaried: list[str] = field(default_factory=list)
    """The dynamic dimensions that had one size in all requests, in words."""

    @property
    def lowered(self) -> list[SitePrecision]:
        return [part for part in self.parts if part.precision != "float32"]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def lines(data: Mapping[str, Any] | None) -> Iterator[tuple[str, str]]:
    """Labels and texts for a report's `precision`."""
    if not data:
        return
    if data["declined"]:
        yield "Precision", f"float32, NOT {data['asked']}: {data['declined']}"
        return
    counts = Counter(
        (part["precision"], "table lookup" if part["kind"] == "table" else "layer")
        for part in data["parts"]
    )
    forms = (f"{number_of(n, kind)} in {form}" for (form, kind), n in counts.most_common())
    yield "Precision", "; ".join(forms)
    measure = f"by {data.get('metric') or 'the metric'}" if data["has_metric"] else DEFAULT_MEASURE
    error = f"{data['error']:.3g} of {data['max_error']:g} allowed ({measure})"
    yield "Error", f"{error}, as served on {data['held_out']} held-out requests"
    if unvaried := data.get("unvaried"):
        yield "One size", f"{listed(unvaried, LISTED)}; the error at other sizes is not measured"
    ratio = data["speedup"]
    gain = f"{ratio:.2f} times as fast as float32" if ratio else "NOT MEASURED against float32"
    yield "Gain", gain
    if data["unmeasured"]:
        names = ", ".join(data["unmeasured"])
        yield "Still float32", f"{names}: no request fits, and the file keeps their float32 weights"


def summary(precision: Precision) -> Iterator[tuple[str, str]]:
    """With the layers by name, for a terminal."""
    yield from lines(precision.to_dict())
    for form in dict.fromkeys(part.precision for part in precision.parts if not precision.declined):
        names = [part.name for part in precision.parts if part.precision == form]
        yield f"In {form}", listed(names, LISTED) + ", as --report shows" * (len(names) > LISTED)
    wide = (part for part in precision.parts if part.precision == "float32")
    if reasons := Counter(part.reason for part in wide if part.reason).most_common():
        yield (
            "Why float32",
            "; ".join(f"{n} because {reason}" for reason, n in reasons[:REASONS])
            + "; and more, as --report shows" * (len(reasons) > REASONS),
        )
