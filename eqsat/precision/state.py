"""The variables that a model's calls change, and nodes to save and to restore them.

A search repeats calls in any order. Each starts from the state that it met in float32.
"""

from eqsat.graphs.edits import Nodes, insert, make_node
from eqsat.graphs.names import CONTROL, Edge
from eqsat.running.flow import Flow, Value
from eqsat.running.randomness import is_random
from eqsat.running.session import Entry
from eqsat.running.state import changes_state
from rewrites.ops import VARIABLES

SAVE, RESTORE = "\0\0save", "\0\0restore"
"""The names of two entries."""


def writers(flow: Flow) -> dict[Value, set[str]]:
    """For each node that writes a variable or a table, the nodes at the top that hold those."""
    found = {}
    for at, node in flow.nodes.items():
        if changes_state([node.op]) and not is_random(node.op):
            behind = flow.behind(flow.operands(at)[:1])
            sources = (v for v in behind if not (v.scope or flow.operands(v)))
            found[at] = {v.node for v in sources if flow.op(v) not in ("", "Const")}
    return found


def keeping(flow: Flow) -> tuple[Nodes, dict[str, Entry]]:
    """The nodes and the two entries; nothing for a model that writes no variable."""
    nodes: Nodes = {}
    reads, values, writes = {}, {}, {}
    for name in sorted({name for held in writers(flow).values() for name in held}):
        node, variable = flow.nodes[Value("", name)], Edge(name, 0)
        if node.op not in VARIABLES and node.op != "VarHandleOp":
            continue
        nodes[name], dtype = node, node.attr["dtype"]
        value = insert(nodes, make_node(f"{name}/eqsat_kept", "Placeholder", [], dtype=dtype))
        if node.op == "VarHandleOp":
            ops, attrs = ("ReadVariableOp", "AssignVariableOp"), {"dtype": dtype}
        else:
            ops, attrs = ("Identity", "Assign"), {"T": dtype}
        read = make_node(f"{name}/eqsat_save", ops[0], [variable], "", **attrs)
        write = make_node(f"{name}/eqsat_restore", ops[1], [variable, value], "", **attrs)
        write.attr["validate_shape"].b = False
        values[name], reads[name] = value, insert(nodes, read)
        writes[name] = Edge(insert(nodes, write).node, CONTROL)
    return nodes, {SAVE: Entry({}, reads), RESTORE: Entry(values, writes)} if nodes else {}
