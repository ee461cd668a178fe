"""An op with its attrs and device: all of a node but its name and its edges."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from hashlib import sha256
from typing import Any

from eqsat.ops.attrs import decode, dtype_enum, dtype_named, encode
from eqsat.ops.constants import Constant
from eqsat.ops.definitions import REF, defaults_of, likeness_of, output_dtypes
from eqsat.ops.purity import calls_function, is_pure
from eqsat.ops.rounding import amplifies
from eqsat.tfapi import AttrValue, NodeDef, OpDef, registered_op
from eqsat.tfapi.ops import kernels_of
from rewrites.language import Declined, DType

MARK = "_grappler_do_not_remove"
"""The runtime's optimizer keeps a node that has this attr."""

ANNOTATIONS = frozenset(
    {"_class", "_output_shapes", "_user_specified_name", "_has_manual_control_dependencies", MARK}
)
"""Attrs that have no bearing on what a node computes."""

HINTS = frozenset({"grad_a", "grad_b", "grad_x", "grad_y", "use_cudnn_on_gpu", "validate_indices"})
"""Attrs that a pattern need not mention, since no result on a CPU depends on them."""


class Operation:
    """Operations are interned, so `is` compares them."""

    def __init__(self, id: int, node: NodeDef, constant: Constant | None = None) -> None:
        """The node has every default filled in, and neither name nor inputs."""
        self.id, self.node, self.constant = id, node, constant
        self.op, self.device = node.op, node.device
        if constant:  # There is one operation for each weight, so decoding would add up.
            self.dtypes, self.all_attrs = (constant.dtype,), {"dtype": constant.dtype}
            self.is_pure, self.ref_ports = True, ()
            self.calls_function = self.amplifies = False

    @cached_property
    def definition(self) -> OpDef | None:
        return registered_op(self.op)

    @cached_property
    def digest(self) -> bytes:
        """Of its node, and so the same in every graph."""
        return sha256(self.node.SerializeToString(deterministic=True)).digest()

    @cached_property
    def all_attrs(self) -> dict[str, Any]:
        return {name: decode(value) for name, value in sorted(self.node.attr.items())}

    @cached_property
    def attrs(self) -> dict[str, Any]:
        """Those that neither follow from the inputs nor are hints."""
        inputs = self.definition.input_arg if self.definition else ()
        skipped = HINTS.union(*[(a.type_attr, a.number_attr, a.type_list_attr) for a in inputs])
        return {k: v for k, v in self.all_attrs.items() if k not in skipped and k[:1] != "_"}

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {name: decode(value) for name, value in defaults_of(self.op).items()}

    @cached_property
    def _outputs(self) -> tuple[int, ...] | None:
        return output_dtypes(self.node)

    @cached_property
    def dtypes(self) -> tuple[DType | None, ...] | None:
        """Of the outputs; None if the op is not registered."""
        return None if self._outputs is None else tuple(map(dtype_named, self._outputs))

    @cached_property
    def ref_ports(self) -> tuple[int, ...]:
        return tuple(port for port, dtype in enumerate(self._outputs or ()) if dtype > REF)

    @cached_property
    def is_pure(self) -> bool:
        # Handles are state, and a variant may be a list whose memory is reused in place.
        types = [value for value in self.all_attrs.values() if isinstance(value, DType)]
        holds_state = {"resource", "variant"} & {*(self.dtypes or ()), *types}
        return is_pure(self.op) and not holds_state and "_kernel" not in self.all_attrs

    @cached_property
    def calls_function(self) -> bool:
        return calls_function(self.op)

    @cached_property
    def amplifies(self) -> bool:
        return amplifies(self.node)

    @cached_property
    def has_kernel(self) -> bool:
        """Whether a CPU can run it with these dtypes."""
        return any(
            kernel.device_type in ("CPU", "DEFAULT")
            and not kernel.label
            and all(self._allows(c.name, c.allowed_values.list.type) for c in kernel.constraint)
            for kernel in kernels_of(self.op)
        )

    def _allows(self, attr: str, dtypes: Sequence[int]) -> bool:
        value = self.node.attr.get(attr, AttrValue())
        return all(dtype in dtypes for dtype in ([value.type] if value.type else value.list.type))


