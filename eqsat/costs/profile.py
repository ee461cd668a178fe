"""The times of kernels, as measured on one kind of machine."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from eqsat.costs.kernels import Kernel, signature
from eqsat.errors import InputError

ANY_OP = "*"
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Host(BaseModel, frozen=True):
    """Where it was measured: all that a kernel's time depends on, besides the kernel."""

    cpu: str
    tensorflow: str
    onednn: bool
    threads: int

    def __str__(self) -> str:
        kernels = f"oneDNN {'on' if self.onednn else 'off'}, threads {self.threads}"
        return f"{self.cpu}, TensorFlow {self.tensorflow}, {kernels}"


class Profile(BaseModel, frozen=True):
    version: Literal[1]
    machine: Host
    microseconds: dict[str, Positive | None] = {}
    """By the signature of a node, a fused chain or a layer's form; None if that does not run."""
    factors: dict[str, Positive] = {}
    """Measured over fitted time, by op and under ANY_OP, for the kernels that are not listed."""

    def latency(self, kernels: Sequence[Kernel], fitted: float) -> float:
        factor = self.factors.get(kernels[0].op) or self.factors.get(ANY_OP, 1.0)
        return self.microseconds.get(signature(kernels)) or factor * fitted

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except OSError as error:
            raise InputError(f"{path}: cannot read this profile: {error.strerror}") from None
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join((*map(str, first["loc"]), first["msg"]))
            raise InputError(f"{path}: not a profile of version 1: {cause}") from None
