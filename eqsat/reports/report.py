"""The record of an optimization."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from eqsat.checking.verdict import Misserved, Verdict
from eqsat.graphs.encoding import node_bytes
from eqsat.graphs.interface import Origin
from eqsat.graphs.runs import Run
from eqsat.reports.latency import Latency, Speed, Timing, Tuning
from eqsat.reports.precision import Precision
from eqsat.reports.requests import RequestOps
from eqsat.running.footprint import Footprint
from eqsat.tfapi import GraphDef, all_nodes


@dataclass(frozen=True)
class Cost:
    """An estimate, in the unit of the objective."""

    before: float
    after: float


@dataclass(frozen=True)
class GraphRuns:
    """A model's graph, a signature or a function's body, with the runs that it took."""

    runs: tuple[Run, ...]

    @property
    def origin(self) -> Origin:
        return self.runs[0].origin

    @property
    def cost(self) -> Cost:
        """Only the last run has seen all that was inlined, and each run has saved its share."""
        after = self.runs[-1].cost_after
        return Cost(after + sum(run.cost_before - run.cost_after for run in self.runs), after)


def parts_of(runs: Iterable[Run]) -> list[GraphRuns]:
    groups: list[list[Run]] = []
    for run in runs:
        if not run.origin.is_rerun:
            groups.append([])
        groups[-1].append(run)
    return [GraphRuns(tuple(group)) for group in groups]


def cost_of(runs: Iterable[Run]) -> Cost:
    """Of the graph, or of one call to each signature; without those, to each method.

    Function bodies are not added: one may run any number of times, or be inlined afterwards.
    """
    parts = [part for part in parts_of(runs) if part.origin.kind != "function"]
    costs = [p.cost for p in [part for part in parts if part.origin.kind != "method"] or parts]
    return Cost(sum(cost.before for cost in costs), sum(cost.after for cost in costs))


@dataclass(frozen=True)
class Census:
    """What a model consists of, its functions included."""

    ops: dict[str, int]
    bytes: int
    """With the variables in its checkpoint, so that freezing them does not look like growth."""

    @classmethod
    def of(cls, graphs: Iterable[GraphDef], checkpoint_bytes: int = 0) -> "Census":
        nodes = [*all_nodes(*graphs)]
        ops = Counter(node.op for node in nodes)
        return cls(dict(sorted(ops.items())), checkpoint_bytes + sum(map(node_bytes, nodes)))

    @property
    def nodes(self) -> int:
        return sum(self.ops.values())


@dataclass(frozen=True, repr=False)
class Report:
    source: str | None
    """The file or folder, if the model came from one."""
    level: int
    objective: str
    before: Census
    after: Census
    runs: tuple[Run, ...]
    sinks: tuple[str, ...]
    """The nodes that were taken for outputs because none were named."""
    forbidden_left: tuple[str, ...]
    """Forbidden ops for which no other form was found."""
    verdict: Verdict | None
    """None if verification was switched off."""
    left_out: tuple[str, ...]
    """Rules that changed this model's results, so that it was optimized again without them."""
    seconds: float
    request: RequestOps
    tuning: Tuning | None = None
    timing: Timing | None = None
    """None if nobody asked for one."""
    footprint: Footprint | None = None
    """As verification has measured it."""
    notes: tuple[str, ...] = ()
    """What a SavedModel has lost or had to change, and where the served answers change."""
    request_notes: tuple[str, ...] = ()
    """Where the requests came from, and what was ignored of them."""
    unused_rules: dict[str, str] = field(default_factory=dict)
    """Why each rule or set that the user gave has shaped nothing."""
    lacking_ops: dict[str, list[str]] = field(default_factory=dict)
    """By the target of a converter or compiler, the ops that the result gained and it lacks."""
    precision: Precision | None = None

    def __repr__(self) -> str:
        nodes = f"{self.before.nodes} → {self.after.nodes} nodes"
        verdict = "verified" if self.verified else "UNVERIFIED"
        return f"<Report: {nodes}, {self.stop_reason}, {verdict}>"

    @property
    def parts(self) -> list[GraphRuns]:
        return parts_of(self.runs)

    @property
    def cost(self) -> Cost | None:
        """None if tuning kept the original."""
        return cost_of(self.runs) if self.runs else None

    @property
    def latency(self) -> Latency | None:
        """Of the original and the result, if they were timed against each other."""
        if self.timing:
            return self.timing.latency
        return self.tuning.latency if self.tuning and not self.tuning.kept_original else None

    @property
    def estimate(self) -> Cost | None:
        """The seconds of one request, if latency was the objective."""
        parts = [part for part in self.parts if part.origin.kind != "function"]
        if not parts or self.objective != "latency":
            return None
        # Twins are optimized once, under the name of the first.
        cost = next((p for p in parts if p.origin.name == self.request.signature), parts[0]).cost
        return Cost(cost.before / 1e6, cost.after / 1e6)

    @property
    def speed(self) -> Speed | None:
        if self.latency:
            return Speed.timed(self.latency, self.timing.remark if self.timing else "while tuning")
        if not (estimate := self.estimate):
            return None
        remark = self.timing.remark if self.timing else "`eqsat bench` or tune=True measures it"
        if any(part.origin.kind == "function" for part in self.parts):
            remark += "; the bodies of branches, loops and calls that stay are left out"
        return Speed.estimated(estimate.before, estimate.after, remark)

    @property
    def verified(self) -> bool:
        return self.verdict is not None and self.verdict.status == "tested"

    @property
    def misserved(self) -> tuple[Misserved, ...]:
        """Where the default runtime gets the original itself wrong."""
        return () if self.verdict is None else self.verdict.misserved

    @property
    def rules(self) -> dict[str, int]:
        """How often each rule shaped the result, the busiest first."""
        return dict(sum((Counter(run.rules) for run in self.runs), Counter[str]()).most_common())

    @property
    def stop_reason(self) -> str:
        """`saturated`, or the limit that ended a run early."""
        reasons = (run.stop_reason for run in self.runs if run.stop_reason != "saturated")
        return next(reasons, "saturated")

    @property
    def backed_off(self) -> list[str]:
        return sorted({name for run in self.runs for name in run.backed_off})

    @property
    def faults(self) -> dict[str, str]:
        return {name: cause for run in self.runs for name, cause in run.faults.items()}
