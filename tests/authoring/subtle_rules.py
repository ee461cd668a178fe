"""Rules that are wrong on rare inputs alone, and right ones that no built-in rule resembles."""

from eqsat.rules import *

F, N = f32[3], i32[3]


@rule(ROUNDING, example=case(x=F, y=f32[3]))
def divides_last(x, y):
    return (x / 6 * y).to(x * y / 6).when(x.dtype == "float32")


@rule(EXACT, example=case(x=N))
def misses_one_integer(x):
    return op.Equal(x * 3, 2_000_000_001).to(op.Less(x, x)).when(x.dtype == "int32")


@rule(EXACT, example=case(x=N))
def forgets_the_least_integer(x):
    return op.GreaterEqual(abs(x), 0).to(op.Equal(x, x)).when(x.dtype == "int32")


@rule(ROUNDING, example=case(x=F))
def misses_one_float(x):
    return op.SelectV2(op.Equal(x, 1234.5), 0.0, x).to(x).when(x.dtype == "float32")


@rule(EXACT, example=case(x=F))
def keeps_a_denormal(x):
    return (x * 1.0).to(x).when(x.dtype == "float32")


@rule(EXACT, example=case(x=F))
def turns_a_zero(x):
    return (0.0 - x).to(x * -1.0).when(x.dtype == "float32")


@rule(ROUNDING, example=case(x=F, y=f32[3]))
def orders_a_nan(x, y):
    return op.Maximum(x, y).to(op.SelectV2(op.Greater(x, y), x, y))


@rule(EXACT, example=case(x=N, y=i32[3]))
def drops_a_broadcast(x, y):
    return (x + y - y).to(x).when(x.dtype == "int32")


@rule(EXACT, example=case(x=i32[2, 3]))
def forgets_no_rows(x):
    return op.Max(op.OnesLike(x), [0, 1]).to(1).when(x.dtype == "int32")


@rule(ROUNDING, example=case(x=f32[2, 3], a=f32[3], b=f32[3]))
def splits_a_factor(x, a: Const, b: Const):
    return (x * a * b).to(x * b * a).when(x.dtype == "float32")


@rule(ROUNDING, example=case(x=f32[2, 3], w=f32[3, 2]))
def scales_too_late(x, w: Const):
    return ((x * 0.001) @ w).to((x @ w) * 0.001).when(x.dtype == "float32")


@rule(EXACT, example=case(x=f32[7]))
def is_wrong_at_one_size(x):
    turned = op.ReverseV2(x, [0])
    return op.Snapshot(x).to(turned).when(x.rank == 1, (x.size == 1) | (x.size == 23))


@rule(ROUNDING, example=case(x=F))
def hides_behind_large_shifts(x):
    return ((x + 1e6) - 1e6).to((x + 1e6) - 999999.0).when(x.dtype == "float32")


@rule(ROUNDING, example=case(x=f32[3].between(1, 2)))
def forgets_the_other_branch(x):
    return (
        op.SelectV2(op.Greater(x, 0.0), op.Log(x), 0.0)
        .to(op.SelectV2(op.Greater(x, 0.0), op.Log(x), 5.0))
        .when(x.dtype == "float32")
    )


@rule(EXACT, example=case(x=N, y=i32[3]))
def adds_by_bits(x, y):
    return (op.BitwiseAnd(x, y) + op.BitwiseOr(x, y)).to(x + y)


@rule(EXACT, example=case(x=F))
def doubles(x):
    return (x + x).to(x * 2.0).when(x.dtype == "float32")


@rule(FAST_MATH, example=case(x=F, y=f32[3]))
def joins_exponentials(x, y):
    return (op.Exp(x) * op.Exp(y)).to(op.Exp(x + y))


@rule(ROUNDING, example=case(x=F))
def rectifies_both_signs(x):
    return (op.Relu(x) + op.Relu(-x)).to(abs(x)).when(x.dtype.is_floating)


@rule(FAST_MATH, example=case(x=F))
def takes_a_root(x):
    return op.Sqrt(op.Square(x)).to(abs(x)).when(x.dtype.is_floating)


@rule(FAST_MATH, example=case(x=F))
def needs_trigonometry(x):
    return (op.Sin(x) * op.Cos(x)).to(op.Sin(x * 2.0) * 0.5).when(x.dtype == "float32")


@rule(EXACT, example=case(x=F))
def never_fires(x):
    return op.Snapshot(x).to(x).when(x.dtype == "qint8")


@rule(ROUNDING, example=case(x=F))
def moves_a_step(x):
    return op.Floor(x / 7.0 * 0.9).to(op.Floor(x * (0.9 / 7))).when(x.dtype == "float32")
