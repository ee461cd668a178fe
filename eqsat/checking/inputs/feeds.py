"""What to feed a model: the graph's own demands, restricted by what its user knows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from eqsat.checking.inputs.domains import Domain, Range, infer_domains
from eqsat.checking.inputs.failing import failed_requests
from eqsat.checking.inputs.plan import Probe, example_probes, make_probe, openings
from eqsat.checking.inputs.vocabulary import with_vocabularies
from eqsat.errors import InputError
from eqsat.graphs.specialize import restricted_shape
from eqsat.options import Options
from eqsat.requests.request import Request, decides_size, main_signature, requests_for
from eqsat.requests.values import Shape, fitted, type_text
from eqsat.running.pairing import main_entry
from eqsat.running.race import Untimed
from eqsat.running.session import Failure, Session, Subject
from eqsat.running.subjects import by_key
from eqsat.running.tables import Tables
from eqsat.tfapi import tf

Domains = dict[str, dict[str, Domain]]
"""For each entry, the domain of each input."""


@dataclass(frozen=True)
class Sampling:
    """What a user knows of the inputs. Ranges and shapes may be under any of their names."""

    examples: Sequence[Request] = ()
    ranges: Mapping[str, Range] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[int | None]] = field(default_factory=dict)
    batch_size: int | None = None
    seed: int = 0
    vast: bool = False
    """Also values near the largest float, which only a level's promise makes worth trying."""
    single: bool = True
    """Also made-up batches of one."""
    is_brief: bool = False
    """A large model with a loop gets only a few of the examples."""

    @classmethod
    def of(cls, options: Options) -> "Sampling":
        return cls(
            options.example_inputs, shapes=options.input_shapes, batch_size=options.batch_size
        )

    @property
    def names(self) -> list[str]:
        return [*self.ranges, *self.shapes]


def input_domains(
    subject: Subject, runner: Session, sampling: Sampling, others: Tables | None = None
) -> Domains:
    """The runner must have started. `others` are the tables of a second model."""
    tables = runner.tables()
    ranges, shapes = by_key(sampling.ranges, subject), by_key(sampling.shapes, subject)
    domains: Domains = {}
    for name, entry in subject.entries.items():
        types = {key: runner.type_of(edge) for key, edge in entry.feeds.items()}
        for key in shapes.keys() & types.keys():
            shape = restricted_shape(key, tf.TensorShape(types[key][1]).as_proto(), shapes[key])
            types[key] = types[key][0], tuple(tf.TensorShape(shape).as_list())
        inferred = infer_domains(subject.flows[name], entry.feeds, types, subject.composites(name))
        requests = requests_for(sampling.examples, entry.signature, entry.feeds.keys())
        for key, domain in inferred.items():
            if examples := _examples(requests, key, *types[key]):
                domain = replace(domain, examples=examples)
                domain = domain if domain.example is None else replace(domain, shape=types[key][1])
            if key in ranges:
                domain = replace(domain, bounds=ranges[key], guarded=False)
            inferred[key] = domain
        domains[name] = with_vocabularies(inferred, subject.flows[name], tables, others or {})
    return domains


def plausible_request(runner: Session, domains: Domains, sampling: Sampling) -> tuple[str, Probe]:
    """The main entry and ordinary inputs on which it runs: an example, or a batch of one."""
    first = main_entry(runner.subject)[0]
    name = main_signature(sampling.examples, [first, *domains]) or first
    inputs, rng = domains[name], np.random.default_rng(sampling.seed)
    guesses = (
        make_probe(inputs, replace(layout, batch=batch), kind, rng)
        for layout, kind in openings(inputs)
        for batch in dict.fromkeys((sampling.batch_size or 1, layout.batch))
    )
    given = example_probes(inputs, rng)
    examples = (p for p in given if p.request and decides_size(p.request, sampling.batch_size))
    for probe in chain(examples, guesses):
        if not isinstance(outcome := runner.call(name, probe.feeds), Failure):
            return name, probe
        failed_requests([(runner.subject.entries[name], probe, outcome)], is_all=False)
        if runner.failure:
            raise Untimed(f"a model does not run: {runner.failure.message}")
    raise Untimed("the model failed on every input that was tried; supply example inputs")


def _examples(
    requests: Sequence[Request], key: str, dtype: tf.DType, shape: Shape
) -> dict[Request, np.ndarray]:
    """Two signatures may have one key for unlike inputs. A graph's inner tensor declares no shape,
    so only now is that known."""
    found = {}
    for request in (request for request in requests if key in request.inputs):
        given = request.inputs[key]
        if (value := fitted(given, dtype, shape)) is not None:
            found[request] = value
        elif request.is_asked_for and None in request.signatures:
            wanted, shown = type_text(dtype, shape), f"{given.dtype}{[*given.shape]}"
            raise InputError(f"{request.name}: {key!r} must be {wanted}, not {shown}")
    return found


def checked_range(key: str, bounds: Range) -> Range:
    try:
        low, high = map(float, bounds)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low <= high:
        raise InputError(f"the range of {key!r} must be (low, high), not {bounds!r}")
    return low, high
