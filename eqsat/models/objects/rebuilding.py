"""The object graph of an optimized SavedModel: what is called, and what those calls need."""

from collections.abc import Container, Iterable, Sequence

from eqsat.files.objects import ROOT, SIGNATURES, Stored, children_of, needs_of, traces_of
from eqsat.graphs.edits import fresh_name
from eqsat.graphs.names import Edge
from eqsat.graphs.order import reached
from eqsat.models.objects.arguments import function_spec, restrict
from eqsat.models.objects.sharing import Sharing, Wrapper
from eqsat.models.objects.tables import add_table, tables_filled_by
from eqsat.models.objects.traces import KERAS_2, KERAS_OWN, Traces
from eqsat.models.placement.saving import VALUE, checkpoint_key
from eqsat.ops.attrs import dtype_enum
from eqsat.tfapi import MetaGraphDef, tf
from eqsat.tfapi.objects import SavedObject, TrackableObjectGraph

_LIFE = ("_create_resource", "_initialize", "_destroy_resource")


def rebuild(
    traces: Traces, wrappers: Sequence[Wrapper], sharing: Sharing, into: MetaGraphDef
) -> tuple[TrackableObjectGraph, list[str]]:
    """Returns the same objects as the checkpoint is to list them, and the attributes lost."""
    builder = _Builder(traces, sharing, into)
    root = children_of(traces.objects.nodes[ROOT])
    if SIGNATURES in root:
        builder.reach([(SIGNATURES, root[SIGNATURES])])
    for wrapper in wrappers:
        builder.add_trace(wrapper)
    builder.order_traces(wrappers)
    builder.keep_resources(root.values())
    # A flag or a vocabulary is read directly.
    captured = {at for f in traces.objects.concrete_functions.values() for at in f.bound_inputs}
    for name, at in root.items():
        node = traces.objects.nodes[at]
        is_flag = node.HasField("variable") and not node.variable.trainable and at not in captured
        if is_flag or node.HasField("asset") or at in builder.ids:
            builder.link(builder.ids[ROOT], name, builder.whole(at))
    kept = children_of(into.object_graph_def.nodes[ROOT]).keys() | KERAS_OWN
    public = (name for name in root if name.isidentifier() and not name.startswith("_"))
    lost = [n for n in public if n not in kept and not traces_of(traces.objects.nodes[root[n]])]
    return builder.stored(), lost


