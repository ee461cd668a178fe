"""Shapes of the ops for which TensorFlow loses track of which unknown dimensions are equal."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from eqsat.ops.facts import Facts, Items
from eqsat.tfapi import NodeDef
from rewrites.language import Declined, lookups, require, scans
from rewrites.language.dims import (
    SPREAD,
    Dim,
    Shape,
    broadcast,
    is_static,
    or_one,
    product,
    quotient,
)
from rewrites.language.slicing import Index, read_index, sliced_shape
from rewrites.ops import (
    AGGREGATES,
    BINARY,
    COPIES,
    COUNTED_SEGMENTS,
    MATRIX_PRODUCTS,
    SOFTMAXES,
    SPARSE_SEGMENTS,
    TRANSPOSES,
    UNARY,
    names,
)

Dims = Sequence[Dim | None]
Attrs = Mapping[str, Any]

_COMPUTED = 2**62 + 1
"""It stands for a bound that is not known."""

MAY_ABORT = frozenset({"GatherV2"})

SHAPED_AS_FIRST = UNARY | COPIES | SOFTMAXES | names("BiasAdd ZerosLike OnesLike CheckNumerics")


def shape_of(x: Facts) -> Shape:
    if x.shape is None:
        raise Declined("the rank is not known")
    return x.shape


def items_of(x: Facts) -> Items:
    if x.items is None:
        raise Declined("the content is not known")
    return x.items


def ints_of(x: Facts) -> list[int]:
    numbers = [item for item in items_of(x) if isinstance(item, int)]
    require(len(numbers) == len(items_of(x)), "the content is not known")
    return numbers


def index_of(attrs: Attrs, inputs: Sequence[Facts]) -> list[Index]:
    """What a StridedSlice takes."""
    x, begin, end, strides = inputs
    return read_index(len(shape_of(x)), ints_of(begin), ints_of(end), ints_of(strides), attrs)


def rank_fault(node: NodeDef, inputs: Sequence[Facts]) -> str | None:
    """What would make TensorFlow abort the process when it infers the node's shape."""
    if node.op not in MAY_ABORT or "batch_dims" not in node.attr or inputs[1].shape is None:
        return None
    count, rank = node.attr["batch_dims"].i, len(inputs[1].shape)
    return f"batch_dims is {count}, but the ids have rank {rank}" if abs(count) > rank else None


