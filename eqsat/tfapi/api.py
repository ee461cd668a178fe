"""`tf`: TensorFlow's public names, of which those in daily use come straight from their modules.

Any other works too, but makes a command import all of TensorFlow (see `startup.py`), which takes
seconds. `Graph` is left to do so on purpose: ops and their operators come with the whole package.
"""

from inspect import unwrap
from operator import attrgetter
from typing import Any

import tensorflow
from tensorflow.core.example import example_pb2, feature_pb2
from tensorflow.core.protobuf.config_pb2 import ConfigProto
from tensorflow.python.framework import (
    constant_op,
    dtypes,
    errors,
    ops,
    tensor,
    tensor_conversion,
    tensor_shape,
    tensor_util,
    type_spec,
    versions,
)
from tensorflow.python.lib.io import tf_record
from tensorflow.python.ops import gen_io_ops
from tensorflow.python.training.py_checkpoint_reader import NewCheckpointReader
from tensorflow.python.util import compat, nest


class Namespace:
    def __init__(self, path: str, /, **at_hand: Any) -> None:
        self._whole = attrgetter(path) if path else lambda package: package
        vars(self).update(at_hand)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._whole(tensorflow), name)

    def __dir__(self) -> list[str]:
        return dir(self._whole(tensorflow))


def _from(module: Any, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


def import_whole() -> None:
    """For what the rest registers as it is imported: more ops, more types and public names."""
    tensorflow.__all__  # noqa: B018


tf: Any = Namespace(
    "",
    **_from(dtypes, "DType as_dtype bfloat16 bool float32 int32 int64 resource string variant"),
    **_from(tensor, "Tensor TensorSpec"),
    **_from(tensor_util, "make_tensor_proto"),
    __version__=versions.VERSION,
    constant=constant_op.constant,
    convert_to_tensor=tensor_conversion.convert_to_tensor_v2_with_dispatch,
    device=ops.device_v2,
    errors=errors,
    init_scope=ops.init_scope,
    make_ndarray=tensor_util.MakeNdarray,
    nest=nest,
    TensorShape=tensor_shape.TensorShape,
    TypeSpec=type_spec.TypeSpec,
    version=versions,
    compat=Namespace(
        "compat",
        as_bytes=compat.as_bytes,
        v1=Namespace(
            "compat.v1",
            ConfigProto=ConfigProto,
            # Unwrapped, it logs no warning that it is deprecated.
            io=Namespace("compat.v1.io", tf_record_iterator=unwrap(tf_record.tf_record_iterator)),
        ),
    ),
    raw_ops=Namespace("raw_ops", **_from(gen_io_ops, "MergeV2Checkpoints RestoreV2 SaveV2")),
    train=Namespace(
        "train",
        **_from(example_pb2, "Example SequenceExample"),
        Feature=feature_pb2.Feature,
        load_checkpoint=NewCheckpointReader,  # The same, if it is given a prefix and no folder.
    ),
)
