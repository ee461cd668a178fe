"""What a server must have in order to run a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from eqsat.errors import listed, onednn_text
from eqsat.functions.staying import XLA
from eqsat.graphs.calls import functions_named
from eqsat.graphs.order import reached
from eqsat.ops.history import least_release
from eqsat.reports.precision import Precision
from eqsat.tfapi import GraphDef, NodeDef, all_nodes

LISTED = 3
NEEDS_XLA = "XLA: start TensorFlow Serving with --xla_cpu_compilation_enabled, or requests fail"
_AS_BEFORE = "; so did the original"


@dataclass(frozen=True)
class Need:
    kind: Literal["tensorflow", "xla", "library", "cpu"]
    text: str
    is_new: bool
    """The original did without."""


def needs_of(before: Sequence[GraphDef], after: Sequence[GraphDef]) -> tuple[list[Need], list[str]]:
    """Those of the result, and the names of what only the original has needed."""
    old, new = least_release(before), least_release(after)
    had_xla, has_xla = (any(map(_compiles, graphs)) for graphs in (before, after))
    version, earlier = (".".join(map(str, least.release)) for least in (new, old))
    why = f"for {listed(new.causes, LISTED)}" if new.causes else "the oldest on record"
    is_newer = new.release > old.release
    text = f"TensorFlow {version} or later ({why})"
    text += f"; {earlier} did for the original" if is_newer else _AS_BEFORE * (version == earlier)
    text += "; no XLA, which the original needed" * (had_xla and not has_xla)
    needs = [Need("tensorflow", text, is_newer)]
    if has_xla:
        needs.append(Need("xla", NEEDS_XLA + _AS_BEFORE * had_xla, not had_xla))
    if new.foreign:
        text = f"the library of {listed(new.foreign, LISTED)}, which TensorFlow itself lacks"
        is_old = {*old.foreign}.issuperset(new.foreign)
        needs.append(Need("library", text + _AS_BEFORE * is_old, not is_old))
    shed = {"XLA": had_xla and not has_xla, "an op library": old.foreign and not new.foreign}
    return needs, [name for name in shed if shed[name]]


def cpu_needs(precision: Precision | None, onednn: bool | None) -> list[Need]:
    """`onednn` is the setting for which the fastest form was chosen, if that was the objective."""
    if precision and precision.needs:
        return [Need("cpu", text, True) for text in precision.needs]
    chosen = "" if onednn is None else f"; the form was chosen for {onednn_text(onednn)}"
    return [Need("cpu", f"no further CPU feature{chosen}", False)]


def _compiles(graph: GraphDef) -> bool:
    """A function that no node leads to is a method, which no server calls."""
    functions = {function.signature.name: function for function in graph.library.function}
    marked = {name for name, f in functions.items() if XLA in f.attr and f.attr[XLA].b}
    if not (marked or any(map(_is_compiled, all_nodes(graph)))):
        return False
    used = reached(
        functions_named(graph.node, functions),
        lambda name: functions_named(functions[name].node_def, functions),
    )
    nodes = [*graph.node, *(node for name in used for node in functions[name].node_def)]
    return not marked.isdisjoint(used) or any(map(_is_compiled, nodes))


def _is_compiled(node: NodeDef) -> bool:
    """Of the ops of XLA, such as a JAX export's XlaCallModule, only one has a plain kernel."""
    is_marked = any(mark in node.attr and node.attr[mark].b for mark in (XLA, "_XlaCompile"))
    return is_marked or (node.op.startswith("Xla") and node.op != "XlaSharding")
