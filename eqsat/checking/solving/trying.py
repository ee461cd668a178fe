"""Computing formulas for many values at once, with the kernels of their ops."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

from eqsat.checking.solving.bits import Witness, expanded, width
from eqsat.checking.solving.kernels import FORMATS, Failed, computed
from rewrites.language import Declined, DType
from rewrites.meanings.scalars import FLOATS, Scalar, cone

Values = dict[Scalar, np.ndarray]

MAX_TRIES, MAX_VALUES = 2**16, 2**20
WITNESSES = 4


@cache
def special_values(dtype: str) -> np.ndarray:
    """The plainest first."""
    if dtype == "bool":
        return np.array([False, True])
    if dtype not in FLOATS:
        limits = np.iinfo(dtype)
        pool = [1, 0, 2, -1, 3, -2, 7, limits.max, limits.min, limits.max // 2 + 1]
        return np.array([n for n in pool if n >= limits.min], dtype)
    kind = FORMATS[dtype]
    top, root, tiny = kind.largest, kind.largest**0.5, kind.normal
    sizes = [1, 0, 2, 0.5, 3, 0.1, 7.3, 100, 1e-3, top / 3, top * 0.9, root * 1.5, root / 64]
    sizes += [tiny, tiny * 3, tiny**0.5 / 2, tiny / 4, np.inf]
    return np.array([*(sign * float(n) for n in sizes for sign in (1, -1)), np.nan]).astype(dtype)


def inputs_of(roots: Sequence[Scalar]) -> list[Scalar]:
    return [x for x in cone(roots) if x.op == "Input"]


def every_value(x: Scalar) -> Values:
    """Of its upper 16 bits: every float16, or every bfloat16 as a float32."""
    bits = width(x.dtype)
    return {x: (np.arange(2**16, dtype=f"uint{bits}") << (bits - 16)).view(DType(x.dtype).numpy)}


def some_values(inputs: Sequence[Scalar]) -> Values:
    """Special values in every combination, or in as many as there is room for."""
    pools = [special_values(x.dtype) for x in inputs]
    if np.prod([float(len(pool)) for pool in pools]) <= MAX_TRIES:
        places = np.indices([len(pool) for pool in pools]).reshape(len(pools), -1)
        places = places[:, np.argsort(places.sum(0), kind="stable")]
    else:
        rng, tries = np.random.default_rng(0), min(MAX_VALUES // 16 // len(inputs), 4096)
        usual, rare = rng.integers(0, 999, tries), rng.integers(0, 999, (len(inputs), tries))
        is_rare = rng.random(rare.shape) < rng.choice([0, 1 / len(inputs), 0.5, 1], tries)
        places = np.where(is_rare, rare, usual)
    return {x: pool[at % len(pool)] for x, pool, at in zip(inputs, pools, places, strict=True)}


def evaluated(roots: Sequence[Scalar], given: Values) -> Values | None:
    """With every step on the way; None if an op has no kernel, or its kernel fails."""
    values = dict(given)

    def value(root: Scalar) -> np.ndarray:
        for x in cone([root], values):
            plain = x.args[0] if x.op == "Roughly" else expanded(x)
            if plain is not None:
                values[x] = value(plain)
            elif x.op == "Const":
                values[x] = np.array(x.tag, DType(x.dtype).numpy)
            elif x.op in ("Opaque", "Input", "Byte", "Join") or isinstance(x.tag, str):
                raise Failed(x.op)
            else:
                attrs = {"DstT": x.dtype} if x.op == "Cast" else {}
                values[x] = computed(x.op, [(values[a], a.dtype) for a in x.args], **attrs)
        return values[root]

    try:
        for root in roots:
            value(root)
    except (Declined, Failed):
        return None
    return values


def witnesses(
    roots: Sequence[Scalar], given: Values, is_wrong: Callable[[Values], np.ndarray]
) -> list[Witness] | None:
    """A few of the values that are wrong; None if they cannot be tried."""
    if not given or (values := evaluated(roots, given)) is None:
        return None
    with np.errstate(all="ignore"):
        wrong = np.flatnonzero(np.broadcast_to(is_wrong(values), len(next(iter(given.values())))))
    spread = np.linspace(0, len(wrong) - 1, WITNESSES if wrong.size else 0, dtype=int)
    return [{x: column[at] for x, column in given.items()} for at in dict.fromkeys(wrong[spread])]


def filled_in(
    feeds: Mapping[str, np.ndarray], witness: Witness, *, spreads: bool
) -> dict[str, np.ndarray]:
    """If it `spreads`, the elements that it leaves open are like the first that it names."""
    found = {name: np.array(value, order="C") for name, value in feeds.items()}
    seen = set()
    for x, value in witness.items():
        name, index, part = x.tag
        if name in found:
            flat = found[name].reshape(-1)
            target = flat if part is None else (flat.real, flat.imag)[part]
            with np.errstate(all="ignore"):
                target[slice(None) if spreads and (name, part) not in seen else index] = value
            seen.add((name, part))
    return found
