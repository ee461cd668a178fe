"""What TensorFlow's op registry says of a node."""

from functools import cache
from operator import attrgetter
from typing import Any

from eqsat.tfapi import AttrValue, NodeDef, registered_op

REF = 100
"""What the DataType enum adds to a dtype to make it a reference to a v1 variable."""


def attr_of(node: NodeDef, name: str) -> AttrValue:
    """The node's attr, or its default. Reading `node.attr[name]` would create a missing one."""
    if name in node.attr:
        return node.attr[name]
    return defaults_of(node.op).get(name) or AttrValue()


def defaults_of(op: str) -> dict[str, AttrValue]:
    return _defaults(op) if registered_op(op) else {}


@cache
def _defaults(op: str) -> dict[str, AttrValue]:
    declared = getattr(registered_op(op), "attr", ())
    return {attr.name: attr.default_value for attr in declared if attr.HasField("default_value")}


def likeness_of(node: NodeDef) -> bytes:
    """All of a node but its name and edges, as a key under which to remember what is found."""
    blank = NodeDef()
    blank.CopyFrom(node)
    blank.ClearField("name")
    blank.ClearField("input")
    blank.ClearField("experimental_debug_info")
    return blank.SerializeToString(deterministic=True)


def input_dtypes(node: NodeDef) -> tuple[int, ...] | None:
    """The DataType of each data input, or None if the op is not registered."""
    return _dtypes(node, "input_arg") if registered_op(node.op) else None


def output_dtypes(node: NodeDef) -> tuple[int, ...] | None:
    """The DataType of each output, or None if the op is not registered."""
    return _dtypes(node, "output_arg") if registered_op(node.op) else None


@cache
def _arguments(op: str, side: str) -> list[tuple[Any, ...]]:
    """Out of their protobufs, whose fields are slow to read."""
    fields = attrgetter("type", "type_attr", "type_list_attr", "number_attr", "is_ref")
    return list(map(fields, getattr(registered_op(op), side)))


def _dtypes(node: NodeDef, side: str) -> tuple[int, ...]:
    dtypes: list[int] = []
    for dtype, type_attr, list_attr, number_attr, is_ref in _arguments(node.op, side):
        if list_attr:
            listed = list(attr_of(node, list_attr).list.type)
        else:
            listed = [attr_of(node, type_attr).type if type_attr else dtype]
            listed *= attr_of(node, number_attr).i if number_attr else 1
        dtypes += [d + REF if d < REF else d for d in listed] if is_ref else listed
    return tuple(dtypes)
