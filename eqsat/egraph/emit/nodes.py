"""From the wired nodes to a GraphDef."""

import re
from collections import Counter
from collections.abc import Sequence

from eqsat.egraph.emit.edges import Step
from eqsat.egraph.lift.graph import Lifted
from eqsat.graphs.edits import recolocate
from eqsat.graphs.names import CONTROL, Edge
from eqsat.ops.store import tensor_of
from eqsat.tfapi import GraphDef, NodeDef
from rewrites.language import DType
from rewrites.ops import LAYERS


def emit(lifted: Lifted, steps: Sequence[Step]) -> GraphDef:
    """Name the steps and write them. The function library and the versions stay as they were."""
    _name(lifted, steps)
    names = {step.name: step.name for step in steps}
    graph = GraphDef()
    for step in steps:
        node = graph.node.add()
        if step.call and step.call.source is not None:
            _copy(step.call.source, node, names, keeps_shapes=not step.operation.is_pure)
        else:
            _create(step, node)
        node.name = step.name
        node.input.extend([str(Edge(x.name, port)) if port else x.name for x, port in step.inputs])
        if step.controls:
            node.input.extend([str(Edge(x.name, CONTROL)) for x in step.controls])
    for part in ("library", "versions"):
        if lifted.graph.HasField(part):
            getattr(graph, part).CopyFrom(getattr(lifted.graph, part))
    return graph


def _name(lifted: Lifted, steps: Sequence[Step]) -> None:
    taken = {step.name for step in steps}
    for step in sorted(steps, key=lambda step: step.call is None):
        step.name = step.name or _own_name(step, taken)
        taken.add(step.name)
    # A name that has gone must not come back with another meaning.
    originals = {node.name for node in lifted.graph.node}
    uses: Counter[str] = Counter()
    for step in steps:
        if step.name:
            continue
        call = step.call
        wish = call and call.name
        if not wish or (wish in originals and wish != step.eclass.name):
            label = call.firing.rule.name if call and call.firing else step.operation.op
            wish = "/".join([*_namesake(step).split("/")[:-1], label.lstrip("_")])
            taken |= {wish} & originals
        wish = step.name = re.sub(r"[^A-Za-z0-9_./>-]", "_", wish)
        while step.name in taken or (step.name != wish and step.name in originals):
            uses[wish] += 1
            step.name = f"{wish}_{uses[wish]}"
        taken.add(step.name)


def _namesake(step: Step) -> str:
    """The original node in whose scope a new one lies.

    A layer stays in its own, though it has taken in a later node, such as a batch norm.
    """
    call = step.call
    while call and call.firing and call.op in LAYERS:
        older = [term.call for term in call.firing.matched if term.call.id < call.id]
        call = next((other for other in older if other.op in LAYERS), None)
        if call and call.source is not None:
            return call.source.name
    return step.eclass.name


def _own_name(step: Step, taken: set[str]) -> str:
    """That of an original node which did what this step does, if one is free."""
    eclass = step.eclass
    for call in [step.call] if step.call else [t.call for t in eclass.terms] + eclass.readers:
        is_alike = call.operation is step.operation
        if is_alike and call.source is not None and (name := call.source.name) not in taken:
            return name
    return ""


def _copy(source: NodeDef, node: NodeDef, names: dict[str, str], *, keeps_shapes: bool) -> None:
    node.CopyFrom(source)
    node.ClearField("input")
    if not keeps_shapes and "_output_shapes" in node.attr:
        del node.attr["_output_shapes"]  # They may be stale, and clash with what is now known.
    recolocate(node, names)


def _create(step: Step, node: NodeDef) -> None:
    operation = step.operation
    node.CopyFrom(operation.node)
    if operation.constant:
        node.attr["value"].tensor.CopyFrom(tensor_of(operation.constant))
        return
    # An older runtime refuses an attr that it does not know, even at its default.
    for name, default in operation.defaults.items():
        if operation.all_attrs[name] == default and not isinstance(default, DType):
            del node.attr[name]
