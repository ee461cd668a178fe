"""Python's numbers become the constants that TensorFlow would make of them."""

import numpy as np
import pytest
import tensorflow as tf

from eqsat.ops.literals import as_constant, typed_literals
from rewrites.language import Declined, DType


@pytest.mark.parametrize(
    ("given", "dtype"),
    [
        *[(given, None) for given in (1, 1.0, True, -0.0, 0.0, 2**31, [[0, -1]], "é", [b"a", b""])],
        *[(given, None) for given in (np.float64(0.1), np.int64(1), np.arange(9), [0.1] * 9)],
        *[(1, dtype) for dtype in ("float16", "bfloat16", "float64", "uint8", "complex64")],
        (0.1, "float16"),
        (np.inf, "float32"),
        ([], "int64"),
    ],
)
def test_a_literal_is_what_tensorflow_makes_of_it(given, dtype):
    constant, proto = as_constant(given, dtype and DType(dtype)), tf.make_tensor_proto(given, dtype)
    expected = tf.make_ndarray(proto)
    assert (constant.dtype, constant.shape) == (tf.as_dtype(proto.dtype).name, expected.shape)
    assert constant.array.tolist() == expected.tolist()
    assert constant.dtype == "string" or constant.array.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("given", "dtype"),
    [(0.5, "int32"), (-1, "uint8"), (2**31, "int32"), (1e5, "float16"), (2, "bool"), (1, "string")],
)
def test_a_literal_that_does_not_fit_is_declined(given, dtype):
    with pytest.raises(Declined, match=dtype):
        as_constant(given, DType(dtype))


@pytest.mark.parametrize("size", [2, 20])
def test_a_constant_does_not_change_with_the_array_that_it_was_made_of(size):
    given = np.arange(size, dtype=np.float32)
    constant = as_constant(given, None)
    given += 1
    assert constant.array.tolist() == list(range(size))
    assert as_constant(given, None).array.tolist() == given.tolist()


def test_literals_take_the_dtypes_that_the_op_calls_for():
    made = typed_literals("ConcatV2", [None, DType("float16"), None], {0: [1, 2], 2: 0})
    head, axis = (tf.constant(made[at].array) for at in (0, 2))
    joined = tf.raw_ops.ConcatV2(values=[head, tf.constant([3], tf.float16)], axis=axis)
    assert joined.dtype == tf.float16 and joined.numpy().tolist() == [1, 2, 3]
