"""Each entry's example matches its pattern, and TensorFlow still does to it what the entry says."""

import pytest

from eqsat.egraph.apply.saturate import Saturator
from eqsat.egraph.lift.graph import lift
from eqsat.egraph.select.runtime import Scene
from eqsat.graphs.interface import resolve_interface
from eqsat.options import Options
from eqsat.shields.hazards import hazards_in
from rewrites.identities import identity_removal
from rewrites.runtime.entries import Outcome
from rewrites.runtime.fusions import FUSIONS
from rewrites.runtime.hazards import HAZARDS
from tests.examples import feeds_of
from tests.rewrites.runtime.examples import example_of
from tests.rewrites.runtime.serving import RUNTIMES, agree, served

ENTRIES = FUSIONS + HAZARDS


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_the_pattern_matches_the_example(entry):
    example, options = example_of(entry), Options()
    interface = resolve_interface(example.graph, example.inputs, example.outputs)
    if entry.shield:
        assert entry in dict(hazards_in(example.graph, interface))
    if not entry.way_round:
        return
    table = lift(example.graph, interface, options, {}).table
    Saturator(table, [identity_removal], options).run()
    scene = Scene(lambda term: term.is_loaded)
    assert any(match for term in table.terms for match in scene.matches(entry, term))


def outcomes(runtime, folder):
    """By name, and by whether the runtime's optimizers were off."""
    jobs = {}
    for entry in ENTRIES:
        example = example_of(entry)
        job = (example.graph.SerializeToString(), feeds_of(example), example.outputs)
        for as_written in (False, True) if runtime == "eigen" else (False,):
            jobs[entry.name, as_written] = (*job, as_written)
    return served(jobs, runtime, folder)


def observed(written, run):
    if run is None:
        return Outcome.FAILS
    (want, _), (got, kernels) = written, run
    if not agree(want, got):
        return Outcome.WRONG
    if any("Sigmoid" in kernel for kernel in kernels) and any(
        "Mkl" in kernel for kernel in kernels
    ):
        return Outcome.UNFUSES  # oneDNN would have made a swish of it.
    return Outcome.FUSED if len(kernels) == 1 else None


def test_tensorflow_does_what_each_entry_says(tmp_path):
    runs = {runtime: outcomes(runtime, tmp_path) for runtime in RUNTIMES}
    surprises = {}
    for entry in ENTRIES:
        written = runs["eigen"][entry.name, True]
        seen = {runtime: observed(written, run[entry.name, False]) for runtime, run in runs.items()}
        if entry.outcome is Outcome.FUSED or entry.under_load:  # No test can count on a race.
            holds = {seen[runtime] for runtime in entry.runtimes} == {Outcome.FUSED}
        else:
            harmed = {name for name, found in seen.items() if found not in (None, Outcome.FUSED)}
            holds = entry.outcome in seen.values() and harmed == entry.runtimes
        surprises |= {} if holds else {entry.name: seen}
    assert not surprises
