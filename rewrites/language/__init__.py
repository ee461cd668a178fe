"""The rule language. docs/writing-rules.md teaches it.

What is imported here is public, as `eqsat.rules`.
"""

# ruff: noqa: F401

from rewrites.language import op
from rewrites.language.declined import Declined, require
from rewrites.language.deferred import computed
from rewrites.language.dims import Dim, Shape
from rewrites.language.dtypes import DType
from rewrites.language.examples import (
    bf16,
    boolean,
    c64,
    case,
    f16,
    f32,
    f64,
    i8,
    i32,
    i64,
    string,
    u8,
)
from rewrites.language.expressions import (
    Any,
    CommutativeOp,
    ConstValue,
    Expr,
    MalformedRule,
    Op,
    Rewrite,
    Variadic,
    each,
    either,
    siblings,
    together,
)
from rewrites.language.hints import independent, is_written, read_by, read_only_by, sole_reader
from rewrites.language.patterns import (
    Through,
    named_pattern,
    near,
    one_of,
    product_of,
    sum_of,
    through,
)
from rewrites.language.rules import EXACT, FAST_MATH, ROUNDING, Numerics, Phase, Rule, RuleSet, rule
from rewrites.language.search import match_of, matches
from rewrites.language.values import Node, Value
from rewrites.language.variables import (
    Attr,
    Axes,
    Axis,
    Const,
    Like,
    Many,
    Result,
    Tensor,
    Uniform,
    like,
)
