"""Examples for a rule that has none."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from eqsat.authoring.soundness.sketch import Sketch, sketch_of
from eqsat.egraph.match.queries import ANY_OP, op_types
from eqsat.tfapi import OpDef, registered_op
from rewrites import language
from rewrites.language import Attr, Axes, Axis, Const, ConstValue, Like, Many, Op, Rule, Uniform
from rewrites.language.deferred import parts
from rewrites.language.examples import Spec, boolean, c64, f32, i32
from rewrites.language.expressions import Flexible, Head, Variadic
from rewrites.language.patterns import Along, Grouping, Near

SIZE = 3
"""Every axis has this size, so that most shapes fit each other."""

ARGUMENTS: dict[str, Any] = {
    **dict.fromkeys(["axis", "dim", "concat_dim", "split_dim", "dimension"], 0),
    "reduction_indices": [0],
    "shape": [-1],
    "indices": i32[SIZE].between(0, SIZE),
    "bias": f32[SIZE],
}
ATTRS: dict[str, Any] = {"strides": [1, 1, 1, 1], "padding": "SAME", "DstT": "float64"}


def guessed_examples(rule: Rule) -> Iterator[Sketch]:
    """They may match the pattern. Many are no valid graph."""
    patterns = rule.rewrite.patterns
    for kind, rank in product((f32, i32, boolean, c64), (2, 4)):
        guess = _Guess(kind, rank)
        if rule.rewrite.sibling_key is None:
            roots = [guess.fill(pattern, "") for pattern in patterns]
        else:
            roots = [guess.fill(patterns[0], "", member) for member in "01"]
        yield sketch_of(roots, guess.variables)


class _Guess:
    def __init__(self, kind: Spec, rank: int) -> None:
        self.variables: dict[str, Any] = {}
        self._kind, self._rank = kind, rank

    def fill(self, pattern: Any, argument: str, member: str = "") -> Any:
        if isinstance(pattern, ConstValue):
            return pattern.value
        if isinstance(pattern, Grouping):
            return pattern.spelled([self.fill(x, "", n) for x, n in _spread(pattern.parts)])
        if isinstance(pattern, Near):
            return pattern.number
        if isinstance(pattern, Flexible | Head):
            inner = pattern.source if isinstance(pattern, Along) else parts(pattern)[0]
            return self.fill(inner, argument)
        if not isinstance(pattern, Op | language.Any | Attr):
            return pattern
        is_own = isinstance(pattern, Many) or type(pattern) in (Op, language.Any)
        name = (pattern.alias or f"_{id(pattern)}") + (member if is_own else "")
        if name not in self.variables:
            if isinstance(pattern, Op):
                self.variables[name] = self._op(pattern, argument, member)
            else:
                self.variables[name] = self._leaf(pattern, argument)
        return self.variables[name]

    def _leaf(self, pattern: Any, argument: str) -> Any:
        if isinstance(pattern, Axis | Axes | Uniform):
            return [0] if isinstance(pattern, Axes) else 0 if isinstance(pattern, Axis) else 1.0
        per_axis = {"perm": [*range(self._rank)][::-1], "multiples": [2] * self._rank}
        known = ARGUMENTS | per_axis | {"paddings": [[1, 0]] * self._rank}
        kind = boolean if argument == "condition" else self._kind
        value = known.get(argument, kind[(SIZE,) * self._rank])
        if not isinstance(value, Spec):
            return value
        return value.const if isinstance(pattern, Const) else value[value.shape]

    def _op(self, pattern: Op, argument: str, member: str) -> Any:
        types = pattern.type.types if isinstance(pattern.type, Like) else op_types(pattern)
        op = min(types).replace(ANY_OP, "Mul" if len(pattern.inputs) == 2 else "Neg")
        if op in ("Const", "Placeholder"):
            return self._leaf(Const() if op == "Const" else None, argument)
        definition = registered_op(op) or OpDef()
        names = [a.name for a in definition.input_arg] or [""]
        operands = pattern.inputs or [language.Any() for _ in definition.input_arg]
        inputs: list[Any] = []
        for at, operand in enumerate(operands):
            name = names[max(len(names) - len(operands) + at, 0)]
            inputs += [self.fill(x, name, n or member) for x, n in _spread([operand])]
        given = {k: v for k, v in pattern.attrs.items() if not isinstance(v, Attr | Many)}
        needed = {a.name: ATTRS[a.name] for a in definition.attr if a.name in ATTRS}
        built = Op(op, *inputs, attrs=needed | given)
        return built[pattern.port] if isinstance(pattern.port, int) else built


def _spread(operands: Sequence[Any]) -> Iterator[tuple[Any, str]]:
    """Each run as a few members, with their numbers."""
    for operand in operands:
        if isinstance(operand, Variadic):
            count = max(operand.min_count, min(2, operand.max_count or 2))
            yield from ((operand.pattern, str(n)) for n in range(count))
        else:
            yield operand, ""
