"""Refusing a setting that names no input, before any work is done."""

from eqsat.errors import InputError
from eqsat.files import Model
from eqsat.graphs.names import Edge
from eqsat.models.objects.traces import traces_in
from eqsat.options import Options
from eqsat.requests.endpoints import no_input
from rewrites.ops import PLACEHOLDERS


def check_keys(model: Model, options: Options) -> None:
    """Pins and shapes may also be for inner tensors."""
    given = {"pin": options.pin, "input shape": options.input_shapes}
    if not any(given.values()):
        return
    ops = {node.name: node.op for graph in model.graphs for node in graph.node}
    if model.is_saved_model:
        keys = [key for signature in model.signatures for key in signature.inputs]
    else:
        keys = [*options.inputs, *(name for name, op in ops.items() if op in PLACEHOLDERS)]
    unknown = [
        (role, name)
        for role, names in given.items()
        for name in names
        if name not in keys and Edge.parse(name).node not in ops
    ]
    if unknown and (traces := traces_in(model)):
        of_methods = [key for trace in traces.methods.values() for key in trace.signature.inputs]
        unknown = [(role, name) for role, name in unknown if name not in of_methods]
        keys = keys or of_methods
    for role, name in unknown:
        raise InputError(f"{role} {no_input(name, keys)}")
