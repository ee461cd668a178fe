"""Which ops a rule may bring into a graph, given where the graph is to run."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product

from eqsat.ops.attrs import decode
from eqsat.tfapi import GraphDef, all_nodes
from rewrites import ops as traits
from rewrites.language import DType
from rewrites.ops import names

Form = tuple[str, str]
"""An op, with a dtype or another detail that matters, or else with an empty string."""

INTEGERS, FLOATS = names("int32 int64"), names("float16 float32 float64")
COMMON = INTEGERS | {"bool", "float32"}
EXPLICIT = "EXPLICIT"
_DETAILS = names("T Tparams Ta padding")

ANY_DTYPE = traits.RESHAPES | traits.SHAPE_QUERIES | names("Cast Const Identity")
"""Every tool takes them for whatever dtype it can hold."""


def _forms(ops: Iterable[str], details: Iterable[str] = ("",)) -> set[Form]:
    return set(product(ops, details))


def _found(forms: set[Form], op: str, *details: object) -> set[Form]:
    return forms & {(op, str(detail)) for detail in ("", *details)}


@dataclass(frozen=True)
class Tool:
    """A converter or compiler, as far as it concerns what rules make."""

    name: str
    lacks: set[Form]
    """What it refuses, or gets wrong whatever the values."""
    risks: set[Form] = field(default_factory=set)
    """What it gets wrong for some values only. Rules avoid it, but nobody is warned of it."""
    dtypes: frozenset[str] | None = None
    """If it has only a few ops for the others, those in which rules may compute."""
    max_rank: int | None = None


_NOWHERE = _forms(
    traits.SPARSE_SEGMENTS
    | names("BlockLSTMV2 RaggedRange SparseTensorDenseMatMul _UnaryOpsComposition")
    | names("TensorStridedSliceUpdate")
)

TOOLS = {
    "tflite": Tool(
        "TFLite",
        _NOWHERE
        | _forms(names("ClipByValue Conj ConjugateTranspose Erf Erfc Invert"))
        | _forms(traits.MATRIX_PRODUCTS | traits.PLANAR | names("BiasAdd MaxPool Relu6"), INTEGERS)
        | _forms(traits.ARG_EXTREMA | names("Abs Split Unpack"), ["int64"])
        | {("SplitV", "bool"), ("MaxPool", EXPLICIT)},
        dtypes=COMMON,
        max_rank=5,
    ),
    "xla": Tool("XLA", _NOWHERE | {("MaxPool", EXPLICIT)}),
    "onnx": Tool(
        "tf2onnx",
        _NOWHERE
        | _forms(names("Bitcast Conj ConjugateTranspose Erfc Expm1 Invert Log1p MulNoNan Snapshot"))
        | _forms(traits.MATRIX_PRODUCTS | traits.PLANAR | {"AddN"}, INTEGERS)
        | _forms(traits.PLANAR | {"Erf"}, ["float64"])
        | {("PadV2", "float16"), ("Relu", "int64")},
        # A Select becomes a product, which keeps a NaN, unless it directly reads a test for one.
        risks=_forms(traits.SELECTS | names("Equal IsInf IsNan NotEqual"), FLOATS),
        dtypes=COMMON | FLOATS,
    ),
    "openvino": Tool(
        "OpenVINO",
        _NOWHERE | {("Bitcast", ""), ("DepthwiseConv2dNative", EXPLICIT)},
        # It computes them in float32.
        risks=_forms(traits.MATRIX_PRODUCTS | {"Sum"}, INTEGERS),
        dtypes=COMMON | FLOATS,
    ),
}
"""By the name of their target. None of them runs TensorFlow's kernels."""


def is_available(
    op: str, dtype: DType | None, target: str, padding: object = None, rank: int = 0
) -> bool:
    """`rank` is the highest of the op's inputs."""
    if op.startswith("_"):
        return target == "cpu"
    if not (tool := TOOLS.get(target)):
        return True
    is_rare = dtype and tool.dtypes and dtype not in tool.dtypes and op not in ANY_DTYPE
    is_deep = tool.max_rank and rank > tool.max_rank
    return not (is_rare or is_deep or _found(tool.lacks | tool.risks, op, dtype, padding))


def may_reshape_loops(target: str) -> bool:
    """Whether a loop may have other variables than the exporter gave it. tf2onnx may refuse it."""
    return target != "onnx"


def dtype_of(attrs: Mapping[str, object]) -> DType | None:
    """Of the elements that an op with these attrs works on."""
    found = attrs.get("T") or attrs.get("Tparams") or attrs.get("Ta")
    return found if isinstance(found, DType) else None


def lacking_ops(before: Iterable[GraphDef], after: Iterable[GraphDef]) -> dict[str, list[str]]:
    """For each tool that lacks some, the ops that the result has and the original had not."""
    new = set(_uses(after, {op for tool in TOOLS.values() for op, _ in tool.lacks}))
    lacked = {use[0] for use in new for tool in TOOLS.values() if _found(tool.lacks, *use)}
    old, found = set(_uses(before, lacked)) if lacked else set(), {}
    for tool in TOOLS.values():
        had, has = ({f for use in uses for f in _found(tool.lacks, *use)} for uses in (old, new))
        if forms := sorted(has - had):
            found[tool.name] = [f"{op} ({detail})" if detail else op for op, detail in forms]
    return found


def _uses(graphs: Iterable[GraphDef], ops: set[str]) -> Iterator[tuple[str, DType | None, str]]:
    for node in all_nodes(*graphs):
        if node.op in ops:
            attrs = {k: decode(node.attr[k]) for k in node.attr if k in _DETAILS}
            yield node.op, dtype_of(attrs), attrs.get("padding", "")
