"""Whether two models compute the same: the public check."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from eqsat.checking.differential import references
from eqsat.checking.differential.trial import Standard, combined, try_pair
from eqsat.checking.inputs.feeds import Sampling, checked_range
from eqsat.checking.proof.prove import Prover
from eqsat.checking.proof.regions import Known, solve
from eqsat.checking.solving.limits import LIMITS
from eqsat.checking.tolerance import RTOL, Tolerance
from eqsat.checking.verdict import Verdict
from eqsat.deadlines import MISSED
from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.forks import fork_safe
from eqsat.graphs.names import Edge
from eqsat.options import Module, Options
from eqsat.paths import REFERENCE, guarded, will_write
from eqsat.progress import begin, phases
from eqsat.requests.request import Request
from eqsat.running import Feeds
from eqsat.running.pairing import Pair, Unlike
from eqsat.running.requests import with_requests
from eqsat.running.session import Subject
from eqsat.running.sources import (
    check_input_names,
    is_graph,
    load_source,
    pair_sources,
    selected,
    subject_of,
    with_input_keys,
)
from eqsat.running.subjects import by_key, graph_subject, self_initialized

Names = str | Iterable[str] | None
Modules = Module | Iterable[Module] | None
Examples = str | PathLike[str] | Mapping[str, Any] | Iterable[Any] | None
Shapes = Mapping[str, Sequence[int | None]] | None
Ranges = Mapping[str, tuple[float, float]] | None


@fork_safe
def check_equivalence(
    a: Any,
    b: Any,
    *,
    inputs: Names = None,
    outputs: Names = None,
    level: int = 2,
    example_inputs: Examples = None,
    batch_size: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    ranges: Ranges = None,
    input_shapes: Shapes = None,
    signatures: Names = None,
    tags: Names = None,
    allow_outside: bool = False,
    seed: int = 0,
    custom_layers: Modules = None,
) -> Verdict:
    """Whether `b` may stand in for `a`, as far as `level` promises.

    Each is a GraphDef, a path, a loaded SavedModel, a Keras model, the result of `optimize`, or a
    tf.function with an input signature; `a` may also be the path of a reference. The verdict's
    `status` is "proved", "tested", "different" or "unknown", and it is true for the first two.
    """
    options = Options.of(
        inputs=inputs,
        outputs=outputs,
        level=level,
        example_inputs=example_inputs,
        batch_size=batch_size,
        input_shapes=input_shapes,
        signatures=signatures,
        tags=tags,
        custom_layers=custom_layers,
    )
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not (isinstance(value, Real) and value >= 0):
            raise InputError(f"{name} must be a number of at least 0, not {value!r}")
    sampling = _sampling(ranges, options, seed)
    standard = Standard(Tolerance(level, rtol, atol), sampling, allow_outside)
    try:
        if isinstance(a, str | PathLike) and Path(a).suffix == references.SUFFIX:
            return _against_reference(Path(a), b, options, standard)
        first = load_source(a, options)
        pairs = pair_sources(first, load_source(b, options), options)
        check_input_names(sampling.names, [pair.first for pair in pairs])
        options, remarks = with_requests(first, options)
        standard = replace(standard, sampling=replace(sampling, examples=options.example_inputs))
        verdict = combined([_check_pair(pair, standard) for pair in pairs])
        return replace(verdict, notes=(*verdict.notes, *remarks))
    except Unlike as error:
        return Verdict("different", str(error))


@fork_safe
@guarded()
def save_reference(
    model: Any,
    path: str | PathLike[str],
    *,
    inputs: Names = None,
    outputs: Names = None,
    example_inputs: Examples = None,
    batch_size: int | None = None,
    ranges: Ranges = None,
    input_shapes: Shapes = None,
    signatures: Names = None,
    tags: Names = None,
    allow_outside: bool = False,
    seed: int = 0,
    custom_layers: Modules = None,
) -> None:
    """Save inputs and the model's answers as an .npz file, which a check takes in its place."""
    if Path(path).suffix != references.SUFFIX:
        raise InputError(f"{path}: the name of a reference must end in {references.SUFFIX}")
    options = Options.of(
        inputs=inputs,
        outputs=outputs,
        example_inputs=example_inputs,
        batch_size=batch_size,
        input_shapes=input_shapes,
        signatures=signatures,
        tags=tags,
        custom_layers=custom_layers,
    )
    sampling = _sampling(ranges, options, seed)
    will_write(Path(path), REFERENCE)
    source = load_source(model, options)
    subject = subject_of(source, options)
    subject = self_initialized(subject) if is_graph(source) else selected(subject, options)
    check_input_names(sampling.names, [subject])
    sampling = replace(sampling, examples=with_requests(source, options)[0].example_inputs)
    reference = references.record_reference(subject, Standard(Tolerance(), sampling, allow_outside))
    if is_graph(source):
        reference = replace(reference, inputs=options.inputs, outputs=options.outputs)
    references.write_reference(reference, Path(path))


