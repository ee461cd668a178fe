"""Choosing the cheapest mix of precisions by extraction, and writing it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from eqsat.graphs.edits import Nodes, needed
from eqsat.graphs.names import Edge
from eqsat.precision.forms import halves, kernels
from eqsat.precision.forms.recipes import HALF, WIDE, Code, Form, Plan, Recipe, Rounded, Step
from eqsat.precision.forms.sites import LayerSite, Lookup, Site
from eqsat.precision.forms.tables import looked_up
from eqsat.precision.forms.view import FLOAT, Draft, FloatGraph
from eqsat.precision.forms.ways import Held, Way, Ways
from extract import ENode, Problem, extract

Price = Callable[[Step], float | None]
"""What a form costs besides its time, once for all sites of its key. None rules it out."""


class Choice(NamedTuple):
    plan: Plan
    cost: float


class Mix:
    """A class for each tensor and format, an e-node for each way to it, a leaf for each form."""

    def __init__(self, view: FloatGraph, ways: Ways) -> None:
        self._view = view
        self._ways: list[tuple[Held, Way]] = []
        self._nodes: list[ENode] = []
        self._baseline: dict[int, int] = {}
        roots = [Held.of(Edge(x, 0)) for x in view.nodes if x in view.named or x in view.hidden]
        self._roots, self._steps = range(len(roots)), dict[Step, int]()
        classes: dict[Held | Step, int] = {held: at for at, held in enumerate(roots)}
        pending = [*roots]
        for held in pending:
            if held.format == FLOAT:
                self._baseline[classes[held]] = len(self._nodes)
            for way in ways.to(held):
                read = [*(Held.of(*x) for x in way.operands), *map(Held.of, way.others)]
                pending += dict.fromkeys(x for x in read if x not in classes)
                wanted: list[Held | Step] = [*read, *way.steps]
                children = tuple(classes.setdefault(x, len(classes)) for x in wanted)
                self._steps |= {step: classes[step] for step in way.steps}
                way = way._replace(cost=way.cost * ways.rounds(held.edge.node))
                self._ways.append((held, way))
                self._nodes.append(ENode(classes[held], children, way.cost))
        self.microseconds = sum(way.cost for _, way in self._ways if way.write is None)
        """In float32."""
        self.dear = 1 + sum(node.cost for node in self._nodes)
        """More than any choice takes."""

    def cheapest(self, price: Price) -> Choice:
        chosen, cost = self._chosen(price)
        steps = (step for _, way in chosen for step in way.steps)
        return Choice({key: recipe for key, recipe in steps if recipe is not WIDE}, cost)

    def written(self, price: Price) -> Nodes:
        draft, values = Draft(self._view), dict[Held, Edge]()

        def value(edge: Edge, format: str | Code) -> Edge:
            if format == FLOAT:
                return edge
            found = values[Held.of(edge, format)]
            return Edge(found.node, edge.port) if format == HALF else found

        for held, way in self._chosen(price)[0]:
            if way.write:
                draft.beside(name := held.edge.node)
                values[held] = way.write(draft, *(value(*x) for x in way.operands))
                if held.format == FLOAT:
                    draft.replace(name, values[held])
        return needed(draft.nodes, (x for x in self._view.nodes if x in self._view.named))

    def _chosen(self, price: Price) -> tuple[list[tuple[Held, Way]], float]:
        prices = {at: price(step) for step, at in self._steps.items()}
        leaves = [ENode(at, (), cost) for at, cost in prices.items() if cost is not None]
        baseline = {leaf.eclass: at for at, leaf in enumerate(leaves, len(self._nodes))}
        solution = extract(Problem(self._nodes + leaves, self._roots, self._baseline | baseline))
        chosen = (at for at in solution.choice.values() if at < len(self._ways))
        return [self._ways[at] for at in chosen], solution.cost


def alone(draft: Draft, site: Site, recipe: Recipe, inputs: Sequence[Edge]) -> Edge:
    """The body of one site for these inputs, with float32 all around it."""
    draft.beside(site.name)
    if isinstance(site, Lookup):
        return looked_up(draft, site, recipe, *inputs)
    if isinstance(site, LayerSite) and isinstance(recipe, Rounded):
        if recipe.form == Form.INT8_BY_ROW:
            return kernels.by_row(draft, site, recipe, *inputs)
        x = kernels.quantized(draft, recipe.code, *inputs)
        return kernels.widened(draft, site, recipe, FLOAT, False, x)
    rounded = [draft.cast(x, FLOAT, HALF) for x in inputs]
    if isinstance(site, LayerSite):
        return draft.cast(halves.layer_in(draft, site, recipe, False, *rounded), HALF, FLOAT)
    return draft.cast(halves.copied(draft, site.name, *rounded), HALF, FLOAT)
