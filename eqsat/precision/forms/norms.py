"""Layer norms, for which oneDNN has one kernel that takes half the time of their seven."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eqsat.graphs.names import Edge
from eqsat.ops.constants import Constant
from eqsat.precision.forms.following import affine_step
from eqsat.precision.forms.view import FLOAT, Draft, FloatGraph
from eqsat.shields.occurrences import Graph
from rewrites.language import Const, Tensor, one_of, op
from rewrites.language.evaluation import Match
from rewrites.language.search import opening

NORM = "_MklLayerNorm"

_MEAN = op.Mean(_X := Tensor("x"), Const("axes"), keep_dims=True)
_CENTRED = _X - _MEAN
_SQUARES = one_of(op.Square(_CENTRED), op.SquaredDifference(_X, _MEAN))
_VARIANCE = op.Mean(_SQUARES, Const("again"), keep_dims=True)
_WAYS = opening(_CENTRED * op.Rsqrt(_VARIANCE + Const("epsilon")))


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
            x, *constants = (match.variables[k].edge for k in ("x", "epsilon", "axes", "again"))
            nodes = [*(node.name for node in match.ops.values()), y.edge.node]
            if norm := _norm(view, nodes, x, *map(view.constant, constants)):
                yield norm
            break
    graph.close()


def _norm(
    view: FloatGraph, nodes: list[str], x: Edge, epsilon: Constant | None, *axes: Constant | None
) -> Norm | None:
    sizes = view.sizes(x)
    if not (epsilon and view.is_float(x) and view.hidden.isdisjoint(nodes)):
        return None
    if len(sizes) not in (2, 3) or not (width := sizes[-1]) or epsilon.shape not in ((), (1,)):
        return None
    if not all(own and own.array.ravel().tolist() in ([-1], [len(sizes) - 1]) for own in axes):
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
