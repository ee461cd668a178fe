"""The stage that lays out the weights which a loop streams from memory, for all their readers.

It is a choice for a whole weight, which is stored once, and so no rule.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from eqsat.costs import Machine
from eqsat.costs.streaming import LEAST_STREAMED, LONG_ROW, PANEL, panels_pay
from eqsat.functions.loops.scan import Writer, rounds_by_node
from eqsat.functions.loops.varying import Known
from eqsat.graphs.edits import Nodes, control_inputs, data_inputs, needed
from eqsat.graphs.index import Index
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import constant
from eqsat.models.assembly import Flat
from eqsat.ops.constants import Constant
from eqsat.ops.definitions import attr_of
from eqsat.ops.store import tensor_of
from eqsat.ops.targets import TOOLS
from eqsat.stages.context import Context
from eqsat.tfapi import NodeDef, tf
from rewrites.language import DType
from rewrites.language.scans import STEP
from rewrites.ops import names

EMITTED = names("BatchMatMulV2 Transpose Reshape")
FLOAT = DType("float32")


def lay_out_weights(graph: Flat, context: Context) -> None:
    options = context.options
    is_wanted = options.objective == "latency" and options.target not in TOOLS
    if not (is_wanted and EMITTED.isdisjoint(options.forbid_ops) and options.level >= 2):
        return
    if not any(node.op == STEP for node in graph.nodes.values()):
        return
    index = Index(needed(graph.nodes, graph.interface.names), graph.interface)
    facts = context.shapes.facts(index.nodes, graph.interface.feeds, graph.examples)
    rounds, uses = rounds_by_node(index.nodes, facts), defaultdict(list)
    for name in index.by_op.get("MatMul", ()):
        if _is_layer(index, name, facts):
            uses[index.inputs[name][1]].append(name)
    streamed = [w for w in uses if any(name in rounds for name in uses[w])]
    sizes = {w: FLOAT.size * int(np.prod(facts[w].example)) for w in streamed}
    if sum(sizes.values()) < LEAST_STREAMED:
        return
    nodes, onednn = dict(index.nodes), Machine.of(options).onednn
    for w in streamed:
        flags = {attr_of(nodes[name], "transpose_b").b for name in uses[w]}
        others = {name for name, _ in index.readers[w]} - {*uses[w]}
        if len(flags) > 1 or w.node in index.kept:
            continue
        is_turned = flags.pop()
        width = facts[w].example[0 if is_turned else 1]
        work = [(facts[Edge(name, 0)].example[0], rounds.get(name, 1)) for name in uses[w]]
        if not others and not width % PANEL and panels_pay(sizes[w], work, onednn):
            _replace(nodes, w, partial(_panels, is_turned))
            _rewrite(nodes, uses[w], partial(_by_panels, width))
        elif is_turned and width >= LONG_ROW and all(_is_lookup(index, x, facts) for x in others):
            _replace(nodes, w, np.transpose)
            _rewrite(nodes, uses[w], _by_rows)
            _rewrite(nodes, sorted(others), partial(_by_columns, facts))
    graph.nodes, graph.whole = needed(nodes, graph.interface.names), None


def _is_layer(index: Index, name: str, facts: Known) -> bool:
    node, (x, w) = index.nodes[name], index.inputs[name]
    is_weight = index.nodes[w.node].op == "Const" and facts[w].dtype == FLOAT and x != w
    is_free = name not in index.opaque and "GPU" not in node.device.upper()
    is_matrix = facts[x].shape is not None and len(facts[x].shape or ()) == 2
    return is_weight and is_free and is_matrix and not attr_of(node, "transpose_a").b


def _is_lookup(index: Index, name: str, facts: Known) -> bool:
    node, (_, *rest) = index.nodes[name], index.inputs[name]
    if node.op != "GatherV2" or name in index.opaque or attr_of(node, "batch_dims").i:
        return False
    return facts[rest[0]].shape is not None and facts[rest[1]].items == (0,)


def _replace(nodes: Nodes, w: Edge, change: Callable[[np.ndarray], np.ndarray]) -> None:
    old = nodes[w.node]
    value = Constant.of_proto(old.attr["value"].tensor)
    assert value
    tensor = tensor_of(Constant.of_array(np.ascontiguousarray(change(value.array)), FLOAT))
    nodes[w.node] = constant(w.node, tensor, old.device, control_inputs(old))


def _rewrite(nodes: Nodes, own: Iterable[str], write: Callable[[Writer, NodeDef], Edge]) -> None:
    for name in own:
        writer = Writer(nodes, name)
        writer.rename(write(writer, nodes[name]), name)


def _panels(is_turned: bool, weights: np.ndarray) -> np.ndarray:
    matrix = weights.T if is_turned else weights
    return matrix.reshape(len(matrix), -1, PANEL).swapaxes(0, 1)


def _by_panels(width: int, writer: Writer, layer: NodeDef) -> Edge:
    y = writer.add("BatchMatMulV2", map(Edge.parse, layer.input), T=FLOAT)
    y = writer.add("Transpose", [y, writer.constant([1, 0, 2])], T=FLOAT)
    return writer.add("Reshape", [y, writer.constant([-1, width])], T=FLOAT)


def _by_rows(writer: Writer, layer: NodeDef) -> Edge:
    return writer.add("MatMul", map(Edge.parse, layer.input), T=FLOAT)


def _by_columns(facts: Known, writer: Writer, lookup: NodeDef) -> Edge:
    table, ids, _ = data_inputs(lookup)
    types = {"Tparams": FLOAT, "Tindices": lookup.attr["Tindices"], "Taxis": tf.int32}
    inputs = [table, ids, writer.constant(1), *control_inputs(lookup)]
    order = [*range(1, len(facts[ids].example) + 1), 0]
    columns = writer.add("GatherV2", inputs, **types)
    return writer.add("Transpose", [columns, writer.constant(order)], T=FLOAT)
