"""The plan of a test: which kinds of input to try, at which sizes."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from itertools import product

import numpy as np
from numpy.random import Generator

from eqsat.checking.inputs.bags import Role
from eqsat.checking.inputs.domains import Domain, leaves
from eqsat.checking.inputs.effort import Effort
from eqsat.checking.inputs.packing import Bagging, Packer, nudged_examples
from eqsat.checking.inputs.values import Kind, beyond, can_draw, draw
from eqsat.checking.tolerance import RTOL, Regime
from eqsat.requests.request import Request
from eqsat.running import Feeds
from eqsat.running.race import Untimed
from eqsat.tfapi import tf

MAX_ELEMENTS = 2**22
"""Unknown dimensions are not made so large that an input has more elements than this."""
THOROUGH_ROUNDS = 8
BROAD_BATCH = 48
SWEEPS = {Effort.THOROUGH: (256, 16), Effort.BROAD: (BROAD_BATCH, 4)}
"""The rows of a call that goes through the keys of the tables, and the most such calls."""
MAX_IDS = 2**14
CEILINGS = (2**12, 2**40, 2**17, 2**7, 2**24)
"""Of the ids in one call. A table of unknown size is likely to refuse the higher ones."""

Edit = Callable[[Domain, np.ndarray], np.ndarray]
"""What to feed in the place of the values that were drawn for an input or a feature."""

_HARSH = {Kind.TINY, Kind.STEEP, Kind.HUGE, Kind.VAST, Kind.LIMITS, Kind.INF, Kind.NAN}
_REGIMES = dict.fromkeys((Kind.UNIT, Kind.SIGNED, Kind.WIDE, Kind.BINARY), Regime.ORDINARY)
_REGIMES |= dict.fromkeys((Kind.KEYS, Kind.VARIED), Regime.ORDINARY)
_REGIMES |= dict.fromkeys((Kind.HUGE, Kind.STEEP, Kind.LIMITS), Regime.HUGE)
_REGIMES |= {Kind.TINY: Regime.TINY, Kind.VAST: Regime.VAST}


class Unfeedable(Untimed):
    """No values can be made up for an input."""


class Sizes(Enum):
    """How the unknown dimensions relate to each other."""

    EVEN = auto()
    UNEVEN = auto()
    """They differ from axis to axis, but alike in all inputs."""
    FREE = auto()
    """Each on its own, often 1; so is an unknown rank."""


@dataclass(frozen=True)
class Layout:
    """Sizes for what the shapes of the inputs leave open."""

    batch: int | None
    """The first dimension. None keeps the examples as they are."""
    side: int = 5
    rank: int = 2
    sizes: Sizes = Sizes.EVEN
    bagging: Bagging | None = field(default_factory=Bagging)
    """None draws each input on its own, and repeats the user's Examples."""


@dataclass(frozen=True, eq=False)
class Probe:
    feeds: Feeds
    regime: Regime = Regime.ORDINARY
    odd_sizes: bool = False
    """The inputs may well not fit together."""
    is_bagged: bool = False
    """It has empty or long bags, so if it fails, its sizes were odd."""
    request: Request | None = None
    """The example that it is, apart from the inputs which that leaves out."""

    @property
    def is_mild(self) -> bool:
        return self.regime in (Regime.ORDINARY, Regime.EDGE) and self.is_finite

    @property
    def is_finite(self) -> bool:
        return all(v.dtype.name not in RTOL or np.isfinite(v).all() for v in self.feeds.values())


def row_elements(domains: Mapping[str, Domain]) -> int:
    """The size of the inputs at a batch of one, as far as shapes and examples tell."""
    rng = np.random.default_rng(0)
    return sum(math.prod(_shape(domain, Layout(1), rng)) for domain in domains.values())


