"""The ways to call a loaded SavedModel, each as a call in its main graph.

Signatures are there already. A method gets placeholders and a call, as if it were one of them.
"""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from eqsat.files import Model, Signature
from eqsat.files.objects import (
    ROOT,
    SIGNATURES,
    children_of,
    object_graph,
    stored_objects,
    traces_of,
)
from eqsat.files.restoring import Restoring
from eqsat.functions.callers import call_to
from eqsat.functions.handles import Tracer
from eqsat.functions.inline import Inliner
from eqsat.functions.library import Library
from eqsat.functions.staying import XLA
from eqsat.graphs.edits import data_inputs, fresh_name, insert, nodes_of
from eqsat.graphs.names import Edge
from eqsat.graphs.order import reached
from eqsat.graphs.specialize import constant, placeholder
from eqsat.graphs.variables import variable_key
from eqsat.models.objects.arguments import (
    arguments_of,
    described,
    is_training,
    result_shapes,
    tensor_specs,
)
from eqsat.models.tables.filling import table_behind
from eqsat.models.weights import variables_in
from eqsat.ops.definitions import attr_of
from eqsat.tfapi import FunctionDef, NodeDef, SavedModel, TensorInfo, tf
from eqsat.tfapi.objects import SavedObjectGraph
from rewrites.ops import CALLS, PLACEHOLDERS

KERAS_2 = "_tf_keras"
"""How the identifiers of its models and layers begin."""
KERAS_OWN = frozenset({"call_and_return_all_conditional_losses", "keras_api"})
_FOR_TRAINING = frozenset({"regularization_losses", "activity_regularizer_fn", "optimizer"})


@dataclass(frozen=True)
class Trace:
    """One function of the library, as a signature or a method runs it."""

    signature: Signature
    """That of a method has a key such as `serve(float32[?,3])`."""
    call: NodeDef
    """It takes the caller's arguments, and then what the function has captured."""
    captured: tuple[int, ...]
    """The objects behind those last inputs."""
    path: tuple[tuple[str, int], ...]
    """The attributes that lead from the root to the Python function, each with its object."""

    @property
    def function(self) -> str:
        return self.call.attr["f"].func.name

    @property
    def arguments(self) -> list[Edge]:
        inputs = data_inputs(self.call)
        return inputs[: len(inputs) - len(self.captured)]

    @property
    def captures(self) -> dict[Edge, int]:
        return dict(zip(data_inputs(self.call)[len(self.arguments) :], self.captured, strict=True))

    @property
    def is_method(self) -> bool:
        return self.path[0][0] != SIGNATURES


