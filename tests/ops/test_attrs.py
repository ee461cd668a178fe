"""Attrs are encoded and decoded as TensorFlow's own graph builder does it."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.op_def_library import value_to_attr_value

from eqsat.ops.attrs import decode, dtype_named, encode
from rewrites.language import DType


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (-3, "int"),
        (0.25, "float"),
        (False, "bool"),
        ("SAME", "string"),
        (DType("bfloat16"), "type"),
        ((1, 2), "list(int)"),
        ((), "list(int)"),
        ((0.5,), "list(float)"),
        (("a", "é"), "list(string)"),
        ((DType("int64"), DType("string")), "list(type)"),
    ],
)
def test_plain_values(value, kind):
    expected = value_to_attr_value(value, kind, "attr")
    assert encode(value, kind) == encode(value) == expected
    assert decode(expected) == value and type(decode(expected)) is type(value)


@pytest.mark.parametrize(("dims", "theirs"), [(None, None), ((), []), ((-1, 0, 3), [None, 0, 3])])
def test_shapes(dims, theirs):
    expected = value_to_attr_value(tf.TensorShape(theirs), "shape", "attr")
    assert encode(dims, "shape") == expected and decode(expected) == dims


@pytest.mark.parametrize("dtype", ["int8", DType("int8"), tf.int8, np.int8, np.dtype("int8")])
def test_every_spelling_of_a_dtype(dtype):
    assert encode(dtype, "type").type == tf.int8.as_datatype_enum


def test_bytes_that_are_no_text_survive():
    assert encode(decode(encode(b"\xff\x00a"))).s == b"\xff\x00a"


def test_a_reference_has_the_dtype_of_its_variable():
    assert dtype_named(tf.float64._as_ref.as_datatype_enum) == "float64"
    assert dtype_named(0) is None
