"""The definitions of ops: TensorFlow's, and our own for counted loops and constant tables."""

from tensorflow.core.framework.op_def_pb2 import OpDef
from tensorflow.core.framework.types_pb2 import DT_INT32
from tensorflow.python.framework import op_def_registry

from eqsat.tfapi.api import import_whole
from rewrites.language import scans
from rewrites.language.dims import SPREAD
from rewrites.language.lookups import LOOKUP

_DEFAULTS: dict[str, dict] = {"bool": {"b": False}, "int": {"i": 0}, "shape": {"shape": {}}}


def _definition(name: str, inputs: list[dict], output: dict, **attrs: str) -> OpDef:
    return OpDef(
        name=name,
        input_arg=[{"name": f"input{at}", **kind} for at, kind in enumerate(inputs)],
        output_arg=[{"name": "output", **output}],
        attr=[
            {"name": key, "type": kind, "default_value": _DEFAULTS.get(kind)}
            for key, kind in attrs.items()
        ],
    )


_INT, _T = {"type": DT_INT32}, {"type_attr": "T"}
_KEY, _VALUE = {"type_attr": "Tin"}, {"type_attr": "Tout"}
_BRANCHES = [{"type_attr": "S"}, *({**kind, "number_attr": "N"} for kind in (_INT, _T))]
_OWN = {
    definition.name: definition
    for definition in (
        _definition(
            scans.STEP, [_INT], _INT, loop="string", stops="bool", may_skip="bool", parallel="int"
        ),
        _definition(scans.ITEM, [_T, _INT], _T, T="type"),
        _definition(
            scans.STATE, [_T, _INT], _T, T="type", slot="int", varies="shape", is_turned="bool"
        ),
        _definition(scans.LOOP, [_INT, {"type_list_attr": "T"}], _INT, T="list(type)"),
        _definition(scans.STACK, [_T, _INT, _INT], _T, T="type"),
        _definition(scans.LAST, [_T, _INT], _T, T="type"),
        _definition(scans.FINAL, [_T, _INT], _T, T="type", varies="shape"),
        _definition(scans.CHOICE, _BRANCHES, _T, T="type", S="type", N="int", kind="string"),
        _definition(SPREAD, [_T, {"type_attr": "S"}], _T, T="type", S="type"),
        _definition(LOOKUP, [_KEY, _VALUE, _VALUE, _KEY], _VALUE, Tin="type", Tout="type"),
    )
}


def registered_op(op: str) -> OpDef | None:
    found = _OWN.get(op) or op_def_registry.get(op)
    if found is None and op[:1].isupper():  # A few ops come with libraries that Python loads.
        import_whole()
        return op_def_registry.get(op)
    return found
