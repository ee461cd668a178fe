"""What stands against a calibration and shows in the signatures, before any work is done."""

from collections import Counter

from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.graphs.edits import nodes_of
from eqsat.graphs.names import CONTROL, Edge
from eqsat.ops.definitions import output_dtypes
from eqsat.options import Options
from eqsat.precision.metrics import Best, Named, misfit
from eqsat.precision.requests import NO_INPUTS, check_enough, takes_requests
from eqsat.precision.settings import Goal
from eqsat.running.obstacles import obstacle
from eqsat.running.session import Subject
from eqsat.running.subjects import graph_subject, saved_subject
from eqsat.tfapi import registered_op, tf


def check_calibration(model: Model, goal: Goal, options: Options) -> None:
    subject = _subject(model, options)
    called = {key for request in goal.requests for key in request.signatures if key}
    if subject and not options.pin and all(map(registered_op, subject.all_ops - subject.ops)):
        check_runs(subject, options)  # Otherwise, what stands in the way may be optimized away.
    if subject and called <= subject.entries.keys():  # Otherwise, methods take requests too.
        if not any(map(takes_requests, subject.entries.values())):
            raise InputError(NO_INPUTS)
        if isinstance(goal.metric, Named):
            _check_fit(goal.metric, subject)
    for request in (request for request in goal.requests if request.missing):
        raise InputError(f"{request.name}: the input {request.missing[0]!r} is missing")
    for name, count in Counter(s for r in goal.requests for s in r.signatures if s).items():
        check_enough(name, count)


def check_runs(subject: Subject, options: Options) -> None:
    if reason := obstacle(subject, options.allow_outside):
        raise InputError(f"calibration has to run the model, which {reason}")


def _subject(model: Model, options: Options) -> Subject | None:
    """None for a SavedModel that has only methods."""
    if not model.is_saved_model:
        return graph_subject(model, options.inputs, options.outputs)
    groups = [own for _, own in model.chosen(options.signatures, options.tags) if own]
    if len(groups) > 1:
        raise InputError("a lower precision is for one MetaGraph; choose it with --tags")
    return saved_subject(model, groups[0]) if groups else None


def _check_fit(metric: Named, subject: Subject) -> None:
    """As far as the dtypes and shapes of the outputs are declared."""
    nodes, found = nodes_of(subject.graph), []
    signatures = subject.model.signatures if subject.model.is_saved_model else ()
    shapes = {Edge.parse(i.name): i.tensor_shape for s in signatures for i in s.outputs.values()}
    for key, edge in (x for entry in subject.entries.values() for x in entry.fetches.items()):
        if edge.port == CONTROL:
            continue
        if edge.node not in nodes or not (dtypes := output_dtypes(nodes[edge.node])):
            return
        dtype, shape = tf.as_dtype(dtypes[edge.port]).base_dtype, tf.TensorShape(shapes.get(edge))
        if not dtype.is_floating and isinstance(metric, Best):
            return  # It may hold the choice itself.
        if dtype.is_floating and (shape.rank is None or metric.fits(shape.as_list())):
            return
        found.append(f"{key!r} ({dtype.name}{'' if shape.rank is None else shape.as_list()})")
    raise InputError(misfit(metric, found))
