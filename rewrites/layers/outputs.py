"""Batch norms, scales and shifts, folded into the layer before them."""

from contextlib import suppress

from rewrites.language import *
from rewrites.language.patterns import Route
from rewrites.layers.affine import STEPS, WITH_CONSTANT, Affine, may_be_step, step_of
from rewrites.layers.samples import CONV, CONV_OP, DEPTHWISE_OP, IMAGE, POSITIVE, PROJECTED
from rewrites.layers.weighted import Layer, biased
from rewrites.ops import BATCH_NORMS, LAYERS

folding = RuleSet("fold_batch_norm", level=2, priority=Phase.ABSORBING)

NORMS = like(BATCH_NORMS, "BatchNormWithGlobalNormalization")
RUN = through(STEPS, where=lambda node: may_be_step(node) and sole_reader(node.output))


@computed
def as_layer(last: Node, path: Route, node: Node) -> Expr:
    """The layer, with one BiasAdd, that computes what the run of ops up to `last` does."""
    layer, x = Layer.of(node), last.output
    require(x.rank >= 2, "it has no channels")
    run = Affine.identity(x, layer.axis)
    for step in (last, *(step.node for step in path)):
        run = run.after(step_of(step, layer.axis))
    require(run.x == node.output and layer.outputs == len(run.scale), "the channels differ")

    def goes_on(reader: Node) -> bool:
        with suppress(Declined):
            return reader.op in STEPS and bool(step_of(reader, layer.axis).after(run))
        return False

    require(not (sole_reader(x) and read_by(x, goes_on)), "a longer run will take it in")
    scaled = layer(layer.x, layer.scaling_outputs(run.scale, x))
    return biased(scaled, run.shift, layer.axis) if run.shifts else scaled


@folding(
    ROUNDING,
    example=[
        case(path=CONV * f32[4].const, c=f32[1, 1, 1, 4], f="AddV2"),
        case(path=op.BiasAdd(PROJECTED, f32[4].const) - f32[4].const, c=POSITIVE[4], f="RealDiv"),
        case(path=op.MatMul(f32[2, 3], f32[3, 3].const, transpose_b=True), c=f32[3], f="Mul"),
        case(path=DEPTHWISE_OP(IMAGE, f32[3, 3, 3, 2].const), c=f32[6], f="Mul"),
    ],
    declines=[
        case(path=op.MatMul(f32[4, 3], f32[3, 4].const), c=f32[4, 1], f="Mul"),
        case(path=op.BiasAdd(PROJECTED, [12582912.0] * 4), c=12582912.0, f="Sub"),
        case(path=op.BiasAdd(PROJECTED, [1.0] * 4), c=1e-8, f="AddV2"),
        case(path=op.BiasAdd(PROJECTED, [1.0] * 4), c=[1e-8, 1.0, 1.0, 1.0], f="AddV2"),
        case(path=f32[2, 1] @ [[1e-20, 1.0]], c=[1e-20, 1.0], f="Mul"),
        case(path=CONV_OP(f32[1, 5, 5, 4], f32[3, 3, 2, 4].const), c=f32[4], f="AddV2"),
    ],
)
def fold_scale_and_shift(
    c: Const, f: Like = like(WITH_CONSTANT), path: Through = RUN, layer: Like = like(LAYERS)
) -> Rewrite:
    """A whole run of them at once. The shift becomes a BiasAdd, which the runtime fuses."""
    product = layer()
    rewrite = f(path(product), c).to(as_layer(f, path, layer)).simplifying()
    return rewrite.pays_if(~matches(f.output, Op("BiasAdd", product, Any())))


_STATISTICS = [f32[4].const, f32[4].const, f32[4].const, POSITIVE[4].const]
_NORM = op.FusedBatchNormV3(is_training=False)


@folding(
    ROUNDING,
    example=[
        case(path=CONV, statistics=_STATISTICS, norm=_NORM),
        case(path=CONV * 2.0, statistics=_STATISTICS, norm=op.FusedBatchNorm(is_training=False)),
    ],
    declines=case(path=op.Relu(CONV), statistics=_STATISTICS, norm=_NORM),
)
def fold_fused_batch_norm(
    statistics: Many, norm: Like = NORMS, path: Through = RUN, layer: Like = like(LAYERS)
) -> Rewrite:
    return norm(path(layer()), *statistics).to(as_layer(norm, path, layer)).simplifying()
