"""Float32 convolutions as oneDNN's own kernel, which packs even a variable's filter only once."""

from dataclasses import replace

from eqsat.graphs.amplifying import amplified_nodes
from eqsat.graphs.edits import needed
from eqsat.models.assembly import Flat
from eqsat.precision.forms import halves
from eqsat.precision.forms.finding import sites_of
from eqsat.precision.forms.recipes import Form, Recipe
from eqsat.precision.forms.sites import LayerSite
from eqsat.precision.forms.view import Draft, FloatGraph
from eqsat.stages.context import Context
from eqsat.tfapi import registered_op


def pack_filters(graph: Flat, context: Context) -> None:
    """A stage. A body may be compiled, and a Floor may turn another rounding into a whole step."""
    interface, library = graph.interface, context.library
    is_forbidden = {halves.CONVOLUTION, "DeepCopy"} & {*context.options.forbid_ops}
    if interface.origin.kind == "function" or is_forbidden:
        return
    if not (
        registered_op(halves.CONVOLUTION) and any(n.op == "Conv2D" for n in graph.nodes.values())
    ):
        return
    view = FloatGraph(needed(graph.nodes, interface.names), interface, library)
    amplifying = library.amplifying(library.used_by(view.nodes.values()))
    draft, amplified = Draft(view), amplified_nodes(view.nodes, interface, amplifying)
    recipes: dict[str, Recipe] = {}
    for layer in sites_of(view):
        if not isinstance(layer, LayerSite) or view.nodes[layer.name].op != "Conv2D":
            continue
        if layer.name in amplified or layer.is_centred or layer.scale is not None:
            continue
        recipe = recipes.setdefault(layer.key, Recipe(Form.FLOAT32, is_native=True))
        # The kernel's own Relu would make a zero of a NaN.
        summed = replace(layer, tail=layer.tail[: bool(layer.summand)], activation=None)
        draft.beside(layer.name)
        y = halves.layer_in(draft, summed, recipe, True, layer.inputs[0], layer.summand)
        draft.replace(summed.last.node, y)
    graph.nodes, graph.whole = needed(draft.nodes, interface.names), None
