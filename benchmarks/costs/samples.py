"""Kernels to measure: each family of ops at random sizes, such as models have them."""

import random
from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np
import tensorflow as tf

from eqsat.costs import Kernel, Operand
from eqsat.costs.elementwise import PRICED
from eqsat.ops.attrs import decode
from rewrites.language import DType
from rewrites.ops import BINARY, UNARY

raw = tf.raw_ops
Sampler = Callable[[random.Random], Any]
SAMPLERS: dict[Sampler, int] = {}

MOST_ELEMENTS = 1_500_000
MOST_MULTIPLICATIONS = 150_000_000
BATCHES = (1, 1, 1, 2, 4, 8, 16, 32, 32, 64, 128, 512)
WIDTHS = (
    1,
    3,
    4,
    8,
    10,
    13,
    16,
    16,
    24,
    32,
    32,
    44,
    64,
    64,
    96,
    128,
    192,
    256,
    384,
    512,
    768,
    1024,
)
SIDES = (4, 7, 8, 14, 16, 28, 32, 56, 64, 112)


def sampler(count: int) -> Callable[[Sampler], Sampler]:
    def register(function: Sampler) -> Sampler:
        SAMPLERS[function] = count
        return function

    return register


def samples() -> Iterator[tuple[str, tuple[Kernel, ...]]]:
    """Each with the name of its family. A sampler returns None to draw again."""
    for function, count in SAMPLERS.items():
        rng = random.Random(function.__name__)
        while count:
            with tf.Graph().as_default() as graph:
                is_drawn = function(rng) is not None
            if is_drawn:
                count -= 1
                ops = (op for op in graph.get_operations() if op.inputs)
                yield function.__name__, tuple(map(_kernel, ops))


def _kernel(op: tf.Operation) -> Kernel:
    attrs = {name: decode(value) for name, value in op.node_def.attr.items()}
    inputs, outputs = (tuple(map(_operand, tensors)) for tensors in (op.inputs, op.outputs))
    return Kernel(op.type, attrs, inputs, outputs, "")


def _operand(tensor: tf.Tensor) -> Operand:
    is_const = tensor.op.type == "Const"
    ints = tuple(np.ravel(tf.get_static_value(tensor)).tolist()) if is_const else None
    shape = tuple(tensor.shape) if tensor.shape.is_fully_defined() else (1,)
    return Operand(DType(tensor.dtype.name), shape, is_const, ints)


def given(*shape: int, dtype: str = "float32") -> tf.Tensor:
    return tf.compat.v1.placeholder(dtype, shape)


def any_shape(rng: random.Random, least_rank: int = 2, most: int = MOST_ELEMENTS) -> list[int]:
    while True:
        side = rng.choice(SIDES)
        middle = rng.choice(([], [], [side], [side, side], [rng.choice((2, 4, 8)), side]))
        shape = [rng.choice(BATCHES), *middle, rng.choice(WIDTHS)]
        if len(shape) >= least_rank and prod(shape) <= most:
            return shape


def _epilogue(rng: random.Random, layer: tf.Tensor) -> tf.Tensor:
    biased = raw.BiasAdd(value=layer, bias=given(layer.shape[-1]))
    activations = (lambda x: x, lambda x: x, tf.nn.relu, tf.nn.relu, tf.nn.relu6, tf.nn.elu)
    return rng.choice(activations)(biased)


@sampler(300)
def matmul(rng: random.Random) -> Any:
    m, k, n = rng.choice((*BATCHES, 49, 196, 2048)), rng.choice(WIDTHS), rng.choice(WIDTHS)
    if m * k * n > MOST_MULTIPLICATIONS:
        return None
    flip_a, flip_b = rng.random() < 0.1, rng.random() < 0.25
    a, b = given(*((k, m) if flip_a else (m, k))), given(*((n, k) if flip_b else (k, n)))
    return raw.MatMul(a=a, b=b, transpose_a=flip_a, transpose_b=flip_b)


@sampler(200)
def dense(rng: random.Random) -> Any:
    m, k, n = rng.choice((*BATCHES, 49, 196, 2048)), rng.choice(WIDTHS), rng.choice(WIDTHS)
    if m * k * n > MOST_MULTIPLICATIONS:
        return None
    return _epilogue(rng, raw.MatMul(a=given(m, k), b=given(k, n)))