def openings(domains: Mapping[str, Domain], batch: int = 3) -> Iterator[tuple[Layout, Kind]]:
    """Guesses at inputs that the model accepts, the cheapest first."""
    layouts = [Layout(batch), Layout(2, 32), Layout(1, 64), Layout(1, 224), Layout(128, 128)]
    layouts[1:1] = [Layout(3, rank=rank) for rank in (2, 1, 0, 3, 4)]
    layouts.insert(-1, Layout(1, 64, rank=4))
    if any(domain.example is not None for domain in domains.values()):
        layouts.insert(1, Layout(None))
    parts = [*leaves(domains.values())]
    integers = any(domain.dtype.is_integer for domain in parts)
    rng, fitting = np.random.default_rng(0), dict[object, Layout]()
    for layout in layouts:
        shapes = tuple(_shape(domain, layout, rng) for domain in domains.values())
        if not fitting or max(map(np.prod, shapes), default=0) <= MAX_ELEMENTS:
            fitting.setdefault(shapes, layout)
    layouts = [*fitting.values()]
    if any(d.bag or (d.features and d.example is not None) for d in domains.values()):
        layouts += [replace(layout, bagging=None) for layout in layouts]
    for layout in layouts:
        yield layout, Kind.UNIT
        if integers:
            yield layout, Kind.BINARY


def make_probe(
    domains: Mapping[str, Domain],
    layout: Layout,
    kind: Kind,
    rng: Generator,
    edit: Edit = lambda domain, values: values,
) -> Probe:
    def drawn(domain: Domain, shape: tuple[int, ...]) -> np.ndarray:
        # What is hidden in an Example would not be known for an extreme.
        is_hidden = kind in _HARSH and domain not in domains.values()
        return edit(domain, draw(domain, shape, Kind.SIGNED if is_hidden else kind, rng))

    for key, domain in domains.items():
        if not can_draw(domain.dtype):
            raise Unfeedable(
                f"no values can be made for the input {key!r} of dtype {domain.dtype.name}; "
                "name outputs that do not need it, or feed the tensors that follow"
            )
    packer = Packer(layout.bagging, 1 if layout.batch is None else layout.batch, drawn, rng)
    feeds = {key: packer.packed(d, _shape(d, layout, rng)) for key, d in domains.items()}
    odd = layout.sizes is not Sizes.EVEN or layout.batch == 0
    # The numbers beside a boundary may be far larger than those that the model usually gets.
    has_steps = any(domain.boundaries for domain in leaves(domains.values()))
    is_near = kind in (Kind.KEYS, Kind.VARIED) and has_steps
    regime = Regime.EDGE if is_near else _REGIMES.get(kind, Regime.EDGE)
    return Probe(feeds, regime, odd, is_bagged=layout.bagging not in (None, Bagging()))


def example_probes(domains: Mapping[str, Domain], rng: Generator) -> Iterator[Probe]:
    """The user's requests, and for the inputs that one leaves out, values of its batch size."""
    for request in dict.fromkeys(r for domain in domains.values() for r in domain.examples):
        given = {key: d.examples[request] for key, d in domains.items() if request in d.examples}
        batches = [len(v) for key, v in given.items() if v.ndim and _is_batched(domains[key])]
        rest = {key: domain for key, domain in domains.items() if key not in given}
        made = make_probe(rest, Layout(batches[0] if batches else 1), Kind.UNIT, rng)
        yield Probe({**made.feeds, **given}, request=request)


