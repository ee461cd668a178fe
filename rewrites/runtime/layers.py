"""Hazards of the remapper and of oneDNN's layout pass: what they fuse with a product or a conv."""

from functools import partial

from rewrites.layers.samples import CONV_OP, STATISTICS
from rewrites.ops import (
    BATCH_NORMS,
    CONVOLUTIONS,
    COPIES,
    ELEMENTWISE,
    LAYERS,
    MAX_POOLS,
    MOVES,
    RESHAPES,
    RESIZES,
    TRANSPOSES,
)
from rewrites.runtime.entries import BOTH, FAILS, ONEDNN, WRONG, Barrier, Mark, hazard
from rewrites.runtime.parts import *

_VALID_OP = partial(CONV_OP, padding="VALID")
_CONV = _VALID_OP(f32[2, 5, 5, 3], f32[2, 2, 3, 4].const)
_BIASED = op.BiasAdd(_CONV, f32[4].const)


def _has_other_format(bias: Node) -> bool:
    conv = bias.inputs[0].node(*CONVOLUTIONS)
    return conv is not None and conv["data_format"][-1] == "C" != bias["data_format"][-1]


@hazard(WRONG, BOTH, Barrier("layer"), example=op.BiasAdd(_CONV, f32[4], data_format="NCHW"))
def bias_of_other_format() -> Expr:
    """A bias or a batch norm is fused along the convolution's channels, whatever its own format."""
    return biased(Op(CONVOLUTIONS, alias="layer")).where(_has_other_format)


def _may_drop_channels(squeeze: Node) -> bool:
    return not squeeze["squeeze_dims"] or -1 in squeeze["squeeze_dims"]


_ONE_CHANNEL = _VALID_OP(f32[2, 5, 5, 3], f32[2, 2, 3, 1].const)


@hazard(
    WRONG,
    BOTH,
    Mark("squeeze"),
    example=op.BiasAdd(op.Squeeze(_ONE_CHANNEL, squeeze_dims=[-1]), f32[4].const),
)
def bias_after_squeeze() -> Expr:
    """A bias is moved before a Squeeze even if that removes the channels."""
    squeeze = Op("Squeeze", Op(("Conv2D", "Conv3D")), alias="squeeze")
    return Op("BiasAdd", squeeze.where(_may_drop_channels), Any())


@unless
def _may_lack_depth(product: Node) -> bool:
    x, w = product.inputs
    for matrix, axis in ((w, product["transpose_b"]), (x, not product["transpose_a"])):
        if matrix.has_rank and isinstance(depth := matrix.shape[axis], int):
            return depth > 0
    return False


_NONE = op.Range(0, i32[()].between(0, 1), 1)
_SHALLOW = op.GatherV2(f32[3, 2], _NONE, 1) @ op.GatherV2(f32[2, 4], _NONE, 0)


@hazard(WRONG, BOTH, Mark("product"), example=op.BiasAdd(_SHALLOW, f32[4].const))
def bias_of_open_depth() -> Expr:
    """A fused product drops its bias, or aborts, if its depth turns out to be 0."""
    product = Op("MatMul", alias="product").where(_may_lack_depth)
    return one_of(Op("BiasAdd", product, Any()), CommutativeOp(SUM, product, Const("bias")))


def _is_transposed(product: Node) -> bool:
    return bool(product["transpose_a"] or product.inputs[0].node(*TRANSPOSES))


@computed
def _is_no_vector(bias: Value, product: Value) -> bool:
    most = 1 if any(map(_is_transposed, product.nodes("MatMul"))) else 2
    return bias.rank > most and all(size == 1 for size in bias.shape[:-1])


@hazard(WRONG, ONEDNN, Mark("product"), example=f32[3, 5] @ f32[5, 4].const + f32[1, 1, 4].const)
def bias_of_higher_rank(bias: Tensor) -> Expr:
    """A term of shape [1, ..., C] is taken for a bias: its rank is lost, or the kernel fails."""
    product = Op("MatMul", alias="product")
    return CommutativeOp(SUM, product, bias).where(_is_no_vector(bias, product))


def _may_be_alike(total: Node) -> bool:
    a, b = total.inputs
    if total.op == "AddN":
        return True
    pairs = zip(a.shape, b.shape, strict=True)
    return a.rank == b.rank and all(m == n or {type(m), type(n)} != {int} for m, n in pairs)


def _residual(layer: Expr, other: Expr) -> Expr:
    return CommutativeOp((*SUM, "AddN"), layer, other).where(_may_be_alike)


_DENSE_OF_COLUMNS = op.BiasAdd(op.MatMul(f32[5, 3], f32[5, 4], transpose_a=True), f32[4].const)


