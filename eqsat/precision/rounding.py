"""From observed ranges to the codes of tensors and the rounded weights of layers."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from threadpoolctl import threadpool_limits

from eqsat.precision.forms.moves import origin
from eqsat.precision.forms.recipes import SIGNED, UNSIGNED, Code, Form, Rounded
from eqsat.precision.forms.sites import LayerSite
from eqsat.precision.forms.view import FloatGraph
from eqsat.precision.outliers import is_stable, narrowed, with_excess
from eqsat.precision.ranges import FEW_ROWS, HEADROOM, Range, Slot
from eqsat.precision.weights import by_inputs, by_taps, finest_scales

EVENINGS = ((0.5, 0.0), (0.5, 0.5), (0.75, 0.25), (1.0, 0.0))
"""The powers of a channel's range and of its weights that its step may go by."""
ORDINARY = (0.9, 0.98)
"""Or so many of the channels share one step, and only the others get coarser ones."""
LEAST_GAIN = 0.8
"""Of the squared error. Uneven steps cost a product."""
COLUMNS = 2048
MOST_WEIGHT = 2**29 / 255
"""Of a column together. Rounding may double it, and its sum and bias must fit in an int32."""


@dataclass(frozen=True)
class _Tensor:
    """One that has a single code for all its readers."""

    slots: Sequence[Slot]
    seen: Range
    readers: Sequence[LayerSite]
    ceiling: float

    def code(self, profile: np.ndarray) -> Code:
        """The finest whose steps are in these proportions."""
        low = min((self.seen.low / profile).min(), 0)
        high = max((self.seen.high / profile).max(), 0)
        profile = profile * (HEADROOM if np.ptp(profile) else 1)
        if low < 0 and any(layer.is_padded for layer in self.readers):  # Padding is the byte 0.
            return Code(profile * max(high, -low) / 127, dtype=SIGNED)
        steps = np.minimum(profile * (high - low) / 255, self.ceiling / 255)
        return Code(steps, int(np.ceil(255 * -low / (high - low))))


@threadpool_limits.wrap(1)  # On a busy machine, the threads of BLAS mostly wait for each other.
def int8_recipes(
    view: FloatGraph, layers: Sequence[LayerSite], ranges: Mapping[Slot, Range]
) -> dict[str, list[Rounded]]:
    """The forms of each layer whose input was observed.

    A fixed scale would make a number of a NaN. A row's own scale becomes a NaN, and so the row.
    """
    ranges = {slot: seen for slot, seen in ranges.items() if seen.is_usable}
    layers = [layer for layer in layers if (layer.key, False) in ranges]
    by_key = {layer.key: layer for layer in layers}
    codes, finer = dict[Slot, Code](), dict[str, Code]()
    fixed = [a for a in layers if (own := ranges[a.key, False]).is_finite and own.is_steady]
    for family in _families(view, fixed, ranges):
        profile = _profile(family)
        for tensor in family:
            codes |= dict.fromkeys(tensor.slots, tensor.code(profile))
            finer |= _without_outliers(tensor)
    recipes: dict[str, list[Rounded]] = {}
    for key, layer in by_key.items():
        seen, recipes[key] = ranges[key, False], []
        for code in filter(None, (codes.get((key, False)), finer.get(key))):
            recipes[key].append(_rounded(Form.INT8, layer, code, seen, codes.get((key, True))))
        if layer.is_pointwise:
            recipes[key].append(_by_row(layer, seen))
    return recipes


def _without_outliers(tensor: _Tensor) -> dict[str, Code]:
    """A second code for the layers that can read spare channels, by their keys."""
    readers = [layer for layer in tensor.readers if layer.is_pointwise]
    if not (found := readers and narrowed(tensor.seen)):
        return {}
    narrow = _Tensor((), found[0], readers, np.inf)
    code = with_excess(narrow.code(_profile([narrow])), tensor.seen, found[1])
    is_sound = all(is_stable(code, held) for held in tensor.seen.held)
    return {layer.key: code for layer in readers if is_sound}


def _by_row(layer: LayerSite, seen: Range) -> Rounded:
    """A gelu's few negative values get few bytes. Means that would fill them go in the bias."""
    low, high, squares = seen.low.min(), seen.high.max(), seen.squares / seen.rows
    zero = 0 if low >= 0 else 32 if -8 * low < high else 128
    is_centred = zero == 128 and seen.rows >= FEW_ROWS and seen.variance.sum() < squares.sum() / 2
    code = Code(_floored(np.sqrt(seen.variance if is_centred else squares)) ** 0.5, zero)
    recipe = _rounded(Form.INT8_BY_ROW, layer, code, seen)
    if not is_centred:
        return recipe
    return replace(recipe, centre=seen.mean, drift=seen.mean.astype(np.float32) @ layer.matrix[0])


