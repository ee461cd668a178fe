"""The Python object of a TF2 SavedModel, and the fingerprint of any."""

from pathlib import Path
from typing import Any

from tensorflow.core.protobuf.fingerprint_pb2 import FingerprintDef
from tensorflow.core.protobuf.saved_object_graph_pb2 import (
    SavedConcreteFunction,
    SavedObject,
    SavedObjectGraph,
)
from tensorflow.core.protobuf.struct_pb2 import StructuredValue
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph
from tensorflow.python.saved_model import nested_structure_coder
from tensorflow.python.saved_model.nested_structure_coder import encode_structure
from tensorflow.python.saved_model.pywrap_saved_model import fingerprinting

from eqsat.tfapi.api import import_whole

__all__ = [
    "SavedConcreteFunction",
    "SavedObject",
    "SavedObjectGraph",
    "StructuredValue",
    "TrackableObjectGraph",
    "decode_proto",
    "encode_structure",
    "fingerprint_of",
]


def decode_proto(structure: StructuredValue) -> Any:
    try:
        return nested_structure_coder.decode_proto(structure)
    except ValueError:  # A type, such as that of ragged tensors, is known once it is imported.
        import_whole()
        return nested_structure_coder.decode_proto(structure)


def fingerprint_of(folder: Path) -> bytes:
    """As TensorFlow would write it, but without the random id that it adds."""
    fingerprint = FingerprintDef.FromString(fingerprinting.CreateFingerprintDef(str(folder)))
    fingerprint.ClearField("uuid")
    return fingerprint.SerializeToString(deterministic=True)