@hazard(FAILS, ONEDNN, Barrier("layer"), example=op.AddN(_DENSE_OF_COLUMNS, f32[3, 4]))
def residual_of_transposed() -> Expr:
    """A product with a transposed input gets a kernel that cannot add a residual."""
    product = Op("MatMul").where(_is_transposed)
    layer = named("layer", Op("BiasAdd", product, Any()), CommutativeOp(SUM, product, Const("b")))
    return _residual(layer, Any())


_FRESH = ELEMENTWISE | LAYERS | BATCH_NORMS | MAX_POOLS | RESIZES | {"BiasAdd", "AddN", "AvgPool"}
_VIEWS = COPIES | MOVES
MAX_ANCESTORS = 256


@unless
def _may_be_shared(out: Loaded, layer: Loaded, summand: Loaded) -> bool:
    """It is not, once all that reads it or a view of it has run, as the layer's ancestors have."""
    views = [summand]
    while views[0].op in COPIES | RESHAPES:
        views[0] = views[0].inputs[0]
    if views[0].op not in _FRESH or views[0].is_const:
        return False
    for view in views:
        views += [x for x in view.results if x.op in _VIEWS and x not in views]
    readers = {x for view in views for x in view.results if x not in views and x != out}
    while layer.op not in CONVOLUTIONS:
        if not (steps := [x for x in layer.inputs if x.op in _FRESH and not x.is_const]):
            return False
        layer = steps[0]
    if any(x.is_fetched or x in layer.inputs for x in views):
        return False
    ancestors = [*layer.inputs]
    for x in ancestors:
        if x not in views and len(ancestors) < MAX_ANCESTORS:
            ancestors += [y for y in x.inputs if not y.is_const and y not in ancestors]
    return readers.issubset(ancestors)


@hazard(FAILS, ONEDNN, Barrier("layer"), example=op.AddN(_BIASED, f32[2, 4, 4, 4]), under_load=True)
def shared_summand(out: Result, summand: Tensor) -> Expr:
    """A residual that is still in use is copied through fields that concurrent requests share."""
    layer = named("layer", shifted("Conv2D", "Conv3D"))
    return _residual(layer, summand).where(_may_be_shared(out, Tensor("layer"), summand))


def _appended(x: Expr, leaky: Expr | None = None) -> Expr:
    """The activations that are added to a kernel which is fused already: LeakyRelu and mish."""
    return one_of(
        leaky or Op("LeakyRelu", x),
        CommutativeOp("Maximum", x, Op(PRODUCT)),
        Op("Tanh", Op("Softplus", x)),
    )


@hazard(
    WRONG,
    ONEDNN,
    Barrier("sum"),
    example=op.LeakyRelu(op.AddN(_BIASED, f32[2, 4, 4, 4]), alpha=0.05),
)
def activated_residual() -> Expr:
    """Fused after a residual, a LeakyRelu gets the slope 0.2, and a mish fails."""
    total = named("sum", _residual(shifted("Conv2D", "Conv3D"), Any()))
    return _appended(total, Op("LeakyRelu", total).where(lambda f: abs(f["alpha"] - 0.2) > 1e-7))


@hazard(FAILS, ONEDNN, Barrier("input"), example=op.LeakyRelu(_BIASED * op.Sigmoid(_BIASED)))
def second_activation() -> Expr:
    """A LeakyRelu or a mish is appended to a convolution that ends in a swish or a hard swish."""
    layer = shifted(*sorted(CONVOLUTIONS))
    gate = one_of(Op("Sigmoid", layer), Op("Relu6", CommutativeOp(SUM, layer, Const("three"))))
    return _appended(named("input", scalings()(CommutativeOp("Mul", scalings()(gate), Any()))))


@hazard(
    FAILS,
    ONEDNN,
    Barrier("norm"),
    example=op.Tanh(op.FusedBatchNormV3(_CONV, *STATISTICS, is_training=False, U="float32")),
)
def squashed_batch_norm() -> Expr:
    """A convolution and its batch norm are fused with a Tanh or a mish, which the kernel lacks."""
    norm = Op(BATCH_NORMS, Op("Conv2D"), Variadic(Any()), alias="norm")
    return Op("Tanh", one_of(norm, Op("Softplus", norm)))


@hazard(
    FAILS,
    ONEDNN,
    Barrier("pad"),
    example=op.AddN(_BIASED, op.Pad(f32[2, 4, 4, 2], [[0, 0], [0, 0], [0, 0], [1, 1]])),
)
def padded_operand() -> Expr:
    """The Pad of a filter, a bias or a residual is merged as if it padded the image."""
    pad, valid = Op("Pad", alias="pad"), {"padding": "VALID"}
    conv = Op("Conv2D", attrs=valid)
    return one_of(
        Op("Conv2D", Any(), pad, attrs=valid),
        Op("BiasAdd", conv, pad),
        CommutativeOp(SUM, conv, pad).where(lambda total: 1 in [x.rank for x in total.inputs]),
        _residual(shifted("Conv2D"), pad),
    )


