"""Each of Grappler's arithmetic stages, on a graph where it is a gain."""

from dataclasses import dataclass

import numpy as np
import pytest
import tensorflow as tf

from rewrites.registry import built_in_rules
from tests.graph_making import build, ops, optimized, v1

N = 128
raw = tf.raw_ops


def rewritten(function, *, level, **settings):
    """The function gets a maker of inputs, and returns one output or several."""
    feeds, outputs, rng = {}, [], np.random.default_rng(0)

    def fed(*shape, dtype=tf.float32, low=0.5, high=2):
        x = v1.placeholder(dtype, shape or (N, N))
        sizes = [N if size is None else size for size in x.shape]
        values = rng.uniform(low, high, sizes)
        values = values + 1j * values.T if dtype.is_complex else values
        feeds[x.name] = values.astype(dtype.as_numpy_dtype)
        return x

    def make():
        outputs.extend(tf.identity(y).name for y in tf.nest.flatten(function(fed)))

    graph = build(make)
    return optimized(graph, outputs, feeds, level=level, example_inputs=feeds, **settings)


def integers(fed, *shape, dtype=tf.int32):
    return fed(*shape, dtype=dtype, low=0, high=N)


def also(inner, outer):
    """The inner value has a second consumer."""
    return outer(inner), inner


