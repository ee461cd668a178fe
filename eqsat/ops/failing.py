"""Whether a node is proven to run on every request, so that it may run where it did not."""

from collections.abc import Sequence
from itertools import combinations

from eqsat.ops.facts import Facts
from eqsat.ops.inference import checks_indices
from eqsat.ops.operations import Operation
from eqsat.ops.shapes import ints_of, items_of, shape_of
from rewrites import ops as traits
from rewrites.language import Declined
from rewrites.language.dims import Shape, fits_into, is_static, product

_TAKE_ANY = traits.UNARY | traits.COPIES | traits.READS_NO_VALUES | {"Const"}


def may_fail(operation: Operation, inputs: Sequence[Facts], outputs: Sequence[Facts]) -> bool:
    if not operation.is_pure:
        return True
    is_known = all(out.constant or (out.items and None not in out.items) for out in outputs)
    try:
        return not (is_known or operation.op in _TAKE_ANY or _fit(operation, inputs, outputs[0]))
    except (Declined, IndexError):
        return True


def _fit(operation: Operation, inputs: Sequence[Facts], output: Facts) -> bool:
    op, attrs = operation.op, operation.all_attrs
    shapes, result = list(map(shape_of, inputs)), shape_of(output)
    if op in traits.BINARY or op == "SelectV2":
        has_poles = op in traits.DIVISIONS or op == "Pow"
        return _broadcast(shapes) and not (has_poles and attrs["T"].is_integer)
    if op in ("Pack", "AddN", "Select"):
        return len(set(shapes)) == 1
    if op == "ConcatV2":
        axis = ints_of(inputs[-1])[0] % len(result)
        return len({(shape[:axis], shape[axis + 1 :]) for shape in shapes[:-1]}) == 1
    if op == "BiasAdd":
        return attrs["data_format"] == "NHWC" and len(result) > 1 and result[-1:] == shapes[1]
    if op in traits.DENSE:
        (a, b), (flips_a, flips_b) = shapes, (attrs[flag] for flag in traits.FLAGS[op])
        return a[-2 if flips_a else -1] == b[-1 if flips_b else -2] and _broadcast([a[:-2], b[:-2]])
    if op == "Einsum" and "." not in (labels := attrs["equation"].partition("->")[0]):
        sized = {*zip(labels.replace(",", ""), sum(shapes, ()), strict=False)}
        return len(sized) == len(dict(sized))
    if op in traits.RESHAPES or op in traits.TRANSPOSES:
        return product(shapes[0]) == product(result)
    if op in traits.SLICES or op in traits.GATHERS:
        return not checks_indices(operation, inputs)
    if op in ("Fill", "Tile", "Range"):  # Their sizes are followed only if none is negative.
        given = items_of(inputs[1 if op == "Tile" else 0])
        is_sized = items_of(inputs[1]) == result if op == "Range" else None not in given
        return is_sized and not any(isinstance(item, int) and item < 0 for item in given)
    if op == "BroadcastTo":
        return items_of(inputs[1]) == result and fits_into(shapes[0], result)
    if op in ("Split", "Unpack"):
        axis = ints_of(inputs[0])[0] if op == "Split" else attrs["axis"]
        return is_static([shapes[-1][axis]])
    if op in traits.SOFTMAXES:
        return len(result) > 0
    if op == "Cumsum":
        return -len(result) <= ints_of(inputs[1])[0] < len(result)
    return op in traits.REDUCTIONS and inputs[1].constant is not None


def _broadcast(shapes: Sequence[Shape]) -> bool:
    pairs = (zip(a[::-1], b[::-1], strict=False) for a, b in combinations(shapes, 2))
    return all(x == y or 1 in (x, y) for pair in pairs for x, y in pair)
