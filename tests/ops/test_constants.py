"""Reading, comparing and writing the content of a Const."""

import numpy as np
import pytest
import tensorflow as tf

from eqsat.ops.constants import READABLE, SMALL, TINY, Constant
from eqsat.tfapi import TensorProto
from rewrites.language import DType


def as_the_kernel_reads(proto):
    return tf.io.parse_tensor(proto.SerializeToString(), proto.dtype).numpy()


def assert_same_bits(array, expected):
    array, expected = (
        np.asarray(array),
        np.asarray(expected, None if array.dtype != object else object),
    )
    assert array.shape == expected.shape
    if array.dtype == object:
        assert array.tolist() == expected.tolist()
    else:
        assert array.tobytes() == expected.tobytes()


def floats(values, size):
    shape = tf.TensorShape([size]).as_proto()
    return TensorProto(dtype=tf.float32.as_datatype_enum, tensor_shape=shape, float_val=values)


@pytest.mark.parametrize("shape", [(), (0, 2), (2, TINY // 2), (TINY + 1,), (2, SMALL)])
@pytest.mark.parametrize("dtype", sorted(READABLE))
def test_content_survives_reading_and_writing(dtype, shape):
    numbers = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape) % 5
    array = np.asarray(numbers).astype("S" if dtype == "string" else DType(dtype).numpy)
    array = array.astype(object) if dtype == "string" else array
    written = Constant.of_array(array, DType(dtype))
    assert_same_bits(array, as_the_kernel_reads(written.proto()))
    read = Constant.of_proto(written.proto())
    assert_same_bits(read.array, array)
    assert read.key == written.key and not read.array.flags.writeable


@pytest.mark.parametrize("size", [3, TINY + 1, 4 * SMALL])
@pytest.mark.parametrize("values", [[], [2.5], [1.0, -0.0]])
def test_a_short_list_is_read_as_the_kernel_reads_it(values, size):
    proto = floats(values, size)
    constant = Constant.of_proto(proto)
    assert_same_bits(constant.array, as_the_kernel_reads(proto))
    assert (constant.fill is not None) == (len(values) < 2)
    assert constant.proto() == proto


def test_a_short_list_is_not_expanded_to_be_compared_or_measured():
    one, same, other = (Constant.of_proto(floats([1, last], 2**40)) for last in (2, 2, 3))
    assert one.key == same.key != other.key
    assert one.stored_bytes < 100
    assert Constant.of_proto(floats([-7], 2**40)).magnitude == 7


@pytest.mark.parametrize("size", [1, 3, TINY + 1, 2 * SMALL])
def test_keys_tell_apart_what_only_compares_equal(size):
    zeros = np.zeros(size, np.float32)
    signed = np.where(np.arange(size) == size // 2, -zeros, zeros)
    arrays = [zeros, signed, zeros.view(np.int32), zeros[None]]
    keys = [Constant.of_proto(tf.make_tensor_proto(array)).key for array in arrays]
    assert len(set(keys)) == len(arrays)


def test_the_order_in_memory_makes_no_difference():
    matrix = np.arange(12, dtype=np.float32).reshape(3, 4)
    views = matrix.T, matrix.T.copy(), np.repeat(matrix.T, 2, 1)[:, ::2]
    assert len({Constant.of_array(view, DType("float32")).key for view in views}) == 1


@pytest.mark.parametrize(
    ("values", "magnitude"),
    [([1, -3], 3), ([3 + 4j, 1], 5), ([1, np.nan], np.inf), ([-np.inf, 0], np.inf), ([], 0)],
)
def test_magnitude(values, magnitude):
    array = np.array(values)
    assert Constant.of_array(array, DType(array.dtype.name)).magnitude == magnitude


def test_a_variant_has_no_content_to_follow():
    assert Constant.of_proto(TensorProto(dtype=tf.variant.as_datatype_enum)) is None
