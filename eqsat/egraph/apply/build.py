"""From the tree of ops that a rule returns to terms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat.egraph.terms.enodes import AFTER, Call, Term
from eqsat.egraph.terms.views import Literal, Trail, View
from eqsat.graphs.names import CONTROL
from eqsat.ops.constants import Constant
from eqsat.ops.literals import as_constant, typed_literals
from eqsat.ops.operations import Operation
from eqsat.ops.targets import dtype_of, is_available
from rewrites.language import EXACT, Declined, DType, Expr, Op, require
from rewrites.language.scans import SCANS

GROWTH = 8
"""A rule's constants may be this much larger than what they are made of, as the steps towards a
precomputed table are. Extraction sees to it that the file as a whole keeps its size."""


class Builder:
    """Builds the results of one firing, on the device and in the branch of its root."""

    def __init__(self, trail: Trail, root: Term, checks: int) -> None:
        """`checks` are the matched index checks, which those that the rule builds take over."""
        self._table, self._rule, self._target = trail.table, trail.rule, trail.options.target
        self._root, self._checks, self._device = root, checks, root.call.operation.device
        self._calls: dict[int, tuple[Op, Call]] = {}

    def build(self, result: Any) -> Term:
        if not isinstance(result, Expr):
            return self._term(Literal(as_constant(result, self._root.eclass.facts.dtype)))
        pending = [result] if isinstance(result, Op) else []
        while pending:
            op = pending.pop()
            if id(op.attrs) in self._calls:
                continue
            unbuilt = [x for x in op.inputs if isinstance(x, Op) and id(x.attrs) not in self._calls]
            if unbuilt:
                pending += op, *unbuilt
            else:
                # The outputs of one op share its attrs. Keeping the op keeps the id from reuse.
                self._calls[id(op.attrs)] = (op, self._call(op))
        return self._term(result)

    def _term(self, expression: Expr) -> Term:
        if isinstance(expression, View):
            return expression.eclass.terms[0]
        if isinstance(expression, Literal):
            return self._table.constant(expression.constant, self._device)
        if not isinstance(expression, Op):
            raise TypeError(f"`{expression!r}` is a pattern, not a value")
        call = self._calls[id(expression.attrs)][1]
        dtypes, port = call.operation.dtypes, expression.port or 0
        if dtypes == ():
            return self._table.term(call, CONTROL)
        require(dtypes is None or port < len(dtypes), f"{call.op} has no output {port}")
        term = self._table.term(call, port)
        constant = term.eclass.facts.constant
        if constant is None or call.operation.constant or call.op == AFTER:
            return term
        if self._rule.numerics is not EXACT and constant.magnitude == np.inf:
            raise Declined(f"the constant that {call.op} would give is not finite")
        return self._table.constant(constant, self._device)

    def _call(self, op: Op) -> Call:
        table = self._table
        if op.type == AFTER:
            value, *controls = map(self._term, op.inputs)
            return table.after(value, controls).call
        inputs = self._inputs(op)
        require(len({x.eclass.loop for x in inputs} - {None}) < 2, "the inputs are of two loops")
        dtypes = [x.eclass.facts.dtype for x in inputs]
        operation = table.operations.applied(op.type, op.attrs, dtypes, self._device)
        node = operation.node
        if op.type == "Const" and (constant := Constant.of_proto(node.attr["value"].tensor)):
            operation = table.operations.of_constant(constant, self._device)
        self._check_usable(operation, inputs)
        call = table.call(
            operation, inputs, controls=self._gates(inputs), growth=GROWTH, inherited=self._checks
        )
        call.name = call.name or op.name
        return call

    def _check_usable(self, operation: Operation, inputs: Sequence[Term]) -> None:
        if self._rule.literal:
            return
        op, attrs, target = operation.op, operation.all_attrs, self._target
        rank = max((len(x.eclass.facts.shape or ()) for x in inputs), default=0)
        if not is_available(op, dtype_of(attrs), target, attrs.get("padding"), rank):
            raise Declined(f"the target {target} does not allow {op}")
        if operation.definition and op not in SCANS and not operation.has_kernel:
            types = ", ".join(v for v in attrs.values() if isinstance(v, DType))
            raise Declined(f"{op} has no kernel for {types}")

    def _gates(self, inputs: Sequence[Term]) -> list[Term]:
        """What a new op must wait for, so as not to leave the root's branch or loop."""
        root, anchors = self._root.eclass, self._table.anchors
        if not inputs or not (root.frame or root.needs & anchors.gates):
            return []
        if root.frame and not any(x.eclass.frame for x in inputs):
            return anchors.covering(root.needs & ~self._checks & ~anchors.own(self._root))
        return anchors.covering(root.needs & anchors.gates & ~self._table.needs_of(inputs))

    def _inputs(self, op: Op) -> list[Term]:
        terms = {at: self._term(x) for at, x in enumerate(op.inputs) if isinstance(x, Expr)}
        if len(terms) == len(op.inputs):
            return list(terms.values())
        positions = range(len(op.inputs))
        dtypes = [terms[at].eclass.facts.dtype if at in terms else None for at in positions]
        literals = {at: op.inputs[at] for at in positions if at not in terms}
        for at, constant in typed_literals(op.type, dtypes, literals).items():
            terms[at] = self._table.constant(constant, self._device)
        return [terms[at] for at in positions]