def plan(
    domains: Mapping[str, Domain],
    opening: tuple[Layout, Kind],
    level: int,
    effort: Effort,
    rng: Generator,
    *,
    finite: bool = False,
    vast: bool = False,
    single: bool = True,
) -> Iterator[Probe]:
    """Variations on an opening that ran, the harsher ones last since they spoil a model's state."""
    base, plain = opening
    thorough, lean = effort is Effort.THOROUGH, effort is Effort.LEAN
    if plain is Kind.BINARY:
        domains = {key: _restricted(domain) for key, domain in domains.items()}
    parts = [*leaves(domains.values())]
    floats = [d for d in parts if d.dtype.is_floating or d.dtype.is_complex]
    # Where the first dimension had to be large, it is no batch and cannot shrink.
    one = replace(base, batch=1) if single and base.batch and base.batch <= 3 else base
    uneven = replace(one if lean else base, sizes=Sizes.UNEVEN)
    steps = [(one, Kind.SIGNED), (uneven, Kind.WIDE), (one, Kind.TIES)]
    steps += [(one, Kind.ZEROS)] * (not lean)
    if effort is Effort.BROAD and base.batch == 3:
        steps += [(replace(base, batch=BROAD_BATCH), kind) for kind in (Kind.UNIT, Kind.SIGNED)]
    if thorough:
        free = replace(base, sizes=Sizes.FREE)
        more = [(base, kind) for kind in (Kind.SIGNED, Kind.WIDE, Kind.TIES, *[Kind.LANDMARKS] * 4)]
        steps += [*more, (free, Kind.SIGNED), (free, Kind.UNIT)] * THOROUGH_ROUNDS
        steps.append((replace(base, batch=0), Kind.UNIT))
    rounds = THOROUGH_ROUNDS if thorough else 1 if lean else 2
    wide = replace(base, batch=16) if effort in SWEEPS and base.batch == 3 else one
    if any(d.tables or d.boundaries for d in parts):
        steps += [(layout, Kind.KEYS) for layout in (wide, one)[: 1 + thorough]] * rounds
    if any(d.tables or d.dtype == tf.string for d in parts):
        steps += [(wide, Kind.VARIED)] * rounds
    if any(d.boundaries for d in parts) and not lean:
        steps.append((wide, Kind.LANDMARKS))
    if not domains:
        steps = steps[:2]
    for layout, kind in steps:
        if level < 3 or not floats or kind is not Kind.LANDMARKS:
            yield make_probe(domains, layout, kind, rng)
    yield from _sweeps(domains, base, effort, rng)
    yield from _spreads(domains, wide, CEILINGS[: None if thorough else 1 if lean else 3], rng)
    yield from _broadcasts(domains, base, rng) if thorough else ()
    yield from _trespasses(domains, one, THOROUGH_ROUNDS if thorough else 1, rng)
    harsh = [Kind.TINY] * thorough + [Kind.STEEP] + [Kind.HUGE] * (not lean)
    harsh += [Kind.LIMITS] * (level < 2)
    harsh += [] if finite else [Kind.INF] * (not lean) + [Kind.NAN]
    harsh += [Kind.VAST] * (vast and thorough and level == 2)
    if level < 3 and any(domain in floats for domain in domains.values()):
        for kind in harsh:
            for _ in range(THOROUGH_ROUNDS // 2 if thorough else 1 if lean else 2):
                yield make_probe(domains, base if thorough else one, kind, rng)


def nudged(feeds: Feeds, share: float, rng: Generator) -> Feeds:
    """The same inputs with each float moved by up to this share of itself."""
    with np.errstate(all="ignore"):
        return {
            key: np.asarray(value * rng.uniform(1 - share, 1 + share, value.shape), value.dtype)
            if value.dtype.kind in "fcV"
            else nudged_examples(value, share, rng)
            for key, value in feeds.items()
        }


def _sweeps(
    domains: Mapping[str, Domain], layout: Layout, effort: Effort, rng: Generator
) -> Iterator[Probe]:
    """Each key of the tables in turn, and each id of a bag, as far as the effort reaches."""
    rows, calls = SWEEPS.get(effort, (layout.batch, 1))
    layout = replace(layout, batch=rows) if layout.batch == 3 else layout
    left = {d: np.concatenate(d.tables) for d in leaves(domains.values()) if d.tables}
    for domain in leaves(domains.values()):
        low, high = domain.bounds
        is_part = domain.bag or domain not in domains.values()
        if is_part and domain.dtype.is_integer and high - low < 2**31 and not domain.sizing:
            ids = rng.choice(int(high - low) + 1, min(int(high - low) + 1, MAX_IDS), replace=False)
            left.setdefault(domain, np.array([high, low, *(low + ids)], np.int64))

    def in_turn(domain: Domain, values: np.ndarray) -> np.ndarray:
        if domain in left:
            keys, left[domain] = np.split(left[domain], [values.size])
            values = values.copy()
            values.flat[: len(keys)] = keys
        return values

    for _ in range(calls):
        if any(keys.size for keys in left.values()):
            yield make_probe(domains, layout, Kind.KEYS, rng, in_turn)


def _spreads(
    domains: Mapping[str, Domain], layout: Layout, ceilings: tuple[int, ...], rng: Generator
) -> Iterator[Probe]:
    """Ids of each magnitude, where the graph names no greatest."""
    ids = [d for d in leaves(domains.values()) if d.is_id and d.dtype.is_integer and not d.sizing]
    ids = [domain for domain in ids if domain.bounds[1] == math.inf and domain.role is Role.VALUES]

    def spread(ceiling: int, domain: Domain, values: np.ndarray) -> np.ndarray:
        if domain not in ids:
            return values
        low, high = int(max(domain.bounds[0], 0)), min(ceiling, domain.dtype.max)
        return rng.integers(low, max(low, high), values.shape, values.dtype, endpoint=True)

    for ceiling in ceilings if ids else ():
        probe = make_probe(domains, layout, Kind.UNIT, rng, partial(spread, ceiling))
        yield replace(probe, regime=Regime.EDGE)


def _broadcasts(domains: Mapping[str, Domain], layout: Layout, rng: Generator) -> Iterator[Probe]:
    """One input at a time has 1 for its unknown sizes, so that the others still fit together."""
    is_open = [key for key, d in domains.items() if d.shape is None or None in d.shape]
    is_open = [key for key in is_open if not domains[key].bag]
    for key in is_open[:THOROUGH_ROUNDS] if len(is_open) > 1 else ():
        feeds = make_probe(domains, layout, Kind.UNIT, rng).feeds
        single = make_probe({key: domains[key]}, replace(layout, batch=1, side=1), Kind.UNIT, rng)
        yield Probe({**feeds, **single.feeds}, odd_sizes=True)


def _trespasses(
    domains: Mapping[str, Domain], layout: Layout, rounds: int, rng: Generator
) -> Iterator[Probe]:
    """One bad value in one input at a time, since any other check would fail in its stead.

    Then one in every bag, for the models that drop or replace such ids.
    """
    guarded = [domain for domain in leaves(domains.values()) if domain.guarded]
    chosen = [[guarded[at]] for at in rng.permutation(len(guarded))[:6]] * rounds
    if len(bagged := [domain for domain in guarded if domain.bag]) > 1:
        chosen.append(bagged)

    def spoiled(bad: Mapping[Domain, float], domain: Domain, values: np.ndarray) -> np.ndarray:
        if domain in bad and values.size:
            values = values.copy()
            values.flat[rng.integers(values.size)] = bad[domain]
        return values

    for group, above in product(chosen, (True, False)):
        if bad := {d: number for d in group if (number := beyond(d, above)) is not None}:
            kind = Kind.TIES if rounds > 1 else Kind.UNIT
            probe = make_probe(domains, layout, kind, rng, partial(spoiled, bad))
            yield replace(probe, regime=Regime.EDGE)


def _restricted(domain: Domain) -> Domain:
    if domain.features:
        features = {
            f: d if d.bounds[1] < math.inf else _restricted(d) for f, d in domain.features.items()
        }
        return replace(domain, features=features)
    if domain.dtype.is_integer and domain.example is None and not domain.tables:
        low = domain.bounds[0]
        return replace(domain, bounds=(max(low, 0), max(low, 1)), guarded=False)
    return domain


def _is_batched(domain: Domain) -> bool:
    return domain.shape is None or domain.shape[:1] == (None,)


def _shape(domain: Domain, layout: Layout, rng: Generator) -> tuple[int, ...]:
    declared, example = domain.shape, domain.example
    if example is not None and layout.sizes is not Sizes.FREE:
        rebatch = layout.batch is not None and example.ndim and _is_batched(domain)
        return (layout.batch or 0, *example.shape[1:]) if rebatch else example.shape
    if declared is None:
        declared = (None,) * (int(rng.integers(4)) if layout.sizes is Sizes.FREE else layout.rank)

    def size(axis: int) -> int:
        if layout.sizes is Sizes.FREE:
            return int(rng.choice([1, 1, 2, 3, 3]))
        if axis == 0:
            return 1 if layout.batch is None else layout.batch
        return layout.side + (layout.sizes is Sizes.UNEVEN) * (axis - 1) * max(1, layout.side // 2)

    return tuple(size(axis) if known is None else known for axis, known in enumerate(declared))
