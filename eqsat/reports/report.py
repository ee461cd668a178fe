"""The record of an optimization."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from eqsat.checking.verdict import Misserved, Verdict
from eqsat.costs.kernels import TYPICAL_ROUNDS
from eqsat.graphs.encoding import node_bytes
from eqsat.graphs.runs import Cost, GraphRuns, Run
from eqsat.reports.latency import Latency, Speed, Timing, Tuning
from eqsat.reports.needs import Need
from eqsat.reports.precision import Precision
from eqsat.reports.requests import RequestOps
from eqsat.running.footprint import Footprint
from eqsat.tfapi import GraphDef, all_nodes
from rewrites.ops import WHILES


def parts_of(runs: Iterable[Run]) -> list[GraphRuns]:
    groups: list[list[Run]] = []
    for run in runs:
        if not run.origin.is_rerun:
            groups.append([])
        groups[-1].append(run)
    return [GraphRuns(tuple(group)) for group in groups]


def cost_of(runs: Iterable[Run]) -> Cost:
    """Of the graph, or of one call to each signature; without those, to each method."""
    parts = [part for part in parts_of(runs) if part.origin.kind != "function"]
    costs = [p.cost for p in [part for part in parts if part.origin.kind != "method"] or parts]
    return sum(costs, Cost())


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


@dataclass(frozen=True)
class Worth:
    """Of a result whose speed does not justify deploying it."""

    has_merit: bool
    """Something else does."""
    reason: str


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
    """As verification or the timing has measured it."""
    notes: tuple[str, ...] = ()
    """What a SavedModel has lost or had to change, and where the served answers change."""
    request_notes: tuple[str, ...] = ()
    """Where the requests came from, and what was ignored of them."""
    unused_rules: dict[str, str] = field(default_factory=dict)
    """Why each rule or set that the user gave has shaped nothing."""
    lacking_ops: dict[str, list[str]] = field(default_factory=dict)
    """By the target of a converter or compiler, the ops that the result gained and it lacks."""
    precision: Precision | None = None
    needs: tuple[Need, ...] = ()
    """Of the server."""
    worth: Worth | None = None
    target: str = "portable"

    def __repr__(self) -> str:
        nodes = f"{self.before.nodes} → {self.after.nodes} nodes"
        verdict = "verified" if self.verified else "UNVERIFIED"
        return f"<Report: {nodes}, {self.stop_reason}, {verdict}>"

    @property
    def parts(self) -> list[GraphRuns]:
        return parts_of(self.runs)

    @property
    def entries(self) -> list[GraphRuns]:
        """The parts that a user calls, the main one first. Twins go by the name of the first."""
        parts = (part for part in self.parts if part.origin.kind != "function")
        return sorted(parts, key=lambda part: part.origin.name != self.request.signature)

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
        if not (entries := self.entries) or self.objective != "latency":
            return None
        cost = entries[0].cost
        return Cost(cost.before / 1e6, cost.after / 1e6)

    @property
    def speed(self) -> Speed | None:
        if self.latency:
            return Speed.timed(self.latency, self.timing.remark if self.timing else "while tuning")
        if not (estimate := self.estimate) or (self.tuning and self.tuning.kept_original):
            return None
        remark = self.timing.remark if self.timing else "`eqsat bench` measures it"
        if self.precision and not self.precision.declined:
            remark += "; the times are those of float32"
        if not self.request.before.keys().isdisjoint({*WHILES, "LoopCond"}):
            remark += f"; a loop counts each round, or {TYPICAL_ROUNDS} if its length is not known"
        if any(need.kind == "xla" for need in self.needs):
            remark += "; what XLA makes of a compiled call is not known"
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
