"""The files that hold the values of variables."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from eqsat.errors import InputError, listed
from eqsat.paths import CHECKPOINT_SUFFIX
from eqsat.tfapi import tf

SHARD_BYTES = 2**27


class Slice(NamedTuple):
    """One tensor as RestoreV2 asks for it."""

    key: bytes
    part: bytes
    """Which part of a partitioned variable; empty for a whole one."""
    dtype: int


OBJECTS = Slice(b"_CHECKPOINTABLE_OBJECT_GRAPH", b"", tf.string.as_datatype_enum)
"""Where a TF2 checkpoint says which Python object each of its other tensors belongs to."""


def find_checkpoint(path: Path) -> Path:
    """The prefix of a complete checkpoint, from the prefix, one of its files, or their folder."""
    if path.is_dir():
        indexes = sorted(path.glob("*.index"))
        if not (latest := indexes[0] if len(indexes) == 1 else _latest(path)):
            raise InputError(f"{path} does not hold one checkpoint; it has {listing(path)}")
        path = latest
    prefix = Path(re.sub(CHECKPOINT_SUFFIX, "", str(path)))
    if prefix.is_file():  # The format of TensorFlow before 0.12 is a single file.
        return prefix
    names = {file.name for file in prefix.parent.glob("*")}
    shard = re.compile(re.escape(prefix.name) + r"\.data-\d{5}-of-(\d{5})")
    counts = [int(match[1]) for name in names if (match := shard.fullmatch(name))]
    has_data = any(counts.count(count) == count for count in counts)
    if f"{prefix.name}.index" not in names or not has_data:
        missing = f"{prefix.name}.index" if has_data else f"{prefix.name}.data-*"
        raise InputError(
            f"the variables are incomplete: {missing} is missing from {prefix.parent}, "
            f"which has {listing(prefix.parent)}"
        )
    return prefix


def _latest(folder: Path) -> Path | None:
    """The file `checkpoint` tells where it was written, which may be anywhere."""
    state = tf.train.get_checkpoint_state(str(folder.absolute()))
    if not state:
        return None
    named = Path(state.model_checkpoint_path)
    return named if named.resolve().is_relative_to(folder.resolve()) else folder / named.name


def listing(folder: Path) -> str:
    """What a folder holds, for a message about what it lacks."""
    return listed(sorted(file.name for file in folder.glob("*")), 8) or "nothing"


def stored_shapes(prefix: Path) -> dict[str, list[int]]:
    with _reading(prefix):
        return tf.train.load_checkpoint(str(prefix)).get_variable_to_shape_map()


def stored_slices(prefix: Path) -> list[Slice]:
    with _reading(prefix):
        dtypes = tf.train.load_checkpoint(str(prefix)).get_variable_to_dtype_map()
    return [Slice(key.encode(), b"", dtypes[key].as_datatype_enum) for key in sorted(dtypes)]


def stored_bytes(prefix: Path) -> int:
    shards = (f for f in prefix.parent.iterdir() if f.name.startswith(f"{prefix.name}.data-"))
    return sum(shard.stat().st_size for shard in shards)


def read_slice(prefix: Path, wanted: Slice) -> tf.Tensor:
    with _reading(prefix), tf.init_scope(), tf.device("CPU:0"):
        return tf.raw_ops.RestoreV2(
            prefix=str(prefix),
            tensor_names=[wanted.key],
            shape_and_slices=[wanted.part],
            dtypes=[wanted.dtype],
        )[0]


def copy_slices(source: Path, slices: Sequence[Slice], target: Path, objects: bytes) -> None:
    """Write a checkpoint that holds only these tensors, and these objects if there are any."""
    tensors = [(wanted, read_slice(source, wanted)) for wanted in slices]
    _save(tensors + [(OBJECTS, tf.constant(objects))] * bool(objects), str(target))


def write_checkpoint(tensors: Iterable[tuple[Slice, Any]], target: Path) -> None:
    """In shards, so that only one of them is in memory at a time."""
    shards: list[str] = []
    held: list[tuple[Slice, tf.Tensor]] = []
    size = 0

    def save() -> None:
        shards.append(f"{target}_parts/{len(shards)}")
        _save(held, shards[-1])
        held.clear()

    with tf.init_scope(), tf.device("CPU:0"):
        for wanted, value in tensors:
            held.append((wanted, tf.convert_to_tensor(value, wanted.dtype)))
            size += held[-1][1].shape.num_elements() * held[-1][1].dtype.size
            if size >= SHARD_BYTES:
                save()
                size = 0
        if held:
            save()
        with _writing():
            tf.raw_ops.MergeV2Checkpoints(
                checkpoint_prefixes=shards, destination_prefix=str(target)
            )


def _save(tensors: Sequence[tuple[Slice, tf.Tensor]], prefix: str) -> None:
    with _writing():
        tf.raw_ops.SaveV2(
            prefix=prefix,
            tensor_names=[wanted.key for wanted, _ in tensors],
            shape_and_slices=[wanted.part for wanted, _ in tensors],
            tensors=[tensor for _, tensor in tensors],
        )


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise OSError(_cause(error)) from None


@contextmanager
def _reading(prefix: Path) -> Iterator[None]:
    try:
        yield
    except (tf.errors.OpError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot read the variables in {prefix}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    return " ".join(re.sub(r"\{\{.*?\}\}|\[Op:.*", "", str(error)).split())
