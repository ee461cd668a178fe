"""Stacking and repeating a tensor, and taking one from a stack."""

from rewrites.arithmetic.reshapes import needs_only_the_size
from rewrites.denormals import flushes
from rewrites.language import *
from rewrites.language.patterns import Route
from rewrites.language.slicing import WHOLE, Index, indexed
from rewrites.ops import RESHAPES, SLICES

unstack = RuleSet("remove_stack_strided_slice_same_axis", priority=Phase.FOLDING)
mul_as_tile = RuleSet("replace_mul_with_tile", priority=Phase.SIMPLIFYING)
pack_as_tile = RuleSet("replace_pack_with_tile_reshape", priority=Phase.SIMPLIFYING)
upsampling = RuleSet("reduce_upsampling_dims", priority=Phase.SIMPLIFYING)


def _is_whole(item: Index, size: Dim) -> bool:
    return item in (WHOLE, slice(None, size, 1))


@computed
def taken(cut: Node, parts: list[Value], axis: int) -> Expr:
    index, shape = cut.index, cut.inputs[0].shape
    places = [at for at, item in enumerate(index) if item is not None]
    require(len(places) == len(shape), "the slice does not fit its input's rank")
    at, count = places[axis], len(parts)
    if isinstance(item := index[at], int):
        require(-count <= item < count, "the index is out of range")
        part, added = parts[item], []
    else:
        assert item
        fits = cut.op != "Slice" or 0 <= (item.start or 0) <= (item.stop or count) <= count
        require(fits and len(parts[item]) == 1, "it does not take exactly one of the inputs")
        part, added = parts[item][0], [None]
    others = (place for place in zip(places, shape, strict=True) if place[0] != at)
    if len(index) == len(shape) and all(_is_whole(index[p], size) for p, size in others):
        return op.ExpandDims(part, axis) if added else part
    require(cut.op != "Slice", "a StridedSlice would not fail on bounds out of range")
    return indexed(part, [*index[:at], *added, *index[at + 1 :]])


PAIR, SHRINK = [f32[2, 3], f32[2, 3]], op.StridedSlice(shrink_axis_mask=1)


@unstack(
    EXACT,
    example=[
        case(xs=PAIR, axis=0, rest=[[-1], [0], [1]], cut=SHRINK),
        case(xs=PAIR, axis=0, rest=[[1, 1], [2, 2], [1, 1]], cut=SHRINK),
        case(xs=PAIR, axis=-1, rest=[[0, 0, 1], [2, -1, 1]], cut="Slice"),
    ],
    declines=[
        case(xs=PAIR, axis=1, rest=[[0], [1], [1]], cut=SHRINK),
        case(xs=PAIR, axis=0, rest=[[1], [2], [1]], cut=op.StridedSlice(begin_mask=1)),
    ],
)
def slice_of_pack(xs: Many, axis: Axis, rest: Many, cut: Like = like(SLICES)) -> Rewrite:
    return cut(op.Pack(*xs, axis=axis), *rest).to(taken(cut, xs, axis)).simplifying()


@computed
def tiled_against(x: Value, other: Value) -> Expr:
    """x as it is broadcast against the other."""
    rank = max(x.rank, other.rank)
    own, wanted = ((1,) * (rank - value.rank) + value.shape for value in (x, other))
    pairs = list(zip(own, wanted, strict=True))
    require(all(1 in pair or pair[0] == pair[1] for pair in pairs), "a size may or may not be 1")
    multiples = [int(want) if size == 1 else 1 for size, want in pairs]
    require(set(multiples) - {1}, "nothing is repeated")
    result: Expr = x
    for _ in range(rank - x.rank):
        result = op.ExpandDims(result, 0)
    return op.Tile(result, multiples)


@mul_as_tile(
    EXACT,
    example=[case(x=f16[None, 1], ones=[1, 1, 1]), case(x=i32[2], ones=[[1], [1]])],
    declines=[case(x=f32[2, 1], ones=[1, 1, 1]), case(x=c64[2, 1], ones=[1, 1, 1])],
)
def broadcast_by_ones(x: Tensor, ones: Uniform) -> Rewrite:
    """A complex product turns an infinite part into NaN."""
    return (x * ones).to(tiled_against(x, ones)).when(ones.is_all(1), x.dtype.is_real, ~flushes(x))


@mul_as_tile(
    ROUNDING,
    example=case(x=f32[None, 1], ones=[1, 1, 1]),
    declines=case(x=f32[2, None], ones=[1, 1, 1]),
)
def broadcast_floats_by_ones(x: Tensor, ones: Uniform) -> Rewrite:
    """A denormal no longer becomes zero."""
    return (x * ones).to(tiled_against(x, ones)).when(ones.is_all(1), flushes(x))


def _repeats(pack: Node) -> bool:
    return len(pack.inputs) > 1 and len(set(pack.inputs)) == 1


@computed
def tiled_packs(path: Route, x: Value) -> Expr:
    result: Expr = x
    multiples = [1] * x.rank
    for node, _ in reversed(path):
        result = op.ExpandDims(result, node["axis"])
        multiples.insert(node["axis"] % (len(multiples) + 1), len(node.inputs))
    return op.Tile(result, multiples)


X = f32[None, 3]
TWICE = op.Pack(X, X, axis=-1)


@pack_as_tile(
    EXACT,
    example=[case(packs=op.Pack(X, X, X)), case(packs=op.Pack(TWICE, TWICE, axis=1))],
    declines=case(packs=op.Pack(X, X, -X)),
)
def pack_of_repeats(
    x: Tensor, packs: Through = through("Pack", where=_repeats, whole=True)
) -> Rewrite:
    return packs(x).to(tiled_packs(packs, x))


@computed
def tiled_in_fewer_dims(x: Value, multiples: Value) -> Expr:
    """Repeating an axis of size 1 leaves the elements in the order that repeating the next does."""
    require(len(multiples.ints) == x.rank, "the multiples do not fit the input's rank")
    dropped = [axis for axis, size in enumerate(x.shape[:-1]) if size == 1]
    require(dropped and min(multiples.ints) > 0, "no axis can go")
    shape, merged, carried = [], [], 1
    for axis, multiple in enumerate(multiples.ints):
        carried *= multiple
        if axis not in dropped:
            shape.append(x.shape[axis])
            merged.append(carried)
            carried = 1
    origins = (node.inputs[0] for node in x.nodes(*RESHAPES))
    origin = next((o for o in origins if o.has_rank and list(o.shape) == shape), None)
    return op.Tile(origin or op.Squeeze(x, squeeze_dims=dropped), merged)


@upsampling(
    EXACT,
    example=case(
        x=op.Reshape(f32[None, 2, 3, 4], [-1, 2, 1, 3, 1, 4]),
        multiples=[1, 1, 2, 1, 2, 1],
        shape=[-1, 4, 6, 4],
    ),
    declines=case(x=f32[2, 3, 1], multiples=[1, 1, 2], shape=[2, 6]),
)
def upsample_in_fewer_dims(x: Tensor, multiples: Const, shape: Tensor) -> Rewrite:
    fewer = op.Reshape(tiled_in_fewer_dims(x, multiples), shape)
    rewrite = op.Reshape(op.Tile(x, multiples), shape).to(fewer)
    return rewrite.when(needs_only_the_size(shape) | (x.size > 0))
