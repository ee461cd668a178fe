"""What kernels, lowered layers and variables cost on the machine that will serve them."""

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from eqsat.costs.caches import cold_code, cold_weights
from eqsat.costs.gpu import gpu_latency
from eqsat.costs.kernels import Kernel
from eqsat.costs.machine import Machine
from eqsat.costs.profile import Profile
from eqsat.costs.weights import Role
from eqsat.costs.work import work_of
from eqsat.errors import InputError
from eqsat.ops.purity import is_pure
from eqsat.options import Options
from rewrites.language import Op
from rewrites.ops import COPIES
from rewrites.runtime.entries import RuntimeRewrite
from rewrites.runtime.fusions import FUSIONS
from rewrites.runtime.hazards import summed_layer

CONSTANT = 0.03
"""The executor hands a constant on without calling a kernel."""

REMOVED = 0.08
"""A node that the runtime folds or skips. It costs a little, so that it leaves the file as well."""

LEAST = 0.2
"""No kernel is dispatched in less, whatever the fitted prices add up to."""

DOUBT = 0.1
"""The share of its own cost that a node keeps where the runtime is expected to dissolve it.

So the form that needs no such help wins, and is fast under any runtime.
"""

FOLDED_BYTES = 10 * 2**20
"""The largest constant that the runtime makes by folding."""

NODE_BYTES = 64
INPUT_BYTES = 32
"""About what a node and each of its inputs take in a file."""

ELEMENT_BYTES = {"float32": 4, "bfloat16": 2, "int8": 1}

TIE_BREAK = 1e-6
"""The weight of latency, where it only decides between graphs that are otherwise as good."""


class CostModel:
    """Microseconds on one CPU core, nodes, or bytes in the file, as the objective has it."""

    def __init__(self, options: Options, profile: Profile | None = None) -> None:
        if options.profile and not options.tune:
            profile = Profile.read(options.profile)
        machine = Machine.of(options)
        self.machine = replace(machine, onednn=profile.machine.onednn) if profile else machine
        self._options, self._profile, self._prices = options, profile, self.machine.prices
        runtime, fuses = self.machine.runtime, options.objective == "latency"
        self.fusions = [entry for entry in FUSIONS if fuses and runtime in entry.runtimes]
        self.fears_broken_fusion = fuses and runtime in summed_layer.runtimes
        self.byte_cost = float(options.objective == "size")
        """Of a byte of constants."""
        self._op_costs = {
            op: _checked(cost, f"op_costs[{op!r}]") for op, cost in options.op_costs.items()
        }
        self.known: dict[Hashable, float | None] = {}
        """For callers to keep its answers in, since a model's graphs have many kernels alike."""

    def cost(self, kernel: Kernel) -> float:
        if (chosen := self._chosen(kernel)) is not None:
            return chosen
        if kernel.op == "Const":
            latency = CONSTANT
        else:
            latency = REMOVED if _is_removed(kernel) else self.latency([kernel])
        if self._options.objective == "latency":
            return latency
        return self._extent(kernel) + TIE_BREAK * latency

    def fused_cost(
        self, entry: RuntimeRewrite, parts: Sequence[Op], kernels: Sequence[Kernel]
    ) -> float | None:
        """None if the runtime does not fuse these after all, or the user has priced one of them."""
        if not all(_is_fusable(k, entry) for k in kernels):
            return None
        if any(self._chosen(kernel) is not None for kernel in kernels):
            return None
        chain, dissolved = [], []
        for part, kernel in zip(parts, kernels, strict=True):
            if part.priced_as is None:
                chain.append(kernel)
            else:
                dissolved.append(kernel)
                chain += [_share(op, kernel) for op in part.priced_as]
        if dissolved and kernels[0].is_on_gpu:
            return None
        return self.latency(chain) + DOUBT * sum(self.latency([kernel]) for kernel in dissolved)

    def latency(self, kernels: Sequence[Kernel]) -> float:
        """Of one node that really runs, or of one fused chain."""
        if kernels[0].is_on_gpu:
            return max(gpu_latency(kernels), LEAST)
        times = {k: self._prices.get(k, 0.0) * n for k, n in work_of(kernels).items()}
        alone = max(self.alone(kernels, sum(times.values())), LEAST)
        return alone + cold_code(times) + cold_weights(kernels, self.machine.onednn)

    def alone(self, kernels: Sequence[Kernel], fitted: float) -> float:
        """The time of a kernel that has the caches to itself."""
        return self._profile.latency(kernels, fitted) if self._profile else fitted

    def layer(self, multiplications: int, weights: int, dtype: str) -> float:
        """A rough estimate, by which the precisions of one layer can be compared."""
        arithmetic = self._prices["layer.multiplications"] * multiplications
        reading = self._prices["layer.weight bytes"] * weights * ELEMENT_BYTES[dtype]
        return arithmetic / self.machine.speed(dtype) + reading

    def as_variable(self, roles: Collection[Role], size: int) -> float:
        """How much longer a request takes if so many bytes of weights are not a Const."""
        if Role.FILTER in roles:
            return math.inf
        if Role.TABLE in roles:
            return 0.0
        rates = (self._prices.get(f"variable.bytes, {role}", 0.0) for role in roles)
        return self._prices["variable.call"] + size * max(rates, default=0.0)

    def _extent(self, kernel: Kernel) -> float:
        if self._options.objective == "nodes":
            return 1.0
        return NODE_BYTES + INPUT_BYTES * len(kernel.inputs)

    def _chosen(self, kernel: Kernel) -> float | None:
        """What the user says that it costs."""
        function = self._options.cost_function
        if function and (cost := function(kernel)) is not None:
            return _checked(cost, f"what cost_function returns for {kernel.op}")
        return self._op_costs.get(kernel.op)


def _is_fusable(kernel: Kernel, entry: RuntimeRewrite) -> bool:
    out, is_nhwc = kernel.outputs[0], kernel.attrs.get("data_format", "NHWC") == "NHWC"
    return is_nhwc and bool(out.shape) and out.dtype in (entry.dtypes or [out.dtype])


def _share(op: str, kernel: Kernel) -> Kernel:
    """What stands for a kernel that the runtime dissolves into another."""
    out = kernel.outputs[0]
    bias = (out._replace(shape=out.shape[-1:]),) * (op == "BiasAdd")
    attrs = {"T": out.dtype, "data_format": "NHWC"}
    return Kernel(op, attrs, (out, *bias), (out,), kernel.device)


def _is_removed(kernel: Kernel) -> bool:
    is_constant = bool(kernel.inputs) and all(x.is_const for x in kernel.inputs)
    is_small = sum(out.bytes for out in kernel.outputs) <= FOLDED_BYTES
    return kernel.op in COPIES or (is_constant and is_small and is_pure(kernel.op))


def _checked(cost: Any, what: str) -> float:
    if isinstance(cost, bool) or not isinstance(cost, Real) or not 0 <= float(cost) < math.inf:
        raise InputError(f"{what} must be a finite number of at least 0, not {cost!r}")
    return float(cost)
