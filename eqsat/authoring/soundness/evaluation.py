"""Computing terms op by op with TensorFlow's kernels, and writing them out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsat.authoring.soundness.kernels import Unsafe, compute
from eqsat.authoring.soundness.scans import Reader, scan_value
from eqsat.checking.tolerance import RTOL
from eqsat.egraph.terms.enodes import AFTER, Call, Term
from eqsat.graphs.order import reached
from eqsat.running.session import Failure
from eqsat.tfapi import tf
from rewrites.language import Declined, DType, Op
from rewrites.language.scans import SCANS
from rewrites.ops import INDEX_CHECKS, MERGES, NUMERIC_CHECKS, SWITCHES

CHECKS = INDEX_CHECKS | NUMERIC_CHECKS | {"Assert"}


@dataclass(frozen=True)
class Failed:
    message: str
    is_check: bool = False
    """Every level promises to keep this failure."""
    is_void: bool = False
    """The kernel was not called, so the run says nothing."""


class Dead:
    """The value of a tensor in the branch of a v1 cond that is not taken."""


Outcome = np.ndarray | Failed | Dead


class Evaluation:
    """One run. With `jitter`, every float is off by a few rounding errors."""

    def __init__(
        self,
        feeds: Mapping[str, np.ndarray],
        jitter: np.random.Generator | None = None,
        exact_inputs: bool = False,
    ) -> None:
        self._feeds, self._jitter, self._exact_inputs = feeds, jitter, exact_inputs
        self._outputs: dict[Call, list[Any] | Failed | Dead] = {}
        self.met_empty = False

    def value(self, term: Term) -> Outcome:
        for call in calls_of(term):
            if call not in self._outputs:
                self._outputs[call] = self._run(call)
        return self._read(term)

    def floats(self, term: Term) -> list[np.ndarray]:
        """Every float tensor on the way to a term that has been computed."""
        found = (self._outputs[call] for call in calls_of(term))
        values = (x for outputs in found if isinstance(outputs, list) for x in outputs)
        return [x for x in values if isinstance(x, np.ndarray) and x.dtype.name in RTOL]

    def _read(self, term: Term) -> Outcome:
        outputs = self._outputs[term.call]
        if not isinstance(outputs, list):
            return outputs
        return outputs[term.port] if term.port >= 0 else np.zeros(0)

    def _run(self, call: Call) -> list[Any] | Failed | Dead:
        read = [self._read(term) for term in call.inputs + call.controls]
        if failed := next((x for x in read if isinstance(x, Failed)), None):
            return failed
        if call.op in MERGES:
            live = [
                (x, np.array(at, np.int32)) for at, x in enumerate(read) if not isinstance(x, Dead)
            ]
            return list(live[0]) if live else Dead()
        if any(isinstance(x, Dead) for x in read):
            return Dead()
        inputs: list[Any] = read[: len(call.inputs)]
        if call.op in SWITCHES:
            if inputs[1].ndim:
                return Failed("the predicate is no scalar")
            return [Dead(), inputs[0]] if inputs[1] else [inputs[0], Dead()]
        if call.op in (AFTER, "NoOp"):
            return inputs[:1]
        if call.op == "Pow" and (exponent := call.inputs[1].call.operation.constant):
            inputs[1] = exponent.array  # Shaken, a whole one would make NaN of a negative base.
        self.met_empty |= not all(x.size for x in inputs)
        outputs = self._compute(call, inputs)
        if isinstance(outputs, Failed) or (self._exact_inputs and not inputs):
            return outputs
        return list(map(self._shaken, outputs))

    def _compute(self, call: Call, inputs: list[np.ndarray]) -> list[np.ndarray] | Failed:
        operation = call.operation
        if operation.constant:
            return [operation.constant.array]
        if call.source is not None and call.source.name in self._feeds:
            return [self._feeds[call.source.name]]
        if operation.dtypes is None:
            return Failed(f"{call.op} is not registered")
        pairs = zip(inputs, call.inputs, strict=True)
        operands = [(x, str(term.eclass.facts.dtype)) for x, term in pairs]
        try:
            if call.op in SCANS:
                return [scan_value(call, self._array, self._within)]
            return compute(operation, operands)
        except Unsafe:
            return Failed(f"{call.op} would be empty, or has the wrong rank", is_void=True)
        except (tf.errors.OpError, TypeError, ValueError, Declined) as error:
            message = " ".join(str(getattr(error, "message", error)).split())
            message = message.rpartition("}} ")[2].partition(" [Op:")[0][:200]
            return Failed(f"{call.op}: {message}", call.op in CHECKS and Failure(message).is_guard)

    def _within(self, given: Mapping[Call, np.ndarray]) -> Reader:
        run = Evaluation(self._feeds, self._jitter)
        run._outputs = {call: [value] for call, value in given.items()}
        return run._array

    def _array(self, term: Term) -> np.ndarray:
        if not isinstance(value := self.value(term), np.ndarray):
            raise ValueError("a round of the loop fails")
        return value

    def _shaken(self, value: np.ndarray) -> np.ndarray:
        if self._jitter is None or value.dtype.name not in RTOL:
            return value
        share = RTOL[value.dtype.name] / (4 if value.dtype.itemsize == 2 else 50)
        with np.errstate(all="ignore"):
            shaken = value * (1 + self._jitter.uniform(-share, share, value.shape))
            return np.asarray(shaken).astype(value.dtype)


def calls_of(term: Term) -> list[Call]:
    """All that the term needs, each after what it reads."""
    found = reached([term.call], lambda call: [x.call for x in call.inputs + call.controls])
    return sorted(found, key=lambda call: call.id)


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def formula(term: Term) -> str:
    """The term as the rule language would write it."""
    written: dict[Call, Any] = {}

    def output(x: Term) -> Any:
        return written[x.call][x.port] if x.port > 0 else written[x.call]

    for call in calls_of(term):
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
