"""The work of elementwise ops, reductions and normalizations."""

from collections.abc import Sequence
from itertools import groupby
from math import log, log2, prod

from eqsat.costs.kernels import Kernel, Work, split_share
from rewrites.ops import ARG_EXTREMA, names

PRICED = names("""
    Abs AddV2 Cos Elu Erf Erfc Exp Expm1 Floor FloorDiv FloorMod LeakyRelu Log Log1p Maximum Mul Pow
    RealDiv Reciprocal Relu Relu6 Round Rsqrt Selu Sigmoid Softplus Softsign Sqrt Tanh Equal
    LogicalAnd DivNoNan Cast
""")
"""The ops whose price per element is measured."""

PRICED_AS = {
    op: like
    for like, ops in {
        "Abs": "Neg Square Sign Conj Real Imag Invert",
        "AddV2": "Add Sub SquaredDifference BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift",
        "Cos": "Sin",
        "Equal": "NotEqual Less LessEqual Greater GreaterEqual IsFinite IsInf IsNan",
        "Floor": "Ceil Rint",
        "FloorMod": "Mod TruncateMod TruncateDiv",
        "LogicalAnd": "LogicalOr LogicalNot",
        "Maximum": "Minimum ClipByValue",
        "DivNoNan": "MulNoNan Xdivy",
        "RealDiv": "Div",
        "Reciprocal": "Inv",
    }.items()
    for op in ops.split()
}

TUNED_FOR_MATRICES = names("Add AddV2 Sub Mul Div RealDiv")
"""They have code of their own for broadcasts in two dimensions."""


def _per_element(op: str) -> str:
    return f"element.{op if op in PRICED else PRICED_AS.get(op, 'Softplus')}"


def unary(kernel: Kernel) -> Work:
    x = kernel.inputs[0]
    call = "cast.call" if kernel.op == "Cast" else "unary.call"
    return {call: 1, _per_element(kernel.op): x.effort}


def composition(kernel: Kernel) -> Work:
    work = {"unary.call": 1.0}
    for name in map(_per_element, kernel.attrs["op_names"]):
        work[name] = work.get(name, 0) + kernel.inputs[0].effort
    return work


def binary(kernel: Kernel) -> Work:
    x, y = kernel.inputs
    out = kernel.outputs[0]
    elements = out.size * x.effort / max(x.size, 1)
    work = {_per_element(kernel.op): elements}
    if x.shape == y.shape or not x.shape or not y.shape:
        return work | {"binary.call": 1}
    runs = _broadcast_runs(x.shape, y.shape)
    if len(runs) <= 1:
        return work | {"binary.reshaping call": 1}
    stretched, inner = runs[-1]
    kind = "columns" if stretched else "rows"
    if len(runs) > 2 or kernel.op not in TUNED_FOR_MATRICES:
        kind = f"{kind} of rank {min(len(runs), 4)}"
    sides = (x.size < out.size) + (y.size < out.size)
    return work | {
        "broadcast.call": 1,
        f"broadcast.{kind}": elements * sides,
        f"broadcast.{kind}, split packets": elements * split_share(inner),
    }


def _broadcast_runs(x: Sequence[int], y: Sequence[int]) -> list[tuple[int, int]]:
    """The dimensions that the kernel sees: which side is stretched (-1, 0 or 1), and how far."""
    rank = max(len(x), len(y))
    pairs = zip(*[(1,) * (rank - len(shape)) + tuple(shape) for shape in (x, y)], strict=True)
    runs = groupby((p for p in pairs if p != (1, 1)), lambda p: (p[0] == 1) - (p[1] == 1))
    return [(side, prod(map(max, run))) for side, run in runs]


def bias_add(kernel: Kernel) -> Work:
    x, bias = kernel.inputs
    if kernel.attrs.get("data_format") == "NCHW":
        return {"bias.call": 1, "bias.channels first": x.effort}
    return {
        "bias.call": 1,
        "bias.elements": x.effort,
        "bias.split packets": x.effort * split_share(bias.size),
        "bias.rows": x.size / bias.size * (bias.size > 1),
    }


def add_n(kernel: Kernel) -> Work:
    terms = len(kernel.inputs)
    return {"add_n.call": 1, "add_n.terms": terms, "add_n.reads": terms * kernel.outputs[0].effort}


def select(kernel: Kernel) -> Work:
    out = kernel.outputs[0]
    if kernel.op == "Select" or not kernel.inputs[0].shape:
        return {"select.call": 1, "select.elements": out.size}
    return {"select.broadcasting call": 1, "select.broadcast elements": out.size}


def batch_norm(kernel: Kernel) -> Work:
    x, scale, *_ = kernel.inputs
    if scale.is_const and not kernel.attrs.get("is_training", True):
        # The runtime turns it into a product and a sum.
        is_last = kernel.attrs.get("data_format", "NHWC") == "NHWC"
        factor = scale if is_last else scale._replace(shape=(scale.size, 1, 1))
        one = binary(Kernel("Mul", {}, (x, factor), (x,), kernel.device))
        return {name: 2 * amount for name, amount in one.items()}
    name = "training norm" if kernel.attrs.get("is_training", True) else "batch_norm"
    return {f"{name}.call": 1, f"{name}.elements": x.effort}


def softmax(kernel: Kernel) -> Work:
    (x,) = kernel.inputs
    return {
        "softmax.call": 1,
        "softmax.elements": x.effort,
        "softmax.rows": x.size / x.shape[-1],
        "softmax.split packets": x.effort * split_share(x.shape[-1]),
    }


def reduction(kernel: Kernel) -> Work:
    x, axes = kernel.inputs
    out = kernel.outputs[0]
    if x.size == out.size:
        return {"reduce.view": 1}
    if kernel.op in ARG_EXTREMA:
        return {"reduce.call": 1, "reduce.search": x.effort}
    reduced = {axis % len(x.shape) for axis in axes.ints or [-1] if axis is not None}
    flags = [(axis in reduced, size) for axis, size in enumerate(x.shape) if size != 1]
    runs = [(gone, prod(n for _, n in run)) for gone, run in groupby(flags, lambda flag: flag[0])]
    is_innermost, inner = runs[-1]
    kind = "inner" if is_innermost else "outer"
    if len(runs) > 2:
        kind = "middle" if len(runs) == 3 and not is_innermost else "scattered"
    return {
        "reduce.call": 1,
        f"reduce.{kind} call": 1,
        f"reduce.{kind}": x.effort,
        f"reduce.{kind}, results": out.size,
        f"reduce.{kind}, split packets": x.effort * split_share(inner),
        f"reduce.{kind}, extremes": x.effort * (kernel.op in ("Max", "Min")),
    }


def top_k(kernel: Kernel) -> Work:
    """Each score is compared with the least in a heap, and ever fewer of them enter it."""
    x, kept = kernel.inputs[0], kernel.outputs[0]
    if kept.shape[-1] == 1:
        return {"top k.call": 1, "top k.elements": x.size / 8}
    entering = kept.size * (1 + log(max(x.size / kept.size, 1)))
    steps = entering * log2(kept.shape[-1])
    return {"top k.call": 1, "top k.elements": x.size, "top k.steps": steps}
