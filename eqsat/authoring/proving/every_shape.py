"""When a proof on a few shapes holds for all.

Broadcasting treats each axis by itself. So if the ops are elementwise, and the rule asks nothing of
shapes but what holds axis by axis, then any counterexample has a like one with a single axis.
"""

from typing import Any

from eqsat.authoring.soundness.judging import Equality
from eqsat.checking.solving.tensors import BY_ELEMENT
from rewrites.language import Like, Many, Rule, Tensor
from rewrites.language.deferred import Attribute, Thunk, parts
from rewrites.language.expressions import Flexible, Variadic
from rewrites.language.wellformed import walk
from rewrites.ops import names

PLAIN = BY_ELEMENT | names("Const Placeholder")
BLIND = names("dtype is_all fill is_const is_positive_zero op attrs renamed")
AXIS_BY_AXIS = names("broadcasts_into same_shape is_scalar")

MAX_OPERANDS = 3


def is_elementwise(equality: Equality) -> bool:
    return all(call.op in PLAIN for call in equality.calls)


def ignores_shapes(rule: Rule) -> bool:
    rewrite = rule.rewrite
    if any(isinstance(part, Flexible | Variadic | Many) for part in walk(rewrite.patterns)):
        return False
    guards = [guard for guard in rewrite.guards if _attribute(guard) not in AXIS_BY_AXIS]
    thunks = (x for x in walk([*guards, rewrite.result]) if isinstance(x, Thunk))
    return all(map(_is_blind, thunks))


def _attribute(thing: Any) -> str | None:
    """The attribute of a variable that it is, or calls."""
    while isinstance(thing, Thunk) and not isinstance(thing, Attribute):
        if not repr(thing).startswith(f"{parts(thing)[0]!r}("):
            return None
        thing = parts(thing)[0]
    is_own = isinstance(thing, Attribute) and isinstance(parts(thing)[0], Tensor | Like)
    return repr(thing).rpartition(".")[2] if is_own else None


def _is_blind(thunk: Thunk) -> bool:
    sees = any(isinstance(part, Tensor | Like) for part in parts(thunk))
    return not sees or _attribute(thunk) in BLIND
