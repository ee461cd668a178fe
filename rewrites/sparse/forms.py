"""Which columns are computed alike, all the way from where they are parsed or fed."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby

from rewrites.columns.packs import kind_of
from rewrites.concats import concatenated
from rewrites.language import *
from rewrites.language.dims import Unknown
from rewrites.ops import TOTAL, names

ragged_columns = RuleSet("ragged_columns", level=2, priority=Phase.BATCHING)

ARITHMETIC = (TOTAL | names("Select Mul RealDiv Square Pow Abs Log1p FloorMod FloorDiv")) - {"Fill"}
FOLLOWED = ARITHMETIC | names(
    "GatherV2 GatherNd Where Reshape Squeeze ExpandDims StridedSlice SparseCross"
)
MAX_DEPTH = 16


def is_ragged(parts: Sequence[Value]) -> bool:
    """Whether they seem to be the values of several columns."""
    sizes = [x.shape[0] if x.has_rank and x.rank else 0 for x in parts]
    return all(isinstance(size, Unknown) for size in sizes) and len(set(parts)) > 1


def form_of(x: Value, known: dict[Value, Hashable] | None = None, depth: int = MAX_DEPTH) -> int:
    known = {} if known is None else known
    if x not in known:
        is_leaf = not depth or x.is_const or x.is_uniform or x.is_scalar
        known[x] = x.dtype, x.has_rank and x.rank, x.is_const, x.is_uniform
        if node := None if is_leaf else x.node(*FOLLOWED):
            below = [form_of(operand, known, depth - 1) for operand in node.inputs]
            known[x] = hash((known[x], kind_of(node), node.port, *below))
    return hash(known[x])


def by_form(columns: Iterable[Sequence[Value]]) -> list[int]:
    """The positions of the columns, in an order in which like ones are neighbours."""
    groups: dict[Hashable, list[int]] = {}
    for at, parts in enumerate(columns):
        groups.setdefault(tuple(map(form_of, parts)), []).append(at)
    return [at for group in groups.values() for at in group]


def joined(parts: Sequence[Value]) -> Expr:
    """End to end, with a Concat of their own for like neighbours, which is then hoisted."""
    return concatenated([concatenated(list(run), 0) for _, run in groupby(parts, form_of)], 0)
