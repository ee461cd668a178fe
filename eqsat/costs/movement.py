"""The work of ops that copy elements. Short contiguous runs are what makes them slow."""

from collections.abc import Sequence
from math import prod

from eqsat.costs.kernels import Kernel, Operand, Work, split_share

ALIGNMENT = 64
"""Leading rows of a multiple of so many bytes are handed on without a copy."""


def _run(whole: Sequence[int], part: Sequence[int]) -> int:
    """How many elements of a box within a tensor lie side by side."""
    length = 1
    for outer, inner in zip(reversed(whole), reversed(part), strict=True):
        length *= inner
        if outer != inner:
            break
    return max(length, 1)


def _copy(name: str, moved: Operand, run: float, pieces: int = 0) -> Work:
    return {
        f"{name}.call": 1,
        f"{name}.pieces": pieces,
        f"{name}.bytes": moved.bytes,
        f"{name}.runs": moved.size / run,
        f"{name}.split packets": moved.size * split_share(run),
    }


def _is_view(whole: Operand, axis: int) -> bool:
    return axis == 0 and whole.bytes // whole.shape[0] % ALIGNMENT == 0


def _axis(kernel: Kernel) -> int:
    """Along which it joins or splits."""
    if kernel.op in ("Pack", "Unpack"):
        return kernel.attrs["axis"]
    given = kernel.inputs[0 if kernel.op in ("Concat", "Split") else -1].ints
    return (given and given[0]) or 0


def concat(kernel: Kernel) -> Work:
    out, pieces = kernel.outputs[0], len(kernel.inputs) - (kernel.op != "Pack")
    if pieces == 1:
        return {"view.call": 1}
    rows = prod(out.shape[: _axis(kernel)])
    return {
        "concat.call": 1,
        "concat.pieces": pieces,
        "concat.bytes": out.bytes,
        "concat.runs": rows * pieces,
    }


def split(kernel: Kernel) -> Work:
    x, pieces = kernel.inputs[kernel.op == "Split"], len(kernel.outputs)
    axis = _axis(kernel)
    if pieces == 1 or _is_view(x, axis % len(x.shape)):
        return {"view.call": 1, "view.pieces": pieces}
    return _copy(kernel.op, x, x.size / pieces / prod(x.shape[:axis]), pieces)


def sliced(kernel: Kernel) -> Work:
    x, out = kernel.inputs[0], kernel.outputs[0]
    box = _box(kernel)
    is_strided = kernel.op == "StridedSlice" and any(n != 1 for n in kernel.inputs[3].ints or ())
    if x.size == out.size or (not is_strided and box[1:] == x.shape[1:] and _is_view(x, 0)):
        return {f"{kernel.op}.view": 1}
    if is_strided:
        return {"stride.call": 1, "stride.elements": out.size * len(x.shape)}
    name = f"{kernel.op} of a matrix" if len(x.shape) == 2 else kernel.op
    return _copy(name, out, _run(x.shape, box))


def _box(kernel: Kernel) -> tuple[int, ...]:
    """The shape of a slice, in the rank of what it is cut from."""
    x, out = kernel.inputs[0], kernel.outputs[0]
    if kernel.op == "Slice":
        return out.shape
    entries = kernel.inputs[1].size
    new, shrunk, ellipsis = (
        kernel.attrs[f"{name}_mask"] for name in ("new_axis", "shrink_axis", "ellipsis")
    )
    sizes, box = iter(out.shape), list[int]()
    for entry in range(entries):
        if ellipsis >> entry & 1:
            box += [next(sizes, 1) for _ in range(len(x.shape) - entries + 1 + new.bit_count())]
        elif new >> entry & 1:
            next(sizes, 1)
        else:
            box.append(1 if shrunk >> entry & 1 else next(sizes, 1))
    return (*box, *sizes)


def updated(kernel: Kernel) -> Work:
    """It writes in place, unless the tensor is a constant, which must first be copied."""
    x, update = kernel.inputs[0], kernel.inputs[-1]
    return _copy("StridedSlice", x if x.is_const else update, _run(x.shape, update.shape))


def transpose(kernel: Kernel) -> Work:
    x, permutation = kernel.inputs
    order = permutation.ints
    if order is None or None in order:
        order = tuple(reversed(range(len(x.shape))))
    moved = [axis % len(x.shape) for axis in order if x.shape[axis] != 1]
    if moved == sorted(moved):
        return {"transpose.view": 1}
    kind = "whole rows" if moved[-1] == max(moved) else "elements"
    return {
        "transpose.call": 1,
        f"transpose.{kind}": (x.size + x.bytes) / 2,
        f"transpose.{kind} by rank": x.size * len(x.shape),
        f"transpose.{kind}, runs": x.size / x.shape[moved[-1]],
        f"transpose.{kind}, large": x.size * (x.bytes > 2**18),
    }


def pad(kernel: Kernel) -> Work:
    x, out = kernel.inputs[0], kernel.outputs[0]
    if x.size == out.size:
        return {"view.call": 1}
    padded = sum(a != b for a, b in zip(x.shape, out.shape, strict=True))
    return _copy("pad", out, _run(out.shape, x.shape)) | {"pad.by axes": out.size * padded}


def tile(kernel: Kernel) -> Work:
    x, out = kernel.inputs[0], kernel.outputs[0]
    if x.size == out.size:
        return {"view.call": 1}
    shape = (1,) * (len(out.shape) - len(x.shape)) + x.shape
    return _copy(kernel.op, out, _run(out.shape, shape))


def gather(kernel: Kernel) -> Work:
    table, ids, *rest = kernel.inputs
    out = kernel.outputs[0]
    axis = (rest and rest[0].ints and rest[0].ints[0]) or 0
    if kernel.op == "GatherNd":
        axis = ids.shape[-1] - 1
    elif kernel.op == "ResourceGather":
        return {"gather.call": 1, "gather.rows": ids.size, "gather.bytes": out.bytes}
    row = prod(table.shape[axis % len(table.shape) + 1 :])
    return {"gather.call": 1, "gather.rows": out.size / max(row, 1), "gather.bytes": out.bytes}


def table_lookup(kernel: Kernel) -> Work:
    """A call includes the node that gives the table."""
    kind = "words" if kernel.attrs["Tin"] == "string" else "numbers"
    return {"table.call": 1, f"table.{kind}": kernel.outputs[0].size}


def sparse_segments(kernel: Kernel) -> Work:
    table, ids, *_ = kernel.inputs
    elements = ids.size * prod(table.shape[1:])
    return {
        "segments.call": 1,
        "segments.rows": ids.size,
        "segments.results": min(kernel.outputs[0].size, elements),
        "segments.elements": elements,
    }


def fill(kernel: Kernel) -> Work:
    return {"fill.call": 1, "fill.bytes": kernel.outputs[0].bytes}


def shuffle(kernel: Kernel) -> Work:
    """Ops that compute the source of each element, one at a time."""
    return {"shuffle.call": 1, "shuffle.elements": kernel.outputs[0].size}