_VOLUME = op.Pad(f32[1, 3, 3, 3, 2], [[0, 0], [1, 1], [1, 0], [0, 1], [0, 0]])
_CONV3D = op.Conv3D(_VOLUME, f32[2, 2, 2, 2, 4].const, strides=[1] * 5, padding="VALID")


@hazard(WRONG, ONEDNN, Barrier("pad"), example=mish(_CONV3D))
def padded_volume(amounts: Const) -> Expr:
    """A Conv3D takes in a Pad, and then loses a second Pad or an activation, or aborts on int64."""
    pad = Op("Pad", Any(), amounts, alias="pad")
    odd = one_of(pad.where(amounts.dtype == "int64"), Op("Pad", Op("Pad"), amounts, alias="pad"))
    return one_of(Op("Conv3D", odd, Any()), _appended(Op("Conv3D", pad, Any())))


def _attention(q: Tensor, scale: Tensor, mask: Tensor, guard: object) -> Expr:
    """Scaled scores and a mask, which the remapper fuses if it has rank 4 and one head."""
    product = Op("BatchMatMulV2", q, Any(), alias="product")
    after = one_of(scaled(product, scale), scaled(scalings()(product), scale).where(scale.is_const))
    before = Op("BatchMatMulV2", scaled(q, scale).where(scale.is_const), Any(), alias="product")
    return CommutativeOp(SUM, one_of(after, before), mask).where(
        scale.size == 1, Tensor("product").rank == 4, mask.rank == 4, mask.shape[1] == 1, guard
    )


@computed
def _is_misread(product: Value, q: Loaded, scale: Loaded, mask: Loaded) -> bool:
    pairs = zip(product.shape, mask.shape, strict=True)
    widens = scale.rank > 4 or any(size == 1 != other for size, other in pairs)
    is_prescaled = all(node.inputs[0] != q for node in product.nodes("BatchMatMulV2"))
    return widens or 0 in q.shape or on_later_port(scale, mask, *[q] * is_prescaled)


_SCORES = op.BatchMatMulV2(f32[1, 2, 3, 4], f32[1, 2, 4, 3]) * 0.5


@hazard(WRONG, ONEDNN, Mark("product"), example=_SCORES + f32[2, 1, 3, 3])
def misread_attention(q: Tensor, scale: Tensor, mask: Tensor) -> Expr:
    """Scores fused with a scale and a mask keep their own shape, and read first outputs alone."""
    return _attention(q, scale, mask, _is_misread(Tensor("product"), q, scale, mask))


@computed
def _may_widen(mask: Value, product: Value) -> bool:
    pairs = zip(product.shape, mask.shape, strict=True)
    return any(not isinstance(size, int) and other not in (1, size) for size, other in pairs)


_FIRST = op.GatherV2(f32[2, 2, 3, 4], op.Range(0, i32[()].between(1, 2), 1), 0)


@hazard(
    WRONG,
    ONEDNN,
    Mark("product"),
    example=op.BatchMatMulV2(_FIRST, f32[1, 2, 4, 3]) * 0.5 + f32[None, 1, 3, 3],
    is_inherited=True,
)
def mask_of_open_size(q: Tensor, scale: Tensor, mask: Tensor) -> Expr:
    """Fused scores keep a size that turns out to be 1, although their mask is larger."""
    return _attention(q, scale, mask, _may_widen(mask, Tensor("product")))


@unless
def _is_misfolded(product: Value, *leaves: Loaded) -> bool:
    (layer,) = product.nodes("MatMul")
    is_plain = not (layer["transpose_a"] or layer["transpose_b"]) and product.dtype == "float32"
    are_own = all(len(x.readers) == 1 for x in leaves) and not on_later_port(*leaves)
    return is_plain and are_own and all(x.rank <= 1 for x in leaves[1:])


_SUMMED = op.BiasAdd((f32[3, 5] + f32[3, 5]) @ f32[5, 4].const, f32[4].const)


@hazard(WRONG, ONEDNN, Barrier("input"), example=op.Elu(_SUMMED * second(4) + f32[4].const))
def folded_elu(w: Tensor, bias: Tensor, factor: Tensor, term: Tensor) -> Expr:
    """Whatever scales and shifts a dense layer before an Elu goes into its weights, unchecked."""
    product = Op("MatMul", Op(SUM), w, alias="product")
    layer = one_of(Op("BiasAdd", product, bias), CommutativeOp(SUM, product, bias))
    total = CommutativeOp(SUM, scaled(layer, factor), term, alias="input")
    return Op("Elu", total).where(_is_misfolded(product, w, bias, factor, term))
