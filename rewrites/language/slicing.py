"""StridedSlice's five masks and three vectors, read as a Python index and written back."""

from collections.abc import Mapping, Sequence
from typing import Any

from rewrites.language.declined import require
from rewrites.language.dims import Dim, one_less
from rewrites.language.expressions import indexed as indexed

Index = int | slice | None
"""What takes one axis away, keeps part of it, or adds one."""

WHOLE = slice(None, None, 1)


def read_index(
    rank: int,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    masks: Mapping[str, Any],
) -> list[Index]:
    """The index that a StridedSlice applies, without an ellipsis and covering every axis."""
    require(len(begin) == len(end) == len(strides), "the slice's vectors differ in length")
    require(all(strides), "a stride is zero")
    index: list[Index] = []
    ellipses = []
    for at, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        has = {name.removesuffix("_mask") for name, mask in masks.items() if mask >> at & 1}
        if "ellipsis" in has:
            ellipses.append(len(index))
        elif "new_axis" in has:
            index.append(None)
        elif "shrink_axis" in has:
            require(step > 0, "an axis is dropped with a negative stride")
            index.append(int(start))
        else:
            first = None if "begin" in has or (start == 0 and step > 0) else int(start)
            index.append(slice(first, None if "end" in has else int(stop), int(step)))
    missing = rank - sum(item is not None for item in index)
    require(missing >= 0 and len(ellipses) <= 1, "the slice does not fit its input's rank")
    at = ellipses[0] if ellipses else len(index)
    return [*index[:at], *[WHOLE] * missing, *index[at:]]


def sliced_shape(shape: Sequence[Dim], index: Sequence[Index]) -> list[Dim | None]:
    """The shape that an index leaves; None where it cuts an unknown dimension."""
    dims = iter(shape)
    result: list[Dim | None] = []
    for item in index:
        dim = 1 if item is None else next(dims)
        if item is None or item in (WHOLE, slice(None, None, -1)):
            result.append(dim)
        elif item in (slice(1, None, 1), slice(None, -1, 1)) and not isinstance(dim, int):
            result.append(one_less(dim))
        elif isinstance(item, slice):
            result.append(len(range(dim)[item]) if isinstance(dim, int) else None)
    return result
