"""Every layer of a graph with its precision, and with the reason if that stays float32."""

from collections.abc import Collection, Iterator, Mapping

from eqsat.graphs.names import Edge
from eqsat.ops.attrs import dtype_named
from eqsat.precision.forms.finding import LEAST_TABLE, table_of
from eqsat.precision.forms.recipes import Form, Plan
from eqsat.precision.forms.sites import DEPTHWISE, LayerSite, Lookup, Site
from eqsat.precision.forms.view import FLOAT, FloatGraph
from eqsat.reports.precision import SitePrecision
from rewrites.ops import CONVOLUTIONS, MATRIX_PRODUCTS, names

NESTED = "it lies in a call that stays, a v1 branch, or a loop that cannot be opened"
UNMEASURED = "no request fits its signature"

_LAYERS = MATRIX_PRODUCTS | CONVOLUTIONS | names("Einsum Conv2DBackpropInput Conv3DBackpropInputV2")


def parts_of(
    view: FloatGraph, sites: Collection[Site], plan: Plan, reasons: Mapping[str, str], entry: str
) -> list[SitePrecision]:
    """A product without weights is only of note once it is lowered."""
    parts = [
        SitePrecision(site.name, _kind(view, site.name), plan[site.key].form.value, entry)
        if site.key in plan
        else _wide(view, site.name, reasons.get(site.key, UNMEASURED), entry)
        for site in sites
        if isinstance(site, LayerSite | Lookup) or site.key in plan
    ]
    known = {part.name for part in parts}
    others = ((name, _why_no_site(view, name)) for name in view.nodes if name not in known)
    parts += [_wide(view, name, reason, entry) for name, reason in others if reason]
    return [*parts, *_nested(view, entry)]


def _wide(view: FloatGraph, name: str, reason: str, entry: str) -> SitePrecision:
    return SitePrecision(name, _kind(view, name), Form.FLOAT32.value, entry, reason)


def _kind(view: FloatGraph, name: str) -> str:
    if _table_at(view, name) is not None:
        return "table"
    kind = _layer_kind(view.nodes[name].op)
    return "product" if kind == "dense" and not _has_weights(view, name) else kind


def _layer_kind(op: str) -> str:
    is_dense = op in MATRIX_PRODUCTS or op == "Einsum"
    return "depthwise" if op == DEPTHWISE else "dense" if is_dense else "convolution"


def _table_at(view: FloatGraph, name: str) -> int | None:
    """From which of its inputs a node picks, whether or not that has a lower form."""
    if picking := table_of(view, name):
        return picking[0]
    return 0 if view.nodes[name].op in ("GatherNd", "GatherV2") else None


def _has_weights(view: FloatGraph, name: str) -> bool:
    return any(
        view.constant(x) or _is_variable(view, x) for x in view.inputs[name] if view.is_float(x)
    )


def _is_variable(view: FloatGraph, edge: Edge) -> bool:
    return view.nodes[edge.node].op in ("ReadVariableOp", "VariableV2")


def _why_no_site(view: FloatGraph, name: str) -> str | None:
    op = view.nodes[name].op
    if not view.is_float(Edge(name, 0)):
        return None
    if (at := _table_at(view, name)) is not None:
        table = view.constant(view.inputs[name][at])
        if table is None or table.size < LEAST_TABLE:
            return None
    elif op not in _LAYERS or not _has_weights(view, name):
        return None
    weights = [x for x in map(view.constant, view.inputs[name]) if x and x.dtype == FLOAT]
    if name in view.hidden:
        return (
            "it is protected, or on a GPU"
            if name in view.opaque or view.nodes[name].device
            else NESTED
        )
    if not weights:
        return "its weights are a variable that is not frozen"
    if any(x.magnitude == float("inf") for x in weights):
        return "its weights are not all finite"
    if table_of(view, name):
        return "its table is also read in another way"
    return f"this {op} has no lower form"


def _nested(view: FloatGraph, entry: str) -> Iterator[SitePrecision]:
    library = view.shapes.library
    for function in sorted(library.used_by(view.nodes.values())):
        for node in library.functions[function].node_def:
            if node.op in _LAYERS and dtype_named(node.attr["T"].type) == FLOAT:
                name = f"{function}/{node.name}"
                yield SitePrecision(name, _layer_kind(node.op), Form.FLOAT32.value, entry, NESTED)