def lookup(fed, reductions=(tf.sparse.segment_sum,)):
    unique, positions = tf.unique(integers(fed, N, dtype=tf.int64))
    rows = tf.gather(fed(), unique)
    return [reduce(rows, positions, np.arange(N) // 4) for reduce in reductions]


def upsampled(fed):
    spread = tf.reshape(fed(None, 4, 4, 8), [-1, 4, 1, 4, 1, 8])
    return tf.reshape(tf.tile(spread, [1, 1, 2, 1, 2, 1]), [-1, 8, 8, 8])


def convolved(x, stride=1):
    return tf.nn.conv2d(x, np.linspace(0, 1, 72, dtype="f").reshape(3, 3, 4, 2), stride, "SAME")


@dataclass(frozen=True)
class Gain:
    stage: str
    level: int
    graph: object
    counts: dict
    """Of these ops in the result."""


def gain(stage, level, graph, **counts):
    return Gain(stage, level, graph, counts)


GAINS = [
    gain("combine_add_to_addn", 1, lambda f: sum(integers(f, 4) for _ in range(9)), AddN=1),
    gain("combine_add_to_addn", 3, lambda f: raw.Add(x=f(4) + f(4), y=f(4) + f(4)), AddN=1, Add=0),
    gain(
        "combine_add_to_addn",
        3,
        lambda f: also(f(4) + f(4), lambda s: s + f(4) + f(4) + f(4)),
        AddN=1,
        AddV2=1,
    ),
    gain("convert_sqrt_div_to_rsqrt_mul", 2, lambda f: f() / tf.sqrt(f()), Rsqrt=1, Sqrt=0),
    gain("convert_sqrt_div_to_rsqrt_mul", 2, lambda f: raw.Div(x=f(), y=tf.sqrt(f())), Div=0),
    gain("dedup_computations", 0, lambda f: [x := f(), y := f(), x * y, y * x], Mul=1),
    gain(
        "fold_conjugate_into_transpose",
        1,
        lambda f: tf.math.conj(tf.transpose(f(dtype=tf.complex64))),
        Conj=0,
        ConjugateTranspose=1,
    ),
    gain(
        "fold_multiply_into_conv",
        2,
        lambda f: convolved(tf.transpose(f(2, 4, 16, 16) * 0.25, [0, 2, 3, 1])),
        Mul=0,
    ),
    gain("fold_multiply_into_conv", 2, lambda f: convolved(f(2, 16, 16, 4) / 255), RealDiv=0),
    gain("fold_transpose_into_matmul", 2, lambda f: tf.transpose(f()) @ f(), Transpose=0),
    gain(
        "fold_transpose_into_matmul",
        2,
        lambda f: raw.BatchMatMul(x=tf.transpose(f(2, N, N), np.int64([0, 2, 1])), y=f(2, N, 8)),
        Transpose=0,
    ),
    gain("fuse_squared_diff", 1, lambda f: tf.square(f() - f()), SquaredDifference=1, Sub=0),
    gain("hoist_common_factor_out_of_aggregation", 3, lambda f: (x := f()) * f() + f() * x, Mul=1),
    gain(
        "hoist_common_factor_out_of_aggregation",
        3,
        lambda f: tf.add_n([f() / (x := f()), f(), f() / x, f() / x]),
        RealDiv=1,
    ),
    gain(
        "hoist_common_factor_out_of_aggregation",
        1,
        lambda f: (x := integers(f)) * integers(f) + x * integers(f),
        Mul=1,
    ),
    gain(
        "hoist_cwise_unary_chains",
        2,
        lambda f: tf.concat([tf.tanh(tf.exp(f(2, 2))) for _ in range(4)], 0),
        Tanh=1,
        Exp=1,
    ),
    gain(
        "hoist_cwise_unary_chains",
        1,
        lambda f: [-tf.abs(part) for part in tf.split(f(8, 2), 4)],
        Neg=1,
        Abs=1,
    ),
    gain("minimize_broadcasts", 3, lambda f: f(N) * f() * f(N) * f(N), Mul=3),
    gain("optimize_max_or_min_of_monotonic", 2, lambda f: tf.reduce_max(-f(None, N), 1), Min=1),
    gain("optimize_max_or_min_of_monotonic", 1, lambda f: tf.argmax(-f()), ArgMin=1, Neg=0),
    gain("optimize_max_or_min_of_monotonic", 3, lambda f: tf.reduce_max(tf.sqrt(f())), Max=1),
    gain("remove_idempotent", 1, lambda f: also(tf.nn.relu(f()), tf.nn.relu), Relu=1),
    gain(
        "remove_identity_transpose",
        1,
        lambda f: also(tf.transpose(f(2, 3, 4), [1, 2, 0]), lambda t: tf.transpose(t, [2, 0, 1])),
        Transpose=1,
    ),
    gain("remove_involution", 1, lambda f: -tf.reshape(tf.transpose(-f()), [-1]), Neg=0),
    gain("remove_involution", 1, lambda f: also(-f(), tf.negative), Neg=1),
    gain("remove_logical_not", 1, lambda f: ~tf.equal(f(), f()), LogicalNot=0, NotEqual=1),
    gain("remove_logical_not", 3, lambda f: ~(f() < f()), LogicalNot=0, GreaterEqual=1),
    gain("remove_negation", 1, lambda f: [raw.Add(x=(n := -f()), y=f()), f() - n], Neg=0),
    gain(
        "remove_redundant_bitcast",
        1,
        lambda f: tf.bitcast(tf.bitcast(f(), tf.uint8), tf.float32),
        Bitcast=0,
    ),
    gain(
        "remove_redundant_cast",
        2,
        lambda f: also(tf.cast(f(), tf.float64), lambda x: tf.cast(x, tf.float32)),
        Cast=1,
    ),
    gain(
        "remove_redundant_reshape",
        1,
        lambda f: tf.reshape(tf.reshape(f(None, 6), [-1, 2, 3]), np.int64([-1, 6])),
        Reshape=0,
    ),
    gain(
        "reorder_cast_like_and_value_preserving",
        1,
        lambda f: tf.transpose(tf.cast(integers(f, 512, 512, dtype=tf.uint8), tf.float32)),
        Cast=1,
    ),
    gain("replace_mul_with_square", 1, lambda f: (x := f()) * tf.identity(x), Square=1, Mul=0),
    gain("simplify_aggregation", 2, lambda f: tf.add_n([f()] * 5), AddN=0, Mul=1),
    gain("convert_pow", 2, lambda f: [f() ** p for p in (2, 3, 1, 0, -1)], Pow=0),
    gain("convert_pow", 3, lambda f: [f() ** p for p in (0.5, -0.5)], Pow=0),
    gain("convert_pow", 2, lambda f: f(N) ** tf.fill([N, N], 2.0), Pow=0),
    gain("convert_log1p", 3, lambda f: tf.math.log(tf.ones_like(x := f(None, 1)) + x), Log1p=1),
    gain("convert_expm1", 3, lambda f: tf.exp(f(4)) - 1, Expm1=1, Exp=0),
    gain("convert_log_softmax", 2, lambda f: tf.math.log(tf.nn.softmax(f())), LogSoftmax=1),
    gain(
        "unary_ops_composition",
        2,
        lambda f: tf.tanh(tf.sqrt(tf.exp(f(4)))),
        _UnaryOpsComposition=1,
        Exp=0,
    ),
    gain(
        "remove_stack_strided_slice_same_axis",
        1,
        lambda f: also(tf.stack([f(None, 4), f(None, 4)], 1), lambda s: s[:, -1]),
        StridedSlice=0,
    ),
    gain("reduce_upsampling_dims", 1, upsampled, Reshape=1, Tile=1),
    gain("replace_mul_with_tile", 2, lambda f: f(1, N) * tf.ones([N, N]), Mul=0),
    gain("replace_pack_with_tile_reshape", 1, lambda f: tf.stack([f(4)] * 200), Pack=0, Tile=1),
    gain("simplify_embedding_lookup", 1, lookup, Unique=0, GatherV2=0),
    gain(
        "remove_cast_into_segment_reduction",
        1,
        lambda f: tf.sparse.segment_sum(f(), tf.cast(integers(f, 3), tf.int64), [0, 0, 1]),
        Cast=0,
    ),
]


SHARED = [
    gain(
        "convert_sqrt_div_to_rsqrt_mul", 2, lambda f: [f() / (s := tf.sqrt(f())), f() / s], Sqrt=0
    ),
    gain(
        "fold_multiply_into_conv",
        2,
        lambda f: [convolved(x := f(2, 16, 16, 4) * 0.25), convolved(x, 2)],
        Mul=0,
    ),
    gain(
        "fold_transpose_into_matmul",
        2,
        lambda f: [(t := tf.transpose(f())) @ f(N, 4), t @ f(N, 2)],
        Transpose=0,
    ),
    gain(
        "optimize_max_or_min_of_monotonic",
        1,
        lambda f: [tf.argmax(n := -f()), tf.argmin(n, 1)],
        Neg=0,
    ),
    gain(
        "simplify_embedding_lookup",
        1,
        lambda f: lookup(f, [tf.sparse.segment_sum, tf.sparse.segment_mean]),
        Unique=0,
    ),
    gain(
        "remove_cast_into_segment_reduction",
        1,
        lambda f: [
            tf.sparse.segment_sum(f(), ids := tf.cast(integers(f, 3), tf.int64), [0, 0, 1]),
            tf.sparse.segment_mean(f(), ids, [0, 0, 1]),
        ],
        Cast=0,
    ),
]
"""The inner value has two consumers, and goes only if both are rewritten."""


def rules_of(stage):
    return {rule.name for rule in built_in_rules() if rule.ruleset == stage}


def target_of(stage):
    return "cpu" if stage == "unary_ops_composition" else "portable"


def test_every_stage_is_covered():
    assert len({case.stage for case in GAINS}) == 33


@pytest.mark.parametrize("alone", [True, False], ids=["alone", "with the others"])
@pytest.mark.parametrize("case", GAINS + SHARED, ids=lambda case: case.stage)
def test_stage_rewrites_where_it_gains(case, alone):
    only = [case.stage, "identity_removal", "constant_folding"] if alone else None
    result = rewritten(case.graph, level=case.level, target=target_of(case.stage), only=only)
    found = ops(result.graph_def)
    assert {op: found[op] for op in case.counts} == case.counts
    if 0 not in case.counts.values() and alone:
        assert rules_of(case.stage) & set(result.report.rules)


@pytest.mark.parametrize("stage", sorted({case.stage for case in GAINS}))
def test_a_second_consumer_leaves_the_choice_to_extraction(stage):
    case = next(case for case in GAINS if case.stage == stage)

    def with_operands(fed):
        outputs = tf.nest.flatten(case.graph(fed))
        return outputs + [x for y in outputs for x in y.op.inputs if x.op.inputs]

    report = rewritten(with_operands, level=case.level, target=target_of(stage)).report
    assert rules_of(stage) & set(report.runs[0].fired)
    assert report.cost.after <= report.cost.before


def test_stages_compose_in_any_order():
    def graph(fed):
        x = fed()
        return (x + -tf.transpose(tf.transpose(fed()))) ** 2

    found = ops(rewritten(graph, level=2).graph_def)
    assert set(found) - {"Identity"} == {"Placeholder", "SquaredDifference"}


def test_a_disabled_stage_leaves_its_pattern():
    result = rewritten(lambda f: tf.square(f() - f()), level=2, disable=["fuse_squared_diff"])
    assert ops(result.graph_def)["Sub"] == 1


@pytest.mark.parametrize(
    ("graph", "kept"),
    [
        (lambda f: f(4) + f(4) + f(4) + f(4), "AddV2"),
        (lambda f: tf.math.log(f(4) + 1), "Log"),
        (lambda f: ~(f() < f()), "LogicalNot"),
        (lambda f: f() ** 0.5, "Pow"),
        (lambda f: tf.tanh(tf.exp(f(4))), "Exp"),
    ],
)
def test_the_default_settings_keep_their_promise(graph, kept):
    assert ops(rewritten(graph, level=2).graph_def)[kept]


def repeated(step, x):
    for _ in range(1000):
        x = step(x)
    return x


@pytest.mark.parametrize(
    ("graph", "left"),
    [
        (lambda f: repeated(lambda x: x + f(2), f(2)), {"AddN": 1, "AddV2": 0}),
        (lambda f: repeated(lambda x: tf.transpose(x, [1, 2, 0]), f(2, 3, 4)), {"Transpose": 1}),
        (lambda f: repeated(tf.negative, f(2)), {"Neg": 0}),
    ],
)
def test_a_long_chain_takes_few_rounds(graph, left):
    result = rewritten(graph, level=3)
    assert {op: ops(result.graph_def)[op] for op in left} == left
    assert result.report.stop_reason == "saturated"
    assert not result.report.backed_off
    assert len(result.report.runs[0].growth) < 30


@pytest.mark.parametrize(
    ("forbidden", "level", "graph"),
    [
        ("SquaredDifference Square", 1, lambda f: tf.math.squared_difference(f(), f())),
        ("SquaredDifference", 1, lambda f: tf.square(f() - f())),
        ("Rsqrt", 2, lambda f: tf.math.rsqrt(f())),
        ("AddN AddV2", 2, lambda f: tf.add_n([f(), f(), f()])),
        ("LogSoftmax", 2, lambda f: tf.nn.log_softmax(f(low=-200, high=200))),
        ("Log1p", 2, lambda f: tf.math.log1p(f(low=0, high=1e-7))),
        ("Expm1", 2, lambda f: tf.math.expm1(f(low=0, high=1e-7))),
        ("Erfc", 3, lambda f: tf.math.erfc(f(low=-1, high=1))),
        ("BatchMatMulV2", 2, lambda f: tf.matmul(f(2, 3, 4), f(2, 5, 4), adjoint_b=True)),
        ("BatchMatMulV2 BatchMatMulV3", 2, lambda f: raw.BatchMatMulV2(x=f(2, 3, 4), y=f(4, 5))),
        ("Relu6 Relu", 2, lambda f: tf.nn.relu6(f(low=-9, high=9))),
        ("Pack ExpandDims", 1, lambda f: tf.stack([f(), f()])),
    ],
)
def test_forbidden_ops_go(forbidden, level, graph):
    result = rewritten(graph, level=level, forbid_ops=forbidden.split())
    assert not set(ops(result.graph_def)) & set(forbidden.split())


def test_a_forbidden_op_stays_where_its_other_form_would_break_the_promise():
    result = rewritten(lambda f: tf.math.erfc(f()), level=2, forbid_ops=["Erfc"])
    assert result.report.forbidden_left == ("Erfc",)


def test_nothing_is_lowered_unless_it_is_forbidden():
    result = rewritten(lambda f: tf.square(f()), level=2, forbid_ops=["Rsqrt"])
    assert "lower_square" not in result.report.runs[0].fired


def test_reshapes_of_an_empty_batch_keep_their_shape():
    def graph():
        batch = tf.shape(v1.placeholder(tf.float32, [None], name="ids"))[0]
        rows = tf.reshape(v1.placeholder(tf.float32, [None, 6], name="x"), [batch, 4, 6])
        tf.reshape(rows, [batch, -1], name="y")

    optimized(build(graph), ["y:0"], {"ids:0": np.zeros(0, "f"), "x:0": np.zeros((0, 6), "f")})