class Traces:
    def __init__(self, model: Model, objects: SavedObjectGraph) -> None:
        self.model, self.objects, self.meta = model, objects, model.meta_graphs[0]
        self.nodes = nodes_of(model.graph)
        """The main graph, and the calls of the methods."""
        paths = list(self._methods())
        called = [name for path in paths for name in traces_of(objects.nodes[path[-1][1]])]
        self.library = Library(model.graph, self.meta.meta_info_def.stripped_op_list.op, called)
        self.restoring = Restoring(self.meta, self.library)
        self.tracer, self.inliner = Tracer(self.library), Inliner(self.library)
        self.stored = stored_objects(model, objects)
        self.signatures = {s.key: t for s in model.signatures if (t := self._signature(s))}
        """Those that Python and a session run alike, as they do unless the file was edited."""
        self._sources = {at: e for t in self.signatures.values() for e, at in t.captures.items()}
        self.methods: dict[str, Trace] = {}
        self.lost: dict[str, str] = {}
        """The methods that cannot be kept, and why."""
        for path in paths:
            for function in traces_of(objects.nodes[path[-1][1]]):
                self._add_method(path, function)

    def table(self, edge: Edge) -> NodeDef | None:
        """The hash table that a tensor of the main graph stands for, if it has a name."""
        found = table_behind(self.nodes, edge, self.library)
        return found if found and attr_of(found, "shared_name").s else None

    def _methods(self) -> Iterator[tuple[tuple[str, int], ...]]:
        """The public ones, nearest first. Keras 2 saves several for each layer, for its own use."""
        pending: list[tuple[tuple[str, int], ...]] = [()]
        seen = {ROOT}
        for path in pending:
            owner = self.objects.nodes[path[-1][1] if path else ROOT]
            for name, at in children_of(owner).items():
                is_private = name.startswith("_") and name != "__call__"
                if is_private or name in KERAS_OWN | _FOR_TRAINING | {SIGNATURES}:
                    continue
                if traces_of(self.objects.nodes[at]):
                    yield (*path, (name, at))
                elif at not in seen and not owner.user_object.identifier.startswith(KERAS_2):
                    seen.add(at)
                    pending.append((*path, (name, at)))

    def _signature(self, signature: Signature) -> Trace | None:
        holder = children_of(self.objects.nodes[ROOT]).get(SIGNATURES, ROOT)
        at = children_of(self.objects.nodes[holder]).get(signature.key, ROOT)
        calls = {Edge.parse(info.name).node for info in signature.outputs.values()}
        if len(calls) != 1 or (call := self.nodes[calls.pop()]).op not in CALLS:
            return None
        if [function := call.attr["f"].func.name] != traces_of(self.objects.nodes[at]):
            return None
        captured = tuple(self.objects.concrete_functions[function].bound_inputs)
        trace = Trace(signature, call, captured, ((SIGNATURES, holder), (signature.key, at)))
        feeds = sorted(Edge.parse(info.name) for info in signature.inputs.values())
        is_fed = all(self.nodes[edge.node].op in PLACEHOLDERS for edge in feeds)
        fits = len(call.input) == len(feeds) + len(captured) and sorted(trace.arguments) == feeds
        if not (is_fed and fits):
            return None
        variables = (
            e for e, i in trace.captures.items() if self.objects.nodes[i].HasField("variable")
        )
        return trace if all(self.nodes[e.node].op == "VarHandleOp" for e in variables) else None

    def _add_method(self, path: tuple[tuple[str, int], ...], name: str) -> None:
        saved, function = self.objects.concrete_functions[name], self.library.functions[name]
        label = ".".join(attribute for attribute, _ in path)
        try:
            given = arguments_of(saved, function)
        except ValueError:
            self.lost[label] = "it takes a type that is not known here"
            return
        # A result goes by the keys of its original, although its shapes may be restricted now.
        key = self.model.methods.get(name, f"{label}({described(given)})")
        specs = tensor_specs(given)
        if key in self.methods:  # The loader takes the first trace that fits.
            return
        captures = [self._source(at) for at in saved.bound_inputs]
        if is_training(self.objects.nodes[path[-1][1]], given) or self._learns(name):
            self.lost[key] = "it is for training"
        elif None in captures or len(specs) + len(captures) != len(function.signature.input_arg):
            self.lost[key] = "it takes or holds something other than tensors, variables and tables"
        else:
            inputs = self._placeholders(function, specs)
            edges = [Edge.parse(info.name) for info in inputs.values()]
            call = call_to(function, "method", [*edges, *filter(None, captures)])
            insert(self.nodes, call)
            if XLA in function.attr:
                call.attr[XLA].CopyFrom(function.attr[XLA])
            outputs = {
                f"output_{port}": TensorInfo(name=Edge(call.name, port).tensor, dtype=result.type)
                for port, result in enumerate(function.signature.output_arg)
            }
            if len(shapes := result_shapes(saved)) == len(outputs):
                for info, shape in zip(outputs.values(), shapes, strict=True):
                    info.tensor_shape.CopyFrom(shape)
            signature = Signature(tuple(self.meta.meta_info_def.tags), key, inputs, outputs)
            self.methods[key] = Trace(signature, call, tuple(saved.bound_inputs), path)

    def _placeholders(self, function: FunctionDef, specs: list[Any]) -> dict[str, TensorInfo]:
        """Under the keys that a signature of the same function has."""
        inputs: dict[str, TensorInfo] = {}
        for at, spec in enumerate(specs):
            argument = function.signature.input_arg[at]
            attrs = function.arg_attr[at].attr if at in function.arg_attr else {}
            own = attrs["_user_specified_name"].s if "_user_specified_name" in attrs else b""
            key = fresh_name(spec.name or own.decode(errors="replace") or argument.name, inputs)
            shape = spec.shape.as_proto()
            fed = insert(self.nodes, placeholder(f"method_{argument.name}", argument.type, shape))
            inputs[key] = TensorInfo(name=fed.tensor, dtype=argument.type, tensor_shape=shape)
        return inputs

    def _learns(self, name: str) -> bool:
        """Whether it computes gradients and writes variables, as a step of training does."""
        # Not `used_by`, which adds the gradients that a function merely brings along.
        called = reached([name], self.library.callees.__getitem__)
        nodes = [node for function in called for node in self.library.functions[function].node_def]
        ops = {node.op for node in nodes}
        if any(op.startswith(("ResourceApply", "ResourceSparseApply")) for op in ops):
            return True
        has_gradients = any("gradient_tape/" in n.name or "gradients/" in n.name for n in nodes)
        return has_gradients and any(op.startswith(("Assign", "ResourceScatter")) for op in ops)

    def _source(self, at: int) -> Edge | None:
        """The tensor of the main graph that stands for an object."""
        if at not in self._sources and (edge := self._find_source(at)):
            self._sources[at] = edge
        return self._sources.get(at)

    def _find_source(self, at: int) -> Edge | None:
        saved = self.objects.nodes[at]
        if saved.HasField("constant"):
            return Edge(saved.constant.operation, 0)
        if saved.HasField("variable") and at in self.stored:
            keys = (a.checkpoint_key.encode() for a in self.stored[at].attributes)
            return next(filter(None, map(self._variables.get, keys)), None)
        if saved.HasField("asset") and self.model.path:
            file = self.meta.asset_file_def[saved.asset.asset_file_def_index].filename
            path = tf.make_tensor_proto(bytes(self.model.path / "assets" / file))
            return insert(self.nodes, constant("method_asset", path))
        # A resource is found by its shared name, whichever node has made it.
        makers = traces_of(self.objects.nodes[children_of(saved).get("_create_resource", ROOT)])
        if len(makers) == 1 and not (make := self.library.functions[makers[0]]).signature.input_arg:
            return insert(self.nodes, call_to(make, "method_resource", []))
        return None

    @cached_property
    def _variables(self) -> dict[bytes, Edge]:
        """By their keys in the checkpoint."""
        slices, handles = self.restoring.variables(), variables_in(self.nodes).items()
        return {
            slices[key].key: Edge(n, 0) for n, x in handles if (key := variable_key(x)) in slices
        }


def traces_in(model: Model) -> Traces | None:
    objects = object_graph(model)
    return None if objects is None else Traces(model, objects)


def with_methods(model: Model, keys: Container[str] | None = None) -> Model:
    """A copy to run in a session, in which these methods, or all, are signatures as well."""
    if not (traces := traces_in(model)):
        return model
    saved = SavedModel()
    saved.CopyFrom(model.saved_model)
    meta, present = saved.meta_graphs[0], nodes_of(model.graph)
    meta.graph_def.node.extend(node for name, node in traces.nodes.items() if name not in present)
    for trace in traces.methods.values():
        signature = trace.signature
        if signature.outputs and (keys is None or signature.key in keys):
            added = meta.signature_def[signature.key]
            added.CopyFrom(type(added)(inputs=signature.inputs, outputs=signature.outputs))
    return replace(model, graph=meta.graph_def, saved_model=saved)
