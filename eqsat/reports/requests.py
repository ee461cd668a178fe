"""What one request runs, as opposed to all that a model's file holds."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache

from eqsat.files import Model, Signature
from eqsat.graphs.calls import functions_named
from eqsat.graphs.interface import resolve_interface
from eqsat.graphs.names import Edge
from eqsat.graphs.order import upstream
from eqsat.options import Options
from eqsat.requests.request import main_signature
from eqsat.tfapi import GraphDef, NodeDef
from rewrites.ops import CALLS


@dataclass(frozen=True)
class RequestOps:
    """The count of each op in one call of the main signature, or in one run of a graph."""

    signature: str | None
    before: dict[str, int]
    after: dict[str, int]

    @classmethod
    def of(cls, original: Model, result: Model, options: Options) -> "RequestOps":
        if not result.is_saved_model:
            ends = resolve_interface(original.graph, options.inputs, options.outputs)
            counts = (_ops(m.graph, ends.fetches, set(ends.feeds)) for m in (original, result))
            return cls(None, *counts)
        if not result.signatures:
            return cls(None, {}, {})
        key = main_signature(options.example_inputs, [s.key for s in result.signatures])
        main = next(signature for signature in result.signatures if signature.key == key)
        ours = next(s for s in original.signatures if (s.tags, s.key) == (main.tags, main.key))
        return cls(main.key, _signature_ops(original, ours), _signature_ops(result, main))


def _signature_ops(model: Model, signature: Signature) -> dict[str, int]:
    fed = {Edge.parse(info.name) for info in signature.inputs.values()}
    fetches = (Edge.parse(info.name) for info in signature.outputs.values())
    return _ops(model.tagged(signature.tags).graph_def, fetches, fed)


def _ops(graph: GraphDef, fetches: Iterable[Edge], fed: Collection[Edge]) -> dict[str, int]:
    """A call counts as its body. Each branch and each loop's body counts once."""
    functions = {function.signature.name: function for function in graph.library.function}
    entered: set[str] = set()

    def counted(nodes: list[NodeDef]) -> Counter[str]:
        ops = Counter(n.op for n in nodes if n.op not in CALLS and n.op not in functions)
        for name in functions_named(nodes, functions) if functions else ():
            ops.update({} if name in entered else body(name))
        return ops

    @cache
    def body(name: str) -> Counter[str]:
        function = functions[name]
        entered.add(name)  # It may call itself.
        ends = (*function.ret.values(), *function.control_ret.values())
        ops = counted(upstream(function.node_def, ends))
        entered.remove(name)
        return ops

    roots = (edge.node for edge in (*fetches, *fed))
    return dict(sorted(counted(upstream(graph.node, roots, {edge.node for edge in fed})).items()))
