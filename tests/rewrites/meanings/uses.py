"""A use of each op that has a meaning for whole tensors. What is not `Free` is known."""

from typing import Any, NamedTuple

import numpy as np


class Free(NamedTuple):
    shape: tuple[int, ...]
    dtype: str = "float32"
    value: Any = None
    """What it is given, if not just anything will do."""


def free(*shape):
    return Free(shape)


def given(value, dtype="int32"):
    return Free(np.shape(value), dtype, value)


def fixed(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype("float32")


ATTRS = {
    "Cast": [{"DstT": to} for to in ("float32", "float16", "bfloat16", "float64", "int32", "bool")],
    "LeakyRelu": [{"alpha": 0.25}, {"alpha": -2.0}],
    "Bucketize": [{"boundaries": [-1.0, 0.0, 2.0]}],
}

X, IMAGE, VOLUME = free(2, 3), free(1, 4, 3, 2), free(1, 3, 2, 3, 2)
STILL, POSITIVE = [1, 1, 1, 1], given([0.5, 2.0], "float32")
WINDOW = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
CUBE = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 1, 2, 1], "padding": "SAME"}
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 0, 2, 0, 0]}
STATISTICS = [fixed(2), fixed(2), fixed(2), np.array([0.5, 2], "float32")]
NONE = np.zeros(0, "float32")


def each(ops, *inputs, **attrs):
    return [(op, inputs, attrs) for op in ops.split()]


