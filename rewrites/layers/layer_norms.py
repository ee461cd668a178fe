"""Layer norm in as few passes over its input as it needs, however it was exported."""

import numpy as np

from rewrites.language import *
from rewrites.language.dims import product
from rewrites.layers.weighted import HEADROOM
from rewrites.ops import BATCH_NORMS
from rewrites.runtime.norms import has_other_epsilon

lean = RuleSet("lean_layer_norm", level=2, priority=Phase.LEAN_FORMS)

LEAST_EPSILON = 1e-24
"""The inverse of its root, times any scale and any value whose square fits, fits too."""

_ROWS = {"x": f32[None, 8], "epsilon": 1e-6, "gamma": f32[8]}
_HALVES = {"x": f16[None, 8], "epsilon": 1e-3, "gamma": f16[8]}


def _mean(x: Expr, axes: Expr | list[int]) -> Op:
    return op.Mean(x, axes, keep_dims=True)


def _normalized(x: Expr, axes: Expr | list[int], epsilon: Expr | float) -> Op:
    centred = x - _mean(x, axes)
    return centred * op.Rsqrt(_mean(op.Square(centred), axes) + epsilon)


def _corrected(centred: Op, squares: Op, axes: Const) -> Op:
    """The variance of `tf.nn.moments`, less the squared mean of values that have no mean left."""
    return op.Maximum(squares - op.Square(_mean(centred, axes)), 0.0)


def _expanded(x: Tensor, mean: Op, deviation: Op, gamma: Const, beta: Const) -> Op:
    """`tf.nn.batch_normalization`, which makes two outer products of a layer's moments."""
    factor = op.Rsqrt(deviation) * gamma
    return x * factor + (beta - mean * factor)


@lean(ROUNDING, example=case(x=f32[None, 8], axes=[1]), declines=case(x=f16[None, 8], axes=[1]))
def variance_of_centred(x: Tensor, axes: Const) -> Rewrite:
    centred = x - _mean(x, axes)
    squares = _mean(op.Square(centred), axes)
    rewrite = _corrected(centred, squares, axes).to(squares).simplifying()
    return rewrite.when(x.dtype.is_full_precision)


@lean(ROUNDING, example=case(**_ROWS, axes=[1]), declines=case(**_HALVES, axes=[1]))
def scale_after_normalizing(x: Tensor, axes: Const, epsilon: Const, gamma: Const) -> Rewrite:
    """Then the scale stands beside the shift, and both can go into the next layer."""
    inverse = op.Rsqrt(_mean(op.Square(x), axes) + epsilon)
    rewrite = (x * (inverse * gamma)).to(x * inverse * gamma).simplifying()
    return rewrite.when(x.dtype.is_full_precision, gamma.magnitude < HEADROOM)


@computed
def may_centre_first(x: Value, epsilon: Value, gamma: Value) -> bool:
    """Where the variance and epsilon come to 0, the outer products make a NaN of two infinities."""
    is_positive = x.dtype.is_full_precision and bool(np.all(epsilon.value >= LEAST_EPSILON))
    return is_positive and gamma.magnitude < HEADROOM


@lean(
    ROUNDING,
    priority=Phase.WHOLE_BLOCKS,
    example=case(**_ROWS, axes=[1], beta=f32[8]),
    declines=[
        case(**_HALVES, axes=[1], beta=f16[8]),
        case(**_ROWS | {"epsilon": 0.0}, axes=[1], beta=f32[8]),
    ],
)
def reuse_centred(x: Tensor, axes: Const, epsilon: Const, gamma: Const, beta: Const) -> Rewrite:
    mean = _mean(x, axes)
    centred = x - mean
    variance = _corrected(centred, _mean(op.Square(centred), axes), axes)
    found = _expanded(x, mean, variance + epsilon, gamma, beta)
    rewrite = found.to(_normalized(x, axes, epsilon) * gamma + beta).simplifying()
    return rewrite.when(may_centre_first(x, epsilon, gamma))


@computed
def are_axes(axes: Value, counted: tuple[int, ...], x: Value) -> bool:
    return tuple(sorted(axis % x.rank for axis in axes.ints)) == counted


@computed
def escapes_fusion(x: Value, axes: Value) -> bool:
    """oneDNN has a kernel for the other spellings, which is faster, but only right for 0.001."""
    return x.rank > 3 or axes.ints != [x.rank - 1]


@lean(
    ROUNDING,
    example=case(**_ROWS, axes=[-1], again=[1], beta=f32[8]),
    declines=[
        case(**_ROWS | {"epsilon": 1e-3}, axes=[1], again=[1], beta=f32[8]),
        case(**_ROWS | {"epsilon": 0.0}, axes=[-1], again=[1], beta=f32[8]),
    ],
)
def centre_once(
    x: Tensor, axes: Const, again: Axes, epsilon: Const, gamma: Const, beta: Const
) -> Rewrite:
    """For the moments of older TensorFlow versions."""
    mean = _mean(x, axes)
    variance = op.Mean(op.SquaredDifference(x, mean), again, keep_dims=True)
    found = _expanded(x, mean, variance + epsilon, gamma, beta)
    rewrite = found.to(_normalized(x, axes, epsilon) * gamma + beta).simplifying()
    is_safe = may_centre_first(x, epsilon, gamma)
    is_unfused = has_other_epsilon(epsilon) | escapes_fusion(x, axes)
    return rewrite.when(is_safe, is_unfused, are_axes(axes, again, x))


@computed
def rows_normalized(norm: Node, x: Value) -> Op:
    rows, ones, zeros, *_ = norm.inputs
    is_training = norm["is_training"] and norm["data_format"] == "NCHW"
    require(is_training and ones.is_all(1) and zeros.is_all(0), "it is no plain normalization")
    require(rows.rank == 4 and rows.shape[0] == 1, "a channel is not one row")
    width = int(product(rows.shape[2:]))
    require(x.dtype == "float32" and width > 0, "the rows are empty, or not float32")
    has_rows = x.has_rank and x.shape[-1:] == (width,)
    return _normalized(x if has_rows else op.Reshape(x, [-1, width]), [-1], norm["epsilon"])


_ONES, _ZEROS, _NONE = np.ones(6, np.float32), np.zeros(6, np.float32), np.zeros(0, np.float32)
_KERAS = {"back": [2, 3, 8], "norm": op.FusedBatchNormV3(data_format="NCHW")}
_UNSCALED = [_ONES, _ZEROS, _NONE, _NONE]


@lean(
    ROUNDING,
    cpu_only=True,
    example=[
        case(**_KERAS, x=f32[2, 3, 8], rows=[1, 6, 8, 1], rest=_UNSCALED),
        case(**_KERAS, x=f32[48], rows=[1, 6, 8, 1], rest=_UNSCALED),
    ],
    declines=case(**_KERAS, x=f32[2, 3, 8], rows=[2, 6, 4, 1], rest=_UNSCALED),
)
def layer_norm_without_batch_norm(
    x: Tensor, rows: Tensor, rest: Many, back: Tensor, norm: Like = like(BATCH_NORMS)
) -> Rewrite:
    """Keras 2 treats each row as a channel of a training batch norm, whose CPU kernel is slow."""
    found = op.Reshape(norm(op.Reshape(x, rows), *rest), back)
    return found.to(op.Reshape(rows_normalized(norm, x), back))
