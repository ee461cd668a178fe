"""Nodes that hold state, and what identifies that state."""

from functools import cache

from eqsat.graphs.calls import BATCH_FUNCTION
from eqsat.ops.definitions import attr_of
from eqsat.tfapi import NodeDef, OpDef, registered_op


def variable_key(node: NodeDef) -> tuple[bytes, bytes]:
    """Nodes with equal keys are one variable."""
    return attr_of(node, "container").s, attr_of(node, "shared_name").s or node.name.encode()


def makes_resource(node: NodeDef) -> bool:
    """Whether the node stands for a variable, a table, a queue or the like."""
    op = node.op
    return _is_shared(op) if registered_op(op) else "shared_name" in node.attr


@cache
def _is_shared(op: str) -> bool:
    """The queue of a batch holds nothing from one request to the next."""
    attrs = (registered_op(op) or OpDef()).attr
    return op != BATCH_FUNCTION and any(attr.name == "shared_name" for attr in attrs)


def is_seeded(node: NodeDef) -> bool:
    """Whether the node draws from a sequence of its own, which a copy would start again."""
    attrs = node.attr
    return bool(("seed" in attrs and attrs["seed"].i) or ("seed2" in attrs and attrs["seed2"].i))
