"""The answer to "do these two models compute the same?"."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from eqsat.errors import onednn_text
from eqsat.files import atomic_path
from eqsat.requests import JSON_SUFFIXES
from eqsat.requests.npz import write_npz
from eqsat.requests.rest import body_of
from eqsat.running import Feeds

Status = Literal["proved", "tested", "different", "unknown"]

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Counterexample:
    """Inputs on which two models differ."""

    inputs: Feeds
    signature: str | None = None
    earlier: tuple["Counterexample", ...] = ()
    """For a model with state, the calls that came first."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file that can be given as example inputs: an .npz, or by its suffix Serving's
        JSON, which also has the signature and the earlier calls."""
        with atomic_path(Path(path)) as staged, staged.open("wb") as stream:
            if Path(path).suffix.lower() in JSON_SUFFIXES:
                for call in (*self.earlier, self):
                    stream.write(body_of(call.inputs, call.signature).encode())
            else:
                write_npz(self.inputs, stream)

    def __str__(self) -> str:
        shown = [f"{name} = {_brief(value)}" for name, value in list(self.inputs.items())[:6]]
        if len(self.inputs) > len(shown):
            shown.append(f"and {len(self.inputs) - len(shown)} more")
        after = f" (after {len(self.earlier)} earlier calls)" if self.earlier else ""
        return (", ".join(shown) or "none needed") + after


@dataclass(frozen=True)
class Misserved:
    """A place where the default runtime changes what the first model answers as written."""

    node: str
    cause: str
    onednn: tuple[bool, ...]
    """The settings under which it happens."""
    problem: str
    outputs: tuple[str, ...]
    signature: str | None = None

    def __str__(self) -> str:
        place = f" in signature {self.signature!r}" if self.signature else ""
        return (
            f"with {onednn_text(*self.onednn)}, TensorFlow gets the original wrong at node "
            f"{self.node!r}{place}: {self.cause}, and {self.problem}"
        )

    def to_dict(self) -> dict[str, Any]:
        lists = {"onednn": list(self.onednn), "outputs": list(self.outputs)}
        return {**asdict(self), **lists, "message": str(self)}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Misserved":
        onednn, outputs = tuple(data["onednn"]), tuple(data["outputs"])
        return cls(data["node"], data["cause"], onednn, data["problem"], outputs, data["signature"])


@dataclass(frozen=True)
class Verdict:
    """What a check showed. It is true if the models were proved or tested to be equivalent."""

    status: Status
    reason: str
    runs: int = 0
    """On how many inputs both models ran and agreed."""
    max_error: float | None = None
    """The largest absolute error: on ordinary inputs if tested, at `output` if different."""
    output: str | None = None
    counterexample: Counterexample | None = field(default=None, repr=False)
    first_parting: str | None = None
    """The earliest tensor on the way to `output` that has two values under one name."""
    rules: tuple[str, ...] = ()
    numerics: str | None = None
    """The weakest numerics among the rules of a proof."""
    notes: tuple[str, ...] = ()
    misserved: tuple[Misserved, ...] = ()
    """Faults of the runtime in the first model, which do not count against the second."""
    proof: Literal["e-graph", "solver"] | None = None
    """Whether the built-in rules joined the models, or the meanings of their ops."""

    def __bool__(self) -> bool:
        return self.status in ("proved", "tested")

    def __str__(self) -> str:
        details = {
            "first parting tensor": self.first_parting,
            "inputs": self.counterexample,
            "proof": self.proof,
            "rules": ", ".join(self.rules),
            "weakest numerics": self.numerics,
        }
        lines = [f"{self.status}: {self.reason}"]
        lines += [f"  {label}: {value}" for label, value in details.items() if value]
        lines += [f"  note: {note}" for note in self.notes]
        lines += [f"  misserved: {finding}" for finding in self.misserved]
        return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)

    def to_dict(self) -> dict[str, Any]:
        """The verdict as plain JSON data. A counterexample is described, not included."""
        inputs = self.counterexample and {
            name: {"dtype": value.dtype.name, "shape": list(value.shape)}
            for name, value in self.counterexample.inputs.items()
        }
        finite = self.max_error is not None and math.isfinite(self.max_error)
        return {
            "version": FORMAT_VERSION,
            "status": self.status,
            "reason": self.reason,
            "runs": self.runs,
            "max_error": self.max_error if finite else None,
            "output": self.output,
            "counterexample": inputs,
            "first_parting": self.first_parting,
            "proof": self.proof,
            "rules": list(self.rules),
            "numerics": self.numerics,
            "notes": list(self.notes),
            "misserved": [finding.to_dict() for finding in self.misserved],
        }


def _brief(value: np.ndarray) -> str:
    if 0 < value.size <= 8:
        text = " ".join(np.array2string(value, separator=", ").split())
        if len(text) <= 120:
            return text
    return f"{'string' if value.dtype == object else value.dtype.name}{list(value.shape)}"
