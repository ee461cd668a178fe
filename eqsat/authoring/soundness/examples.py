"""From a rule's pattern and one of its examples to a sketch, and from that to a graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from eqsat.authoring.soundness.sketch import Apply, Input, Literal, Sketch, sketch_of
from eqsat.errors import RuleError
from eqsat.graphs.names import CONTROL, Edge
from eqsat.ops.attrs import encode
from eqsat.ops.constants import Constant
from eqsat.ops.literals import typed_literals
from eqsat.ops.operations import Operations
from eqsat.tfapi import AttrValue, GraphDef, tf
from rewrites import language
from rewrites.language import Attr, Const, ConstValue, DType, Expr, Like, Many, Op, Rule, require
from rewrites.language.declined import Declined
from rewrites.language.deferred import parts
from rewrites.language.examples import Case, Spec
from rewrites.language.expressions import AFTER, Flexible, Head, Variadic
from rewrites.language.patterns import Along, Grouping, Near, OneOf
from rewrites.language.wellformed import walk


@dataclass
class Example:
    graph: GraphDef
    inputs: dict[str, Spec] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)


def sketches_of(rule: Rule, cases: Sequence[Case]) -> Iterator[Sketch]:
    """The pattern, with each case's values for its variables."""
    patterns, is_group = rule.rewrite.patterns, rule.rewrite.sibling_key is not None
    for case in cases:
        filler = _Filler(case)
        try:
            roots = filler.each(patterns[0]) if is_group else list(map(filler.fill, patterns))
        except KeyError as key:
            raise RuleError(f"an example of rule {rule.name!r} gives no value for {key}") from None
        yield sketch_of(roots, case.variables)


def graph_of(sketch: Sketch) -> Example:
    """Raises `Declined` if the ops do not take these inputs."""
    writer = _Writer(sketch)
    writer.example.outputs += map(writer.output, sketch.roots)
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
    def __init__(self, sketch: Sketch) -> None:
        self.example = Example(GraphDef(versions={"producer": tf.version.GRAPH_DEF_VERSION}))
        self._parts, self._contents, self._operations = sketch.parts, sketch.constants, Operations()
        self._written: dict[int, tuple[str, Sequence[DType | None]]] = {}

    def output(self, root: tuple[int, int]) -> str:
        """Behind an Identity, as exported models have it: a fetched node may be left alone."""
        edge, _ = self._write(*root)
        if edge.port == CONTROL:
            return self._add("NoOp", [edge], {})
        return f"{self._op(Apply('Identity', (root,), {}))[0]}:0"

    def _write(self, at: int, port: int) -> tuple[Edge, DType | None]:
        if isinstance(part := self._parts[at], Literal):
            raise Declined("a number by itself has no dtype")
        if at not in self._written:
            self._written[at] = self._op(part) if isinstance(part, Apply) else self._input(part, at)
        name, dtypes = self._written[at]
        require(port < max(len(dtypes), 1), f"{name} has no output {port}")
        return (Edge(name, port), dtypes[port]) if dtypes else (Edge(name, CONTROL), None)

    def _input(self, x: Input, at: int) -> tuple[str, Sequence[DType | None]]:
        if x.content:
            return self._constant(Constant.of_array(self._contents[at], x.dtype)), [x.dtype]
        attrs = {"dtype": encode(x.dtype), "shape": encode(x.spec.shape, "shape")}
        self.example.inputs[f"{x.name}:0"] = x.spec
        return self._add("Placeholder", [], attrs, x.name), [x.dtype]

    def _op(self, node: Apply) -> tuple[str, Sequence[DType | None]]:
        op, operands = node.op, [self._parts[at] for at, _ in node.inputs]
        literals = {at: x.value for at, x in enumerate(operands) if isinstance(x, Literal)}
        found = {at: self._write(*x) for at, x in enumerate(node.inputs) if at not in literals}
        if op == AFTER:
            (value, dtype), *controls = found.values()
            edges = [value, *(Edge(edge.node, CONTROL) for edge, _ in controls)]
            return self._add("Identity", edges, {"T": encode(dtype)}), [dtype]
        dtypes = [found[at][1] if at in found else None for at in range(len(operands))]
        for at, constant in typed_literals(op, dtypes, literals).items():
            found[at] = Edge(self._constant(constant), 0), constant.dtype
            dtypes[at] = constant.dtype
        operation = self._operations.applied(op, node.attrs, dtypes, "")
        require(operation.dtypes != () or not operation.is_pure, f"{op} would do nothing")
        name = self._add(op, [found[at][0] for at in sorted(found)], operation.node.attr)
        return name, [None] if operation.dtypes is None else operation.dtypes

    def _constant(self, constant: Constant) -> str:
        attrs = {"dtype": encode(constant.dtype), "value": AttrValue(tensor=constant.proto())}
        return self._add("Const", [], attrs)

    def _add(self, op: str, inputs: Sequence[Edge], attrs: Any, name: str = "") -> str:
        nodes = self.example.graph.node
        name = name or f"{op.lstrip('_')}_{len(nodes)}"
        return nodes.add(name=name, op=op, input=map(str, inputs), attr=attrs).name