@sampler(480)
def batch_matmul(rng: random.Random) -> Any:
    count, m = rng.choice((1, 2, 3, 4, 8, 16, 32, 64)), rng.choice((*BATCHES, 27))
    k, n = rng.choice(WIDTHS[:-3]), rng.choice(WIDTHS[:-3])
    if count * m * k * n > MOST_MULTIPLICATIONS / 3 or count * k * n > MOST_ELEMENTS:
        return None
    flip_x, flip_y = rng.random() < 0.1, rng.random() < 0.25
    x = given(*[count][: rng.random() < 0.85], *((k, m) if flip_x else (m, k)))
    y = given(*[count][: rng.random() < 0.85], *((n, k) if flip_y else (k, n)))
    return raw.BatchMatMulV2(x=x, y=y, adj_x=flip_x, adj_y=flip_y)


@sampler(50)
def einsum(rng: random.Random) -> Any:
    equation = rng.choice(
        ("abc,cde->abde", "abcd,cde->abe", "aecd,abcd->acbe", "acbe,aecd->abcd", "ac,cd->ad")
    )
    sizes = {label: rng.choice((4, 8, 16, 64, 64)) for label in "bcde"} | {"a": rng.choice((1, 4))}
    operands = equation.partition("->")[0].split(",")
    return raw.Einsum(inputs=[given(*map(sizes.get, x)) for x in operands], equation=equation)


def _window(rng: random.Random, size: int) -> dict[str, Any]:
    stride, border = rng.choice((1, 1, 2)), size // 2
    window = {"strides": [1, stride, stride, 1], "padding": rng.choice(("SAME", "VALID"))}
    if border and rng.random() < 0.3:
        window |= {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *[border] * 4, 0, 0]}
    return window


@sampler(380)
def convolution(rng: random.Random) -> Any:
    size, side, batch = (
        rng.choice((1, 1, 1, 3, 3, 5, 7)),
        rng.choice((1, *SIDES)),
        rng.choice((1, 1, 4)),
    )
    depth, n = rng.choice((3, *WIDTHS[1:], 2048)), rng.choice((*WIDTHS[3:], 2048))
    if side < size or size**2 * depth * n * max(batch * side**2, 50) > MOST_MULTIPLICATIONS:
        return None
    window = _window(rng, size)
    if side > 2 * size > 2 and window["strides"][1] == 1 and rng.random() < 0.2:
        window["dilations"] = [1, 2, 2, 1]
    x, weights = given(batch, side, side, depth), given(size, size, depth, n)
    layer = raw.Conv2D(input=x, filter=weights, **window)
    return _epilogue(rng, layer) if rng.random() < 0.5 else layer


@sampler(40)
def residual(rng: random.Random) -> Any:
    size, side, n = rng.choice((1, 3)), rng.choice(SIDES[:-2]), rng.choice((16, 24, 64, 128, 256))
    layer = tf.nn.conv2d(given(1, side, side, 16), given(size, size, 16, n), 1, "SAME")
    biased = raw.BiasAdd(value=layer, bias=given(n))
    return tf.nn.relu(raw.AddN(inputs=[biased, given(*biased.shape)]))


@sampler(25)
def grouped_convolution(rng: random.Random) -> Any:
    groups, depth, side = rng.choice((2, 8, 32)), rng.choice((1, 4, 16)), rng.choice(SIDES[:6])
    x, weights = given(1, side, side, groups * depth), given(3, 3, depth, groups * depth)
    return raw.Conv2D(input=x, filter=weights, strides=[1] * 4, padding="SAME")


@sampler(90)
def depthwise(rng: random.Random) -> Any:
    size, side, depth = rng.choice((1, 3, 3, 3, 5, 7)), rng.choice(SIDES), rng.choice(WIDTHS[2:])
    if side < size or (side * size) ** 2 * depth > MOST_MULTIPLICATIONS / 20:
        return None
    x, weights = given(1, side, side, depth), given(size, size, depth, rng.choice((*[1] * 9, 2)))
    return raw.DepthwiseConv2dNative(input=x, filter=weights, **_window(rng, size))


