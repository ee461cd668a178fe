"""Why a call may have to stay a call."""

from collections.abc import Mapping

from google.protobuf.message import DecodeError

from eqsat.functions.bodies import Body
from eqsat.functions.library import IMPLEMENTS, Library
from eqsat.ops.attrs import dtype_named
from eqsat.ops.definitions import attr_of
from eqsat.tfapi import AttrValue, NodeDef, tf
from rewrites.ops import CALLS, CASES, COPIES, IFS, MOVES
from rewrites.runtime.kernels import ONEDNN_KERNELS

XLA = "_XlaMustCompile"
LOWERED_FLOW, LOWERED_CALL = "_lower_using_switch_merge", "_lower_as_multi_device_function"
"""With these, TensorFlow inlines a node's functions even if its optimizers are off."""
_COMPILED_CLUSTERS = ("_tpu_replicate", "_xla_compile_id", "_replication_info")


def is_lowered(node: NodeDef) -> bool:
    """Of a loop or a branch."""
    return LOWERED_FLOW in node.attr and node.attr[LOWERED_FLOW].b


def runs_effects(node: NodeDef, function: str, library: Library) -> bool:
    """Once a node is lowered, an effect that its function does not list runs only if needed."""
    return bool(library.functions[function].control_ret or not is_lowered(node))


def reasons_to_stay(call: NodeDef, body: Body) -> list[str]:
    """In the words of the option that lifts each."""
    if is_compiled(call, body):
        return ["xla"]  # TensorFlow marks every compiled function _noinline as well.
    devices = {node.device or call.device for node in body.nodes.values()} - {""}
    reasons = {
        "noinline": is_marked(call, body, "_noinline"),
        "api_implements": IMPLEMENTS in body.attrs,
        "multi_device": len({device.lower().replace("device:", "") for device in devices}) > 1,
    }
    return [kind for kind, holds in reasons.items() if holds]


def is_compiled(node: NodeDef, body: Body) -> bool:
    return is_for_xla(node) or has_mark(body.attrs, XLA)


def is_for_xla(node: NodeDef) -> bool:
    return has_mark(node.attr, XLA) or is_clustered(node)


def is_clustered(node: NodeDef) -> bool:
    return any(key in node.attr for key in _COMPILED_CLUSTERS)


def rounds_its_own_way(node: NodeDef, library: Library) -> bool:
    """Whether changing the function, or inlining it, could change the last bits of its results.

    A PartitionedCall carries settings of its own, by which TensorFlow fuses and regroups the
    function's arithmetic even in a session that has every optimizer off.
    """
    if node.op not in CALLS:
        return False
    try:
        config = tf.compat.v1.ConfigProto.FromString(attr_of(node, "config_proto").s)
    except DecodeError:
        return True
    if config.graph_options.rewrite_options.disable_meta_optimizer:
        return False
    return any(map(_rounds, library.nodes_within([node])))


def escapes_onednn(node: NodeDef, library: Library) -> bool:
    """Whether a branch or a direct call would get other kernels if it were inlined."""
    if not (node.op in IFS or node.op in CASES or node.op in library.functions):
        return False
    if any(key in node.attr and node.attr[key].b for key in (LOWERED_FLOW, LOWERED_CALL)):
        return False
    return any(inner.op in ONEDNN_KERNELS for inner in library.nodes_within([node]))


def _rounds(node: NodeDef) -> bool:
    dtype = dtype_named(attr_of(node, "T").type) or ""
    is_inexact = "float" in dtype or "complex" in dtype
    return is_inexact and node.op not in COPIES and node.op not in MOVES


def is_marked(node: NodeDef, body: Body, mark: str) -> bool:
    return has_mark(node.attr, mark) or has_mark(body.attrs, mark)


def has_mark(attrs: Mapping[str, AttrValue], mark: str) -> bool:
    return mark in attrs and attrs[mark].b
