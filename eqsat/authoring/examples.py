"""Making a graph of a rule's pattern and one of its examples."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eqsat.errors import RuleError
from eqsat.graphs.names import CONTROL, Edge
from eqsat.ops.attrs import encode
from eqsat.ops.constants import Constant
from eqsat.ops.literals import typed_literals
from eqsat.ops.operations import Operations
from eqsat.tfapi import AttrValue, GraphDef, tf
from rewrites import language
from rewrites.language import Attr, Const, ConstValue, DType, Expr, Like, Many, Op, Rule, require
from rewrites.language.deferred import parts
from rewrites.language.examples import Case, Spec
from rewrites.language.expressions import AFTER, Flexible, Head, Variadic
from rewrites.language.patterns import Along, Grouping, Near, OneOf
from rewrites.language.wellformed import walk

UNKNOWN_SIZE, UNKNOWN_SHAPE = 3, (2, 3)
"""What is fed where an example leaves a size or a rank open."""


@dataclass(frozen=True, eq=False)
class Given(Spec):
    """An input with a name, or a constant with its content."""

    name: str = ""
    content: np.ndarray | None = None


@dataclass
class Example:
    graph: GraphDef
    inputs: dict[str, Spec] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)

    def feeds(self, seed: int = 0) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(seed)
        return {name: draw(spec, rng) for name, spec in self.inputs.items()}


def draw(spec: Spec, rng: np.random.Generator) -> np.ndarray:
    if isinstance(spec, Given) and spec.content is not None:
        return spec.content
    dims = UNKNOWN_SHAPE if spec.shape is None else spec.shape
    shape = [UNKNOWN_SIZE if size is None else size for size in dims]
    if spec.dtype == "string":
        return np.array(rng.choice([b"a", b"bc", b"def"], shape), object)
    if spec.dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    low = (-4 if spec.dtype.is_signed else 0) if spec.low is None else spec.low
    high = 4 if spec.high is None else spec.high
    values = rng.uniform(low, high, shape)
    if spec.dtype.is_complex:
        values = values + 1j * rng.uniform(low, high, shape)
    values = np.floor(values) if spec.dtype.is_integer else values
    return np.asarray(values).astype(spec.dtype.numpy)


def roots_of(rule: Rule, case: Case) -> list[Any]:
    """The pattern, with the case's values for its variables."""
    filler, patterns = _Filler(case), rule.rewrite.patterns
    try:
        is_group = rule.rewrite.sibling_key is not None
        return filler.each(patterns[0]) if is_group else list(map(filler.fill, patterns))
    except KeyError as error:
        raise RuleError(f"an example of rule {rule.name!r} gives no value for {error}") from None


def graph_of(roots: Sequence[Any]) -> Example:
    """The graph of ops on specs and numbers, such as `op.Relu(f32[2] + 1)`."""
    writer = _Writer()
    writer.example.outputs += [writer.output(root) for root in roots]
    return writer.example


class _Filler:
    def __init__(self, case: Case) -> None:
        self._variables, self._choice = case.variables, case.choice
        self._filled: dict[Any, Any] = {}

    def each(self, pattern: Expr) -> list[Any]:
        lists = [self._variables[v.alias or ""] for v in walk(pattern) if isinstance(v, Many)]
        return [self.fill(pattern, member) for member in range(len(lists[0]) if lists else 2)]

    def fill(self, pattern: Any, member: int | None = None) -> Any:
        is_own = isinstance(pattern, Many | Op)
        key = (id(pattern), member if is_own else None)
        if key not in self._filled:
            self._filled[key] = self._fill(pattern, member)
        return self._filled[key]

    def _fill(self, pattern: Any, member: int | None) -> Any:
        if isinstance(pattern, Flexible | Head):
            return self._flexible(pattern)
        if isinstance(pattern, ConstValue):
            return self._variables.get(pattern.alias or "", pattern.value)
        if isinstance(pattern, language.Any | Attr):
            value = self._variables[pattern.alias or "_"]
            if isinstance(pattern, Many) and member is not None:
                return value[member]
            return value.const if isinstance(pattern, Const) and isinstance(value, Spec) else value
        if not isinstance(pattern, Op):
            return pattern
        inputs = self._inputs(pattern.inputs, member)
        kind = self._kind(pattern.type)
        attrs = {name: self.fill(value, member) for name, value in pattern.attrs.items()}
        op = Op(kind.type, *inputs, attrs=kind.attrs | attrs)
        return op if pattern.port is None else op[self.fill(pattern.port, member)]

    def _flexible(self, pattern: Flexible | Head) -> Any:
        if isinstance(pattern, Along):
            given = self._variables.get(pattern.name, lambda x: x)
            return given(self.fill(pattern.source)) if callable(given) else given
        if isinstance(pattern, Flexible) and pattern.name in self._variables:
            return self._variables[pattern.name]
        if isinstance(pattern, Grouping):
            return pattern.spelled(self._inputs(pattern.parts, None))
        forms = list(parts(pattern))
        if isinstance(pattern, OneOf):
            given = [form for form in forms if self._gives(form)] or forms
            return self.fill(given[self._choice % len(given)])
        return pattern.number if isinstance(pattern, Near) else self.fill(forms[0])

    def _gives(self, pattern: Any) -> bool:
        try:
            return self.fill(pattern) is not None
        except KeyError:
            return False

    def _inputs(self, operands: Sequence[Any], member: int | None) -> list[Any]:
        inputs: list[Any] = []
        for operand in operands:
            if not isinstance(operand, Variadic):
                inputs.append(self.fill(operand, member))
            elif isinstance(operand.pattern, Op):
                inputs += self.each(operand.pattern)
            else:
                inputs += self._variables[operand.alias or operand.pattern.alias]
        return inputs

    def _kind(self, type: Any) -> Op:
        if isinstance(type, Like):
            only = min(type.types) if len(type.types) == 1 else None
            type = self._variables.get(type.alias, only) or self._variables[type.alias]
        return type if isinstance(type, Op) else Op(type if isinstance(type, str) else min(type))


