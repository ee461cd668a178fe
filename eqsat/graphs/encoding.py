"""Serializing a graph in pieces.

Protobuf holds a message twice more while it serializes it, or merely measures it. In pieces, only
one weight at a time is held, and only once more.
"""

from collections.abc import Iterator
from math import prod
from typing import Any

from google.protobuf.message import Message

from eqsat.ops.attrs import sizes_of
from eqsat.ops.constants import LARGE, referent
from eqsat.tfapi import AttrValue, GraphDef, NodeDef, TensorProto

_HOLDING_NODES = ("node", "library", "function", "node_def")


def graph_pieces(graph: Message) -> Iterator[bytes]:
    """Of a GraphDef, its library or one of its functions."""
    for field, value in graph.ListFields():
        if field.name not in _HOLDING_NODES:
            yield _encoded(type(graph)(**{field.name: value}))
            continue
        for part in [value] if isinstance(value, Message) else value:
            if isinstance(part, NodeDef):
                yield from _field(field.number, node_pieces(part))
            else:
                yield header(field.number, sum(map(len, graph_pieces(part))))
                yield from graph_pieces(part)


def node_pieces(node: NodeDef) -> list[bytes]:
    if not _holds_weights(node):
        return [_encoded(node)]
    others = {key: node.attr[key] for key in node.attr if key != "value"}
    entry = [*_field(1, [b"value"]), *_field(2, value_pieces(node.attr["value"]))]
    return [encoded_without(node, "attr", attr=others), *_field(NodeDef.ATTR_FIELD_NUMBER, entry)]


def value_pieces(value: AttrValue) -> list[bytes]:
    if not (_is_large(value) and (content := value.tensor.tensor_content)):
        return [_encoded(value)]
    head = TensorProto(dtype=value.tensor.dtype, tensor_shape=value.tensor.tensor_shape)
    tensor = [_encoded(head), *_field(TensorProto.TENSOR_CONTENT_FIELD_NUMBER, [content])]
    return _field(AttrValue.TENSOR_FIELD_NUMBER, tensor)


def node_bytes(node: NodeDef) -> int:
    """As it would be written."""
    if not _holds_weights(node):
        return node.ByteSize()
    if constant := referent(node.attr["value"].tensor):
        return node.ByteSize() + constant.size * constant.dtype.size
    return sum(map(len, node_pieces(node)))


def encoded_without(message: Message, *names: str, **instead: Any) -> bytes:
    rest = {field.name: value for field, value in message.ListFields() if field.name not in names}
    return _encoded(type(message)(**rest, **instead))


def header(number: int, size: int) -> bytes:
    """What stands before the bytes of a field: its tag and its length, as varints."""
    data = bytearray([number << 3 | 2])
    while size >= 0x80:
        data.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*data, size])


def _holds_weights(node: NodeDef) -> bool:
    return node.op == "Const" and "value" in node.attr and _is_large(node.attr["value"])


def _is_large(value: AttrValue) -> bool:
    return value.HasField("tensor") and prod(sizes_of(value.tensor) or ()) >= LARGE


def _field(number: int, pieces: list[bytes]) -> list[bytes]:
    return [header(number, sum(map(len, pieces))), *pieces]


def _encoded(message: Message) -> bytes:
    return message.SerializeToString(deterministic=True)


def has_many_weights(graph: GraphDef) -> bool:
    """Whether one more copy of them would matter."""
    tensors = (node.attr["value"].tensor for node in graph.node if node.op == "Const")
    return sum(prod(sizes_of(tensor) or ()) for tensor in tensors) > 2**25
