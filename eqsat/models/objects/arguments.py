"""The Python side of a saved function: the structure of what it takes and returns."""

from collections.abc import Mapping, Sequence
from typing import Any

from eqsat.tfapi import FunctionDef, TensorShapeProto, tf
from eqsat.tfapi.objects import SavedConcreteFunction, SavedObject, decode_proto, encode_structure

_TRAINING_FLAGS = ("training", "is_training")


def tensor_specs(structure: Any) -> list[Any]:
    """In the order of a function's arguments or results. A ragged tensor has several."""
    leaves = tf.nest.flatten(structure, expand_composites=True)
    return [leaf for leaf in leaves if type(leaf) is tf.TensorSpec]


def arguments_of(saved: SavedConcreteFunction, function: FunctionDef) -> Any:
    """Positional and keyword. A function that was cut from a TF1 graph takes any tensors."""
    arguments = function.signature.input_arg
    taken = arguments[: len(arguments) - len(saved.bound_inputs)]
    given = decode_proto(saved.canonicalized_input_signature)
    return given or ([tf.TensorSpec(None, argument.type) for argument in taken], {})


def result_shapes(saved: SavedConcreteFunction) -> list[TensorShapeProto]:
    try:
        results = decode_proto(saved.output_signature)
        return [spec.shape.as_proto() for spec in tensor_specs(results)]
    except ValueError:  # A type that is not known here.
        return []


def described(given: tuple[Sequence[Any], Mapping[str, Any]]) -> str:
    """Positional and keyword arguments, with all that the loader chooses a trace by."""
    positional, keywords = given
    named = (f"{name}={_described(keywords[name])}" for name in sorted(keywords))
    return ", ".join([*map(_described, positional), *named])


def _described(value: Any) -> str:
    if isinstance(value, tf.TensorSpec):
        sizes = ["..."] if value.shape.rank is None else value.shape.as_list()
        return f"{value.dtype.name}[{','.join('?' if n is None else str(n) for n in sizes)}]"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key}: {_described(value[key])}' for key in sorted(value))}}}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_described, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    return repr(value)


def is_training(method: SavedObject, given: tuple[Sequence[Any], Mapping[str, Any]]) -> bool:
    """Whether the method was traced with a flag such as `training=True`."""
    spec = function_spec(method)
    names = []
    if "args" in (fields := {f.key: f.value for f in spec.fullargspec.named_tuple_value.values}):
        names = list(decode_proto(fields["args"]))
    if spec.is_method or names[:1] == ["self"]:
        names = names[1:]
    values = {**dict(zip(names, given[0], strict=False)), **given[1]}
    return any(values.get(flag) is True for flag in _TRAINING_FLAGS)


def function_spec(method: SavedObject) -> Any:
    is_bare = method.HasField("bare_concrete_function")
    return (method.bare_concrete_function if is_bare else method.function).function_spec


def restrict(
    method: SavedObject, saved: SavedConcreteFunction, shapes: Sequence[TensorShapeProto | None]
) -> None:
    """Make a trace demand these shapes of its arguments, and no longer take those with None."""
    given = decode_proto(saved.canonicalized_input_signature)
    specs = [
        None if shape is None else tf.TensorSpec(shape, spec.dtype, spec.name)
        for spec, shape in zip(tensor_specs(given), shapes, strict=True)
    ]
    if None in shapes:  # Only a signature loses an input, and it takes them all by keyword.
        bare = method.bare_concrete_function
        named = zip(bare.argument_keywords, specs, strict=True)
        kept = {key: spec for key, spec in named if spec is not None}
        given = (), kept
        bare.argument_keywords[:] = kept
        bare.allowed_positional_arguments = int(len(kept) == 1)
        bare.ClearField("function_spec")
    else:
        fresh = iter(specs)
        given = tf.nest.map_structure(lambda x: next(fresh) if tensor_specs(x) else x, given)
        # With its old input signature the loader would forget a caller's sizes, and check none.
        if function_spec(method).HasField("input_signature"):
            function_spec(method).input_signature.CopyFrom(encode_structure(None))
    saved.canonicalized_input_signature.CopyFrom(encode_structure(given))


def can_restrict(saved: SavedConcreteFunction) -> bool:
    """Whether the loader checks the arguments, and each is one plain tensor."""
    given = decode_proto(saved.canonicalized_input_signature)
    specs = (leaf for leaf in tf.nest.flatten(given) if isinstance(leaf, tf.TypeSpec))
    return given is not None and all(type(spec) is tf.TensorSpec for spec in specs)
