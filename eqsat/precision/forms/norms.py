"""Layer norms, for which oneDNN has one kernel that takes half the time of their seven."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eqsat.graphs.names import Edge
from eqsat.precision.forms.following import affine_step
from eqsat.precision.forms.view import FLOAT, Draft, FloatGraph
from eqsat.shields.occurrences import Graph
from rewrites.language import Const, Tensor
from rewrites.language.evaluation import Match
from rewrites.language.search import opening
from rewrites.layers.layer_norms import normalized

NORM = "_MklLayerNorm"

_WAYS = opening(normalized(Tensor("x"), Const("axes"), Const("epsilon")))


class Norm(NamedTuple):
    x: Edge
    epsilon: float
    scale: np.ndarray
    shift: np.ndarray
    nodes: list[str]
    """The one that gives its result comes last."""


def norms_of(view: FloatGraph) -> Iterator[Norm]:
    graph = Graph(view.nodes, view.interface, view.shapes)
    for y in graph.computed_by("Mul") if "Rsqrt" in view.by_op else ():
        match = Match(y)
        for _ in _WAYS(match, y.own):
            x, axes, epsilon = (match.variables[name].edge for name in ("x", "axes", "epsilon"))
            nodes = [*(node.name for node in match.ops.values()), y.edge.node]
            if norm := _norm(view, x, axes, epsilon, nodes):
                yield norm
            break
    graph.close()


def _norm(view: FloatGraph, x: Edge, axes: Edge, small: Edge, nodes: list[str]) -> Norm | None:
    sizes, axis, epsilon = view.sizes(x), view.constant(axes), view.constant(small)
    if not (axis and epsilon and view.is_float(x) and view.hidden.isdisjoint(nodes)):
        return None
    if len(sizes) not in (2, 3) or not (width := sizes[-1]) or epsilon.shape not in ((), (1,)):
        return None
    if axis.array.ravel().tolist() not in ([-1], [len(sizes) - 1]):
        return None
    scale, shift = np.ones(width), np.zeros(width)
    while found := view.only_reader(nodes[-1]):
        if not (step := affine_step(view, found[0].name, found[1], width)):
            break
        scale, shift = scale * step[0], shift * step[0] + step[1]
        nodes.append(found[0].name)
    return Norm(x, epsilon.array.item(), scale, shift, nodes)


def fused_norm(draft: Draft, norm: Norm, x: Edge) -> Edge:
    awaited = draft.view.awaited(norm.nodes)
    return draft.op(NORM, x, norm.scale, norm.shift, *awaited, T=FLOAT, epsilon=norm.epsilon)
