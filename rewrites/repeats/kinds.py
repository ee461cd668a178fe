"""The ways in which a tensor is known to repeat a smaller one, its core, along an axis.

An e-class knows that it repeats by holding a Tile of one axis, a Gather, or a reshape of these.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from rewrites.batching.stacking import inserted
from rewrites.folding.shapes import size_of
from rewrites.language import *
from rewrites.language.dims import is_static, product
from rewrites.language.expressions import AFTER
from rewrites.language.slicing import indexed
from rewrites.layout.products import reshaped
from rewrites.ops import RESHAPES

once = RuleSet("work_done_once", level=2, priority=Phase.REPEATS)

Count = Expr | int


class Repeat(ABC):
    axis: int

    @property
    @abstractmethod
    def core(self) -> Expr: ...

    @property
    @abstractmethod
    def key(self) -> Hashable:
        """Equal for tensors that take each row from the same place in their cores."""

    @property
    @abstractmethod
    def uses_all_rows(self) -> bool:
        """Whether it is proven that the core holds nothing that the whole does not."""

    @abstractmethod
    def used_ids(self) -> Expr:
        """A core of integers, with 0 in the rows that the whole does not hold."""

    @abstractmethod
    def widened(self, core: Expr, axis: int, shape: Shape) -> Expr:
        """Another core, repeated in the same way along its own axis, to this shape."""


@dataclass(frozen=True)
class Tiled(Repeat):
    source: Value
    axis: int
    count: Count
    times: Hashable
    """What proves two counts equal."""

    @property
    def core(self) -> Value:
        return self.source

    @property
    def key(self) -> Hashable:
        return self.times, self.source.shape[self.axis]

    @property
    def uses_all_rows(self) -> bool:
        return isinstance(self.count, int)

    def used_ids(self) -> Expr:
        return self.source * op.Cast(op.Minimum(self.count, 1), DstT=self.source.dtype)

    def widened(self, core: Expr, axis: int, shape: Shape) -> Expr:
        return tiled(core, axis, len(shape), self.count)


@dataclass(frozen=True)
class Gathered(Repeat):
    source: Value
    axis: int
    owners: Value

    @property
    def core(self) -> Value:
        return self.source

    @property
    def key(self) -> Hashable:
        return self.owners, self.source.shape[self.axis]

    @property
    def uses_all_rows(self) -> bool:
        """It does if it has as many as the search for distinct rows that gave the owners."""
        rows, search = self.source.shape[self.axis], self.owners.node("UniqueV2")
        if search is None or not search.port or isinstance(rows, int):
            return False
        with suppress(Declined):
            distinct, axis = self.source.source_of(rows)
            origins = (n for n in distinct.nodes("UniqueV2") if n.inputs == search.inputs)
            return distinct.shape[axis] == rows and any(origins) and search.inputs[1].ints == [axis]
        return False

    def used_ids(self) -> Expr:
        ids, owners = self.source, self.owners
        uses = op.UnsortedSegmentSum(op.OnesLike(owners), owners, op.Shape(ids)[self.axis, ...])
        is_used = op.Cast(op.Minimum(uses, 1), DstT=ids.dtype)
        return ids * op.Reshape(is_used, [-1, *[1] * (ids.rank - 1 - self.axis)])

    def widened(self, core: Expr, axis: int, shape: Shape) -> Expr:
        return op.GatherV2(core, self.owners, axis)


@dataclass(frozen=True)
class Flattened(Repeat):
    """The first axis is made of several, one of which repeats."""

    inner: Tiled | Gathered
    merged: int
    row: Shape
    axis: int = 0

    @property
    def core(self) -> Expr:
        return op.Reshape(self.inner.core, [-1, *self.row])

    @property
    def key(self) -> Hashable:
        return self.inner.key, self.inner.axis, self.inner.core.shape[: self.merged]

    @property
    def uses_all_rows(self) -> bool:
        return self.inner.uses_all_rows

    def used_ids(self) -> Expr:
        return op.Reshape(self.inner.used_ids(), [-1, *self.row])

    def widened(self, core: Expr, axis: int, shape: Shape) -> Expr:
        inner, row = self.inner, shape[1:]
        require(axis == 0 and _has_content(row), "the rows could not be taken apart again")
        apart = (*inner.core.shape[: self.merged], *row)
        whole = inner.widened(reshaped(core, apart, inner.core), inner.axis, apart)
        return op.Reshape(whole, [-1, *row])


def tiled(x: Expr, axis: int, rank: int, count: Count) -> Op:
    multiples = inserted([1] * (rank - 1), axis, count)
    return op.Tile(x, multiples if isinstance(count, int) else op.Pack(*multiples))


def count_in(multiples: Value, axis: int) -> tuple[Count, Hashable]:
    """One element of a vector of sizes, and what stands for its value."""
    size = multiples.items[axis]
    if isinstance(size, int):
        return size, size
    if size is not None:
        with suppress(Declined):
            return size_of(size, multiples, DType("int32")), size  # type: ignore[return-value]
    if pack := multiples.node("Pack"):
        return pack.inputs[axis], size if size is not None else pack.inputs[axis]
    return indexed(multiples, [axis]), size if size is not None else (multiples, axis)


def forms_of(x: Value, *ops: str) -> list[Node]:
    """Its nodes of these ops, also behind a control edge, which the engine hands on."""
    behind = (node.inputs[0] for node in x.nodes(AFTER))
    return [node for value in (x, *behind) for node in value.nodes(*ops)]


def direct_repeats(x: Value) -> dict[int, Tiled | Gathered]:
    """By their axes."""
    found: dict[int, Tiled | Gathered] = {}
    for node in forms_of(x, "Tile", "GatherV2") if x.has_rank else ():
        with suppress(Declined):
            repeat = _tiled(*node.inputs) if node.op == "Tile" else _gathered(node)
            if repeat.core != x and (repeat.axis not in found or is_broadcast(repeat)):
                found[repeat.axis] = repeat
    return found


def repeats_of(x: Value) -> dict[int, Repeat]:
    found: dict[int, Repeat] = {**direct_repeats(x)}
    if 0 not in found and x.has_rank and x.rank and (flattened := next(_flattened(x), None)):
        found[0] = flattened
    return found


def is_broadcast(repeat: Repeat) -> bool:
    return isinstance(repeat, Tiled) and repeat.core.shape[repeat.axis] == 1


def bare(x: Value, axes: int) -> Value:
    """The least that broadcasts to it, along the first so many axes."""
    for _ in range(axes):
        repeats = (repeat for axis, repeat in direct_repeats(x).items() if axis < axes)
        x = next((repeat.core for repeat in repeats if is_broadcast(repeat)), x)
    return x


def _tiled(x: Value, multiples: Value) -> Tiled:
    axes = [axis for axis, size in enumerate(multiples.items) if size != 1]
    require(len(axes) == 1 and len(multiples.items) == x.rank, "it does not repeat just one axis")
    count, times = count_in(multiples, axes[0])
    require(not isinstance(count, int) or count > 1, "nothing is left")
    return Tiled(x, axes[0], count, times)


def _gathered(node: Node) -> Gathered:
    x, owners, axis = node.inputs
    require(not x.is_const, "work on a table has rules of its own")
    require(owners.rank == 1 and not node["batch_dims"], "it does not pick along one axis")
    require(-x.rank <= axis.ints[0] < x.rank, "the axis is out of range")
    require(not owners.node("Unique"), "the lookup is better off without its Unique")
    is_wider = 2 * x.example_shape[axis.ints[0]] <= owners.example_shape[0]
    require(is_wider or owners.node("UniqueV2"), "few rows repeat")
    return Gathered(x, axis.ints[0] % x.rank, owners)


def _has_content(shape: Shape) -> bool:
    return is_static(shape) and 0 not in shape


def _flattened(x: Value) -> Iterator[Flattened]:
    row = x.shape[1:]
    for node in forms_of(x, *RESHAPES) if _has_content(row) else ():
        for inner in direct_repeats(source := node.inputs[0]).values():
            for merged in range(max(inner.axis + 1, 2), source.rank + 1):
                others = [n for axis, n in enumerate(source.shape[:merged]) if axis != inner.axis]
                if product(source.shape[merged:]) == product(row) and product(others) != 1:
                    yield Flattened(inner, merged, row)
