"""From a row that egglog found to the values of a rule's variables.

The query has settled the structure. What is left is what egglog does not hold: attrs, ports,
shapes and the content of constants. A pattern is read once, into steps that each row then takes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from eqsat.egraph.match.queries import ANY_ARITY, ANY_OP, Query, arity, op_types
from eqsat.egraph.terms.enodes import EClass, Term
from eqsat.egraph.terms.views import Trail
from eqsat.ops.operations import Operation
from rewrites import language
from rewrites.language import Attr, Axis, Declined, Like, Many, Op, Variadic, require
from rewrites.language.declined import Mismatch
from rewrites.language.evaluation import Match
from rewrites.language.leaves import counted, is_same, leaf


@dataclass(eq=False, slots=True)
class Binding:
    match: Match
    roots: list[Term]
    terms: list[Term]
    row: Sequence[int] = ()
    device: str | None = None
    flips: int = 0
    member: Binding | None = None
    """What the row's member of the run of ops binds."""
    position: int = 0
    span: range = range(0)
    """The inputs that the run of ops must cover."""

    def assign(self, alias: str | None, value: Any) -> None:
        if alias:
            bound = self.match.variables.setdefault(alias, value)
            if bound is not value and not is_same(bound, value):
                raise Declined(f"`{alias}` would stand for two different things")


Step = Callable[[Binding, Trail, EClass, Term], None]
"""Binds a pattern to a class that a term reads."""


class Binder:
    """Binds the rows of one query."""

    def __init__(self, query: Query) -> None:
        self._roots = [
            (query.columns["term", id(x), 0], isinstance(x, Op), _step(x, query, is_root=True))
            for x in query.rule.rewrite.patterns
        ]

    def bind(self, row: Sequence[int], trail: Trail) -> Binding:
        binding = Binding(Match(None, {}, {}), [], [], row)
        for column, is_op, step in self._roots:
            root = trail.table.terms[row[column]]
            root = root if is_op else root.eclass.terms[0]
            step(binding, trail, root.eclass, root)
            binding.roots.append(root)
        return binding


def _step(pattern: Any, query: Query, *, is_root: bool = False) -> Step:
    return _OpStep(pattern, query, is_root).take if isinstance(pattern, Op) else _leaf(pattern)


class _OpStep:
    def __init__(self, pattern: Op, query: Query, is_root: bool) -> None:
        self._pattern, self._id, self._rule = pattern, id(pattern), query.rule
        self._column = query.columns["term", id(pattern), 0]
        self._flip = query.columns.get(("flip", id(pattern), 0))
        self._like = pattern.type.alias if isinstance(pattern.type, Like) else None
        self._looks_into = is_root or bool(pattern.inputs)
        self._needs_purity = ANY_OP in op_types(pattern) and bool(pattern.inputs)
        self._port_alias, self._port = None, None
        if isinstance(pattern.port, Attr | Many):
            self._port_alias = pattern.port.alias
        elif not is_root or pattern.strict or pattern.port is not None:
            self._port = pattern.port or 0
        self._attr_variables = [
            (name, wanted.alias, isinstance(wanted, Axis))
            for name, wanted in pattern.attrs.items()
            if isinstance(wanted, Attr | Many)
        ]
        self._fitting: set[Operation] = set()
        is_variadic = arity(pattern) == ANY_ARITY
        self._runs = _Runs(pattern, query) if is_variadic else None
        self._operands = [] if is_variadic else [_step(x, query) for x in pattern.inputs]

    def take(self, binding: Binding, trail: Trail, *_: Any) -> None:
        ops, pattern = binding.match.ops, self._pattern
        if self._id in ops:
            return
        term = trail.table.terms[binding.row[self._column]]
        self._admit(binding, term)
        node = ops[self._id] = trail.node(term)
        binding.terms.append(term)
        if pattern.alias:
            binding.assign(pattern.alias, node.output)
        if self._like:
            binding.assign(self._like, node)
        operation = term.call.operation
        if operation not in self._fitting:
            node.require_attrs_of(pattern)
            self._fitting.add(operation)
        for name, alias, is_axis in self._attr_variables:
            value = operation.all_attrs[name]
            binding.assign(alias, counted(value, node) if is_axis else value)
        if pattern.shape is not None:
            shape = node.output.shape
            fits = all(w in (None, -1, d) for w, d in zip(pattern.shape, shape, strict=False))
            require(fits and len(shape) == len(pattern.shape), f"the shape is {list(shape)}")
        if self._runs:
            self._runs.take(binding, trail, term)
            return
        inputs = term.call.inputs
        if self._flip is not None and binding.row[self._flip]:
            joins_text = node.op == "Add" and term.eclass.facts.dtype == "string"
            if joins_text or inputs[0].eclass is inputs[1].eclass:
                raise Mismatch
            inputs = inputs[::-1]
            binding.flips += 1
        for at, step in enumerate(self._operands):
            step(binding, trail, inputs[at].eclass, term)

    def _admit(self, binding: Binding, term: Term) -> None:
        call = term.call
        if term.is_spent(self._rule):
            raise Mismatch
        if call.is_pinned and self._looks_into:
            raise Mismatch(f"{term.eclass.name} must stay as it is")
        if self._needs_purity and not call.operation.is_pure:
            raise Mismatch
        if self._port_alias:
            binding.assign(self._port_alias, term.port)
        elif self._port not in (None, term.port if term.port > 0 else 0):
            raise Mismatch
        if call.inputs and not self._rule.literal:
            if binding.device not in (None, call.operation.device):
                raise Mismatch("the nodes are on different devices")
            binding.device = call.operation.device