USES = [
    *each("Identity PreventGradient Snapshot StopGradient OnesLike ZerosLike Squeeze", free(2, 1)),
    *each("IdentityN XlaOptimizationBarrier Pack AddN", X, X),
    *each("AddN", X, X, X),
    *each("AccumulateNV2", X, X, X, shape=[2, 3]),
    *each("EnsureShape", X, shape=[2, None]),
    *each("RandomShuffle", free(1, 3)),
    *each("Select", Free((2,), "bool"), X, X),
    *each("BroadcastTo Tile", free(1, 3), [2, 3]),
    *each("TensorStridedSliceUpdate", X, [0, 1], [1, 3], [1, 1], free(1, 2)),
    *each("XlaDynamicUpdateSlice", X, free(1, 2), [5, -1]),
    *each("XlaDynamicSlice", X, [5, -1], [1, 2]),
    *each("XlaPad", X, free(), [1, -1], [0, 2], [0, 1]),
    *each("XlaBroadcastHelper", X, free(2), [0]),
    *each("XlaEinsum", X, free(3, 2), equation="ab,bc->ca"),
    *each("Reshape", X, [3, -1]),
    *each("Transpose", X, [1, 0]),
    *each("ConjugateTranspose", Free((2, 3), "complex64"), [1, 0]),
    *each("ExpandDims ArgMax ArgMin Cumsum Max Min Mean Prod Sum", X, -1),
    *each("ArgMax ArgMin Max Min Prod Sum", Free((2, 3), "int32"), 0),
    *each("Max Min Mean Prod Sum", free(2, 0), 1),
    *each("Max Mean Sum", free(6, 1), 1, keep_dims=True),
    *each("Cumsum", X, 1, exclusive=True, reverse=True),
    *each("Cumsum", free(3), 0, exclusive=True),
    *each(
        "VocabularyLookup",
        np.int64([5, 2]),
        np.int64([0, 1]),
        np.int64(-1),
        given([2, 7, 5], "int64"),
    ),
    *each("All Any", Free((2, 3), "bool"), 0),
    *each("ReverseV2", X, [1]),
    *each("Reverse", X, [False, True]),
    *each("Roll", X, 1, 1),
    *each("Pad", X, [[1, 0], [0, 1]]),
    *each("PadV2", X, [[1, 0], [0, 1]], free()),
    *each("MirrorPad", X, [[1, 0], [0, 1]], mode="REFLECT"),
    *each("DepthToSpace", free(1, 1, 2, 4), block_size=2),
    *each("SpaceToDepth", free(1, 2, 2, 2), block_size=2),
    *each("SpaceToBatchND BatchToSpaceND", free(2, 3, 1), [2], [[1, 0]]),
    *each("Slice", X, [0, 1], [1, 2]),
    *each("StridedSlice", X, [0, 2], [2, 0], [1, -1]),
    *each("Split", 1, X, num_split=3),
    *each("SplitV", X, [1, 2], 1, num_split=2),
    *each("Unpack", X, num=2),
    *each("Concat", 1, X, X),
    *each("ConcatV2", X, X, 0),
    *each("Fill", [2], free()),
    *each("Gather", X, given([1, 0, 1])),
    *each("GatherV2", X, given([[2, 0], [1, 1]]), 1, batch_dims=1),
    *each("GatherV2", X, given([[2, 0]]), -1),
    *each("GatherNd", X, [[1, 2]]),
    *each("OneHot", given([2, -1, 0, 3]), 3, free(), free(), axis=0),
    *each("DenseBincount", given([[2, 0, 2], [3, 1, 0]]), 3, NONE),
    *each("DenseBincount", given([2, 0, 2]), 3, NONE, binary_output=True),
    *each("LowerBound UpperBound", np.float32([[0, 1, 1]]), given([[-1, 1, np.nan]], "float32")),
    *each("Bitcast", given([1, -70000]), type="int16"),
    *each("Bitcast", given([[1, 2, 3, 64]], "uint8"), type="float32"),
    *each("Assert", given(True, "bool"), X),
    *each("CheckNumerics CheckNumericsV2", POSITIVE, message=""),
    *each("RandomUniform", [3], dtype="float32"),
    *each("StatelessRandomUniform", [3], given([1, 2])),
    *each("StatelessRandomUniformV2", [3], given([1], "uint64"), given([1, 2], "uint64"), 1),
    *each("Softmax LogSoftmax", free(6, 3)),
    *each("MatMul SparseMatMul", free(3, 2), fixed(2, 3), transpose_a=True, transpose_b=True),
    *each("BatchMatMul", free(2, 2, 3), fixed(2, 3, 2)),
    *each(
        "BatchMatMulV2",
        Free((2, 3, 2), "complex64"),
        np.full((3, 1), 1 + 2j, "complex64"),
        adj_x=True,
    ),
    *each("BatchMatMulV3", free(2, 2, 3), fixed(2, 3), adj_y=True, Tout="float32"),
    *each("Einsum", free(2, 2, 3), fixed(3, 2), equation="abc,cd->da"),
    *each("BiasAdd", IMAGE, free(2)),
    *each("BiasAdd", IMAGE, free(4), data_format="NCHW"),
    *each(
        "Conv2D DepthwiseConv2dNative",
        IMAGE,
        fixed(3, 2, 2, 2),
        strides=[1, 2, 2, 1],
        padding="SAME",
    ),
    *each("Conv2D", IMAGE, fixed(2, 2, 2, 1), strides=STILL, dilations=[1, 2, 1, 1], **EXPLICIT),
    *each("Conv2D", IMAGE, fixed(2, 1, 2, 4), strides=STILL, padding="VALID", data_format="NCHW"),
    *each("Conv3D", VOLUME, fixed(2, 1, 2, 2, 2), strides=[1, 1, 1, 2, 1], padding="SAME"),
    *each("AvgPool MaxPool", IMAGE, **WINDOW),
    *each("AvgPool3D MaxPool3D", VOLUME, **CUBE),
    *each("MaxPoolV2", IMAGE, WINDOW["ksize"], WINDOW["strides"], padding="SAME"),
    *each("ResizeBilinear ResizeNearestNeighbor", IMAGE, [3, 4]),
    *each("ResizeBilinear", IMAGE, [5, 2], half_pixel_centers=True),
    *each("ResizeBilinear", IMAGE, [2, 5], align_corners=True),
    *each(
        "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", IMAGE, *STATISTICS, is_training=False
    ),
    *each("FusedBatchNormV3", IMAGE, *STATISTICS[:2], NONE, NONE),
    *each(
        "BlockLSTMV2",
        np.int64(2),
        *(free(2, 1, 2), free(1, 1), free(1, 1), fixed(3, 4), *[fixed(1)] * 3, fixed(4)),
    ),
]
