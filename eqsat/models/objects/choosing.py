"""Which methods of a SavedModel are kept beside its signatures."""

from collections.abc import Sequence

from eqsat.errors import InputError
from eqsat.files import Signature
from eqsat.models.objects.arguments import can_restrict
from eqsat.models.objects.traces import Trace, Traces
from eqsat.models.objects.work import Work, work_of
from eqsat.models.signatures import input_key
from eqsat.options import Options

INNER_METHODS = 32
"""The most that are kept of the objects within the root. Each is optimized by itself."""


def choose(traces: Traces, signatures: Sequence[Signature], options: Options) -> list[Work]:
    """The signatures, the root's methods and the others. Those left out join `traces.lost`.

    Nothing, if the model can be written only as a plain graph with signatures.
    """
    if reason := _obstacle(traces, signatures, options):
        traces.lost |= dict.fromkeys(traces.methods, reason)
        return []
    if len(signatures) < 2 and not traces.methods:  # There is nothing to share work with.
        return []
    chosen = [work_of(traces.signatures[s.key], traces, options) for s in signatures]
    written = {key for work in chosen for key in work.written}
    wanted, room = {work.key for work in chosen}, INNER_METHODS
    for trace in sorted(traces.methods.values(), key=_rank):
        key, is_inner = trace.signature.key, len(trace.path) > 1
        if is_inner and not room:
            traces.lost[key] = f"only {INNER_METHODS} methods of inner objects are kept"
        elif isinstance(work := _method(trace, traces, options), str):
            traces.lost[key] = work
        elif options.signatures and work.key not in wanted:
            traces.lost[key] = "it is none of the signatures that were chosen"
        elif is_inner and options.freeze and not work.written <= written:
            traces.lost[key] = "it writes variables that are frozen"
        else:
            chosen.append(work)
            written |= work.written
            room -= is_inner
    return chosen


def _obstacle(traces: Traces, signatures: Sequence[Signature], options: Options) -> str | None:
    for signature in signatures:
        if signature.key not in traces.signatures:
            return f"the signature {signature.key!r} is not what Python runs under that name"
    if options.protected:
        return "--protect keeps nodes of the main graph, which a method cannot share"
    every = [*signatures, *(trace.signature for trace in traces.methods.values())]
    for name in (*options.pin, *options.input_shapes):
        if not any(input_key(signature, name) for signature in every):
            return f"{name!r} is a tensor of the main graph, which a method cannot share"
    return None


def _method(trace: Trace, traces: Traces, options: Options) -> Work | str:
    """Its work, or why it cannot be specialized as the signatures are."""
    for name in options.pin:
        if input_key(trace.signature, name):
            return f"it takes {name!r}, which is pinned"
    for name in options.input_shapes:
        saved = traces.objects.concrete_functions[trace.function]
        if input_key(trace.signature, name) and not can_restrict(saved):
            return f"it could not be made to demand the shape that {name!r} is given"
    try:
        return work_of(trace, traces, options)
    except InputError as error:
        return str(error)


def _rank(trace: Trace) -> tuple[int, int]:
    """A trace for any size comes before one for a single size, whose work it can then do."""
    shapes = [info.tensor_shape for info in trace.signature.inputs.values()]
    known = sum(not shape.unknown_rank for shape in shapes)
    return len(trace.path), known + sum(dim.size >= 0 for shape in shapes for dim in shape.dim)
