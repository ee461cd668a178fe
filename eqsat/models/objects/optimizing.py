"""The signatures and methods of a SavedModel, which become functions that they share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from eqsat.errors import listed
from eqsat.files import Model
from eqsat.files.checkpoints import OBJECTS, Slice, stored_bytes, stored_slices
from eqsat.functions.callers import call_to
from eqsat.graphs.edits import Nodes, make_node, needed
from eqsat.graphs.names import Edge
from eqsat.graphs.specialize import placeholder
from eqsat.models.assembly import Flat
from eqsat.models.meta_graph import Blank, MetaGraphAssembly
from eqsat.models.objects.rebuilding import rebuild
from eqsat.models.objects.sharing import Shared, Sharing, Wrapper
from eqsat.models.objects.traces import Traces
from eqsat.models.objects.work import Work
from eqsat.tfapi import tf
from eqsat.tfapi.objects import TrackableObjectGraph

LISTED = 6


def shares_work(chosen: Sequence[Work]) -> bool:
    """Signatures that have nothing in common need no functions, and stay one plain graph."""
    has_methods = any(work.trace.is_method for work in chosen)
    keys = {work.key for work in chosen}
    has_casts = any(work.key_after_casts in keys - {work.key} for work in chosen)
    return has_methods or has_casts or len(keys) < len(chosen)


class ObjectAssembly(MetaGraphAssembly):
    def __init__(self, blank: Blank, traces: Traces, chosen: Sequence[Work]) -> None:
        super().__init__(blank, traces.restoring, traces.nodes, [work.flat for work in chosen])
        assert blank.checkpoint
        self._traces, self._chosen, options = traces, chosen, blank.options
        self._notes = _variables_held(chosen) if options.freeze else []
        self._sharing = Sharing(
            traces, self._union, blank.placer, self.vocabularies, options.level < 2
        )
        self._room = self._meta.ByteSize() + stored_bytes(blank.checkpoint) + options.fold_limit
        self._done: list[tuple[Work, Shared]] = []
        self._wrappers: list[Wrapper] = []
        self.size = len({work.key for work in chosen})

    def graphs(self) -> Iterator[Flat]:
        objects = {edge: at for work in self._chosen for edge, at in work.trace.captures.items()}
        for work in self._chosen:
            if not self._shared(work):
                self._work = work
                yield work.flat
            if shared := self._shared(work):
                self._wrappers.append(self._sharing.wrap(work, shared, objects))

    def accept(self, graph: Flat) -> bool:
        trace = self._work.trace
        is_inner = trace.is_method and len(trace.path) > 1
        if is_inner and self._done and self._sharing.bytes_with(graph.nodes) > self._room:
            self._traces.lost[trace.signature.key] = "the file would grow by its weights"
            return False
        graph.nodes = self._work.body.holding(graph.nodes).nodes
        return True

    def add(self, graph: Flat, placed: Nodes) -> None:
        self._done.append((self._work, self._sharing.share(self._work, graph.nodes, placed)))

    def finish(self, result: Model) -> Model:
        traces, union, into = self._traces, self._union, self._into
        for wrapper in self._wrappers:
            self._connect(wrapper)
        stored, attributes_lost = rebuild(traces, self._wrappers, self._sharing, into)
        read = self._add_restoring()
        if not into.HasField("saver_def"):
            # Python needs a checkpoint in any case, and an older Serving then runs a saver unasked.
            prefix = union.append(placeholder("restored_prefix", tf.string.as_datatype_enum))
            self._add_saver(union.append(make_node("restore", "NoOp")), Edge(prefix, 0))
        captured = (edge.node for wrapper in self._wrappers for edge in wrapper.captures)
        functions = [wrapper.function for wrapper in self._wrappers]
        self._finish_loading(filter(union.nodes.__contains__, captured), functions)
        self._sharing.complete(into.graph_def, into.object_graph_def.concrete_functions)
        if attributes_lost:
            self._notes.append(f"attributes not kept: {_listed(attributes_lost)}")
        own = {work.trace.signature.key for work, _ in self._done if work.trace.is_method}
        keys = {wrapper.function: wrapper.work.trace.signature.key for wrapper in self._wrappers}
        return replace(
            result,
            graph=into.graph_def,
            restored=_restored(result, read, stored),
            checkpoint_objects=stored.SerializeToString(deterministic=True),
            methods={function: key for function, key in keys.items() if key in own},
            notes=(*methods_lost(traces), *self._notes),
        )

    def _shared(self, work: Work) -> Shared | None:
        return next((shared for first, shared in self._done if first.covers(work)), None)

    def _connect(self, wrapper: Wrapper) -> None:
        """Give the main graph a signature's call, and a method's state, which is restored too."""
        work, trace, keep = wrapper.work, wrapper.work.trace, self._sharing.keep
        if trace.is_method:
            for edge, at in wrapper.captures.items():
                if at is not None and not self._traces.objects.nodes[at].HasField("asset"):
                    keep(edge)
            return
        captures = [edge if at is None else keep(edge) for edge, at in wrapper.captures.items()]
        feeds = needed(work.cut.nodes, (edge.node for edge in work.shapes))
        names = self._union.add(feeds, {edge.node: edge.node for edge in work.shapes})
        inputs = [*(Edge(names[edge.node], 0) for edge in work.shapes), *captures]
        call = call_to(self.library.functions[wrapper.function], trace.call.name, inputs)
        names[call.name] = self._union.append(call)
        self._add_signature(work.cut, names)


def methods_lost(traces: Traces) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for key, reason in traces.lost.items():
        by_reason.setdefault(reason, []).append(key)
    return [f"not kept, since {reason}: {_listed(keys)}" for reason, keys in by_reason.items()]


def _listed(names: Sequence[str]) -> str:
    return listed((n if len(n) <= 80 else f"{n[:55]}…{n[-24:]}" for n in names), LISTED)


def _variables_held(chosen: Sequence[Work]) -> list[str]:
    """Nothing else would tell a user why the weights were not frozen."""
    anyway = {key for work in chosen if not work.trace.is_method for key in work.written}
    writers = [work.trace.signature.key for work in chosen if work.written - anyway]
    return [f"variables are not frozen, since written by {_listed(writers)}"] if writers else []


def _restored(
    model: Model, read: Sequence[Slice] | None, stored: TrackableObjectGraph
) -> tuple[Slice, ...]:
    """What a session reads of the checkpoint, and what Python does."""
    assert model.checkpoint
    every = [found for found in stored_slices(model.checkpoint) if found != OBJECTS]
    if read is None or any(node.HasField("registered_saver") for node in stored.nodes):
        return tuple(every)
    # A table is stored as its key followed by `-keys` and `-values`.
    keys = tuple(a.checkpoint_key.encode() for node in stored.nodes for a in node.attributes)
    in_parts = {wanted.key for wanted in read if wanted.part}
    whole = (found for found in every if found.key.startswith(keys) and found.key not in in_parts)
    return tuple(dict.fromkeys([*read, *whole]))
