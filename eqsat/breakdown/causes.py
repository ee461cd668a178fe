"""Why the dearest kernels take their time, from what they did in it, and what would help."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from eqsat.breakdown.limits import Limits
from eqsat.breakdown.parts import Breakdown, Part
from eqsat.costs import Machine
from eqsat.costs.work import SHUFFLES
from eqsat.functions.library import Library
from eqsat.functions.marks import is_for_another_tool
from eqsat.functions.staying import reasons_to_stay
from eqsat.graphs.calls import callees_of
from eqsat.ops.attrs import dtype_named
from eqsat.ops.definitions import attr_of
from eqsat.ops.targets import TOOLS
from eqsat.options import Options
from eqsat.reports.profile import brief
from eqsat.running.flow import Flow, Value
from eqsat.running.session import Subject
from rewrites import ops as traits
from rewrites.ops import names

NEAR = 0.5
"""The share of a limit from which on a kernel counts as bound by it."""
SMALL = 5e-6
"""The seconds of a kernel that is mostly being started."""
LEAST_SHARE = 0.04
"""Of a request, for a finding."""

MODULE = "XlaCallModule"
_MOVING = (traits.MOVES | traits.JOINS | traits.PADS | traits.LOOKUPS | SHUFFLES) - traits.RESHAPES
_PRODUCTS = traits.MATRIX_PRODUCTS | {"Einsum"}
_LOWERABLE = _PRODUCTS | traits.PLANAR
_PARSERS = traits.PARSERS | names("ParseSingleExample ParseSequenceExample ParseSequenceExampleV2")
_STAYING = {
    "noinline": "it is marked `_noinline`",
    "api_implements": "the runtime may pick another implementation of it",
    "multi_device": "it spans devices",
    "marked": "it is marked for another tool",
}


@dataclass(frozen=True)
class Finding:
    cause: str
    subject: str
    parts: Sequence[Part]
    text: str
    remedy: str | None = None


class _Kind(NamedTuple):
    """What the kernels of one finding have in common."""

    cause: str
    subject: str
    inline: tuple[str, ...] = ()
    """What `--inline` would have to be given."""
    precision: str = "float32"


@dataclass(frozen=True)
class Causes:
    subject: Subject
    flow: Flow
    options: Options
    """With which the model was made, as far as that is known."""
    limits: Limits
    custom_ops: Collection[str]

    def findings(self, breakdown: Breakdown) -> list[Finding]:
        """The dearest first. No kernel is in two."""
        groups = defaultdict(list)
        for part in breakdown.parts:
            groups[self._kind(part)].append(part)
        least = LEAST_SHARE * breakdown.latency
        kinds = sorted(groups, key=lambda kind: -_seconds(groups[kind]))
        return [
            Finding(kind.cause, kind.subject, parts, *self._words(kind, parts))
            for kind in kinds
            if _seconds(parts := groups[kind]) >= least
        ]

    def _kind(self, part: Part) -> _Kind:
        if part.op == MODULE:
            return _Kind("stablehlo", MODULE)
        if part.op in self.custom_ops:
            return _Kind("custom_op", part.op)
        for call in (*part.site.calls, part.site.value):
            if kind := self._staying(call):
                return kind
        if part.op in _PARSERS:
            return _Kind("parsing", part.op)
        arithmetic, memory = self._reached([part])
        precision = part.precision if part.multiplications else "float32"
        if max(arithmetic, memory) >= NEAR and part.seconds >= SMALL * part.runs:
            return _Kind("peak" if arithmetic >= NEAR else "memory", part.op, (), precision)
        if part.seconds < SMALL * part.runs:
            return _Kind("small", "Small kernels")
        if part.op == "ReadVariableOp":
            return _Kind("copying", part.op)
        if part.dtype == "string":
            return _Kind("strings", "String ops")
        is_slow = part.multiplications or part.op in _MOVING
        return _Kind("slow" if is_slow else "other", part.op, (), precision)

    def _staying(self, call: Value) -> _Kind | None:
        if call not in self._calls:
            self._calls[call] = self._why_it_stays(call)
        return self._calls[call]

    def _why_it_stays(self, call: Value) -> _Kind | None:
        node, library = self.flow.nodes.get(call), self._library
        if not node or not (node.op in traits.CALLS or node.op in library.functions):
            return None
        body = library.body(callees_of(node, library.functions)[0])
        reasons = reasons_to_stay(node, body) if body else []
        reasons += ["marked"] * is_for_another_tool(node, library)
        if "xla" not in reasons:
            return _Kind("call", "Calls that stay", tuple(reasons)) if reasons else None
        inside = {inner.op for inner in library.nodes_within([node])}
        if MODULE in inside:
            return _Kind("stablehlo", MODULE)
        return _Kind("compiled", "Compiled calls", () if "Conv2D" in inside else tuple(reasons))

    def _words(self, kind: _Kind, parts: Sequence[Part]) -> tuple[str, str | None]:
        """The reason with its evidence, and the remedy."""
        arithmetic, memory = self._reached(parts)
        seconds, runs = _seconds(parts), sum(part.runs for part in parts)
        flops = 2 * sum(part.multiplications for part in parts) / seconds / 1e9
        speed = f"{flops:,.0f} GFLOP/s, {arithmetic:.0%} of the peak in {kind.precision}"
        moved = f"{memory * self.limits.bytes / 1e9:.2g} GB/s"
        rate = f"{moved}, where memory gives {self.limits.bytes / 1e9:.2g}"
        is_new = kind.inline and not {*kind.inline} <= {*self.options.inline}
        inline = f"--inline {','.join(kind.inline)}" if is_new else None
        match kind.cause:
            case "stablehlo":
                text = "out of reach: a StableHLO program, as JAX exports it, and no graph of ops"
                return text, "export from Keras's TensorFlow backend, or optimize the .keras file"
            case "custom_op":
                return "out of reach: a custom op, of which eqsat knows nothing", None
            case "compiled":
                text = "out of reach: XLA compiles such a function, and runs it as one kernel"
                text += "" if kind.inline else "; only a lone depthwise convolution is opened"
                return text, inline and f"{inline} opens it, and `eqsat bench` tells if that gains"
            case "call":
                why = " and ".join(_STAYING[reason] for reason in kind.inline)
                text = f"out of reach: a function is optimized apart, and in float32, if {why}"
                return text, inline
            case "parsing":
                text = "decodes each tf.Example whole, also features that the model does not read"
                return text, "leave those out of requests, or export a signature that takes tensors"
            case "copying":
                return (
                    "copies the whole variable each time, as it does once a lookup has used it",
                    None,
                )
            case "strings":
                return "they hash, look up or copy one string at a time", None
            case "small":
                text = f"{brief(seconds / runs)} a run on average, much of which is overhead"
                return text, "larger batches share that, as with Serving's --enable_batching"
            case "peak":
                text = f"near the CPU's peak: {speed}"
            case "memory":
                text = f"bound by memory{' and its caches' * (memory > 1)}: {rate}"
            case "slow" if flops:
                text = f"a slow kernel for these shapes: {speed}"
            case "slow":
                text = f"a slow kernel: it only copies, but at {rate}"
            case _:
                text = "the kernel's own work" + f", and not memory: {rate}" * bool(memory)
        return text, self._lower_precision(parts) if kind.precision == "float32" else None

    def _reached(self, parts: Sequence[Part]) -> tuple[float, float]:
        """The shares of the machine's arithmetic and of its memory that these kernels have used."""
        products = (p.multiplications / self._speed(p) for p in parts if p.multiplications)
        seconds = max(_seconds(parts), 1e-12)
        memory = sum(part.bytes for part in parts) / self.limits.bytes
        return sum(products) / self.limits.multiplications / seconds, memory / seconds

    def _speed(self, part: Part) -> float:
        return self._here.speed(part.precision)

    def _lower_precision(self, parts: Sequence[Part]) -> str | None:
        """Not if it has been tried, or if the flags rule it out."""
        options = self.options
        is_tried = options.precision is not None or self._is_lowered
        if is_tried or options.level < 2 or options.target in TOOLS:
            return None
        forms = defaultdict(list)
        for part in parts:
            forms[next(self._forms(part), None)].append(part)
        best = max(forms, key=lambda form: _seconds(forms[form]))
        has_requests = any(request.is_asked_for for request in options.example_inputs)
        how = ", with real requests as --example-inputs" * (not has_requests)
        return best and f"--precision {best}{how}"

    def _forms(self, part: Part) -> Iterator[str]:
        """What the serving CPU runs faster."""
        if part.op not in _LOWERABLE or part.dtype != "float32":
            return
        machine, weights = Machine.of(self.options), self.flow.operands(part.site.value)[1:2]
        if machine.speed("int8") > 1 and not self._from_inputs.intersection(weights):
            yield "int8"
        if machine.has_bfloat16 and self._reached([part])[0] >= NEAR:
            yield "bfloat16"

    @cached_property
    def _from_inputs(self) -> set[Value]:
        fed = (edge for entry in self.subject.entries.values() for edge in entry.feeds.values())
        return self.flow.following({Value("", *edge) for edge in fed}, self.flow.operands)

    @cached_property
    def _is_lowered(self) -> bool:
        casts = (node for node in self.flow.nodes.values() if node.op == "Cast")
        is_narrow = any(dtype_named(attr_of(node, "SrcT").type) == "bfloat16" for node in casts)
        return is_narrow or any("Quantized" in op for op in self.flow.ops)

    @cached_property
    def _here(self) -> Machine:
        return Machine.of(Options())

    @cached_property
    def _library(self) -> Library:
        return Library(self.subject.graph)

    @cached_property
    def _calls(self) -> dict[Value, _Kind | None]:
        return {}


def _seconds(parts: Sequence[Part]) -> float:
    return sum(part.seconds for part in parts)
