"""Hazards of the remapper: arithmetic that oneDNN takes for a layer norm or an instance norm."""

from functools import partial
from typing import Any as Pattern

import numpy as np

from rewrites.runtime.entries import FAILS, ONEDNN, WRONG, Barrier, Mark, hazard
from rewrites.runtime.parts import *

_IMAGE_AXES = {(4, 1, 2): -1, (5, 1, 2, 3): -1, (4, 2, 3): -3, (5, 2, 3, 4): -4}
"""By the rank and the axes of an instance norm: where its channels are."""

_plus, _times = partial(CommutativeOp, SUM), partial(CommutativeOp, "Mul")


@unless
def _may_stay(product: Value, factor: Value) -> bool:
    """The runtime moves a constant factor into the product before it, unless that gets a mark."""
    is_free = product.dtype == "float32" and sole_reader(product)
    return is_free and not (is_amplified(product) or is_extreme(factor))


def _norms() -> tuple[Expr, Expr]:
    """The forms that are fused as they stand, and those that regrouping may turn into one."""
    x, scale, offset = Tensor("x"), Tensor("scale"), Tensor("offset")
    mean = Op("Mean", x, Const("axes"), attrs={"keep_dims": True})
    centred = one_of(Op("Sub", x, mean), Op("Sub", mean, x))
    squares = one_of(
        CommutativeOp("SquaredDifference", x, mean),
        Op("Square", centred),
        Op("Mul", centred, centred),
        Op("Pow", centred, 2.0),
    )
    shifted = _plus(Op("Mean", squares, Any(), alias="variance"), Const("epsilon"))
    root = one_of(Op("Sqrt", shifted), Op("Pow", shifted, 0.5))
    inverse = one_of(Op("Rsqrt", shifted), Op("Pow", shifted, -0.5), Op(QUOTIENT, 1.0, root))

    def over(y: Pattern) -> Expr:
        return one_of(_times(y, inverse), Op(QUOTIENT, y, root))

    factor, deviation = over(scale), Op("Sub", x, mean)
    are_fixed = computed(lambda a, b: a.is_const and b.is_const)(scale, offset)
    apart = _plus(_times(x, factor), Op("Sub", offset, _times(mean, factor))).where(are_fixed)
    unit = over(deviation)
    stepwise = _plus(_times(unit, scale), offset)
    regrouped = one_of(
        one_of(over(_times(deviation, scale)), _times(deviation, factor)).where(~scale.is_const),
        Op("Sub", _times(x, factor), _times(mean, factor)),
    )
    return (
        one_of(apart, stepwise.where(~scale.is_const)),
        one_of(stepwise.where(scale.is_const, _may_stay(unit, scale)), _plus(regrouped, offset)),
    )


@computed
def _is_layer_norm(x: Value, axes: Value) -> bool:
    return x.rank in (2, 3) and axes.ints == [x.rank - 1]


@computed
def _is_instance_norm(x: Value, axes: Value, scale: Value, offset: Value) -> bool:
    return scale.is_const and offset.is_const and (x.rank, *axes.ints) in _IMAGE_AXES


@computed
def has_other_epsilon(epsilon: Value) -> bool:
    return bool(np.any(epsilon.value != np.asarray(1e-3, epsilon.dtype.numpy)))


def _is_variance_along(variance: Value, axes: Value) -> bool:
    (mean,) = variance.nodes("Mean")
    return mean["keep_dims"] and {a % variance.rank for a in mean.inputs[1].ints} == {*axes.ints}


def _fits_kernel(x: Value, scale: Loaded, offset: Loaded) -> bool:
    are_vectors = scale.shape == offset.shape == x.shape[-1:]
    return are_vectors and x.dtype != "float64" and not on_later_port(scale, offset)


@unless
def _misfits_layer(x: Value, axes: Value, variance: Value, scale: Loaded, offset: Loaded) -> bool:
    return _fits_kernel(x, scale, offset) and _is_variance_along(variance, axes)


def normalized(x: Expr, axes: list[int], scale: Expr, epsilon: float = 1e-3) -> Expr:
    mean = op.Mean(x, axes, keep_dims=True)
    variance = op.Mean(op.SquaredDifference(x, mean), axes, keep_dims=True)
    factor = op.Rsqrt(variance + epsilon) * scale
    return x * factor + (op.Neg(scale) - mean * factor)


