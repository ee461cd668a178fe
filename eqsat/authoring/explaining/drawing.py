"""A part of an e-graph, in Graphviz's dot language."""

from collections.abc import Iterator

from eqsat.authoring.explaining.nodes import kind, origin, own_cost
from eqsat.authoring.explaining.record import Record, forms, outline
from eqsat.egraph.terms.enodes import EClass

MAX_CLASSES = 60


def draw(record: Record, start: EClass, depth: int) -> str:
    """A dashed box for each e-class within `depth` steps. The chosen e-nodes are filled."""
    distances = {start: 0}
    pending = [start]
    for eclass in pending:
        reads = (x.eclass for term in forms(eclass) for x in term.call.inputs)
        for child in reads if distances[eclass] < depth else ():
            if child not in distances and len(distances) < MAX_CLASSES:
                distances[child] = distances[eclass] + 1
                pending.append(child)
    lines = ["compound=true", 'fontname="sans-serif"', 'node [shape=box, fontname="sans-serif"]']
    lines += [line for eclass in distances for line in _cluster(record, eclass)]
    for term in (term for eclass in distances for term in forms(eclass)):
        colour = "black" if term in record.chosen else "gray"
        for child in (x.eclass for x in term.call.inputs if x.eclass in distances):
            into = "" if child is term.eclass else f", lhead=cluster_{child.id}"
            lines.append(f"n{term.id} -> n{forms(child)[0].id} [color={colour}{into}]")
    return "".join(["digraph {\n", *(f"  {line}\n" for line in lines), "}\n"])


def _cluster(record: Record, eclass: EClass) -> Iterator[str]:
    yield f"subgraph cluster_{eclass.id} {{"
    yield f"  style=dashed; label={_label(eclass.name, kind(eclass))}"
    for term in forms(eclass):
        title = outline(term) if term.call.operation.constant else term.call.op
        made_by = [origin(term)] if term.call.source is None else []
        fill = ", style=filled, fillcolor=palegreen" if term in record.chosen else ""
        yield f"  n{term.id} [label={_label(title, own_cost(record, term), *made_by)}{fill}]"
    yield "}"


def _label(*lines: str) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": " "})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'
