"""How many inputs a model gets: by estimated work and not by the clock, so that checks repeat."""

import math
from collections.abc import Iterable
from enum import Enum, auto

from eqsat.running.flow import Flow
from rewrites.ops import VARIABLES

SMALL_NODES, SMALL_ELEMENTS = 400, 20_000
"""Of the graph, and of the inputs and outputs of one call."""
LIGHT_WORK, HEAVY_WORK = 3_000_000, 30_000_000
"""The elements that a call of one row reads."""
LARGE_WEIGHTS = 5_000_000
CRAWLING_WEIGHTS = 500_000
LOOPED_WEIGHTS, LEAST_EXAMPLES = 400_000_000, 4
"""The weights of a model with a loop, times the examples that a brief check runs."""


class Effort(Enum):
    LEAN = auto()
    """Few rows, and only the kinds of input that a deep model does not wash out."""
    USUAL = auto()
    BROAD = auto()
    """Also large batches: one weight among hundreds shows clearly in a few rows only."""
    THOROUGH = auto()


def effort_for(flow: Flow, input_elements: int) -> Effort:
    """Each weight is taken to be read once, and each op to touch as much as the inputs hold."""
    idle = {"Const", "Identity", "ReadVariableOp", "NoOp", *VARIABLES}
    work = _weights(flow) + input_elements * sum(n.op not in idle for n in flow.nodes.values())
    return Effort.LEAN if work > HEAVY_WORK else Effort.USUAL if work > LIGHT_WORK else Effort.BROAD


def is_large(flows: Iterable[Flow]) -> bool:
    """Whether another copy of the model would matter."""
    return any(_weights(flow) > LARGE_WEIGHTS for flow in flows)


def most_examples(flows: Iterable[Flow]) -> float:
    """For a brief check. A decoder's one request tries its layers in each of its rounds."""
    looped = [_weights(flow) for flow in flows if flow.loop_conditions and is_large([flow])]
    return max(LOOPED_WEIGHTS // max(looped), LEAST_EXAMPLES) if looped else math.inf


def may_crawl(flows: Iterable[Flow], *, served: bool = False) -> bool:
    """Whether oneDNN may take hundreds of times as long for a batch of one.

    On some CPUs it has only its reference kernel for a Conv2D whose filter is not a Const.
    """

    def crawls(flow: Flow) -> bool:
        filters = [flow.operands(x)[1] for x, node in flow.nodes.items() if node.op == "Conv2D"]
        sources = map(flow.origin if served else flow.node, filters)
        is_loose = any(node is None or node.op != "Const" for node in sources)
        return is_loose and _weights(flow) > CRAWLING_WEIGHTS

    return any(map(crawls, flows))


def _weights(flow: Flow) -> int:
    held = (site for site, node in flow.nodes.items() if node.op == "Const" or node.op in VARIABLES)
    return sum(abs(math.prod(flow.declared_shape(site) or ())) for site in held)


def is_small(flows: Iterable[Flow], elements: int) -> bool:
    return sum(len(flow.nodes) for flow in flows) <= SMALL_NODES and elements <= SMALL_ELEMENTS
