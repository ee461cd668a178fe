"""Refusing a setting that names no input, before any work is done."""

from collections.abc import Collection

from eqsat.errors import InputError, listed, suggestion
from eqsat.files import Model
from eqsat.graphs.names import Edge
from eqsat.models.objects.traces import traces_in
from eqsat.options import Options
from rewrites.ops import PLACEHOLDERS

LISTED = 100


def check_keys(model: Model, options: Options) -> None:
    """Pins and shapes may also be for inner tensors, and so may the examples of a plain graph."""
    given = {
        "example input": options.example_inputs,
        "pin": options.pin,
        "input shape": options.input_shapes,
    }
    if not any(given.values()):
        return
    ops = {node.name: node.op for graph in model.graphs for node in graph.node}
    if model.is_saved_model:
        keys = [key for signature in model.signatures for key in signature.inputs]
        fed = {Edge.parse(i.name).node for s in model.signatures for i in s.inputs.values()}
    else:
        keys = [*options.inputs, *(name for name, op in ops.items() if op in PLACEHOLDERS)]
        fed = set(ops)
    unknown = [
        (role, name)
        for role, names in given.items()
        for name in names
        if name not in keys
        and Edge.parse(name).node not in (fed if role == "example input" else ops)
    ]
    if unknown and (traces := traces_in(model)):
        of_methods = [key for trace in traces.methods.values() for key in trace.signature.inputs]
        unknown = [(role, name) for role, name in unknown if name not in of_methods]
        keys = keys or of_methods
    for role, name in unknown:
        raise InputError(f"{role} {name!r} is no input of the model{_listed(name, keys)}")


def _listed(name: str, keys: Collection[str]) -> str:
    keys = list(dict.fromkeys(keys))
    if not keys:
        return ", which has none"
    near = suggestion(name, keys)
    return f"; its inputs are {listed(map(repr, keys), LISTED)}{near}"