@sampler(70)
def biased_depthwise(rng: random.Random) -> Any:
    layer = depthwise(rng)
    # With oneDNN, TensorFlow aborts when it fuses one that has explicit padding.
    if layer is None or layer.op.get_attr("padding") == b"EXPLICIT":
        return None
    return _epilogue(rng, layer)


@sampler(60)
def pool(rng: random.Random) -> Any:
    size, side, stride = rng.choice((1, 2, 3, 3)), rng.choice(SIDES[:-1]), rng.choice((1, 2))
    x = given(1, side, side, rng.choice(WIDTHS[3:-4]))
    return rng.choice((tf.nn.max_pool2d, tf.nn.avg_pool2d))(x, size, stride, "SAME")


@sampler(36)
def block_lstm(rng: random.Random) -> Any:
    steps, batch = rng.choice((4, 16)), rng.choice((1, 1, 4, 16, 64))
    depth, units = rng.choice((16, 64, 128)), rng.choice((16, 64, 128, 200))
    state, peephole = given(batch, units), given(units)
    return raw.BlockLSTMV2(
        seq_len_max=tf.constant(steps, tf.int64),
        x=given(steps, batch, depth),
        w=given(depth + units, 4 * units),
        b=given(4 * units),
        **dict.fromkeys(("cs_prev", "h_prev"), state),
        **dict.fromkeys(("wci", "wcf", "wco"), peephole),
    )


@sampler(300)
def elementwise(rng: random.Random) -> Any:
    op, shape = rng.choice(sorted(PRICED)), any_shape(rng, most=300_000)
    dtype = {"FloorMod": "int32", "FloorDiv": "int32", "LogicalAnd": "bool"}.get(op, "float32")
    x = given(*shape, dtype=dtype)
    if op == "Cast":
        return tf.cast(x, "int32")
    if op in UNARY:
        return tf.compat.v1.get_default_graph().create_op(op, [x], attrs=_typed(x)).outputs[0]
    assert op in BINARY
    y = tf.constant(7) if dtype == "int32" else given(*rng.choice((shape, [])), dtype=dtype)
    return getattr(raw, op)(x=x, y=y)


def _typed(x: tf.Tensor) -> dict[str, Any]:
    return {"T": tf.compat.v1.AttrValue(type=x.dtype.as_datatype_enum)}


@sampler(14)
def large_elementwise(rng: random.Random) -> Any:
    shape = (rng.choice((500, 1000, 2000, 4000, 6000, 9000)), 1024)
    return raw.AddV2(x=given(*shape), y=given(*rng.choice((shape, ()))))


@sampler(320)
def broadcast(rng: random.Random) -> Any:
    shape = any_shape(rng, most=500_000)
    some = [rng.choice((size, 1)) for size in shape]
    other = rng.choice((shape[-1:], [*shape[:-1], 1], some, some))
    if rng.random() < 0.08:
        shape = [*shape[:-1], 1]
    op = rng.choice((raw.AddV2, raw.Mul, raw.Mul, raw.Sub, raw.Maximum))
    return op(x=given(*shape), y=given(*other))


@sampler(70)
def bias_add(rng: random.Random) -> Any:
    layout = rng.choice(("NHWC",) * 5 + ("NCHW",))
    shape = any_shape(rng, 2 if layout == "NHWC" else 4)
    bias = given(shape[-1 if layout == "NHWC" else 1])
    return raw.BiasAdd(value=given(*shape), bias=bias, data_format=layout)


@sampler(30)
def add_n(rng: random.Random) -> Any:
    return raw.AddN(inputs=[given(*any_shape(rng, most=100_000))] * rng.choice((2, 3, 4, 8, 20)))


@sampler(30)
def select(rng: random.Random) -> Any:
    shape = any_shape(rng, most=100_000)
    condition = given(*rng.choice((shape, [*shape[:-1], 1])), dtype="bool")
    return raw.SelectV2(condition=condition, t=given(*shape), e=given(*shape))


@sampler(20)
def select_alike(rng: random.Random) -> Any:
    shape = any_shape(rng, most=100_000)
    return raw.Select(condition=given(*shape, dtype="bool"), x=given(*shape), y=given(*shape))


@sampler(12)
def batch_norm(rng: random.Random) -> Any:
    shape = any_shape(rng, 4, 300_000)
    statistics = dict.fromkeys(("scale", "offset", "mean", "variance"), given(shape[-1]))
    return raw.FusedBatchNormV3(x=given(*shape), is_training=False, **statistics)