def input_arguments(definition: OpDef, inputs: int, count: int | None = None) -> list[OpDef.ArgDef]:
    """The argument that each of so many inputs belongs to.

    Lists share the rest evenly, or all but the last have `count` inputs.
    """
    lists = [a for a in definition.input_arg if a.number_attr or a.type_list_attr]
    rest = inputs - len(definition.input_arg) + len(lists)
    lengths = {a.name: rest // len(lists) if count is None else count for a in lists}
    if lists and count is not None:
        lengths[lists[-1].name] = rest - count * (len(lists) - 1)
    arguments = [a for a in definition.input_arg for _ in range(lengths.get(a.name, 1))]
    if len(arguments) != inputs:
        raise Declined(f"{definition.name} does not take {inputs} inputs")
    return arguments


class Operations:
    """Interns operations."""

    def __init__(self) -> None:
        self._known: dict[Any, Operation] = {}

    def of_node(self, node: NodeDef) -> Operation:
        key = likeness_of(node)
        if key not in self._known:
            attrs = {name: node.attr[name] for name in node.attr if name not in ANNOTATIONS}
            self._known[key] = self._intern(node.op, node.device, attrs)
        return self._known[key]

    def of_constant(self, constant: Constant, device: str) -> Operation:
        key = (constant.key, device)
        if (operation := self._known.get(key)) is None:
            node = _constant_node(constant.dtype, device)
            operation = self._known[key] = Operation(len(self._known), node, constant)
        return operation

    def applied(
        self, op: str, attrs: Mapping[str, Any], inputs: Sequence[DType | None], device: str
    ) -> Operation:
        """The operation that takes inputs of these dtypes. Declines if there is none."""
        key = (op, device, repr(attrs), *inputs)
        if key not in self._known:
            self._known[key] = self._intern(op, device, _completed(op, attrs, inputs))
        return self._known[key]

    def _intern(self, op: str, device: str, attrs: Mapping[str, AttrValue]) -> Operation:
        attrs = {**defaults_of(op), **attrs}
        serialized = ((k, v.SerializeToString(deterministic=True)) for k, v in attrs.items())
        if (key := (op, device, frozenset(serialized))) not in self._known:
            node = NodeDef(op=op, device=device, attr=attrs)
            self._known[key] = Operation(len(self._known), node)
        return self._known[key]


@cache
def _constant_node(dtype: DType, device: str) -> NodeDef:
    return NodeDef(op="Const", device=device, attr={"dtype": AttrValue(type=dtype_enum(dtype))})


def _completed(
    op: str, attrs: Mapping[str, Any], inputs: Sequence[DType | None]
) -> dict[str, AttrValue]:
    """The attrs that a rule gave, encoded, with those that follow from the inputs."""
    definition = registered_op(op)
    if definition is None:
        return {name: encode(value) for name, value in attrs.items() if name not in ANNOTATIONS}
    declared = {attr.name: attr for attr in definition.attr}
    encoded = {
        name: encode(value, declared[name].type if name in declared else None)
        for name, value in attrs.items()
        if name in declared or (name.startswith("_") and name not in ANNOTATIONS)
    }
    arguments = input_arguments(definition, len(inputs), attrs.get("N"))
    for argument in definition.input_arg:
        dtypes = [d for a, d in zip(arguments, inputs, strict=True) if a.name == argument.name]
        if argument.number_attr:
            encoded[argument.number_attr] = AttrValue(i=len(dtypes))
        if argument.type_list_attr and None not in dtypes:
            encoded[argument.type_list_attr] = encode(dtypes, "list(type)")
        for dtype in dict.fromkeys(filter(None, dtypes)):
            enum = wanted = dtype_enum(dtype)
            if argument.type_attr:
                wanted = encoded.setdefault(argument.type_attr, AttrValue(type=enum)).type
            if enum != (argument.type or wanted):
                takes = dtype_named(argument.type or wanted)
                raise Declined(f"{op} takes {takes} for {argument.name}, not {dtype}")
    for name, attr in declared.items():
        _check_attr(op, attr, encoded.get(name))
    return encoded


def _check_attr(op: str, attr: OpDef.AttrDef, value: AttrValue | None) -> None:
    if value is None:
        if not attr.HasField("default_value"):
            raise Declined(f"{op} needs the attr {attr.name}")
        return
    allowed = attr.allowed_values.list
    if (
        (attr.type == "type" and allowed.type and value.type not in allowed.type)
        or (attr.type == "string" and allowed.s and value.s not in allowed.s)
        or (attr.type == "int" and attr.has_minimum and value.i < attr.minimum)
    ):
        raise Declined(f"{op} does not allow {attr.name}={decode(value)}")
