"""Attributes on which another tool acts, such as the TFLite converter or a quantizer.

Such a tool puts an op of its own in the place of what is marked. The marked function may be a mere
stub, so nothing is learned from its body, and it keeps its arguments and its results.
"""

from dataclasses import replace

from eqsat.functions.library import IMPLEMENTS, Library
from eqsat.graphs.calls import callees_of
from eqsat.graphs.edits import Nodes, needed
from eqsat.graphs.interface import Interface
from eqsat.tfapi import NodeDef
from rewrites.ops import CALLS

_RUNTIMES_OWN = (
    *("_input_shapes", "_output_shapes", "_class", "_user_specified_name", "_cloned", "_noinline"),
    *("_construction_context", "_original_func_name", "tf._original_func_name", "_grappler"),
    *("_read_only_resource_inputs", "_collective_manager_ids", "_gradient_op_type", "_disable_"),
    *("_has_manual_control_dependencies", "_acd_function_control_output", "_tf_data_function"),
    *("_XlaMustCompile", "_XlaCompile", "_XlaScope", "_XlaSeparateCompiledGradients", "_lower_"),
    *("_tpu_replicate", "_xla_compile_id", "_replication_info", "_xla_compile_device_type"),
    *("forward_function_name", "backward_function_name", "api_preferred_device"),
    *("shared_rendezvous", "experimental_ints_on_device", "_FromGraphDef"),
)
"""How the attributes begin that say how to run a call. Any other is taken for some tool's."""

_ON_NODES = (
    *("_tflite_", "_tfl_", "_tftrt_", "_quantization_method"),
    *("_XlaSharding", "_xla_outside_compilation"),
)
"""Exporters leave notes of all kinds on plain nodes, so there only those count that are known."""


def is_for_another_tool(node: NodeDef, library: Library) -> bool:
    """Whether it is a call that bears such an attribute, or whose function does."""
    is_call = node.op in CALLS or node.op in library.functions
    if not is_call or (name := callees_of(node, library.functions)[0]) not in library.functions:
        return False
    attrs = library.functions[name].attr
    if IMPLEMENTS in attrs and "_implements" not in attrs:
        return False  # It stays as well, with all its attributes, but its body is real.
    keys = [*attrs, *(key for key in node.attr if key.startswith("_"))]
    return any(not key.startswith(_RUNTIMES_OWN) for key in keys)


def with_marks_protected(nodes: Nodes, interface: Interface) -> Interface:
    marked = [n for n, node in nodes.items() if any(k.startswith(_ON_NODES) for k in node.attr)]
    if not marked:
        return interface
    live = needed(nodes, interface.names)
    kept = (*interface.protected, *(name for name in marked if name in live))
    return replace(interface, protected=tuple(dict.fromkeys(kept)))
