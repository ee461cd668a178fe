"""Whatever a user hands to a check, as pairs of subjects."""

import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from os import PathLike
from typing import Any, TypeGuard

from eqsat.errors import InputError, suggestion
from eqsat.files import Model, naming, read_model
from eqsat.files.signatures import DEFAULT_SIGNATURE
from eqsat.models.objects.traces import with_methods
from eqsat.options import Options
from eqsat.running.pairing import Pair, pair_by_order, pair_graphs, pair_signatures
from eqsat.running.session import Subject
from eqsat.running.subjects import graph_subject, key_of, saved_subject
from eqsat.running.traced import function_subject, is_function
from eqsat.tfapi import GraphDef, MetaGraphDef, tf
from eqsat.tfapi.keras import package_of

Source = Model | Subject
"""A model from a file or a message, or a function."""

_UNNAMED = re.compile(r"(?:keras_tensor|input_layer|input)(?:_(\d+))?")


def load_source(given: Any, options: Options) -> Source:
    if isinstance(optimized := getattr(given, "_model", None), Model):  # That of a Result.
        return optimized
    if isinstance(given, tf.Graph):
        given = given.as_graph_def()
    if isinstance(given, MetaGraphDef):
        given = given.graph_def
    if isinstance(given, str | PathLike | GraphDef) or package_of(given):
        return read_model(given, options)
    if isinstance(signatures := getattr(given, "signatures", None), Mapping):
        key = options.signatures[0] if options.signatures else DEFAULT_SIGNATURE
        if key not in signatures:
            raise InputError(f"there is no signature {key!r}; there is {', '.join(signatures)}")
        given = signatures[key]
    if is_function(given):
        return function_subject(given)
    raise InputError(
        f"cannot check a {type(given).__name__}: give a GraphDef, a path, a SavedModel, "
        "a Keras model, or a tf.function with an input_signature"
    )


def subject_of(source: Source, options: Options) -> Subject:
    """A model on its own. Of a SavedModel, this is its first MetaGraph that has what is asked."""
    if isinstance(source, Subject):
        return source
    if source.is_saved_model:
        keys = {signature.key for signature in source.signatures}
        if not keys or not keys.issuperset(options.signatures):
            source = with_methods(source)
        return saved_subject(source, _signatures(source, options)[0])
    return graph_subject(source, options.inputs, options.outputs)


def pair_sources(first: Source, second: Source, options: Options) -> list[Pair]:
    """One pair, or one for each MetaGraph of two SavedModels."""
    if is_graph(first) and is_graph(second):
        return [pair_graphs(first, second, options.inputs, options.outputs)]
    if is_graph(first) or is_graph(second):
        return [pair_by_order(subject_of(first, options), subject_of(second, options))]
    if isinstance(first, Model) and isinstance(second, Model):
        second = with_methods(second)
        shared = with_methods(first, {signature.key for signature in second.signatures})
        first = shared if shared.signatures else with_methods(first)
        if first.export or second.export:
            second = with_input_keys(second, {s.key: s.inputs for s in first.signatures})
        pairs = [pair_signatures(first, second, group) for group in _signatures(first, options)]
    else:
        positional = isinstance(first, Subject) and isinstance(second, Subject)
        subjects = subject_of(first, options), subject_of(second, options)
        pairs = [pair_by_order(*subjects, positional=positional)]
    return [
        replace(pair, first=selected(pair.first, options), second=selected(pair.second, options))
        for pair in pairs
    ]


def is_graph(source: Source) -> TypeGuard[Model]:
    return isinstance(source, Model) and not source.is_saved_model


def selected(subject: Subject, options: Options) -> Subject:
    """Of a model that brings its own interface, only the outputs that were asked for."""
    known = {key for entry in subject.entries.values() for key in entry.fetches}
    for name in options.outputs:
        if name not in known:
            raise InputError(f"there is no output {name!r}; there is {', '.join(sorted(known))}")
    entries = {}
    for name, entry in subject.entries.items():
        wanted = options.outputs or entry.fetches
        if fetches := {key: edge for key, edge in entry.fetches.items() if key in wanted}:
            entries[name] = replace(entry, fetches=fetches)
    return replace(subject, entries=entries)


def check_input_names(names: list[str], subjects: list[Subject]) -> None:
    known = {key for s in subjects for entry in s.entries.values() for key in entry.feeds}
    for name in names:
        if not any(key_of(name, subject) for subject in subjects):
            raise InputError(f"{name!r} is no input of the model{suggestion(name, sorted(known))}")


def _signatures(model: Model, options: Options) -> list:
    with naming(model):
        if groups := [of for _, of in model.chosen(options.signatures, options.tags) if of]:
            return groups
    raise InputError(f"{model.name}: the SavedModel has no signatures; export it with one")


def with_input_keys(model: Model, wanted: Mapping[str, Iterable[str]]) -> Model:
    """A copy whose unnamed inputs have the keys that are wanted for each signature.

    Keras numbers such inputs as they are made, and anew when it loads a file.
    """

    def unnamed(keys: Iterable[str]) -> list[str]:
        numbers = {k: int(found[1] or 0) for k in keys if (found := _UNNAMED.fullmatch(k))}
        return sorted(numbers, key=numbers.__getitem__)

    saved = deepcopy(model.saved_model)
    assert saved
    for meta in saved.meta_graphs:
        for key, signature in meta.signature_def.items():
            inputs = signature.inputs
            if len(old := unnamed(inputs)) == len(new := unnamed(wanted.get(key, ()))):
                infos = [deepcopy(inputs[name]) for name in old]
                for name in old:
                    del inputs[name]
                for name, info in zip(new, infos, strict=True):
                    inputs[name].CopyFrom(info)
    return replace(model, graph=saved.meta_graphs[0].graph_def, saved_model=saved)
