"""The hazards of fetching a tensor from the middle of a group that is fused."""

from rewrites.layers.samples import CONV, STATISTICS
from rewrites.ops import BATCH_NORMS, ELEMENTWISE
from rewrites.runtime.entries import BOTH, FAILS, ONEDNN, Barrier, hazard
from rewrites.runtime.parts import *

_INNER = ELEMENTWISE | BATCH_NORMS | {"BiasAdd", "Conv2D", "MatMul", "Mean", "Pad"}
_SCALING = through(PRODUCT, "Sub")

_LAST = one_of(
    CommutativeOp("Mul", Op(("Sigmoid", "Tanh")), Any()),
    Op(("Maximum", "Elu", "Conv3D", "Rsqrt", "Sqrt")),
    CommutativeOp(SUM, CommutativeOp("Mul", _SCALING(Op("Rsqrt")), Any()), Any()),
    CommutativeOp(SUM, _SCALING(Op(QUOTIENT, Any(), Op("Sqrt"))), Any()),
)
"""What ends a swish, a mish, a LeakyRelu, a folded Elu, a padded Conv3D or a half of a norm."""


def _reads_output(x: Loaded) -> bool:
    return any(operand.is_output for operand in x.inputs)


def _leads_to_fusion(reader: Node) -> bool:
    reached = [reader]
    for node in reached:
        if matches(node.output, _LAST):
            return True
        if node.op in _INNER and len(reached) < MAX_STEPS:
            reached += node.output.readers
    return False


_X = f32[3, 4]


@hazard(
    FAILS,
    ONEDNN,
    Barrier("output"),
    example=_X * op.Sigmoid(_X),
    fetched="Sigmoid",
    at=_reads_output,
)
def fetched_part() -> Expr:
    """A swish, a norm and some others are fused although a tensor within them is fetched."""
    output = Op(_INNER, alias="output").where(lambda node: node.output.is_output)
    readers = _INNER | {"Conv3D"}
    first, second = Op(readers, output, Variadic(Any())), Op(readers, Any(), output)
    return one_of(first, second).where(_leads_to_fusion)


@hazard(
    FAILS,
    BOTH,
    Barrier("operands", "Snapshot"),
    example=op.FusedBatchNormV3(CONV, *STATISTICS, is_training=False, U="float32"),
    fetched="FusedBatchNormV3:1",
    at=lambda norm: norm.has_later_output,
)
def fetched_statistics(operands: Many, norm: Like = like(BATCH_NORMS)) -> Expr:
    """A batch norm is fused or taken apart although its mean or its variance is fetched."""
    return Op(norm, *operands)
