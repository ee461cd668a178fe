"""Running the kernels of a hash table, on one that lives no longer than the call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat.tfapi import AttrValue, NodeDef
from eqsat.tfapi.eager import Operand, arrays_of, dtype_enum, run_kernel


def table_content(table: NodeDef, initializer: NodeDef, operands: Sequence[Operand]) -> list[Any]:
    """The keys and values that the initializer gives the table, in no fixed order."""
    keys, values = table.attr["key_dtype"], table.attr["value_dtype"]
    export = NodeDef(op="LookupTableExportV2", attr={"Tkeys": keys, "Tvalues": values})
    return arrays_of(run_kernel(export, [_filled(keys, values, initializer, operands)], 2))


def looked_up(keys: Operand, values: Operand, default: Operand, x: Operand) -> list[np.ndarray]:
    types = {"Tin": _type(keys), "Tout": _type(values)}
    initializer = NodeDef(op="LookupTableImportV2", attr=types)
    handle = _filled(types["Tin"], types["Tout"], initializer, [keys, values])
    find = NodeDef(op="LookupTableFindV2", attr=types)
    return arrays_of(run_kernel(find, [handle, x, default], 1))


def _filled(
    keys: AttrValue, values: AttrValue, initializer: NodeDef, operands: Sequence[Operand]
) -> Any:
    table = NodeDef(op="AnonymousHashTable", attr={"key_dtype": keys, "value_dtype": values})
    (handle,) = run_kernel(table, [], 1)
    run_kernel(initializer, [handle, *operands], 0)
    return handle


def _type(operand: Operand) -> AttrValue:
    return AttrValue(type=dtype_enum(operand[1]))
