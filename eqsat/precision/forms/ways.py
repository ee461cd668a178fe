"""The ways to have each tensor of a graph in float32, in bfloat16 or in bytes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from eqsat.costs.machine import PASSES
from eqsat.graphs.edits import edges_of
from eqsat.graphs.names import Edge
from eqsat.ops.definitions import output_dtypes
from eqsat.precision.forms import halves, kernels
from eqsat.precision.forms.moves import is_move, moved
from eqsat.precision.forms.norms import Norm, fused_norm
from eqsat.precision.forms.prices import Prices
from eqsat.precision.forms.recipes import HALF, WIDE, Code, Form, Menu, Recipe, Rounded, Step
from eqsat.precision.forms.sites import LayerSite, Lookup, Site
from eqsat.precision.forms.tables import looked_up
from eqsat.precision.forms.view import FLOAT, Draft, FloatGraph
from rewrites.ops import NEXT_ITERATIONS, RESHAPES, names

ROUNDED = "rounded"
"""In bfloat16, perhaps by a cast. Only sites take that, since only their harm is measured."""

_SHAPE_QUERIES = names("Shape Size Rank")
_FUSED = names("BiasAdd Relu Relu6 AddN")
"""Into a float32 layer, by the runtime."""


class Held(NamedTuple):
    """A tensor in a format. In float32 or in bfloat16, the first stands for all of its node."""

    edge: Edge
    format: str | Code

    @classmethod
    def of(cls, edge: Edge, format: str | Code = FLOAT) -> "Held":
        return cls(Edge(edge.node, 0) if format in (FLOAT, HALF) else edge, format)


class Way(NamedTuple):
    cost: float
    write: Callable[..., Edge] | None
    """Is given a draft and the operands. None leaves a node as it is."""
    operands: Sequence[tuple[Edge, str | Code]] = ()
    steps: Sequence[Step] = ()
    """The forms that it takes."""
    others: Sequence[Edge] = ()
    """What else it reads, as that is."""


class Ways:
    def __init__(
        self,
        view: FloatGraph,
        sites: Sequence[Site],
        menu: Menu,
        prices: Prices,
        norms: Iterable[Norm],
        halves_allowed: bool,
    ) -> None:
        self._view, self._menu, self._prices = view, menu, prices
        self.rounds = prices.rounds
        self._sites = {site.name: site for site in sites if site.key in menu}
        self._norms = {norm.nodes[-1]: norm for norm in norms}
        self._ends: dict[str, list[tuple[Site, bool]]] = defaultdict(list)
        """The sites that a node ends, each with whether that is with its tail."""
        self._codes: dict[Edge, dict[Code, None]] = defaultdict(dict)
        self._fused: set[str] = set()
        self._unfusing: dict[str, float] = defaultdict(float)
        """What the nodes behind one cost, if they are not fused into a float32 layer after all."""
        for site in self._sites.values():
            self._ends[site.body[-1]].append((site, False))
            if isinstance(site, LayerSite):
                self._ends[site.last.node] += [(site, True)] * bool(site.tail)
                self._note(site)
        self._halves: set[str] = set()
        for name in view.nodes if halves_allowed else ():
            if any(True for _ in self._in_half(name)):
                self._halves.add(name)

    def to(self, held: Held) -> Iterator[Way]:
        """For float32, that of the original comes first."""
        (edge, format), prices = held, self._prices
        if isinstance(format, Code):
            yield from self._in_bytes(edge, format)
        elif format == ROUNDED:
            yield Way(prices.of("to bfloat16", edge), _rounded, [(edge, FLOAT)])
            if edge.node in self._halves:
                yield Way(0.0, lambda _, x: x, [(edge, HALF)])
        elif format == HALF:
            yield from self._in_half(edge.node)
        else:
            for way in self._in_float(edge.node):
                yield way._replace(cost=way.cost + self._unfusing[edge.node] * bool(way.write))

    def _note(self, layer: LayerSite) -> None:
        view = self._view
        steps = (*layer.body[1:], *layer.tail)
        chain = [layer.name, *takewhile(lambda name: view.nodes[name].op in _FUSED, steps)]
        self._fused.update(chain[1:])
        for before, name in reversed([*pairwise(chain)]):
            self._unfusing[before] = self._unfusing[name] + self._prices.node(name, FLOAT)
        for recipe in self._menu[layer.key]:
            if isinstance(recipe, Rounded) and recipe.form == Form.INT8 and not recipe.code.excess:
                self._codes[x := layer.inputs[0]][recipe.code] = None
                while is_move(view, x.node):
                    self._codes[x := view.inputs[x.node][0]][recipe.code] = None

    def _in_float(self, name: str) -> Iterator[Way]:
        view, prices, site = self._view, self._prices, self._sites.get(name)
        node = view.nodes[name]
        inputs = [x for x in edges_of(node) if view.nodes[x.node].op not in NEXT_ITERATIONS]
        if site:
            yield Way(prices.site(site, WIDE), None, (), [(site.key, WIDE)], inputs)
        else:
            yield Way(prices.node(name, FLOAT) * (name not in self._fused), None, others=inputs)
        if name in self._halves:
            ports = [(Edge(name, at), HALF) for at in range(len(output_dtypes(node) or ()))]
            yield Way(len(ports) * prices.of("to float32", Edge(name, 0)), _widened, ports)
        if norm := self._norms.get(name):
            write = _with(fused_norm, norm)
            yield Way(
                PASSES["norm call"] + prices.of("float32 norm", norm.x), write, [(norm.x, FLOAT)]
            )
        if node.op in _SHAPE_QUERIES and name not in view.hidden:
            [x] = view.inputs[name]
            for format in (*[HALF] * (x.node in self._halves), *self._codes.get(x, ())):
                dtype = format.dtype if isinstance(format, Code) else format
                yield Way(0.0, _with(_asked, name, dtype), [(x, format)])
        yield from self._of_sites(name, FLOAT)

    def _in_half(self, name: str) -> Iterator[Way]:
        view = self._view
        floats = (x for x in view.inputs[name] if view.is_float(x) and not view.constant(x))
        operands = [(x, HALF) for x in floats]
        are_halves = operands and all(x.node in self._halves for x, _ in operands)
        if are_halves and halves.is_between(view, name):
            others = [x for x in view.inputs[name] if not view.is_float(x)]
            write = _with(halves.copied, name)
            yield Way(self._prices.node(name, HALF), write, operands, (), others)
        yield from self._of_sites(name, HALF)

    def _in_bytes(self, edge: Edge, code: Code) -> Iterator[Way]:
        view, prices, name = self._view, self._prices, edge.node
        cost = prices.of("to int8", edge)
        cost += 0 if code.is_even else prices.of("float32 arithmetic", edge)
        yield Way(cost + prices.excess(edge, code), _with(kernels.quantized, code), [(edge, FLOAT)])
        if code.excess:
            return
        if is_move(view, name) and not (view.nodes[name].op == "Pad" and code.zero):
            x, *others = view.inputs[name]
            write = _with(moved, name, code.dtype)
            yield Way(prices.node(name, "int8"), write, [(x, code)], (), others)
        yield from self._of_sites(name, code)

    def _of_sites(self, name: str, format: str | Code) -> Iterator[Way]:
        view = self._view
        for site, has_tail in self._ends.get(name, ()):
            shapes = [
                view.inputs[step][1:] for step in site.body if view.nodes[step].op in RESHAPES
            ]
            for recipe in self._menu[site.key]:
                if way := self._of_site(site, recipe, has_tail, format):
                    cost = way.cost + self._prices.site(site, recipe)
                    others = [edge for edges in shapes for edge in edges]
                    yield Way(cost, way.write, way.operands, [(site.key, recipe)], others)

    def _of_site(
        self, site: Site, recipe: Recipe, has_tail: bool, format: str | Code
    ) -> Way | None:
        """With what it costs beyond its kernel."""
        x, end = site.inputs[0], Edge(site.body[-1], 0)
        if isinstance(site, Lookup):
            write = _with(looked_up, site, recipe)
            return Way(0.0, write, [(x, FLOAT)]) if format == FLOAT else None
        if not isinstance(site, LayerSite):
            operands = [(edge, ROUNDED) for edge in site.inputs]
            return Way(0.0, _with(halves.copied, site.name), operands) if format == HALF else None
        summand = site.summand if has_tail else None
        is_curved = has_tail and site.activation not in (None, "Relu", "Relu6")
        cost = self._prices.of("fused curve", end) if is_curved else 0.0
        if not isinstance(recipe, Rounded):
            if format != HALF or (has_tail and not halves.takes_tail(site, recipe)):
                return None
            if summand and summand.node not in self._halves:
                return None
            cost += self._prices.of("bfloat16 move", end) if summand else 0.0
            operands = [(x, ROUNDED), *([(summand, HALF)] if summand else [])]
            return Way(cost, _with(halves.layer_in, site, recipe, has_tail), operands)
        if recipe.form == Form.INT8_BY_ROW:
            write = _with(kernels.by_row, site, recipe)
            return Way(0.0, write, [(x, FLOAT)]) if format == FLOAT and not has_tail else None
        if isinstance(format, Code):
            if has_tail and not kernels.gives(site, recipe, format):
                return None
            added = [(summand, recipe.summand)] if summand and recipe.summand else []
            write = _with(kernels.chained, site, recipe, format, has_tail)
            cost += self._prices.of("int8 move", end) * len(added)
            return Way(cost, write, [(x, recipe.code), *added])
        if not kernels.is_product(site, recipe):
            if has_tail or format == HALF:
                return None
            cost = self._prices.of("to float32", end) + self._prices.of("float32 arithmetic", end)
        write = _with(kernels.widened, site, recipe, format, has_tail)
        return None if summand else Way(cost, write, [(x, recipe.code)])


def _with(write: Callable[..., Edge], *settings: object) -> Callable[..., Edge]:
    return lambda draft, *operands: write(draft, *settings, *operands)


def _rounded(draft: Draft, x: Edge) -> Edge:
    return draft.cast(x, FLOAT, HALF)


def _widened(draft: Draft, *ports: Edge) -> Edge:
    casts = [draft.cast(x, HALF, FLOAT) for x in ports]
    return draft.op("IdentityN", *casts, T=[FLOAT] * len(casts)) if casts[1:] else casts[0]


def _asked(draft: Draft, name: str, dtype: str, x: Edge) -> Edge:
    return draft.copy(name, [x], dtype)
