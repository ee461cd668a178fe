"""The sparse and ragged tensors that a model says it takes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from eqsat.files import Model
from eqsat.graphs.names import Edge
from eqsat.models.objects.arguments import tensor_specs
from eqsat.running.flow import Flow, Value
from eqsat.tfapi import tf
from eqsat.tfapi.objects import StructuredValue, decode_proto

Composite = tuple[tf.TypeSpec, list[Value]]
"""With its indices, values and dense shape, or with its values and row splits, outermost first."""


def composites_in(structure: Any, arguments: Sequence[Value]) -> Iterator[Composite]:
    """The arguments are the tensors that the structure of specs flattens to."""
    if len(tensor_specs(structure)) != len(arguments):
        return
    left = iter(arguments)
    for spec in tf.nest.flatten(structure):
        parts = [*islice(left, len(tensor_specs(spec)))]
        if len(parts) > 1 and isinstance(spec, tf.SparseTensorSpec | tf.RaggedTensorSpec):
            yield spec, parts


def saved_composites(
    model: Model, tags: Sequence[str], signature: str, flow: Flow
) -> Iterator[Composite]:
    """TensorFlow 1 tells in the signature, and 2 in the saved functions that it calls."""
    meta = model.tagged(tags)
    for _, info in sorted(meta.signature_def[signature].inputs.items()):
        if info.HasField("coo_sparse"):
            values, indices, shape = (name for _, name in info.coo_sparse.ListFields())
            yield tf.SparseTensorSpec(info.tensor_shape), _values(indices, values, shape)
        elif info.HasField("composite_tensor"):
            spec = StructuredValue(type_spec_value=info.composite_tensor.type_spec)
            yield from _decoded(spec, _values(*(c.name for c in info.composite_tensor.components)))
    called = {site.scope for site in flow.nodes} & {*meta.object_graph_def.concrete_functions}
    for function in meta.graph_def.library.function:
        if (name := function.signature.name) in called:
            saved = meta.object_graph_def.concrete_functions[name]
            taken = function.signature.input_arg[: -len(saved.bound_inputs) or None]
            arguments = [Value(name, argument.name) for argument in taken]
            yield from _decoded(saved.canonicalized_input_signature, arguments)


def _decoded(structure: StructuredValue, arguments: Sequence[Value]) -> Iterator[Composite]:
    with suppress(ValueError):  # A type that is not known here.
        yield from composites_in(decode_proto(structure), arguments)


def _values(*names: str) -> list[Value]:
    return [Value("", *Edge.parse(name)) for name in names]