@sampler(14)
def layer_norm(rng: random.Random) -> Any:
    """As Keras 2 exports it."""
    rows, width = rng.choice((*BATCHES, 576)), rng.choice(WIDTHS[6:])
    x, vector = given(1, rows, width, 1), given(rows)
    statistics = dict.fromkeys(("scale", "offset", "mean", "variance"), vector)
    return raw.FusedBatchNormV3(x=x, is_training=True, data_format="NCHW", **statistics)


@sampler(36)
def softmax(rng: random.Random) -> Any:
    return raw.Softmax(logits=given(*any_shape(rng, most=200_000)))


@sampler(220)
def reduction(rng: random.Random) -> Any:
    shape = any_shape(rng, most=400_000)
    axes = rng.choice(([-1], [0], [1], [-2], [1, len(shape) - 2], [0, -1]))
    axes = sorted({axis % len(shape) for axis in axes})
    if rng.random() < 0.05:
        return raw.ArgMax(input=given(*shape), dimension=axes[0])
    return rng.choice((raw.Sum, raw.Mean, raw.Mean, raw.Max))(input=given(*shape), axis=axes)


@sampler(100)
def concat(rng: random.Random) -> Any:
    pieces = rng.choice((2, 2, 3, 4, 8, 26, 64))
    shape = any_shape(rng, most=600_000 // pieces)
    values, axis = [given(*shape) for _ in range(pieces)], rng.choice((0, 1, -1))
    return rng.choice((raw.Pack, raw.ConcatV2))(values=values, axis=axis)


@sampler(180)
def split(rng: random.Random) -> Any:
    pieces = rng.choice((2, 3, 4, 8, 26, 64))
    shape = any_shape(rng, most=600_000 // pieces)
    axis, op = rng.choice((0, 1, len(shape) - 1)), rng.choice(("Unpack", "Split", "SplitV"))
    if op == "Unpack":
        return tf.unstack(given(*shape[:axis], pieces, *shape[axis:]), axis=axis)
    x = given(*shape[:axis], shape[axis] * pieces, *shape[axis + 1 :])
    return tf.split(x, pieces if op == "Split" else [shape[axis]] * pieces, axis)


@sampler(180)
def slices(rng: random.Random) -> Any:
    shape = any_shape(rng)
    axis, size = rng.choice((0, 1, len(shape) - 1)), list(shape)
    size[axis] = rng.choice((1, shape[axis] // 4 + 1, -(-shape[axis] // 2)))
    x, begin, strides = given(*shape), [0] * len(shape), [1] * len(shape)
    if rng.random() < 0.4:
        return raw.Slice(input=x, begin=begin, size=size)
    strides[axis] = rng.choice((1, 1, 1, 2))
    return raw.StridedSlice(input=x, begin=begin, end=size, strides=strides)


@sampler(110)
def transpose(rng: random.Random) -> Any:
    shape = any_shape(rng, most=600_000)
    orders = {2: [(1, 0)], 3: [(1, 0, 2), (0, 2, 1)], 4: [(0, 2, 1, 3), (0, 3, 1, 2), (0, 2, 3, 1)]}
    return raw.Transpose(x=given(*shape), perm=rng.choice(orders[len(shape)]))


@sampler(50)
def pad(rng: random.Random) -> Any:
    shape = any_shape(rng, most=600_000)
    axes = rng.choice(({1, len(shape) - 2}, {1, len(shape) - 2}, {len(shape) - 2, len(shape) - 1}))
    return tf.pad(given(*shape), [[int(axis in axes)] * 2 for axis in range(len(shape))])


@sampler(60)
def tile(rng: random.Random) -> Any:
    shape = any_shape(rng, most=300_000)
    axis = rng.randrange(len(shape))
    x = given(*shape[:axis], 1, *shape[axis + 1 :])
    multiples = [size if i == axis else 1 for i, size in enumerate(shape)]
    return tf.tile(x, multiples) if rng.random() < 0.5 else tf.broadcast_to(x, shape)


@sampler(70)
def gather(rng: random.Random) -> Any:
    rows, count = rng.choice((100, 1000, 4000)), rng.choice((*BATCHES, 2048))
    ids, width = [rng.randrange(rows) for _ in range(count)], rng.choice(WIDTHS[:-4])
    if rng.random() < 0.2:
        return raw.GatherV2(params=given(width, rows), indices=ids, axis=1)
    return raw.GatherV2(params=given(rows, width), indices=ids, axis=0)


@sampler(40)
def sparse_segments(rng: random.Random) -> Any:
    bag = rng.choice((1, 4, 16, 64))
    segments = [i // bag for i in range(bag * rng.choice(BATCHES))]
    ids, table = [rng.randrange(1000) for _ in segments], given(1000, rng.choice(WIDTHS[3:-6]))
    sums = raw.SparseSegmentSum(data=table, indices=ids, segment_ids=segments)
    sums.set_shape([segments[-1] + 1, None])
    return sums


@sampler(150)
def sparse(rng: random.Random) -> Any:
    count, width = rng.choice((1, 8, 32, 128, 512, 4096)), rng.choice((1, 1, *WIDTHS[2:-6]))
    rows = np.sort([rng.randrange(count) for _ in range(count)])
    ids = np.array([rng.randrange(1000) for _ in rows])
    at, shape = np.stack([rows, np.arange(count)], 1), np.array([count, count])
    sizes, table = np.bincount(rows // 8), given(1000, width)
    cross = {"hashed_output": True, "num_buckets": 1000, "hash_key": 1, "dense_inputs": []}
    cross |= {"out_type": "int64", "internal_type": "int64"}
    return rng.choice(
        (
            lambda: tf.sparse.sparse_dense_matmul(
                tf.SparseTensor(np.stack([rows, ids], 1), given(count), [count, 1000]), table
            ),
            lambda: tf.math.unsorted_segment_sum(given(count, width), rows, count),
            lambda: raw.RaggedRange(starts=0 * sizes, limits=sizes, deltas=np.int64(1)),
            lambda: raw.Where(condition=ids >= 0),
            lambda: tf.compat.v1.sparse_to_dense(at[:, :1] * 0 + at[:, 1:], shape[:1], ids, 0),
            lambda: tf.sparse.fill_empty_rows(tf.SparseTensor(at, ids, shape), 0),
            lambda: raw.SparseCross(
                indices=[at] * 2, values=[ids] * 2, shapes=[shape] * 2, **cross
            ),
        )
    )()


@sampler(90)
def features(rng: random.Random) -> Any:
    shape, count = (rng.choice((1, 8, 32)), rng.choice(BATCHES)), rng.choice(WIDTHS[1:-6])
    words, ids = given(*shape, dtype="string"), given(*shape, dtype="int64")
    return rng.choice(
        (
            lambda: raw.StringToHashBucketFast(input=words, num_buckets=1000),
            lambda: raw.StringToHashBucketStrong(input=words, num_buckets=1000, key=[1, 2]),
            lambda: raw.AsString(input=ids),
            lambda: raw.Unique(x=given(shape[0] * shape[1], dtype="int64")).idx,
            lambda: raw.Pack(values=[words] * 4),
            lambda: raw.Bucketize(input=given(*shape), boundaries=[*np.linspace(0, 2, count)]),
            lambda: raw.UpperBound(sorted_inputs=given(shape[0], count), values=given(*shape)),
            lambda: raw.OneHot(indices=ids, depth=count, on_value=given(), off_value=given()),
            lambda: raw.DenseBincount(input=ids, size=np.int64(count * 8), weights=given(0)),
        )
    )()


@sampler(90)
def others(rng: random.Random) -> Any:
    shape = any_shape(rng, most=100_000)
    x = given(*shape)
    return rng.choice(
        (
            lambda: raw.Reshape(tensor=x, shape=[-1]),
            lambda: raw.ExpandDims(input=x, axis=0),
            lambda: raw.Shape(input=x),
            lambda: raw.Fill(dims=shape, value=given()),
            lambda: raw.ReverseV2(tensor=x, axis=[1]),
            lambda: raw.MirrorPad(input=x, paddings=[[0, 1]] * len(shape), mode="SYMMETRIC"),
            lambda: raw.Cumsum(x=x, axis=-1),
            lambda: raw.ClipByValue(t=x, clip_value_min=given(), clip_value_max=given()),
        )
    )()
