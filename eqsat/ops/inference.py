"""The facts of a node's outputs, from the facts of its inputs."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from math import prod

from eqsat.ops.constants import Constant
from eqsat.ops.contents import infer_fill, infer_items
from eqsat.ops.facts import Facts
from eqsat.ops.folding import MAX_UNIFORM_BYTES, fold
from eqsat.ops.operations import Operation
from eqsat.ops.probing import probed_shapes
from eqsat.ops.shapes import (
    Dims,
    index_of,
    ints_of,
    output_shape,
    rank_fault,
    shape_of,
    unique_shapes,
)
from eqsat.ops.sparse import related
from rewrites import ops as traits
from rewrites.language import Declined, DType
from rewrites.language.dims import Symbol, Unknown, estimate, is_static
from rewrites.language.scans import SCANS

TYPICAL_SIZE = 8
"""The estimate of a dimension about which even the example inputs say nothing."""

PASSES_SHAPE = traits.ENTERS | traits.EXITS | traits.NEXT_ITERATIONS | {"LoopCond"}
PASSES_ALL = traits.COPIES | {"IdentityN"}


def described(
    dtype: DType | None, dims: Dims | None, example: Dims | None, origin: tuple[int, ...]
) -> Facts:
    """Facts in which each dimension that is not known is a new symbol."""
    sizes = [TYPICAL_SIZE if dim is None else estimate(dim) for dim in example or ()]
    if dims is None:
        return Facts(dtype, None, tuple(sizes))
    sizes = sizes if len(sizes) == len(dims) else [TYPICAL_SIZE] * len(dims)
    shape = tuple(
        Unknown((Symbol((*origin, axis), sizes[axis]),)) if dim is None else dim
        for axis, dim in enumerate(dims)
    )
    return Facts(dtype, shape, tuple(map(estimate, shape)))


class Inference:
    def __init__(self) -> None:
        self._known: dict[Hashable, list[Facts]] = {}
        self._shared: dict[Hashable, Facts] = {}
        """One object for facts that are equal, so that a repeated block is inferred once."""

    def outputs(
        self, operation: Operation, inputs: Sequence[Facts], origin: int, fold_bytes: int | None
    ) -> list[Facts]:
        """`origin` names new symbols. Content is followed unless `fold_bytes` is None."""
        if operation.constant:
            return [Facts.of(operation.constant)]
        if operation.op in traits.MERGES:
            return _merged(operation, inputs, origin)
        for x in inputs:
            if x.dead:
                return [Facts(dtype, dead=True) for dtype in operation.dtypes or ()]
        if operation.op in ("Switch", "RefSwitch"):
            return _switched(inputs[0], inputs[1], follow=fold_bytes is not None)
        if operation.op in PASSES_SHAPE:
            return [Facts(inputs[0].dtype, inputs[0].shape, inputs[0].example)]
        if operation.op in PASSES_ALL and fold_bytes is not None and inputs[0].dtype:
            return list(inputs)
        follows = fold_bytes is not None and operation.is_pure
        outputs = self._described(operation, inputs, origin, follows)
        if fold_bytes is None or not follows:
            return outputs
        constants = [x.constant for x in inputs if x.constant]
        if len(constants) == len(inputs) > 0 and not all(out.constant for out in outputs):
            folded = fold(operation, constants, outputs, fold_bytes)
            return outputs if folded is None else list(map(Facts.of, folded))
        return outputs

    def _described(
        self, operation: Operation, inputs: Sequence[Facts], origin: int, follows: bool
    ) -> list[Facts]:
        """All that can be said without running the op on its inputs."""
        key = (operation, follows, *[_relevant(operation, x) for x in inputs])
        if (known := self._known.get(key)) is not None:
            return list(known)
        outputs = _shaped(operation, inputs, origin)
        if follows:
            outputs = [_with_content(operation, inputs, at, out) for at, out in enumerate(outputs)]
        dims = (dim for out in outputs for dim in (*(out.shape or ()), *(out.items or ())))
        unknowns = (dim for dim in dims if isinstance(dim, Unknown))
        if any(symbol.origin[0] == origin for dim in unknowns for symbol in dim.symbols):
            return outputs
        self._known[key] = list(map(self._share, outputs))
        return list(self._known[key])

    def _share(self, facts: Facts) -> Facts:
        if facts.constant or facts.fill is not None or facts.items is not None:
            return facts
        return self._shared.setdefault((facts.dtype, facts.shape, facts.example), facts)


def _shaped(operation: Operation, inputs: Sequence[Facts], origin: int) -> list[Facts]:
    shapes = examples = _shapes(operation, inputs)
    if any(dims is None or None in dims for dims in shapes):
        examples = _shapes(operation, [x.as_example() for x in inputs])
    likeliest = inputs[0].example if inputs else ()
    if operation.op in SCANS and (varies := operation.attrs.get("varies")):
        examples = [[n if n >= 0 else own for n, own in zip(varies, likeliest, strict=False)]]
    outputs = zip(operation.dtypes or (), shapes, examples, strict=True)
    apart = [
        described(dtype, dims, likeliest if example is None else example, (origin, port))
        for port, (dtype, dims, example) in enumerate(outputs)
    ]
    return related(operation, inputs, apart, origin)


def _shapes(operation: Operation, inputs: Sequence[Facts]) -> list[Dims | None]:
    if not operation.dtypes:
        return []
    if rank_fault(operation.node, inputs):
        return [None]
    try:
        if operation.op == "UniqueV2":
            return unique_shapes(*inputs)
        dims = output_shape(operation.op, operation.attrs, inputs)
    except Declined:
        is_final = any(operation.op in ops for ops in (traits.UNARY, traits.BINARY, SCANS))
        return [None] if is_final else probed_shapes(operation, inputs)
    factors = (d.factor if isinstance(d, Unknown) else d or 0 for d in dims)
    return [None if any(factor < 0 for factor in factors) else dims]


def _relevant(operation: Operation, x: Facts) -> Hashable:
    """What of an input the outputs can depend on: of weights, only the shape."""
    if x.constant is None:
        return x
    is_weight = x.fill is None and x.constant.dtype.is_floating
    only_shape = is_weight and operation.op not in traits.SIZED_BY_FLOATS
    return (x.dtype, x.shape) if only_shape else x.constant.key


def _with_content(operation: Operation, inputs: Sequence[Facts], port: int, out: Facts) -> Facts:
    fill = infer_fill(operation, inputs, out.dtype)
    items = infer_items(operation, inputs, port, out)
    if fill is None and items is None:
        return out
    is_sized = fill is not None and out.shape is not None and is_static(out.shape)
    is_small = out.dtype and prod(out.example) * out.dtype.size <= MAX_UNIFORM_BYTES
    # On constants the kernel decides, for it may fail.
    is_for_kernel = operation.op != "Fill" and all(x.constant for x in inputs)
    if out.dtype and is_sized and is_small and not is_for_kernel:
        return Facts.of(Constant.filled(fill, out.dtype, out.example))
    return replace(out, fill=fill, items=items).settled()


def _switched(x: Facts, predicate: Facts, *, follow: bool) -> list[Facts]:
    if predicate.fill is None or not follow:
        return [Facts(x.dtype, x.shape, x.example)] * 2
    return [x if port == bool(predicate.fill) else Facts(x.dtype, dead=True) for port in (0, 1)]


def _merged(operation: Operation, inputs: Sequence[Facts], origin: int) -> list[Facts]:
    dtype, index = (operation.dtypes or (None,))[0], DType("int32")
    live = [at for at, x in enumerate(inputs) if not x.dead]
    if not live:
        return [Facts(dtype, dead=True), Facts(index, dead=True)]
    shapes = [inputs[at].shape for at in live]
    dims: Dims | None = None
    # A loop's back edge is not among the inputs, and may bring any shape.
    if len(inputs) == operation.all_attrs["N"]:
        if len(live) == 1:
            return [inputs[live[0]], Facts.of(Constant.filled(live[0], index, ()))]
        if None not in shapes and len({len(shape or ()) for shape in shapes}) == 1:
            columns = zip(*filter(None, shapes), strict=True)
            dims = [column[0] if len(set(column)) == 1 else None for column in columns]
    return [described(dtype, dims, inputs[live[0]].example, (origin, 0)), Facts(index, ())]


def checks_indices(operation: Operation, inputs: Sequence[Facts]) -> bool:
    """Whether the node can fail on an index that is out of range."""
    try:
        return operation.op in traits.INDEX_CHECKS and not _is_in_range(operation, inputs)
    except (Declined, IndexError, ValueError):
        return True


def _is_in_range(operation: Operation, inputs: Sequence[Facts]) -> bool:
    if operation.op == "StridedSlice":
        if not operation.attrs["shrink_axis_mask"]:
            return True
        taken = [item for item in index_of(operation.attrs, inputs) if item is not None]
        pairs = zip(taken, shape_of(inputs[0]), strict=True)
        return all(-int(dim) <= at < dim for at, dim in pairs if isinstance(at, int))
    shape = shape_of(inputs[0])
    if operation.op == "Slice":
        spans = zip(ints_of(inputs[1]), ints_of(inputs[2]), shape, strict=True)
        return all((at, n) == (0, -1) or 0 <= at <= int(dim) - max(n, 0) for at, n, dim in spans)
    if operation.op in ("Gather", "GatherV2") and (ids := inputs[1].constant):
        axis = ints_of(inputs[2])[0] if operation.op == "GatherV2" else 0
        return ids.array.min() >= 0 and int(ids.array.max()) < int(shape[axis])
    if operation.op == "EnsureShape":
        wanted = operation.attrs["shape"]
        return wanted is None or all(w in (-1, d) for w, d in zip(wanted, shape, strict=True))
    return False