def _families(
    view: FloatGraph, layers: Sequence[LayerSite], ranges: Mapping[Slot, Range]
) -> list[list[_Tensor]]:
    """A kernel scales its summand by one number, so the steps on both sides are in proportion."""
    by_key = {layer.key: layer for layer in layers}
    sources = [((layer.key, False), origin(view, layer.inputs[0])) for layer in layers]
    summed = [(a, a.summand) for a in layers if a.summand and (a.key, True) in ranges]
    sources += [((layer.key, True), origin(view, summand)) for layer, summand in summed]
    same = _groups(sources)
    kin = _groups([*sources, *(((layer.key, True), layer.last) for layer, _ in summed)])
    members = defaultdict(list)
    for slot, edge in sources:
        members[same[slot]].append((slot, edge))
    families = defaultdict(list)
    for pairs in members.values():
        own = list(dict(pairs))
        seen = reduce(Range.__or__, (ranges[slot] for slot in own))
        readers = [by_key[key] for key, is_summand in own if not is_summand]
        ceiling = 6.0 if all(view.nodes[edge.node].op == "Relu6" for _, edge in pairs) else np.inf
        families[kin[own[0]]].append(_Tensor(own, seen, readers, ceiling))
    return list(families.values())


def _groups(pairs: Iterable[tuple[Hashable, Hashable]]) -> dict[Hashable, frozenset[Hashable]]:
    """For each thing, all with which the pairs connect it."""
    groups: dict[Hashable, frozenset[Hashable]] = {}
    for pair in pairs:
        joined = frozenset(pair).union(*(groups.get(thing, ()) for thing in pair))
        groups |= dict.fromkeys(joined, joined)
    return groups


def _floored(sizes: np.ndarray) -> np.ndarray:
    """Against their median. A channel that was quiet in calibration need not stay so."""
    return np.maximum(sizes / np.median(sizes[sizes > 0]), 0.25) if sizes.any() else sizes + 1


def _profile(family: Sequence[_Tensor]) -> np.ndarray:
    """Outlying channels get coarser steps, as far as that helps the layers that read them."""
    sizes = np.max([_floored(tensor.seen.sizes) for tensor in family], axis=0)
    readers = [(tensor, layer) for tensor in family for layer in tensor.readers]
    flat = np.ones_like(sizes)
    if not readers:
        return flat
    weights = np.max([_floored(np.abs(layer.matrix).max((0, 2))) for _, layer in readers], axis=0)
    profiles = [flat, *(sizes**own / weights**theirs for own, theirs in EVENINGS)]
    tops = (np.maximum(sizes / np.quantile(sizes, share), 1) for share in ORDINARY)
    profiles += [top**power for top in tops for power in (0.75, 1)]
    errors = sum(_errors(a, t.seen, [t.code(p) for p in profiles]) for t, a in readers)
    return profiles[np.argmin(errors * np.array([LEAST_GAIN] + [1] * len(profiles[1:])))]


def _errors(layer: LayerSite, seen: Range, codes: Sequence[Code]) -> np.ndarray:
    """For each code, in proportion to the squared error of the layer over its variance."""
    matrix, errors = layer.matrix[..., :: -(-layer.filter_shape[3] // COLUMNS)], []
    peaks, norms = np.abs(matrix).max(0), np.einsum("tio,tio->i", matrix, matrix)
    for code in codes:
        steps = code.steps.astype(np.float32)
        scales = peaks * steps[:, None] / 100
        spread = scales[:, 0] ** 2 if layer.is_depthwise else np.square(scales.max(0)).sum()
        of_weights = len(matrix) * spread * seen.variance / code.steps**2
        errors.append((code.steps**2 * norms + of_weights).sum())
    return np.array(errors) / max(seen.variance @ norms, 1e-30)


def _rounded(
    form: Form, layer: LayerSite, code: Code, seen: Range, summand: Code | None = None
) -> Rounded:
    """A part of the columns at a time, which fits in the caches."""
    matrix, steps, mean = layer.matrix, code.steps.astype(np.float32), code.in_steps(seen.mean)
    rounding: Callable[[np.ndarray], np.ndarray] = by_taps
    if code.dtype == UNSIGNED and seen.sample and len(matrix) == 1 and not len(steps) % 2:
        rounding = by_inputs(code.in_steps(np.concatenate(seen.sample)))
    # Without VNNI the kernel halves the weights of a signed input, which even ones survive.
    unit = 2 if code.dtype == SIGNED else 1

    def part(start: int) -> tuple[np.ndarray, ...]:
        exact = code.for_steps(matrix[..., start : start + COLUMNS])
        exact = exact.swapaxes(1, 2) if layer.is_depthwise else exact
        scales = finest_scales(exact, code, layer.is_depthwise)
        scales = np.maximum(scales, np.abs(exact).sum((0, 1)) / MOST_WEIGHT)
        scales = np.where(scales > 0, scales, scales.max() or steps.max())
        weights = unit * rounding(exact / (unit * scales))
        lost = (exact - weights * scales).sum(0)
        drift = lost[0] * mean if layer.is_depthwise else mean @ lost
        offset = code.zero * weights[:, : len(steps)].sum((0, 1), float) * scales
        return weights.astype(np.int8), scales.astype(float), offset, drift

    parts = zip(*map(part, range(0, matrix.shape[2], COLUMNS)), strict=True)
    weights, scales, offset, drift = (np.concatenate(own, -1) for own in parts)
    return Rounded(form, code, weights, scales, offset, drift, summand)
