"""Models on disk: GraphDefs, MetaGraphs, SavedModels and Keras files."""

from eqsat.atomic import atomic_path
from eqsat.files.model import Model
from eqsat.files.read import naming, read_model
from eqsat.files.signatures import Signature, initializers
from eqsat.files.write import check_target, write_model

__all__ = [
    "Model",
    "Signature",
    "atomic_path",
    "check_target",
    "initializers",
    "naming",
    "read_model",
    "write_model",
]