class _Writer:
    def __init__(self) -> None:
        self.example = Example(GraphDef(versions={"producer": tf.version.GRAPH_DEF_VERSION}))
        self._operations = Operations()
        self._written: dict[Any, tuple[str, Sequence[DType | None], Any]] = {}
        self._rng = np.random.default_rng(1)

    def output(self, root: Any) -> str:
        """Behind an Identity, as exported models have it: a fetched node may be left alone."""
        edge, _ = self._write(root)
        if edge.port == CONTROL:
            return self._add("NoOp", [edge], {})
        return f"{self._write(Op('Identity', root))[0].node}:0"

    def _write(self, expression: Expr) -> tuple[Edge, DType | None]:
        key = id(expression.attrs if isinstance(expression, Op) else expression)
        if key not in self._written:
            write = self._op if isinstance(expression, Op) else self._spec
            self._written[key] = (*write(expression), expression)  # type: ignore[arg-type]
        name, dtypes, _ = self._written[key]
        port = (expression.port or 0) if isinstance(expression, Op) else 0
        require(port < max(len(dtypes), 1), f"{name} has no output {port}")
        return (Edge(name, port), dtypes[port]) if dtypes else (Edge(name, CONTROL), None)

    def _spec(self, spec: Spec) -> tuple[str, Sequence[DType | None]]:
        if spec.is_const:
            constant = Constant.of_array(draw(spec, self._rng), spec.dtype)
            return self._constant(constant), [spec.dtype]
        attrs = {"dtype": encode(spec.dtype), "shape": encode(spec.shape, "shape")}
        name = self._add("Placeholder", [], attrs, spec.name if isinstance(spec, Given) else "")
        self.example.inputs[f"{name}:0"] = spec
        return name, [spec.dtype]

    def _op(self, op: Op) -> tuple[str, Sequence[DType | None]]:
        found = {at: self._write(x) for at, x in enumerate(op.inputs) if isinstance(x, Expr)}
        if op.type == AFTER:
            (value, dtype), *controls = found.values()
            edges = [value, *(Edge(edge.node, CONTROL) for edge, _ in controls)]
            return self._add("Identity", edges, {"T": encode(dtype)}), [dtype]
        literals = {at: x for at, x in enumerate(op.inputs) if at not in found}
        dtypes = [found[at][1] if at in found else None for at in range(len(op.inputs))]
        for at, constant in typed_literals(op.type, dtypes, literals).items():
            found[at] = Edge(self._constant(constant), 0), constant.dtype
            dtypes[at] = constant.dtype
        operation = self._operations.applied(op.type, op.attrs, dtypes, "")
        require(operation.dtypes != () or not operation.is_pure, f"{op.type} would do nothing")
        name = self._add(op.type, [found[at][0] for at in sorted(found)], operation.node.attr)
        return name, [None] if operation.dtypes is None else operation.dtypes

    def _constant(self, constant: Constant) -> str:
        attrs = {"dtype": encode(constant.dtype), "value": AttrValue(tensor=constant.proto())}
        return self._add("Const", [], attrs)

    def _add(self, op: str, inputs: Sequence[Edge], attrs: Any, name: str = "") -> str:
        nodes = self.example.graph.node
        name = name or f"{op.lstrip('_')}_{len(nodes)}"
        return nodes.add(name=name, op=op, input=map(str, inputs), attr=attrs).name
