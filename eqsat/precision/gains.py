"""The seconds that a narrow form saves: timed here, or estimated for a CPU that a user names."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from math import inf, prod
from typing import NamedTuple

import numpy as np

from eqsat.deadlines import within
from eqsat.graphs.edits import data_inputs, edited, needed
from eqsat.graphs.names import Edge
from eqsat.ops.attrs import encode
from eqsat.options import Options
from eqsat.precision.forms.kernels import BYTE, chained, quantized, widened
from eqsat.precision.forms.lowering import alone
from eqsat.precision.forms.recipes import Code, Form, Recipe, Rounded
from eqsat.precision.forms.sites import LayerSite, Site
from eqsat.precision.forms.view import FLOAT, Draft, FloatGraph
from eqsat.running.session import PATIENCE, SECONDS
from eqsat.tfapi import GraphDef, tf
from eqsat.tfapi.calls import session_config
from eqsat.tfapi.runtime import Runtime

Shapes = Sequence[tuple[int, ...]]
"""Of a site's inputs, and of its result."""

PASS, OP = 2.5e-10, 2e-6
"""Seconds to convert an element, and to start an op."""
PRODUCT, WEIGHT = 2.5e-11, 1.5e-10
"""Seconds in float32 for a product and its sum, and to read a weight."""
INT8_SPEEDS = {"amx_int8": 6.0, "avx512_vnni": 3.5, "avx_vnni": 3.5, "avx512f": 1.5, "avx2": 2.0}
BFLOAT16_SPEEDS = {"amx_bf16": 4.0, "avx512_bf16": 1.6}
"""Against float32. The first feature that a CPU has counts."""
ROUNDS, IN_A_ROW = 3, 4
LONG = 0.1
"""Seconds. A call that takes so long is not repeated at once."""

WIDE = Recipe(Form.FLOAT32)


def clock(threads: int) -> Callable[[], float]:
    """The time of a single thread does not depend on what else the machine is doing."""
    return time.process_time if threads == 1 else time.perf_counter


def least(call: Callable[[], object], now: Callable[[], float]) -> float:
    """Of a few calls in a row, since the first finds the caches as another model left them."""
    times: list[float] = []
    while len(times) < IN_A_ROW and sum(times) < LONG:
        start = now()
        call()
        times.append(now() - start)
    return min(times)


def conversion(shape: Sequence[int]) -> float:
    return PASS * prod(shape) + 2 * OP


def products(site: Site, shapes: Shapes) -> int:
    depth = site.weights.size // site.width if isinstance(site, LayerSite) else shapes[0][-1]
    return prod(shapes[-1]) * depth


class Ends(NamedTuple):
    """Of a layer with fixed scales, if its neighbours have them too."""

    takes_bytes: bool
    gives: Code | None


class Timer:
    def __init__(self, view: FloatGraph, options: Options) -> None:
        self._view, self._threads, self._named = view, options.threads, options.cpu_features
        self._known: dict[object, list[float]] = {}

    def seconds(
        self, site: Site, shapes: Shapes, recipes: Sequence[Recipe], ends: Ends
    ) -> list[float]:
        """In float32, and then in each form with the conversions that it needs."""
        recipes = [WIDE, *recipes]
        if self._named:
            return [self._estimate(site, shapes, recipe.form) for recipe in recipes]
        kind = (site.filter_shape, site.window) if isinstance(site, LayerSite) else ()
        forms, op = tuple(recipe.form for recipe in recipes), self._view.nodes[site.name].op
        key = (op, kind, forms, ends.takes_bytes, bool(ends.gives), *shapes)
        if key not in self._known:
            loads = [partial(self._load, site, shapes, recipe, ends) for recipe in recipes]
            self._known[key] = within(PATIENCE * SECONDS * len(loads), partial(self._timed, loads))
        return self._known[key]

    def _estimate(self, site: Site, shapes: Shapes, form: Form) -> float:
        weights = WEIGHT * site.weights.size if isinstance(site, LayerSite) else 0
        work, passes = PRODUCT * products(site, shapes), sum(map(conversion, shapes))
        if form == Form.FLOAT32:
            return work + weights
        speeds, shrinks = (BFLOAT16_SPEEDS, 2) if form == Form.BFLOAT16 else (INT8_SPEEDS, 4)
        speed = next((speed for name, speed in speeds.items() if name in self._named), 1.0)
        return work / speed + weights / shrinks + passes * (3 if form == Form.INT8_BY_ROW else 1)

    def _timed(self, loads: Sequence[Callable[[Runtime], Callable[[], object]]]) -> list[float]:
        now, times = clock(self._threads), [inf] * len(loads)
        with ExitStack() as stack:
            calls = {}
            for at, load in enumerate(loads):
                with suppress(tf.errors.OpError):  # This TensorFlow may lack the kernel.
                    call = load(stack.enter_context(closing(Runtime())))
                    call()
                    calls[at] = call
            for at, call in [*calls.items()] * ROUNDS:
                times[at] = min(times[at], least(call, now))
        return times

    def _load(
        self, site: Site, shapes: Shapes, recipe: Recipe, ends: Ends, runtime: Runtime
    ) -> Callable[[], object]:
        draft = Draft(self._view)
        draft.beside(site.name)
        fixed = recipe if isinstance(recipe, Rounded) and recipe.form == Form.INT8 else None
        dtype = BYTE if fixed and ends.takes_bytes else FLOAT
        fed = [draft.op("Placeholder", dtype=dtype, shape=encode(s, "shape")) for s in shapes[:-1]]
        if fixed and isinstance(site, LayerSite):
            result = _chained(draft, site, fixed, ends, fed[0])
        else:
            result = alone(draft, site, recipe, fed)
        own = draft.nodes.keys() - self._view.nodes.keys()
        nodes = {name: edited(draft.nodes[name], data_inputs(draft.nodes[name])) for name in own}
        graph = GraphDef(node=needed(nodes, [result.node, *(x.node for x in fed)]).values())
        graph.versions.producer = tf.version.GRAPH_DEF_VERSION
        config = session_config(optimizers=True, threads=self._threads)
        runtime.open(graph.SerializeToString(), config)
        handle = runtime.prepare([x.tensor for x in fed], [result.tensor])
        return partial(runtime.run, handle, [np.ones(shape, dtype.numpy) for shape in shapes[:-1]])


def _chained(draft: Draft, layer: LayerSite, recipe: Rounded, ends: Ends, x: Edge) -> Edge:
    if ends.takes_bytes:
        x = draft.op("Bitcast", x, T=BYTE, type=recipe.code.dtype)
    else:
        x = quantized(draft, x, recipe.code)
    if ends.gives:
        return chained(draft, layer, recipe, x, ends.gives, None)
    return widened(draft, layer, recipe, x)