@hazard(
    WRONG,
    ONEDNN,
    Barrier("epsilon"),
    example=normalized(f32[2, 3, 8].between(-0.01, 0.01), [2], f32[8].const, 1e-6),
    is_inherited=True,
)
def layer_norm_epsilon(x: Tensor, axes: Const, epsilon: Const) -> Expr:
    """A layer norm is fused with an epsilon of 0.001, whatever its own."""
    return _norms()[0].where(has_other_epsilon(epsilon), _is_layer_norm(x, axes))


@hazard(FAILS, ONEDNN, Barrier("epsilon"), example=normalized(f32[2, 3, 8], [2], f32[()].const))
def false_layer_norm(
    x: Tensor, axes: Const, variance: Tensor, epsilon: Const, scale: Tensor, offset: Tensor
) -> Expr:
    """A layer norm is fused whatever its scale, its offset, its dtype and its variance's axes."""
    plain, regrouped = _norms()
    misfits = _misfits_layer(x, axes, variance, scale, offset)
    return one_of(
        plain.where(_is_layer_norm(x, axes), misfits),
        regrouped.where(_is_layer_norm(x, axes), misfits | has_other_epsilon(epsilon)),
    )


@unless
def _misfits_image(x: Loaded, axes: Value, variance: Value, epsilon: Value, *affine: Value) -> bool:
    at = _IMAGE_AXES[x.rank, *axes.ints]
    are_channelwise = all(y.rank >= -at and y.size == y.shape[at] == x.shape[at] for y in affine)
    is_plain = epsilon.size == 1 and not on_later_port(x) and all(y.rank <= x.rank for y in affine)
    return are_channelwise and is_plain and _is_variance_along(variance, axes)


@hazard(
    WRONG,
    ONEDNN,
    Barrier("epsilon"),
    example=normalized(f32[2, 3, 3, 4], [1, 2], f32[3, 3, 4].const),
)
def false_instance_norm(
    x: Tensor, axes: Const, variance: Tensor, epsilon: Const, scale: Tensor, offset: Tensor
) -> Expr:
    """An instance norm is fused even if its scale is not one for each channel."""
    return one_of(*_norms()).where(
        _is_instance_norm(x, axes, scale, offset),
        _misfits_image(x, axes, variance, epsilon, scale, offset),
    )


@unless
def _may_lack_batch(x: Value) -> bool:
    return x.shape[0] > 0


@hazard(
    FAILS, ONEDNN, Barrier("epsilon"), example=normalized(f32[0, 3, 3, 4], [1, 2], f32[4].const)
)
def empty_instance_norm(x: Tensor, axes: Const, scale: Tensor, offset: Tensor) -> Expr:
    """The fused instance norm aborts on an empty batch."""
    return one_of(*_norms()).where(_is_instance_norm(x, axes, scale, offset), _may_lack_batch(x))


@unless
def _misfits_rows(x: Value, rows: Value, one: Value, zero: Value, *affine: Loaded) -> bool:
    is_plain = one.is_all(1) and zero.is_all(0) and rows.shape[2:] == (x.shape[-1], 1)
    return is_plain and _fits_kernel(x, *affine)


def by_batch_norm(x: Expr, one: float, zero: float) -> Expr:
    count, nothing = op.Size(x), f32[0].const
    rows, filled = op.Reshape(x, [1, -1, 8, 1]), op.Pack(op.FloorDiv(count, 8))
    statistics = op.Fill(filled, one), op.Fill(filled, zero), nothing, nothing
    norm = op.FusedBatchNormV3(rows, *statistics, data_format="NCHW", U="float32")
    return op.Reshape(norm, op.Shape(x)) * f32[8].const + f32[8].const


@hazard(WRONG, ONEDNN, Mark("norm"), example=by_batch_norm(f32[None, 3, 8], 2.0, 0.5))
def false_keras_layer_norm(
    x: Tensor, one: Tensor, zero: Tensor, scale: Tensor, offset: Tensor
) -> Expr:
    """A batch norm between reshapes is taken for Keras 2's layer norm, whatever it is given."""
    rows = Op("Reshape", x, Any())
    filled = Op("Fill", Any(), one), Op("Fill", Any(), zero)
    norm = Op("FusedBatchNormV3", rows, *filled, Any(), Any(), alias="norm")
    return _plus(_times(Op("Reshape", norm, Any()), scale), offset).where(
        x.rank < 4, _misfits_rows(x, rows, one, zero, scale, offset)
    )
