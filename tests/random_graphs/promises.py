"""What must hold of the optimized form of any graph."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import eqsat
from eqsat.checking.tolerance import Tolerance, compare
from eqsat.tfapi.runtime import uses_onednn
from rewrites.language import Phase
from rewrites.registry import built_in_rules
from tests.random_graphs.agreement import has_no_answer, problem_with
from tests.random_graphs.programs import RUNS, is_inexact
from tests.random_graphs.saving import save_with_variables
from tests.random_graphs.serving import check_served
from tests.random_graphs.sessions import answers, as_served, as_written, by_loading, by_session
from tests.random_graphs.workers import Failure

FORCED = {rule.name for rule in built_in_rules() if rule.rewrite.wins}
"""They steer round a kernel that fails, whatever that costs."""

APART = {rule.name for rule in built_in_rules() if rule.priority == Phase.ESCAPING}
"""So do these, but only where selection takes what they offer."""

SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0]
CHECKS = ("assertion failed", "is not in [")


class Plan(NamedTuple):
    """How a graph is optimized, and which of the costlier checks it gets."""

    level: int
    onednn: bool
    """What the costs are for. The result is served under both settings."""
    reruns: bool
    loader: Callable | None
    """How it is served as a SavedModel too."""

    @classmethod
    def of(cls, seed):
        random = Random(f"plan {seed}")
        level = random.choice([0, 1, 1, 2, 2, 2, 2, 2, 3, 3])
        (loader,) = random.choices([None, by_session, by_loading], [94, 3, 3])
        return cls(level, random.random() < 0.5, random.random() < 0.1, loader)

    def __str__(self):
        return f"level {self.level}, costs for {'oneDNN' if self.onednn else 'Eigen'}"


class Gain(NamedTuple):
    """What a second run saves of a result's estimated cost."""

    saved: float
    of: float


def share_saved(gains):
    return sum(gain.saved / (gain.of + 1) for gain in gains) / max(len(gains), 1)


def _settings(case, plan):
    limit = 20 * len(case.graph.node) + 2000
    return {"level": plan.level, "onednn": plan.onednn, "verify": False, "node_limit": limit}


def optimize(case, plan, graph):
    interface = {"inputs": list(case.program.inputs), "outputs": list(case.outputs)}
    return eqsat.optimize(graph, **interface, **_settings(case, plan))


def check_promises(case, plan):
    """Returns the gain of a second run, if the plan has one."""
    result = optimize(case, plan, case.graph)
    _check_report(result.report)
    written = _check_as_written(case, plan.level, result)
    check_served(case, plan.level, written, as_served, case.graph, result.graph_def)
    if plan.loader:
        _check_saved(case, plan, written)
    return _second_run(case, plan, result) if plan.reruns else None


def _check_report(report):
    assert not report.faults, report.faults
    busiest = Counter(report.runs[0].fired).most_common(4)
    assert report.stop_reason == "saturated", f"the e-graph keeps growing by {busiest}"
    for run in report.runs:
        is_free = FORCED.isdisjoint(run.fired) and APART.isdisjoint(run.rules)
        assert not (is_free and run.cost_after > run.cost_before + 1e-6), "the cost has risen"


def _check_saved(case, plan, written):
    with TemporaryDirectory() as folder:
        source, target = (str(Path(folder, name)) for name in ("source", "target"))
        save_with_variables(case, source, Random(len(case.graph.node)))
        report = eqsat.optimize_file(source, target, **_settings(case, plan)).report
        assert not report.faults, report.faults
        check_served(case, plan.level, written, plan.loader, source, target)


def _second_run(case, plan, result):
    again = optimize(case, plan, result.graph_def).report
    # The estimate of a graph as it stands includes fusions that selection would rather do without.
    least = min(again.cost.before, result.report.cost.after)
    gain = max(least - again.cost.after, 0)
    assert gain <= 0.1 * least + 1, f"a second run gains by {again.rules}"
    return Gain(gain, least)


def _sums_in_any_order(case):
    """AddN begins with whichever input's memory it can reuse, which merging nodes can change."""
    return any(node.op == "AddN" and node.attr["N"].i > 2 for node in case.nodes)


def _conds(census):
    return sum(census.ops.get(op, 0) for op in ("Merge", "If", "StatelessIf"))


def _check_as_written(case, level, result):
    """With the kernels that have folded the constants. Returns the original's ordinary answers."""
    level = max(level, 2) if _sums_in_any_order(case) else level
    # A check that only a dead branch reads guards no output, and goes with the branch.
    keeps_conds = _conds(result.report.after) == _conds(result.report.before)
    bad = [
        (fed, name)
        for fed, given in case.program.inputs.items()
        for name in case.outputs
        if keeps_conds and given.bad is not None
    ]
    requests = [*case.requests, (list(case.outputs), _special_feeds(case, level))]
    requests += [
        ([name], case.program.feeds(0) | {fed: case.program.inputs[fed].bad}) for fed, name in bad
    ]
    before = answers(uses_onednn(), as_written, case.graph, requests)
    after = answers(uses_onednn(), as_written, result.graph_def, requests)
    for (_, feeds), want, got in zip(case.requests, before, after, strict=False):
        for name, *pair in () if has_no_answer(case, feeds) else _both(case, want, got):
            problem = problem_with(case, level, name, feeds, *pair)
            assert not problem, problem
        if isinstance(want, Failure):
            break  # It is open which random ops have drawn before a run fails.
    else:
        if level <= 2:
            _check_special_values(level, _both(case, before[RUNS], after[RUNS]))
    for (fed, name), want, got in zip(bad, before[RUNS + 1 :], after[RUNS + 1 :], strict=True):
        _check_failure(case, fed, name, want, got)
    return before[:RUNS]


def _both(case, want, got):
    """Each output's name, with its value before and after; none if the original fails."""
    if isinstance(want, Failure):
        return []
    assert not isinstance(got, Failure), f"the result fails: {got.message}"
    return zip(case.outputs, want, got, strict=True)


def _special_feeds(case, level):
    rng, feeds = np.random.default_rng(0), case.program.feeds(0)
    for name, x in feeds.items():
        if is_inexact(x):
            special = rng.choice(SPECIAL if level < 2 else [np.nan], x.shape).astype(x.dtype)
            feeds[name] = np.where(rng.random(x.shape) < 0.2, special, x)
    return feeds


def _check_special_values(level, outputs):
    """Up to level 1 every bit stays whatever the inputs; at level 2 a NaN stays one."""
    for name, want, got in outputs:
        if level < 2:
            problem = compare(want, got, Tolerance(level)).problem
            assert not problem, f"on special values, {name} {problem}"
        elif np.shape(want) == np.shape(got):
            assert not np.any((want != want) & (got == got)), f"{name} hides a NaN"


def _check_failure(case, fed, name, want, got):
    """An output fails on a bad input if, and only if, it did before."""
    if not isinstance(want, Failure):
        # The runtime prunes what an If does not use, though in the graph it comes first.
        may_fail = bool(case.graph.library.function)
        assert may_fail or not isinstance(got, Failure), f"{name} now fails on a bad {fed}"
    elif any(text in want.message for text in CHECKS):
        assert isinstance(got, Failure), f"{name} no longer fails on a bad {fed}"
