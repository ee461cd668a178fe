"""What this machine can do at best, as measured with TensorFlow's own kernels."""

import time
from collections.abc import Callable
from typing import NamedTuple

from eqsat.graphs.edits import make_node
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import constant
from eqsat.running import Feeds
from eqsat.running.kernels import Specimen, measure
from eqsat.running.local import Local
from eqsat.running.workers import Remote
from eqsat.tfapi import AttrValue, NodeDef, tf
from eqsat.tfapi.calls import session_config

SIDE = 480
"""Of the matrices: enough to hide their packing, and no power of two, whose rows alias."""
ELEMENTS = 2**24
"""Of the tensor that is read, which is beyond the caches of a core."""

_FLOAT = AttrValue(type="DT_FLOAT")


class Limits(NamedTuple):
    multiplications: float
    """A second, in float32 and each with its addition."""
    bytes: float
    """A second."""
    idle: float
    """The seconds of handing the request to a graph that does nothing."""


def limits_of(feeds: Feeds, threads: int, where: Callable[[], Local | Remote]) -> Limits:
    x, axis = Edge("x", 0), Edge("axis", 0)
    product = [_filled("x", 1.0, [SIDE, SIDE]), make_node("y", "MatMul", [x, x], T=_FLOAT)]
    total = [_filled("x", 1.0, [ELEMENTS]), _filled("axis", 0, [])]
    total.append(make_node("y", "Sum", [x, axis], T=_FLOAT))
    fed = {f"x{at}": value for at, value in enumerate(feeds.values())}
    idle = [make_node("y", "NoOp")]
    for name, value in fed.items():
        dtype = AttrValue(type=tf.as_dtype(value.dtype).as_datatype_enum)
        idle.append(make_node(name, "Placeholder", dtype=dtype))
    specimens = [Specimen(product, ["y"]), Specimen(total, ["y"]), Specimen(idle, ["y"], (), fed)]
    config = session_config(optimizers=False, threads=threads)
    times = [us / 1e6 for us in measure(specimens, config, time.perf_counter, where)]
    return Limits(SIDE**3 / times[0], 4 * ELEMENTS / times[1], times[2])


def _filled(name: str, value: float, shape: list[int]) -> NodeDef:
    return constant(name, tf.make_tensor_proto(value, shape=shape))
