"""What to feed a model: the graph's own demands, restricted by what its user knows."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from eqsat.checking.inputs.domains import Domain, Range, infer_domains
from eqsat.checking.inputs.plan import example_probes, make_probe, openings
from eqsat.checking.inputs.vocabulary import with_vocabularies
from eqsat.errors import InputError
from eqsat.files.signatures import DEFAULT_SIGNATURE
from eqsat.graphs.specialize import restricted_shape
from eqsat.options import Options
from eqsat.running import Feeds, Shape
from eqsat.running.pairing import main_entry
from eqsat.running.race import Untimed
from eqsat.running.session import Failure, Session, Subject, type_text
from eqsat.running.subjects import by_key
from eqsat.running.tables import Tables
from eqsat.tfapi import tf

Domains = dict[str, dict[str, Domain]]
"""For each entry, the domain of each input."""


@dataclass(frozen=True)
class Sampling:
    """What a user knows of the inputs, under whatever names."""

    examples: Sequence[Mapping[str, ArrayLike]] = ()
    """Each may leave some inputs out."""
    ranges: Mapping[str, Range] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[int | None]] = field(default_factory=dict)
    batch_size: int | None = None
    seed: int = 0
    vast: bool = False
    """Also values near the largest float, which only a level's promise makes worth trying."""
    single: bool = True
    """Also made-up batches of one."""

    @classmethod
    def of(cls, options: Options) -> "Sampling":
        examples = [options.example_inputs] if options.example_inputs else []
        return cls(examples, shapes=options.input_shapes, batch_size=options.batch_size)

    @property
    def names(self) -> list[str]:
        return [name for given in (*self.examples, self.ranges, self.shapes) for name in given]


def input_domains(
    subject: Subject, runner: Session, sampling: Sampling, others: Tables | None = None
) -> Domains:
    """The runner must have started. `others` are the tables of a second model."""
    tables = runner.tables()
    examples = [by_key(example, subject) for example in sampling.examples]
    ranges, shapes = by_key(sampling.ranges, subject), by_key(sampling.shapes, subject)
    domains: Domains = {}
    # Two signatures may have one key for unlike inputs, so an example need only fit one of them.
    misfits: dict[tuple[int, str], str | None] = {}
    for name, entry in subject.entries.items():
        types = {key: runner.type_of(edge) for key, edge in entry.feeds.items()}
        for key in shapes.keys() & types.keys():
            shape = restricted_shape(key, tf.TensorShape(types[key][1]).as_proto(), shapes[key])
            types[key] = types[key][0], tuple(tf.TensorShape(shape).as_list())
        inferred = infer_domains(subject.flows[name], entry.feeds, types, subject.composites(name))
        for key, domain in inferred.items():
            given = {n: _typed(e[key], *types[key]) for n, e in enumerate(examples) if key in e}
            if fitting := {n: value for n, value in given.items() if value is not None}:
                domain = replace(domain, shape=types[key][1], examples=fitting)
            if key in ranges:
                domain = replace(domain, bounds=ranges[key], guarded=False)
            inferred[key] = domain
            misfits |= dict.fromkeys((n, key) for n in fitting)
            for number in given:
                misfits.setdefault((number, key), type_text(*types[key]))
        domains[name] = with_vocabularies(inferred, subject.flows[name], tables, others or {})
    for (number, key), wanted in misfits.items():
        if wanted:
            value = examples[number][key]
            is_array = isinstance(value, np.ndarray)
            shown = f"{value.dtype}{list(value.shape)}" if is_array else reprlib.repr(value)
            raise InputError(f"the example for {key!r} must be {wanted}, not {shown}")
    return domains


def plausible_request(runner: Session, domains: Domains, sampling: Sampling) -> tuple[str, Feeds]:
    """The main entry and ordinary inputs on which it runs: an example, or a batch of one."""
    name = DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in domains else main_entry(runner.subject)[0]
    inputs, rng = domains[name], np.random.default_rng(sampling.seed)
    guesses = (
        make_probe(inputs, replace(layout, batch=batch), kind, rng)
        for layout, kind in openings(inputs)
        for batch in dict.fromkeys((sampling.batch_size or 1, layout.batch))
    )
    for probe in chain(example_probes(inputs, rng), guesses):
        if not isinstance(runner.call(name, probe.feeds), Failure):
            return name, probe.feeds
        if runner.failure:
            raise Untimed(f"a model does not run: {runner.failure.message}")
    raise Untimed("the model failed on every input that was tried; supply example inputs")


def _typed(value: ArrayLike, dtype: tf.DType, shape: Shape) -> np.ndarray | None:
    """The value as an input of this type, if it can be one."""
    try:
        if dtype == tf.string:
            texts = np.asarray(value, object)
            array = np.array([*map(tf.compat.as_bytes, texts.flat)], object).reshape(texts.shape)
        else:
            array = np.asarray(value).astype(dtype.as_numpy_dtype)
    except (TypeError, ValueError, KeyError):  # numpy has no variants and no resources.
        return None
    return array if tf.TensorShape(shape).is_compatible_with(array.shape) else None


def checked_range(key: str, bounds: Range) -> Range:
    try:
        low, high = map(float, bounds)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low <= high:
        raise InputError(f"the range of {key!r} must be (low, high), not {bounds!r}")
    return low, high
