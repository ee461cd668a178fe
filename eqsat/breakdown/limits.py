"""What this machine can do at best, as measured with TensorFlow's own kernels."""

import time
from functools import cache
from typing import NamedTuple

from eqsat.graphs.edits import make_node
from eqsat.graphs.names import Edge
from eqsat.running import Feeds
from eqsat.running.kernels import Specimen, measure
from eqsat.tfapi import AttrValue, NodeDef, tf
from eqsat.tfapi.calls import session_config

SIDE = 480
"""Of the matrices: enough to hide their packing, and no power of two, whose rows alias."""
ELEMENTS = 2**24
"""Of the tensor that is read, which is beyond the caches of a core."""

_FLOAT = AttrValue(type="DT_FLOAT")


class Limits(NamedTuple):
    """For a second."""

    multiplications: float
    """In float32, each with its addition."""
    bytes: float


@cache
def limits_of(threads: int) -> Limits:
    x, axis = Edge("x", 0), Edge("axis", 0)
    product = [_ones("x", [SIDE, SIDE]), make_node("y", "MatMul", [x, x], T=_FLOAT)]
    first = make_node("axis", "Const", dtype=AttrValue(type="DT_INT32"), value=_tensor(0, []))
    total = [_ones("x", [ELEMENTS]), first, make_node("y", "Sum", [x, axis], T=_FLOAT)]
    config = session_config(optimizers=False, threads=threads)
    times = measure([Specimen(product, ["y"]), Specimen(total, ["y"])], config, time.perf_counter)
    return Limits(1e6 * SIDE**3 / times[0], 1e6 * 4 * ELEMENTS / times[1])


def idle_call(feeds: Feeds, threads: int) -> float:
    """The seconds of handing these inputs to a graph that does nothing."""
    fed = {f"x{at}": value for at, value in enumerate(feeds.values())}
    nodes = [make_node("nothing", "NoOp")]
    for name, value in fed.items():
        dtype = AttrValue(type=tf.as_dtype(value.dtype).as_datatype_enum)
        nodes.append(make_node(name, "Placeholder", dtype=dtype))
    config = session_config(optimizers=False, threads=threads)
    return measure([Specimen(nodes, ["nothing"], (), fed)], config, time.perf_counter)[0] / 1e6


def _ones(name: str, shape: list[int]) -> NodeDef:
    return make_node(name, "Const", dtype=_FLOAT, value=_tensor(1.0, shape))


def _tensor(value: float, shape: list[int]) -> AttrValue:
    return AttrValue(tensor=tf.make_tensor_proto(value, shape=shape))
