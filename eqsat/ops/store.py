"""Large constants outside the graph, so that no copy of a graph is a copy of its weights.

While a store is open, a Const may hold a reference instead of its content. Equal content has equal
references. `value_of` reads either kind of Const, and `tensor_of` fills one.
"""

import tempfile
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import sha256

import numpy as np

from eqsat.ops.attrs import dtype_enum
from eqsat.ops.constants import LARGE, READABLE, REFERENCE, REFERENTS, Constant, referent
from eqsat.tfapi import GraphDef, NodeDef, TensorProto, all_nodes, tf
from rewrites.language import DType

Read = Callable[[], np.ndarray]


class Store:
    def __init__(self) -> None:
        self.constants: dict[bytes, Constant] = {}
        self._references: dict[Hashable, TensorProto] = {}
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  A constant may outlive the store.
        weakref.finalize(self, self._file.close)

    def reference(
        self, key: Hashable, dtype: DType, read: Read, *, is_on_disk: bool
    ) -> TensorProto:
        """To what `read` gives, which is asked for once for each key."""
        if key not in self._references:
            array = read()
            found = Constant.of_array(array, dtype)
            token = sha256(repr(found.key).encode()).digest()
            if token not in self.constants:
                if found.fill is None:
                    again = read if is_on_disk else self._written(array)
                    found = Constant(dtype, found.shape, again, key=found.key[2])
                found.reference = TensorProto(
                    dtype=dtype_enum(dtype),
                    tensor_shape=tf.TensorShape(found.shape).as_proto(),
                    version_number=REFERENCE,
                    tensor_content=token,  # Of the wrong length, so TensorFlow would refuse it.
                )
                self.constants[token] = found
            self._references[key] = self.constants[token].reference
        return self._references[key]

    def _written(self, array: np.ndarray) -> Read:
        start, shape, dtype = self._file.seek(0, 2), array.shape, array.dtype
        self._file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

        def read() -> np.ndarray:
            again = np.empty(shape, dtype)
            self._file.seek(start)
            self._file.readinto(again.reshape(-1).view(np.uint8).data)
            return again

        return read


_open: ContextVar[Store | None] = ContextVar("store", default=None)


@contextmanager
def storing() -> Iterator[None]:
    """Whatever graph is to be used after this must go through `fill_in`."""
    store = Store()
    opened, known = _open.set(store), REFERENTS.set(store.constants)
    try:
        yield
    finally:
        _open.reset(opened)
        REFERENTS.reset(known)


def store_for(dtype: DType | None, size: int) -> Store | None:
    """The one that is open, if it takes a tensor of so many elements."""
    is_plain = dtype in READABLE - {"string", "bool", "complex64", "complex128"}
    return _open.get() if is_plain and size > LARGE else None


def tensor_of(constant: Constant) -> TensorProto:
    """What a Const of this content holds."""
    if constant.reference is not None:
        return constant.reference
    store = store_for(constant.dtype, constant.size)
    if store is None or constant.is_written or constant.fill is not None:
        return constant.proto()
    return store.reference(constant.key, constant.dtype, lambda: constant.array, is_on_disk=False)


def value_of(node: NodeDef) -> np.ndarray:
    """The content of a Const, read-only."""
    tensor = node.attr["value"].tensor
    constant = Constant.of_proto(tensor)
    return constant.array if constant else tf.make_ndarray(tensor)


def fill_in(graph: GraphDef) -> None:
    """Give each Const that holds a reference its content."""
    for node in all_nodes(graph):
        if node.op == "Const" and (constant := referent(tensor := node.attr["value"].tensor)):
            tensor.ClearField("version_number")
            tensor.tensor_content = constant.array.tobytes()
