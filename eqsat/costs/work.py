"""How much of each kind of work a kernel does. prices.json says what each kind costs."""

from collections.abc import Callable, Sequence
from math import prod

from eqsat.costs import elementwise, features, movement, products, sparse
from eqsat.costs.kernels import Kernel, Work
from rewrites import ops as traits
from rewrites.language.lookups import LOOKUP
from rewrites.language.scans import SCANS
from rewrites.ops import names

CACHE_BYTES = 2**20
LAST_CACHE_BYTES = 2**24

MAPPED_BYTES = 2**25
"""The allocator takes a larger tensor from the system each time, page by page."""

NODES_PER_INPUT = 2
"""About what a scan's op comes to in each round, once it is a loop again."""

UPDATE = "TensorStridedSliceUpdate"

PASSING = names("""
    NoOp Switch Merge Enter Exit NextIteration LoopCond EnsureShape Assert ReadVariableOp Bitcast
    IdentityN VarHandleOp VariableV2
    TensorListGetItem TensorListSetItem TensorArrayReadV3 TensorArrayWriteV3
""")
_READING_PARTS = traits.LOOKUPS | traits.SLICES | traits.SPARSE_SEGMENTS
_READING_PARTS |= {LOOKUP, "SparseTensorDenseMatMul"}
_COPYING = traits.MOVES | traits.JOINS | traits.GATHERS | traits.SELECTS
"""They copy strings one by one, which takes longer than hashing them."""
METADATA = traits.RESHAPES | PASSING | traits.SHAPE_QUERIES
"""They touch no element."""

SHUFFLES = names("""
    SpaceToBatchND BatchToSpaceND SpaceToBatch BatchToSpace SpaceToDepth DepthToSpace Reverse
    ReverseV2 Roll
""")

FAMILIES: dict[str, Callable[[Kernel], Work]] = {
    op: family
    for family, ops in {
        elementwise.unary: traits.UNARY | names("ClipByValue"),
        elementwise.composition: names("_UnaryOpsComposition"),
        elementwise.binary: traits.BINARY,
        elementwise.bias_add: names("BiasAdd BiasAddV1"),
        elementwise.add_n: traits.AGGREGATES,
        elementwise.select: traits.SELECTS,
        elementwise.batch_norm: traits.BATCH_NORMS,
        elementwise.top_k: names("TopKV2"),
        elementwise.softmax: traits.SOFTMAXES,
        elementwise.reduction: traits.REDUCTIONS | traits.ARG_EXTREMA,
        features.hashing: traits.HASHES | {"Fingerprint"},
        features.as_string: names("AsString"),
        features.distinct: names("Unique UniqueV2"),
        features.buckets: traits.BUCKETS,
        features.indicator: names("OneHot DenseBincount"),
        movement.concat: traits.JOINS,
        movement.split: traits.SPLITS,
        movement.sliced: traits.SLICES,
        movement.updated: {UPDATE},
        movement.transpose: traits.TRANSPOSES,
        movement.pad: names("Pad PadV2"),
        movement.tile: names("Tile BroadcastTo"),
        movement.gather: traits.LOOKUPS,
        movement.table_lookup: names(f"LookupTableFindV2 {LOOKUP}"),
        movement.sparse_segments: traits.SPARSE_SEGMENTS,
        movement.fill: names("Fill ZerosLike OnesLike"),
        movement.shuffle: SHUFFLES,
        sparse.sparse_product: names("SparseTensorDenseMatMul"),
        sparse.segments: traits.SEGMENTS,
        sparse.places: names("Range RaggedRange SparseToDense Where"),
        sparse.filling: traits.FILLS_ROWS | names("SparseReshape RaggedTensorToSparse"),
        sparse.cross: names("SparseCross"),
        products.matmul: traits.MATRIX_PRODUCTS,
        products.fused_matmul: names("_FusedMatMul"),
        products.einsum: names("Einsum"),
        products.convolution: names("Conv2D Conv3D _FusedConv2D"),
        products.transposed_convolution: names("Conv2DBackpropInput"),
        products.depthwise: names("DepthwiseConv2dNative"),
        products.pool: names("MaxPool AvgPool MaxPool3D AvgPool3D"),
        products.block_lstm: names("BlockLSTM BlockLSTMV2"),
    }.items()
    for op in ops
}


def work_of(kernels: Sequence[Kernel]) -> Work:
    """The work of one node, or of a layer and the ops that the runtime fuses into it."""
    first, *rest = kernels
    if not rest:
        return _alone(first)
    if first.op == "MatMul":
        first = first._replace(op="_FusedMatMul")
    out = first.outputs[0]
    rows, work = prod(out.shape[:-1]), dict(_alone(first))
    for kernel in rest:
        kind = "bias" if kernel.op == "BiasAdd" else "step"
        if kernel.op in ("Elu", "Tanh", "Sigmoid"):
            kind = "exponential"
        elif kernel.op == "AddN":
            kind = "sum"
        for name, amount in (("call", 1), ("rows", rows), ("elements", out.effort)):
            key = f"fused {kind}.{name}"
            work[key] = work.get(key, 0) + amount
    return work


def _alone(kernel: Kernel) -> Work:
    if kernel.op in SCANS:
        return {"node.call": NODES_PER_INPUT * len(kernel.inputs)}
    if kernel.op in METADATA or not any(out.size for out in kernel.outputs):
        return {"node.shape" if kernel.op in ("Shape", "ShapeN", "Size") else "node.call": 1}
    try:
        work = FAMILIES.get(kernel.op, _unknown)(kernel)
    except (IndexError, ValueError, ZeroDivisionError):
        # A tensor of unknown rank looks like a scalar here, and one that is empty has no rows.
        work = _unknown(kernel)
    if any("view" in name for name in work):
        return work
    if kernel.op in _COPYING and kernel.outputs[0].dtype == "string":
        work = work | {"strings.copied": sum(out.size for out in kernel.outputs)}
    return work | _memory(kernel, work)


def _unknown(kernel: Kernel) -> Work:
    elements = max(x.size for x in (*kernel.inputs, *kernel.outputs))
    return {"other.call": 1, "other.elements": elements}


def multiplications(kernel: Kernel) -> float:
    """Of a matrix product, a convolution or a recurrent block, in whatever precision."""
    bare = kernel._replace(inputs=tuple(x._replace(dtype=None) for x in kernel.inputs))
    return sum(n for kind, n in _alone(bare).items() if kind.endswith(".multiplications"))


def read_bytes(kernel: Kernel) -> int:
    reads_part = kernel.op in _READING_PARTS
    return sum(x.bytes for x in (kernel.outputs if reads_part else kernel.inputs))


def _memory(kernel: Kernel, work: Work) -> Work:
    if kernel.op == UPDATE and not kernel.inputs[0].is_const:
        kernel = kernel._replace(inputs=kernel.inputs[-1:], outputs=kernel.inputs[-1:])
    written = sum(out.bytes for out in kernel.outputs)
    touched = written + read_bytes(kernel)
    # Arithmetic hides the wait for memory.
    is_busy = any(kind.endswith(".multiplications") for kind in work)
    return {
        f"memory.beyond the cache{', hidden' * is_busy}": max(touched - CACHE_BYTES, 0),
        "memory.beyond the last cache": max(touched - LAST_CACHE_BYTES, 0),
        "memory.mapped": written * (kernel.outputs[0].bytes >= MAPPED_BYTES),
    }
