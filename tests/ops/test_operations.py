"""Operations say of a node what TensorFlow says."""

import pytest
import tensorflow as tf

from eqsat.ops.definitions import input_dtypes, output_dtypes
from eqsat.ops.operations import Operations
from rewrites.language import Declined, DType

v1, raw = tf.compat.v1, tf.raw_ops
FLOAT, INT = DType("float32"), DType("int32")


def built(function):
    with tf.Graph().as_default() as graph:
        function(v1.placeholder(tf.float32, [4, 4]))
    return graph.get_operations()[-1]


PURE = [
    lambda x: raw.MatMul(a=x, b=x, transpose_b=True),
    lambda x: raw.ConcatV2(values=[x, x, x], axis=tf.constant(0, tf.int64)),
    lambda x: raw.Split(axis=0, value=x, num_split=2),
    lambda x: raw.IdentityN(input=[x, tf.shape(x)]),
    lambda x: raw.TopKV2(input=x, k=2),
]
IMPURE = [
    lambda x: raw.RandomUniform(shape=[2], dtype=tf.float32),
    lambda x: raw.Assign(ref=raw.VariableV2(shape=[4, 4], dtype=tf.float32), value=x),
    lambda x: raw.TensorListFromTensor(tensor=x, element_shape=[4]),
    lambda x: raw.ReadFile(filename="file"),
]


@pytest.mark.parametrize("function", PURE + IMPURE)
def test_dtypes_and_attrs_follow_from_the_definition(function):
    op, operations = built(function), Operations()
    assert input_dtypes(op.node_def) == tuple(x.dtype.as_datatype_enum for x in op.inputs)
    assert output_dtypes(op.node_def) == tuple(x.dtype.as_datatype_enum for x in op.outputs)
    operation = operations.of_node(op.node_def)
    assert operation.is_pure == (function in PURE)
    inputs = [DType(x.dtype.base_dtype.name) for x in op.inputs]
    assert operations.applied(op.type, operation.attrs, inputs, "") is operation


def test_only_what_a_node_computes_tells_operations_apart():
    operations, node = Operations(), built(PURE[0]).node_def
    operation = operations.of_node(node)
    del node.attr["transpose_a"]
    node.attr["_class"].list.s.append(b"loc:@other")
    node.name = "renamed"
    assert operations.of_node(node) is operation
    node.attr["transpose_a"].b = True
    assert operations.of_node(node).id != operation.id


@pytest.mark.parametrize(
    ("op", "attrs", "inputs", "cause"),
    [
        ("AddV2", {}, [FLOAT, INT], "takes float32 for y, not int32"),
        ("AddV2", {}, [FLOAT], "does not take 1 inputs"),
        ("Cast", {}, [FLOAT], "needs the attr DstT"),
        ("Sqrt", {}, [INT], "does not allow T=int32"),
        ("BiasAdd", {"data_format": "CHWN"}, [FLOAT, FLOAT], "does not allow data_format"),
    ],
)
def test_a_node_that_tensorflow_would_refuse_is_declined(op, attrs, inputs, cause):
    with pytest.raises(Declined, match=cause):
        Operations().applied(op, attrs, inputs, "")


@pytest.mark.parametrize("op", ["Sign", "Rint", "Mod", "Xdivy"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_it_has_a_kernel_if_tensorflow_can_run_it(op, dtype):
    names = "xy" if op in ("Mod", "Xdivy") else "x"
    try:
        runs = getattr(raw, op)(**dict.fromkeys(names, tf.ones([1], dtype))) is not None
    except tf.errors.NotFoundError:
        runs = False
    assert Operations().applied(op, {}, [DType(dtype)] * len(names), "").has_kernel == runs
