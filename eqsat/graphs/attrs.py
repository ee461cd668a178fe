"""Whether a node's attrs are ones that TensorFlow can read without aborting."""

from functools import cache, lru_cache
from math import prod

from eqsat.graphs.limits import MAX_FILE_BYTES, MAX_PORTS, MAX_RANK
from eqsat.ops.definitions import REF
from eqsat.tfapi import AttrValue, NodeDef, OpDef, TensorProto, TensorShapeProto, registered_op, tf

_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}


def attr_fault(node: NodeDef, definition: OpDef | None) -> str | None:
    """The first thing wrong with the attrs. Those that the op does not declare are let be."""
    if definition is None:
        return None
    attrs = node.attr
    for declared in definition.attr:
        if declared.name in attrs:
            if fault := _value_fault(attrs[declared.name], declared):
                return f"attr {declared.name!r} {fault}"
        elif not declared.HasField("default_value"):
            return f"attr {declared.name!r} is missing"
    for argument in (*definition.input_arg, *definition.output_arg):
        count = argument.number_attr
        if count and count in attrs and not 0 <= attrs[count].i <= MAX_PORTS:
            return f"attr {count!r} asks for {attrs[count].i} tensors; the limit is {MAX_PORTS:,}"
    return None


def constant_fault(node: NodeDef) -> str | None:
    """The same for a Const, of which a graph has many, and no two alike."""
    dtype, value = node.attr.get("dtype"), node.attr.get("value")
    if dtype is None or value is None or not value.HasField("tensor"):
        return attr_fault(node, registered_op("Const"))
    if fault := _tensor_fault(value.tensor):
        return f"attr 'value' {fault}"
    if dtype.type != value.tensor.dtype:
        fault = attr_fault(node, registered_op("Const"))
        return fault or "attr 'dtype' is not the dtype of its value"
    return None


@cache
def dtype_name(dtype: int) -> str | None:
    """None for a number that is no DataType."""
    try:
        return tf.as_dtype(dtype).name
    except TypeError:
        return None


def _value_fault(value: AttrValue, declared: OpDef.AttrDef) -> str | None:
    held = value.WhichOneof("value")
    kind = declared.type.removeprefix("list(").removesuffix(")")
    field = _FIELDS.get(kind, kind)
    if kind == declared.type:
        if held != field:
            return f"must hold one {kind}"
        items = [getattr(value, field)]
        size = value.i
    else:
        # Old producers left an empty list unset.
        if held not in ("list", None) or any(f.name != field for f, _ in value.list.ListFields()):
            return f"must hold a list of {kind}"
        items = getattr(value.list, field)
        size = len(items)
    if declared.has_minimum and size < declared.minimum:
        return f"is {size}, and must be at least {declared.minimum}"
    allowed = getattr(declared.allowed_values.list, field)
    for item in items:
        if kind == "type" and not dtype_name(item):
            return f"holds {item}, which is no dtype"
        if (kind == "type" and item > REF) or (allowed and item not in allowed):
            return f"may not be {dtype_name(item) if kind == 'type' else item!r}"
        if kind == "shape" and (fault := _shape_fault(item)):
            return fault
        if kind == "tensor" and (fault := _tensor_fault(item)):
            return fault
    return None


def _shape_fault(shape: TensorShapeProto) -> str | None:
    sizes = [dim.size for dim in shape.dim]
    if len(sizes) > MAX_RANK:
        return f"has {len(sizes)} dimensions; the limit is {MAX_RANK}"
    if sizes and (shape.unknown_rank or min(sizes) < -1 or _capacity(sizes) >= 2**63):
        return f"has the impossible shape {sizes}"
    return None


def _tensor_fault(tensor: TensorProto) -> str | None:
    shape, content = tensor.tensor_shape.SerializeToString(), len(tensor.tensor_content)
    fields = () if content else tensor.ListFields()
    listed = max((len(x) for field, x in fields if field.name.endswith("_val")), default=0)
    return _layout_fault(tensor.dtype, shape, content, listed)


@lru_cache(1024)
def _layout_fault(enum: int, serialized: bytes, content: int, listed: int) -> str | None:
    """`content` counts a constant's bytes, and `listed` the values that it holds instead."""
    shape = TensorShapeProto.FromString(serialized)
    if fault := _shape_fault(shape):
        return fault
    sizes = [dim.size for dim in shape.dim]
    if shape.unknown_rank or -1 in sizes:
        return "is a constant of unknown shape"
    name = dtype_name(enum)
    if not name or name.endswith("_ref"):
        return "is a constant without a valid dtype"
    dtype, count = tf.as_dtype(enum), prod(sizes)
    width = 0 if name in ("string", "variant", "resource") else dtype.size
    if count * (width or 8) > MAX_FILE_BYTES:
        return f"declares the shape {sizes}, more than the 2 GB that a constant may hold"
    if content and width and content != count * width:
        return f"holds {content} bytes, but {name}{sizes} takes {count * width}"
    parts = 2 if dtype.is_complex else 1
    if listed > count * parts or listed % parts:
        return f"holds {listed} values, which do not fit {name}{sizes}"
    return None


def _capacity(sizes: list[int]) -> int:
    """TensorFlow multiplies sizes from the left, so a zero does not excuse an overflow."""
    return prod(size for size in sizes if size > 0)
