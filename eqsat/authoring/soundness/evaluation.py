"""Computing terms op by op with TensorFlow's kernels, and writing them out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from eqsat.checking.solving.kernels import Failed, compute
from eqsat.checking.solving.walk import Walk, needed_by
from eqsat.checking.tolerance import RTOL
from eqsat.egraph.terms.enodes import Call, Term
from rewrites.language import DType, Op
from rewrites.language.scans import SCANS, STEP


class Evaluation:
    """The concrete domain of a walk. With `jitter`, every float is off by a few rounding errors."""

    def __init__(
        self,
        feeds: Mapping[str, np.ndarray],
        jitter: np.random.Generator | None = None,
        exact_inputs: bool = False,
    ) -> None:
        self._feeds, self._jitter, self._exact_inputs = feeds, jitter, exact_inputs
        self._walk = Walk[np.ndarray](self, {})
        self.floats: list[np.ndarray] = []
        """Every float tensor that it has computed so far."""
        self.met_empty = False

    def value(self, term: Term) -> np.ndarray | Failed | None:
        """None in a branch that is not taken."""
        try:
            return self._walk.value(term)
        except Failed as failed:
            return failed

    def known(self, array: np.ndarray, dtype: str) -> np.ndarray:
        return array

    def content(self, value: np.ndarray) -> np.ndarray:
        return value

    def arranged(self, move: Callable[..., Any], values: Sequence[np.ndarray]) -> np.ndarray:
        return np.asarray(move(*values), values[0].dtype)

    def apply(self, call: Call, inputs: list[np.ndarray]) -> list[np.ndarray]:
        if call.op == "Pow" and (exponent := call.inputs[1].call.operation.constant):
            inputs[1] = exponent.array  # Shaken, a whole one would make NaN of a negative base.
        self.met_empty |= not all(x.size for x in inputs)
        outputs = self._computed(call, inputs)
        if self._jitter and (inputs or not self._exact_inputs):
            outputs = [_shaken(x, self._jitter) if x.dtype.name in RTOL else x for x in outputs]
        self.floats += [x for x in outputs if x.dtype.name in RTOL]
        return outputs

    def _computed(self, call: Call, inputs: list[np.ndarray]) -> list[np.ndarray]:
        operation = call.operation
        if operation.constant:
            return [operation.constant.array]
        if call.source is not None and call.source.name in self._feeds:
            return [self._feeds[call.source.name]]
        if call.op == STEP and (inputs[0].shape or inputs[0] < 1):
            raise Failed("there is no round")
        if call.op in SCANS:  # By itself a body is in its last round, with its first states.
            return [np.asarray(inputs[0] - 1) if call.op == STEP else inputs[0]]
        if operation.dtypes is None:
            raise Failed(f"{call.op} is not registered")
        dtypes = (str(term.eclass.facts.dtype) for term in call.inputs)
        return compute(operation, list(zip(inputs, dtypes, strict=True)))


def _shaken(value: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    share = RTOL[value.dtype.name] / (4 if value.dtype.itemsize == 2 else 50)
    with np.errstate(all="ignore"):
        return np.asarray(value * (1 + rng.uniform(-share, share, value.shape))).astype(value.dtype)


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def formula(term: Term) -> str:
    """The term as the rule language would write it."""
    written: dict[Call, Any] = {}

    def output(x: Term) -> Any:
        return written[x.call][x.port] if x.port > 0 else written[x.call]

    for call in needed_by(term.call):
        operation = call.operation
        if operation.constant:
            written[call] = _Text(numbers(operation.constant.array))
        elif call.op == "Placeholder" and call.source is not None:
            written[call] = _Text(call.source.name)
        else:
            attrs = {
                name: _Text(value) if isinstance(value, DType) else value
                for name, value in operation.attrs.items()
                if operation.defaults.get(name) != value
            }
            written[call] = Op(call.op.lstrip("#"), *map(output, call.inputs), attrs=attrs)
    return repr(output(term))


def numbers(array: np.ndarray) -> str:
    if not array.size:
        return f"empty{list(array.shape)}"
    text = np.array2string(array, separator=", ", threshold=40, formatter={"all": str})
    return " ".join(text.split())
