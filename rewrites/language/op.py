"""Every TensorFlow op by its name: `op.MatMul(a, b, transpose_b=True)`.

Inputs are positional and attrs are keywords. In a pattern, an attr that is left out must be at its
default; in a result, types and input counts are worked out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any as _Any  # `op.Any` is an op.

from rewrites.language.expressions import AFTER, Op, apply


def Concat(*parts: _Any, axis: _Any) -> Op:
    """ConcatV2, which the legacy Concat is also read as."""
    return apply("ConcatV2", *parts, axis)


def After(value: _Any, *controls: _Any) -> Op:
    """The value, once the controls have run: an Identity with control edges."""
    return apply(AFTER, value, *controls)


def __getattr__(name: str) -> Callable[..., Op]:
    if not name.lstrip("_")[:1].isupper():
        raise AttributeError(name)
    return partial(apply, name)
