"""Whole random graphs, with conds and loops around the moves."""

from contextlib import suppress
from dataclasses import dataclass
from random import Random

import numpy as np
import tensorflow as tf

from rewrites.language import boolean, i32
from tests.graph_making import v1
from tests.random_graphs.grafts import SOURCES, graft, graft_entry, graft_rule
from tests.random_graphs.growing import Grower
from tests.random_graphs.moves import MOVES, STATEFUL
from tests.random_graphs.programs import RUNS, Program, Unfit

PLAIN = "plain"


def _grow(g, x, moves, count):
    """Returns the last tensor that was made."""
    for _ in range(count):
        with suppress(Unfit):
            x = g.random.choice(moves)(g, x if g.chance(0.7) else g.pick())
    return x


def _body(g, x, admits):
    """A function from the inputs and the tensors so far to one that grew from `x`."""
    inner = g.inside()
    _grow(inner, x, [*g.moves, cond], g.random.randint(0, 3))
    result = next(slot for slot in [*inner.program.slots[::-1], x] if admits(slot))
    return lambda inputs, pool: inner.program.replay(inputs, pool)[result.index]


def cond(g, x):
    kind = g.random.randrange(4)
    if kind == 0:
        holds = g.constant(np.bool_(g.chance(0.5)))
    elif kind == 1:
        holds = g.op("Greater", g.op("Size", x), 2)
    elif kind == 2:
        holds = g.pick(lambda slot: slot.dtype == tf.bool and not slot.rank)
    else:
        holds = g.input(boolean[()])
    yes, no = (_body(g, x, lambda slot: slot.dtype == x.dtype) for _ in range(2))

    def either(inputs, pool):
        return [v1.cond(pool[holds.index], lambda: yes(inputs, pool), lambda: no(inputs, pool))]

    return g.step(either)[0]


def loop(g, x):
    trips = g.input(i32[()].between(0, 3)) if g.chance(0.5) else g.constant(g.random.randint(0, 3))
    body = _body(g, x, lambda slot: (slot.dtype, slot.sizes) == (x.dtype, x.sizes))

    def repeated(inputs, pool):
        def once(count, state):
            after = body(inputs, [*pool[: x.index], state, *pool[x.index + 1 :]])
            return count + 1, after if after.shape == state.shape else tf.ensure_shape(after, known)

        known = None if tf.executing_eagerly() else pool[x.index].shape
        start = [tf.constant(0), pool[x.index]]
        return v1.while_loop(lambda count, _: count < pool[trips.index], once, start)[1:]

    return g.step(repeated)[0]


@dataclass(frozen=True)
class RandomGraph:
    graph: v1.GraphDef
    program: Program
    outputs: dict[str, int]
    """The slot of each fetched tensor."""

    @property
    def nodes(self):
        return [*self.graph.node, *(n for f in self.graph.library.function for n in f.node_def)]

    @property
    def requests(self):
        """The fetches and the feeds of each ordinary run."""
        return [(list(self.outputs), self.program.feeds(run)) for run in range(RUNS)]


def _grafts(seed):
    """A number draws on all examples. `NAME:7` has those of one source, and `plain:7` none."""
    if seed.isdigit():
        return [graft_rule] * 12 + [graft_entry] * 3
    source = seed.partition(":")[0]
    if source != PLAIN and source not in SOURCES:
        raise ValueError(f"no rule or entry of the catalogue is called {source!r}")
    return [] if source == PLAIN else [lambda g, _: graft(g, source)] * 12


def random_graph(seed):
    """Raises `Unfit` for the few programs that run eagerly but make no graph."""
    random, grafts = Random(seed), _grafts(seed)
    batches = random.choice([2, 3]), random.choice([0, 1, 4, 4, 5, 5])
    g = Grower(random, Program(), batches, [*MOVES, *grafts])
    moves, ends = [*g.moves, *STATEFUL, cond, cond, loop], []
    for _ in range(random.randint(1, 3)):
        x = g.input()
        if grafts and not (ends or seed.isdigit()):
            x = _grow(g, x, grafts, 1)
        ends.append(_grow(g, x, moves, random.randint(2, 6)))
    slots = g.program.slots
    fetched = [*ends, *random.sample(slots, min(random.randint(0, 2), len(slots)))]
    with tf.Graph().as_default() as graph:
        inputs = {
            name: v1.placeholder(tf.as_dtype(given.values[0].dtype), given.shape, name)
            for name, given in g.program.inputs.items()
        }
        (v1.enable_control_flow_v2 if g.chance(0.3) else v1.disable_control_flow_v2)()
        try:
            tensors = g.program.replay(inputs)
        except (ValueError, TypeError) as error:
            raise Unfit from error
        finally:
            v1.enable_control_flow_v2()
    outputs = {tensors[slot.index].name: slot.index for slot in fetched}
    return RandomGraph(graph.as_graph_def(), g.program, outputs)
