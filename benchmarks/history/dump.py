"""Write what the TensorFlow of this interpreter has into a folder. It runs under old Pythons."""

import sys
from pathlib import Path

import tensorflow as tf
from tensorflow.python.client import pywrap_tf_session as api
from tensorflow.python.framework import kernels

folder = Path(sys.argv[1], ".".join(tf.__version__.split(".")[:2]))
folder.mkdir(parents=True, exist_ok=True)
(folder / "ops").write_bytes(api.TF_GetBuffer(api.TF_GetAllOpList()))
(folder / "kernels").write_bytes(kernels.get_all_registered_kernels().SerializeToString())
(folder / "graph_version").write_text(str(tf.version.GRAPH_DEF_VERSION))