class _Runs:
    """Shares out a variadic op's inputs among the single operands and the runs between them."""

    def __init__(self, pattern: Op, query: Query) -> None:
        self._operands = operands = pattern.inputs
        places = range(len(operands))
        self._columns = [query.columns.get(("position", id(pattern), at)) for at in places]
        self._last = max((at for at in places if isinstance(operands[at], Variadic)), default=0)
        self._steps: list[Any] = []
        for operand, column in zip(operands, self._columns, strict=True):
            if not isinstance(operand, Variadic):
                self._steps.append(_step(operand, query))
            elif isinstance(operand.pattern, Op):
                self._steps.append(None if column is None else _step(operand.pattern, query))
            else:
                self._steps.append(leaf(operand.pattern))

    def take(self, binding: Binding, trail: Trail, term: Term) -> None:
        inputs, row, start = term.call.inputs, binding.row, 0
        for at, operand in enumerate(self._operands):
            column = self._columns[at]
            position = None if column is None else row[column]
            if isinstance(operand, Variadic):
                end = self._columns[at + 1] if at < self._last else None
                stop = len(inputs) - (len(self._operands) - at - 1) if end is None else row[end]
                length, most = stop - start, operand.max_count
                if length < operand.min_count or (most is not None and length > most):
                    raise Mismatch(f"the run has {max(length, 0)} inputs")
                if isinstance(operand.pattern, Op):
                    self._member(binding, trail, term, at, range(start, stop))
                else:
                    self._leaves(binding, trail, term, at, inputs[start:stop])
                start = stop
                continue
            if start >= len(inputs) or position not in (None, start):
                raise Mismatch
            self._steps[at](binding, trail, inputs[start].eclass, term)
            start += 1

    def _member(self, outer: Binding, trail: Trail, term: Term, at: int, span: range) -> None:
        column = self._columns[at]
        if span if column is None else outer.row[column] not in span:
            raise Mismatch
        outer.span = span
        if column is not None:
            member = outer.member = Binding(Match(), [], [], outer.row, outer.device)
            outer.position = outer.row[column]
            eclass = term.call.inputs[outer.position].eclass
            self._steps[at](member, trail, eclass, term)
            member.assign(self._operands[at].alias, trail.view(eclass))
            outer.device = member.device

    def _leaves(
        self, binding: Binding, trail: Trail, term: Term, at: int, inputs: Sequence[Term]
    ) -> None:
        run, check = self._operands[at], self._steps[at]
        views = [trail.view(x.eclass) for x in inputs]
        for view in views if check else ():
            check(view, trail.node(term))
        binding.assign(run.alias, views)
        if isinstance(run.pattern, language.Any):
            binding.assign(run.pattern.alias, views)


def _leaf(pattern: Any) -> Step:
    read, alias = leaf(pattern), getattr(pattern, "alias", None)

    def step(binding: Binding, trail: Trail, eclass: EClass, reader: Term) -> None:
        view = trail.view(eclass)
        binding.assign(alias, read(view, trail.nodes.get(reader)) if read else view)

    return step
