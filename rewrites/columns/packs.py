"""The Pack of columns that one op prepares, each with numbers of its own."""

from collections.abc import Collection, Hashable

from rewrites.language import *

OWN_ATTRS = ("boundaries", "num_buckets")
"""Columns may differ in these, and still run together."""

dense_columns = RuleSet("dense_columns", level=2, priority=Phase.BATCHING)


def kind_of(node: Node) -> Hashable:
    """What is equal for nodes that have a joint form. The column is their last input."""
    shared = {name: value for name, value in node.attrs.items() if name not in OWN_ATTRS}
    return node.op, repr(shared), node.inputs[-1].dtype


def makers(xs: list[Value], ops: Collection[str]) -> list[Node]:
    """For each value, a node of one of these ops that gives it. All are of one kind."""
    first = xs[0].node(*ops)
    require(first and len(set(xs)) > 1, "these are no columns of that op")
    assert first
    kind = kind_of(first)
    nodes = [n for x in xs for n in [n for n in x.nodes(first.op) if kind_of(n) == kind][:1]]
    require(len(nodes) == len(xs), "not all of the columns are alike")
    return nodes


def columns_of(nodes: list[Node]) -> list[Value]:
    return [node.inputs[-1] for node in nodes]
