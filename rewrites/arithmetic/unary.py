"""Chains of elementwise ops: run once for all parts of a tensor, or as one kernel."""

from collections.abc import Collection

from rewrites.arithmetic.casts import APPROXIMATED, is_movable, movable
from rewrites.language import *
from rewrites.language.patterns import Route, Step
from rewrites.ops import EXACTLY_ROUNDED, UNARY, names

hoist = RuleSet("hoist_cwise_unary_chains", priority=Phase.REORDERING)
composition = RuleSet("unary_ops_composition", priority=Phase.BATCHING)


EXACT_OP, INEXACT_OP = like(EXACTLY_ROUNDED), movable(APPROXIMATED)
SPLIT = like("Split", "SplitV")

COMPOSABLE_HALF = names("""
    Abs Ceil Cos Elu Exp Expm1 Floor Inv Log Log1p Neg Reciprocal Relu Relu6 Round Rsqrt Selu
    Sigmoid Sin Sqrt Square Tanh
""")
COMPOSABLE = COMPOSABLE_HALF | names("Acos Acosh Asin Asinh Atan Atanh Cosh Rint Sinh Tan")


def _shared_step(parts: list[Value], ops: Collection[str]) -> list[Node] | None:
    """A node for each part, all of one op on one dtype. The parts must not be needed otherwise."""
    nodes = [node for part in parts if (node := part.node(*ops)) and sole_reader(part, UNARY)]
    is_alike = len(nodes) == len(parts) and all(node.is_like(nodes[0]) for node in nodes)
    is_alike = is_alike and all(map(is_movable, nodes))
    return nodes if is_alike and len({node.inputs[0].dtype for node in nodes}) == 1 else None


@computed
def after_concat(f: Node, parts: list[Value], axis: Value, ops: Collection[str]) -> Expr:
    require(len({part.dtype for part in parts}) == 1, "the parts differ in dtype")
    chain, seen = [f], set()
    while parts[0] not in seen and (nodes := _shared_step(parts, ops)):
        seen.add(parts[0])
        chain.append(nodes[0])
        parts = [node.inputs[0] for node in nodes]
    return Route(map(Step.of, chain))(op.Concat(*parts, axis=axis))


@hoist(EXACT, example=case(xs=[-f32[2, 3], -f32[1, 3]], axis=0, f="Abs"))
def exact_chain_after_concat(xs: Many, axis: Tensor, f: Like = EXACT_OP) -> Rewrite:
    return op.Concat(*each(f(xs)), axis=axis).to(after_concat(f, xs, axis, EXACTLY_ROUNDED))


@hoist(
    ROUNDING,
    example=case(xs=[op.Exp(f32[2, 3]), op.Exp(f32[2, 1])], axis=-1, f="Tanh"),
    declines=case(xs=[c64[2], c64[3]], axis=0, f="Log"),
)
def chain_after_concat(xs: Many, axis: Tensor, f: Like = INEXACT_OP) -> Rewrite:
    return op.Concat(*each(f(xs)), axis=axis).to(after_concat(f, xs, axis, UNARY - {"Cast"}))


def _is_split_as_written(x: Value) -> bool:
    """A Split that a rule made is the end of a batch, and that rule moves ops into the batch."""
    seen = set()
    while not x.readers and x not in seen and (hoisted := x.node(*UNARY)):
        seen.add(x)
        x = hoisted.inputs[0]
    return any(reader.op in SPLIT.types for reader in x.readers)


@computed
def before_split(f: Node, split: Node) -> Expr:
    """Extraction takes it where the other parts can share the new Split."""
    step = Step.of(split)
    require(_is_split_as_written(step.operand), "the graph has no such Split")
    return Route([step])(f(step.operand))


@hoist(EXACT, example=case(xs=[1, f32[2, 4]], k=1, f="Abs", split=op.Split(num_split=2)))
def exact_op_before_split(xs: Many, k: Attr, f: Like = EXACT_OP, split: Like = SPLIT) -> Rewrite:
    return f(split(*xs)[k]).to(before_split(f, split))


@hoist(
    ROUNDING,
    example=case(xs=[f32[4], [1, 3], 0], k=0, f="Exp", split=op.SplitV(num_split=2)),
    declines=case(xs=[c64[4], [1, 3], 0], k=0, f="Log", split=op.SplitV(num_split=2)),
)
def op_before_split(xs: Many, k: Attr, f: Like = INEXACT_OP, split: Like = SPLIT) -> Rewrite:
    return f(split(*xs)[k]).to(before_split(f, split))


def composes(node: Node) -> bool:
    return node.op in (COMPOSABLE_HALF if node.output.dtype == "float16" else COMPOSABLE)


@computed
def composed(last: list[Node], path: Route, *, skip: int) -> Expr:
    """The chain that ends in these, but for its first `skip` ops."""
    nodes = [*last, *(step.node for step in path)][::-1][skip:]
    require(len(nodes) > 1, "the chain is too short")
    return op._UnaryOpsComposition(nodes[0].inputs[0], op_names=[node.op for node in nodes])


def _as_one_kernel(g: Like, f: Like, path: Through, x: Tensor, out: Result) -> Rewrite:
    """The first op may do better fused into the layer before it."""
    inner, forms = f(path(x)), (composed([g, f], path, skip=n) for n in (0, 1))
    goes_on = sole_reader(out, g.types) & read_only_by(out, composes)
    rewrite = g(inner).to(either(*forms)).when(out.may_use("_UnaryOpsComposition"))
    return rewrite.pays_if(~goes_on, sole_reader(inner))


_EXACT, _ANY = (like(ops, where=composes) for ops in (EXACTLY_ROUNDED & COMPOSABLE, COMPOSABLE))
_EXACT_RUN, _RUN = (through(f.types, where=composes, whole=True) for f in (_EXACT, _ANY))


@composition(
    EXACT,
    cpu_only=True,
    example=case(x=f32[3], path=op.Floor, f="Abs", g="Neg"),
    declines=case(x=f16[3], f="Rint", g="Neg"),
)
def compose_exact_chain(
    x: Tensor, out: Result, f: Like = _EXACT, g: Like = _EXACT, path: Through = _EXACT_RUN
) -> Rewrite:
    return _as_one_kernel(g, f, path, x, out)


@composition(
    ROUNDING,
    cpu_only=True,
    example=case(x=f32[3], path=op.Exp, f="Sqrt", g="Tanh"),
    declines=case(x=f16[3], f="Tan", g="Neg"),
)
def compose_chain(
    x: Tensor, out: Result, f: Like = _ANY, g: Like = _ANY, path: Through = _RUN
) -> Rewrite:
    return _as_one_kernel(g, f, path, x, out)
