"""A model's answers in a file, so that a later model can be checked without the first."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from google.protobuf.message import DecodeError

from eqsat.checking.differential.advice import lack_of_evidence, notes_on_requests
from eqsat.checking.differential.deviations import Judge
from eqsat.checking.differential.misserved import find_misserved
from eqsat.checking.differential.record import Exchange, Recording
from eqsat.checking.differential.replay import Mismatch, Rounding, replay
from eqsat.checking.differential.schedule import Schedule
from eqsat.checking.differential.serving import Servers, with_answers
from eqsat.checking.differential.trial import Standard, agreed, difference, record_first
from eqsat.checking.inputs.plan import Probe
from eqsat.checking.tolerance import Regime
from eqsat.checking.verdict import Misserved, Verdict
from eqsat.errors import InputError
from eqsat.files import atomic_path
from eqsat.running.obstacles import obstacle
from eqsat.running.pairing import Unlike, main_entry, rekeyed
from eqsat.running.randomness import repeatable
from eqsat.running.session import Failure, Outcome, Subject
from eqsat.tfapi import TensorProto, tf

FORMAT_VERSION = 1
SUFFIX = ".npz"


@dataclass(frozen=True)
class Reference:
    recording: Recording
    entries: Mapping[str, tuple[list[str], list[str]]]
    """The keys of the inputs and of the outputs of each entry."""
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    """The names that were given for a plain graph."""
    misserved: tuple[Misserved, ...] | None = None
    """None if the model was not run as served, as in the first release."""


def record_reference(subject: Subject, standard: Standard) -> Reference:
    entries = {name: entry for name, entry in subject.entries.items() if not entry.optional}
    subject = repeatable(replace(subject, entries=entries))
    if reason := obstacle(subject, standard.allow_outside):
        raise InputError(f"cannot record a reference: the model {reason}")
    with Servers(Schedule.of(subject)) as servers:
        if isinstance(judge := record_first(servers, standard, {}), Failure):
            raise InputError(f"cannot record a reference: {judge.message}")
        recording = judge.recording
        notes_on_requests(subject, recording)
        if reason := lack_of_evidence(subject, recording):
            raise InputError(f"cannot record a reference: {reason}")
        # Answers to huge inputs can only be judged while the model is there to show its own noise.
        calls = [call for call in recording.calls if call.probe.regime is not Regime.HUGE]
        recording = replace(recording, calls=calls)
        answers = servers.serve(subject, recording)
        judge = Judge(recording, subject, Rounding(recording, judge.rounding.written))
        misserved, notes = find_misserved(subject, judge.knowing(answers), servers)
    kept = {
        onednn: {index: got for index, got in of.items() if judge.deviations(index, got)}
        for onednn, of in answers.items()
    }
    recording = replace(with_answers(recording, kept), notes=(*recording.notes, *notes))
    keys = {name: ([*entry.feeds], [*entry.fetches]) for name, entry in entries.items()}
    return Reference(recording, keys, misserved=misserved)


def check_reference(reference: Reference, subject: Subject, standard: Standard) -> Verdict:
    entries, notes = {}, list[str]()
    for name, (inputs, outputs) in reference.entries.items():
        if name not in subject.entries and len(reference.entries) > 1:
            raise Unlike(f"the second model has no signature {name!r}")
        entry = subject.entries.get(name) or main_entry(subject)[1]
        # An optimizer may have dropped a placeholder that nothing reads.
        is_known = entry.feeds.keys() <= {*inputs}
        feeds = entry.feeds if is_known else rekeyed("input", inputs, entry.feeds, notes)
        fetches = {key: entry.fetches[key] for key in outputs if key in entry.fetches}
        if len(fetches) < len(outputs):
            fetches = rekeyed("output", outputs, entry.fetches, notes)
        entries[name] = replace(entry, feeds=feeds, fetches=fetches)
    subject = repeatable(replace(subject, entries=entries))
    if reason := obstacle(subject, standard.allow_outside):
        return Verdict("unknown", f"the second model {reason}")
    recording = reference.recording
    if standard.tolerance.level >= 3:
        recording = replace(recording, calls=[c for c in recording.calls if c.probe.is_finite])
    tolerance, misserved = standard.tolerance, reference.misserved or ()
    with Servers(Schedule.of(subject)) as servers:
        runner = servers.written(subject, recording.seconds)
        written = replay(recording, runner, tolerance, must_fail=standard.must_fail)
        if isinstance(written, Mismatch):
            return replace(difference(subject, recording, written), misserved=misserved)
        runner.close()
        served = servers.serve(subject, recording)
        judge = Judge(recording, subject, Rounding(recording, runner))
        if mismatch := judge.mismatch(served, tolerance, misserved):
            verdict = difference(subject, recording, mismatch)
        else:
            verdict = agreed(recording, written, served)
        notes += [*verdict.notes, *servers.notes]
    if not verdict and reference.misserved is None:
        notes.append("the reference lacks the first model's answers as served; save it again")
    return replace(verdict, notes=tuple(notes), misserved=misserved)


def write_reference(reference: Reference, path: Path) -> None:
    """An .npz of serialized TensorProtos, which keep strings and bfloat16, and a JSON index."""
    arrays: dict[str, Any] = {}

    def stored(value: np.ndarray) -> str:
        data = tf.make_tensor_proto(value, tf.as_dtype(value.dtype)).SerializeToString()
        arrays[member := str(len(arrays))] = np.frombuffer(data, np.uint8)
        return member

    def written(held: Outcome) -> str | dict[str, str]:
        return held.message if isinstance(held, Failure) else {k: stored(held[k]) for k in held}

    calls = [
        {
            "entry": call.entry,
            "regime": call.probe.regime.name,
            "odd_sizes": call.probe.odd_sizes,
            "inputs": written(call.probe.feeds),
            "outcome": written(call.outcome),
            "served": [[onednn, written(answer)] for onednn, answer in call.served.items()],
        }
        for call in reference.recording.calls
        if not (isinstance(call.outcome, Failure) and call.outcome.is_fatal)
    ]
    index = {
        "version": FORMAT_VERSION,
        "inputs": reference.inputs,
        "outputs": reference.outputs,
        "entries": reference.entries,
        "stateful": reference.recording.stateful,
        "precision": reference.recording.precision,
        "calls": calls,
        "notes": reference.recording.notes,
        "misserved": [finding.to_dict() for finding in reference.misserved or ()],
    }
    with atomic_path(path) as staged, staged.open("wb") as stream:
        np.savez_compressed(stream, index=json.dumps(index).encode(), **arrays)


def read_reference(path: Path) -> Reference:
    try:
        with np.load(path) as arrays:
            index = json.loads(arrays["index"].item())
            if index["version"] != FORMAT_VERSION:
                raise InputError(
                    f"{path}: this eqsat reads references of version {FORMAT_VERSION}, "
                    f"not {index['version']!r}"
                )
            calls = [_call(call, arrays) for call in index["calls"]]
            notes = tuple(index.get("notes", ()))
            recording = Recording(calls, index["stateful"], index["precision"], notes)
            findings = index.get("misserved")
            misserved = None if findings is None else (*map(Misserved.from_dict, findings),)
            names = (*index["inputs"],), (*index["outputs"],)
            return Reference(recording, index["entries"], *names, misserved)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except (ValueError, TypeError, KeyError, EOFError, BadZipFile, DecodeError):
        raise InputError(
            f"{path}: this is not a reference that eqsat saved, or it is damaged"
        ) from None


def _call(call: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Exchange:
    def loaded(members: Mapping[str, str]) -> dict[str, np.ndarray]:
        protos = {k: TensorProto.FromString(arrays[m].tobytes()) for k, m in members.items()}
        return {key: tf.make_ndarray(proto) for key, proto in protos.items()}

    def read(outcome: str | Mapping[str, str]) -> Outcome:
        return Failure(outcome) if isinstance(outcome, str) else loaded(outcome)

    probe = Probe(loaded(call["inputs"]), Regime[call["regime"]], call["odd_sizes"])
    served = {onednn: read(answer) for onednn, answer in call.get("served", ())}
    return Exchange(call["entry"], probe, read(call["outcome"]), served)
