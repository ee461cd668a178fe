"""Python numbers and arrays as inputs of an op."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from eqsat.ops.attrs import dtype_named
from eqsat.ops.constants import TINY, Constant
from eqsat.ops.operations import input_arguments
from eqsat.tfapi import OpDef, registered_op
from rewrites.language import DType, require
from rewrites.language.dims import Unknown


def typed_literals(
    op: str, dtypes: Sequence[DType | None], literals: dict[int, Any]
) -> dict[int, Constant]:
    """The literals, by position, as constants of the dtypes that the other inputs call for."""
    if not literals:
        return {}
    slots = _slots(op, len(dtypes))
    bound = {attr: d for (_, attr), d in zip(slots, dtypes, strict=True) if d and attr}
    constants = {}
    for at, given in literals.items():
        fixed, attr = slots[at]
        constants[at] = as_constant(given, fixed or bound.get(attr))
        if attr:
            bound[attr] = constants[at].dtype
    return constants


@lru_cache(1024)
def _slots(op: str, count: int) -> list[tuple[DType | None, str]]:
    """For each input: its dtype if that is fixed, and the attr that says it otherwise."""
    definition = registered_op(op)
    arguments = input_arguments(definition, count) if definition else [OpDef.ArgDef()] * count
    return [(dtype_named(a.type) if a.type else None, a.type_attr) for a in arguments]


def as_constant(given: Any, dtype: DType | None) -> Constant:
    """Declines if the dtype cannot hold the value."""
    array = np.asarray(given)
    if array.dtype == object:
        require(not any(isinstance(x, Unknown) for x in array.flat), "a dimension is not known")
        require(all(x is not None for x in array.flat), "an input is missing")
    if array.dtype.kind in "USO":
        texts = [x.encode() if isinstance(x, str) else bytes(x) for x in array.flat]
        return Constant.of_array(np.array(texts, object).reshape(array.shape), DType("string"))
    convert = _converted if array.size > TINY else _remembered
    return convert(array.tobytes(), array.dtype, array.shape, dtype or _natural_dtype(given, array))


def _converted(content: bytes, source: np.dtype, shape: tuple[int, ...], dtype: DType) -> Constant:
    require(dtype.is_numeric or dtype == "bool", f"a number is no {dtype}")
    array = np.frombuffer(content, source).reshape(shape)
    if source == dtype.numpy:
        return Constant.of_array(array, dtype)
    with np.errstate(all="ignore"):
        converted = array.astype(dtype.numpy)
    if dtype.is_floating:
        finite = np.isfinite(converted)
        kept = bool(finite.all()) or np.array_equal(finite, np.isfinite(array))
    else:
        kept = dtype.is_complex or np.array_equal(converted, array)
    require(kept, f"{dtype} cannot hold the constant")
    return Constant.of_array(converted, dtype)


_remembered = lru_cache(4096)(_converted)


def _natural_dtype(given: Any, array: np.ndarray) -> DType:
    """TensorFlow's choice for Python's numbers. An array says for itself."""
    if isinstance(given, np.ndarray | np.generic) or array.dtype.kind not in "if":
        return DType(array.dtype.name)
    if array.dtype.kind == "f" and array.size:
        return DType("float32")
    return DType("int32" if max(map(abs, array.ravel().tolist()), default=0) < 2**31 else "int64")