class _Builder:
    def __init__(self, traces: Traces, sharing: Sharing, into: MetaGraphDef) -> None:
        self._traces, self._sharing, self._into = traces, sharing, into
        self._old, self._new = traces.objects, into.object_graph_def
        self._made: dict[Edge, int] = {}
        self._records: Stored = {}
        """Of the new variables."""
        self.ids: dict[int, int] = {}
        """The new number of each object that is kept."""
        self.whole(ROOT)

    def whole(self, at: int) -> int:
        """Keep an object as it is, with all that it needs, but without its attributes."""
        if at in self.ids:
            return self.ids[at]
        old, new = self._old.nodes[at], self._copy(at)
        for needed in needs_of(old, self._old):
            self.whole(needed)
        for reference in new.dependencies:
            reference.node_id = self.ids[reference.node_id]
        for saveable in new.saveable_objects.values():
            saveable.save_function = self.ids[saveable.save_function]
            saveable.restore_function = self.ids[saveable.restore_function]
        for name in traces_of(old):
            saved = self._new.concrete_functions[name]
            saved.CopyFrom(self._old.concrete_functions[name])
            saved.bound_inputs[:] = [self.ids[bound] for bound in saved.bound_inputs]
        for name, child in children_of(old).items():
            if name in _LIFE:
                self.link(self.ids[at], name, self.whole(child))
        if old.HasField("constant"):
            new.constant.operation = self._sharing.keep(Edge(old.constant.operation, 0)).node
        return self.ids[at]

    def keep_resources(self, attributes: Container[int]) -> None:
        """All but those that only fill tables which are gone. One may fill another's table."""
        resources = (at for at, node in enumerate(self._old.nodes) if node.HasField("resource"))
        pending = {at: tables_filled_by(at, self._old, self._traces.library) for at in resources}
        while due := [
            at
            for at, tables in pending.items()
            if not tables or at in attributes or not self.ids.keys().isdisjoint(tables)
        ]:
            for at in due:
                self.whole(at)
                del pending[at]

    def reach(self, path: Iterable[tuple[str, int]]) -> int:
        parent = self.ids[ROOT]
        for name, at in path:
            self.link(parent, name, parent := self.whole(at))
        return parent

    def link(self, parent: int, name: str, child: int) -> None:
        if name not in children_of(self._new.nodes[parent]):
            self._new.nodes[parent].children.add(local_name=name, node_id=child)

    def add_trace(self, wrapper: Wrapper) -> None:
        work, trace = wrapper.work, wrapper.work.trace
        *owners, (name, at) = trace.path
        method = self._new.nodes[self.ids[at]] if at in self.ids else self._copy(at)
        self.link(self.reach(owners), name, self.ids[at])
        method.ClearField("dependencies")
        if method.HasField("bare_concrete_function"):
            method.bare_concrete_function.concrete_function_name = wrapper.function
        if function_spec(method).jit_compile:  # The call within is compiled, if it still has to be.
            function_spec(method).ClearField("jit_compile")
        saved = self._new.concrete_functions[wrapper.function]
        saved.CopyFrom(self._old.concrete_functions[trace.function])
        saved.bound_inputs[:] = [
            self._new_object(edge) if old is None else self.whole(old)
            for edge, old in wrapper.captures.items()
        ]
        shapes = [work.shapes.get(edge) for edge in trace.arguments]
        declared = (self._traces.nodes[edge.node].attr["shape"].shape for edge in trace.arguments)
        if not all(
            shape is not None and tf.TensorShape(old).is_subtype_of(tf.TensorShape(shape))
            for shape, old in zip(shapes, declared, strict=True)
        ):
            restrict(method, saved, shapes)
        aliases = self._traces.meta.meta_info_def.function_aliases
        if trace.function in aliases:
            self._into.meta_info_def.function_aliases[wrapper.function] = aliases[trace.function]

    def order_traces(self, wrappers: Sequence[Wrapper]) -> None:
        """The loader takes the first that fits, so they stay in their order."""
        by_method: dict[int, dict[str, str]] = {}
        for wrapper in wrappers:
            trace = wrapper.work.trace
            by_method.setdefault(trace.path[-1][1], {})[trace.function] = wrapper.function
        for at, names in by_method.items():
            if self._old.nodes[at].HasField("function"):
                kept = [names[old] for old in traces_of(self._old.nodes[at]) if old in names]
                self._new.nodes[self.ids[at]].function.concrete_functions[:] = kept

    def stored(self) -> TrackableObjectGraph:
        """Only what the root reaches is restored, so it adopts the state whose owner is gone."""
        graph = TrackableObjectGraph()
        records = {self.ids[at]: r for at, r in self._traces.stored.items() if at in self.ids}
        records |= self._records
        owned = reached([self.ids[ROOT]], lambda at: children_of(self._new.nodes[at]).values())
        names = set(children_of(self._new.nodes[ROOT]))
        for at in sorted(records.keys() - owned):
            if records[at].attributes or records[at].HasField("registered_saver"):
                names.add(name := fresh_name(f"_state_{at}", names))
                self._new.nodes[ROOT].children.add(local_name=name, node_id=at)
        for at, node in enumerate(self._new.nodes):
            record = graph.nodes.add()
            if at in records:
                record.CopyFrom(records[at])
                for field in ("children", "slot_variables", "has_checkpoint_values"):
                    record.ClearField(field)
            record.children.extend(node.children)
        return graph

    def _new_object(self, edge: Edge) -> int:
        """A constant, a variable or a table that the original did not have."""
        sharing = self._sharing
        if edge not in self._made and (vocabulary := sharing.vocabularies.made.get(edge.node)):
            self._made[edge] = add_table(
                self._new,
                vocabulary,
                sharing.define,
                lambda node: self._new_object(sharing.put(node)),
            )
            self.link(self.ids[ROOT], f"_{edge.node}", self._made[edge])
        if edge not in self._made:
            at = self._made[edge] = len(self._new.nodes)
            if value := self._sharing.variable(name := edge.node):
                shape = tf.TensorShape(value.shape).as_proto()
                fields = {"name": name, "dtype": dtype_enum(value.dtype), "shape": shape}
                self._new.nodes.add(variable=fields)
                stored = {"name": VALUE, "full_name": name, "checkpoint_key": checkpoint_key(name)}
                self._records[at] = TrackableObjectGraph.TrackableObject(attributes=[stored])
            else:
                self._new.nodes.add().constant.operation = name
        return self._made[edge]

    def _copy(self, at: int) -> SavedObject:
        self.ids[at] = len(self._new.nodes)
        node = self._new.nodes.add()
        node.CopyFrom(self._old.nodes[at])
        node.ClearField("children")
        node.ClearField("slot_variables")
        # Neither Keras nor an optimizer could be rebuilt from what is left of it.
        if node.user_object.identifier.startswith((KERAS_2, "optimizer")):
            node.user_object.identifier = "_generic_user_object"
            node.user_object.ClearField("metadata")
        return node
