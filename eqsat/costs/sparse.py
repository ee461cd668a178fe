"""The work of the ops on sparse and ragged tensors, and of those that pool their rows."""

from math import prod

from eqsat.costs.kernels import Kernel, Work

NARROW = 32
"""SparseTensorDenseMatMul adds shorter rows in a plain loop, which is by far the faster way."""


def sparse_product(kernel: Kernel) -> Work:
    count, out = kernel.inputs[1].size, kernel.outputs[0]
    kind = "narrow" if out.shape[1] < NARROW else "wide"
    return {
        "sparse product.call": 1,
        "sparse product.bytes": out.bytes,
        f"sparse product.{kind} rows": count,
        f"sparse product.{kind} elements": count * out.shape[1],
    }


def segments(kernel: Kernel) -> Work:
    data, rows = kernel.inputs[:2]
    is_slow = kernel.op.startswith("Unsorted") and prod(data.shape[len(rows.shape) :]) > 1
    kind = "unsorted" if is_slow else "plain"
    return {
        "pooling.call": 1,
        f"pooling.{kind} rows": rows.size,
        f"pooling.{kind} elements": data.size,
    }


def places(kernel: Kernel) -> Work:
    """Ops that compute or read the coordinates of each value."""
    count = max(x.size for x in (kernel.inputs[0], *kernel.outputs))
    return {"places.call": len(kernel.outputs), "places.elements": count}


def filling(kernel: Kernel) -> Work:
    return {"filling.call": 1, "filling.values": kernel.outputs[0].shape[0]}


def cross(kernel: Kernel) -> Work:
    return {"cross.call": 1, "cross.values": kernel.outputs[1].size}
