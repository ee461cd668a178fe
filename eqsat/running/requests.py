"""Reading the requests that the settings name, for the ways to call one model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from eqsat.errors import InputError
from eqsat.files import Model, Signature
from eqsat.files.warmup import WARMUP
from eqsat.given import LIMITS
from eqsat.graphs.edits import Nodes, nodes_of
from eqsat.graphs.interface import resolve_interface
from eqsat.graphs.names import Edge
from eqsat.graphs.order import upstream
from eqsat.graphs.specialize import declared_shape, restricted_shape
from eqsat.models.objects.traces import traces_in
from eqsat.ops.definitions import REF, output_dtypes
from eqsat.options import Options
from eqsat.paths import reads_requests
from eqsat.requests.endpoints import Endpoint, Input, Router, spellings
from eqsat.requests.reading import Reading, origin_of
from eqsat.running.pairing import main_entry
from eqsat.running.sources import Source
from eqsat.tfapi import tf
from rewrites.ops import PLACEHOLDERS

OWN_WARMUP = "the model's own warm-up file"


def with_requests(source: Source, options: Options) -> tuple[Options, tuple[str, ...]]:
    """The options with `Request`s in them, and what their user should know of the reading."""
    reads_requests(vars(options))
    given = {name: value for name in LIMITS if (value := getattr(options, name))}
    warmup = None if options.example_inputs else _warmup_of(source)
    if not (given or warmup):
        return options, ()
    router = Router([*_endpoints(source, options, methods=bool(given))])
    if isinstance(source, Model) and not any(endpoint.is_kept for endpoint in router.all):
        source.chosen(options.signatures, options.tags)  # It names the one that is not there.
    remarks: list[str] = []
    if warmup:
        reading = Reading(router, None, LIMITS["example_inputs"], is_asked_for=False)
        try:
            if not reading.read([warmup]).requests:
                raise InputError("; ".join(reading.remarks()))
            options = replace(options, example_inputs=(*reading.requests,))
            aside = ", not timed since there is a --batch-size" * bool(options.batch_size)
            remarks += reading.remarks(OWN_WARMUP + aside)
        except InputError as error:
            remarks.append(f"{OWN_WARMUP} is not used: {error}")
    for name, sources in given.items():
        reading = Reading(router, options.batch_size, LIMITS[name]).read(sources)
        options = replace(options, **{name: (*reading.requests,)})  # type: ignore[arg-type]
        label = "calibration: " * (name == "calibration")
        remarks += [label + remark for remark in reading.remarks(origin_of(sources))]
    return options, tuple(remarks)


def _warmup_of(source: Source) -> Path | None:
    if isinstance(source, Model) and source.is_saved_model and source.path:
        return file if (file := source.path / WARMUP).is_file() else None
    return None


def _endpoints(source: Source, options: Options, *, methods: bool) -> Iterator[Endpoint]:
    producer = source.graph.versions.producer

    def of_signatures(signatures: Iterable[Signature], nodes: Nodes) -> Iterator[Endpoint]:
        for signature in signatures:
            feeds = {key: Edge.parse(info.name) for key, info in signature.inputs.items()}
            endpoint = _endpoint(feeds, feeds.values(), nodes, producer, options)
            is_tagged = {*signature.tags} == {*(options.tags or signature.tags)}
            is_kept = is_tagged and signature.key in (options.signatures or [signature.key])
            yield replace(endpoint, key=signature.key, is_kept=is_kept)

    if not isinstance(source, Model):
        feeds = main_entry(source)[1].feeds
        yield _endpoint(feeds, feeds.values(), nodes_of(source.graph), producer, options)
    elif source.is_saved_model:
        for meta, signatures in source.chosen((), ()):
            yield from of_signatures(signatures, nodes_of(meta.graph_def))
        if methods and (traces := traces_in(source)):
            yield from of_signatures((t.signature for t in traces.methods.values()), traces.nodes)
    else:
        graph = source.graph
        ends = resolve_interface(graph, options.inputs, options.outputs)
        open_ends = (Edge(node.name, 0) for node in graph.node if node.op in PLACEHOLDERS)
        feeds = {str(edge): edge for edge in (*ends.feeds, *open_ends)}
        cut = {edge.node for edge in (*ends.feeds, *map(Edge.parse, options.pin))}
        live = {n.name for n in upstream(graph.node, (edge.node for edge in ends.fetches), cut)}
        needed = [edge for edge in feeds.values() if edge.node in live or edge in ends.feeds]
        yield _endpoint(feeds, needed, nodes_of(graph), producer, options)


def _endpoint(
    feeds: Mapping[str, Edge], needed: Iterable[Edge], nodes: Nodes, producer: int, options: Options
) -> Endpoint:
    inputs, required, needed = [], [], set(needed)
    for key, edge in feeds.items():
        if (node := nodes.get(edge.node)) is None:
            raise InputError(f"the input {key!r} is the tensor {edge.tensor!r}, which is not there")
        names, shape = spellings(key, edge), declared_shape(node, producer)
        for name in names & options.input_shapes.keys():
            shape = restricted_shape(name, shape, options.input_shapes[name])
        dtypes, sizes = output_dtypes(node) or (), tf.TensorShape(shape)
        dtype = tf.as_dtype(dtypes[edge.port] % REF) if edge.port < len(dtypes) else None
        inputs.append(Input(key, edge, dtype, None if sizes.rank is None else (*sizes.as_list(),)))
        if edge in needed and node.op != "PlaceholderWithDefault" and names.isdisjoint(options.pin):
            required.append(key)
    return Endpoint(None, inputs, required)