@phases({"testing": 3, "proving": 1})
def _check_pair(pair: Pair, standard: Standard) -> Verdict:
    """A run that differs outranks a proof, which sees neither kernels nor whether a graph loads."""
    tolerance = standard.tolerance
    # A rule that rounds knows nothing of the user's own tolerance.
    level = min(tolerance.level, 1) if tolerance.explicit else tolerance.level
    verdict = try_pair(pair, standard).verdict
    if verdict.status == "different":
        return verdict
    begin("proving")
    prover = Prover(pair, level)
    if proof := prover.prove():
        return _beside_runs(proof, verdict)
    # Two outputs that are always NaN are equal, but that is no news which anybody wants.
    is_open = verdict or any(joint.custom_ops for joint in prover.joints)
    return _solved(pair, prover, level, standard, verdict) if level and is_open else verdict


def _beside_runs(proof: Verdict, tested: Verdict) -> Verdict:
    """With what the runs have shown of the runtime."""
    overdue = [text for text in (tested.reason, *tested.notes) if MISSED in text]
    return replace(proof, notes=(*proof.notes, *overdue), misserved=tested.misserved)


def _solved(pair: Pair, prover: Prover, level: int, standard: Standard, tested: Verdict) -> Verdict:
    """A proof from the solver, or a difference on the inputs that it suspects."""
    sampling = standard.sampling
    ranges, shapes = by_key(sampling.ranges, pair.first), by_key(sampling.shapes, pair.first)
    solved = solve(prover.joints, level, Known(ranges, shapes))
    if solved.is_proved:
        notes = [f"the proof holds {LIMITS[limit]}" for limit in sorted(solved.limits)]
        proof = Verdict(
            "proved",
            "the parts that differ are equal for every input" + " in range" * bool(ranges),
            numerics=solved.numerics.name.lower(),
            notes=(*prover.notes, *notes),
            proof="solver",
        )
        return _beside_runs(proof, tested)
    suspects = [x for x in solved.suspects if standard.tolerance.same_bits or _is_moderate(x)]
    if suspects and tested:
        keys = tuple(entry.signature for entry in pair.first.entries.values())
        feeds = (by_key(suspect, pair.first) for suspect in suspects)
        found = (Request("a suspect", fed, keys, is_asked_for=False) for fed in feeds)
        sampling = replace(sampling, examples=[*sampling.examples, *found])
        again = try_pair(pair, replace(standard, sampling=sampling)).verdict
        if again.status == "different":
            return replace(again, notes=(*again.notes, "the solver found these inputs"))
    return tested


def _is_moderate(feeds: Feeds) -> bool:
    """Examples are judged as ordinary inputs, which neither overflow nor vanish."""
    sizes = (np.abs(x).astype(float) for x in feeds.values() if x.dtype.name in RTOL)
    return all(((size == 0) | ((size > 1e-15) & (size < 1e15))).all() for size in sizes)


def _against_reference(path: Path, model: Any, options: Options, standard: Standard) -> Verdict:
    if standard.sampling.names or options.example_inputs:
        raise InputError(
            f"{path}: a reference holds its own inputs, and takes no examples or ranges"
        )
    reference = references.read_reference(path)
    options = replace(
        options,
        inputs=options.inputs or reference.inputs,
        outputs=options.outputs or reference.outputs,
    )
    source = load_source(model, options)
    if isinstance(source, Model) and source.export:
        wanted = {name: keys for name, (keys, _) in reference.entries.items()}
        source = with_input_keys(source, wanted)
    subject = subject_of(source, options)
    if is_graph(source) and not options.outputs:
        subject = _with_outputs_of(reference, subject, options)
    subject = self_initialized(subject) if is_graph(source) else subject
    return references.check_reference(reference, subject, standard)


def _with_outputs_of(reference: references.Reference, graph: Subject, options: Options) -> Subject:
    """What nothing read in the first graph, such as a stray Const, may be read in this one."""
    wanted = [key for _, outputs in reference.entries.values() for key in outputs]
    sinks = {key for entry in graph.entries.values() for key in entry.fetches}
    nodes = {node.name for node in graph.graph.node}
    if sinks.isdisjoint(wanted) or any(Edge.parse(key).node not in nodes for key in wanted):
        return graph
    return graph_subject(graph.model, options.inputs, [*dict.fromkeys(wanted), *graph.setup])


def _sampling(ranges: Ranges, options: Options, seed: int) -> Sampling:
    if not isinstance(ranges or {}, Mapping):
        raise InputError("ranges must be a mapping from names to (low, high)")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"seed must be a whole number of at least 0, not {seed!r}")
    ranges = {name: checked_range(name, bounds) for name, bounds in (ranges or {}).items()}
    return Sampling((), ranges, options.input_shapes, options.batch_size, seed)