def output_shape(op: str, attrs: Attrs, inputs: Sequence[Facts]) -> Dims:
    """For ops of one output. To decline is to leave the op to TensorFlow."""
    match op:
        case _ if op in SHAPED_AS_FIRST:
            return shape_of(inputs[0])
        case _ if op in BINARY or op == "SelectV2":
            return _broadcast(attrs, inputs)
        case _ if op in AGGREGATES:
            return _common_to(inputs)
        case "Pack":
            dims = _common_to(inputs)
            dims.insert(_axis(attrs["axis"], len(dims) + 1), len(inputs))
            return dims
        case "ConcatV2":
            return _concatenated(inputs[:-1], inputs[-1])
        case "Concat":
            return _concatenated(inputs[1:], inputs[0])
        case "Reshape":
            return _reshaped(*inputs)
        case "Fill":
            return items_of(inputs[0])
        case "Conv2DBackpropInput":
            require(len(items_of(inputs[0])) == 4, "only the height and the width are given")
            return items_of(inputs[0])
        case "BroadcastTo" | "SparseToDense":
            return items_of(inputs[1])
        case "DenseBincount":
            size = inputs[1].items or [None]
            return [*shape_of(inputs[0])[:-1][:1], size[0]]
        case "TensorStridedSliceUpdate" | "XlaDynamicUpdateSlice":
            return shape_of(inputs[0])
        case "ScatterNd" | "XlaDynamicSlice":
            return items_of(inputs[2])
        case "Tile":
            shape, multiples = shape_of(inputs[0]), items_of(inputs[1])
            require(len(shape) == len(multiples), "the multiples do not fit the rank")
            return [None if m is None else d * m for d, m in zip(shape, multiples, strict=True)]
        case _ if op in TRANSPOSES:
            shape, permutation = shape_of(inputs[0]), ints_of(inputs[1])
            require(sorted(permutation) == list(range(len(shape))), "that is no permutation")
            return [shape[axis] for axis in permutation]
        case "StridedSlice":
            return _strided(attrs, inputs)
        case "Slice":
            return _sliced(shape_of(inputs[0]), ints_of(inputs[1]), items_of(inputs[2]))
        case _ if op in MATRIX_PRODUCTS and op != "MatMul":
            return _batch_multiplied(attrs, *map(shape_of, inputs))
        case _ if op in COUNTED_SEGMENTS:
            rank = 1 if op in SPARSE_SEGMENTS else len(shape_of(inputs[1]))
            return [*items_of(inputs[-1]), *shape_of(inputs[0])[rank:]]
        case "SparseTensorDenseMatMul":
            require(not attrs["adjoint_a"] and not attrs["adjoint_b"], "it transposes")
            return [*items_of(inputs[2])[:1], *shape_of(inputs[3])[1:]]
        case "Range":
            start, limit, step = (items_of(x)[0] for x in inputs)
            require((start, step) == (0, 1) and limit is not None, "it does not count up")
            return [limit]
        case "Einsum":
            return _contracted(attrs["equation"], list(map(shape_of, inputs)))
        case _ if op == SPREAD:
            return [or_one(shape_of(inputs[1])[0]), *shape_of(inputs[0])[1:]]
        case lookups.LOOKUP:
            return shape_of(inputs[-1])
        case scans.STEP | scans.LOOP:
            return ()
        case scans.STATE | scans.LAST | scans.FINAL:
            shape, varies = shape_of(inputs[0]), attrs.get("varies", ())
            require(varies is not None, "the rank may change")
            return [None if varies and varies[at] >= 0 else dim for at, dim in enumerate(shape)]
        case scans.CHOICE:
            shapes = list(map(shape_of, inputs[1 + len(inputs) // 2 :]))
            require(len(set(map(len, shapes))) == 1, "the ranks differ")
            return [own[0] if len(set(own)) == 1 else None for own in zip(*shapes, strict=True)]
        case scans.ITEM:
            return shape_of(inputs[0])[1:]
        case scans.STACK:
            return [*(inputs[2].items or [None]), *shape_of(inputs[0])]
    raise Declined("the op is not followed")


def unique_shapes(x: Facts, axes: Facts) -> list[Dims | None]:
    """TensorFlow's own function forgets the sizes of the other axes."""
    shape, given = shape_of(x), ints_of(axes)
    require(len(given) == 1, "it has no axis")
    axis = _axis(given[0], len(shape))
    return [[*shape[:axis], None, *shape[axis + 1 :]], [shape[axis]]]


def _axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, "the axis is out of range")
    return axis % rank


def _common(shapes: Sequence[Shape]) -> list[Dim | None]:
    """The shape of tensors that must all have one shape."""
    require(shapes and len(set(map(len, shapes))) == 1, "the ranks are not known to agree")
    columns = zip(*shapes, strict=True)
    return [next((dim for dim in dims if isinstance(dim, int)), dims[0]) for dims in columns]


def _common_to(inputs: Sequence[Facts]) -> list[Dim | None]:
    return _common([x.shape for x in inputs if x.shape is not None])


def _broadcast(attrs: Attrs, inputs: Sequence[Facts]) -> Dims:
    result: list[Any] = []
    for x in inputs:
        shape = shape_of(x)
        if not attrs.get("incompatible_shape_error", True):
            pairs = zip(reversed(result), reversed(shape), strict=False)
            require(all(a == b or 1 in (a, b) for a, b in pairs), "a misfit gives a scalar")
        result = broadcast(result, shape)
    return result


def _concatenated(parts: Sequence[Facts], axis: Facts) -> Dims:
    dims = _common_to(parts)
    require(len(ints_of(axis)) == 1, "the axis is not a scalar")
    at = _axis(ints_of(axis)[0], len(dims))
    sizes: list[Any] = [None if part.shape is None else part.shape[at] for part in parts]
    are_equal = sizes[0] is not None and len(set(sizes)) == 1
    dims[at] = sum(sizes) if is_static(sizes) else sizes[0] * len(sizes) if are_equal else None
    return dims


def _reshaped(x: Facts, target: Facts) -> Dims:
    dims = [None if isinstance(d, int) and d < 0 else d for d in items_of(target)]
    given = [d for d in dims if d is not None]
    # The kernel leaves sizes of 0 out of its division, so an unknown one must cancel as it stands,
    # and beside one that may be 0, an unknown rest of 0 would come out as 1.
    cancels = is_static(Counter(given) - Counter(x.shape))
    if len(given) == len(dims) - 1 and x.shape is not None and cancels:
        rest = quotient(product(x.shape), product(given))
        may_be_empty = not is_static(given) or 0 in given
        dims[dims.index(None)] = None if may_be_empty and not is_static([rest]) else rest
    return dims


def _strided(attrs: Attrs, inputs: Sequence[Facts]) -> Dims:
    """A bound that is computed hides the size of its own axis alone."""
    x, *bounds, strides = inputs
    steps = ints_of(strides)
    given = (bound.items or [None] * len(steps) for bound in bounds)
    begin, end = ([at if isinstance(at, int) else _COMPUTED for at in own] for own in given)
    index = read_index(len(shape_of(x)), begin, end, steps, attrs)
    kept = (item for item in index if not isinstance(item, int))
    pairs = zip(kept, sliced_shape(shape_of(x), index), strict=True)
    return [None if item and _COMPUTED in (item.start, item.stop) else dim for item, dim in pairs]


def _sliced(shape: Shape, begin: list[int], sizes: Items) -> Dims:
    require(len(shape) == len(begin) == len(sizes), "the slice does not fit the rank")
    rests = sliced_shape(shape, [slice(at or None, None, 1) for at in begin])
    return [rest if size == -1 else size for rest, size in zip(rests, sizes, strict=True)]


def _batch_multiplied(attrs: Attrs, a: Shape, b: Shape) -> Dims:
    require(min(len(a), len(b)) >= 2, "an operand is not a matrix")
    rows, columns = a[-1 if attrs["adj_x"] else -2], b[-2 if attrs["adj_y"] else -1]
    return [*broadcast(a[:-2], b[:-2]), rows, columns]


def _contracted(equation: str, shapes: list[Shape]) -> Dims:
    operands, _, result = equation.partition("->")
    terms = operands.split(",")
    require(list(map(len, terms)) == list(map(len, shapes)), "the equation does not fit")
    require("." not in operands and set(result) <= set(operands), "the equation has an ellipsis")
    labelled = list(zip("".join(terms), [dim for shape in shapes for dim in shape], strict=True))
    return [_common([(dim,) for at, dim in labelled if at == label])[0] for label in result]
